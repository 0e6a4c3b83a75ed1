//! Metrics, request ids and the log.

use serde_json::{Value, json};

use crate::backend::Backend;
use crate::jobs::endless;
use crate::server::{Server, linclass, text};
use crate::tables::two_classes;

#[track_caller]
fn sample(metrics: &str, series: &str) -> f64 {
    let value =
        metrics.lines().find_map(|line| line.strip_prefix("linclass_")?.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
}

#[test]
fn metrics_count_requests_jobs_and_the_cache_under_bounded_labels() {
    let mut server = Server::on(Backend::embedded(), &[]);
    let dataset =
        server.train(two_classes(2000, 1, 0.0), json!({"model": "users-name"})).card["spec"]["dataset"].clone();
    server.restart(&["--workers=1"]);
    (0..3).for_each(|_| drop(server.post("models/users-name/predict", "a,b\n1,2").expect(200)));
    server.get("/users-path").expect(404);
    server.post("jobs?wait=60", json!({"dataset": dataset, "target": "y"}).to_string()).expect(200);
    let jobs = [(); 4].map(|()| server.post("jobs", endless(&dataset)).expect(202)["id"].clone());
    server.job_when(&jobs[0], |job| job["status"] == "running");
    server.post(&format!("jobs/{}/cancel", text(&jobs[3])), "").expect(200);

    let (metrics, predict) = (server.get("/metrics").text(), r#"method="POST",route="/api/v1/models/{ref}/predict"}"#);
    let expected = [
        (&*format!(r#"http_requests_total{{status="200",{predict}"#), 3.0),
        (&*format!("http_request_duration_seconds_count{{{predict}"), 3.0),
        (r#"http_requests_total{status="404",method="GET",route="none"}"#, 1.0),
        (r#"jobs_ended_total{status="succeeded"}"#, 1.0),
        (r#"jobs_ended_total{status="cancelled"}"#, 1.0),
        (r#"jobs_ended_total{status="failed"}"#, 0.0),
        ("jobs_queued", 2.0),
        ("jobs_running", 1.0),
        ("model_cache_misses_total", 1.0),
        ("model_cache_hits_total", 2.0),
    ];
    expected.into_iter().for_each(|(series, value)| assert_eq!(sample(&metrics, series), value, "{series}"));
    assert!(
        metrics.lines().all(|line| !line.contains("users-") || line.starts_with("linclass_model_"))
            && metrics.ends_with("# EOF\n")
    );
}

#[test]
fn each_request_has_an_id_and_the_log_holds_no_row_data() {
    let server = Server::with(&["--log-format=json"]);
    let file = two_classes(100, 1, 0.0).replace("yes", "PRIVATE").replace("a,b", "PRIVATE,b");
    let model = server.train(&file, json!({"model": "m"}));
    model.post("predict?keep=PRIVATE", "PRIVATE,b\nPRIVATE,1").problem(422, &["PRIVATE"]);
    server.job(&file, json!({"target": "y", "loss": "square", "solver": "gd", "learning_rate": 50})).expect(200);
    let own = server.send("POST", "models/m/predict", &[("x-request-id", "mine-1")], &file);
    let unfit = server.send("GET", "models/none", &[("x-request-id", "a \"b")], "");
    let made_up = unfit.headers["x-request-id"].to_str().unwrap();
    assert!(own.headers["x-request-id"] == "mine-1" && made_up.len() == 16);

    server.log_with("diverged");
    let log = server.log_with(made_up);
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = |id: &str| lines.iter().find(|line| line["request_id"] == id).unwrap();
    assert_eq!([&line("mine-1")["path"], &line("mine-1")["status"]], [&json!("/api/v1/models/m/predict"), &json!(200)]);
    assert_eq!(line(made_up)["code"], "not_found");
    assert!(!log.contains("PRIVATE"), "{log}");
}

#[test]
fn readiness_tests_the_store() {
    let server = Server::embedded();
    let is_healthy =
        || linclass().args(["health", "--listen", &server.url["http://".len()..]]).output().unwrap().status.success();
    assert!(is_healthy());
    std::fs::remove_dir_all(server.backend.folder.path()).unwrap();
    assert_eq!(server.get("/health/ready").problem(503, &["stored files"]), "unavailable");
    assert!(!is_healthy() && server.get("/health/live").status == 200);
}
