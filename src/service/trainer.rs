//! Finds what a job's spec refers to, and then checks or trains the job. The service trains only through here.

use std::sync::Arc;

use super::admission::Admission;
use super::datasets::Datasets;
use super::model_cache::{LoadedModel, ModelCache};
use crate::control::Control;
use crate::error::{Code, Error, Result, bail};
use crate::memory;
use crate::spec::Spec;
use crate::spill::Spill;
use crate::table::Table;
use crate::train::{Plan, TrainingData};

/// A spec, with the datasets and the model that it names.
pub(super) struct ResolvedSpec {
    pub spec: Spec,
    table: Arc<Table>,
    validation_table: Option<Arc<Table>>,
    warm_start: Option<Arc<LoadedModel>>,
}

pub(super) struct Trainer {
    datasets: Arc<Datasets>,
    models: Arc<ModelCache>,
    admission: Arc<Admission>,
}

impl Trainer {
    pub fn new(datasets: &Arc<Datasets>, models: &Arc<ModelCache>, admission: &Arc<Admission>) -> Arc<Self> {
        Arc::new(Self { datasets: datasets.clone(), models: models.clone(), admission: admission.clone() })
    }

    /// An `uploaded` table stands for the spec's `dataset`. A warm start is pinned to the version that it names now.
    pub async fn resolve(&self, mut spec: Spec, uploaded: Option<Arc<Table>>) -> Result<ResolvedSpec> {
        let table = match (uploaded, &spec.dataset) {
            (Some(table), None) => table,
            (None, Some(id)) => self.datasets.table(id).await.map_err(in_field("dataset"))?,
            (None, None) => {
                bail!(InvalidSpec, "`dataset` is required, unless the file is sent with the spec as multipart `data`")
            }
            (Some(_), Some(_)) => bail!(InvalidSpec, "`dataset` must be left out when a file is sent as `data`"),
        };
        let validation_table = match spec.validation.as_ref().and_then(|validation| validation.id.as_ref()) {
            Some(id) => Some(self.datasets.table(id).await.map_err(in_field("validation.id"))?),
            None => None,
        };
        let mut warm_start = None;
        if let Some(reference) = &mut spec.warm_start {
            let model = self.models.get(reference).await.map_err(in_field("warm_start"))?;
            *reference = model.reference().to_owned();
            warm_start = Some(model.loaded);
        }
        Ok(ResolvedSpec { spec, table, validation_table, warm_start })
    }

    /// Checks a spec against its data, and returns the bytes that its plan holds, which are the least that it can need.
    /// This blocks.
    pub fn check(&self, resolved: &ResolvedSpec) -> Result<u64> {
        memory::measure(|| self.plan(resolved)).map(|(_, bytes)| bytes)
    }

    /// Trains on the current thread pool. This blocks.
    pub fn train(&self, resolved: &ResolvedSpec, spill: Spill, control: &Control) -> Result<Arc<LoadedModel>> {
        LoadedModel::new(|| self.plan(resolved)?.with_spill(spill)?.train(control))
    }

    fn plan<'a>(&'a self, resolved: &'a ResolvedSpec) -> Result<Plan<'a>> {
        Plan::new(TrainingData {
            spec: &resolved.spec,
            table: &resolved.table,
            validation_table: resolved.validation_table.as_deref(),
            warm_start: resolved.warm_start.as_deref().map(|loaded| &loaded.model),
            limits: &self.admission.limits,
        })
    }
}

/// In a spec, a name that leads nowhere is a fault of the spec.
fn in_field(field: &'static str) -> impl Fn(Error) -> Error {
    move |error| {
        if error.code == Code::NotFound { Code::InvalidSpec.because(format!("`{field}`: {error}")) } else { error }
    }
}
