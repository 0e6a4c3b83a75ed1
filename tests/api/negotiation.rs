//! `Content-Encoding` and `Accept`, as RFC 9110 has them, and the form of errors under `/v2`.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use serde_json::json;

use crate::server::{FORM, Reply, Server, form, text};
use crate::tables::two_classes;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn post_encoded(server: &Server, path: &str, coding: &str, body: &[u8]) -> Reply {
    server.send("POST", path, &[("content-encoding", coding)], body)
}

const TENSOR: &str = r#"{"id": "1", "inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [1, 2]}]}"#;

#[test]
fn an_encoded_body_is_answered_as_the_plain_one_is() {
    let server = Server::start();
    let file = two_classes(200, 1, 0.0);
    server.train(&file, json!({"model": "m"}));
    let comparison = json!({"models": ["m", "m@1"], "dataset": server.upload(&file)["id"]}).to_string();
    let requests = [
        ("models/m/predict", r#"{"rows": [{"a": 1, "b": 2}]}"#),
        ("models/m/predict", &file),
        ("models/m/evaluate", &file),
        ("models/compare", &comparison),
        ("/v2/models/m/infer", TENSOR),
    ];
    for (path, body) in requests {
        let expected = server.post(path, body).expect(200);
        let body = body.as_bytes();
        let (start, end) = body.split_at(10);
        let encodings = [
            ("identity", body.to_vec()),
            ("gzip", gzip(body)),
            ("GZip", gzip(body)),
            ("x-gzip", gzip(body)),
            ("gzip", [gzip(start), gzip(end)].concat()),
            ("deflate", deflate(body)),
            ("zstd", zstd(body)),
            ("deflate, gzip", gzip(&deflate(body))),
        ];
        for (coding, encoded) in encodings {
            assert_eq!(post_encoded(&server, path, coding, &encoded).expect(200), expected, "{path} in {coding}");
        }
    }
}

#[test]
fn every_route_that_changes_something_decodes_its_body() {
    let server = Server::start();
    let file = two_classes(200, 1, 0.0);
    let compressed = gzip(file.as_bytes());
    assert_eq!(server.upload(&compressed)["rows"], 200);
    assert_eq!(post_encoded(&server, "datasets", "gzip", &gzip(&compressed)).expect(201)["rows"], 200);
    let dataset = post_encoded(&server, "datasets", "gzip", &compressed).expect(201);
    let spec = json!({"dataset": dataset["id"], "target": "y", "model": "m"}).to_string();
    assert_eq!(post_encoded(&server, "jobs?wait=100", "gzip", &gzip(spec.as_bytes())).expect(200)["model"], "m@1");
    let exported = server.get("models/m/export").bytes;
    assert_eq!(post_encoded(&server, "models/import", "zstd", &zstd(&exported)).expect(201)["version"], 2);
    let headers = [("content-encoding", "deflate")];
    let alias = server.send("PUT", "models/m/aliases/production", &headers, deflate(br#"{"version": 2}"#));
    assert_eq!(alias.expect(200)["version"], 2);

    // This one is too large to stay in memory.
    let large = form(&[("data", format!("a,b\n{}", "1.25,word\n".repeat(1_000_000)).as_bytes())]);
    let reply = server.send("POST", "datasets", &[FORM, ("content-encoding", "gzip")], gzip(&large));
    assert_eq!(reply.expect(201)["rows"], 1_000_000);
}

#[test]
fn an_unknown_coding_is_a_415_and_a_broken_one_a_400() {
    let server = Server::start();
    let file = two_classes(200, 1, 0.0).into_bytes();
    for path in ["datasets", "jobs", "models/import", "models/m/predict", "models/m/evaluate", "models/compare"] {
        let refusal = post_encoded(&server, path, "compress", &file);
        assert_eq!(refusal.problem(415, &["compress"]), "unsupported_encoding");
        assert_eq!(refusal.headers["accept-encoding"], "gzip, deflate, zstd");
        for (coding, whole) in [("gzip", gzip(&file)), ("deflate", deflate(&file)), ("zstd", zstd(&file))] {
            post_encoded(&server, path, coding, &file).problem(400, &["decompressed"]);
            post_encoded(&server, path, coding, &whole[..whole.len() - 3]).problem(400, &["decompressed"]);
        }
    }
    post_encoded(&server, "datasets", "gzip, gzip, gzip", &gzip(&gzip(&gzip(&file)))).problem(415, &["2 codings"]);
    assert!(server.files().is_empty());
}

#[test]
fn the_limits_hold_for_what_a_body_decodes_to() {
    let mut server = Server::with(&["--max-file-bytes=100000"]);
    let rows = format!("a,b\n{}", "1,2\n".repeat(30_000));
    post_encoded(&server, "datasets", "gzip", &gzip(rows.as_bytes())).problem(413, &["--max-file-bytes"]);

    server.restart(&["--max-expansion=100"]);
    post_encoded(&server, "jobs", "zstd", &zstd(&vec![b' '; 17 << 20])).problem(413, &["for this route"]);
    // This grows several hundred times, to 300 MiB.
    let mebibyte = [two_classes(100, 1, 0.0).as_bytes(), &vec![b'\n'; 1 << 20]].concat();
    let bomb = zstd(&mebibyte).repeat(300);
    post_encoded(&server, "datasets", "zstd", &bomb).problem(413, &["--max-expansion"]);
    post_encoded(&server, "datasets", "zstd, zstd", &zstd(&bomb)).problem(413, &["--max-expansion"]);
    assert!(server.files().is_empty());
}

#[test]
fn a_coding_and_a_compressed_file_inside_it_share_one_limit_on_expansion() {
    let server = Server::with(&["--max-expansion=100"]);
    // The file grows about 20 times, to over 300 MiB, which alone is allowed. So is what the coding adds.
    let mebibyte = [two_classes(3000, 1, 0.0).as_bytes(), &vec![b'\n'; 1 << 20]].concat();
    let file = zstd(&mebibyte).repeat(300);
    assert!(file.len() * 100 > mebibyte.len() * 300);
    post_encoded(&server, "datasets", "zstd", &zstd(&file)).problem(413, &["--max-expansion"]);
}

#[test]
fn the_most_specific_range_gives_a_type_its_weight() {
    const JSON: &str = "application/json";
    const CSV: &str = "text/csv; charset=utf-8";
    let server = Server::start();
    server.train(two_classes(50, 1, 0.0), json!({"model": "m"}));
    let cases: [(&[&str], &str); 14] = [
        (&[], JSON),
        (&["*/*"], JSON),
        (&["text/*"], CSV),
        (&["TEXT/CSV"], CSV),
        (&["text/csv; charset=utf-8"], CSV),
        (&["text/csv;q=0.1, */*"], JSON),
        (&["text/csv;Q=0.1, application/json;q=0.2"], JSON),
        (&["text/csv, */*"], CSV),
        (&["text/*, application/*;q=0.5"], CSV),
        (&["text/*, text/csv;q=0"], JSON),
        (&["application/json;q=0, */*"], "application/x-ndjson"),
        (&["application/json;q=0.5", "text/csv"], CSV),
        (&["nonsense, text/csv"], CSV),
        (&["application/xml"], JSON),
    ];
    for (values, expected) in cases {
        let headers: Vec<_> = values.iter().map(|&value| ("accept", value)).collect();
        let reply = server.send("POST", "models/m/predict", &headers, "a,b\n1,2\n");
        assert_eq!((reply.status, reply.headers["content-type"].to_str().unwrap()), (200, expected), "{values:?}");
    }
}

#[test]
fn templates_are_a_picture_when_that_is_most_wanted() {
    let server = Server::start();
    let row = |class: usize| json!({"pixels": [class, 1 - class, 0, 1], "y": class});
    let rows: Vec<_> = (0..40).map(|index| row(index % 2)).collect();
    server.train(json!(rows).to_string(), json!({"model": "m", "image_shape": [2, 2]}));
    let cases = [
        ("image/*", "image/png"),
        ("image/webp, image/png, */*;q=0.8", "image/png"),
        ("image/png;q=0.1, application/json", "application/json"),
        ("image/png;q=0", "application/json"),
    ];
    for (accept, expected) in cases {
        let reply = server.send("GET", "models/m/templates", &[("accept", accept)], "");
        assert_eq!((reply.status, reply.headers["content-type"].to_str().unwrap()), (200, expected), "{accept}");
        assert_eq!(reply.headers["vary"], "accept");
    }
}

#[test]
fn every_error_under_v2_has_the_protocols_form() {
    let mut server = Server::with(&["--api-key=secret"]);
    let key = ("x-api-key", "secret");
    let check = |reply: Reply, status, phrase: &str| {
        let body = reply.expect(status);
        assert!(text(&body["error"]).contains(phrase) && body.as_object().unwrap().len() == 1, "{body}");
        assert_eq!(reply.headers["content-type"], "application/json");
        reply.headers
    };
    assert_eq!(check(server.get("/v2"), 401, "API key")["www-authenticate"], "Bearer");
    check(server.send("GET", "/v2/models/m/config", &[key], ""), 404, "no route");
    check(server.send("GET", "/v2/models/%FF", &[key], ""), 400, "UTF-8");
    assert_eq!(check(server.send("GET", "/v2/models/m/infer", &[key], ""), 405, "GET")["allow"], "POST");
    check(server.send("POST", "/v2/models/m/infer", &[key, ("content-encoding", "br")], "x"), 415, "br");
    server.send("GET", "/v2x", &[key], "").problem(404, &["no route"]);

    server.restart(&["--max-connections=1"]);
    let _idle = std::net::TcpStream::connect(&server.url["http://".len()..]).unwrap();
    check(server.get("/v2/models/m"), 503, "--max-connections");
}
