//! What is refused so that the rest can be served: too much at once, too slow, too large and too long.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use crate::jobs::endless;
use crate::server::{FORM, Reply, Server, eventually, text};
use crate::tables::two_classes;

/// A connection on which this much has been sent.
pub fn begin(server: &Server, sent: &str) -> TcpStream {
    let mut connection = TcpStream::connect(&server.url["http://".len()..]).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    connection.write_all(sent.as_bytes()).unwrap();
    connection
}

pub fn head(path: &str, length: u64) -> String {
    format!("POST /api/v1/{path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

pub fn rest(mut connection: TcpStream) -> String {
    let mut reply = String::new();
    connection.read_to_string(&mut reply).unwrap();
    reply
}

#[track_caller]
fn assert_retry(reply: &Reply, status: u16, flag: &str) {
    reply.problem(status, &[flag]);
    assert!(reply.headers["retry-after"].to_str().unwrap().parse::<u32>().is_ok());
}

#[test]
fn the_queue_is_bounded() {
    let (server, file) = (Server::with(&["--workers=0", "--max-queued-jobs=2"]), two_classes(50, 1, 0.0));
    let spec = endless(&server.upload(&file)["id"]);
    let jobs = [(); 2].map(|()| server.post("jobs", &spec).expect(202));
    assert_retry(&server.post("jobs", &spec), 429, "--max-queued-jobs");
    assert_retry(&server.job(&file, json!({"target": "y"})), 429, "--max-queued-jobs");
    assert_eq!(server.files().len(), 1);
    server.post(&format!("jobs/{}/cancel", text(&jobs[0]["id"])), "").expect(200);
    server.post("jobs", &spec).expect(202);
}

#[test]
fn uploads_are_bounded_while_small_predictions_go_on() {
    let server = Server::with(&["--max-uploads=1"]);
    let model = server.train(two_classes(50, 1, 0.0), json!({}));
    let mut slow = begin(&server, &(head("datasets", 8) + "a,b\n"));
    eventually(|| server.get("/metrics").text().contains("linclass_uploads_active 1").then_some(()));
    assert_retry(&server.post("datasets", "a,b\n1,2"), 429, "--max-uploads");
    assert_retry(&model.post("predict", format!("a,b\n{}", "1,2\n".repeat(2 << 20))), 429, "--max-uploads");
    model.predict_file("a,b\n1,2");
    slow.write_all(b"1,2\n").unwrap();
    assert!(rest(slow).starts_with("HTTP/1.1 201"));
    server.upload("a,b\n1,2");
}

#[test]
fn connections_are_bounded() {
    let server = Server::with(&["--max-connections=2"]);
    let idle = [(); 2].map(|()| begin(&server, ""));
    assert_retry(&server.get("jobs"), 503, "--max-connections");
    drop(idle);
    eventually(|| (server.get("jobs").status == 200).then_some(()));
}

#[test]
fn slow_clients_are_dropped() {
    let server = Server::with(&["--client-timeout-seconds=1"]);
    let (silent, headless) = (begin(&server, ""), begin(&server, "GET /health/live HTTP/1.1\r\nho"));
    let (stalled, trickling) = (begin(&server, &(head("jobs", 100) + "{")), begin(&server, &head("datasets", 1 << 20)));
    let mut trickle = trickling.try_clone().unwrap();
    std::thread::spawn(move || {
        while trickle.write_all(b"a").is_ok() {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    assert_eq!([silent, headless].map(rest), ["", ""]);
    assert!(
        [stalled, trickling]
            .map(rest)
            .iter()
            .all(|reply| reply.starts_with("HTTP/1.1 408") && reply.contains("request_timeout"))
    );
}

#[test]
fn a_client_that_does_not_take_its_reply_is_dropped() {
    let server = Server::with(&["--client-timeout-seconds=1", "--max-connections=1"]);
    let spec = json!({"target": "y", "model": "m"}).to_string();
    let job = crate::server::form(&[("spec", spec.as_bytes()), ("data", two_classes(50, 1, 0.0).as_bytes())]);
    server.send("POST", "jobs?wait=60", &[FORM, ("connection", "close")], job).expect(200);
    let rows = format!("a,b\n{}", "1,2\n".repeat(500_000));
    let _deaf = eventually(|| {
        let (mut deaf, mut status) = (begin(&server, &(head("models/m/predict", rows.len() as u64) + &rows)), [0; 12]);
        deaf.read_exact(&mut status).unwrap();
        (&status == b"HTTP/1.1 200").then_some(deaf)
    });
    eventually(|| (server.get("jobs").status == 200).then_some(()));
}

#[cfg(unix)]
#[test]
fn a_request_in_flight_is_finished_after_sigterm() {
    let mut server = Server::start();
    let mut upload = begin(&server, &(head("datasets", 8) + "a,b\n"));
    eventually(|| server.get("/metrics").text().contains("linclass_uploads_active 1").then_some(()));
    std::thread::scope(|scope| {
        scope.spawn(|| server.terminate());
        eventually(|| TcpStream::connect(&server.url["http://".len()..]).err());
        upload.write_all(b"1,2\n").unwrap();
        assert!(rest(upload).starts_with("HTTP/1.1 201"));
    });
    server.restart(&[]);
    assert_eq!(server.all("datasets").len(), 1);
}

#[test]
fn a_job_has_a_time_limit() {
    let server = Server::with(&["--job-timeout-seconds=1", "--workers=1"]);
    let job = server.post("jobs?wait=60", endless(&server.upload(two_classes(2000, 1, 0.0))["id"])).expect(200);
    assert!(job["error"]["code"] == "timed_out" && text(&job["error"]["detail"]).contains("1 s"), "{job}");
    server.train(two_classes(50, 1, 0.0), json!({}));
}
