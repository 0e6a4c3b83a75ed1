//! Datasets in parts: several files in one upload, a zip of them, and `combine`. One file of the same rows is the
//! reference throughout.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringArray};
use serde_json::{Value, json};

use crate::files::rows;
use crate::server::{FORM, Reply, Server, assert_close, each, form, linclass, merged, number, text, warning};
use crate::tables::{csv, rewritten};
use crate::writers::{columnar, gzipped, zipped};

const HEADER: &str = "id,amount,city,day,note,y";

/// Each week has a city of its own.
fn week(week: usize, count: usize) -> String {
    csv(HEADER, count, week as u64, |random, index| {
        let amount = random.normal();
        let city = random.pick(&["Oslo", "Lima", ["Pune", "Graz", "Cork"][week]]);
        let note = [(); 6].map(|()| random.pick(&["late", "box", "was", "the", "fine", "again", "thanks"])).join(" ");
        let label = random.label(amount + f64::from(city == "Oslo") - f64::from(note.contains("late")));
        format!("W{week}-{index},{amount},{city},2025-0{}-{:02},{note},{label}", week + 1, 1 + index % 28)
    })
}

fn joined(parts: &[String]) -> String {
    parts.iter().fold(format!("{HEADER}\n"), |all, part| all + part.split_once('\n').unwrap().1)
}

fn combine(server: &Server, parts: &[&Value], more: Value) -> Reply {
    let ids: Vec<&Value> = parts.iter().map(|dataset| &dataset["id"]).collect();
    server.post("datasets/combine", merged(json!({"parts": ids}), more).to_string())
}

fn all_rows(server: &Server, dataset: &Value) -> Vec<Value> {
    server.all(&format!("datasets/{}/rows", text(&dataset["id"])))
}

fn chances_after_training(server: &Server, dataset: &Value) -> Vec<f64> {
    let job = server.post("jobs?wait=120", json!({"dataset": dataset["id"], "target": "y"}).to_string()).expect(200);
    server.model(text(&job["model"])).chances(week(1, 50))
}

#[track_caller]
fn assert_same_dataset(server: &Server, found: &Value, expected: &Value) {
    assert_eq!(all_rows(server, found), all_rows(server, expected));
    for field in ["name", "type", "missing", "distinct", "min", "max"] {
        assert_eq!(each(&found["columns"], field), each(&expected["columns"], field), "{field}");
    }
    assert_close(&chances_after_training(server, found), &chances_after_training(server, expected), 1e-4);
}

#[test]
fn parts_train_to_the_model_of_one_file_however_they_come() {
    let server = Server::start();
    let weeks = [week(0, 300), week(1, 200), week(2, 100)];
    let whole = server.upload(joined(&weeks));
    // The parts differ in the order of their columns, in their delimiter and in their compression.
    let reversed = rewritten(&weeks[1], "y;note;day;city;amount;id", |_, cells| {
        Vec::from_iter(cells.iter().rev().copied()).join(";")
    });
    let files = [weeks[0].clone().into_bytes(), reversed.into_bytes(), gzipped(weeks[2].as_bytes())];

    let in_a_form = server.form("datasets", &files.each_ref().map(|file| ("data", &file[..]))).expect(201);
    assert_same_dataset(&server, &in_a_form, &whole);
    let archive = zipped(&[
        ("out/part-10.csv.gz", files[2].clone()),
        ("out/_SUCCESS", Vec::new()),
        ("out/.part-1.csv.crc", b"crc\0\x01\x02".to_vec()),
        ("out/part-2.csv", files[1].clone()),
        ("out/part-3.csv", format!("{HEADER}\n").into_bytes()),
        ("out/part-1.csv", files[0].clone()),
    ]);
    assert_same_dataset(&server, &server.upload(archive), &whole);

    let [first, second, third] = files.map(|file| server.upload(file));
    let earlier = combine(&server, &[&first, &second], json!({})).expect(201);
    let combined = combine(&server, &[&earlier, &third], json!({"name": "so far"})).expect(201);
    assert_same_dataset(&server, &combined, &whole);
    assert_eq!(combined["parts"], json!([first["id"], second["id"], third["id"]]));
    assert!(number(&combined["bytes"]) < 1000.0 && combined["name"] == "so far", "{combined}");
}

#[test]
fn a_job_and_the_command_line_take_several_files() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let weeks = [week(0, 200), week(1, 100)];
    let expected = server.train(joined(&weeks), json!({})).chances(&weeks[1]);
    let parts = [("data", weeks[0].as_bytes()), ("spec", br#"{"target": "y"}"#), ("data", weeks[1].as_bytes())];
    let job = server.form("jobs?wait=120", &parts).expect(200);
    assert_close(&server.model(text(&job["model"])).chances(&weeks[1]), &expected, 1e-4);

    for (name, file) in ["a.csv", "b.csv"].iter().zip(&weeks) {
        std::fs::write(folder.path().join(name), file).unwrap();
    }
    let output = linclass().current_dir(&folder).args(["train", "a.csv", "b.csv", "--target=y"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    server.post("models/import?name=local", std::fs::read(folder.path().join("model.json")).unwrap()).expect(201);
    assert_close(&server.model("local").chances(&weeks[1]), &expected, 1e-4);
}

#[test]
fn folders_are_columns_and_formats_may_differ() {
    let sizes: ArrayRef = Arc::new(Float64Array::from(vec![1.5]));
    let [parquet, ..] = columnar(vec![("y", Arc::new(StringArray::from(vec!["no"]))), ("size", sizes)]);
    let archive = zipped(&[
        ("year=2024/city=S%C3%A3o Paulo/part-0.parquet", parquet),
        ("year=2025/city=Oslo/part-0.csv", b"size,y\n2,yes\n".to_vec()),
        ("year=2025/city=__HIVE_DEFAULT_PARTITION__/part-0.json", br#"{"size": 3, "y": "no"}"#.to_vec()),
    ]);
    let expected = json!([
        {"y": "no", "size": 1.5, "year": 2024, "city": "São Paulo"},
        {"y": "yes", "size": 2, "year": 2025, "city": "Oslo"},
        {"y": "no", "size": 3, "year": 2025, "city": null},
    ]);
    assert_eq!(rows(&Server::start(), "", archive), expected);
}

#[test]
fn a_file_that_was_split_has_its_header_in_the_first_part_alone() {
    let (server, whole) = (Server::start(), week(0, 60));
    let lines: Vec<String> = whole.lines().map(|line| format!("{line}\n")).collect();
    let pieces = ["xaa", "xab", "xac"].into_iter().zip(lines.chunks(30).map(|lines| lines.concat().into_bytes()));
    assert_eq!(rows(&server, "", zipped(&Vec::from_iter(pieces))), rows(&server, "", &whole));
    let cases = [
        ("", "a,b,y\n1,red,x\n2,blue,y\n", ",red,x\n"),
        ("", "text,label\ncharged twice,billing\ncannot log in,login\n", "refund me,billing\n"),
        ("", "a,b\n", "1,2\n3,4\n"),
        ("?skip_rows=1", "title\na,b,y\n1,red,x\n2,blue,y\n", "3,red,x\n4,red,x\n"),
    ];
    for (query, first, second) in cases {
        let archive = zipped(&[("xaa", first.into()), ("xab", second.into())]);
        assert_eq!(rows(&server, query, archive), rows(&server, query, format!("{first}{second}")));
    }
    // Nothing tells a row of words from the header of another table.
    let words = zipped(&[("xaa", cases[1].1.into()), ("xab", "refund me,billing\nreset it,login\n".into())]);
    server.post("datasets?absent=missing", words).problem(422, &["part `xab`", "no header"]);
}

#[test]
fn one_part_never_decides_how_another_export_is_read() {
    let server = Server::start();
    let cases = [
        ("x;y\n1,5;a\n", "x,y\n1.234,b\n", json!([1.5, 1.234])),
        ("x,y\n2.5,a\n", "x;y\n1.234,5;b\n", json!([2.5, 1234.5])),
        ("x,y\n14/03/2025,a\n", "x,y\n03/15/2025,b\n", json!(["2025-03-14T00:00:00Z", "2025-03-15T00:00:00Z"])),
    ];
    for (first, second, expected) in cases {
        let archive = zipped(&[("a.csv", first.into()), ("b.csv", second.into())]);
        server.post("datasets", archive).problem(422, &["`x`", "`a.csv`", "`b.csv`", "combine"]);
        let combined = combine(&server, &[&server.upload(first), &server.upload(second)], json!({})).expect(201);
        assert_eq!(each(&all_rows(&server, &combined).into(), "x"), expected);
    }
    let dates = |second: &str| zipped(&[("a.csv", "x;y\n14/03/2025;a\n".into()), ("b.csv", second.into())]);
    server.post("datasets", dates("x,y\n03/04/2025,b\n")).problem(422, &["day and month"]);
    assert_eq!(rows(&server, "", dates("x;y\n03/04/2025;b\n"))[1]["x"], "2025-04-03T00:00:00Z");
}

#[test]
fn keys_are_equal_only_if_their_values_are() {
    let server = Server::start();
    let combined = |first: &str, second: &str| {
        combine(&server, &[&server.upload(first), &server.upload(second)], json!({"key": "id"}))
    };
    let cases = [
        ("id,v\n1,1\nNULL,2\nNULL,3\n", "id,v\n2,4\n?,5\n", json!([1, 2, 3, 4, 5])),
        ("id,v\na,1\n\\N,2\nNA,3\n", "id,v\n\\N,4\nNA,5\nb,6\n", json!([1, 2, 4, 5, 6])),
        ("id,v\nTrue,1\nFalse,2\n", r#"[{"id": true, "v": 3}]"#, json!([2, 3])),
        ("id;v\n1,5;1\n1.234,5;2\n2.000;3\n", "id,v\n1.5,4\n2000,5\n", json!([2, 4, 5])),
        ("id,v\n1.10,1\n1.2,2\n", "id,v\n1.1,3\n1.2,4\n", json!([1, 3, 4])),
        ("id,v\n89014103211118510720,1\n", "id,v\n89014103211118510721,2\n", json!([1, 2])),
    ];
    for (first, second, expected) in cases {
        assert_eq!(each(&all_rows(&server, &combined(first, second).expect(201)).into(), "v"), expected, "{first}");
    }
    combined(r#"[{"id": 89014103211118510720}]"#, r#"[{"id": 89014103211118510721}]"#).problem(422, &["as strings"]);
}

#[test]
fn what_one_part_calls_missing_is_missing_in_all() {
    let server = Server::start();
    let first = server.post("datasets?missing=-999", "x\n-999\n1\n").expect(201);
    let combined = combine(&server, &[&first, &server.upload("x\n-999\n3\n")], json!({})).expect(201);
    assert_eq!(each(&all_rows(&server, &combined).into(), "x"), json!([null, 1, null, 3]));
    assert_eq!(combined["columns"][0]["missing"], 2);
}

#[test]
fn json_may_lack_a_column_and_any_part_a_pandas_index() {
    let server = Server::start();
    for files in [[r#"[{"a": 1, "b": 2}]"#, r#"[{"a": 3}]"#], ["a\n1\n", "a,__index_level_0__\n2,7\n"]] {
        let [first, second] = files.map(|file| server.upload(file));
        assert_eq!(combine(&server, &[&first, &second], json!({})).expect(201)["rows"], 2);
        assert_eq!(server.form("datasets", &files.map(|file| ("data", file.as_bytes()))).expect(201)["rows"], 2);
    }
}

#[test]
fn with_a_key_later_rows_correct_earlier_ones() {
    let server = Server::start();
    let (old, new) = (week(0, 300), week(1, 100));
    let flipped = |cells: &[&str]| format!("{},{}", cells[..5].join(","), if cells[5] == "yes" { "no" } else { "yes" });
    let first_rows: String = old.lines().take(41).map(|line| format!("{line}\n")).collect();
    let corrections = rewritten(&first_rows, HEADER, |_, cells| flipped(cells));
    let unchanged = old.lines().skip(41).fold(format!("{HEADER}\n"), |all, line| all + line + "\n");
    let whole = server.upload(joined(&[unchanged, corrections.clone(), new.clone()]));
    let [old, later] = [old, joined(&[corrections, new])].map(|file| server.upload(file));
    let combined = combine(&server, &[&old, &later], json!({"key": "id"})).expect(201);
    assert_eq!((&combined["rows"], &combined["key"]), (&json!(400), &json!(["id"])));
    assert_same_dataset(&server, &combined, &whole);
    // Sending the same week again changes nothing.
    assert_same_dataset(&server, &combine(&server, &[&combined, &later], json!({"key": "id"})).expect(201), &whole);
}

#[test]
fn a_key_may_be_several_columns_and_a_row_without_one_is_kept() {
    let server = Server::start();
    let first = server.upload("shop,order,size\nab,1,10\nAB,1,20\nab,2,30\nab,,40\nab,2,50\n");
    let second = server.upload(r#"[{"shop": "ab", "order": 1.0, "size": 60}, {"shop": "ab", "size": 70}]"#);
    let combined = combine(&server, &[&first, &second], json!({"key": ["shop", "order"]})).expect(201);
    assert_eq!(each(&all_rows(&server, &combined).into(), "size"), json!([20, 40, 50, 60, 70]));
    assert!(warning(&combined, "key_missing").unwrap().contains("affected: 2"));
    combine(&server, &[&first, &second], json!({"key": "ordr"})).problem(422, &["`ordr`", "`order`"]);
}

#[test]
fn types_are_reconciled_as_in_one_file() {
    let server = Server::start();
    // By itself, each column of one part would be read as something else.
    let header = "code,flag,empty,size\n";
    let bodies = ["10,1,,1\n20,0,,2\n30,1,,3\n", "A1,true,2.5,1.5\nB2,false,3.5,NA\nC3,true,1,2\n40,false,2,2\n"];
    let whole = server.upload(format!("{header}{}", bodies.concat()));
    let files = bodies.map(|body| format!("{header}{body}").replace("A1", "10115").replace("B2", "01067"));
    let expected = server.upload(format!("{}{}", files[0], files[1].strip_prefix(header).unwrap()));
    let parts = files.each_ref().map(|file| server.upload(file));
    let combined = combine(&server, &[&parts[0], &parts[1]], json!({})).expect(201);
    let in_a_form = server.form("datasets", &files.each_ref().map(|file| ("data", file.as_bytes()))).expect(201);
    for found in [combined, in_a_form] {
        assert_eq!(each(&found["columns"], "type"), each(&whole["columns"], "type"));
        assert_eq!(all_rows(&server, &found), all_rows(&server, &expected));
    }
}

#[test]
fn parts_that_do_not_agree_are_named_and_nothing_is_kept() {
    let server = Server::start();
    let good = "size,day,y\n12,2025-01-01,no\n25,2025-01-02,yes\n";
    let first = server.upload(good);
    let others: [(_, &[&str]); 4] = [
        ("size,day,y\nsmall,2025-01-03,no\nlarge,2025-01-04,yes\n", &["`size`", "words", "numbers"]),
        ("size,day,y\n3,17.5,no\n4,20.5,yes\n", &["`day`", "numbers", "dates"]),
        ("sise,day,y\n3,2025-01-03,no\n", &["no column `size`", "`sise`"]),
        ("size,day,y,more\n3,2025-01-03,no,1\n", &["no column `more`", "`absent`"]),
    ];
    for (other, phrases) in others {
        let second = server.upload(other);
        let files = server.files().len();
        let archive = zipped(&[("a.csv", good.into()), ("b.csv", other.into())]);
        let named = |name| [phrases, &[name]].concat();
        assert_eq!(server.post("datasets", archive).problem(422, &named("part `b.csv`")), "invalid_column");
        combine(&server, &[&first, &second], json!({})).problem(422, &named(text(&second["id"])));
        assert_eq!((server.files().len(), server.all("datasets").len()), (files, files));
    }
    let damaged = zipped(&[("a.csv", good.into()), ("b.csv", format!("{good}1,2,3,4,5\n").into())]);
    server.post("datasets", damaged).problem(422, &["part `b.csv`", "line 4"]);
}

#[test]
fn a_new_column_is_missing_in_earlier_parts_if_that_is_asked_for() {
    let server = Server::start();
    let files = ["size,y\n1,no\n", "size,plan,y\n2,plus,yes\n"];
    let expected = [json!({"size": 1, "y": "no", "plan": null}), json!({"size": 2, "y": "yes", "plan": "plus"})];
    let [first, second] = files.map(|file| server.upload(file));
    let combined = combine(&server, &[&first, &second], json!({"absent": "missing"})).expect(201);
    let in_a_form = server.form("datasets?absent=missing", &files.map(|file| ("data", file.as_bytes()))).expect(201);
    assert_eq!([all_rows(&server, &combined), all_rows(&server, &in_a_form)], [expected.clone(), expected]);
}

#[test]
fn files_that_are_not_simply_parts_are_refused() {
    let server = Server::with(&["--max-parts=3"]);
    let archive = |names: &[&str]| zipped(&Vec::from_iter(names.iter().map(|&name| (name, b"a,y\n1,no\n".to_vec()))));
    let refused: [(&[&str], _); 4] = [
        (&["data/train.csv", "data/test.csv"], "`data/test.csv`"),
        (&["Train/part-0.csv", "validation/part-0.csv"], "held out"),
        (&["t/part-0.csv", "t/_delta_log/0.json"], "Delta Lake"),
        (&["old/_SUCCESS", "old/part-0.csv", "new/part-0.csv", "new/_temporary/0/part-1.csv"], "still being written"),
    ];
    for (names, phrase) in refused {
        server.post("datasets", archive(names)).problem(422, &[phrase]);
    }
    for names in
        [["train-0.csv", "train-1.csv"], ["split=train/0.csv", "split=test/0.csv"], ["trains.csv", "latest.csv"]]
    {
        assert_eq!(server.upload(archive(&names))["rows"], 2);
    }
    server.post("datasets", archive(&["1.csv", "2.csv", "3.csv", "4.csv"])).problem(413, &["--max-parts"]);

    let dataset = server.upload("a,y\n1,no\n");
    combine(&server, &[], json!({})).problem(422, &["`parts`"]);
    combine(&server, &[&dataset, &dataset], json!({})).problem(422, &["twice"]);
    combine(&server, &[&dataset, &json!({"id": "nothing"})], json!({})).problem(422, &["`parts`", "nothing"]);
}

#[test]
fn a_part_cannot_be_deleted_while_it_is_in_use() {
    let mut server = Server::start();
    let [first, second, third] = [0, 1, 2].map(|number| server.upload(week(number, 20)));
    let earlier = combine(&server, &[&first, &second], json!({})).expect(201);
    let latest = combine(&server, &[&earlier, &third], json!({})).expect(201);
    let delete = |server: &Server, dataset: &Value| server.delete(&format!("datasets/{}", text(&dataset["id"])));
    let before = all_rows(&server, &latest);
    // Last week's combination holds no rows of its own, so it can go.
    delete(&server, &earlier).expect(204);
    server.restart(&[]);
    assert_eq!(delete(&server, &first).problem(409, &[text(&latest["id"])]), "conflict");
    assert_eq!(all_rows(&server, &latest), before);
    [&latest, &first, &second, &third].iter().for_each(|dataset| drop(delete(&server, dataset).expect(204)));
    assert!(server.files().is_empty());
}

#[test]
fn a_combination_that_races_a_deletion_is_whole_or_refused() {
    let server = Server::start();
    for _ in 0..20 {
        let [first, second] = ["a\n1\n", "a\n2\n"].map(|file| server.upload(file));
        let (combined, deleted) = std::thread::scope(|scope| {
            let deleted = scope.spawn(|| server.delete(&format!("datasets/{}", text(&second["id"]))).status);
            (combine(&server, &[&first, &second], json!({})), deleted.join().unwrap())
        });
        assert!(
            matches!((combined.status, deleted), (201, 409) | (409 | 422, 204)),
            "{deleted} and {}",
            combined.text()
        );
    }
}

#[test]
fn a_retried_combination_or_form_makes_one_dataset() {
    let server = Server::start();
    let [first, second] = ["a\n1\n", "a\n2\n"].map(|file| server.upload(file));
    let body = json!({"parts": [first["id"], second["id"]]}).to_string();
    let post = || server.send("POST", "datasets/combine", &[("idempotency-key", "c")], &body).expect(201);
    assert_eq!(post(), post());
    let post = |last: &[u8]| {
        server.send("POST", "datasets", &[FORM, ("idempotency-key", "f")], form(&[("data", b"a\n1\n"), ("data", last)]))
    };
    assert_eq!(post(b"a\n2\n").expect(201), post(b"a\n2\n").expect(201));
    post(b"a\n3\n").problem(422, &["Idempotency-Key"]);
}

#[test]
fn importing_is_off_until_a_prefix_is_allowed() {
    let body = json!({"url": "s3://bucket/prefix/"}).to_string();
    assert_eq!(Server::start().post("datasets/import", body).problem(403, &["--source-url"]), "forbidden");
}
