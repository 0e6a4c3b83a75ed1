//! Fitting: known answers, awkward numbers, weights, labels and warm starts.

use serde_json::{Value, json};

use crate::server::{Server, assert_close, each, list, merged, number, numbers, text, warning};
use crate::tables::{csv, rewritten, three_classes, two_classes};

fn fixed(more: Value) -> Value {
    merged(json!({"strength": 0.01, "tolerance": 1e-8, "validation": {"method": "none"}}), more)
}

#[test]
fn a_two_by_two_table_gives_its_odds_ratio_and_woolf_s_error() {
    let counts = [("a,no", 40), ("a,yes", 10), ("b,no", 15), ("b,yes", 35)];
    let file =
        counts.iter().fold("group,y\n".to_owned(), |file, (row, count)| file + &format!("{row}\n").repeat(*count));
    let server = Server::start();
    let model = server.train(file, json!({"strength": 0}));
    let (ratio, error): (f64, f64) =
        (35.0 * 40.0 / (15.0 * 10.0), counts.iter().map(|(_, count)| 1.0 / *count as f64).sum::<f64>().sqrt());
    assert_close(&model.weights().into_values().collect::<Vec<_>>(), &[0.25f64.ln(), ratio.ln()], 1e-6);
    let found = &model.card["coefficients"][0];
    assert_eq!((&found["feature"], &found["class"]), (&json!("group=b"), &json!("yes")));
    assert_close(&[number(&found["odds_ratio"]), number(&found["standard_error"])], &[ratio, error], 1e-5);
    assert_close(
        &numbers(&found["confidence_interval"]),
        &[ratio.ln() - 1.959964 * error, ratio.ln() + 1.959964 * error],
        1e-5,
    );
}

#[test]
fn ridge_on_raw_and_on_standardised_values_has_its_closed_form() {
    // x has mean 3, variance 5 and mean square 14; y has mean ½; their covariance is ½ and the mean of their product 2.
    let (server, file) = (Server::start(), "x,y\n0,0\n2,1\n4,0\n6,1\n");
    let fit = |more| {
        server
            .train(file, fixed(merged(json!({"loss": "square", "strength": 0.5}), more)))
            .weights()
            .into_values()
            .collect::<Vec<_>>()
    };
    assert_close(&fit(json!({"standardize": false})), &[0.5 - 3.0 * 0.5 / 5.5, 0.5 / 5.5], 1e-6);
    assert_close(&fit(json!({})), &[0.5 - 3.0 * 0.5 / 7.5, 0.5 / 7.5], 1e-6);
    assert_close(&fit(json!({"standardize": false, "bias": false})), &[0.0, 2.0 / 14.5], 1e-6);
    // One step of gradient descent from zero.
    assert_close(
        &fit(json!({"standardize": false, "solver": "gd", "learning_rate": 0.01, "epochs": 1})),
        &[0.005, 0.02],
        1e-8,
    );
}

#[test]
fn shifting_or_rescaling_a_column_changes_no_prediction() {
    let (server, plain) = (Server::start(), two_classes(300, 1, 0.0));
    let expected = server.train(&plain, json!({})).chances(&plain);
    for (shift, a_scale, b_scale) in [(1.7e9, 1e4, 0.005), (0.0, 1e-12, 1e12), (0.0, 1e200, 1e-200)] {
        let value = |cell: &str| cell.parse::<f64>().unwrap();
        let file = rewritten(&plain, "a,b,y", |_, cells| {
            format!("{:e},{:e},{}", shift + a_scale * value(cells[0]), b_scale * value(cells[1]), cells[2])
        });
        let model = server.train(&file, json!({}));
        assert_eq!(model.card["fit"]["converged"], true);
        assert_close(&model.chances(&file), &expected, 1e-4);
        if shift > 0.0 {
            for more in [json!({}), json!({"l1_ratio": 1}), json!({"loss": "hinge"}), json!({"loss": "squared_hinge"})]
            {
                let raw = server.train(&file, fixed(merged(json!({"standardize": false, "tolerance": 1e-5}), more)));
                assert_eq!(raw.card["fit"]["converged"], true, "{}", raw.card["fit"]);
            }
        }
    }
}

#[test]
fn extreme_cells_give_a_finite_model_or_name_the_column() {
    let server = Server::start();
    let with_cell = |cell: &str| {
        rewritten(&two_classes(60, 1, 0.0), "a,odd,y", |row, cells| {
            format!("{},{},{}", cells[0], if row == 7 { cell } else { "0" }, cells[2])
        })
    };
    for cell in ["1e100", "1e-208"] {
        let model = server.train(with_cell(cell), json!({}));
        assert!(model.weights().values().all(|weight| weight.is_finite()));
        for prediction in
            model.predict(json!([{"a": 1e6, "odd": 0}, {"a": -1e6, "odd": 1e308}, {"a": 1e308, "odd": -1e308}]))
        {
            assert_close(
                &[number(&prediction["probabilities"]["no"]) + number(&prediction["probabilities"]["yes"])],
                &[1.0],
                1e-12,
            );
        }
    }
    let job = server.job(with_cell("1e100"), json!({"target": "y", "standardize": false})).expect(200);
    assert!(job["status"] == "failed" && text(&job["error"]["detail"]).contains("`odd`"), "{job}");
}

#[test]
fn a_constant_column_has_no_effect_and_a_duplicate_shares_its_weight() {
    let server = Server::start();
    let file = rewritten(&two_classes(200, 1, 0.0), "a,twin,flat,y", |_, cells| {
        format!("{0},{0},14.62,{1}", cells[0], cells[2])
    });
    let model = server.train(&file, fixed(json!({"features": ["a", "twin", "flat"]})));
    assert_eq!(model.weights()["flat"], 0.0);
    assert_close(&[model.weights()["a"]], &[model.weights()["twin"]], 1e-4);
    assert_eq!(model.chances("a,twin,flat\n1,1,14.63"), model.chances("a,twin,flat\n1,1,14.62"));
    let (both, one) = (
        server.train(&file, fixed(json!({"strength": 0}))),
        server.train(&file, fixed(json!({"strength": 0, "exclude": ["twin"]}))),
    );
    assert!(
        warning(&both.card, "constant_left_out").unwrap().contains("flat")
            && both.card["fit"]["converged"] == true
            && both.card["coefficients"].is_null()
    );
    assert_close(&both.chances(&file), &one.chances(&file), 1e-5);
}

#[test]
fn separable_classes_and_an_early_limit_are_warned_of() {
    let server = Server::start();
    let model = server.train("x,y\n1,a\n2,a\n3,b\n4,b\n", json!({"strength": 0}));
    assert!(warning(&model.card, "separable").is_some() && model.weights()["x"] > 1.0 && model.weights()["x"] < 1e3);
    let one_pure_level = "g,y\n".to_owned() + &"a,no\na,yes\nb,yes\n".repeat(9);
    assert!(warning(&server.train(one_pure_level, json!({"strength": 0})).card, "separable").is_some());
    for (loss, solver) in ["logistic", "hinge", "squared_hinge"]
        .into_iter()
        .flat_map(|loss| ["auto", "gd", "sgd"].map(|solver| (loss, solver)))
    {
        let card = server
            .train(three_classes(90, 1), fixed(json!({"loss": loss, "solver": solver, "max_iterations": 1})))
            .card;
        assert!(
            card["fit"]["converged"] == false
                && card["fit"]["iterations"] == 1
                && warning(&card, "not_converged").is_some(),
            "{loss} {solver}"
        );
    }
}

#[test]
fn a_weight_of_three_is_three_rows_and_only_ratios_matter() {
    let server = Server::start();
    let file = crate::tables::CHURN.lines().take(200).collect::<Vec<_>>().join("\n");
    let header = file.lines().next().unwrap();
    let count = |row: usize| [1, 3, 0, 1][row % 4];
    let weighted = |unit: f64| {
        rewritten(&file, &format!("{header},w"), |row, cells| {
            format!("{},{}", cells.join(","), count(row) as f64 * unit)
        })
    };
    let repeated = rewritten(&file, header, |row, cells| vec![cells.join(","); count(row)].join("\n"));
    for class_weight in [Value::Null, json!("balanced")] {
        let fit = |file: &str, more| {
            server.train(
                file,
                fixed(merged(
                    json!({"target": "churned", "exclude": ["customer_id"], "class_weight": class_weight}),
                    more,
                )),
            )
        };
        let expected = fit(&repeated, json!({})).chances(&file);
        for unit in [1.0, 0.001] {
            assert_close(&fit(&weighted(unit), json!({"weight": "w"})).chances(&file), &expected, 1e-4);
        }
    }
    let fit = |no: f64, yes: f64| {
        server.train(two_classes(200, 1, 0.0), fixed(json!({"class_weight": {"no": no, "yes": yes}}))).weights()
    };
    assert_eq!(fit(1.0, 2.0), fit(5.0, 10.0));
    assert!(fit(1.0, 2.0)["(bias)"] > fit(1.0, 1.0)["(bias)"] + 0.4);
}

#[test]
fn labels_keep_their_type_and_spelling() {
    let server = Server::start();
    let cases = [
        (["cat", "dog"], json!(["cat", "dog"])),
        (["No", "Yes"], json!(["No", "Yes"])),
        (["False", "True"], json!([false, true])),
        (["2", "10"], json!([2, 10])),
        (["-1", "+1"], json!([-1, 1])),
        (["0.0", "1.0"], json!([0, 1])),
        (["01", "02"], json!(["01", "02"])),
    ];
    for (keys, labels) in cases {
        // Neither the order of the rows nor the majority decides which class is positive.
        for rows in [[0, 0, 0, 0, 1, 1], [1, 1, 1, 1, 0, 0]] {
            let model = server
                .train(csv("x,y", 6, 1, |_, row| format!("{},{}", rows[row] * 10 + row, keys[rows[row]])), json!({}));
            assert_eq!((&model.card["classes"], &model.card["spec"]["positive"]), (&labels, &labels[1]));
            let predictions = model.predict(json!([{"x": 0}, {"x": 15}]));
            assert_eq!(each(&json!(predictions), "label"), labels);
            assert!(predictions[0]["probabilities"].as_object().unwrap().keys().eq(keys) && model.weights()["x"] > 0.0);
        }
    }
    assert_eq!(
        server.train(r#"[{"x":1,"y":"1"},{"x":2,"y":"2"},{"x":0,"y":"1"}]"#, json!({})).card["classes"],
        json!(["1", "2"])
    );
}

#[test]
fn naming_the_positive_class_turns_the_weights_and_not_the_probabilities() {
    let (server, file) = (Server::start(), two_classes(200, 1, 0.5));
    let [usual, turned] = ["yes", "no"].map(|positive| server.train(&file, fixed(json!({"positive": positive}))));
    assert_close(&[usual.weights()["a"]], &[-turned.weights()["a"]], 1e-5);
    assert_close(&usual.chances(&file), &turned.chances(&file), 1e-5);
}

#[test]
fn targets_that_are_not_classes_are_refused_and_empty_ones_left_out() {
    let server = Server::start();
    let refused = |file: &str, phrase| {
        assert_eq!(server.job(file, json!({"target": "y"})).problem(422, &["`y`", phrase]), "invalid_target")
    };
    refused("x,y\n1,a\n2,a\n3,\n", "only one value");
    refused(&csv("x,y", 50, 1, |random, row| format!("{row},{}", random.normal())), "continuous");
    refused(&csv("x,y", 50, 1, |_, row| format!("{row},u{row}")), "like an id");
    let model = server.train("x,y\n1,a\n2,\n3,a\n4,b\n5, \n6,b\n", json!({}));
    assert!(model.card["rows"] == 4 && warning(&model.card, "rows_left_out").unwrap().starts_with("2 rows"));
}

#[test]
fn a_warm_start_saves_work_and_takes_new_levels_and_classes() {
    let server = Server::start();
    let table = |levels: &'static [&str], labels: &'static [&str]| {
        csv("a,level,y", 400, 1, |random, row| {
            format!(
                "{},{},{}",
                50.0 + 9.0 * (random.normal() + (row % labels.len()) as f64),
                random.pick(levels),
                labels[row % labels.len()]
            )
        })
    };
    let (old, new) = (table(&["p", "q"], &["b", "c"]), table(&["o", "p", "q"], &["a", "b", "c"]));
    server.train(&old, fixed(json!({"model": "old"})));
    let again = server.train(&old, fixed(json!({"warm_start": "old", "tolerance": 1e-5})));
    assert_eq!((&again.card["fit"]["iterations"], &again.card["spec"]["warm_start"]), (&json!(0), &json!("old@1")));
    assert_close(
        &server.train(&new, fixed(json!({"warm_start": "old"}))).chances(&new),
        &server.train(&new, fixed(json!({}))).chances(&new),
        1e-3,
    );
    server
        .job(two_classes(50, 1, 0.0), json!({"target": "y", "warm_start": "old"}))
        .problem(422, &["`warm_start`", "classes"]);
}

#[test]
fn each_regulariser_picks_sgd_and_changes_the_model() {
    let server = Server::start();
    let file = csv("p0,p1,p2,p3,y", 200, 1, |random, _| {
        let pixels = [(); 4].map(|()| random.normal());
        format!("{},{}", pixels.map(|pixel| pixel.to_string()).join(","), random.label(2.0 * pixels[0] - pixels[3]))
    });
    let fit = |more| {
        server.train(
            &file,
            merged(
                json!({"strength": 0.001, "epochs": 10, "image_shape": [2, 2], "validation": {"method": "none"}}),
                more,
            ),
        )
    };
    let plain = fit(json!({"solver": "sgd"}));
    assert_eq!(list(&plain.card["fit"]["history"]).len(), 10);
    for more in [json!({"dropout": 0.4}), json!({"batch_norm": true}), json!({"cutout": 1}), json!({"mixup": 1})] {
        let model = fit(more.clone());
        assert!(
            model.card["spec"]["solver"] == "sgd"
                && model.weights().keys().eq(plain.weights().keys())
                && model.weights() != plain.weights(),
            "{more}"
        );
    }
}

#[test]
fn the_resolved_spec_gives_the_same_model() {
    let (server, file) = (Server::start(), three_classes(600, 1));
    let first = server.train(&file, json!({"loss": ["square", "squared_hinge"]}));
    let job = server.post("jobs?wait=60", first.card["spec"].to_string()).expect(200);
    assert_close(&server.model(text(&job["model"])).chances(&file), &first.chances(&file), 0.01);
}

#[test]
fn a_signal_in_the_difference_of_two_timestamps_is_found_or_owned_up_to() {
    let server = Server::start();
    let file = csv("start,end,length,y", 500, 1, |random, _| {
        let (start, length) = (1_700_000_000 + random.below(30_000_000), random.below(600));
        format!("{start},{},{length},{}", start + length, random.label(length as f64 / 100.0 - 3.0))
    });
    for loss in ["logistic", "hinge", "square"] {
        let fit = |features| {
            server
                .train(
                    &file,
                    json!({"loss": loss, "strength": 0, "features": features, "validation": {"method": "none"}}),
                )
                .card["fit"]
                .clone()
        };
        let (hidden, minimum) = (fit(["start", "end"]), number(&fit(["start", "length"])["cost"]));
        let distance = 1.0 - minimum / number(&hidden["cost"]);
        // Narrowing the columns to `f32` moves the minimum a little.
        assert!(
            distance <= number(&hidden["gap"]) + 2e-3 && (loss != "logistic" || distance < 2e-3),
            "{loss} is {distance} away: {hidden}"
        );
    }
}

#[test]
fn sgd_s_own_rate_never_fails_a_job() {
    let server = Server::start();
    for (seed, more) in
        (0..24).zip([json!({}), json!({"dropout": 0.5}), json!({"batch_norm": true})].into_iter().cycle())
    {
        let file = csv("c,y", 6 + 5 * seed, seed as u64, |random, row| {
            format!("{},{}", random.pick(&["p", "q", "r"]), row % 2)
        });
        assert!(
            number(&server.train(file, merged(json!({"solver": "sgd"}), more)).card["fit"]["cost"]) < 1.25 * 2f64.ln()
        );
    }
}

#[test]
fn a_target_of_lists_is_refused() {
    let server = Server::start();
    let lists = [json!(["late", "broken"]), json!(["late"]), json!(["rude"])];
    let typed = csv("", 30, 1, |_, row| json!({"x": row % 7, "y": lists[row % 3]}).to_string());
    let spelt = csv("x,y", 30, 1, |_, row| format!("{},\"{}\"", row % 7, lists[row % 3].to_string().replace('"', "'")));
    for file in [typed, spelt] {
        assert_eq!(
            server.job(&file, json!({"target": "y"})).problem(422, &["lists of labels", "late"]),
            "invalid_target"
        );
        assert_eq!(list(&server.train(&file, json!({"types": {"y": "category"}})).card["classes"]).len(), 3);
    }
}

#[test]
fn a_fit_with_no_penalty_says_why_it_has_no_coefficients() {
    let server = Server::start();
    let said = |file: &str, more: Value, code: &str| {
        let card = server.train(file, merged(json!({"strength": 0}), more)).card;
        assert!(card["coefficients"].is_null());
        warning(&card, code).unwrap_or_else(|| panic!("{}", card["warnings"])).to_owned()
    };
    let plain = two_classes(2000, 1, 0.0);
    let with_bins = said(&plain, json!({"bins": 4}), "no_coefficients");
    assert!(with_bins.contains("`a`, `b` are collinear") && with_bins.contains("`bins`"), "{with_bins}");
    assert!(said(&plain, json!({"class_weight": {"yes": 2}}), "no_coefficients").contains("class weights"));
    let with_twin =
        rewritten(&plain, "a,b,twin,y", |_, cells| format!("{0},{1},{0},{2}", cells[0], cells[1], cells[2]));
    assert!(said(&with_twin, json!({}), "no_coefficients").contains("of `a`, `twin` are collinear"));

    let pure_levels = "g,y\n".to_owned() + &"a,no\nb,no\nb,yes\nc,yes\n".repeat(9);
    let separable = said(&pure_levels, json!({}), "separable");
    assert!(separable.contains("`g=a`") && separable.contains("`g=c`") && !separable.contains("`g=b`"), "{separable}");
    assert!(said("x,z,y\n1,5,a\n2,3,a\n3,4,b\n4,6,b\n", json!({}), "separable").contains("a cut in `x` parts"));
}
