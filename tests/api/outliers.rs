//! No few cells decide a default model or a prediction.

use linclass::table::time::spell;
use serde_json::json;

use crate::server::{Model, Server, assert_close, number, warning};
use crate::tables::{csv, rewritten, two_classes};

/// A model of the true form has a log loss of about 0.43 on the plain table. One that has lost `a` has 0.65.
const SOUND: f64 = 0.46;

fn log_loss(model: &Model, file: &str) -> f64 {
    number(&model.post("evaluate", file).expect(200)["metrics"]["log_loss"])
}

/// The plain table, with `write` making each cell of `a` from its row and its value.
fn with_a(rows: usize, seed: u64, write: impl Fn(usize, f64) -> String) -> String {
    rewritten(&two_classes(rows, seed, 0.0), "a,b,y", |row, cells| {
        format!("{},{},{}", write(row, cells[0].parse().unwrap()), cells[1], cells[2])
    })
}

#[test]
fn one_slip_does_not_erase_a_column() {
    let server = Server::start();
    for slip in ["999999", "-1e30", "350"] {
        let file = with_a(400, 1, |row, a| if row == 7 { slip.to_owned() } else { a.to_string() });
        let model = server.train(&file, json!({}));
        assert!(log_loss(&model, &two_classes(3000, 2, 0.0)) < SOUND, "{slip}");
        assert!(warning(&model.card, "outliers").unwrap().starts_with("column `a`: 1 row lies"));
    }
}

#[test]
fn a_job_that_fixes_its_form_keeps_the_raw_values_and_is_told_of_the_slip() {
    let server = Server::start();
    let file = with_a(400, 1, |row, a| if row == 7 { "999999".to_owned() } else { a.to_string() });
    let raw = server.train(&file, json!({"strength": 0.01}));
    assert!(
        log_loss(&raw, &two_classes(3000, 2, 0.0)) > 0.6 && warning(&raw.card, "outliers").unwrap().contains("`clip`")
    );
    let weights = raw.weights();
    let scored = raw.post("predict?scores=true", "a,b\n5e6,0").expect(200);
    assert_close(
        &[number(&scored["predictions"][0]["scores"]["yes"])],
        &[weights["(bias)"] + 5e6 * weights["a"]],
        1e-5,
    );
    let clipped = server.train(&file, json!({"strength": 0.01, "clip": true}));
    assert!(log_loss(&clipped, &two_classes(3000, 2, 0.0)) < SOUND);
}

#[test]
fn a_sentinel_counts_as_missing() {
    let server = Server::start();
    let as_date = |a: f64| spell(1.7e9 + (a * 100.0).round() * 86_400.0)[..10].to_owned();
    type Spelling = fn(f64) -> String;
    let cases: [(&str, usize, Spelling); 3] =
        [("9999-12-31", 50, as_date), ("1900-01-01", 50, as_date), ("-999", 5, |a| a.to_string())];
    for (sentinel, every, write) in cases {
        let model = server
            .train(with_a(2000, 1, |row, a| if row % every == 0 { sentinel.to_owned() } else { write(a) }), json!({}));
        assert!(log_loss(&model, &with_a(3000, 2, |_, a| write(a))) < SOUND, "{sentinel}");
        assert!(warning(&model.card, "sentinel_value").unwrap().contains(sentinel));
        assert_eq!(model.chances(format!("a,b\n{sentinel},1")), model.chances("a,b\n,1"));
    }
}

#[test]
fn ordinary_shapes_have_no_sentinels() {
    let server = Server::start();
    let file = csv("flag,mostly_zero,term,y", 2000, 1, |random, row| {
        let amount = if row % 20 == 0 { 500.0 + 100.0 * random.normal() } else { 0.0 };
        format!("{},{amount},{},{}", u8::from(row % 50 == 0), random.pick(&["0", "1", "12"]), random.label(0.0))
    });
    let card = server.train(file, json!({})).card;
    assert!(warning(&card, "sentinel_value").is_none() && warning(&card, "outliers").is_none(), "{}", card["warnings"]);
}

#[test]
fn a_value_beyond_the_training_range_is_scored_as_its_edge_and_named() {
    let server = Server::start();
    for spec in [json!({}), json!({"bins": 8})] {
        let model = server.train(two_classes(2000, 1, 0.0), spec);
        let edge = &model.card["inputs"][0]["range"]["high"];
        let far = model.post("predict", r#"{"rows": [{"a": 999999, "b": 3}]}"#).expect(200);
        let at_edge = model.post("predict", json!({"rows": [{"a": edge, "b": 3}]}).to_string()).expect(200);
        assert_eq!(far["predictions"], at_edge["predictions"]);
        assert!(warning(&far, "out_of_range").unwrap().starts_with("column `a`: 999999"));
        assert_eq!(model.post("predict", two_classes(5000, 2, 0.0)).expect(200)["warnings"], json!([]));
    }
}

#[test]
fn vectors_in_other_units_are_named_and_one_wild_cell_spoils_nothing() {
    let server = Server::start();
    let pictures = |seed: u64, unit: f64, wild_row: usize| {
        csv("", 600, seed, |random, row| {
            let pixel =
                |at: usize| (128.0 + 30.0 * random.normal() + if at % 2 == row % 2 { 30.0 } else { -30.0 }) / unit;
            let mut pixels: Vec<f64> = (0..16).map(pixel).collect();
            pixels[3] = if row == wild_row { 1e9 } else { pixels[3] };
            json!({"pixels": pixels, "y": row % 2}).to_string()
        })
    };
    let model = server.train(pictures(1, 1.0, 5), json!({}));
    assert!(warning(&model.card, "outliers").unwrap().starts_with("column `pixels`: 1 row has"));
    for (unit, is_warned) in [(1.0, false), (255.0, true)] {
        let reply = model.post("evaluate", pictures(2, unit, usize::MAX)).expect(200);
        assert!(number(&reply["metrics"]["accuracy"]) > 0.97);
        assert_eq!(warning(&reply, "out_of_range").is_some_and(|detail| detail.contains("`pixels`")), is_warned);
    }
    let fixed = server.train(pictures(1, 1.0, usize::MAX), json!({"strength": 0.01}));
    assert!(warning(&fixed.post("predict", pictures(2, 255.0, usize::MAX)).expect(200), "out_of_range").is_some());
}

#[test]
fn one_wild_value_does_not_spoil_a_sparse_column() {
    let server = Server::start();
    let lines = |seed: u64, wild_row: usize| {
        rewritten(&two_classes(400, seed, 0.0), "", |row, cells| {
            format!("{} 1:{} 2:{}", cells[2], if row == wild_row { "-9e9" } else { cells[0] }, cells[1])
        })
    };
    let wild_row = two_classes(400, 1, 0.0).lines().skip(1).position(|line| line.ends_with("yes")).unwrap();
    assert!(log_loss(&server.train(lines(1, wild_row), json!({"target": "label"})), &lines(2, usize::MAX)) < 0.5);
}

#[test]
fn times_of_day_and_durations_are_quantities() {
    let server = Server::start();
    let forms: [fn(u32) -> String; 5] = [
        |seconds| format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        |seconds| {
            format!(
                "{}:{:02} {}",
                (seconds / 3600 + 11) % 12 + 1,
                seconds / 60 % 60,
                ["AM", "PM"][seconds as usize / 43_200]
            )
        },
        |seconds| format!("{} days {:02}:{:02}:00", seconds / 7200, seconds / 300 % 24, seconds / 5 % 60),
        |seconds| format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        // A player shows hours only when there are some.
        |tenths| match tenths / 10 {
            seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
            seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        },
    ];
    for write in forms {
        let table = |seed| with_a(2000, seed, |_, a| write((43_200.0 + 9000.0 * a) as u32));
        let model = server.train(table(1), json!({}));
        assert!(
            model.card["inputs"][0]["type"] == "number" && log_loss(&model, &table(2)) < SOUND,
            "{}",
            write(50_709)
        );
    }
    let rows =
        |file: &str| server.get(&format!("datasets/{}/rows", server.upload(file)["id"].as_str().unwrap())).expect(200);
    let read = rows("t,n\n14:05:09,1\n12:30 AM,2\n1:23.5,3\nPT1H30M,4\n\"2 days, 0:00:01\",5\n1500 milliseconds,6\n");
    assert_eq!(crate::server::each(&read["items"], "t"), json!([50_709, 1800, 83.5, 5400, 172_801, 1.5]));
}

#[test]
fn a_frequent_code_among_few_values_is_a_sentinel() {
    let server = Server::start();
    for (levels, code) in [(2, "-999"), (5, "99")] {
        let table = |seed, every: usize| {
            csv("a,y", 300, seed, |random, row| {
                let a = random.below(levels);
                let cell = if row % every == 1 { code.to_owned() } else { a.to_string() };
                format!("{cell},{}", random.label(4.0 * a as f64 / (levels - 1) as f64 - 2.0))
            })
        };
        let model = server.train(table(1, 8), json!({}));
        assert!(warning(&model.card, "sentinel_value").unwrap().contains(code));
        assert!(log_loss(&model, &table(2, 1)) < 0.58, "{code}");
    }
}

#[test]
fn outliers_that_are_many_keep_an_effect_of_their_own() {
    let server = Server::start();
    // Two rare prices, far above the others, have opposite effects.
    let file = csv("price,y", 450, 1, |random, row| match row % 20 {
        0 => format!("500,{}", random.label(4.0)),
        1 => format!("2000,{}", random.label(-4.0)),
        _ => format!("{},{}", random.below(5000) as f64 / 100.0, random.label(0.0)),
    });
    let model = server.train(file, json!({}));
    let yes: Vec<f64> = model.chances("price\n49\n500\n2000\n1e9").into_iter().skip(1).step_by(2).collect();
    assert!((yes[0] - 0.5).abs() < 0.15 && yes[1] > 0.8 && yes[2] < 0.2 && yes[3] == yes[2], "{yes:?}");
    assert!(warning(&model.card, "sentinel_value").is_none());
}

#[test]
fn the_first_day_of_the_calendar_is_a_missing_date() {
    let server = Server::start();
    let as_date = |a: f64| spell(1.7e9 + (a * 100.0).round() * 86_400.0)[..10].to_owned();
    for none in ["0001-01-01", "0000-00-00 00:00:00"] {
        let model =
            server.train(with_a(2000, 1, |row, a| if row % 4 == 0 { none.to_owned() } else { as_date(a) }), json!({}));
        assert!(log_loss(&model, &with_a(3000, 2, |_, a| as_date(a))) < SOUND, "{none}");
        assert_eq!(model.chances("a,b\n0001-01-01T00:00:00,1"), model.chances("a,b\n,1"));
    }
}

#[test]
fn a_code_inside_many_vectors_spoils_only_those_rows() {
    let vectors = |seed, every: usize| {
        rewritten(&two_classes(1500, seed, 0.0), "", |row, cells| {
            format!(
                r#"{{"v": [{}, {}], "y": "{}"}}"#,
                if row % every == 1 { "-999" } else { cells[0] },
                cells[1],
                cells[2]
            )
        })
    };
    let server = Server::start();
    let model = server.train(vectors(1, 8), json!({}));
    let auc = number(&model.post("evaluate", vectors(2, 1)).expect(200)["metrics"]["roc_auc"]);
    assert!(auc > 0.75 && warning(&model.card, "outliers").is_some(), "{auc}");
}
