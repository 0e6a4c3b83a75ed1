//! Keys, scopes, and the guard against other origins.

use serde_json::json;

use crate::server::Server;
use crate::tables::two_classes;

/// Every operation in openapi.yaml, with its parameters filled in.
fn operations() -> Vec<(String, String)> {
    let (mut found, mut path) = (Vec::new(), String::new());
    for line in include_str!("../../openapi.yaml").lines() {
        match line.strip_prefix("  ").and_then(|line| line.strip_suffix(':')) {
            Some(route) if route.starts_with('/') => path = route.replace(['{', '}'], ""),
            Some(method @ ("  get" | "  post" | "  put" | "  delete")) => {
                found.push((method.trim().to_uppercase(), path.clone()))
            }
            _ => {}
        }
    }
    assert!(found.len() > 30);
    found
}

#[test]
fn each_route_needs_its_scope() {
    let server = Server::with(&["--api-key=predict:p,read:r,w"]);
    for (method, path) in operations() {
        let needed = match () {
            () if path.contains("/health/") => 0,
            () if path.starts_with("/v2") || path.ends_with("/predict") => 1,
            () if method == "GET" || ["/evaluate", "/compare", "/drift"].iter().any(|end| path.ends_with(end)) => 2,
            () => 3,
        };
        for (scope, key) in [(0, ""), (0, "Bearer wrong"), (1, "Bearer p"), (2, "Bearer r"), (3, "Bearer w")] {
            let status = server.send(&method, &path, &[("authorization", key)], "").status;
            let refusal = (scope < needed).then_some(if scope == 0 { 401 } else { 403 });
            assert_eq!(
                Some(status).filter(|status| [401, 403].contains(status)),
                refusal,
                "{method} {path} with {key:?}"
            );
        }
    }
}

#[test]
fn a_key_for_predictions_cannot_read_a_dataset_through_them() {
    let mut server = Server::start();
    let body = json!({"dataset": server.train(two_classes(50, 1, 0.0), json!({"model": "m"})).card["spec"]["dataset"]})
        .to_string();
    server.restart(&["--api-key=predict:p", "--api-key=read:r"]);
    server.send("POST", "models/m/predict?keep=y", &[("x-api-key", "p")], &body).problem(403, &["`read`"]);
    server.send("POST", "models/m/predict?keep=y", &[("x-api-key", "r")], &body).expect(200);
}

#[test]
fn without_a_key_other_origins_and_host_names_are_refused() {
    let mut server = Server::start();
    server.send("POST", "datasets", &[("origin", "https://elsewhere.example")], "a,b\n1,2").problem(403, &["origins"]);
    server.send("GET", "datasets", &[("host", "rebound.example:8080")], "").problem(403, &["localhost"]);
    server.send("POST", "datasets", &[("origin", &server.url)], "a,b\n1,2").expect(201);
    server.send("GET", "datasets", &[("host", "[::1]:8080")], "").expect(200);
    server.restart(&["--allow-anonymous"]);
    server.send("GET", "datasets", &[("host", "linclass.internal")], "").expect(200);
    server.send("GET", "datasets", &[("origin", "null")], "").problem(403, &["origins"]);
    let by_browser = [("host", "linclass.internal"), ("accept-language", "en")];
    server.send("GET", "datasets", &by_browser, "").problem(403, &["--allowed-hosts"]);
    server.restart(&["--allowed-hosts=LinClass.internal"]);
    server.send("GET", "datasets", &by_browser, "").expect(200);
}

#[test]
fn keys_come_from_a_file_too_and_are_never_logged() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flag = format!("--api-key-file={}", file.path().display());
    std::fs::write(&file, "\u{feff}# The shop\r\nread:filed-secret \r\n\r\n").unwrap();
    let server = Server::with(&[&flag, "--api-key=flagged-secret"]);
    server.send("GET", "jobs", &[("x-api-key", "filed-secret")], "").expect(200);
    server.send("POST", "jobs", &[("x-api-key", "filed-secret")], "").expect(403);
    server.send("GET", "jobs?key=flagged-secret", &[("x-api-key", "# The shop")], "").expect(401);
    server.send("DELETE", "models/last@1", &[("authorization", "Bearer flagged-secret")], "").expect(404);
    assert!(!server.log_with("last@1").contains("secret"));
    std::fs::write(&file, "# None yet\n").unwrap();
    assert!(server.refusal(&[&flag]).contains("no key"));
}

#[test]
fn it_does_not_listen_beyond_loopback_without_a_key() {
    assert!(Server::start().refusal(&["--listen=0.0.0.0:0"]).contains("--api-key"));
}
