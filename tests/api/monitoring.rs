//! `/monitor`: the counts of live traffic.

use serde_json::{Value, json};

use crate::drift::{column, drifted_columns};
use crate::server::{Server, assert_close, each, eventually, list, number, numbers, warning};
use crate::storage::tamper;
use crate::tables::{csv, two_classes};

fn moved(rows: usize, by: f64) -> String {
    csv("a,b", rows, 9, |random, _| format!("{},{}", random.normal() + by, random.normal()))
}

fn figures(report: &Value) -> [f64; 4] {
    [&report["effect"], &report["expected"]["accuracy"], &column(report, "a")["psi"], &column(report, "b")["psi"]]
        .map(number)
}

#[test]
fn it_reports_on_every_row_that_was_answered_and_on_no_other() {
    let server = Server::start();
    let model = server.train(two_classes(2000, 1, 0.0), json!({"model": "m"}));
    let unused = model.get("monitor").expect(200);
    assert!(unused["rows"] == 0 && unused["drifted"] == false && unused["periods"] == json!([]), "{unused}");

    let rows = moved(300, 1.0);
    let lines: Vec<Vec<f64>> =
        rows.lines().skip(1).map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect()).collect();
    lines[..100].iter().for_each(|row| drop(model.predict(json!([{"a": row[0], "b": row[1]}]))));
    let tensor = json!({"name": "x", "datatype": "FP64", "shape": [100, 2], "data": lines[100..200]});
    server.post("/v2/models/m/infer", json!({"inputs": [tensor]}).to_string()).expect(200);
    model.predict_file(format!("a,b\n{}", rows.lines().skip(201).collect::<Vec<_>>().join("\n")));

    model.post("predict", moved(5000, 0.0) + "wrong,1\n").expect(422);
    model.post("predict?monitor=false", moved(50, 0.0)).expect(200);
    model.post("evaluate", two_classes(50, 2, 0.0)).expect(200);
    let direct = model.post("drift", &rows).expect(200);

    let report = model.get("monitor").expect(200);
    assert_eq!((&report["rows"], drifted_columns(&report), &report["actual"]), (&json!(300), vec!["a"], &Value::Null));
    assert_close(&figures(&report), &figures(&direct), 1e-9);
    for (query, period) in [("monitor", "hour"), ("monitor?period=day", "day"), ("monitor?since=30d", "day")] {
        let report = model.get(query).expect(200);
        assert!(report["period"] == period && numbers(&each(&report["periods"], "rows")).iter().sum::<f64>() == 300.0);
    }
    assert_eq!(model.get("monitor?since=2020-01-01&until=2020-01-02T00:00:00+01:00").expect(200)["rows"], 0);
    model.get("monitor?since=lately").problem(422, &["`since`", "7d"]);
    model.get("monitor?since=1h&until=2h").problem(422, &["before"]);

    let metrics = server.get("/metrics").text();
    for series in ["rows{#} 300", "drifted{#} 1"] {
        let series = series.replace('#', r#"model="m",version="1",period="day""#);
        assert!(metrics.contains(&format!("linclass_model_{series}")), "{metrics}");
    }
}

#[test]
fn a_sample_of_heavy_traffic_stands_for_all_of_it() {
    let server = Server::start();
    let model = server.train(two_classes(2000, 1, 0.0), json!({}));
    // The rows that come last are the least often measured.
    let rows = moved(200_000, 0.0) + moved(200_000, 2.0).split_once('\n').unwrap().1;
    assert_eq!(model.post("predict?top_k=1", &rows).status, 200);
    let (report, direct) = (model.get("monitor").expect(200), model.post("drift", &rows).expect(200));
    assert_eq!(report["rows"], 400_000);
    assert_close(&figures(&report), &figures(&direct), 0.1);
}

#[test]
fn each_version_has_its_own_counts_which_go_with_it() {
    let server = Server::start();
    for (rows, by) in [(100, 3.0), (40, 0.0)] {
        server.train(two_classes(500, 1, 0.0), json!({"model": "m"})).predict_file(moved(rows, by));
    }
    let report = server.get("models/m/monitor").expect(200);
    assert_eq!((&report["model"], &report["rows"]), (&json!("m@2"), &json!(40)));
    let brief = |version: &Value| json!([version["version"], version["rows"], version["drifted_columns"]]);
    assert_eq!(
        Vec::from_iter(list(&report["versions"]).iter().map(brief)),
        [json!([2, 40, []]), json!([1, 100, ["a"]])]
    );
    server.post("models/m@1/predict", moved(5, 0.0)).expect(200);
    server.delete("models/m@1").expect(204);
    assert_eq!(each(&server.get("models/m/monitor").expect(200)["versions"], "version"), json!([2]));
}

#[cfg(unix)]
#[test]
fn counts_survive_a_restart_and_can_be_turned_off() {
    let mut server = Server::start();
    server.train(two_classes(500, 1, 0.0), json!({"model": "m"})).predict_file(moved(70, 0.0));
    server.terminate();
    server.restart(&["--monitor-days=0"]);
    server.post("models/m/predict", moved(5, 0.0)).expect(200);
    let report = server.get("models/m/monitor").expect(200);
    assert!(report["rows"] == 70 && warning(&report, "monitoring_off").is_some(), "{report}");
}

#[test]
fn counts_hold_no_text_and_expire() {
    let mut server = Server::embedded();
    let file = csv("note,city,y", 300, 1, |random, row| {
        format!("some words about number {row},{},{}", random.pick(&["Oslo", "Rome"]), random.label(0.0))
    });
    server.train(file, json!({"model": "m"})).predict(json!([{"note": "PRIVATE words", "city": "PRIVATE"}]));
    let rows =
        |server: &Server, query: &str| server.get(&format!("models/m/monitor?{query}")).expect(200)["rows"].clone();
    assert_eq!(rows(&server, ""), 1);
    server.kill();
    let database = ["linclass.db", "linclass.db-wal"].map(|name| server.backend.folder.path().join(name));
    for file in server.files().iter().chain(&database) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).to_uppercase().contains("PRIVATE"));
    }

    tamper(&server, "UPDATE traffic SET start = start - 20 * 86400000");
    server.restart(&[]);
    eventually(|| (rows(&server, "since=30d&period=hour") == 0).then_some(()));
    assert_eq!(rows(&server, "since=30d"), 1);
    server.restart(&["--monitor-days=10"]);
    eventually(|| (rows(&server, "since=30d") == 0).then_some(()));
}
