//! The README's first steps, and the documents that the service serves.

use serde_json::{Value, json};

use crate::server::{Server, each, linclass, number, warning};
use crate::tables::CHURN;

/// What the README has between `start` and the next single quote.
fn from_readme(start: &str) -> &'static str {
    include_str!("../../README.md").split_once(start).unwrap().1.split_once('\'').unwrap().0
}

#[test]
fn the_readme_trains_and_predicts() {
    let server = Server::start();
    let job = server
        .form("jobs?wait=60", &[("data", CHURN.as_bytes()), ("spec", from_readme("-F 'spec=").as_bytes())])
        .expect(200);
    assert_eq!((&job["status"], &job["model"], &job["error"]), (&json!("succeeded"), &json!("churn@1"), &Value::Null));
    let as_curl_sends_it = [("content-type", "application/x-www-form-urlencoded")];
    let reply = server.send("POST", "models/churn/predict", &as_curl_sends_it, from_readme("curl -d '")).expect(200);
    assert_eq!((&reply["model"], &reply["predictions"][0]["label"]), (&json!("churn@1"), &json!("yes")));
    // examples/make_churn.py gives this customer the log-odds −1.6 + 1 − 0.12 + 1.2 + 1.4.
    assert!(
        (number(&reply["predictions"][0]["probabilities"]["yes"]) - crate::tables::sigmoid(1.88)).abs() < 0.05,
        "{reply}"
    );

    let card = server.model("churn").card;
    assert_eq!(each(&card["inputs"], "type"), json!(["number", "category", "category", "number", "number", "boolean"]));
    assert!(warning(&card, "id_left_out").unwrap().contains("customer_id") && card["fit"]["converged"] == true);
}

#[test]
fn openapi_yaml_is_up_to_date_and_served() {
    let (committed, server) = (include_str!("../../openapi.yaml"), Server::start());
    assert!(
        linclass().arg("openapi").output().unwrap().stdout == committed.as_bytes(),
        "run `cargo run -- openapi > openapi.yaml`"
    );
    assert_eq!(server.get("/openapi.yaml").text(), committed);
}

#[test]
fn the_docs_need_no_other_host() {
    let server = Server::start();
    let (page, settings) = (server.get("/docs/").text(), server.get("/docs/swagger-initializer.js").text());
    assert!(
        page.contains("swagger-ui-bundle.js")
            && !page.contains("http")
            && server.get("/docs/swagger-ui-bundle.js").status == 200
    );
    assert!(settings.contains("/openapi.yaml") && settings.contains(r#""validatorUrl": "none""#), "{settings}");
}

#[test]
fn wrong_routes_and_parameters_are_problems() {
    let server = Server::start();
    assert_eq!(server.get("nothing").problem(404, &["/api/v1/nothing"]), "not_found");
    server.send("PUT", "jobs", &[], "").problem(405, &["PUT"]);
    server.get("jobs/%ff").problem(400, &["UTF-8"]);
    server.get("jobs?limt=3").problem(422, &["`limt`", "`limit`"]);
    server.get("jobs?limit=many").problem(422, &["`limit`", "`many`"]);
    server.get("jobs/x?wait=NaN").problem(422, &["`wait`"]);
    server.send("POST", "datasets", &[("content-type", "multipart/form-data")], "a,b").problem(400, &["boundary"]);
    server.form("datasets", &[("file", b"a,b\n1,2")]).problem(400, &["`file`", "`data`"]);
    assert_eq!(server.get("/health/ready").expect(200), json!({"ready": true}));
}
