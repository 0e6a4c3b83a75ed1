//! Reading a model by its effects, and the reasons for one row. tests/interop checks that effects add up to the score.

use serde_json::{Value, json};

use crate::server::{Server, assert_close, each, list, number, numbers, text};
use crate::tables::{bent, csv, sigmoid, three_classes};

fn item<'a>(effects: &'a Value, name: &str) -> &'a Value {
    list(&effects["items"]).iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

fn rows_in(outcomes: &Value) -> f64 {
    numbers(&each(outcomes, "rows")).iter().sum()
}

#[test]
fn effects_show_the_true_curve_and_table_with_their_rows() {
    let (server, table) = (Server::start(), bent(6000, 1));
    let model = server.train(&table, json!({}));
    let effects = model.get("effects").expect(200);
    let importance = numbers(&each(&effects["items"], "importance"));
    assert!(effects["class"] == "yes" && importance.is_sorted_by(|a, b| a >= b));
    assert_close(&[importance.iter().sum()], &[1.0], 1e-9);
    assert!(number(&item(&effects, "c")["importance"]) < number(&item(&effects, "a")["importance"]) / 10.0);

    let log_odds = model.chances(&table).chunks(2).map(|chances| (chances[1] / chances[0]).ln()).sum::<f64>();
    assert_close(&[number(&effects["base"])], &[log_odds / 6000.0], 1e-4);

    let points = &item(&effects, "a")["points"];
    for point in list(points).iter().filter(|point| number(&point["value"]).abs() < 1.5) {
        let effect = number(&point["effect"]);
        assert_close(&[effect], &[2.0 * (2.0 * number(&point["value"])).sin()], 0.5);
        assert_close(&[number(&point["probability"])], &[sigmoid(number(&effects["base"]) + effect)], 1e-9);
    }
    let plus = &item(&effects, "plan")["levels"][1];
    assert!(plus["level"] == "plus" && plus["rows"] == table.matches("plus").count());

    let pair = item(&effects, "b × plan");
    assert!(pair["type"] == "table" && pair["columns"] == json!(["b", "plan"]));
    assert_eq!((rows_in(points), rows_in(&pair["cells"])), (6000.0, 6000.0));
    for cell in list(&pair["cells"]) {
        let [range, plan] = [0, 1].map(|axis| &pair["axes"][axis]["values"][number(&cell["at"][axis]) as usize]);
        if let Some((from, below)) = range["from"].as_f64().zip(range["below"].as_f64()) {
            let slope = if plan == "plus" { 2.0 } else { -1.0 };
            assert_close(&[number(&cell["probability"])], &[sigmoid(slope * from.midpoint(below))], 0.12);
        }
    }

    let of_plan = model.get("effects?column=plan&class=no").expect(200);
    assert!(list(&of_plan["items"]).iter().all(|item| list(&item["columns"]).contains(&json!("plan"))));
    assert_eq!(number(&item(&of_plan, "plan")["levels"][1]["effect"]), -number(&plus["effect"]));
    model.get("effects?column=plans").problem(422, &["`plan`"]);
    model.get("effects?class=maybe").problem(422, &["maybe"]);
}

#[test]
fn each_of_several_classes_has_its_own_effects() {
    let server = Server::start();
    let model = server.train(three_classes(600, 1), json!({"strength": 0.01}));
    let typical = ["red", "green", "blue"].map(|class| model.get(&format!("effects?class={class}")).expect(200));
    assert_close(&[typical.iter().map(|effects| number(&effects["probability"])).sum()], &[1.0], 1e-9);
    let slopes = typical.each_ref().map(|effects| number(&item(effects, "a")["slope_outside"]));
    assert!(slopes[1] < -1.0 && slopes[0].abs() < 0.5 && slopes[2] > 1.0, "{slopes:?}");
}

#[test]
fn a_model_from_before_profiles_has_effects_without_rows() {
    let server = Server::start();
    server.post("models/import?name=old", include_bytes!("stored/exported-1/model.json")).expect(201);
    let model = server.model("old");
    let effects = model.get("effects").expect(200);
    let curve = list(&effects["items"]).iter().find(|item| item["type"] == "curve").unwrap();
    assert!(list(&curve["points"]).len() > 1 && curve["points"][0]["rows"].is_null());
    model.get("templates").expect(200);
}

#[test]
fn a_reason_names_an_interaction_as_such() {
    let server = Server::start();
    let model = server.train(bent(3000, 1), json!({}));
    let row = json!({"rows": [{"a": 0, "b": 1.5, "c": 0, "plan": "plus"}]}).to_string();
    let reply = model.post("predict?explain=1", row).expect(200);
    let reason = &reply["predictions"][0]["contributions"][0];
    assert!(reason["column"] == "b × plan" && reason["interaction"] == json!(["b", "plan"]), "{reason}");
    assert!(text(&reason["feature"]).ends_with("× plan=plus") && number(&reason["contribution"]) > 2.0);
}

/// `refund` is in a third of the notes, and raises the odds. Each `zq` word is in two notes, both of the rarer class.
fn notes() -> String {
    csv("note,y", 3000, 1, |random, row| {
        let (word, log_odds) = match (row, random.below(3)) {
            (..6, _) => (format!("zq{}x", row / 2), 9.0),
            (_, 0) => ("refund!".to_owned(), 0.0),
            _ => (format!("order{}", random.below(40)), -2.0),
        };
        format!("{word},{}", random.label(log_odds))
    })
}

#[test]
fn runs_of_characters_are_credited_to_their_words() {
    let server = Server::start();
    let model = server.train(notes(), json!({"types": {"note": "text"}, "char_ngrams": true}));
    let reply = model.post("predict?explain=50", r#"[{"note": "Order7, Refunded!"}]"#).expect(200);
    let explanation = &reply["predictions"][0];
    let reasons = &explanation["contributions"];
    // Training never saw this word, so only its characters can speak.
    let unseen = list(reasons).iter().find(|reason| reason["feature"] == "note:refunded");
    assert!(unseen.is_some_and(|reason| number(&reason["contribution"]) > 0.0), "{reasons}");
    assert!(list(reasons).iter().all(|reason| text(&reason["feature"]).starts_with("note:")), "{reasons}");
    let total = numbers(&each(reasons, "contribution")).iter().sum::<f64>() + number(&explanation["base"]);
    assert_close(&[total], &[number(&explanation["score"])], 1e-9);
    let strongest = &model.get("templates?class=yes&top=200").expect(200)["templates"][0]["positive"];
    assert!(list(strongest).iter().all(|term| text(&term["feature"]).starts_with("note:")));
}

#[test]
fn in_a_script_without_spaces_a_reason_is_a_run_of_characters() {
    let notes = csv("note,y", 600, 1, |random, row| {
        let mut filler =
            || (0..6).map(|_| random.pick(&["的", "一", "是", "在", "不", "了", "有", "和"])).collect::<String>();
        format!("{}{}{},{}", filler(), ["", "退款"][row % 2], filler(), ["no", "yes"][row % 2])
    });
    let server = Server::start();
    let model = server.train(notes, json!({"types": {"note": "text"}}));
    let reply = model.post("predict?explain=1", r#"[{"note": "是在不退款了有"}]"#).expect(200);
    let reason = text(&reply["predictions"][0]["contributions"][0]["feature"]);
    assert!(["note:退款", "note:退", "note:款"].contains(&reason), "{reason}");
}

#[test]
fn rare_words_do_not_lead_a_template() {
    let server = Server::start();
    let model = server.train(notes(), json!({"types": {"note": "text"}, "strength": 1e-5}));
    let weights = model.weights();
    assert!(weights.iter().any(|(name, weight)| name.contains("zq") && *weight > weights["note:refund"]));
    let template = &model.get("templates?class=yes").expect(200)["templates"][0];
    assert_eq!(template["positive"][0]["feature"], "note:refund");
}

#[test]
fn a_template_gives_a_curve_as_its_overall_slope() {
    let rising = csv("x,y", 3000, 1, |random, _| {
        let x = random.normal();
        format!("{x},{}", random.label(3.0 * (2.0 * x).tanh()))
    });
    let server = Server::start();
    let template = &server.train(rising, json!({})).get("templates?class=yes").expect(200)["templates"][0];
    assert!(each(&template["positive"], "feature") == json!(["x"]) && template["negative"] == json!([]), "{template}");
    // For a standard normal x, the line that fits 3 tanh(2 x) best has the slope E[6 sech²(2 x)].
    assert_close(&[number(&template["positive"][0]["weight"])], &[2.19], 0.35);
}
