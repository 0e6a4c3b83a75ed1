//! Training and serving agree, in every form that rows come and go in.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use serde_json::{Value, json};

use crate::server::{Model, Server, assert_close, each, list, number, warning};
use crate::tables::{CHURN, csv, three_classes, two_classes};

fn people(server: &Server) -> Model<'_> {
    let file = csv("age,zip,member,y", 300, 1, |random, row| {
        let age = 20 + random.below(40);
        format!(
            "{age},{},{},{}",
            ["02134", "95120", "A1"][row % 3],
            row % 2 == 0,
            random.label((age as f64 - 40.0) / 10.0 + (row % 3 + row % 2) as f64 - 1.5)
        )
    });
    server.train(file, json!({"strength": 0.01}))
}

#[test]
fn a_row_scores_the_same_however_it_is_written() {
    let server = Server::start();
    let model = people(&server);
    let expected = model.predict(json!([{"age": 30, "zip": "95120", "member": true}]));
    let forms = [
        r#"{"rows": [{"member": "yes", "extra": {"a": [1]}, "zip": 95120, "age": "30"}]}"#,
        r#"[{"age": 30.0, "zip": 95120.0, "member": 1}]"#,
        r#"{"age": " 30 ", "zip": " 95120", "member": "TRUE"}"#,
        "member,y,zip,age\ntrue,no,95120,30.0",
        "Export\nage;zip;member\r\n30,0;95120;Y\r\n",
    ];
    forms.iter().for_each(|form| assert_eq!(model.predict_file(form), expected, "{form}"));
    assert_eq!(
        server.form(&format!("models/{}/predict", model.reference), &[("data", forms[3].as_bytes())]).expect(200)["predictions"],
        json!(expected)
    );
    let ages = model.chances("age,zip,member\n30,A1,true\n30.5,A1,true\n31,A1,true\n");
    assert!(ages[1] < ages[3] && ages[3] < ages[5]);
    assert_eq!(model.chances("age,zip,member\n,,\n"), model.chances(r#"[{"age": null, "zip": null, "member": null}]"#));
}

#[test]
fn unseen_levels_are_scored_and_named() {
    let server = Server::start();
    let reply = people(&server).post("predict", "age,zip,member\n30,02134,true\n30,2134,true\n30,,true\n").expect(200);
    assert!(list(&reply["predictions"]).len() == 3 && reply["predictions"][0] != reply["predictions"][1]);
    assert!(warning(&reply, "unseen_level").unwrap().starts_with("column `zip`: `2134` did not"));
}

#[test]
fn absent_keys_and_unreadable_cells_are_named() {
    let server = Server::start();
    let model = people(&server);
    let misspelt = r#"{"rows": [{"age": 1, "zip": "A1", "member": true}, {"agee": 1, "zip": "A1", "member": true}]}"#;
    assert_eq!(
        model.post("predict", misspelt).problem(422, &["row 2", "`age`", "`agee`", "absent=missing"]),
        "invalid_row"
    );
    assert_eq!(
        model.post("predict?absent=missing", misspelt).expect(200)["predictions"][1],
        model.predict(json!([{"age": null, "zip": "A1", "member": true}]))[0]
    );
    model.post("predict", "zip,member\nA1,true\n").problem(422, &["`age`"]);
    model
        .post("predict", r#"[{"age": "old", "zip": "A1", "member": true}]"#)
        .problem(422, &["row 1", "`age`", "`old`"]);
    model.post("predict", r#"[{"age": {"years": 3}, "zip": [1], "member": true}]"#).problem(422, &["row 1", "`zip`"]);
    model.post("predict", r#"{"rows": [[30, "A1", true]]}"#).problem(422, &["row 1", "object"]);
    assert!(model.predict(json!([])).is_empty());
}

#[test]
fn the_model_settles_what_a_file_cannot() {
    let server = Server::start();
    let german = server.train(
        csv("x;day;y", 100, 1, |random, row| {
            format!("{row}0,5;{}/{}/2024;{}", 1 + row % 28, 1 + row % 12, random.label(row as f64 / 20.0 - 2.5))
        }),
        json!({"time_features": {"day": ["trend", "month", "weekday"]}}),
    );
    let expected = german.chances(r#"[{"x": 1234, "day": "2024-04-03"}]"#);
    for day in [45_385, 20_240_403, 1_712_102_400, 1_712_102_400_000i64] {
        assert_eq!(german.chances(json!([{"x": 1234, "day": day}]).to_string()), expected);
    }
    assert!(warning(&german.post("predict", "x;day\n1,5\n").expect(200), "short_rows").unwrap().contains("line 2"));
    assert_eq!(german.chances("x;day\n1.234;03/04/2024\n"), expected);
    assert_eq!(german.chances("x,day\n\"1,234\",04/03/2024\n0.5,12/25/2024\n")[..2], expected);
    assert!(
        warning(&german.post("predict", "x;day\n1;04/03/2024\n2;12/25/2024\n").expect(200), "conventions_differ")
            .unwrap()
            .contains("04/03/2024")
    );

    let prose = server.train(
        csv("text,y", 40, 1, |_, row| {
            format!("\"{}, please; thanks a lot {row}\",{}", ["refund me", "ship it"][row % 2], row % 2)
        }),
        json!({}),
    );
    let rows = prose.predict_file("text\nrefund me, please; thanks\n\nship it, please; thanks\n");
    assert_eq!([&rows[0]["label"], &rows[2]["label"]], [0, 1]);
    let headless = server.train(two_classes(50, 1, 0.0).split_once('\n').unwrap().1, json!({"target": "column_3"}));
    assert_eq!(headless.chances("1,2\n"), headless.chances(r#"[{"column_1": 1, "column_2": 2}]"#));
}

#[test]
fn nested_rows_are_matched_by_dotted_names() {
    let server = Server::start();
    let model = server.train(two_classes(100, 1, 0.0).replace("a,b,y", "user.a,user.home.b,y"), json!({}));
    assert_eq!(
        model.chances(r#"[{"user": {"home": {"b": 2}, "a": 1}}, {"user": null}]"#),
        model.chances("user.a,user.home.b\n1,2\n,\n")
    );
}

#[test]
fn contributions_add_up_to_the_score() {
    let server = Server::start();
    for (model, file) in [
        (server.train(CHURN, json!({"target": "churned", "bins": 4})), CHURN.to_owned()),
        (server.train(three_classes(90, 1), json!({})), three_classes(9, 2)),
    ] {
        for row in list(&model.post("predict?explain=2&scores=true", &file).expect(200)["predictions"]) {
            let parts: Vec<f64> =
                list(&row["contributions"]).iter().map(|part| number(&part["contribution"])).collect();
            let score = row["scores"].get(row["label"].as_str().unwrap()).unwrap_or(&row["scores"]["yes"]);
            assert_close(
                &[number(&row["base"]) + parts.iter().sum::<f64>() + number(&row["remainder"]), number(&row["score"])],
                &[number(score); 2],
                1e-9,
            );
            assert!(parts.len() == 2 && parts[0].abs() >= parts[1].abs());
        }
    }
}

#[test]
fn top_k_lists_the_most_probable_first() {
    let server = Server::start();
    let reply = server.train(three_classes(90, 1), json!({})).post("predict?top_k=2", "a,b\n1,2\n").expect(200);
    assert!(reply["predictions"][0]["probabilities"].as_object().unwrap().keys().eq(["red", "blue"]));
}

/// Large enough that the request and the reply both wait on disk.
#[test]
fn bulk_replies_keep_their_order_in_every_format() {
    let (server, rows) = (Server::start(), 120_000);
    let model = server.train(two_classes(200, 1, 0.0), json!({}));
    let file = csv("id,a,b,padding", rows, 1, |random, row| {
        format!("r{row},{},{},{}", random.normal(), random.normal(), "x".repeat(20))
    });
    let path = format!("models/{}/predict?keep=id", model.reference);
    let expected = server.post(&path, &file).expect(200)["predictions"].clone();
    assert!(
        list(&each(&expected, "id")).iter().enumerate().all(|(row, id)| *id == format!("r{row}"))
            && list(&expected).len() == rows
    );
    let chances: Vec<f64> = list(&expected).iter().map(|row| number(&row["probabilities"]["yes"])).collect();
    let accepting = |kind, body: &str| server.send("POST", &path, &[("accept", kind)], body);

    let stored = json!({"dataset": server.upload(&file)["id"]}).to_string();
    let lines = accepting("application/x-ndjson", &stored);
    assert!(
        lines
            .text()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .eq(list(&expected).iter().cloned())
    );
    assert_eq!(
        (lines.headers["linclass-model"].to_str().unwrap(), &lines.headers["content-length"]),
        (&*model.reference, &lines.bytes.len().into())
    );
    let table = accepting("application/json;q=0.5, text/csv", &file).text();
    assert!(table.starts_with("id,label,probability_no,probability_yes\nr0,"));
    assert_close(
        &table.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse().unwrap()).collect::<Vec<_>>(),
        &chances,
        0.0,
    );
    let arrow = accepting("application/vnd.apache.arrow.stream", &file).bytes;
    let batches = arrow_ipc::reader::StreamReader::try_new(&arrow[..], None).unwrap();
    assert_close(
        &batches
            .flat_map(|batch| batch.unwrap()["probability_yes"].as_primitive::<Float64Type>().values().to_vec())
            .collect::<Vec<_>>(),
        &chances,
        0.0,
    );

    accepting("text/csv", &(file + "last,1,oops,x\n")).problem(422, &[&format!("row {}", rows + 1), "`b`", "`oops`"]);
}

#[test]
fn users_text_stays_text_in_a_spreadsheet() {
    let server = Server::start();
    let model = server.train(two_classes(50, 1, 0.0).replace("yes", "=1+1"), json!({}));
    let rows =
        json!([{"a": 9, "b": 0, "@id": "-2+3", "label": -5}, {"a": -9, "b": 0, "@id": "a,\"b\"", "label": true}])
            .to_string();
    let table = server
        .send(
            "POST",
            &format!("models/{}/predict?keep=@id&keep=label&top_k=1", model.reference),
            &[("accept", "text/csv")],
            rows,
        )
        .text();
    let starts = [
        "\"'@id\",input_label,label,label_1,probability_1",
        "\"'-2+3\",-5,\"'=1+1\",\"'=1+1\",",
        "\"a,\"\"b\"\"\",true,no,no,",
    ];
    assert!(table.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{table}");
}
