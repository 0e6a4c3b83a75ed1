//! Kills the service at random moments, and then looks for everything that it acknowledged.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::backend::Backend;
use crate::server::{FORM, Server, assert_close, form, list, text};
use crate::tables::{Random, two_classes};

/// What got a 2xx.
#[derive(Default)]
struct Ledger {
    /// With their rows.
    datasets: Vec<(Value, usize)>,
    jobs: Vec<Value>,
    /// The version that the alias was last known to name, and one that it was being moved to.
    alias: [Option<Value>; 2],
    /// The key and body of a job whose reply never came.
    unanswered: Option<(String, Vec<u8>)>,
}

fn upload(server: &Server, random: &mut Random, datasets: &mut Vec<(Value, usize)>) -> Result<(), ureq::Error> {
    let rows = [20, 2_000, 40_000][random.below(3)];
    let file = format!("a,b\n{}", "1.5,word\n".repeat(rows - 1)) + &format!("{rows},last\n");
    datasets.push((server.try_send("POST", "datasets", &[], file)?.expect(201)["id"].clone(), rows));
    Ok(())
}

/// A job that got no reply is sent again, with the same key.
fn train(
    server: &Server,
    jobs: &mut Vec<Value>,
    unanswered: &mut Option<(String, Vec<u8>)>,
) -> Result<(), ureq::Error> {
    let (key, body) = unanswered.get_or_insert_with(|| {
        let parts =
            [("spec", &br#"{"target": "y", "model": "m"}"#[..]), ("data", &two_classes(3000, 1, 0.0).into_bytes())];
        (format!("job-{}", jobs.len()), form(&parts))
    });
    let reply = server.try_send("POST", "jobs", &[FORM, ("idempotency-key", key)], body)?;
    jobs.push(reply.expect(if reply.status == 200 { 200 } else { 202 })["id"].clone());
    *unanswered = None;
    server.try_send("GET", &format!("jobs/{}?wait=1", text(&jobs[jobs.len() - 1])), &[], "").map(drop)
}

fn move_alias(server: &Server, random: &mut Random, alias: &mut [Option<Value>; 2]) -> Result<(), ureq::Error> {
    let versions = server.try_send("GET", "models/m/versions", &[], "")?.expect(200);
    alias[1] = Some(versions["items"][random.below(list(&versions["items"]).len())]["version"].clone());
    server.try_send("PUT", "models/m/aliases/production", &[], json!({"version": alias[1]}).to_string())?.expect(200);
    alias[0] = alias[1].take();
    Ok(())
}

/// `TEST_KILLS=200` runs it for longer.
#[test]
fn nothing_that_was_acknowledged_is_lost_and_every_job_ends_once() {
    let kills = std::env::var("TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (mut server, mut ledger, mut moments) =
        (Server::on(Backend::embedded(), &[]), Ledger::default(), Random::new(1));
    train(&server, &mut ledger.jobs, &mut ledger.unanswered).unwrap();
    server.job_when(&ledger.jobs[0], |job| job["status"] == "succeeded");
    move_alias(&server, &mut moments, &mut ledger.alias).unwrap();
    let probe = "a,b\n1,2\n-1,0\n";
    let answer = server.model("m@1").chances(probe);
    for kill in 0..kills {
        let Ledger { datasets, jobs, alias, unanswered } = &mut ledger;
        let (mut sizes, mut versions, running) = (Random::new(kill), Random::new(kill), &server);
        std::thread::scope(|scope| {
            scope.spawn(move || while upload(running, &mut sizes, datasets).is_ok() {});
            scope.spawn(move || while train(running, jobs, unanswered).is_ok() {});
            scope.spawn(move || while move_alias(running, &mut versions, alias).is_ok() {});
            std::thread::sleep(Duration::from_millis(moments.below(300) as u64));
            running.kill();
        });
        server.restart(&[]);
        let named = Some(server.model("m@production").card["version"].clone());
        assert!(ledger.alias.contains(&named), "{named:?} is not among {:?}", ledger.alias);
        ledger.alias = [named, None];
    }
    train(&server, &mut ledger.jobs, &mut ledger.unanswered).unwrap();

    for (id, rows) in &ledger.datasets {
        let last = server.get(&format!("datasets/{}/rows?after={}", text(id), rows - 1)).expect(200);
        assert_eq!(last["items"], json!([{"a": rows, "b": "last"}]));
    }
    assert_eq!(server.all("jobs").len(), ledger.jobs.len());
    let mut made = BTreeSet::new();
    for id in &ledger.jobs {
        let job = server.job_when(id, |job| !job["finished_at"].is_null());
        // A job may have had the bad luck to be running in three kills.
        if job["error"]["code"] != "too_many_attempts" {
            let model = server.model(text(&job["model"]));
            assert!(model.card["job"] == *id && made.insert(model.reference.clone()));
            assert_close(&model.chances(probe), &answer, 1e-6);
        }
    }
    // Numbers with no gap show that no version was made and then lost.
    assert_eq!(made, (1..=server.all("models/m/versions").len()).map(|version| format!("m@{version}")).collect());
    assert_eq!(server.files().len(), server.all("datasets").len() + made.len());
    println!("{kills} kills: {} datasets, {} jobs, {} versions", ledger.datasets.len(), ledger.jobs.len(), made.len());
}
