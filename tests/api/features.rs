//! What columns become.

use serde_json::json;

use crate::server::{Server, assert_close, each, list, number, numbers, text, warning};
use crate::tables::{csv, rewritten, two_classes};

#[test]
fn a_missing_number_is_its_mean_with_an_indicator() {
    let server = Server::start();
    let file = csv("x,y", 300, 1, |random, row| {
        if row % 3 == 0 { format!(",{}", random.label(2.0)) } else { format!("{},{}", row % 2 * 4, random.label(-1.0)) }
    });
    let model = server.train(file, json!({"strength": 0.001}));
    let (weights, scored) =
        (model.weights(), model.post("predict?scores=true", r#"{"rows": [{"x": null}]}"#).expect(200));
    assert!(weights["x (missing)"] > 2.0 && model.card["inputs"][0]["imputed"] == 2.0);
    assert_close(
        &[number(&scored["predictions"][0]["scores"]["yes"])],
        &[weights["(bias)"] + 2.0 * weights["x"] + weights["x (missing)"]],
        1e-9,
    );
}

#[test]
fn text_is_tf_idf_over_words_and_pairs() {
    let server = Server::start();
    let file = "text,y\n\"Good, GOOD film\",yes\nnot good,no\nÉté film,no\n";
    let model =
        server.train(file, json!({"types": {"text": "text"}, "strength": 0.1, "validation": {"method": "none"}}));
    let weights = model.weights();
    let terms = ["film", "good", "good film", "good good", "not", "not good", "été", "été film"];
    assert!(weights.keys().skip(1).cloned().eq(terms.map(|term| format!("text:{term}"))), "{weights:?}");
    // Of three texts, two have `good` and one has `good good`.
    let (word, pair) = ((1.0 + 2f64.ln()) * ((4.0f64 / 3.0).ln() + 1.0), 2f64.ln() + 1.0);
    let expected =
        weights["(bias)"] + (word * weights["text:good"] + pair * weights["text:good good"]) / word.hypot(pair);
    let scored = &model
        .post("predict?scores=true&explain=1", r#"{"rows": [{"text": "good; good unheard"}]}"#)
        .expect(200)["predictions"][0];
    assert_close(&[number(&scored["scores"]["yes"])], &[expected], 1e-6);
    let is_word_larger = word * weights["text:good"].abs() > pair * weights["text:good good"].abs();
    assert_eq!(scored["contributions"][0]["feature"], if is_word_larger { "text:good" } else { "text:good good" });
}

#[test]
fn scripts_without_spaces_get_character_n_grams() {
    let server = Server::start();
    let file = csv("text,y", 200, 1, |random, row| {
        let mut filler =
            || (0..4).map(|_| char::from_u32(0x4e00 + random.below(300) as u32).unwrap()).collect::<String>();
        format!("{}{}{},{}", filler(), ["退款", "配送"][row % 2], filler(), row % 2)
    });
    let model = server.train(file, json!({}));
    assert!(
        model.card["inputs"][0]["type"] == "text"
            && model.validated("accuracy") > 0.98
            && model.weights()["text~配送"] > 0.0
    );
}

#[test]
fn a_time_gives_its_trend_month_weekday_and_hour() {
    let server = Server::start();
    let file = csv("when,y", 1500, 1, |random, _| {
        // 2024 began on a Monday.
        let (day, hour) = (random.below(366), random.below(24));
        let time = linclass::table::time::spell(1_704_067_200.0 + (day * 86_400 + hour * 3600) as f64);
        format!(
            "{time},{}",
            random.label(
                -2.0 + 4.0
                    * f64::from(u8::from(day % 7 == 5) + u8::from(hour == 13) + u8::from((31..60).contains(&day)))
            )
        )
    });
    let mut strongest: Vec<_> = server
        .train(file, json!({"strength": 1e-3}))
        .weights()
        .into_iter()
        .filter(|(name, _)| name != "(bias)")
        .collect();
    assert_eq!(strongest.len(), 1 + 12 + 7 + 24);
    strongest.retain(|(_, weight)| *weight > 1.5);
    assert!(
        strongest.iter().map(|(name, _)| name).eq(["when:hour=13", "when:month=2", "when:weekday=Sat"]),
        "{strongest:?}"
    );
}

#[test]
fn rare_levels_are_pooled_and_many_levels_stay_cheap() {
    let server = Server::start();
    let file = csv("shop,y", 150_000, 1, |random, row| {
        format!(
            "s{},{}",
            if row < 149_000 { row % 49_000 } else { row },
            random.label(if row < 149_000 { -1.0 } else { 2.0 })
        )
    });
    let model = server.train(file, json!({"strength": 1e-4, "validation": {"method": "none"}}));
    assert_eq!(model.card["features"], 49_001);
    assert!(model.weights()["shop (other)"] > 2.0);
    assert_eq!(model.chances("shop\ns149500"), model.chances("shop\nnew"));
}

#[test]
fn bins_and_crosses_bend_a_linear_model() {
    let server = Server::start();
    let curved = csv("x,y", 1500, 1, |random, _| {
        let x = random.normal();
        format!("{x},{}", random.label(4.0 * x * x - 3.0))
    });
    let [none, asked, by_default] =
        [json!({"bins": 0}), json!({"bins": 8}), json!({})].map(|spec| server.train(&curved, spec));
    assert!(
        none.validated("roc_auc") < 0.6 && asked.validated("roc_auc") > 0.9 && by_default.validated("roc_auc") > 0.9
    );
    assert!(asked.card["features"] == 10 && number(&by_default.card["spec"]["bins"]) > 0.0);
    assert_eq!(server.train(two_classes(1500, 1, 0.0), json!({})).card["spec"]["bins"], 0);

    let either =
        csv("p,q,y", 400, 1, |_, row| format!("{},{},{}", ["u", "v"][row % 2], row / 2 % 2, (row + row / 2) % 2));
    let model = server.train(either, json!({"crosses": [["p", "q"]]}));
    assert!(
        model.validated("accuracy") == 1.0
            && model.weights()["p=u × q>=1"] > 0.0
            && model.card["importance"][0]["column"] == "p × q"
    );
}

#[test]
fn ids_are_left_out_and_leaks_flagged() {
    let server = Server::start();
    let file = rewritten(&two_classes(300, 1, 0.0), ",code,user_id,a,refund,outcome,y", |row, cells| {
        let is_yes = cells[2] == "yes";
        format!(
            "{row},C-{row},{},{},{},{},{}",
            row * 7919 % 10_007,
            cells[0],
            if is_yes { row + 1 } else { 0 },
            ["kept", "left"][usize::from(is_yes)],
            cells[2]
        )
    });
    let card = server.train(&file, json!({})).card;
    assert_eq!(each(&card["inputs"], "name"), json!(["a", "refund", "outcome"]));
    let flagged: Vec<_> = list(&card["warnings"])
        .iter()
        .filter(|warning| warning["code"] == "likely_leak")
        .map(|warning| warning["detail"].to_string())
        .collect();
    assert!(flagged.len() == 2 && flagged[0].contains("`refund`") && flagged[1].contains("`outcome`"), "{flagged:?}");
    let named = server.train(&file, json!({"features": ["a", "user_id"]})).card;
    assert!(list(&named["inputs"]).len() == 2 && warning(&named, "likely_leak").is_none());
}

#[test]
fn a_number_column_keeps_its_spellings_for_when_it_is_a_category() {
    let server = Server::start();
    let file = csv("code,y", 90, 1, |_, row| {
        format!("{},{}", if row == 0 { "unknown" } else { ["0213", "213", "1.10", "1.1"][row % 4] }, row % 2)
    });
    assert_eq!(server.upload(&file)["columns"][0]["type"], "number");
    assert_eq!(
        server.train(file, json!({"types": {"code": "category"}})).card["inputs"][0]["levels"],
        json!(["0213", "1.1", "1.10", "213", "unknown"])
    );
}

#[test]
fn a_vector_is_its_columns_and_has_its_width_checked() {
    let (server, columns) = (Server::start(), two_classes(200, 1, 0.0));
    for offset in [0.0, 5000.0] {
        let vectors = rewritten(&columns, "", |_, cells| {
            format!(r#"{{"v": [{}, {}], "y": "{}"}}"#, offset + cells[0].parse::<f64>().unwrap(), cells[1], cells[2])
        });
        let spec = json!({"strength": 0.01, "standardize": false, "tolerance": 1e-8});
        let model = server.train(&vectors, spec.clone());
        assert_close(&model.chances(&vectors), &server.train(&columns, spec).chances(&columns), 1e-3);
        assert!(model.weights().contains_key("v[1]"));
        model
            .post("predict", r#"{"rows": [{"v": [1, 2]}, {"v": [1, 2, 3]}]}"#)
            .problem(422, &["row 2", "`v`", "3 numbers", "takes 2"]);
    }
}

#[test]
fn a_libsvm_index_is_the_position_that_it_names() {
    let server = Server::start();
    let model = server.train("+1 0:1 2:1\n-1 1:1 2:1\n+1 0:2\n-1 1:2\n", json!({"target": "label"}));
    let expected = model.chances("1:1 2:3\n");
    for same in [
        "-1 1:1 2:3 900:5\n",
        r#"[{"features": [0, 1, 3]}]"#,
        r#"[{"features": {"2": 3, "1": 1}}]"#,
        r#"[{"features": {"indices": [1, 2], "values": [1, 3]}}]"#,
    ] {
        assert_eq!(model.chances(same), expected, "{same}");
    }
    assert!(expected[0] > 0.5);

    let far = server.train("1 3:1 4000000:1\n0 5:1\n", json!({"target": "label"}));
    assert_eq!(far.card["features"], 3);
    let near = server.train("1 3:1 40000:1\n0 5:1\n", json!({"target": "label"})).get("weights").expect(200);
    let weights = numbers(&near["weights"][0]);
    assert!(
        weights.len() == 40_001
            && weights[40_000] > 0.0
            && weights[5] < 0.0
            && weights[4] == 0.0
            && near["features"][40_000] == "features[40000]"
    );
}

#[test]
fn punctuation_counts() {
    let server = Server::start();
    let file = csv("text,y", 300, 1, |random, row| {
        format!("the parcel came on day {} {},{}", random.below(50), [":(", ":)"][row % 2], row % 2)
    });
    let model = server.train(&file, json!({}));
    assert!(model.validated("accuracy") == 1.0 && model.weights()["text:: )"] > 0.0);
    assert!(server.train(&file, json!({"punctuation": false})).validated("accuracy") < 0.6);
}

#[test]
fn a_spec_with_character_n_grams_for_one_text_of_two_gives_the_same_model_again() {
    let server = Server::start();
    let file = csv("chinese,english,y", 200, 1, |random, row| {
        let chinese: String = (0..12).map(|_| char::from_u32(0x4e00 + random.below(100) as u32).unwrap()).collect();
        let english: String = (0..8).map(|_| format!("w{} ", random.below(100))).collect();
        format!("{chinese}{},{english},{}", ["退款", "配送"][row % 2], row % 2)
    });
    let first = server.train(&file, json!({}));
    assert_eq!(first.card["spec"]["char_ngrams"], json!(["chinese"]));
    let again = server.post("jobs?wait=60", first.card["spec"].to_string()).expect(200);
    assert!(server.model(text(&again["model"])).weights().keys().eq(first.weights().keys()));
}

#[test]
fn the_index_of_joined_pandas_frames_is_no_feature() {
    let server = Server::start();
    for name in ["__index_level_0__", "Unnamed: 0", ""] {
        let file = rewritten(&two_classes(200, 1, 0.0), &format!("{name},a,y"), |row, cells| {
            format!("{},{},{}", row % 120, cells[0], cells[2])
        });
        assert_eq!(each(&server.train(file, json!({})).card["inputs"], "name"), json!(["a"]), "{name}");
    }
}
