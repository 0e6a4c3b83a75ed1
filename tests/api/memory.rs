//! Requests and jobs under a cap on memory. With `ulimit -d` an allocation past the cap ends the process, much as a
//! container's limit would.
#![cfg(target_os = "linux")]

use std::io::Read;
use std::sync::Arc;

use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{ArrayRef, DictionaryArray, Float64Array, Int32Array, ListArray, StringArray};
use serde_json::{Value, json};

use crate::overload::{begin, head, rest};
use crate::server::{FORM, Server, list, merged, number, text};
use crate::tables::{csv, two_classes};
use crate::writers::{columnar, workbook_with_strings};

const CAPS_MIB: [usize; 2] = [1024, 256];

fn restart_within(server: &mut Server, mebibytes: usize, threads: usize) {
    let capped = || {
        let mut shell = std::process::Command::new("sh");
        let script = format!(r#"ulimit -d {} && exec "$0" "$@""#, mebibytes << 10);
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_linclass")]);
        shell.env("TOKIO_WORKER_THREADS", threads.to_string()).env("RAYON_NUM_THREADS", threads.to_string());
        shell
    };
    server.restart_as(capped, &[&format!("--threads={threads}")]);
}

/// Runs `check` under each cap. The model `m` must still answer afterwards.
fn under_each_cap(server: &mut Server, check: impl Fn(&Server)) {
    server.train(two_classes(50, 1, 0.0), json!({"model": "m"}));
    for cap in CAPS_MIB {
        restart_within(server, cap, 2);
        check(server);
        server.model("m").predict_file("a,b\n1,2");
    }
}

fn at_once<T: Send, const COUNT: usize>(request: impl Fn() -> T + Sync) -> [T; COUNT] {
    std::thread::scope(|scope| [(); COUNT].map(|()| scope.spawn(&request)).map(|asked| asked.join().unwrap()))
}

fn assert_too_expansive(server: &Server, file: &[u8]) {
    for route in ["datasets", "models/m/predict?absent=missing"] {
        server.post(route, file).problem(413, &["--max-expansion"]);
    }
}

fn assert_stored_within(dataset: &Value, rows: usize, megabytes: f64) {
    assert!(dataset["rows"] == rows && number(&dataset["bytes"]) < 1e6 * megabytes, "{} bytes", dataset["bytes"]);
}

fn fixed(spec: Value) -> Value {
    merged(json!({"target": "y", "strength": 0.01, "validation": {"method": "none"}}), spec)
}

fn run_job(server: &Server, dataset: &Value, spec: Value) -> Value {
    server.post("jobs?wait=60", merged(spec, json!({"dataset": dataset["id"]})).to_string()).expect(200)
}

#[test]
fn short_rows_under_a_wide_header_stay_small() {
    let header = (2..20_000).fold("a,b".to_owned(), |header, column| header + &format!(",c{column}"));
    let file = |rows: usize| format!("{header}\n{}", "1,2\n".repeat(rows));
    under_each_cap(&mut Server::start(), |server| {
        assert_too_expansive(server, file(50_000).as_bytes());
        assert_stored_within(&server.upload(file(2000)), 2000, 3.0);
        assert_eq!(server.model("m").predict_file(file(2000)).len(), 2000);
    });
}

#[test]
fn missing_vectors_stay_small() {
    let first = json!({"v": vec![0.5; 100_000], "y": 1}).to_string() + "\n";
    let nulls = |rows: usize| "{\"v\": null, \"y\": 0}\n".repeat(rows);
    let lists = (0..2001).map(|row| (row == 1000).then(|| vec![Some(0.5); 100_000]));
    let typed = columnar(vec![("v", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(lists)))]);
    under_each_cap(&mut Server::start(), |server| {
        server.post("datasets", first.clone() + &nulls(20_000)).problem(413, &["--max-expansion"]);
        server.post("datasets", nulls(20_000) + &first).problem(413, &["--max-expansion"]);
        let lines = nulls(1000) + &first + &nulls(1000);
        for file in typed.iter().map(Vec::as_slice).chain([lines.as_bytes()]) {
            let dataset = server.upload(file);
            assert_stored_within(&dataset, 2001, 0.5);
            let rows = server.get(&format!("datasets/{}/rows?after=999&limit=3", text(&dataset["id"]))).expect(200);
            let widths = list(&rows["items"]).iter().map(|row| row["v"].as_array().map(Vec::len));
            assert_eq!(Vec::from_iter(widths), [None, Some(100_000), None]);
        }
    });
}

#[test]
fn a_new_key_on_each_line_and_columns_of_nulls_stay_small() {
    let lines = |count: usize| (0..count).map(|line| format!("{{\"k{line}\": 1}}\n")).collect::<String>();
    let names: Vec<String> = (0..200).map(|column| format!("c{column}")).collect();
    let nulls: ArrayRef = Arc::new(Float64Array::new_null(100_000));
    let [parquet, ..] = columnar(names.iter().map(|name| (name.as_str(), nulls.clone())).collect());
    under_each_cap(&mut Server::start(), |server| {
        server.post("datasets", lines(20_000)).problem(413, &["--max-expansion"]);
        // One byte for each cell would be 64 MB and 20 MB.
        assert_stored_within(&server.upload(lines(8000)), 8000, 16.0);
        assert_stored_within(&server.upload(&parquet), 100_000, 1.0);
    });
}

#[test]
fn a_string_that_many_cells_share_is_counted_for_each_and_stored_once() {
    let long = "word ".repeat(8000);
    let files = |rows: usize| {
        let shared = DictionaryArray::<Int32Type>::new(
            Int32Array::from(vec![0; rows]),
            Arc::new(StringArray::from(vec![&*long])),
        );
        let cells = |index: usize| format!("<row><c t=\"s\"><v>{index}</v></c></row>");
        let sheet = format!("<sheetData>{}{}</sheetData>", cells(0), cells(1).repeat(rows));
        let mut files = columnar(vec![("note", Arc::new(shared))]).to_vec();
        files.push(workbook_with_strings(&[("sheet", "visible", &sheet)], &["note", &long]));
        files
    };
    let (too_many, some) = (files(10_000), files(3000));
    under_each_cap(&mut Server::start(), |server| {
        too_many.iter().for_each(|file| assert_too_expansive(server, file));
        some.iter().for_each(|file| assert_stored_within(&server.upload(file), 3000, 0.5));
    });
}

#[test]
fn crosses_of_many_levels_are_charged_what_they_hold() {
    let names: Vec<String> = (0..20).map(|column| format!("c{column}")).collect();
    let file = csv(&(names.join(",") + ",y"), 3000, 1, |random, row| {
        (0..20).map(|column| format!("v{},", (row + column * (row / 1000)) % 1000)).collect::<String>()
            + random.label(0.0)
    });
    let pairs: Vec<_> = (0..20).flat_map(|first| (0..first).map(move |second| [first, second])).collect();
    let crosses: Vec<_> = pairs.iter().map(|pair| pair.map(|column| &names[column])).collect();
    under_each_cap(&mut Server::embedded(), |server| {
        let dataset = server.upload(&file);
        for count in [190].into_iter().chain([10; 10]) {
            let job = run_job(server, &dataset, fixed(json!({"crosses": crosses[..count], "min_level_count": 1})));
            assert_eq!(job["status"], "succeeded", "{job}");
            server.model(text(&job["model"])).predict_file(&file[..file[..1000].rfind('\n').unwrap()]);
        }
        // The cache is nearly all that is left in memory.
        let metrics = server.get("/metrics").text();
        let gauge = |name: &str| {
            metrics.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok()).sum::<f64>()
        };
        let (cached, allocated) = (gauge("linclass_model_cache_bytes"), gauge("linclass_memory_allocated_bytes"));
        assert!(cached > 1e7 && (0.0..8e6).contains(&(allocated - cached)), "{cached} of {allocated}");
    });
}

fn many_classes(classes: usize, levels: usize) -> String {
    csv("shop,y", 2 * classes, 1, |_, row| format!("s{},c{}", row % levels, row % classes))
}

#[test]
fn large_replies_are_written_as_they_are_made() {
    let mut server = Server::start();
    let spec = |name: &str| fixed(json!({"model": name, "types": {"y": "category"}, "max_iterations": 2}));
    server.train(many_classes(1000, 300), spec("thousand"));
    server.train(many_classes(10_000, 2).lines().take(10_001).collect::<Vec<_>>().join("\n"), spec("most"));
    let labelled = many_classes(500, 2);
    let vectors = csv("", 40, 1, |random, row| json!({"v": vec![random.normal(); 20_000], "y": row % 2}).to_string());
    let wide = server.train(&vectors, fixed(json!({"model": "wide"}))).card["spec"]["dataset"].clone();
    under_each_cap(&mut server, |server| {
        let lengths = at_once::<_, 8>(|| server.get("models/thousand/templates?top=1000"))
            .map(|reply| (reply.status, reply.bytes.len()));
        assert!(lengths.iter().all(|&(status, length)| status == 200 && length > 20 << 20), "{lengths:?}");
        let statuses = at_once::<_, 4>(|| server.post("models/most/evaluate", &labelled).status);
        assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
        assert_eq!(server.post("models/most/evaluate", &labelled).expect(200)["metrics"]["rows"], 1000);
        let explained = server.post("models/wide/predict?explain=20000", json!({"dataset": wide}).to_string());
        assert_eq!((explained.status, explained.text().matches("\"feature\"").count()), (200, 40 * 20_000));
    });
}

#[test]
fn many_cores_do_not_use_up_a_small_limit() {
    let mut server = Server::start();
    restart_within(&mut server, 256, 64);
    server.train(two_classes(500_000, 1, 0.0), fixed(json!({})));
}

#[test]
fn large_requests_leave_nothing_behind() {
    let mut server = Server::start();
    server.train(many_classes(1000, 2), fixed(json!({"model": "m", "types": {"y": "category"}, "max_iterations": 2})));
    restart_within(&mut server, 256, 2);
    let labelled = many_classes(500, 2) + &"s1,c1\n".repeat(9000);
    for _ in 0..25 {
        assert_eq!(server.post("models/m/evaluate", &labelled).expect(200)["metrics"]["rows"], 10_000);
    }
}

#[test]
fn the_weights_of_a_far_position_are_listed_without_the_zeros_before_it() {
    under_each_cap(&mut Server::start(), |server| {
        let model = server.train("0 1:1\n1 67108000:1\n".repeat(10), fixed(json!({"target": "label"})));
        model.get("weights").problem(413, &["skip_unused=true"]);
        let reply = model.get("weights?skip_unused=true").expect(200);
        assert_eq!(reply["features"], json!(["features[1]", "features[67108000]"]));
        assert!(number(&reply["weights"][0][0]) < 0.0 && number(&reply["weights"][0][1]) > 0.0, "{reply}");
    });
}

#[test]
fn what_fits_is_accepted_however_many_threads_there_are() {
    let mut server = Server::start();
    restart_within(&mut server, 512, 16);
    let header = (0..784).map(|pixel| format!("p{pixel},")).collect::<String>() + "y";
    let rows = csv("", 100, 1, |random, row| {
        (0..784).map(|_| format!("{},", random.below(256))).collect::<String>() + ["a", "b"][row % 2]
    });
    let dataset = server.upload(header + "\n" + &rows[1..].repeat(300));
    // Its features alone take 94 MB, and it has 16 threads' stacks four times over.
    assert_eq!(run_job(&server, &dataset, fixed(json!({"max_iterations": 3})))["status"], "succeeded");
}

/// A job with this spec has 50 × 30,000 weights, and never ends.
fn endless_and_large(server: &Server) -> Value {
    let entries = |row: usize| (10 * row..10 * row + 10).map(|position| format!(" {position}:1")).collect::<String>();
    let file: String = (0..3000).map(|row| format!("{}{}\n", row % 50, entries(row))).collect();
    let spec = json!({"target": "label", "solver": "sgd", "batch_size": 1000, "epochs": 10_000_000});
    fixed(merged(spec, json!({"dataset": server.upload(file)["id"]})))
}

#[test]
fn a_younger_job_gives_way_and_waits_its_turn_or_fails_with_both_figures() {
    let mut server = Server::embedded();
    let large = endless_and_large(&server).to_string();
    let is_fitting = |job: &Value| job["progress"]["iteration"].as_u64() > Some(2);
    let first = server.post("jobs", &large).expect(202)["id"].clone();
    let needed = number(&server.job_when(&first, is_fitting)["memory_bytes"]) as u64;

    server.terminate();
    server.restart(&[&format!("--job-memory-bytes={}", needed * 3 / 2)]);
    server.job_when(&first, is_fitting);
    let second = server.post("jobs", &large).expect(202)["id"].clone();
    let waiting =
        server.job_when(&second, |job| job["status"] == "queued" && number(&job["memory_bytes"]) > needed as f64 / 3.0);
    assert_eq!(waiting["attempts"], 0);
    // A small job passes the one that is waiting.
    server.train(two_classes(20, 1, 0.0), json!({}));
    assert_eq!(server.post(&format!("jobs/{}/cancel", text(&first)), "").expect(200)["attempts"], 1);
    server.job_when(&second, is_fitting);

    server.restart(&["--job-memory-bytes=1048576"]);
    let error = &server.job_when(&second, |job| job["status"] == "failed")["error"];
    let detail = text(&error["detail"]);
    assert!(
        error["code"] == "not_enough_memory" && detail.contains("at least") && detail.contains("1.0 MiB"),
        "{error}"
    );
}

#[test]
fn a_job_that_can_never_fit_fails_alone() {
    let file = csv("shop,y", 200_000, 1, |_, row| format!("s{},c{}", row % 40_000, row % 4000));
    under_each_cap(&mut Server::start(), |server| {
        let neighbour = server.post("jobs", endless_and_large(server).to_string()).expect(202)["id"].clone();
        let job =
            run_job(server, &server.upload(&file), fixed(json!({"types": {"shop": "category"}, "min_level_count": 1})));
        assert!(job["error"]["code"] == "not_enough_memory" && job["attempts"] == 1, "{job}");
        server.job_when(&neighbour, |job| job["status"] == "running");
        assert_eq!(server.post(&format!("jobs/{}/cancel", text(&neighbour)), "").expect(200)["attempts"], 1);
    });
}

#[test]
fn a_last_attempt_runs_alone() {
    let mut server = Server::embedded();
    let spec = crate::jobs::endless(&server.upload(two_classes(2000, 1, 0.0))["id"]);
    let jobs = [(); 2].map(|()| server.post("jobs", &spec).expect(202)["id"].clone());
    let is_running = |attempt: u64| move |job: &Value| job["status"] == "running" && job["attempts"] == attempt;
    for attempt in 1..=2 {
        jobs.iter().for_each(|id| drop(server.job_when(id, is_running(attempt))));
        server.restart(&[]);
    }
    server.job_when(&jobs[0], is_running(3));
    server.restart(&[]);
    assert_eq!(server.job_when(&jobs[0], |job| job["status"] == "failed")["error"]["code"], "too_many_attempts");
    server.job_when(&jobs[1], is_running(3));
}

#[test]
fn honest_requests_that_need_too_much_memory_are_refused_alone_or_together() {
    let mut server = Server::start();
    let rows = |count: usize| {
        format!("a,y\n{}", (0..40).map(|class| format!("{class},{class}\n")).collect::<String>().repeat(count / 40))
    };
    server.train(rows(400), json!({"model": "m", "strength": 1, "types": {"y": "category"}}));
    let [some, many] =
        [100_000, 4_000_000].map(|count| json!({"dataset": server.upload(rows(count))["id"]}).to_string());
    restart_within(&mut server, 512, 2);
    server.post("models/m/evaluate", many).problem(413, &["memory"]);
    let statuses = std::thread::scope(|scope| {
        [(); 24]
            .map(|()| scope.spawn(|| server.post("models/m/evaluate", &some).status))
            .map(|asked| asked.join().unwrap())
    });
    assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
    server.post("models/m/evaluate", some).expect(200);
}

#[test]
fn oversized_and_nested_input_is_refused_under_a_memory_cap() {
    let mut server = Server::start();
    server.train(two_classes(50, 1, 0.0), json!({"model": "m"}));
    restart_within(&mut server, 512, 2);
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
