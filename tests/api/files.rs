//! Text files as people save and type them.

use linclass::formats::{Reader, Source};
use serde_json::{Value, json};

use crate::server::{Server, each, text, warning};

/// Uploads a file, and returns its first rows.
pub fn rows(server: &Server, query: &str, file: impl AsRef<[u8]>) -> Value {
    let reply = server.post(&format!("datasets{query}"), &file);
    assert_eq!(reply.status, 201, "{}\n{}", reply.text(), String::from_utf8_lossy(file.as_ref()));
    server.get(&format!("datasets/{}/rows", text(&reply.expect(201)["id"]))).expect(200)["items"].clone()
}

const CLEAN: &str =
    "price,share,city,day\n1234.5,0.25,Köln,2025-03-14\n-20,0.5,Oslo,2025-04-01\n7.25,0.125,Köln,2025-12-02\n";

#[test]
fn every_way_of_saving_a_table_gives_the_same_rows() {
    let server = Server::start();
    let expected = rows(&server, "", CLEAN);
    assert_eq!(expected[0], json!({"price": 1234.5, "share": 0.25, "city": "Köln", "day": "2025-03-14T00:00:00Z"}));
    let with_dates = |dates: [&str; 3]| {
        CLEAN
            .replace(',', ";")
            .replace("2025-03-14", dates[0])
            .replace("2025-04-01", dates[1])
            .replace("2025-12-02", dates[2])
    };
    let texts = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " "),
        CLEAN.replace(',', "   ").replace('\n', " \n  "),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.trim_end().to_owned(),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\", \""))).collect(),
        format!("\u{feff}{CLEAN}"),
        format!("Sales report\n\n{CLEAN}"),
        format!("Sales report,,,\nExported 2025-01-05, by the shop,,\n,,,\n{CLEAN}"),
        format!("# one, two, three, four\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("```csv\n{}```\n", CLEAN.replace("day\n", "day\n---,---,---,---\n")),
        CLEAN.replace("-20", "－２０"),
        CLEAN.replace("7.25", "price,share,city,day\n7.25"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234,5", "1.234,50 €"),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234,5", "1\u{a0}234,5"),
        CLEAN.replace("1234.5", "\"$1,234.50\"").replace("-20", "($20.00)").replace("7.25", "+7.25E0"),
        CLEAN.replace("0.25", "25%").replace("0.5", "50 %").replace("0.125", "12.5%"),
        with_dates(["14/03/2025", "01/04/2025", "02/12/2025"]),
        with_dates(["3/14/25", "4/1/25", "12/2/25"]),
        with_dates(["14.03.2025", "1.4.2025", "02.12.2025"]),
        with_dates(["March 14, 2025", "1 Apr 2025", "02-Dec-25"]),
        with_dates(["2025-03-14T02:00:00+02:00", "2025/04/01 12:00 AM", "Tue, 02 Dec 2025 00:00:00 GMT"]),
    ];
    let utf_16 =
        |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let encoded = [utf_16(u16::to_le_bytes), utf_16(u16::to_be_bytes), CLEAN.chars().map(|c| c as u8).collect()];
    for file in texts.into_iter().map(String::into_bytes).chain(encoded) {
        assert_eq!(rows(&server, "", &file), expected, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn the_dialect_is_reported() {
    let dataset = Server::start().upload("Report\nx;day\n1,5;13/01/2025\n2,5;01/02/2025\n");
    let expected = json!({"format": "csv", "compression": null, "encoding": "utf-8", "delimiter": ";", "header": true, "skip_rows": 1, "sheet": null, "decimal": ",", "date_order": "dmy"});
    assert_eq!(dataset["dialect"], expected);
    assert!(warning(&dataset, "rows_skipped").unwrap().contains("Report"));
}

#[test]
fn a_file_that_reads_two_ways_names_the_option() {
    let server = Server::start();
    let (dates, numbers) = ("day,y\n03/04/2025,a\n05/06/2025,b\n", "x;y\n1.234;a\n5.678;b\n");
    assert_eq!(server.post("datasets", dates).problem(422, &["`day`", "03/04/2025", "date_order"]), "ambiguous_file");
    assert_eq!(rows(&server, "?date_order=mdy", dates)[0]["day"], "2025-03-04T00:00:00Z");
    assert_eq!(rows(&server, "?date_order=dmy", dates)[0]["day"], "2025-04-03T00:00:00Z");
    server.post("datasets", numbers).problem(422, &["`x`", "1.234", "decimal"]);
    assert_eq!(rows(&server, "?decimal=comma", numbers)[0]["x"], 1234);
    assert_eq!(rows(&server, "?decimal=.", numbers)[0]["x"], 1.234);
    // Another column can settle it.
    assert_eq!(rows(&server, "", "x;z\n1.234;0,5\n5.678;2,25\n")[0]["x"], 1234);
}

#[test]
fn headers_are_found_or_made_up() {
    let server = Server::start();
    let names = |file: &str| each(&server.upload(file)["columns"], "name");
    assert_eq!(names("a,,a,a_2\n1,2,3,4\n"), json!(["a", "column_2", "a_3", "a_2"]));
    assert_eq!(names("1.5,red\n2.5,blue\n3,red\n"), json!(["column_1", "column_2"]));
    assert_eq!(names("name,2023,2024\nAna,5,7\nBo,6,9\n"), json!(["name", "2023", "2024"]));
    assert_eq!(names("colour,size\nred,big\nblue,small\nred,small\n"), json!(["colour", "size"]));
    assert_eq!(names("# x z y\n1 2 3\n4 5 6\n"), json!(["x", "z", "y"]));
    assert_eq!(
        names(&("class,400,410,420\n".to_owned() + &"a,0.1,0.4,0.8\nb,0.2,0.3,0.9\n".repeat(3))),
        json!(["class", "400", "410", "420"])
    );
    assert_eq!(names(&("1,2,rare\n".to_owned() + &"0,0,ax\n".repeat(9))), json!(["column_1", "column_2", "column_3"]));
    assert_eq!(
        names("where is my new card,card\nhow do I top up,top_up\nplease close my account now,close\n"),
        json!(["column_1", "column_2"])
    );
    assert_eq!(names("y\ttext\nx\twhere is my card\ny\thow do I top up\n"), json!(["y", "text"]));
    assert_eq!(server.upload("p,x,s\ne,x,y\ne,b,s\np,x,y\n")["rows"], 4);
    assert_eq!(
        rows(&server, "", "\"mpg\" \"cyl\"\n\"Mazda RX4\" 21 6\n\"Valiant\" 18.1 6\n")[1],
        json!({"row_name": "Valiant", "mpg": 18.1, "cyl": 6})
    );
    assert_eq!(
        rows(&server, "", "label,text,,\nham,hi there,,\nspam,win,a,prize\nham,bye,,\n")[1],
        json!({"label": "spam", "text": "win", "column_3": "a", "column_4": "prize"})
    );
    assert_eq!(rows(&server, "?header=false", "a,b\nc,d\n")[0], json!({"column_1": "a", "column_2": "b"}));
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    let server = Server::start();
    let found =
        rows(&server, "", "label\ttext\nham\t\"he said hi\nspam\twin now\nham\tthe pipe is 5\"\nspam\t\"all\" of it\n");
    assert_eq!(each(&found, "text"), json!(["\"he said hi", "win now", "the pipe is 5\"", "\"all\" of it"]));
    let found = rows(&server, "", "n,text\n1,\"open\n2,a 5\" pipe\n3,\"two\nlines, \"\"quoted\"\"\"\n");
    assert_eq!(each(&found, "text"), json!(["\"open", "a 5\" pipe", "two\nlines, \"quoted\""]));
}

#[test]
fn rows_of_the_wrong_length_are_reported() {
    let server = Server::start();
    server.post("datasets", "a,b\n1,2\n3,4,5\n6,7\n").problem(422, &["line 3", "3 fields", "2 columns"]);
    server.post("datasets", "a,b\n3,4,5\n").problem(422, &["line 2", "3 fields", "2 columns"]);
    server.post("datasets", "a,b\n1,2,7\n3,4,8\n").problem(422, &["line 2", "3 fields", "2 columns"]);
    assert!(warning(&server.upload("a,b\n1,2,7\n2,4,8\n"), "row_names").is_some());
    let dataset = server.upload("a,b,c\n1,2,3\n4,5\n6,7,8\n");
    assert!(warning(&dataset, "short_rows").unwrap().contains("line 3") && dataset["columns"][2]["missing"] == 1);
}

#[test]
fn what_is_no_table_is_refused() {
    let server = Server::start();
    let files: [(&[u8], _); 11] = [
        (b"", "empty"),
        (b"\n \n", "no rows"),
        (b"a,b\n", "no rows"),
        (b"\x01\x02\x03\0\0\0", "not text"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "gzip"),
        (b"[{\"a\": 1}, {\"a\": ", "line 1"),
        (b"{\"a\": [1, 2]}\n{\"a\": [1, 2, 3]}\n", "row 2"),
        (b"a,b\n1,x\0y\n", "line 2 has a zero byte"),
        (b"// exported today\n{\"a\": 1, \"b\": 2}\n{\"a\": 3, \"b\": 4}\n", "comment"),
        (b"```json\n[\n  {\"a\": 1}\n]\n```\n", "fence"),
        (b"1 1:0.5\n0 2:x\n", "line 2"),
    ];
    for (file, phrase) in files {
        assert_eq!(server.post("datasets", file).problem(422, &[phrase]), "invalid_file");
    }
    server.post("datasets?encoding=utf-8", b"a,b\n1,caf\xe9\n").problem(422, &["line 2", "`encoding`"]);
    assert!(server.files().is_empty());
}

#[test]
fn the_whole_file_decides_its_encoding() {
    let server = Server::start();
    // The first odd bytes are also a Big5 character, or a UTF-8 one. Only the last line rules those out.
    let filler = "ham,see you at the station at nine\n".repeat(5000);
    for (first, meaning) in [(&b"\xe5\xa3"[..], "å£"), (b"\xa3x \xa4H\xa4j", "£x ¤H¤j"), (b"\xc3\xa9", "Ã©")] {
        let last = "spam,win £100 at the café – it’s free\n".repeat(10);
        let file = [b"label,text\nspam,", first, b"\n", filler.as_bytes(), &encoding_rs::WINDOWS_1252.encode(&last).0]
            .concat();
        assert_eq!(server.upload(&file)["dialect"]["encoding"], "windows-1252");
        assert_eq!(rows(&server, "", &file)[0]["text"], meaning);
    }
    let sentences = [
        (encoding_rs::SHIFT_JIS, "これは日本語の文章です。ソフトの表示を確認します"),
        (encoding_rs::GBK, "这是一个中文句子，用来检查文件的编码"),
        (encoding_rs::BIG5, "這是一個中文句子，用來檢查檔案的編碼"),
        (encoding_rs::WINDOWS_1252, "a ticket costs £5"),
        (encoding_rs::WINDOWS_1250, "Łódź"),
        (encoding_rs::WINDOWS_1251, "Это предложение написано по-русски"),
        (encoding_rs::WINDOWS_1250, "Příliš žluťoučký kůň úpěl ďábelské ódy"),
    ];
    for (encoding, sentence) in sentences {
        let file = format!("label,text\nspam,{sentence}\n{filler}spam,{sentence}\n");
        assert_eq!(rows(&server, "", encoding.encode(&file).0)[0]["text"], sentence);
    }
}

#[test]
fn one_bad_byte_does_not_garble_a_utf_8_file() {
    let file = ["city,y\n".as_bytes(), "Köln,a\n".repeat(500).as_bytes(), b"K\xf6ln,b\n"].concat();
    Server::start().post("datasets", file).problem(422, &["line 502", "UTF-8"]);
}

#[test]
fn joined_files_must_have_their_columns_in_one_order() {
    let server = Server::start();
    let first = "a,b,y\n1,2,no\n3,4,yes\n";
    for header in ["a,b,y", "A, B, Y", "\u{feff}a,b,y"] {
        assert_eq!(each(&rows(&server, "", format!("{first}{header}\n5,6,no\n")), "a"), json!([1, 3, 5]));
    }
    for second in ["b,a,y\n6,5,no\n", "y,a,b\nno,5,6\n"] {
        server.post("datasets", format!("{first}{second}")).problem(422, &["line 4", "another order", "joined"]);
    }
    for second in ["b,y\n6,no\n", "id,a,b,y\n0,5,6,no\n"] {
        let file = format!("{first}{}{second}", "5,6,no\n".repeat(6));
        server.post("datasets", file).problem(422, &["line 10", "another order"]);
    }
    let long = format!("age,city\n{}city,age\nOslo,30\n", "30,Oslo\n".repeat(50_000));
    server.post("datasets", long).problem(422, &["line 50002", "`city`, `age`"]);
    // A survey marks each chosen answer with its column's name.
    let survey = "tea,coffee,milk,age\ntea,,milk,30\ntea,coffee,milk,40\n,coffee,,50\n";
    assert_eq!(each(&rows(&server, "?header=true", survey), "age"), json!([30, 40, 50]));
}

#[test]
fn a_header_is_found_by_names_that_are_spelt_another_way() {
    let expected = ["monthly_charge".to_owned(), "plan".to_owned()];
    let file = "Customers;to call\nMonthly Charge;PLAN\nunknown;basic\nunknown;plus\n";
    let options = Default::default();
    let limits = Default::default();
    let source = Source::memory(file, std::env::temp_dir().into());
    let dialect = Reader::open(source, &options, &limits, Some(&expected)).unwrap().dialect;
    assert_eq!((dialect.header, dialect.skip_rows), (Some(true), Some(1)));
}
