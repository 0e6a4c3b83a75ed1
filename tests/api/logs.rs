//! The log of predictions, the labels that are joined to it, and the datasets that it becomes.

use serde_json::{Value, json};

use crate::backend::Backend;
use crate::server::{Model, Reply, Server, assert_close, each, eventually, list, merged, number, text, warning};
use crate::storage::{run, tamper};
use crate::tables::{csv, rewritten, two_classes};

fn set_log(server: &Server, settings: Value) -> Reply {
    server.send("PUT", "models/m/log", &[], settings.to_string())
}

/// A model `m` whose log has the key `id`.
fn logging(server: &Server) -> Model<'_> {
    let model = server.train(two_classes(1000, 1, 0.0), json!({"model": "m"}));
    set_log(server, json!({"key": "id"})).expect(200);
    model
}

fn live(rows: usize, seed: u64) -> String {
    rewritten(&two_classes(rows, seed, 1.0), "id,a,b,y", |row, cells| {
        format!("{},{}", 1000 * seed as usize + row, cells.join(","))
    })
}

fn status(server: &Server, fields: &[&str]) -> Value {
    let log = server.get("models/m/log").expect(200);
    fields.iter().map(|&field| log[field].clone()).collect()
}

fn feedback(server: &Server, rows: impl AsRef<[u8]>) -> Value {
    let receipt = server.post("models/m/feedback", rows).expect(200);
    json!([receipt["rows"], receipt["matched"], receipt["unmatched"]])
}

fn logged_rows(server: &Server, query: &str) -> Vec<Value> {
    let dataset = server.post(&format!("models/m/log/dataset?{query}"), "").expect(201);
    server.all(&format!("datasets/{}/rows", text(&dataset["id"])))
}

fn log_files(server: &Server) -> usize {
    server.files().iter().filter(|path| path.parent().unwrap().ends_with("logs")).count()
}

#[test]
fn actual_figures_are_those_of_an_evaluation_for_each_version() {
    let server = Server::start();
    let first = logging(&server);
    let second = server.train(two_classes(60, 5, -2.0), json!({"model": "m"}));
    let files = [live(400, 1), live(300, 2)];
    // Some labels come before their rows.
    assert_eq!(feedback(&server, &files[1]), json!([300, 0, 300]));
    first.predict_file(&files[0]);
    second.predict_file(&files[1]);
    second.predict_file(live(50, 3));
    let reversed: Vec<&str> = files[0].lines().take(1).chain(files[0].lines().rev().take(400)).collect();
    assert_eq!(feedback(&server, reversed.join("\n") + "\n99999,0,0,yes"), json!([401, 400, 1]));
    assert_eq!(status(&server, &["rows", "matched", "unmatched", "dropped"]), json!([750, 700, 1, 0]));

    let figures = |of: &Value| ["rows", "accuracy", "log_loss", "roc_auc", "precision"].map(|name| number(&of[name]));
    let report = server.get("models/m/monitor").expect(200);
    let [of_first, of_second] = [(&first, &files[0]), (&second, &files[1])]
        .map(|(model, file)| figures(&model.post("evaluate", file).expect(200)["metrics"]));
    assert_close(&figures(&report["actual"]), &of_second, 1e-6);
    assert_close(&figures(&report["versions"][1]["actual"]), &of_first, 1e-6);
    assert_eq!(
        list(&report["periods"]).iter().filter_map(|period| period["actual"]["rows"].as_u64()).sum::<u64>(),
        300
    );
    assert!(report["rows"] == 350 && server.get("models/m/monitor?actual=false").expect(200)["actual"].is_null());
}

#[test]
fn the_latest_label_and_the_latest_row_of_a_key_count() {
    let mut server = Server::start();
    let model = logging(&server);
    model.predict(
        json!([{"id": 7, "a": 1, "b": 1}, {"id": "007", "a": 2, "b": 2}, {"id": 9007199254740993_u64, "a": 3, "b": 3}]),
    );
    model.predict_file("id,a,b\n7.0,4,4\n");
    let tensors = json!([
        {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [5, 5]},
        {"name": "id", "datatype": "BYTES", "shape": [1], "data": ["v2"]},
    ]);
    server.post("/v2/models/m/infer", json!({"inputs": tensors}).to_string()).expect(200);
    assert!(
        warning(&model.post("predict", r#"[{"a": 6, "b": 6}]"#).expect(200), "no_log_key").unwrap().contains("`id`")
    );

    assert_eq!(
        feedback(&server, "id,y\n7,no\n007,yes\n007,no\n9007199254740992,no\n9007199254740993,yes\n"),
        json!([5, 4, 1])
    );
    let receipt = server
        .post(
            "models/m/feedback?key=order&target=truth&count=false",
            r#"[{"order": "7", "truth": "YES"}, {"order": "v2", "truth": "maybe"}, {"order": 8}]"#,
        )
        .expect(200);
    assert!(
        receipt["matched"].is_null()
            && each(&receipt["warnings"], "code") == json!(["rows_left_out", "unknown_labels"])
    );
    // Labels that were acknowledged outlive a crash.
    assert_eq!(status(&server, &["rows"]), json!([6]));
    server.restart(&[]);
    let rows = json!(logged_rows(&server, ""));
    assert_eq!((each(&rows, "a"), each(&rows, "y")), (json!([2, 3, 4, 5]), json!(["no", "yes", "yes", "maybe"])));
    let report = server.get("models/m/monitor").expect(200);
    assert!(report["actual"]["rows"] == 3 && warning(&report, "unknown_labels").unwrap().contains("`maybe`"));
    let all = json!(logged_rows(&server, "all=true&answers=true"));
    assert_eq!((each(&all, "a"), each(&all, "logged_version")), (json!([1, 2, 3, 4, 5, 6]), json!(vec![1; 6])));
    let again = server.model("m").predict(json!([{"a": 1, "b": 1}]));
    assert_close(&[number(&all[0]["logged_probability"])], &[number(&again[0]["probabilities"]["yes"])], 1e-9);
}

#[test]
fn logged_rows_of_every_type_score_as_they_did_and_combine_with_those_of_training() {
    let server = Server::start();
    let table = |rows: usize, seed: u64| {
        csv("id;price;city;shop;member;seen;note;look;channel;y", rows, seed, |random, row| {
            let (size, day, shop) = (random.normal(), 13 + random.below(15), random.below(300 * seed as usize));
            let price =
                if row % 9 == 0 { String::new() } else { format!("{:.2} €", 50.0 + 10.0 * size).replace('.', ",") };
            let [city, member, word] =
                [&["Oslo", "Århus", "=1+1", ""][..], &["yes", "no"], &["late", "fine"]].map(|words| random.pick(words));
            let (note, look) =
                (format!("the parcel {row} was {word} this time"), format!("[{size}, {}]", random.normal()));
            let label = random.label(size + f64::from(word == "late"));
            format!("K{seed}-{row};{price};{city};{shop:04};{member};{day}/03/2026 10:{day};{note};{look};web;{label}")
        })
    };
    let spec = json!({"model": "m", "exclude": ["id", "channel"], "types": {"shop": "category"}, "time_features": {"seen": ["weekday"]}});
    let model = server.train(table(1500, 1), spec.clone());
    assert_eq!(list(&model.card["inputs"]).len(), 7);
    set_log(&server, json!({"key": "id", "keep": ["channel", "city", "channel"]})).expect(200);
    let (file, served) = (table(400, 2), model.chances(table(400, 2)));
    assert_eq!(feedback(&server, &file), json!([400, 400, 0]));
    let dataset = server.post("models/m/log/dataset?name=live", "").expect(201);
    let named = json!({"dataset": dataset["id"]}).to_string();
    assert_close(&model.chances(&named), &served, 1e-6);
    assert_eq!(each(&model.post("evaluate?by=channel", &named).expect(200)["segments"], "value"), json!(["web"]));

    let parts = json!({"parts": [model.card["spec"]["dataset"], dataset["id"]], "key": "id"});
    let combined = server.post("datasets/combine", parts.to_string()).expect(201);
    let spec = merged(spec, json!({"dataset": combined["id"], "target": "y"}));
    assert_eq!(server.post("jobs?wait=60", spec.to_string()).expect(200)["model"], "m@2");
    let retrained = server.model("m@2").card;
    assert_eq!(
        (&retrained["rows"], each(&retrained["inputs"], "type")),
        (&json!(1900), each(&model.card["inputs"], "type"))
    );
}

#[test]
fn a_retrained_model_takes_the_requests_that_the_old_one_did() {
    let server = Server::start();
    let old = csv(";country;weight;lap;price;y", 600, 1, |random, row| {
        let (size, seconds) = (random.normal(), random.below(60));
        let price = format!("{:.2}", 5.0 + size).replace('.', ",");
        let lap = format!("{}:{seconds:02}", if row % 3 == 0 { "1:02" } else { "45" });
        format!("{row};US;2;{lap};{price};{}", random.label(size + seconds as f64 / 30.0 - 1.0))
    });
    let first = server.train(old, json!({"model": "m", "weight": "weight"}));
    set_log(&server, json!({"key": "ticket"})).expect(200);
    let rows = |rows: usize| {
        csv("ticket;lap;price;y", rows, 2, |random, row| {
            format!("{};45:{:02};4,{row};{}", row * row, row % 60, random.label(0.0))
        })
    };
    first.predict_file(rows(300));
    feedback(&server, rows(300));
    let live = server.post("models/m/log/dataset?answers=true", "").expect(201)["id"].clone();
    let both = server
        .post(
            "datasets/combine",
            json!({"parts": [first.card["spec"]["dataset"], live], "absent": "missing"}).to_string(),
        )
        .expect(201);
    let spec = json!({"dataset": both["id"], "target": "y", "model": "m"});
    server
        .post("jobs", merged(spec.clone(), json!({"weight": "weight"})).to_string())
        .problem(422, &["logged rows", "`keep`"]);
    assert_eq!(server.post("jobs?wait=60", spec.to_string()).expect(200)["model"], "m@2");

    let second = server.model("m@2");
    assert!(warning(&second.card, "not_logged_left_out").unwrap().contains("`country`"));
    let inputs = |model: &Model| {
        let export = model.get("export").expect(200);
        ["name", "reading"].map(|field| each(&export["model"]["features"]["inputs"], field))
    };
    assert_eq!(inputs(&second), inputs(&first));
    assert_eq!(inputs(&first)[1], json!([{"decimal": ",", "duration": "minutes_seconds"}, {"decimal": ","}]));
}

#[test]
fn rows_that_lack_a_later_versions_input_are_warned_of() {
    let server = Server::start();
    let first = server.train(two_classes(500, 1, 0.0), json!({"model": "m", "features": ["a"]}));
    let second = logging(&server);
    for (model, seed) in [(first, 1), (second, 2)] {
        model.predict_file(live(100, seed));
        feedback(&server, live(100, seed));
    }
    let dataset = server.post("models/m/log/dataset", "").expect(201);
    assert!(warning(&dataset, "partly_logged").unwrap().contains("`b`"));
    let compared = server
        .post("models/compare", json!({"models": ["m@1", "m@2"], "dataset": dataset["id"]}).to_string())
        .expect(200);
    assert_eq!([0, 1].map(|model| warning(&compared["models"][model], "partly_logged").is_some()), [false, true]);
}

#[test]
fn keys_that_are_spelt_in_another_way_are_shown() {
    let server = Server::start();
    let uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
    logging(&server).predict_file(format!("id,a,b\n{uuid},1,1\naB,1,1\n"));
    assert_eq!(feedback(&server, format!("id,y\n{},no\n", uuid.to_uppercase())), json!([1, 1, 0]));
    let receipt = server.post("models/m/feedback", "id,y\nAb,no\n").expect(200);
    assert!(warning(&receipt, "few_matched").unwrap().ends_with("`Ab`, and a logged one is `aB`"));
}

#[test]
fn sparse_rows_are_logged() {
    let server = Server::start();
    let file = csv("", 200, 1, |random, row| format!("{} {}:1 {}:0.5", row % 2, 1 + row % 2, 3 + random.below(50)));
    let model = server.train(file.trim_start(), json!({"model": "m", "target": "label"}));
    set_log(&server, json!({"key": "id"})).expect(200);
    let served = model.chances(file.trim_start());
    let dataset = server.post("models/m/log/dataset?all=true", "").expect(201);
    assert_close(&model.chances(json!({"dataset": dataset["id"]}).to_string()), &served, 1e-9);
}

#[test]
fn a_large_request_is_logged_whole_and_a_failed_one_not_at_all() {
    let server = Server::start();
    let (model, file) = (logging(&server), live(300_000, 1));
    model.post("predict", file.clone() + "1,wrong,1,no\n").expect(422);
    assert_eq!(model.post("predict?top_k=1", &file).status, 200);
    eventually(|| (status(&server, &["rows", "dropped"]) == json!([300_000, 0])).then_some(()));
    assert_eq!(feedback(&server, &file), json!([300_000, 300_000, 0]));
    assert_eq!(server.post("models/m/log/dataset", "").expect(201)["rows"], 300_000);
}

#[test]
fn rows_that_do_not_fit_the_buffer_are_answered_and_counted() {
    let server = Server::with(&["--log-buffer-bytes=0"]);
    assert_eq!(logging(&server).predict_file(live(20, 1)).len(), 20);
    assert_eq!(status(&server, &["rows", "dropped"]), json!([0, 20]));
    assert!(server.get("/metrics").text().contains("linclass_log_dropped_rows_total 20\n"));
}

#[cfg(unix)]
#[test]
fn a_stop_loses_no_row_and_small_files_are_merged_in_order() {
    let mut server = Server::start();
    let model = logging(&server);
    for turn in 0..45 {
        server.post("models/m/feedback?count=false", format!("id,y\n1000,label {turn}\n")).expect(200);
    }
    model.predict_file(live(10, 1));
    server.terminate();
    assert_eq!(log_files(&server), 46);
    server.restart(&[]);
    eventually(|| (log_files(&server) <= 21).then_some(()));
    assert_eq!(status(&server, &["rows", "matched"]), json!([10, 1]));
    assert_eq!(logged_rows(&server, "")[0]["y"], "label 44");
}

#[test]
fn a_shorter_retention_deletes_at_once() {
    let server = Server::start();
    logging(&server).predict_file(live(10, 1));
    assert_eq!((feedback(&server, live(10, 1)), log_files(&server)), (json!([10, 10, 0]), 2));
    assert_eq!(set_log(&server, json!({"key": "id", "days": 2})).expect(200)["rows"], 10);
    assert_eq!(set_log(&server, json!({"key": "id", "days": 1e-9})).expect(200)["bytes"], 0);
    assert_eq!(log_files(&server), 0);
    server.post("models/m/log/dataset?all=true", "").problem(409, &["no rows"]);
}

#[test]
fn old_files_expire_by_themselves() {
    let mut server = Server::embedded();
    logging(&server).predict_file(live(10, 1));
    feedback(&server, live(10, 1));
    server.kill();
    tamper(
        &server,
        "UPDATE log_files SET last_time = last_time - (CASE content WHEN 'labels' THEN 29 ELSE 31 END) * 86400000",
    );
    server.restart(&[]);
    eventually(|| (log_files(&server) == 1).then_some(()));
    assert_eq!(status(&server, &["rows", "matched", "unmatched"]), json!([0, 0, 10]));
}

#[test]
fn a_log_is_in_backups_and_goes_with_its_model() {
    let (server, backup, place) = (Server::start(), tempfile::tempdir().unwrap(), Backend::new());
    logging(&server).predict_file(live(100, 1));
    feedback(&server, live(60, 1));
    let everything = |server: &Server| {
        let monitor = server.get("models/m/monitor").expect(200);
        (server.get("models/m/log").expect(200), monitor["columns"].clone(), monitor["actual"].clone())
    };
    let before = everything(&server);
    run(&["backup"], backup.path(), &server.backend).unwrap();
    run(&["restore"], backup.path(), &place).unwrap();
    let restored = Server::on(place, &[]);
    assert_eq!(everything(&restored), before);

    server.delete("models/m/log").expect(204);
    restored.delete("models/m?all=true").expect(204);
    for server in [server, restored] {
        let model = server.train(two_classes(100, 1, 0.0), json!({"model": "m"}));
        assert_eq!(model.post("predict", "a,b\n1,2\n").expect(200)["warnings"], json!([]));
        server.get("models/m/log").problem(404, &["no log"]);
        assert_eq!(
            (log_files(&server), &set_log(&server, json!({"key": "other"})).expect(200)["rows"]),
            (0, &json!(0))
        );
    }
}

#[test]
fn mistakes_in_using_a_log_are_named() {
    let server = Server::start();
    set_log(&server, json!({"key": "id"})).problem(404, &["`m`"]);
    let model = server.train(two_classes(100, 1, 0.0), json!({"model": "m"}));
    server.post("models/m/feedback", "id,y\n1,no").problem(404, &["no log", "PUT"]);
    set_log(&server, json!({})).problem(422, &["key"]);
    set_log(&server, json!({"key": "y"})).problem(422, &["target"]);
    set_log(&server, json!({"key": "id", "days": 0})).problem(422, &["`days`"]);
    set_log(&server, json!({"key": "id", "day": 3})).problem(422, &["`days`"]);
    set_log(&server, json!({"key": "id"})).expect(200);
    set_log(&server, json!({"key": "other"})).problem(409, &["`id`", "delete"]);
    model.get("log").problem(422, &["all versions"]);
    server.post("models/m/feedback", "id,why\n1,no").problem(422, &["no column `y`"]);
    server.post("models/m/feedback", r#"[{"id": 1, "y": null}]"#).problem(422, &["no row has both"]);
    model.predict_file(live(5, 1));
    server.post("models/m/log/dataset", "").problem(409, &["5 logged rows", "all=true"]);
    server.post("models/m/log/dataset", r#"{"all": true}"#).problem(422, &["query"]);
    server.post("models/m/log/dataset?all=true&until=1h", "").problem(409, &["no rows"]);
}
