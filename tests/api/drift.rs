//! `/drift`: what is an alarm and what is not, and what a shift did to the scores.

use serde_json::{Value, json};

use crate::server::{Model, Server, assert_close, each, linclass, list, number, text};
use crate::tables::{Random, bent, csv, rewritten, three_classes, two_classes};

pub fn column<'a>(report: &'a Value, name: &str) -> &'a Value {
    list(&report["columns"]).iter().find(|column| column["name"] == name).unwrap()
}

pub fn drifted_columns(report: &Value) -> Vec<&str> {
    let drifted = list(&report["columns"]).iter().filter(|column| column["drifted"] == true);
    drifted.map(|column| text(&column["name"])).collect()
}

#[derive(Clone, Copy)]
struct Shop {
    /// Prices are multiplied by this.
    unit: f64,
    missing_percent: usize,
    cities: &'static [&'static str],
    /// The first letter of the words in a note.
    language: char,
    /// This is added to each position of the vector.
    offset: f64,
}

const USUAL: Shop =
    Shop { unit: 1.0, missing_percent: 3, cities: &["Oslo", "Oslo", "Rome", "Lima"], language: 'w', offset: 0.0 };

/// A column of every type, with long tails of levels and words that a sample does not exhaust.
fn orders(shop: Shop, rows: usize, seed: u64) -> String {
    let rare = |random: &mut Random| {
        let limit = 1 << random.below(13);
        random.below(limit)
    };
    csv("", rows, seed, |random, _| {
        let (size, age, city, seller) = (random.normal(), random.normal(), random.pick(shop.cities), rare(random));
        let vector: Vec<f64> = (0..12).map(|_| random.normal()).collect();
        let words: Vec<usize> = (0..5 + random.below(10)).map(|_| rare(random)).collect();
        let note: Vec<String> = words.iter().map(|word| format!("{}{word}x", shop.language)).collect();
        let log_odds = size + 0.5 * age + vector[0] + f64::from(city == "Rome") + f64::from(words.contains(&3)) - 0.8;
        let order = json!({
            "price": (30.0 * (0.5 * size).exp()).round() * shop.unit,
            "age": (random.below(100) >= shop.missing_percent).then_some(age),
            "city": city,
            "seller": format!("s{seller}"),
            "member": random.below(5) == 0,
            "note": note.join(" "),
            "look": vector.iter().map(|value| value + shop.offset).collect::<Vec<_>>(),
            "y": random.label(log_odds),
        });
        order.to_string()
    })
}

fn drift(model: &Model, rows: impl AsRef<[u8]>) -> Value {
    model.post("drift", rows).expect(200)
}

#[test]
fn rows_like_those_of_training_raise_few_alarms_however_many_they_are() {
    let server = Server::start();
    for training_rows in [400, 4000] {
        let model = server.train(orders(USUAL, training_rows, 1), json!({"types": {"seller": "category"}}));
        for (rows, reports) in [(1, 40), (30, 100), (1000, 40), (50_000, 1)] {
            let alarms = (0..reports).filter(|seed| drift(&model, orders(USUAL, rows, 100 + seed))["drifted"] == true);
            let alarms = alarms.count() as u64;
            assert!(20 * alarms <= reports, "{alarms} of {reports} on {rows} rows, trained on {training_rows}");
        }
        assert_eq!(drift(&model, json!({"dataset": model.card["spec"]["dataset"]}).to_string())["drifted"], false);
    }
}

#[test]
fn each_kind_of_change_is_blamed_on_its_own_column() {
    let server = Server::start();
    let model = server.train(orders(USUAL, 4000, 1), json!({"types": {"seller": "category"}}));
    let changed = |shop: Shop, rows: usize, name: &str| {
        let report = drift(&model, orders(shop, rows, 2));
        assert_eq!((&report["drifted"], drifted_columns(&report)), (&json!(true), vec![name]), "{report}");
        assert_eq!(report["rows"], rows);
        column(&report, name).clone()
    };
    assert!(number(&changed(Shop { unit: 100.0, ..USUAL }, 30, "price")["effect"]) > 1.0);
    assert!(number(&changed(Shop { unit: 1.0 / 2.2, ..USUAL }, 30, "price")["effect"]) < -0.5);
    let age = changed(Shop { missing_percent: 40, ..USUAL }, 500, "age");
    assert_close(&[number(&age["missing"]["training"]), number(&age["missing"]["current"])], &[0.03, 0.4], 0.05);
    let city = changed(Shop { cities: &["Oslo", "Rome", "Lima", "Atlantis"], ..USUAL }, 500, "city");
    assert_close(&[number(&city["unseen"]["training"]), number(&city["unseen"]["current"])], &[0.0, 0.25], 0.05);
    changed(Shop { cities: &["Oslo", "Rome", "Rome", "Rome", "Lima"], ..USUAL }, 500, "city");
    assert_eq!(changed(Shop { language: 'v', ..USUAL }, 30, "note")["unseen"]["current"], 1.0);
    changed(Shop { offset: 0.5, ..USUAL }, 500, "look");
}

#[test]
fn a_shift_that_is_real_but_small_is_no_alarm() {
    let server = Server::start();
    let model = server.train(two_classes(10_000, 1, 0.0), json!({}));
    let moved = |by: f64| csv("a,b", 200_000, 2, |random, _| format!("{},{}", random.normal() + by, random.normal()));
    assert_eq!(drift(&model, moved(0.1))["drifted"], false);
    assert_eq!(drifted_columns(&drift(&model, moved(0.6))), ["a"]);
}

#[test]
fn the_effects_add_up_to_the_change_in_the_mean_score() {
    let server = Server::start();
    let training = bent(4000, 1);
    let model = server.train(&training, json!({}));
    let mean_score = |file: &str| {
        let rows = model.post("predict?scores=true", file).expect(200)["predictions"].clone();
        let score = |row: &Value| number(row["scores"].as_object().unwrap().get("yes").unwrap());
        list(&rows).iter().map(score).sum::<f64>() / list(&rows).len() as f64
    };
    let new = rewritten(&bent(3000, 2), "a,b,c,plan", |_, cells| {
        format!("{},{},{},{}", cells[0], cells[1].parse::<f64>().unwrap() - 1.0, 9.0, cells[3].replace("basic", "plus"))
    });
    let report = drift(&model, &new);
    let effects: Vec<f64> = list(&report["columns"]).iter().map(|column| number(&column["effect"])).collect();
    let change = mean_score(&new) - mean_score(&training);
    assert_close(&[effects.iter().sum(), number(&report["effect"])], &[change; 2], 1e-3);
    assert!(change < -0.5 && effects.is_sorted_by(|a, b| a.abs() >= b.abs()), "{change}, {effects:?}");
}

#[test]
fn a_plain_columns_effect_is_its_weight_times_its_shift() {
    let server = Server::start();
    let training = two_classes(3000, 1, 0.0);
    let model = server.train(&training, json!({"bins": 0, "interactions": 0, "clip": false}));
    let moved =
        rewritten(&training, "a,b", |_, cells| format!("{},{}", cells[0], cells[1].parse::<f64>().unwrap() + 2.0));
    let report = drift(&model, moved);
    assert_eq!(each(&report["columns"], "name"), json!(["b", "a"]));
    let effects = ["b", "a"].map(|name| number(&column(&report, name)["effect"]));
    assert_close(&effects, &[2.0 * model.weights()["b"], 0.0], 1e-3);
}

#[test]
fn with_several_classes_an_effect_names_the_class_that_it_moved() {
    let server = Server::start();
    let model = server.train(three_classes(900, 1), json!({}));
    let report =
        drift(&model, csv("a,b", 300, 2, |random, _| format!("{},{}", random.normal(), 3.0 + random.normal())));
    let b = column(&report, "b");
    assert!(b["class"] == "red" && number(&b["effect"]) > 1.0 && report["labels"]["drifted"] == true, "{report}");
}

#[test]
fn expected_accuracy_follows_the_inputs_but_not_their_meaning() {
    let server = Server::start();
    let model = server.train(two_classes(20_000, 1, 0.0), json!({}));
    let rows = |spread: f64, sign: f64| {
        csv("a,b,y", 20_000, 2, |random, _| {
            let (a, b) = (spread * random.normal(), spread * random.normal());
            format!("{a},{b},{}", random.label(sign * (2.0 * a - b)))
        })
    };
    let both = |file: &str| {
        let (expected, actual) =
            (drift(&model, file)["expected"].clone(), model.post("evaluate", file).expect(200)["metrics"].clone());
        [expected, actual]
            .map(|of| ["accuracy", "log_loss", "brier", "precision", "recall", "f1"].map(|name| number(&of[name])))
    };
    let [usual, hard] = [1.0, 0.3].map(|spread| both(&rows(spread, 1.0)));
    [usual, hard].iter().for_each(|[expected, actual]| assert_close(expected, actual, 0.025));
    assert!(hard[0][0] < usual[0][0] - 0.1);
    let [expected, actual] = both(&rows(1.0, -1.0));
    assert!(expected[0] > 0.75 && actual[0] < 0.25);
}

#[test]
fn the_profile_travels_with_an_export_and_older_models_say_that_they_have_none() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let (model, rows) = (server.train(orders(USUAL, 500, 1), json!({})), orders(Shop { unit: 100.0, ..USUAL }, 50, 2));
    let export = model.get("export").bytes;
    server.post("models/import?name=copy", &export).expect(201);
    let report = drift(&model, &rows);
    assert_eq!(drift(&server.model("copy"), &rows)["columns"], report["columns"]);

    std::fs::write(folder.path().join("model.json"), export).unwrap();
    std::fs::write(folder.path().join("rows.jsonl"), rows).unwrap();
    let run = |more: &[&str]| {
        linclass().current_dir(&folder).args(["drift", "model.json", "rows.jsonl"]).args(more).output().unwrap().stdout
    };
    assert_eq!(serde_json::from_slice::<Value>(&run(&["--json"])).unwrap()["columns"], report["columns"]);
    let table = String::from_utf8(run(&[])).unwrap();
    assert!(table.starts_with("50 rows have drifted") && table.contains("drifted  price"), "{table}");

    let check =
        linclass().current_dir(&folder).args(["drift", "model.json", "rows.jsonl", "--check"]).output().unwrap();
    assert!(!check.status.success() && check.stdout == table.as_bytes());

    server.post("models/import?name=old", include_str!("stored/exported-3/model.json")).expect(201);
    let (old, rows) = (server.model("old"), include_str!("stored/exported-3/rows.csv"));
    assert_eq!(old.post("drift", rows).problem(422, &["no profile"]), "unsupported");
    let served = old.predict_file(rows).len();
    let monitor = old.get("monitor").expect(200);
    assert!(monitor["rows"] == served && monitor["drifted"].is_null() && monitor["expected"].is_object(), "{monitor}");
    assert_eq!(each(&monitor["warnings"], "code"), json!(["no_profile"]));
}

#[test]
fn rows_that_cannot_be_compared_are_refused() {
    let server = Server::start();
    let model = server.train(two_classes(100, 1, 0.0), json!({}));
    model.post("drift", r#"{"rows": []}"#).problem(422, &["no rows"]);
    model.post("drift", r#"[{"a": 1}]"#).problem(422, &["`b`", "absent=missing"]);
    let report = model.post("drift?absent=missing", json!(vec![json!({"a": 1}); 5]).to_string()).expect(200);
    assert_eq!(column(&report, "b")["missing"]["current"], 1.0);
}
