//! What `/evaluate` and `/compare` say of a model's own training data.

use serde_json::{Value, json};

use crate::server::{Server, list};
use crate::tables::two_classes;

#[test]
fn figures_on_the_training_dataset_come_with_one_warning() {
    let server = Server::start();
    let model = server.train(two_classes(200, 1, 0.0), json!({"model": "m"}));
    let other = server.upload(two_classes(200, 2, 0.0));
    let count = |report: &Value| list(&report["warnings"]).iter().filter(|it| it["code"] == "trained_on_this").count();
    for (dataset, expected) in [(&model.card["spec"]["dataset"], 1), (&other["id"], 0)] {
        assert_eq!(count(&model.post("evaluate", json!({"dataset": dataset}).to_string()).expect(200)), expected);
        let comparison = server.post("models/compare", json!({"models": ["m", "m"], "dataset": dataset}).to_string());
        assert_eq!(list(&comparison.expect(200)["models"]).iter().map(count).collect::<Vec<_>>(), [expected; 2]);
    }
}
