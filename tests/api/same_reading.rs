//! A model's own training file scores as it did in training, whichever format it is trained on and scored from.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, DurationMillisecondArray, Float32Array, Float64Array, StringArray,
};
use chrono::{Days, NaiveDate};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::server::{Server, assert_close, number};
use crate::writers::{columnar, gzipped, text_cell, workbook};

const NAMES: [&str; 9] = ["amount", "dose", "city", "member", "day", "wait", "note", "w", "y"];

#[derive(Clone, Debug)]
struct Row {
    amount: Option<f64>,
    /// A level that is a number, and that a 32-bit float holds only roughly.
    dose: f64,
    city: Option<&'static str>,
    member: bool,
    days_since_1970: Option<i32>,
    wait_seconds: i64,
    note: String,
    weight: f64,
    label: &'static str,
}

prop_compose! {
    fn row()(
        amount in prop::option::weighted(0.9, prop_oneof![50 => -4000..4000i32, 1 => Just(999_999_999)]),
        dose in 1..4u8,
        city in prop::option::weighted(0.9, prop::sample::select(vec!["Oslo", "Århus", "São Paulo", "007"])),
        member: bool,
        days_since_1970 in prop::option::weighted(0.9, 18_000..19_000),
        wait_seconds in 0..200_000i64,
        words in prop::collection::vec(prop::sample::select(vec!["late", "again", "thanks", "café", "box", ":)"]), 3..8),
        weight in prop::sample::select(vec![0.5, 1.0, 1.25]),
        noise in -2000..2000,
    ) -> Row {
        Row {
            label: if amount.unwrap_or(0) + noise + 900 * i32::from(dose) > 1800 { "yes" } else { "no" },
            amount: amount.map(|eighths| f64::from(eighths) / 8.0),
            dose: f64::from(dose) / 10.0,
            note: words.join(" "),
            city, member, days_since_1970, wait_seconds, weight,
        }
    }
}

impl Row {
    fn cells(&self, date_format: &str) -> [Value; 9] {
        let day = |days: i32| (NaiveDate::default() + Days::new(days as u64)).format(date_format).to_string();
        let wait =
            format!("{}:{:02}:{:02}", self.wait_seconds / 3600, self.wait_seconds / 60 % 60, self.wait_seconds % 60);
        [
            json!(self.amount),
            json!(self.dose),
            json!(self.city),
            json!(self.member),
            json!(self.days_since_1970.map(day)),
            json!(wait),
            json!(self.note),
            json!(self.weight),
            json!(self.label),
        ]
    }
}

fn delimited(rows: &[Row], delimiter: &str, decimal_mark: &str, date_format: &str, missing: &str) -> Vec<u8> {
    let spell = |(name, cell): (&str, Value)| match cell {
        // In a category only an empty cell is missing.
        Value::Null => if name == "city" { "" } else { missing }.to_owned(),
        Value::String(text) => text,
        other => other.to_string().replace('.', decimal_mark),
    };
    let cells = |row: &Row| NAMES.into_iter().zip(row.cells(date_format)).map(spell).collect::<Vec<_>>();
    let lines = rows.iter().map(|row| cells(row).join(delimiter));
    std::iter::once(NAMES.join(delimiter)).chain(lines).collect::<Vec<_>>().join("\n").into_bytes()
}

fn sheet(rows: &[Row]) -> Vec<u8> {
    let cell = |cell: Value| match cell {
        Value::Null => "<c/>".to_owned(),
        Value::String(text) => text_cell(&text),
        Value::Bool(truth) => format!("<c t=\"b\"><v>{}</v></c>", u8::from(truth)),
        number => format!("<c><v>{number}</v></c>"),
    };
    let lines = rows.iter().map(|row| row.cells("%F").map(cell).concat());
    let lines = std::iter::once(NAMES.map(text_cell).concat()).chain(lines);
    let xml: String = lines.map(|cells| format!("<row>{cells}</row>")).collect();
    workbook(&[("data", "visible", &format!("<sheetData>{xml}</sheetData>"))])
}

fn typed(rows: &[Row]) -> [Vec<u8>; 3] {
    let columns: [ArrayRef; 9] = [
        Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.amount))),
        Arc::new(Float32Array::from_iter_values(rows.iter().map(|row| row.dose as f32))),
        Arc::new(StringArray::from_iter(rows.iter().map(|row| row.city))),
        Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.member)))),
        Arc::new(Date32Array::from_iter(rows.iter().map(|row| row.days_since_1970))),
        Arc::new(DurationMillisecondArray::from_iter_values(rows.iter().map(|row| 1000 * row.wait_seconds))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.note))),
        Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.weight))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.label))),
    ];
    columnar(NAMES.into_iter().zip(columns).collect())
}

fn every_format(rows: &[Row]) -> Vec<(&'static str, Vec<u8>)> {
    let records: Vec<Value> = rows.iter().map(|row| NAMES.into_iter().zip(row.cells("%F")).collect()).collect();
    let [parquet, arrow_stream, arrow_file] = typed(rows);
    vec![
        ("CSV", delimited(rows, ",", ".", "%F", "")),
        ("German CSV", delimited(rows, ";", ",", "%d.%m.%Y", "NULL")),
        ("American TSV", gzipped(&delimited(rows, "\t", ".", "%m/%d/%Y", "#N/A"))),
        ("JSON Lines", records.iter().flat_map(|record| format!("{record}\n").into_bytes()).collect()),
        ("JSON", Value::from(records).to_string().into_bytes()),
        ("Excel", sheet(rows)),
        ("Parquet", parquet),
        ("Arrow stream", arrow_stream),
        ("Arrow file", arrow_file),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn a_training_file_scores_as_it_did_in_training(rows in prop::collection::vec(row(), 120..200), clip: bool) {
        let server = Server::start();
        let files = every_format(&rows);
        let spec = json!({
            "weight": "w", "strength": 0.01, "bins": 4, "clip": clip, "punctuation": true,
            "types": {"dose": "category", "note": "text"},
        });
        let mut first_loss = None;
        for (trained_on, file) in &files {
            let model = server.train(file, spec.clone());
            let stored = json!({"dataset": model.card["spec"]["dataset"]}).to_string();
            // Training works out this figure from its own encoded rows, and not by scoring the file.
            let training_loss = number(&model.card["metrics"]["training"]["log_loss"]);
            let expected = model.chances(&stored);
            for (scored_from, file) in &files {
                println!("trained on {trained_on}, scored from {scored_from}");
                assert_close(&model.chances(file), &expected, 0.0);
                let loss = number(&model.post("evaluate", file).expect(200)["metrics"]["log_loss"]);
                assert_close(&[loss], &[training_loss], 1e-5);
            }
            assert_close(&[training_loss], &[*first_loss.get_or_insert(training_loss)], 1e-5);
        }
    }
}
