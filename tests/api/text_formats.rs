//! ARFF and fastText files.

use serde_json::{Value, json};

use crate::files::rows;
use crate::server::{Server, each, linclass, list};
use crate::writers::zipped;

const WEATHER: &str = r#"% Made up for this test.
@RELATION 'the weather'

@attribute 'wind speed' REAL % in knots
@attribute grade{2,1,0}
@attribute "sky" { clear, 'part, cloud', '?' }
@attribute station string
@attribute day date "MM/dd/yy 'at' hh:mm a"
@attribute logged date
@attribute id integer

@data
% The first rows are dense.
1.250, 0, clear, 17, '03/04/25 at 02:30 PM', 2025-03-04T15:00:00, 12345678901234567891
?,1,'part, cloud','it\'s 50% "wet"',?,?,2 % a comment

{0 -3, 2 '?', 3 18, 4 '12/01/24 at 12:05 AM', 6 ?}
"#;

#[test]
fn arff_is_read_with_its_declared_types() {
    let server = Server::start();
    let dataset = server.upload(WEATHER);
    assert_eq!(dataset["dialect"]["format"], "arff");
    assert_eq!(
        each(&dataset["columns"], "type"),
        json!(["number", "category", "category", "category", "datetime", "datetime", "number"])
    );
    let expected = json!([
        {"wind speed": 1.25, "grade": "0", "sky": "clear", "station": "17", "day": "2025-03-04T14:30:00Z", "logged": "2025-03-04T15:00:00Z", "id": 12345678901234567891u64},
        {"wind speed": null, "grade": "1", "sky": "part, cloud", "station": "it's 50% \"wet\"", "day": null, "logged": null, "id": 2},
        {"wind speed": -3, "grade": "2", "sky": "?", "station": "18", "day": "2024-12-01T00:05:00Z", "logged": "1970-01-01T00:00:00Z", "id": null},
    ]);
    for file in [WEATHER.to_owned(), WEATHER.replace('\n', "\r\n"), format!("\u{feff}{WEATHER}")] {
        assert_eq!(rows(&server, "", file), expected);
    }
    let digits = server.upload("@relation r\n@attribute code string\n@data\n1\n2\n3\n");
    assert_eq!(digits["columns"][0]["type"], "category");
}

#[test]
fn an_arff_date_follows_its_pattern() {
    let server = Server::start();
    let dates = [
        ("dd/MM/yyyy", "03/04/2025", "2025-04-03T00:00:00Z"),
        ("yyyyMMddHHmm", "202504031405", "2025-04-03T14:05:00Z"),
        ("yyyy-MM", "2025-04", "2025-04-01T00:00:00Z"),
        ("yyyy-DDD", "2025-032", "2025-02-01T00:00:00Z"),
        ("EEE, d MMM yyyy HH:mm:ss.SSS Z", "Thu, 3 Apr 2025 01:00:00.250 +0200", "2025-04-02T23:00:00.250Z"),
    ];
    for (pattern, date, expected) in dates {
        let file = format!("@relation r\n@attribute day date \"{pattern}\"\n@data\n'{date}'\n");
        assert_eq!(rows(&server, "", file)[0]["day"], expected);
    }
}

#[test]
fn a_faulty_arff_file_says_where() {
    let server = Server::start();
    let header = "@relation r\n@attribute x numeric\n@attribute day date yyyy-MM-dd\n@data\n";
    let lines = [
        ("1", "`day` has no value"),
        ("1,?,3", "more values than the 2 attributes"),
        ("one,?", "`one` is not a number"),
        ("1,2025-13-01", "`yyyy-MM-dd`"),
        ("1,'2025", "quote"),
        ("{2 1}", "from 0 to 1"),
        ("{0 1, 0 2}", "twice"),
        ("1,?,{5}", "weight"),
        (header, "joined"),
    ];
    for (line, phrase) in lines {
        server.post("datasets", format!("{header}{line}\n")).problem(422, &["line 5", phrase]);
    }
    server.post("datasets", header.replace("numeric", "relational")).problem(422, &["line 2", "`relational`"]);
    server.post("datasets", header.replace("@data", "")).problem(422, &["`@data`"]);
}

#[test]
fn sparse_arff_rows_count_as_the_cells_that_they_become() {
    let attributes: String = (0..500).map(|index| format!("@attribute w{index} numeric\n")).collect();
    let rows: String = (0..3000).map(|row| format!("{{{} 3}}\n", row % 500)).collect();
    let file = format!("@relation words\n{attributes}@data\n{rows}");
    let dataset = Server::start().upload(&file);
    assert_eq!(dataset["rows"], 3000);
    assert!(list(&dataset["columns"]).iter().all(|column| column["missing"] == 0 && column["max"] == 3.0));
    Server::with(&["--max-file-bytes", "1000000"]).post("datasets", file).problem(413, &["--max-file-bytes"]);
}

#[test]
fn fasttext_lines_are_a_label_and_a_text() {
    let server = Server::start();
    let file = "__label__good\u{a0}well made, and cheap\n__label__bad\tbroke; \"twice\"\n\nno label here\nit came late __label__bad\n__label__2\n";
    let dataset = server.upload(file);
    assert_eq!(dataset["dialect"]["format"], "fasttext");
    assert_eq!(each(&dataset["columns"], "type"), json!(["category", "text"]));
    assert_eq!(each(&dataset["columns"], "list"), json!([null, null]));
    let found = rows(&server, "", file);
    assert_eq!(each(&found, "label"), json!(["good", "bad", null, "bad", "2"]));
    assert_eq!(
        each(&found, "text"),
        json!(["well made, and cheap", "broke; \"twice\"", "no label here", "it came late", null])
    );

    let several = "__label__late __label__broken never again\n__label__late slow\n";
    assert_eq!(rows(&server, "", several)[0], json!({"label": "late, broken", "text": "never again"}));
    assert_eq!(server.upload(several)["columns"][0]["list"], true);

    for table in
        ["tag,body\n__label__a,one two\n__label__b,three\n", "tag\tbody\n__label__a\tone two\n__label__b\tthree\n"]
    {
        assert_eq!(each(&server.upload(table)["columns"], "name"), json!(["tag", "body"]));
    }
}

#[test]
fn the_newer_formats_train_predict_and_evaluate() {
    let server = Server::start();
    let folder = tempfile::tempdir().unwrap();
    let examples: Vec<(&str, String)> = (0..60)
        .map(|row| [("good", "really very nice"), ("bad", "truly quite awful")][row % 2])
        .enumerate()
        .map(|(row, (label, words))| (label, format!("{words} thing number {row}")))
        .collect();
    let labels: Value = examples.iter().map(|(label, _)| *label).collect();
    let lines =
        |line: fn(&str, &str) -> String| examples.iter().map(|(label, text)| line(label, text)).collect::<String>();
    let fasttext = lines(|label, text| format!("__label__{label} {text}\n"));
    let arff = "@relation r\n@attribute text string\n@attribute label {good,bad}\n@data\n".to_owned()
        + &lines(|label, text| format!("'{text}',{label}\n"));
    let zip = zipped(&[("data/reviews.arff", arff.clone().into())]);
    for file in [fasttext.into_bytes(), arff.into_bytes(), zip] {
        let model = server.train(&file, json!({"target": "label"}));
        assert_eq!(each(&model.predict_file(&file).into(), "label"), labels);
        assert!(model.post("evaluate", &file).expect(200).to_string().contains("\"accuracy\":1.0"));
        let unlabelled = model.post("predict?format=fasttext", "truly awful, sadly\nvery nice\n").expect(200);
        assert_eq!(each(&unlabelled["predictions"], "label"), json!(["bad", "good"]));

        std::fs::write(folder.path().join("data"), &file).unwrap();
        let run = |arguments: &[&str]| linclass().current_dir(&folder).args(arguments).output().unwrap();
        assert!(run(&["train", "data", "--target", "label"]).status.success());
        let answers: Value =
            serde_json::from_slice(&run(&["predict", "model.json", "data", "--format", "json"]).stdout).unwrap();
        assert_eq!(each(&answers["predictions"], "label"), labels);
    }
}
