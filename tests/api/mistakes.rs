//! Where a model is wrong: its worst rows, and its figures by segment.

use serde_json::{Value, json};

use crate::server::{Server, assert_close, each, list, number, numbers, text, warning};
use crate::tables::{csv, rewritten, two_classes};

/// Each text has a few words of its class, and enough of its own for a model to memorise it.
fn texts(rows: usize, seed: u64, is_wrong: impl Fn(usize) -> bool) -> String {
    csv("text,y", rows, seed, |random, row| {
        let class = random.below(3);
        let mut words: Vec<String> = (0..4).map(|_| format!("topic{class}x{}", random.below(12))).collect();
        words.extend((0..8).map(|_| format!("w{}", random.below(5000))));
        format!("{},{}", words.join(" "), ["red", "green", "blue"][(class + usize::from(is_wrong(row))) % 3])
    })
}

#[test]
fn planted_wrong_labels_are_the_worst_mistakes() {
    let mut server = Server::start();
    let file = texts(3000, 1, |row| row % 50 == 7);
    server.train(&file, json!({"model": "m", "validation": {"folds": 5}}));
    server.restart(&[]);
    let mistakes = server.all("models/m/mistakes");
    let mut rows = numbers(&each(&json!(mistakes[..60]), "row"));
    rows.sort_by(f64::total_cmp);
    assert_eq!(rows, Vec::from_iter((0..60).map(|index| f64::from(50 * index + 8))));
    assert!(numbers(&each(&json!(mistakes), "probability")).is_sorted());
    for mistake in &mistakes {
        let line = file.lines().nth(number(&mistake["row"]) as usize).unwrap();
        assert_eq!(line, format!("{},{}", text(&mistake["values"]["text"]), text(&mistake["label"])));
        assert!(
            mistake["predicted"] != mistake["label"]
                && number(&mistake["confidence"]) > number(&mistake["probability"])
        );
    }
    let page = server.get("models/m/mistakes?limit=2&after=3").expect(200);
    assert_eq!((list(&page["items"]), &page["next"]), (&mistakes[3..5], &json!("5")));

    server.delete(&format!("datasets/{}", text(&page["dataset"]))).expect(204);
    let first = &server.all("models/m/mistakes")[0];
    assert!(first["row"] == mistakes[0]["row"] && first["values"].is_null());
}

#[test]
fn mistakes_are_rows_of_the_dataset_that_validated() {
    let server = Server::start();
    let validation = server.upload(texts(300, 2, |row| row == 41))["id"].clone();
    let model = server.train(texts(900, 1, |_| false), json!({"validation": {"method": "dataset", "id": validation}}));
    let page = model.get("mistakes").expect(200);
    assert_eq!((&page["dataset"], &page["items"][0]["row"]), (&validation, &json!(42)));

    // Rows with no label still have a number.
    let gaps = rewritten(&texts(900, 1, |row| row == 500), "text,y", |row, cells| {
        format!("{},{}", cells[0], if row % 7 == 0 { "" } else { cells[1] })
    });
    assert_eq!(server.train(gaps, json!({})).get("mistakes").expect(200)["items"][0]["row"], 501);

    server.post("models/import?name=copy", model.get("export").bytes).expect(201);
    server.get("models/copy/mistakes").problem(422, &["imported"]);
    let unvalidated =
        server.train(two_classes(100, 1, 0.0), json!({"strength": 0.1, "validation": {"method": "none"}}));
    unvalidated.get("mistakes").problem(422, &["without validation"]);
}

#[test]
fn a_segment_has_the_figures_of_its_own_rows() {
    let server = Server::start();
    let model = server.train(two_classes(2000, 1, 0.0), json!({}));
    let region = |row: usize| ["north", "North ", "north", "south", "south", ""][row % 6];
    let file = rewritten(&two_classes(1200, 2, 0.0), "a,b,y,region", |row, cells| {
        format!("{},{},{},{}", cells[0], cells[1], if region(row) == "south" { "no" } else { cells[2] }, region(row))
    });
    let segments = model.post("evaluate?by=region", &file).expect(200)["segments"].clone();
    assert_eq!(
        (each(&segments, "value"), each(&segments, "rows")),
        (json!(["north", "south", null]), json!([600, 400, 200]))
    );
    for segment in list(&segments) {
        let is_own = |line: &&str| {
            line.rsplit(',').next().unwrap().trim().to_lowercase() == segment["value"].as_str().unwrap_or("")
        };
        let own: Vec<&str> = file.lines().take(1).chain(file.lines().filter(is_own)).collect();
        let alone = model.post("evaluate", own.join("\n")).expect(200)["metrics"].clone();
        let figures = |of: &Value| [&of["accuracy"], &of["log_loss"], &of["spread"]["accuracy"]].map(number);
        let [accuracy, _, error] = figures(&segment["metrics"]);
        assert_close(&figures(&segment["metrics"]), &figures(&alone), 1e-6);
        assert_close(&[error], &[(accuracy * (1.0 - accuracy) / number(&segment["rows"])).sqrt()], 1e-3);
    }
    model.post("evaluate?by=regoin", &file).problem(422, &["`regoin`", "`region`"]);
}

#[test]
fn many_numbers_become_ranges_and_many_words_are_cut_short() {
    let server = Server::start();
    let model = server.train(two_classes(500, 1, 0.0), json!({}));
    let file =
        rewritten(&two_classes(1000, 2, 0.0), "a,b,y,shop", |row, cells| format!("{},s{}", cells.join(","), row % 250));
    let ranges = model.post("evaluate?by=A", &file).expect(200)["segments"].clone();
    let ends: Vec<f64> =
        list(&ranges).iter().flat_map(|range| [number(&range["value"]), number(&range["to"])]).collect();
    assert!(ends.len() == 20 && ends.is_sorted() && numbers(&each(&ranges, "rows")).iter().sum::<f64>() == 1000.0);
    let shops = model.post("evaluate?by=shop", &file).expect(200);
    assert!(list(&shops["segments"]).len() == 100 && warning(&shops, "segments_left_out").unwrap().contains("250"));
    assert_eq!(each(&model.post("evaluate?by=y", &file).expect(200)["segments"], "value").as_array().unwrap().len(), 2);
}
