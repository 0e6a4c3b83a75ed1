//! The life of a job.

use serde_json::{Value, json};

use crate::server::{Server, each, list, merged, text};
use crate::tables::two_classes;

/// A spec that runs until it is stopped.
pub fn endless(dataset: &Value) -> String {
    json!({"dataset": dataset, "target": "y", "model": "m", "solver": "sgd", "batch_size": 1, "epochs": 10_000_000, "validation": {"method": "none"}}).to_string()
}

#[test]
fn a_job_is_queued_then_runs_and_can_be_cancelled_at_either_stage() {
    let server = Server::with(&["--workers=1"]);
    let dataset = server.upload(two_classes(2000, 1, 0.0))["id"].clone();
    let [first, second] = [(); 2].map(|()| server.post("jobs", endless(&dataset)).expect(202)["id"].clone());
    let running = server.job_when(&first, |job| job["progress"]["iteration"].as_u64() > Some(0));
    assert!(
        running["status"] == "running"
            && running["progress"]["stage"] == "fitting"
            && running["progress"]["cost"].is_f64()
    );
    assert_eq!(each(&server.get("jobs").expect(200)["items"], "status"), json!(["queued", "running"]));
    assert_eq!(each(&server.get("jobs?status=queued").expect(200)["items"], "id"), json!([second]));
    server.delete(&format!("datasets/{}", text(&dataset))).problem(409, &["job"]);

    for id in [&second, &first, &first] {
        assert_eq!(server.post(&format!("jobs/{}/cancel", text(id)), "").expect(200)["status"], "cancelled");
    }
    // The only worker is free again.
    let next =
        server.post("jobs?wait=60", json!({"dataset": dataset, "target": "y", "model": "m"}).to_string()).expect(200);
    assert_eq!(next["model"], "m@1");
    server.post(&format!("jobs/{}/cancel", text(&next["id"])), "").problem(409, &["succeeded"]);
    server.delete(&format!("datasets/{}", text(&dataset))).expect(204);
}

#[test]
fn a_short_job_does_not_wait_for_a_long_one() {
    let server = Server::start();
    let dataset = server.upload(two_classes(2000, 1, 0.0))["id"].clone();
    let long = server.post("jobs?wait=0.05", endless(&dataset)).expect(202);
    server.train(two_classes(200, 1, 0.0), json!({}));
    server.job_when(&long["id"], |job| job["status"] == "running");
}

#[test]
fn events_report_progress_and_then_the_end() {
    let server = Server::start();
    let dataset = server.upload(two_classes(2000, 1, 0.0))["id"].clone();
    let id = server.post("jobs", endless(&dataset)).expect(202)["id"].clone();
    let mut stream = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent()
        .get(format!("{}/api/v1/jobs/{}/events", server.url, text(&id)))
        .call()
        .unwrap();
    assert_eq!(stream.headers()["content-type"], "text/event-stream");
    let (mut names, mut jobs) = (Vec::new(), Vec::<Value>::new());
    for line in std::io::BufRead::lines(std::io::BufReader::new(stream.body_mut().as_reader())).map(Result::unwrap) {
        names.extend(line.strip_prefix("event: ").map(str::to_owned));
        jobs.extend(line.strip_prefix("data: ").map(|job| serde_json::from_str(job).unwrap()));
        if jobs.iter().filter(|job| job["progress"]["cost"].is_f64()).count() >= 2 {
            server.post(&format!("jobs/{}/cancel", text(&id)), "").expect(200);
        }
    }
    assert!(
        names.pop().unwrap() == "done"
            && names.iter().all(|name| name == "progress")
            && jobs.pop().unwrap()["status"] == "cancelled"
    );
    assert!(jobs.is_sorted_by_key(|job| job["progress"]["iteration"].as_u64()));
    server.get("jobs/none/events").problem(404, &["none"]);
}

#[test]
fn a_failed_job_holds_a_problem_and_stores_no_model() {
    let server = Server::start();
    let job = server
        .job(two_classes(200, 1, 0.0), json!({"target": "y", "loss": "square", "solver": "gd", "learning_rate": 50}))
        .expect(200);
    assert!(
        job["status"] == "failed"
            && job["model"].is_null()
            && job["error"]["code"] == "diverged"
            && job["error"]["status"] == 422,
        "{job}"
    );
    assert!(
        text(&job["error"]["detail"]).contains("learning_rate")
            && list(&server.get("models").expect(200)["items"]).is_empty()
    );
}

#[test]
fn a_spec_that_makes_no_sense_is_refused_and_leaves_nothing() {
    let (server, file) = (Server::start(), two_classes(50, 1, 0.0));
    let refusals: [(Value, &[&str]); 30] = [
        (json!({"strenght": 1}), &["`strenght`", "`strength`"]),
        (json!({"validation": {"fold": 3}}), &["`validation.fold`", "`folds`"]),
        (json!({"target": "yy"}), &["`target`", "`yy`", "`y`"]),
        (json!({"target": 3}), &["`target`", "string"]),
        (json!({"features": ["a", "c"]}), &["`features`", "`c`"]),
        (json!({"features": ["a", "y"]}), &["`features`", "target"]),
        (json!({"exclude": ["a", "b"]}), &["no column is left"]),
        (json!({"types": {"a": "sparse"}}), &["`types`", "`a`"]),
        (json!({"model": "../up"}), &["`model`"]),
        (json!({"dataset": "x"}), &["`dataset`", "`data`"]),
        (json!({"strength": -1}), &["`strength`", "at least 0"]),
        (json!({"strength": "strong"}), &["`strength`", "auto"]),
        (json!({"strength": []}), &["`strength`"]),
        (json!({"l1_ratio": 2}), &["`l1_ratio`", "at most 1"]),
        (json!({"loss": "hing"}), &["`loss`", "`hinge`"]),
        (json!({"margin": 2}), &["`margin`"]),
        (json!({"tolerance": 0}), &["`tolerance`"]),
        (json!({"learning_rate": 0.1}), &["`learning_rate`", "`solver`"]),
        (json!({"cutout": 2}), &["`cutout`", "`image_shape`"]),
        (json!({"image_shape": [3, 3]}), &["`image_shape`", "9"]),
        (json!({"dropout": 0.2, "solver": "gd"}), &["`dropout`", "`sgd`"]),
        (json!({"dropout": 1}), &["`dropout`", "below 1"]),
        (json!({"weight": "a"}), &["`weight`", "row"]),
        (json!({"class_weight": {"maybe": 2}}), &["`class_weight`", "`maybe`"]),
        (json!({"positive": "maybe"}), &["`positive`", "`yes`"]),
        (json!({"warm_start": "none@1"}), &["`warm_start`"]),
        (json!({"strength": [1, 2], "validation": {"method": "none"}}), &["`strength`", "validation"]),
        (json!({"validation": {"method": "time"}}), &["`validation.column`"]),
        (json!({"decision": {"threshold": 0.2, "min_recall": 0.5}}), &["`threshold`", "`min_recall`"]),
        (json!({"crosses": [["a", "y"]]}), &["`crosses`", "`y`"]),
    ];
    for (spec, phrases) in refusals {
        server.job(&file, merged(json!({"target": "y"}), spec)).problem(422, phrases);
    }
    server.post("jobs", "{").problem(400, &["line 1"]);
    server.post("jobs", r#"{"dataset": "x"}"#).problem(422, &["`target`"]);
    server.post("jobs", r#"{"dataset": "x", "target": "y"}"#).problem(422, &["`dataset`"]);
    assert!(
        server.files().is_empty()
            && ["jobs", "datasets"].iter().all(|route| list(&server.get(route).expect(200)["items"]).is_empty())
    );
}
