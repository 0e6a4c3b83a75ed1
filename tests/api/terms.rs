//! What a default job adds to the plain features: curves, interactions, scales and a contrast.

use serde_json::{Value, json};

use crate::server::{Model, Server, assert_close, list, merged, number};
use crate::tables::{bent, bent_log_odds, csv, sigmoid, two_classes};

/// The columns of each interaction, the largest first.
fn interactions(model: &Model) -> Vec<Value> {
    let terms = model.card["spec"]["terms"].as_array().into_iter().flatten();
    terms.map(|term| term["columns"].clone()).filter(|columns| list(columns).len() > 1).collect()
}

/// The mean distance of a model's probabilities from the true ones, on new rows.
fn error_on_bent(model: &Model) -> f64 {
    let rows = bent(1000, 99);
    let truth = rows.lines().skip(1).map(|line| {
        let cells: Vec<&str> = line.split(',').collect();
        sigmoid(bent_log_odds(cells[0].parse().unwrap(), cells[1].parse().unwrap(), cells[3]))
    });
    let chances = model.chances(&rows);
    chances.iter().skip(1).step_by(2).zip(truth).map(|(found, truth)| (found - truth).abs()).sum::<f64>() / 1000.0
}

#[test]
fn a_default_job_learns_curves_and_interactions() {
    let server = Server::start();
    for loss in ["logistic", "softmax", "squared_hinge", "hinge"] {
        let model = server.train(bent(4000, 1), json!({"loss": loss}));
        assert_eq!(interactions(&model)[0], json!(["b", "plan"]), "{loss}");
        assert!(error_on_bent(&model) < 0.07 && model.card["fit"]["converged"] == true, "{loss}");
        assert_eq!(list(&model.card["search"]).iter().filter(|trial| trial["chosen"] == true).count(), 1);
    }
    assert!(error_on_bent(&server.train(bent(4000, 1), json!({"bins": 0, "interactions": 0}))) > 0.2);
}

#[test]
fn interactions_are_found_without_any_effect_of_their_columns_alone() {
    let table = csv("p,q,r,s,t,y", 3000, 1, |random, _| {
        let [p, q, r, s, t] = [(); 5].map(|()| random.normal());
        format!("{p},{q},{r},{s},{t},{}", random.label(2.0 * (p * q).signum() + 3.0 * (p * q * r).signum()))
    });
    let server = Server::start();
    let model = server.train(table, json!({}));
    let found = interactions(&model);
    assert!(found.contains(&json!(["p", "q"])) && found.contains(&json!(["p", "q", "r"])), "{found:?}");
    assert!(model.validated("accuracy") > 0.8);
}

#[test]
fn class_weights_do_not_hide_an_interaction() {
    let table = csv("a,b,c,y", 4000, 1, |random, _| {
        let [a, b, c] = [(); 3].map(|()| random.normal());
        format!("{a},{b},{c},{}", random.label(c + 1.5 * a * b))
    });
    let server = Server::start();
    assert_eq!(interactions(&server.train(table, json!({"class_weight": {"yes": 8}})))[0], json!(["a", "b"]));
}

#[test]
fn a_spec_gets_exactly_what_it_says() {
    let (server, table) = (Server::start(), bent(3000, 1));
    let train = |spec: Value| server.train(&table, spec);
    let has = |model: &Model, mark: char| model.weights().keys().any(|name| name.contains(mark));
    for (spec, has_curves, has_tables) in [
        (json!({}), true, true),
        (json!({"interactions": 0}), true, false),
        (json!({"bins": 0}), false, true),
        (json!({"strength": 0.001, "interactions": 2}), false, true),
        (json!({"l1_ratio": 1}), true, false),
    ] {
        let model = train(spec.clone());
        assert_eq!((has(&model, '@'), has(&model, '×')), (has_curves, has_tables), "{spec}");
    }
    for spec in [json!({"strength": 0.001}), json!({"bins": 0, "interactions": 0})] {
        let card = train(spec).card;
        assert!(card["features"] == 6 && card["spec"]["terms"].is_null() && card["spec"]["temperature"].is_null());
    }
    assert_eq!(interactions(&train(json!({"interactions": 1}))), [json!(["b", "plan"])]);
    let given =
        train(json!({"strength": 0.001, "terms": [{"columns": ["plan", "b"]}, {"columns": ["a"], "curve": 2}]}));
    assert!(error_on_bent(&given) < 0.07 && !given.weights().keys().any(|name| name.starts_with("c@")));
}

#[test]
fn a_model_s_spec_gives_the_model_again_and_can_be_edited() {
    let (server, table) = (Server::start(), bent(3000, 1));
    let first = server.train(&table, json!({"tolerance": 1e-7}));
    let again = |changes: Value| {
        server.train(&table, merged(merged(first.card["spec"].clone(), json!({"dataset": null})), changes))
    };
    assert_close(&again(json!({})).chances(&table), &first.chances(&table), 2e-3);
    assert!(interactions(&again(json!({"interactions": 0}))).is_empty());
    assert!(error_on_bent(&again(json!({"loss": "hinge"}))) < 0.1);
    assert!(!again(json!({"bins": 0})).weights().keys().any(|name| name.contains('@')));
    assert!(!again(json!({"exclude": ["plan"]})).weights().keys().any(|name| name.contains("plan")));
}

#[test]
fn noise_validates_as_noise_however_many_pairs_are_tried() {
    let server = Server::start();
    let header = (0..40).map(|column| format!("x{column},")).collect::<String>() + "y";
    let areas = [1, 2, 3].map(|seed| {
        let noise = csv(&header, 2000, seed, |random, _| {
            (0..40).map(|_| format!("{},", random.normal())).collect::<String>() + random.label(0.0)
        });
        server.train(noise, json!({"interactions": 100})).validated("roc_auc")
    });
    // The mean of three has a standard error of about 0.01.
    assert_close(&[areas.iter().sum::<f64>() / 3.0], &[0.5], 0.03);
}

#[test]
fn linear_data_gets_the_plain_model() {
    let server = Server::start();
    for seed in 1..=4 {
        let card = server.train(two_classes(3000, seed, 0.5), json!({})).card;
        assert!(
            card["features"] == 2 && card["spec"]["interactions"] == 0 && card["spec"]["terms"].is_null(),
            "{seed}"
        );
    }
}

#[test]
fn a_contrast_is_fitted_inside_each_fold() {
    let server = Server::start();
    let noise = csv("note,y", 1500, 1, |random, _| {
        let words: Vec<String> = (0..30).map(|_| format!("w{}", random.below(4000))).collect();
        format!("{},{}", words.join(" "), random.label(0.0))
    });
    let model = server.train(noise, json!({"char_ngrams": false}));
    assert!(model.card["spec"]["contrast"] == true && number(&model.card["spec"]["temperature"]) > 1.0);
    assert_close(&[model.validated("roc_auc")], &[0.5], 0.06);
}

#[test]
fn a_temperature_divides_the_scores_about_the_baseline() {
    let (server, table) = (Server::start(), two_classes(500, 1, 1.0));
    let share = table.matches("yes").count() as f64 / 500.0;
    let baseline = (share / (1.0 - share)).ln();
    let [plain, tempered] =
        [1, 2].map(|temperature| server.train(&table, json!({"strength": 0.01, "temperature": temperature})).weights());
    let expected = [plain["a"] / 2.0, baseline + (plain["(bias)"] - baseline) / 2.0];
    assert_close(&[tempered["a"], tempered["(bias)"]], &expected, 1e-4);
}

#[test]
fn terms_that_make_no_sense_are_refused() {
    let (server, table) = (Server::start(), bent(100, 1));
    for (spec, phrase) in [
        (json!({"interactions": 1000}), "at most 256"),
        (json!({"interactions": "many"}), "`interactions`"),
        (json!({"interactions": 2, "strength": 0}), "`crosses`"),
        (json!({"interactions": 2, "solver": "sgd"}), "`auto` solver"),
        (json!({"interactions": 2, "validation": {"method": "none"}}), "validation"),
        (json!({"terms": [{"columns": ["a", "a"]}]}), "different columns"),
        (json!({"terms": [{"columns": ["a", "bb"]}]}), "`bb`"),
        (json!({"terms": [{"columns": ["a"]}, {"columns": ["a"]}]}), "twice"),
        (json!({"terms": [{"columns": ["a", "b"], "curve": 1}]}), "one column"),
        (json!({"terms": [{"columns": ["a"], "scale": -1}]}), "at least 0"),
        (json!({"terms": [{"columns": ["a", "b"]}], "strength": 0}), "above 0"),
        (json!({"temperature": 0}), "at least 0.01"),
    ] {
        server.job(&table, merged(json!({"target": "y"}), spec)).problem(422, &[phrase]);
    }
}
