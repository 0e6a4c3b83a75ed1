//! Splits, the search, and figures that can be trusted.

use serde_json::json;

use crate::server::{Server, assert_close, each, list, number, text, warning};
use crate::tables::{Random, csv, rewritten, three_classes, two_classes};

#[test]
fn auto_cross_validates_small_data_and_holds_out_from_large() {
    let server = Server::start();
    let [small, large] = [500, 60_000].map(|rows| server.train(two_classes(rows, 1, 0.0), json!({})).card);
    assert_eq!(
        (&small["spec"]["validation"], &small["metrics"]["validation"]["rows"]),
        (&json!({"method": "cv", "folds": 5}), &json!(500))
    );
    assert_eq!(large["spec"]["validation"], json!({"method": "holdout", "fraction": 0.2}));
    assert!(
        large["rows"] == 60_000
            && large["metrics"]["training"]["rows"] == 60_000
            && (number(&large["metrics"]["validation"]["rows"]) - 12_000.0).abs() <= 1.0
    );
    let unvalidated = server.train(two_classes(500, 1, 0.0), json!({"validation": {"method": "none"}})).card;
    assert!(unvalidated["metrics"]["validation"].is_null() && unvalidated["spec"]["strength"] == 1.0 / 500.0);
}

#[test]
fn a_split_is_stratified_and_seeded() {
    let server = Server::start();
    let sorted = csv("x,y", 200, 1, |random, row| {
        format!("{},{}", random.normal() + f64::from(u8::from(row >= 160)), u8::from(row >= 160))
    });
    let [first, again, other] = [1, 1, 2].map(|seed| {
        server.train(&sorted, json!({"seed": seed, "validation": {"method": "holdout", "fraction": 0.25}}))
    });
    assert_eq!(each(&first.card["metrics"]["validation"]["per_class"], "support"), json!([40.0, 10.0]));
    assert!(
        first.card["metrics"] == again.card["metrics"] && first.validated("log_loss") != other.validated("log_loss")
    );
}

#[test]
fn tiny_classes_train_and_are_named() {
    let server = Server::start();
    let card = server
        .train(
            csv("x,y", 10, 1, |_, row| {
                format!("{row},{}", ["a", "b", "c"][usize::from(row > 4) + usize::from(row > 8)])
            }),
            json!({"validation": {"folds": 5}}),
        )
        .card;
    assert!(warning(&card, "not_validated").unwrap().contains("`c`") && card["metrics"]["validation"]["rows"] == 9);
    let many = server.train(csv("g,y", 303, 1, |_, row| format!("g{0},{0}", row % 101)), json!({}));
    assert!(list(&many.card["classes"]).len() == 101 && many.validated("accuracy") > 0.95);
}

#[test]
fn groups_stay_together() {
    // A patient's label can be remembered, but not foreseen.
    let file = csv("patient,y", 600, 1, |_, row| format!("p{},{}", row % 60, row % 60 * 7 % 5 % 2));
    let server = Server::start();
    assert!(server.train(&file, json!({})).validated("accuracy") > 0.99);
    for method in ["cv", "holdout"] {
        assert!(
            server
                .train(&file, json!({"features": ["patient"], "validation": {"method": method, "group": "patient"}}))
                .validated("accuracy")
                < 0.7
        );
    }
}

#[test]
fn time_and_another_dataset_hold_out_what_they_say() {
    let server = Server::start();
    let turned = |is_turned: &dyn Fn(usize) -> bool| {
        csv("day,x,y", 500, 1, |random, row| {
            let (x, day) = (random.normal(), row * 37 % 500);
            format!("{day},{x},{}", random.label(if is_turned(day) { -6.0 * x } else { 6.0 * x }))
        })
    };
    let by_time = server.train(
        turned(&|day| day >= 400),
        json!({"features": ["x"], "strength": 0.01, "validation": {"method": "time", "column": "day"}}),
    );
    assert!(by_time.validated("accuracy") < 0.2 && by_time.card["metrics"]["validation"]["rows"] == 100);

    let other = server.upload(turned(&|_| true))["id"].clone();
    let model =
        server.train(turned(&|_| false), json!({"strength": 0.01, "validation": {"method": "dataset", "id": other}}));
    let evaluated = model.post("evaluate", json!({"dataset": other}).to_string()).expect(200);
    assert_close(&[model.validated("log_loss")], &[number(&evaluated["metrics"]["log_loss"])], 0.02);
    assert!(model.validated("accuracy") < 0.2 && model.card["rows"] == 500);
}

#[test]
fn the_path_has_its_best_inside_it_and_lists_are_searched_together() {
    let server = Server::start();
    let header = (0..40).map(|column| format!("x{column},")).collect::<String>() + "y";
    let noisy = csv(&header, 150, 1, |random, _| {
        let x: Vec<f64> = (0..40).map(|_| random.normal()).collect();
        x.iter().map(|x| format!("{x},")).collect::<String>() + random.label(3.0 * x[0])
    });
    for l1_ratio in [0, 1] {
        let card = server.train(&noisy, json!({"l1_ratio": l1_ratio})).card;
        let (trials, chosen) = (list(&card["search"]), number(&card["spec"]["strength"]));
        let best = trials.iter().min_by(|a, b| number(&a["value"]).total_cmp(&number(&b["value"]))).unwrap();
        assert!(
            best["chosen"] == true
                && best["strength"] == chosen
                && best["value"] == card["metrics"]["validation"]["log_loss"]
        );
        assert!(
            trials.iter().any(|trial| number(&trial["strength"]) < chosen)
                && trials.iter().any(|trial| number(&trial["strength"]) > chosen)
        );
    }
    let model = server.train(
        &noisy,
        json!({"strength": [0.05, 0.001], "l1_ratio": [0, 1], "loss": ["logistic", "hinge"], "metric": "roc_auc"}),
    );
    let best = list(&model.card["search"]).iter().map(|trial| number(&trial["value"])).fold(0.0, f64::max);
    assert!(
        list(&model.card["search"]).len() == 8
            && model.validated("roc_auc") == best
            && model.card["spec"]["l1_ratio"] == 1.0
    );
    assert!(
        model.weights().values().filter(|&&weight| weight == 0.0).count() > 15
            && model.card["importance"][0]["column"] == "x0"
    );
}

#[test]
fn shuffled_labels_validate_at_chance_even_on_wide_text() {
    let server = Server::start();
    let file = csv("text,y", 1000, 1, |random, _| {
        (0..30).map(|_| format!("w{} ", random.below(4000))).collect::<String>() + "," + random.label(0.0)
    });
    for spec in [json!({}), json!({"loss": "hinge"}), json!({"strength": 1e-5})] {
        let model = server.train(&file, spec);
        assert!(
            (model.validated("accuracy") - 0.5).abs() < 0.05
                && (model.validated("roc_auc") - 0.5).abs() < 0.06
                && model.validated("log_loss") > 0.685
        );
    }
}

#[test]
fn metrics_have_their_worked_values() {
    let server = Server::start();
    let model = server.train("x,y\n1,no\n2,no\n3,yes\n4,yes\n", json!({}));
    // Ranked from the top: yes, then a tie of yes and no, then yes and no below the threshold of 2.5.
    let metrics = &model.post("evaluate", "x,y\n4,yes\n3,yes\n3,no\n2,yes\n1,no\n").expect(200)["metrics"];
    let figures = ["accuracy", "balanced_accuracy", "precision", "recall", "f1", "roc_auc", "average_precision"]
        .map(|name| number(&metrics[name]));
    assert_close(
        &figures,
        &[0.6, 7.0 / 12.0, 2.0 / 3.0, 2.0 / 3.0, 2.0 / 3.0, 4.5 / 6.0, (1.0 + 2.0 / 3.0 + 0.75) / 3.0],
        1e-12,
    );
    assert_eq!(metrics["confusion_matrix"], json!([[1.0, 1.0], [1.0, 2.0]]));
    assert_close(
        &[number(&metrics["baseline"]["accuracy"]), number(&metrics["spread"]["accuracy"])],
        &[0.6, (0.6f64 * 0.4 / 5.0).sqrt()],
        1e-12,
    );
}

#[test]
fn a_spread_is_how_much_the_figure_varies_between_samples() {
    let server = Server::start();
    for make in [(|seed| two_classes(300, seed, -1.0)) as fn(u64) -> String, |seed| {
        rewritten(&three_classes(1500, seed), "a,b,y", |row, cells| {
            if (row as u64 * 2_654_435_761 + seed * 97) % 101 < 20 { cells.join(",") } else { String::new() }
        })
    }] {
        let model = server.train(make(0), json!({"features": ["a"]}));
        let samples: Vec<_> =
            (1..=150).map(|seed| model.post("evaluate", make(seed)).expect(200)["metrics"].clone()).collect();
        for name in ["accuracy", "balanced_accuracy", "log_loss", "brier", "roc_auc", "average_precision", "f1"] {
            let mean = |figure: &dyn Fn(&serde_json::Value) -> f64| samples.iter().map(figure).sum::<f64>() / 150.0;
            let center = mean(&|metrics| number(&metrics[name]));
            let ratio = mean(&|metrics| number(&metrics["spread"][name]))
                / mean(&|metrics| (number(&metrics[name]) - center).powi(2)).sqrt();
            assert!((0.8..1.25).contains(&ratio), "{name}: {ratio}");
        }
    }
}

#[test]
fn evaluation_names_labels_that_the_model_never_saw() {
    let server = Server::start();
    let model = server.train(two_classes(100, 1, 0.0), json!({}));
    model.post("evaluate", "a,b,y\n1,2,yes.\n1,2,no.\n").problem(422, &["2 rows", "`yes.`"]);
    let reply = model.post("evaluate", "a,b,y\n1,0,YES\n1,2,maybe\n1,2,\n").expect(200);
    assert!(
        reply["metrics"]["rows"] == 1
            && warning(&reply, "unknown_labels").unwrap().contains("`maybe`")
            && warning(&reply, "rows_left_out").is_some()
    );
    model.post("evaluate", "a,b\n1,2\n").problem(422, &["`y`"]);
}

#[test]
fn a_comparison_tells_a_real_difference_from_none() {
    let (server, file) = (Server::start(), two_classes(500, 1, 0.0));
    for features in [json!(["b"]), json!(["a", "b"]), json!(["b"])] {
        server.train(&file, json!({"model": "m", "features": features}));
    }
    let fresh = server.upload(two_classes(1000, 2, 0.0))["id"].clone();
    let compared = server
        .post("models/compare", json!({"models": ["m@1", "m@2", "m@3"], "dataset": fresh}).to_string())
        .expect(200);
    let [first, better, same] = [0, 1, 2].map(|at| &compared["models"][at]);
    assert_close(
        &[number(&better["difference"]["value"]["roc_auc"])],
        &[number(&better["metrics"]["roc_auc"]) - number(&first["metrics"]["roc_auc"])],
        1e-12,
    );
    assert!(
        number(&better["difference"]["low"]["roc_auc"]) > 0.1
            && number(&better["difference"]["high"]["log_loss"]) < -0.1
    );
    assert!(
        same["difference"]["low"]["accuracy"] == 0.0
            && same["difference"]["high"]["accuracy"] == 0.0
            && text(&same["model"]) == "m@3"
    );
}

#[test]
fn the_search_finds_a_strength_that_lies_between_its_steps() {
    let mut world = Random::new(0);
    let effects: Vec<f64> = (0..5000).map(|_| 0.5 * world.normal()).collect();
    let file = csv("user,a,b,y", 52_000, 1, |random, _| {
        let (user, a, b) = (random.below(effects.len()), random.normal(), random.normal());
        format!("u{user},{a},{b},{}", random.label(effects[user] + 0.3 * a))
    });
    let card = Server::start().train(file, json!({"bins": 0, "interactions": 0})).card;
    // The effects' variance is the prior that the penalty stands for.
    let ratio = number(&card["spec"]["strength"]) * 0.25 * 52_000.0;
    assert!((0.5..2.0).contains(&ratio), "{}", card["search"]);
}
