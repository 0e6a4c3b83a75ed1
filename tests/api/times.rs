//! A time is judged on later rows, and does not run on past the training rows.

use linclass::table::time::spell;
use serde_json::json;

use crate::server::{Model, Server, assert_close, each, number, text, warning};
use crate::tables::{Random, csv};

/// The first day of 2024, which was a Monday.
const START: f64 = 1_704_067_200.0;
const DAY: f64 = 86_400.0;

fn log_loss(model: &Model, file: &str) -> f64 {
    number(&model.post("evaluate", file).expect(200)["metrics"]["log_loss"])
}

/// Rows from the given days, whose log-odds are `2 a` plus what `effect` makes of the day.
fn days(range: std::ops::Range<usize>, rows: usize, write: fn(f64) -> String, effect: fn(f64) -> f64) -> String {
    csv("created_at,a,y", rows, range.start as u64, |random, _| {
        let day = (range.start + random.below(range.len())) as f64 + random.below(24) as f64 / 24.0;
        let a = random.normal();
        format!("{},{a},{}", write(START + (day * DAY).round()), random.label(2.0 * a + effect(day)))
    })
}

#[test]
fn a_passing_swell_does_not_spoil_the_months_after_it() {
    let server = Server::start();
    // The rate rises through the spring, falls back in June, and stays there.
    let swell = |day: f64| if (60.0..150.0).contains(&day) { (day - 60.0) / 45.0 } else { 0.0 };
    for write in [spell as fn(f64) -> String, |seconds| format!("{seconds}")] {
        let (past, future) = (days(0..180, 6000, write, swell), days(180..365, 6000, write, swell));
        let with = server.train(&past, json!({}));
        let without = server.train(&past, json!({"exclude": ["created_at"]}));
        assert!(log_loss(&with, &future) < log_loss(&without, &future) + 0.005);
        assert!(!with.weights().contains_key("created_at"), "{:?}", with.weights());
    }
}

#[test]
fn a_real_trend_is_kept_and_stops_at_the_last_row() {
    let server = Server::start();
    let model = server.train(days(0..200, 3000, spell, |day| day / 50.0 - 2.0), json!({}));
    assert!(model.weights()["created_at"] > 0.0);
    let last = spell(number(&model.card["inputs"][0]["range"]["high"]));
    let trend_part = |time: &str| {
        let reply = model.post("predict?explain=9", format!("created_at,a\n{time},0")).expect(200);
        let parts = reply["predictions"][0]["contributions"].as_array().unwrap();
        number(&parts.iter().find(|part| part["feature"] == "created_at").unwrap()["contribution"])
    };
    assert_eq!(trend_part(&last), trend_part("2030-01-01"));
    assert!(trend_part(&last) > trend_part("2024-03-01") + 1.0);
}

#[test]
fn the_card_gives_the_latest_rows_figures_when_they_are_worse() {
    let server = Server::start();
    // Each week has a campaign of its own, whose effect says nothing of the next week's.
    let weeks = |range: std::ops::Range<usize>| {
        csv("day,campaign,y", 4000, range.start as u64, |random, _| {
            let week = range.start + random.below(range.len());
            let effect = 2.0 * Random::new(week as u64).normal();
            format!("{},c{week},{}", spell(START + (7 * week + random.below(7)) as f64 * DAY), random.label(effect))
        })
    };
    let model = server.train(weeks(0..50), json!({}));
    assert_eq!(model.card["spec"]["validation"], json!({"method": "time", "fraction": 0.2, "column": "day"}));
    assert!(warning(&model.card, "validated_by_time").unwrap().contains("`day`"));
    assert_close(&[model.validated("log_loss")], &[log_loss(&model, &weeks(50..100))], 0.06);
    assert_eq!(
        server.train(weeks(0..50), json!({"validation": {"folds": 5}})).card["spec"]["validation"]["method"],
        "cv"
    );

    let steady = server.train(days(0..200, 2000, spell, |_| 0.0), json!({"time_features": {"created_at": []}}));
    assert!(
        steady.card["spec"]["validation"]["method"] == "cv" && each(&steady.card["inputs"], "name") == json!(["a"])
    );
}

#[test]
fn what_recurs_is_kept_and_the_resolved_spec_names_it() {
    let server = Server::start();
    let effect = |day: f64| {
        3.0 * f64::from(u8::from(day as usize % 7 == 5) + u8::from((31.0..60.0).contains(&(day % 365.25)))) - 1.0
    };
    let file = days(0..1461, 6000, spell, effect);
    let model = server.train(&file, json!({}));
    let weights = model.weights();
    assert!(weights["created_at:weekday=Sat"] > 2.0 && weights["created_at:month=2"] > 2.0, "{weights:?}");
    let again = server.post("jobs?wait=60", model.card["spec"].to_string()).expect(200);
    let again = server.model(text(&again["model"]));
    assert!(again.weights().keys().eq(weights.keys()));
    assert_close(&again.chances(&file), &model.chances(&file), 0.01);
}

#[test]
fn the_span_between_two_times_carries_over_to_later_rows() {
    let server = Server::start();
    let bookings = |first_day: usize| {
        csv("booked,arrives,y", 2000, first_day as u64, |random, _| {
            let (day, lead) = ((first_day + random.below(700)) as f64, random.below(60) as f64);
            format!(
                "{},{},{}",
                spell(START + day * DAY),
                spell(START + (day + lead) * DAY),
                random.label(lead / 8.0 - 3.75)
            )
        })
    };
    let model = server.train(bookings(0), json!({}));
    assert_close(&[model.weights()["arrives − booked"] * DAY], &[1.0 / 8.0], 0.02);
    assert!(log_loss(&model, &bookings(700)) < 0.45);
    server
        .job(bookings(0), json!({"target": "y", "time_features": {"booked": [{"since": "y"}]}}))
        .problem(422, &["`y`"]);
}

#[test]
fn a_year_stays_an_ordinary_number() {
    // Only the middle years are good ones, which no trend on later rows would show.
    let file = csv("year,y", 4000, 1, |random, _| {
        let year = 1960 + random.below(60);
        format!("{year},{}", random.label(if (1975..1995).contains(&year) { 2.0 } else { -2.0 }))
    });
    let server = Server::start();
    let model = server.train(file, json!({"validation": {"method": "cv"}}));
    assert_eq!(each(&model.predict(json!([{"year": 1965}, {"year": 1985}])).into(), "label"), json!(["no", "yes"]));
}

#[test]
fn drift_is_found_by_a_numbered_period_too() {
    let server = Server::start();
    type Period = fn(usize) -> usize;
    let periods: [(&str, Period); 3] = [
        ("fiscal_year", |month| 2020 + month / 12),
        ("month", |month| 202_001 + month / 12 * 100 + month % 12),
        ("date", |month| 43_831 + 30 * month),
    ];
    for (name, period) in periods {
        // The effect of `a` fades away over five years.
        let file = csv(&format!("{name},a,y"), 3000, 1, |random, row| {
            let a = random.normal();
            format!("{},{a},{}", period(row / 50), random.label(a * (3000 - row) as f64 / 750.0))
        });
        assert!(warning(&server.train(file, json!({})).card, "validated_by_time").is_some(), "{name}");
    }
}
