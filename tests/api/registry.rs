//! Versions, aliases, and models that leave and come back.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::server::{Server, each, text};
use crate::tables::{CHURN, two_classes};

fn point(server: &Server, alias: &str, version: u32) -> crate::server::Reply {
    server.send("PUT", &format!("models/m/aliases/{alias}"), &[], json!({"version": version}).to_string())
}

fn with_versions(flags: &[&str], count: usize) -> Server {
    let server = Server::with(flags);
    (0..count).for_each(|version| {
        drop(server.train(two_classes(100, 1, version as f64), json!({"model": "m", "strength": 0.01})))
    });
    server
}

#[test]
fn a_bare_name_is_production_if_there_is_one() {
    let server = with_versions(&[], 2);
    let answering =
        |reference: &str| server.post(&format!("models/{reference}/predict"), "a,b\n0,0").expect(200)["model"].clone();
    assert_eq!(answering("m"), "m@2");
    point(&server, "production", 1).expect(200);
    server.train(two_classes(100, 1, 0.0), json!({"model": "m"}));
    assert_eq!(["m", "m@production", "m@latest", "m@2"].map(answering), ["m@1", "m@1", "m@3", "m@2"]);
    assert_eq!(server.get("models").expect(200)["items"][0]["aliases"], json!({"production": 1}));
    assert_eq!(server.model("m@1").card["aliases"], json!(["production"]));
    server.delete("models/m/aliases/production").expect(204);
    assert_eq!(answering("m"), "m@3");
    for reference in ["m@production", "m@4", "m@0", "other"] {
        server.get(&format!("models/{reference}")).problem(404, &[reference]);
    }
    point(&server, "next", 9).problem(404, &["m@9"]);
    ["latest", "7", "a%20b"].iter().for_each(|alias| drop(point(&server, alias, 1).problem(422, &["`alias`"])));
}

#[test]
fn deletion_is_explicit_and_numbers_are_never_reused() {
    let server = with_versions(&[], 3);
    point(&server, "production", 1).expect(200);
    ["m", "m@latest", "m@1?all=true"]
        .iter()
        .for_each(|path| drop(server.delete(&format!("models/{path}")).problem(422, &["all=true"])));
    server.delete("models/m@1").problem(409, &["`production`"]);
    server.delete("models/m@3").expect(204);
    assert_eq!(server.model("m@latest").card["version"], 2);
    let page = server.get("models/m/versions?limit=1").expect(200);
    assert_eq!(
        each(&server.get(&format!("models/m/versions?after={}", text(&page["next"]))).expect(200)["items"], "version"),
        json!([1])
    );
    server.delete("models/m?all=true").expect(204);
    server.get("models/m").problem(404, &["`m`"]);
    assert_eq!(server.files().len(), 3);
    assert_eq!(server.train(two_classes(100, 1, 0.0), json!({"model": "m"})).reference, "m@4");
}

/// With no room in the cache, every request also has to load its model.
#[test]
fn while_an_alias_moves_every_answer_is_from_the_version_that_it_names() {
    for flags in [&[][..], &["--model-cache-bytes=1"]] {
        let (server, is_done) = (with_versions(flags, 2), AtomicBool::new(false));
        let ask =
            |reference: &str| server.post(&format!("models/{reference}/predict"), r#"[{"a": 0, "b": 0}]"#).expect(200);
        let answers = ["m@1", "m@2"].map(ask);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    (0..100_000)
                        .take_while(|_| !is_done.load(Ordering::Relaxed))
                        .for_each(|_| assert!(answers.contains(&ask("m"))))
                });
            }
            let seen: Vec<_> =
                (0..100).map(|turn| (point(&server, "production", 1 + turn % 2).status, ask("m"))).collect();
            is_done.store(true, Ordering::Relaxed);
            assert!(
                seen.iter().enumerate().all(|(turn, (status, answer))| *status == 200 && *answer == answers[turn % 2])
            );
        });
    }
}

#[test]
fn an_exported_model_imports_unchanged() {
    let (here, there) = (Server::start(), Server::start());
    let spec = json!({"target": "churned", "model": "churn", "loss": "hinge", "bins": 4, "crosses": [["plan", "tenure"]], "types": {"contract": "text"}, "decision": {"min_recall": 0.8, "abstain": 0.8}});
    let original = here.train(CHURN, spec);
    let exported = original.get("export?format=json").bytes;
    assert_eq!(there.post("models/import", &exported).expect(201)["metrics"], original.card["metrics"]);
    let copy = there.model("churn@1");
    assert!(copy.predict_file(CHURN) == original.predict_file(CHURN) && copy.get("export").bytes == exported);
    ["onnx", "sql"]
        .iter()
        .for_each(|format| drop(copy.get(&format!("export?format={format}")).problem(422, &["`contract`"])));

    let document: Value = serde_json::from_slice(&exported).unwrap();
    let edits = [
        ("/format_version", json!(9)),
        ("/weights/0", json!([1])),
        ("/model/head/positive", json!(5)),
        ("/model/features/encoders/0/number/input", json!(99)),
    ];
    for (pointer, value) in edits {
        let mut edited = document.clone();
        *edited.pointer_mut(pointer).unwrap() = value;
        there.post("models/import?name=edited", edited.to_string()).problem(422, &[]);
    }
}

#[test]
fn a_model_whose_scores_could_overflow_is_not_imported() {
    let server = Server::start();
    let document: Value = serde_json::from_slice(include_bytes!("stored/exported-2/model.json")).unwrap();
    for (end, norm) in [("low", 1e300), ("high", -1e300)] {
        let mut edited = document.clone();
        edited["model"]["features"]["encoders"][4]["vector"]["norm_bounds"][end] = json!(norm);
        server.post("models/import", edited.to_string()).problem(422, &["encoder 4"]);
    }
}
