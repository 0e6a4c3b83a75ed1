//! What survives the process, and what is refused when it has not survived whole.

use serde_json::json;

use crate::jobs::endless;
use crate::server::{Server, assert_close, each, numbers, text};
use crate::tables::{CHURN, two_classes};

#[test]
fn everything_is_there_after_a_kill() {
    let mut server = Server::start();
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
    std::fs::write(server.folder.path().join("scratch/.tmpHalf"), "half").unwrap();
    std::fs::write(server.folder.path().join(format!("models/{:032}.model", 7)), "never committed").unwrap();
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
    server.job_when(&id, |job| job["status"] == "running");
    server.terminate();
    for attempt in 1..=3 {
        server.restart(&[]);
        assert_eq!(server.job_when(&id, |job| job["status"] == "running")["attempts"], attempt);
    }
    server.restart(&[]);
    assert_eq!(server.job_when(&id, |job| job["status"] == "failed")["error"]["code"], "too_many_attempts");
    server.train(two_classes(100, 1, 0.0), json!({}));
}

#[test]
fn a_second_process_is_refused() {
    assert!(Server::start().refusal(&[]).contains("another linclass"));
}

#[test]
fn a_damaged_file_is_reported_and_can_be_deleted() {
    let mut server = Server::start();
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
    server.delete("models/m@1").expect(204);
}

#[test]
fn a_lost_database_does_not_cost_the_files() {
    let mut server = Server::start();
    server.upload("a,b\n1,2\n");
    server.kill();
    ["linclass.db", "linclass.db-wal"]
        .iter()
        .for_each(|name| std::fs::remove_file(server.folder.path().join(name)).unwrap());
    assert!(
        server.refusal(&[]).contains("linclass.db")
            && server.refusal(&[]).contains("linclass.db")
            && server.files().len() == 1
    );
}

#[test]
fn an_unknown_format_version_is_refused() {
    let mut server = Server::start();
    server.train(two_classes(100, 1, 0.0), json!({}));
    server.kill();
    let [mut table, mut model] = [0, 1].map(|file| std::fs::read(&server.files()[file]).unwrap());
    model[8] = 2;
    let version = table.windows(6).position(|bytes| bytes == b"\x01\0\0\x001\0").unwrap() + 4;
    table[version] = b'2';
    for error in [
        linclass::model::file::read(&model).err().unwrap(),
        linclass::table::file::read(table.into(), Vec::new()).err().unwrap(),
    ] {
        assert!(error.code == linclass::Code::UnknownFormatVersion && error.detail.contains("version 2"), "{error}");
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let database = sqlx::SqlitePool::connect_with(
            sqlx::sqlite::SqliteConnectOptions::new().filename(server.folder.path().join("linclass.db")),
        )
        .await
        .unwrap();
        sqlx::query("INSERT INTO format VALUES (99)").execute(&database).await.unwrap();
        database.close().await;
    });
    assert!(server.refusal(&[]).contains("format version 99"));
}

/// tests/api/stored/1 is a data folder that the first release wrote, with what it then predicted for its own rows.
/// Every later release must open it, so it is never written again.
#[test]
fn a_folder_in_the_first_format_opens() {
    let (stored, folder) =
        (std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/stored/1"), tempfile::tempdir().unwrap());
    for shelf in ["", "datasets", "models"] {
        std::fs::create_dir_all(folder.path().join(shelf)).unwrap();
        for file in stored.join(shelf).read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            std::fs::copy(file.path(), folder.path().join(shelf).join(file.file_name())).unwrap();
        }
    }
    let server = Server::in_folder(folder, &[]);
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
