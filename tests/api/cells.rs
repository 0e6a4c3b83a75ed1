//! A cell is read in one way: in training, in validation, in scoring and in evaluation.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DurationMicrosecondArray, DurationNanosecondArray, DurationSecondArray, Float32Array, StringArray,
};
use serde_json::json;

use crate::server::{Server, assert_close, each, number, text, warning};
use crate::tables::{csv, rewritten, two_classes};
use crate::writers::columnar;

fn arrow_stream(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let [_, stream, _] = columnar(columns);
    stream
}

#[test]
fn a_model_s_date_order_holds_unless_the_file_rules_it_out() {
    let server = Server::start();
    let file = csv("day,y", 600, 1, |random, _| {
        let year = 13 + random.below(12);
        format!("{year}/{:02}/{},{}", 1 + random.below(12), 13 + random.below(15), random.label(year as f64 - 18.5))
    });
    let id = server.post("datasets?date_order=ymd", &file).expect(201)["id"].clone();
    let job =
        server.post("jobs?wait=60", json!({"dataset": id, "target": "y", "strength": 1e-3}).to_string()).expect(200);
    let model = server.model(text(&job["model"]));
    let expected = model.chances(json!({"dataset": id}).to_string());
    assert_eq!(model.chances(&file), expected);
    assert_eq!(model.chances(json!({"dataset": server.upload(&file)["id"]}).to_string()), expected);
    // No month has a 99th day, so this file starts its dates with the day.
    assert_eq!(model.chances("day\n14/03/25\n14/03/99"), model.chances("day\n2025-03-14\n1999-03-14"));
}

#[test]
fn a_weight_is_read_as_it_was_in_training() {
    let server = Server::start();
    let file = rewritten(&two_classes(200, 1, 0.0), "a;w;y", |row, cells| {
        format!("{};{};{}", cells[0].replace('.', ","), ["1,250", "2", "1"][row % 3], cells[2])
    });
    let model = server.train(&file, json!({"weight": "w"}));
    let stored = json!({"dataset": model.card["spec"]["dataset"]}).to_string();
    for body in [&file, &stored] {
        let metrics = &model.post("evaluate", body).expect(200)["metrics"];
        let support: f64 = crate::server::numbers(&each(&metrics["per_class"], "support")).iter().sum();
        assert_eq!(support, 67.0 * 1.25 + 67.0 * 2.0 + 66.0);
    }
}

#[test]
fn a_column_with_very_many_stray_words_scores_its_own_file() {
    let server = Server::start();
    let file = rewritten(&two_classes(3000, 1, 0.0), "a,y", |row, cells| match row {
        ..120 => format!("ask {} {row},{}", "someone ".repeat(row % 30), cells[2]),
        _ => format!("{},{}", cells[0], cells[2]),
    });
    let model = server.train(&file, json!({}));
    assert_eq!(model.chances(&file)[..240], model.chances("a,other\n,1").repeat(120));
}

#[test]
fn a_sentinel_of_the_training_file_is_missing_in_a_validation_dataset() {
    let server = Server::start();
    let table = |seed| {
        rewritten(&two_classes(600, seed, 0.0), "a,b,y", |row, cells| {
            format!("{},{},{}", if row % 5 == 0 { "-999" } else { cells[0] }, cells[1], cells[2])
        })
    };
    let training = server.post("datasets?missing=-999", table(1)).expect(201)["id"].clone();
    let other = server.upload(table(2))["id"].clone();
    let spec = json!({"dataset": training, "target": "y", "strength": 0.01, "validation": {"id": other}});
    let model = server.model(text(&server.post("jobs?wait=60", spec.to_string()).expect(200)["model"]));
    let evaluated = model.post("evaluate", json!({"dataset": other}).to_string()).expect(200);
    assert_close(&[model.validated("log_loss")], &[number(&evaluated["metrics"]["log_loss"])], 1e-3);
}

#[test]
fn durations_agree_in_every_unit() {
    let server = Server::start();
    let seconds = || (0..200).map(|row| 30 * row);
    let labels: ArrayRef = Arc::new(StringArray::from_iter_values(
        seconds().map(|wait| if wait * 7 % 11 * 200 + wait > 4000 { "yes" } else { "no" }),
    ));
    let file = |wait: ArrayRef| arrow_stream(vec![("wait", wait), ("y", labels.clone())]);
    let in_nanoseconds =
        file(Arc::new(DurationNanosecondArray::from_iter_values(seconds().map(|wait| wait * 1_000_000_000))));
    let model = server.train(&in_nanoseconds, json!({}));
    let expected = model.chances(&in_nanoseconds);
    let in_microseconds =
        file(Arc::new(DurationMicrosecondArray::from_iter_values(seconds().map(|wait| wait * 1_000_000))));
    assert_eq!(model.chances(in_microseconds), expected);
    assert_eq!(model.chances(file(Arc::new(DurationSecondArray::from_iter_values(seconds())))), expected);
    assert_eq!(model.chances("wait\n0:00:00\n0:00:30"), expected[..4]);
    assert_eq!(model.chances(r#"[{"wait": 0}, {"wait": 30}]"#), expected[..4]);

    // A model of plain numbers, as every earlier one is, takes a duration's count as it stands.
    let plain = server.train(
        csv("wait,y", 100, 1, |random, row| format!("{},{}", 60 * row + 1, random.label(row as f64 / 20.0 - 2.5))),
        json!({}),
    );
    let counts = arrow_stream(vec![("wait", Arc::new(DurationNanosecondArray::from(vec![1500])) as ArrayRef)]);
    assert_eq!(plain.chances(&counts), plain.chances("wait\n1500"));
    assert_eq!(
        plain.chances(json!({"dataset": server.upload(&counts)["id"]}).to_string()),
        plain.chances("wait\n1500")
    );
}

#[test]
fn a_duration_that_overflows_is_no_number() {
    let server = Server::start();
    let file = csv("wait,y", 100, 1, |random, row| format!("{row} days,{}", random.label(row as f64 / 20.0 - 2.5)));
    let model = server.train(file, json!({"strength": 0.01}));
    for wait in ["1e308 days", "1e308 days -1e308 weeks"] {
        model.post("predict", json!([{"wait": wait}]).to_string()).problem(422, &["is not a number"]);
    }
}

#[test]
fn a_32_bit_float_matches_its_level_and_its_sentinel() {
    let server = Server::start();
    let column =
        |values: [f32; 3]| Arc::new(Float32Array::from_iter_values((0..90).map(|row| values[row % 3]))) as ArrayRef;
    let labels = Arc::new(StringArray::from_iter_values((0..90).map(|row| if row % 3 == 0 { "yes" } else { "no" })));
    let file =
        arrow_stream(vec![("dose", column([0.1, 0.2, 0.3])), ("depth", column([1.5, -999.9, 2.5])), ("y", labels)]);
    let dataset = server.post("datasets?missing=-999.9", &file).expect(201);
    assert_eq!(dataset["columns"][1]["missing"], 30);
    let spec = json!({"dataset": dataset["id"], "target": "y", "types": {"dose": "category"}});
    let model = server.model(text(&server.post("jobs?wait=60", spec.to_string()).expect(200)["model"]));
    let as_json = r#"[{"dose": 0.1, "depth": 1.5}, {"dose": 0.2, "depth": -999.9}]"#;
    assert_eq!(model.post("predict", as_json).expect(200)["warnings"], json!([]));
    assert_eq!(model.chances(as_json), model.chances(&file)[..4]);

    let from_text = server.train("dose,y\n0.1,yes\n0.2,no\n0.3,no\n0.1,yes\n", json!({"types": {"dose": "category"}}));
    assert_eq!(from_text.chances(&file)[..6], from_text.chances("dose\n0.1\n0.2\n0.3"));
}

#[test]
fn a_name_in_another_case_is_matched_when_one_column_alone_fits() {
    let server = Server::start();
    let table = |header| rewritten(&two_classes(200, 1, 0.0), header, |_, cells| cells.join(","));
    let model = server.train(table("monthly_charge,b,churned"), json!({"target": "churned"}));
    let expected = model.chances("monthly_charge,b\n1,2");
    for body in ["Monthly Charge,b\n1,2", r#"[{"monthlyCharge": 1, "b": 2}]"#] {
        assert_eq!(model.chances(body), expected);
        assert!(
            warning(&model.post("predict", body).expect(200), "column_matched")
                .unwrap()
                .contains("for `monthly_charge`")
        );
    }
    // The exact name wins, whatever the other column holds.
    for body in
        ["Monthly Charge,monthly_charge,b\nword,1,2", r#"[{"Monthly Charge": "word", "monthly_charge": 1, "b": 2}]"#]
    {
        assert_eq!(model.chances(body), expected);
    }
    for body in ["Monthly Charge,MONTHLY_CHARGE,b\n1,1,2", r#"[{"Monthly Charge": 1, "MONTHLY_CHARGE": 1, "b": 2}]"#] {
        model.post("predict", body).problem(422, &["needs `monthly_charge`"]);
    }
    let shouted = table("MONTHLY CHARGE,B,CHURNED");
    assert_eq!(model.post("evaluate", &shouted).expect(200)["metrics"]["rows"], 200);
    assert_eq!(
        model.post("evaluate", r#"[{"monthly_charge": 1, "b": 2, "Churned": "yes"}]"#).expect(200)["metrics"]["rows"],
        1
    );
    let card = server.train(&shouted, json!({"target": "churned", "exclude": ["b"]})).card;
    assert!(card["spec"]["target"] == "CHURNED" && warning(&card, "column_matched").is_some());
}

#[test]
fn dates_that_fit_no_order_are_counted() {
    let server = Server::start();
    let file = csv("day,y", 72, 1, |_, row| format!("{}/03/28,{}", 40 + row % 9, row % 2));
    let dataset = server.post("datasets?date_order=dmy", &file).expect(201);
    assert!(warning(&dataset, "cells_missing").unwrap().contains("72 cells are not a datetime"));
    assert_eq!(server.upload(&file)["columns"][0]["min"], "2040-03-28T00:00:00Z");
}

#[test]
fn a_boolean_that_was_saved_as_a_float_is_read() {
    let server = Server::start();
    let file = csv("flag,y", 100, 1, |random, row| format!("{},{}", row % 2 == 0, random.label((row % 2) as f64)));
    let model = server.train(file, json!({}));
    assert_eq!(model.chances("flag\n1.0\n0.0"), model.chances("flag\ntrue\nfalse"));
}

#[test]
fn a_time_of_day_is_no_datetime_in_a_stored_dataset_either() {
    let server = Server::start();
    let file = csv("day,y", 100, 1, |_, row| format!("2024-03-{:02},{}", 1 + row % 28, row % 28 > 14));
    let model = server.train(file, json!({"time_features": {"day": ["trend"]}}));
    let clocks = "day\n15:00\n16:30\n";
    for body in [clocks.to_owned(), json!({"dataset": server.upload(clocks)["id"]}).to_string()] {
        model.post("predict", body).problem(422, &["`15:00` is not a datetime"]);
    }
}
