//! `linclass train` and `linclass predict`.

use serde_json::{Value, json};

use crate::server::{Server, linclass};
use crate::tables::CHURN;

#[test]
fn local_training_and_scoring_match_the_service() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::start());
    std::fs::write(folder.path().join("churn.csv"), CHURN).unwrap();
    let run = |arguments: &[&str]| {
        let output = linclass().current_dir(&folder).args(arguments).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (succeeded, summary, warnings) =
        run(&["train", "churn.csv", "--target", "churned", "--spec", r#"{"loss": "squared_hinge"}"#]);
    assert!(
        succeeded && summary.contains("ROC AUC") && warnings.contains("customer_id") && !warnings.contains('\x1b'),
        "{summary}{warnings}"
    );
    let predictions: Value =
        serde_json::from_str(&run(&["predict", "model.json", "churn.csv", "--format", "json"]).1).unwrap();
    assert_eq!(
        predictions["predictions"],
        json!(server.train(CHURN, json!({"target": "churned", "loss": "squared_hinge"})).predict_file(CHURN))
    );
    assert!(
        run(&["predict", "model.json", "churn.csv", "--keep", "customer_id"])
            .1
            .starts_with("customer_id,label,probability_no,probability_yes\nC00001,")
    );
    server.post("models/import?name=local", std::fs::read(folder.path().join("model.json")).unwrap()).expect(201);

    std::fs::write(folder.path().join("bad.csv"), CHURN.to_owned() + "C9,long,monthly,plus,1,1,true,no\n").unwrap();
    let (succeeded, _, message) = run(&["predict", "model.json", "bad.csv", "-o", "out.csv"]);
    assert!(!succeeded && message.contains("row 1001") && !folder.path().join("out.csv").exists(), "{message}");
    assert!(run(&["train", "churn.csv", "--target", "churned", "--read", "delimeter=tab"]).2.contains("`delimiter`"));
}
