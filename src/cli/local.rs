//! `linclass train` and `linclass predict`: the service's own library code, on local files.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use linclass::control::{Control, Progress};
use linclass::export::predictions::{JsonLabels, OutputFormat, PredictRequest, PredictionWriter};
use linclass::export::{portable, write_file};
use linclass::formats::{Absent, Part, ReadOptions, Reader, Source, read_parts};
use linclass::limits::Limits;
use linclass::model::{Model, PredictOptions, Rows};
use linclass::spec::{Spec, from_json};
use linclass::spill::Spill;
use linclass::table::Table;
use linclass::train::{Plan, TrainingData};
use linclass::{Code, Error, Result, Warning};
use serde_json::{Map, Value};

#[derive(clap::Args)]
pub struct Data {
    /// How to read the file, as in the API's query: --read delimiter=tab --read date_order=dmy
    #[arg(long, value_name = "OPTION=VALUE")]
    read: Vec<String>,
    #[command(flatten)]
    limits: Limits,
}

impl Data {
    pub(super) fn options(&self) -> Result<ReadOptions> {
        let pairs = self
            .read
            .iter()
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        linclass::http::parse_query::<ReadOptions, linclass::http::Nothing>(pairs).map(|(options, _)| options)
    }

    fn table(&self, paths: &[PathBuf], absent: Absent) -> Result<Table> {
        let options = self.options()?;
        let part = |path: &PathBuf| {
            let source = source(path).map_err(|error| error.at(path.display()))?;
            Ok(Part { source, path: if paths.len() > 1 { path.display().to_string() } else { String::new() } })
        };
        let read = read_parts(paths.iter().map(part).collect::<Result<_>>()?, &options, absent, &self.limits);
        // With several files, an error names its own.
        let (table, description) =
            read.map_err(|error| if let [path] = paths { error.at(path.display()) } else { error })?;
        warn(&description.warnings);
        Ok(table)
    }

    /// Opens a file that is to be scored, whose header is recognised by the `names`.
    pub(super) fn open<'a>(&'a self, path: &Path, options: &'a ReadOptions, names: &'a [String]) -> Result<Reader<'a>> {
        let reader = source(path).and_then(|source| Reader::open(source, options, &self.limits, Some(names)));
        reader.map_err(|error| error.at(path.display()))
    }

    pub(super) fn model(&self, path: &Path) -> Result<Model> {
        portable::read_file(path, &self.limits)
    }
}

fn source(path: &Path) -> Result<Source> {
    if path == Path::new("-") { Source::from_stream(std::io::stdin()) } else { Source::from_path(path) }
}

/// Users' text must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(super) fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(&warning.detail)));
}

#[derive(clap::Args)]
pub struct Train {
    /// The data or its parts, in any supported format, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Take a column that some parts lack as missing there
    #[arg(long)]
    absent_is_missing: bool,
    /// The column to predict
    #[arg(long, required_unless_present = "spec")]
    target: Option<String>,
    /// A job's spec, as JSON or @FILE. Its `validation.id` and `warm_start` are paths
    #[arg(long)]
    spec: Option<String>,
    /// Where to write the model, in the form that /models/import takes
    #[arg(long, short, default_value = "model.json")]
    output: PathBuf,
    #[command(flatten)]
    data: Data,
}

impl Train {
    fn spec(&self) -> Result<Spec> {
        let given = self.spec.as_deref().unwrap_or("{}");
        let json = given
            .strip_prefix('@')
            .map_or(Ok(given.into()), |path| std::fs::read(path).map_err(|error| Error::from(error).at(path)))?;
        let mut fields: Map<String, Value> = from_json(&json, Code::InvalidSpec)?;
        fields.extend(self.target.clone().map(|target| ("target".to_owned(), target.into())));
        Spec::from_json(Value::from(fields).to_string().as_bytes())
    }

    pub fn run(self) -> Result<()> {
        let (started, spec) = (Instant::now(), self.spec()?);
        let table =
            self.data.table(&self.files, if self.absent_is_missing { Absent::Missing } else { Absent::Error })?;
        let validation = spec
            .validation
            .as_ref()
            .and_then(|validation| validation.id.as_ref())
            .map(|path| self.data.table(&[path.into()], Absent::Error))
            .transpose()?;
        let old = spec.warm_start.as_ref().map(|path| self.data.model(path.as_ref())).transpose()?;
        let job = TrainingData {
            spec: &spec,
            table: &table,
            validation_table: validation.as_ref(),
            warm_start: old.as_ref(),
            limits: &self.data.limits,
        };
        let is_terminal = std::io::stderr().is_terminal();
        let model = Plan::new(job)?
            .with_spill(Spill::when_short(std::env::temp_dir().into()))?
            .train(&if is_terminal { progress_bar() } else { Control::default() });
        eprint!("{}", if is_terminal { "\r\x1b[K" } else { "" });
        let model = model?;
        model.save(&self.output)?;
        warn(&model.card.warnings);
        Ok(writeln!(
            std::io::stdout(),
            "{}\nWrote {} in {:.2} s.",
            summary(&model),
            self.output.display(),
            started.elapsed().as_secs_f64()
        )?)
    }
}

fn progress_bar() -> Control {
    const WIDTH: usize = 24;
    let state = Mutex::new((Progress::default(), None::<Instant>));
    Control::observed(move |change| {
        let Ok(mut state) = state.lock() else { return };
        change(&mut state.0);
        if state.1.is_none_or(|drawn| drawn.elapsed() > Duration::from_millis(50)) {
            let Progress { stage, done, iteration, cost, .. } = state.0;
            let filled = ((done * WIDTH as f64) as usize).min(WIDTH);
            let cost = cost.map_or_else(String::new, |cost| format!("iteration {iteration}, cost {cost:.5}"));
            eprint!("\r\x1b[K{:<10} [{:<WIDTH$}] {cost}", format!("{stage:?}"), "#".repeat(filled));
            state.1 = Some(Instant::now());
        }
    })
}

fn summary(model: &Model) -> String {
    let (card, spec) = (&model.card, &model.card.spec);
    let (kind, metrics) = card
        .metrics
        .validation
        .as_ref()
        .map_or(("training", &card.metrics.training), |metrics| ("validation", metrics));
    let loss = spec.others.get("loss").cloned().unwrap_or_default();
    let strength = spec.others.get("strength").and_then(Value::as_f64).unwrap_or_default();
    let mut lines = vec![
        format!(
            "{}: {} classes, {} rows, {} columns as {} features",
            spec.target,
            card.classes.len(),
            card.rows,
            card.inputs.len(),
            card.features
        ),
        format!(
            "{} loss, strength {strength:.2e}, {}",
            loss.as_str().unwrap_or_default(),
            if card.fit.converged { "converged" } else { "not converged" }
        ),
        format!("{:10}{kind:>16}{:>10}", "", "baseline"),
    ];
    let figures = |of: &linclass::metrics::Headline| [of.accuracy, of.log_loss, of.roc_auc, of.f1];
    for (at, name) in ["accuracy", "log loss", "ROC AUC", "F1"].into_iter().enumerate() {
        if let [Some(value), Some(spread), Some(baseline)] =
            [&metrics.headline, &metrics.spread, &metrics.baseline].map(|of| figures(of)[at])
        {
            lines.push(format!("{name:10}{value:8.3} ± {spread:.3}{baseline:10.3}"));
        }
    }
    let columns: Vec<String> = card
        .importance
        .iter()
        .take(5)
        .map(|share| format!("{} {:.0}%", share.column, 100.0 * share.importance))
        .collect();
    lines.push(format!("Most important: {}", columns.join(", ")));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

#[derive(clap::Args)]
pub struct Predict {
    /// The model's JSON file
    model: PathBuf,
    /// The rows, in any supported format, or - for standard input
    file: PathBuf,
    /// Where to write the predictions [default: standard output]
    #[arg(long, short)]
    output: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "csv")]
    format: OutputFormat,
    /// Columns to echo
    #[arg(long, value_delimiter = ',')]
    keep: Vec<String>,
    /// List only the most probable classes
    #[arg(long)]
    top_k: Option<std::num::NonZero<usize>>,
    /// Add the scores and the distance from the boundary
    #[arg(long)]
    scores: bool,
    /// Add this many of the largest contributions
    #[arg(long, default_value_t = 0)]
    explain: usize,
    /// Take a column that the file lacks as missing
    #[arg(long)]
    absent_is_missing: bool,
    #[command(flatten)]
    data: Data,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        let (model, options) = (self.data.model(&self.model)?, self.data.options()?);
        let names = [model.input_names(), self.keep.clone()].concat();
        let predict_options =
            PredictOptions { absent_is_missing: self.absent_is_missing, keep: self.keep, explain: self.explain };
        let request = PredictRequest {
            options: predict_options,
            format: self.format,
            top_k: self.top_k.map(Into::into),
            scores: self.scores,
        };
        let reader = self.data.open(&self.file, &options, &names)?;
        let write = |mut out: &mut dyn Write| {
            PredictionWriter { model: &model, json_labels: &JsonLabels::new(&model), request: &request }.write(
                "local",
                model.predict(Rows::File(&reader), &request.options),
                &mut out,
            )
        };
        let warnings = match &self.output {
            Some(path) => write_file(path, write),
            None => write(&mut std::io::stdout().lock()),
        };
        warnings.map(|warnings| warn(&warnings))
    }
}
