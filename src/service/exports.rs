//! Turns a stored model into another form: an export, its effects, its weights, its templates or its boundary.

use std::io::{self, Write};
use std::sync::Arc;

use super::datasets::Datasets;
use super::model_cache::{ModelCache, VersionedModel};
use super::spool::{Output, OutputWriter, Spool};
use crate::error::{Code, Result};
use crate::export::{boundary, effects, onnx, portable, sql, templates, weights};
use crate::model::Model;

pub enum Export {
    Json,
    Onnx,
    Sql(sql::Options),
}

pub enum TemplateView {
    /// This many of the strongest features on each side, as JSON.
    Strongest(usize),
    Png,
}

pub struct Exporter {
    datasets: Arc<Datasets>,
    models: Arc<ModelCache>,
    spool: Spool,
}

impl Exporter {
    pub(super) fn new(datasets: &Arc<Datasets>, models: &Arc<ModelCache>, spool: &Spool) -> Self {
        Self { datasets: datasets.clone(), models: models.clone(), spool: spool.clone() }
    }

    /// Also returns the version that was exported.
    pub async fn export(&self, reference: &str, format: Export) -> Result<(Output, VersionedModel)> {
        let model = self.models.get(reference).await?;
        let output = self.write(model.clone(), move |versioned, out| match format {
            Export::Json => portable::write(versioned.model(), versioned.name(), out),
            Export::Onnx => Ok(out.write_all(&onnx::encode(versioned.model(), versioned.reference())?)?),
            Export::Sql(options) => Ok(out.write_all(sql::query(versioned.model(), &options)?.as_bytes())?),
        });
        Ok((output.await?, model))
    }

    /// Writes as JSON the effects on one class, which by default is the positive one or else the first.
    pub async fn effects(
        &self,
        reference: &str,
        class: Option<String>,
        column: Option<String>,
        top: usize,
    ) -> Result<Output> {
        let model = self.models.get(reference).await?;
        let default = model.model().head.positive.filter(|_| class.is_none());
        let class = default.unwrap_or(select_classes(model.model(), class)?[0]);
        self.write(model, move |versioned, out| {
            let effects = effects::list(versioned.model(), class, column.as_deref(), top)?;
            Ok(serde_json::to_writer(out, &effects).map_err(io::Error::from)?)
        })
        .await
    }

    /// Writes the weights as JSON.
    pub async fn weights(&self, reference: &str, options: weights::Options) -> Result<Output> {
        let model = self.models.get(reference).await?;
        self.write(model, move |versioned, out| weights::write(versioned.model(), options, out)).await
    }

    /// Shows the template of one class, or by default of each.
    pub async fn templates(&self, reference: &str, class: Option<String>, view: TemplateView) -> Result<Output> {
        let model = self.models.get(reference).await?;
        let classes = select_classes(model.model(), class)?;
        self.write(model, move |versioned, out| match view {
            TemplateView::Png => Ok(out.write_all(&templates::picture(versioned.model(), &classes)?)?),
            TemplateView::Strongest(top) => {
                let strongest = templates::strongest(versioned.model(), &classes, top);
                Ok(serde_json::to_writer(out, &strongest).map_err(io::Error::from)?)
            }
        })
        .await
    }

    /// Draws the decision regions as SVG, with some training rows if their dataset still exists.
    pub async fn boundary(&self, reference: &str, x: Option<String>, y: Option<String>) -> Result<Output> {
        let model = self.models.get(reference).await?;
        let table = self.datasets.table(model.model().card.spec.dataset.as_deref().unwrap_or_default()).await.ok();
        self.write(model, move |versioned, out| {
            let svg = boundary::draw(versioned.model(), table.as_deref(), x.as_deref(), y.as_deref())?;
            Ok(out.write_all(svg.as_bytes())?)
        })
        .await
    }

    async fn write(
        &self,
        model: VersionedModel,
        write: impl FnOnce(&VersionedModel, &mut OutputWriter) -> Result<()> + Send + 'static,
    ) -> Result<Output> {
        Ok(self.spool.write(move |out| write(&model, out)).await?.0)
    }
}

fn select_classes(model: &Model, class: Option<String>) -> Result<Vec<usize>> {
    let Some(class) = class else { return Ok((0..model.classes.len()).collect()) };
    let index = model.classes.named(&class.into(), "class");
    Ok(vec![index.map_err(|error| Code::InvalidQuery.because(error.detail))?])
}
