//! What survives the process, and what is refused when it has not survived whole.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::backend::{Backend, block_on};
use crate::jobs::endless;
use crate::server::{Server, assert_close, each, linclass, number, numbers, text};
use crate::tables::{CHURN, two_classes};

/// Changes the database of a server that is not running.
pub fn tamper(server: &Server, statement: &'static str) {
    let file = sqlx::sqlite::SqliteConnectOptions::new().filename(server.backend.folder.path().join("linclass.db"));
    block_on(async {
        let database = sqlx::SqlitePool::connect_with(file).await.unwrap();
        sqlx::query(statement).execute(&database).await.unwrap();
        database.close().await;
    });
}

#[test]
fn everything_is_there_after_a_kill() {
    let mut server = Server::embedded();
    let dataset = server.train(CHURN, json!({"target": "churned", "model": "churn"})).card["spec"]["dataset"].clone();
    server.send("PUT", "models/churn/aliases/production", &[], r#"{"version": 1}"#).expect(200);
    let routes = [
        "datasets",
        "jobs",
        "models",
        "models/churn@production",
        "models/churn/weights",
        &format!("datasets/{}/rows", text(&dataset)),
    ];
    let everything = |server: &Server| {
        (routes.map(|route| server.get(route).expect(200)), server.model("churn").predict_file(CHURN))
    };
    let before = everything(&server);
    std::fs::write(server.backend.folder.path().join("scratch/.tmpHalf"), "half").unwrap();
    std::fs::write(server.backend.folder.path().join(format!("models/{:032}.model", 7)), "never committed").unwrap();
    server.restart(&[]);
    assert_eq!(everything(&server), before);
    assert_eq!(server.files().len(), 2);
    assert_eq!(server.train(CHURN, json!({"target": "churned", "model": "churn"})).reference, "churn@2");
}

#[test]
fn an_acknowledged_job_runs_after_a_restart() {
    let mut server = Server::with(&["--workers=0"]);
    let job = server
        .form("jobs", &[("spec", br#"{"target": "y", "model": "m"}"#), ("data", two_classes(100, 1, 0.0).as_bytes())])
        .expect(202);
    server.restart(&[]);
    assert_eq!(server.job_when(&job["id"], |job| job["status"] == "succeeded")["model"], "m@1");
}

#[cfg(unix)]
#[test]
fn a_job_gets_three_attempts_and_a_graceful_stop_is_not_one() {
    let mut server = Server::start();
    let id = server.post("jobs", endless(&server.upload(two_classes(2000, 1, 0.0))["id"])).expect(202)["id"].clone();
    let mut job = server.job_when(&id, |job| job["status"] == "running");
    server.terminate();
    for attempt in 1..=3 {
        server.restart(&[]);
        job = server.job_when(&id, |now| now["status"] == "running" && now["started_at"] != job["started_at"]);
        assert_eq!(job["attempts"], attempt);
    }
    server.restart(&[]);
    assert_eq!(server.job_when(&id, |job| job["status"] == "failed")["error"]["code"], "too_many_attempts");
    server.train(two_classes(100, 1, 0.0), json!({}));
}

#[test]
fn a_second_process_is_refused() {
    assert!(Server::embedded().refusal(&[]).contains("another linclass"));
}

#[test]
fn a_damaged_file_is_reported_and_can_be_deleted() {
    let mut server = Server::embedded();
    let dataset = server.train(two_classes(100, 1, 0.0), json!({"model": "m"})).card["spec"]["dataset"].clone();
    server.kill();
    for path in server.files() {
        let mut bytes = std::fs::read(&path).unwrap();
        *bytes.iter_mut().nth_back(20).unwrap() ^= 1;
        std::fs::write(path, bytes).unwrap();
    }
    server.restart(&[]);
    assert_eq!(server.post("models/m/predict", "a,b\n1,2").problem(500, &["checksum"]), "damaged_data");
    server.get(&format!("datasets/{}/rows", text(&dataset))).problem(500, &["checksum"]);
    let backup = tempfile::tempdir().unwrap();
    assert!(run(&["backup"], backup.path(), &server.backend).unwrap_err().contains("checksum"));
    assert!(run(&["restore"], backup.path(), &Backend::embedded()).unwrap_err().contains("has not finished"));
    server.delete("models/m@1").expect(204);
}

#[test]
fn a_lost_database_does_not_cost_the_files() {
    let server = Server::embedded();
    server.upload("a,b\n1,2\n");
    server.kill();
    ["linclass.db", "linclass.db-wal"]
        .iter()
        .for_each(|name| std::fs::remove_file(server.backend.folder.path().join(name)).unwrap());
    assert!(
        server.refusal(&[]).contains("linclass.db")
            && server.refusal(&[]).contains("linclass.db")
            && server.files().len() == 1
    );
}

/// Trains `m@1` and then `m@2`, and restarts on the database as it was between them.
/// Returns the newer database, and what `m@2` predicts.
fn restart_on_an_older_database(server: &mut Server) -> (Vec<u8>, Vec<f64>) {
    server.train(two_classes(100, 1, 0.0), json!({"model": "m"}));
    let older = stop_and_read_database(server);
    server.restart(&[]);
    let answers = server.train(two_classes(100, 2, 0.0), json!({"model": "m"})).chances(PROBE);
    let newer = stop_and_read_database(server);
    // Files are kept from when they are set aside, however old they are.
    server.files().iter().for_each(|file| backdate(file, 100));
    std::fs::write(server.backend.folder.path().join("linclass.db"), older).unwrap();
    server.restart(&[]);
    (newer, answers)
}

const PROBE: &str = "a,b\n1,2\n-1,0\n";

fn stop_and_read_database(server: &Server) -> Vec<u8> {
    server.kill();
    tamper(server, "PRAGMA wal_checkpoint(TRUNCATE)");
    std::fs::read(server.backend.folder.path().join("linclass.db")).unwrap()
}

fn backdate(file: &Path, days: u64) {
    let time = SystemTime::now() - Duration::from_hours(24 * days);
    std::fs::File::options().write(true).open(file).unwrap().set_modified(time).unwrap();
}

fn orphans(server: &Server, kind: &str) -> Vec<PathBuf> {
    let folder = server.backend.folder.path().join("orphans").join(kind);
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn files_that_an_older_database_does_not_name_come_back_with_the_newer_one() {
    let mut server = Server::embedded();
    let (newer, answers) = restart_on_an_older_database(&mut server);
    server.get("models/m@2").expect(404);
    server.restart(&[]);
    assert_eq!([server.files().len(), orphans(&server, "datasets").len(), orphans(&server, "models").len()], [2, 1, 1]);

    stop_and_read_database(&server);
    std::fs::write(server.backend.folder.path().join("linclass.db"), newer).unwrap();
    server.restart(&[]);
    let model = server.model("m@2");
    assert_eq!(model.chances(PROBE), answers);
    assert_eq!(model.predict_file(json!({"dataset": model.card["spec"]["dataset"]}).to_string()).len(), 100);
    assert!(orphans(&server, "datasets").is_empty() && orphans(&server, "models").is_empty());
}

#[test]
fn a_model_that_was_set_aside_can_be_imported_for_thirty_days() {
    let mut server = Server::embedded();
    let (_, answers) = restart_on_an_older_database(&mut server);
    let file = orphans(&server, "models").remove(0);
    backdate(&file, 29);
    backdate(&orphans(&server, "datasets")[0], 31);
    server.restart(&[]);
    assert!(orphans(&server, "datasets").is_empty());
    server.post("models/import", linclass().arg("export-model").arg(file).output().unwrap().stdout).expect(201);
    assert_eq!(server.model("m@2").chances(PROBE), answers);
}

#[test]
fn a_dataset_file_gives_its_rows_back_without_its_database() {
    let server = Server::embedded();
    let rows = |file: &[u8]| server.all(&format!("datasets/{}/rows", text(&server.upload(file)["id"])));
    let expected = rows(b"price,city,day\n$1.50,Oslo,14/03/2025\n,\"a, b\",15/03/2025\n3,,\n");
    assert_eq!(rows(&linclass().arg("export-dataset").arg(&server.files()[0]).output().unwrap().stdout), expected);
}

#[test]
fn an_unknown_format_version_is_refused() {
    let server = Server::embedded();
    server.train(two_classes(100, 1, 0.0), json!({}));
    server.kill();
    let [mut table, mut model] = [0, 1].map(|file| std::fs::read(&server.files()[file]).unwrap());
    model[8] = 9;
    table[16] = 9;
    for error in [
        linclass::model::file::read(&model).err().unwrap(),
        linclass::table::file::read(table.into(), Vec::new()).err().unwrap(),
    ] {
        assert!(error.code == linclass::Code::UnknownFormatVersion && error.detail.contains("version 9"), "{error}");
    }
    tamper(&server, "INSERT INTO format VALUES (99)");
    assert!(server.refusal(&[]).contains("format version 99"));
}

#[test]
fn a_file_that_is_damaged_while_it_is_mapped_is_not_served() {
    let server = Server::embedded();
    let rows = format!("datasets/{}/rows", text(&server.upload(two_classes(5000, 1, 0.0))["id"]));
    server.get(&rows).expect(200);
    let file = std::fs::File::options().write(true).open(&server.files()[0]).unwrap();
    file.set_len(100).and_then(|()| file.set_modified(std::time::UNIX_EPOCH)).unwrap();
    server.get(&rows).problem(500, &["checksum"]);
}

#[test]
fn another_database_does_not_cost_the_files() {
    let (server, other) = (Server::embedded(), Server::embedded());
    server.upload("a,b\n1,2\n");
    [&server, &other].iter().for_each(|server| server.kill());
    tamper(&other, "UPDATE folder SET created_at = 'another time'");
    let [own, others] = [&server, &other].map(|server| server.backend.folder.path().join("linclass.db"));
    std::fs::remove_file(own.with_extension("db-wal")).and_then(|()| std::fs::copy(others, own)).unwrap();
    assert!(server.refusal(&[]).contains("another database") && server.files().len() == 1);
}

#[test]
fn a_panic_fails_only_its_job() {
    // An id that is too short to name a model after panics on the worker's task. More missing cells than rows panic on
    // its threads, though only where overflow is checked.
    let on_the_task = "UPDATE jobs SET id = 'short'";
    let on_the_threads = r#"UPDATE datasets SET description = replace(description, '"missing":0', '"missing":9')"#;
    for damage in [on_the_task].into_iter().chain(cfg!(debug_assertions).then_some(on_the_threads)) {
        let mut server = Server::on(Backend::embedded(), &["--workers=0"]);
        let dataset = server.upload(r#"[{"v": "up", "y": "a"}, {"v": "down", "y": "b"}]"#)["id"].clone();
        server.post("jobs", json!({"dataset": dataset, "target": "y"}).to_string()).expect(202);
        server.kill();
        tamper(&server, damage);
        server.restart(&["--workers=1"]);
        let error = &server.job_when(&server.all("jobs")[0]["id"], |job| job["status"] == "failed")["error"];
        assert!(error["code"] == "internal" && text(&error["detail"]).contains("panicked"), "{error}");
        server.log_with("panicked");
        server.train(two_classes(100, 1, 0.0), json!({}));
    }
}

pub fn run(arguments: &[&str], folder: &Path, service: &Backend) -> Result<(), String> {
    let output = linclass().args(arguments).arg(folder).envs(service.processes().remove(0)).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn a_backup_of_a_running_service_restores_everything() {
    let (server, backup, place) = (Server::start(), tempfile::tempdir().unwrap(), Backend::new());
    let specs = [json!({"target": "churned", "model": "churn"}), json!({"target": "plan", "model": "churn"})];
    let dataset = specs.map(|spec| server.train(CHURN, spec))[0].card["spec"]["dataset"].clone();
    server.send("PUT", "models/churn/aliases/production", &[], r#"{"version": 1}"#).expect(200);
    server.delete("models/churn@2").expect(204);
    let parts = [dataset, server.upload(CHURN.lines().take(9).collect::<Vec<_>>().join("\n"))["id"].clone()];
    let combination = json!({"parts": parts, "key": "customer_id"}).to_string();
    let dataset = server.post("datasets/combine", combination).expect(201)["id"].clone();
    let everything = |server: &Server| {
        let stored_rows = json!({"dataset": dataset}).to_string();
        (["datasets", "jobs", "models"].map(|list| server.all(list)), server.model("churn").predict_file(stored_rows))
    };
    run(&["backup", "--storage-url=nowhere"], backup.path(), &server.backend).unwrap_err();
    assert!(run(&["restore"], backup.path(), &place).unwrap_err().contains("has not finished"));
    run(&["backup"], backup.path(), &server.backend).unwrap();
    assert!(run(&["backup"], backup.path(), &server.backend).unwrap_err().contains("must be empty"));
    assert!(run(&["restore"], &backup.path().join("none"), &place).unwrap_err().contains("not a data folder"));
    run(&["restore"], backup.path(), &place).unwrap();
    let restored = Server::on(place, &[]);
    assert_eq!(everything(&restored), everything(&server));
    restored.delete(&format!("datasets/{}", text(&parts[1]))).expect(409);
    assert_eq!(restored.train(CHURN, json!({"target": "churned", "model": "churn"})).reference, "churn@3");
}

#[test]
fn a_backup_is_whole_though_datasets_are_deleted_meanwhile() {
    let (server, backup) = (Server::start(), Backend::embedded());
    let ids: Vec<_> = (0..100).map(|_| server.upload("a,b\n1,2\n")["id"].clone()).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            ids[10..].iter().rev().for_each(|id| drop(server.delete(&format!("datasets/{}", text(id))).expect(204)))
        });
        run(&["backup"], backup.folder.path(), &server.backend).unwrap();
    });
    let copy = Server::on(backup, &[]);
    let kept = copy.all("datasets");
    assert!(kept.len() >= 10 && copy.files().len() == kept.len());
    kept.iter().for_each(|dataset| drop(copy.get(&format!("datasets/{}/rows", text(&dataset["id"]))).expect(200)));
}

fn copy_of_stored(format: u32) -> (PathBuf, Backend) {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/api/stored/{format}"));
    let backend = Backend::embedded();
    for folder in ["", "datasets", "models", "logs"].into_iter().filter(|folder| stored.join(folder).exists()) {
        let copy = backend.folder.path().join(folder);
        std::fs::create_dir_all(&copy).unwrap();
        for file in stored.join(folder).read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            std::fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
    }
    (stored, backend)
}

/// Each numbered folder in tests/api/stored is a data folder in a released format, with what that release predicted for its own
/// rows. Every later release must open them, so they are never written again.
#[test]
fn a_folder_in_each_released_format_opens_and_can_be_moved() {
    for (format, is_moved) in (1..=6).flat_map(|format| [(format, false), (format, true)]) {
        let (stored, mut backend) = copy_of_stored(format);
        if is_moved {
            let old = std::mem::replace(&mut backend, Backend::new());
            run(&["restore"], old.folder.path(), &backend).unwrap();
            let [before, after] =
                [&stored, old.folder.path()].map(|folder| std::fs::read(folder.join("linclass.db")).unwrap());
            assert!(before == after);
        }
        let server = Server::on(backend, &[]);
        let expected: serde_json::Map<_, _> =
            serde_json::from_slice(&std::fs::read(stored.join("probabilities.json")).unwrap()).unwrap();
        assert_eq!(each(&server.get("jobs").expect(200)["items"], "status"), json!(["succeeded", "succeeded"]));
        for (reference, probabilities) in &expected {
            let model = server.model(reference);
            assert_close(
                &model.chances(json!({"dataset": model.card["spec"]["dataset"]}).to_string()),
                &numbers(probabilities),
                1e-6,
            );
        }
        assert_eq!(expected.len(), 2);
    }
}

/// `traffic.json` has what that release reported, and the rows that it was sent.
#[test]
fn stored_counts_logs_and_mistakes_keep_their_meaning() {
    let (stored, backend) = copy_of_stored(6);
    let expected: Value = serde_json::from_slice(&std::fs::read(stored.join("traffic.json")).unwrap()).unwrap();
    let server = Server::on(backend, &["--monitor-days=36500"]);
    let report = server.get("models/orders/monitor?since=2027-01-01&until=2028-01-01").expect(200);
    let found = [&report["rows"], &report["effect"], &report["expected"]["accuracy"], &report["actual"]["log_loss"]];
    assert_close(
        &found.map(number),
        &["rows", "effect", "expected", "actual"].map(|name| number(&expected[name])),
        1e-6,
    );
    assert_eq!(each(&json!(server.all("models/orders/mistakes")), "row"), expected["mistakes"]);

    let dataset = server.post("models/orders/log/dataset", "").expect(201)["id"].clone();
    let rows = json!(server.all(&format!("datasets/{}/rows", text(&dataset))));
    for column in ["id", "a", "plan", "note", "look", "channel", "y"] {
        assert_eq!(each(&rows, column), each(&expected["live"], column));
    }
}

/// These folders hold an export in each released format, some rows, and what that release predicted for them.
#[test]
fn an_export_in_each_released_format_is_imported() {
    let server = Server::start();
    for format in ["exported-1", "exported-2", "exported-3"] {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/stored").join(format);
        let read = |name: &str| std::fs::read(stored.join(name)).unwrap();
        server.post(&format!("models/import?name={format}"), read("model.json")).expect(201);
        let expected = numbers(&serde_json::from_slice(&read("probabilities.json")).unwrap());
        assert_close(&server.model(format).chances(read("rows.csv")), &expected, 1e-9);
    }
}
