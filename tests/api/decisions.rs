//! Probabilities that mean what they say, and the rules that turn them into labels.

use serde_json::{Value, json};

use crate::server::{Server, number, warning};
use crate::tables::{csv, sigmoid, three_classes, two_classes};

#[test]
fn every_loss_recovers_the_true_probabilities_under_class_weights_too() {
    let (server, grid) = (Server::start(), [-1.0, 0.0, 0.5, 1.0, 1.5, 2.0]);
    let (binary, clouds) = (two_classes(8000, 1, -2.0), three_classes(6000, 1));
    let points = csv("a,b", grid.len(), 1, |_, row| format!("{},0", grid[row]));
    for (loss, class_weight) in ["logistic", "softmax", "hinge", "squared_hinge", "square"]
        .into_iter()
        .flat_map(|loss| [(loss, false), (loss, true)])
    {
        let spec = |heavy: &str| json!({"loss": loss, "strength": 1e-4, "class_weight": class_weight.then(|| json!({heavy: 3}))});
        let model = server.train(&binary, spec("yes"));
        for (prediction, a) in model.predict_file(&points).iter().zip(grid) {
            let chance = number(&prediction["probabilities"]["yes"]);
            assert!((chance - sigmoid(2.0 * a - 2.0)).abs() < 0.04, "{loss} {class_weight}: {chance} at {a}");
            assert_eq!(prediction["label"] == "yes", chance > if class_weight { 0.25 } else { 0.5 });
        }
        // The Bayes rule for these clouds has a log loss of about 0.155.
        let log_loss = number(
            &server.train(&clouds, spec("red")).post("evaluate", three_classes(3000, 2)).expect(200)["metrics"]["log_loss"],
        );
        assert!(log_loss < 0.18, "{loss} {class_weight}: {log_loss}");
    }
}

#[test]
fn without_validation_a_hinge_has_no_probabilities_and_class_weights_are_undone() {
    let (server, file) = (Server::start(), two_classes(8000, 1, -2.0));
    let hinge = server.train(&file, json!({"loss": "hinge", "validation": {"method": "none"}}));
    assert_eq!(hinge.predict(json!([{"a": 3, "b": 0}])), [json!({"label": "yes"})]);
    assert!(
        warning(&hinge.card, "no_probabilities").is_some() && hinge.card["metrics"]["training"]["log_loss"].is_null()
    );
    let balanced = server.train(&file, json!({"class_weight": "balanced", "validation": {"method": "none"}}));
    assert!((balanced.chances("a,b\n1,0")[1] - 0.5).abs() < 0.04);
}

#[test]
fn each_rule_holds_on_new_rows() {
    let (server, file, fresh) = (Server::start(), two_classes(6000, 1, -1.5), two_classes(6000, 2, -1.5));
    let decide = |decision: Value| {
        let model = server.train(&file, json!({"strength": 1e-4, "decision": decision}));
        let threshold = number(&model.card["decision"]["threshold"]);
        assert!(
            model
                .predict_file(&fresh)
                .iter()
                .all(|row| (row["label"] == "yes") == (number(&row["probabilities"]["yes"]) >= threshold))
        );
        (
            threshold,
            model.card["metrics"]["validation"].clone(),
            model.post("evaluate", &fresh).expect(200)["metrics"].clone(),
        )
    };
    assert_eq!(decide(json!({"threshold": 0.3})).0, 0.3);
    assert_eq!(decide(json!({"costs": {"false_positive": 1, "false_negative": 4}})).0, 0.2);
    assert_eq!(decide(json!({"costs": {"yes": {"no": 3}}})).0, 0.25);
    for (rule, figure) in [("min_precision", "precision"), ("min_recall", "recall")] {
        let (_, validation, new) = decide(json!({rule: 0.9}));
        assert!(
            (0.9..0.905).contains(&number(&validation[figure])) && (number(&new[figure]) - 0.9).abs() < 0.03,
            "{rule}"
        );
    }
    // For true probabilities, the best threshold is half of the best F1.
    let (threshold, validation, _) = decide(json!({"maximize": "f1"}));
    assert!((threshold - number(&validation["f1"]) / 2.0).abs() < 0.08);
}

#[test]
fn a_floor_that_cannot_be_met_is_said_to_be_so() {
    let server = Server::start();
    let noise = csv("x,y", 400, 1, |random, _| format!("{},{}", random.normal(), random.label(-0.5)));
    for decision in [json!({"min_precision": 0.99}), json!({"abstain": 0.999})] {
        let card = server.train(&noise, json!({"strength": 0.01, "decision": decision})).card;
        assert!(card["decision"]["met"] == false && warning(&card, "decision_not_met").unwrap().contains("cannot"));
    }
}

#[test]
fn abstaining_holds_a_precision_and_reports_its_coverage() {
    let (server, fresh) = (Server::start(), three_classes(3000, 2));
    let model = server.train(three_classes(3000, 1), json!({"decision": {"abstain": 0.99}}));
    let (promised, found) =
        (&model.card["decision"]["abstention"], &model.post("evaluate", &fresh).expect(200)["metrics"]["abstention"]);
    assert!(number(&promised["precision"]) >= 0.99 && (number(&found["precision"]) - 0.99).abs() < 0.008);
    let answered = model.predict_file(&fresh).iter().filter(|row| !row["label"].is_null()).count() as f64 / 3000.0;
    assert!(
        (answered - number(&found["coverage"])).abs() < 1e-9
            && (answered - number(&promised["coverage"])).abs() < 0.04
            && answered < 0.95
    );
}

#[test]
fn a_matrix_of_costs_moves_the_label_among_many_classes() {
    let (server, file) = (Server::start(), three_classes(600, 1));
    let label = |spec| server.train(&file, spec).predict(json!([{"a": 1.5, "b": 0}]))[0]["label"].clone();
    assert_eq!(
        (label(json!({})), label(json!({"decision": {"costs": {"red": {"blue": 100, "green": 100}}}}))),
        (json!("blue"), json!("red"))
    );
    server.job(&file, json!({"target": "y", "decision": {"threshold": 0.5}})).problem(422, &["two classes"]);
}

#[test]
fn a_rule_about_the_positive_class_needs_to_know_which_that_is() {
    let (server, file) = (Server::start(), two_classes(200, 1, 0.0).replace("yes", "fraud").replace("no", "ok"));
    server.job(&file, json!({"target": "y", "decision": {"threshold": 0.1}})).problem(422, &["`positive`", "`fraud`"]);
    let model = server.train(&file, json!({"positive": "fraud", "decision": {"threshold": 0.1}}));
    assert_eq!(model.predict(json!([{"a": -0.5, "b": 0}]))[0]["label"], "fraud");
}
