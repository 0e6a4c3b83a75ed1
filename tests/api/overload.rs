//! What is refused so that the rest can be served: too much at once, too slow, too large and too long.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::jobs::endless;
use crate::server::{FORM, Reply, Server, eventually, number, text};
use crate::tables::two_classes;

/// A connection on which this much has been sent.
fn begin(server: &Server, sent: &str) -> TcpStream {
    let mut connection = TcpStream::connect(&server.url["http://".len()..]).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    connection.write_all(sent.as_bytes()).unwrap();
    connection
}

fn head(path: &str, length: u64) -> String {
    format!("POST /api/v1/{path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

fn rest(mut connection: TcpStream) -> String {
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

#[test]
fn a_job_waits_its_turn_for_memory_or_fails_with_both_figures() {
    let mut server = Server::with(&["--workers=0"]);
    let entries = |row: usize| (10 * row..10 * row + 10).map(|position| format!(" {position}:1")).collect::<String>();
    let wide: String = (0..3000).map(|row| format!("{}{}\n", row % 50, entries(row))).collect();
    let large = json!({"dataset": server.upload(wide)["id"], "target": "label", "solver": "sgd", "batch_size": 1, "epochs": 10_000_000});
    let large = crate::server::merged(large, json!({"validation": {"method": "none"}}));
    let [first, second] = [(); 2].map(|()| server.post("jobs", large.to_string()).expect(202));
    let needed = number(&first["memory_bytes"]) as u64;
    let status =
        |server: &Server, job: &Value| server.get(&format!("jobs/{}", text(&job["id"]))).expect(200)["status"].clone();

    server.restart(&[&format!("--job-memory-bytes={}", needed * 3 / 2)]);
    server.job_when(&first["id"], |job| job["status"] == "running");
    // A small job passes the one that is waiting.
    server.train(two_classes(20, 1, 0.0), json!({}));
    assert_eq!(status(&server, &second), "queued");
    server.post(&format!("jobs/{}/cancel", text(&first["id"])), "").expect(200);
    server.job_when(&second["id"], |job| job["status"] == "running");

    server.restart(&["--job-memory-bytes=1048576"]);
    let error = &server.post("jobs?wait=60", large.to_string()).expect(200)["error"];
    let figures = format!("about {:.1} MiB of memory, and jobs may have 1.0 MiB", needed as f64 / 1048576.0);
    assert!(error["code"] == "not_enough_memory" && text(&error["detail"]).contains(&figures), "{error}");
}

/// Under `ulimit -d` an allocation past the cap ends the process, much as a container's limit would.
#[cfg(target_os = "linux")]
fn restart_within_512_mib(server: &mut Server) {
    let capped = || {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"ulimit -d 524288 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_linclass")]);
        shell.env("TOKIO_WORKER_THREADS", "2").env("RAYON_NUM_THREADS", "2");
        shell
    };
    server.restart_as(capped, &["--threads=2"]);
}

#[cfg(target_os = "linux")]
#[test]
fn honest_requests_that_need_too_much_memory_are_refused_alone_or_together() {
    let mut server = Server::start();
    let rows = |count: usize| {
        format!("a,y\n{}", (0..40).map(|class| format!("{class},{class}\n")).collect::<String>().repeat(count / 40))
    };
    server.train(rows(400), json!({"model": "m", "strength": 1, "types": {"y": "category"}}));
    let [some, many] =
        [100_000, 2_000_000].map(|count| json!({"dataset": server.upload(rows(count))["id"]}).to_string());
    restart_within_512_mib(&mut server);
    assert!([413, 429].contains(&server.post("models/m/evaluate", many).status));
    let names: Vec<_> = (0..50_000).map(|column| format!("c{column}")).collect();
    let wide = names.join(",") + &format!("\n{}0.125", "0.125,".repeat(49_999)).repeat(200);
    server.post("datasets", wide).problem(413, &["memory"]);
    let statuses = std::thread::scope(|scope| {
        [(); 24]
            .map(|()| scope.spawn(|| server.post("models/m/evaluate", &some).status))
            .map(|asked| asked.join().unwrap())
    });
    assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
    server.post("models/m/evaluate", some).expect(200);
}

#[cfg(target_os = "linux")]
#[test]
fn oversized_and_nested_input_is_refused_under_a_memory_cap() {
    let mut server = Server::start();
    server.train(two_classes(50, 1, 0.0), json!({"model": "m"}));
    restart_within_512_mib(&mut server);
    let mut bomb = zstd::Encoder::new(Vec::new(), 1).unwrap();
    std::io::copy(&mut std::io::repeat(b'a').take(600 << 20), &mut bomb).unwrap();
    let bodies = [
        "[".repeat(500_000).into_bytes(),
        format!(r#"{{"rows": [{{"a": {}1{}, "b": 1}}]}}"#, r#"{"a":"#.repeat(100_000), "}".repeat(100_000))
            .into_bytes(),
        format!(r#"{{"target": [{}"#, "0,".repeat(500_000)).into_bytes(),
        format!(r#"{{"target": [{}"#, "0,".repeat(8_000_000)).into_bytes(),
        ",".repeat(3_000_000).into_bytes(),
        vec![b'a'; 100 << 20],
        bomb.finish().unwrap(),
    ];
    let routes = [
        "datasets",
        "jobs",
        "models/import",
        "models/m/predict",
        "models/m/evaluate",
        "models/compare",
        "/v2/models/m/infer",
    ];
    for (route, (number, body)) in
        routes.iter().flat_map(|route| bodies.iter().enumerate().map(move |body| (route, body)))
    {
        let reply =
            server.try_send("POST", route, &[], body).unwrap_or_else(|error| panic!("{route}, body {number}: {error}"));
        assert!([400, 413, 422].contains(&reply.status), "{route}, body {number}: {}", reply.status);
    }
    server.send("POST", "datasets", &[FORM], &bodies[5]).problem(400, &["boundary"]);
    let tensor = format!(
        r#"{{"inputs": [{{"name": "a", "datatype": "FP64", "shape": [1], "data": [{}0]}}]}}"#,
        "0,".repeat(4_000_000)
    );
    server.post("/v2/models/m/infer", tensor).expect(413);
    // It does not wait for a body that is declared too large.
    assert!(
        ["datasets", "jobs"]
            .iter()
            .all(|route| rest(begin(&server, &head(route, 1 << 40))).starts_with("HTTP/1.1 413"))
    );
    server.train(two_classes(50, 1, 0.0), json!({}));
}
