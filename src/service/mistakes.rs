//! Lists the validation rows that a model got most wrong.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::evaluations::Evaluator;
use super::previews::{self, Record};
use super::spool::Output;
use crate::error::{Code, Result, ensure};
use crate::model::Mistake;
use crate::store::PageRequest;

#[derive(Serialize, ToSchema)]
pub struct Mistakes {
    model: String,
    /// The dataset that validation took its rows from.
    dataset: Option<String>,
    /// The worst come first. A model keeps the worst thousand.
    items: Vec<MistakenRow>,
    /// What to send as `after` for the next page. Null on the last.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct MistakenRow {
    /// The row's number in the dataset, from 1.
    row: u32,
    label: Value,
    /// What a model that had not seen the row predicted.
    predicted: Value,
    /// The probabilities that it gave to `label` and to `predicted`. Null if the model has none.
    probability: Option<f32>,
    confidence: Option<f32>,
    /// The row itself. Null once the dataset has been deleted.
    #[schema(value_type = Option<Object>)]
    values: Option<Record>,
}

impl Evaluator {
    /// Writes a page of [`Mistakes`] as JSON.
    pub async fn mistakes(&self, reference: &str, page: PageRequest) -> Result<Output> {
        let start = previews::offset(&page, "mistakes")?;
        let versioned = self.models.get(reference).await?;
        ensure!(
            versioned.model().mistakes().is_some(),
            Unsupported,
            "this model has no record of its mistakes: it was imported, trained without validation, or made by a release before 0.6.0"
        );
        let spec = &versioned.model().card.spec;
        let dataset = spec.others.get("validation").and_then(|validation| validation["id"].as_str());
        let dataset = dataset.or(spec.dataset.as_deref()).map(str::to_owned);
        let table = match self.datasets.table(dataset.as_deref().unwrap_or_default()).await {
            Err(error) if error.code == Code::NotFound => None,
            table => Some(table?),
        };
        let list = move || {
            let model = versioned.model();
            let mistakes = model.mistakes().unwrap_or_default();
            let limit = table.as_ref().map_or(page.limit, |table| previews::rows_that_fit(table, page.limit));
            let describe = |mistake: &Mistake| MistakenRow {
                row: mistake.row + 1,
                label: model.classes.labels[mistake.actual as usize].clone(),
                predicted: model.classes.labels[mistake.predicted as usize].clone(),
                probability: model.head.has_probabilities().then_some(mistake.probability),
                confidence: model.head.has_probabilities().then_some(mistake.confidence),
                values: table.clone().map(|table| Record { table, row: mistake.row as usize }),
            };
            Ok(Mistakes {
                model: versioned.reference().to_owned(),
                dataset,
                items: mistakes.iter().skip(start).take(limit).map(describe).collect(),
                next: (start + limit < mistakes.len()).then(|| (start + limit).to_string()),
            })
        };
        self.spool.write_json(list).await
    }
}
