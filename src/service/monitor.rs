//! Reports on the rows that a model has served: their drift, the accuracy to expect, and that which labels have shown.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use utoipa::{IntoParams, ToSchema};

use super::lifecycle::blocking;
use super::log::Logs;
use super::model_cache::{ModelCache, VersionedModel};
use super::periods::{Period, parse_time, spell_time};
use super::spool::{Output, Spool};
use super::stored_json::from_large;
use super::traffic::{FLUSH_INTERVAL, Traffic};
use crate::error::{Code, Result, Warning, ensure};
use crate::metrics::{Expected, Summary};
use crate::model::drift::{Drift, NO_PROFILE, Tally};
use crate::store::{Store, now_millis};

/// By default, a longer time is shown by day.
const MAX_HOURLY_MILLIS: i64 = 3 * Period::Day.millis();
const MAX_VERSIONS: usize = 10;
/// Prometheus gets the figures of this many versions, since each makes several series.
const MAX_SCRAPED_VERSIONS: usize = 100;
/// Counts are read this many periods at a time, since those of a wide model are large.
const PAGE_PERIODS: usize = 32;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MonitorRequest {
    /// A time, or an age such as `12h` or `7d`. By default a day before `until`.
    since: Option<String>,
    /// By default now. Both are widened to whole periods, in UTC.
    until: Option<String>,
    /// By default hours, for up to three days.
    #[param(inline)]
    period: Option<Period>,
    /// With `false`, the log is not read, and there are no actual figures.
    actual: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct MonitorReport {
    model: String,
    since: String,
    until: String,
    period: Period,
    #[serde(flatten)]
    drift: Drift,
    /// The figures of the logged rows that have a label. Null until there is feedback.
    actual: Option<Summary>,
    /// Those in which this version served any row.
    periods: Vec<PeriodFigures>,
    /// The newest ten versions that served any row in this time.
    versions: Vec<VersionFigures>,
    warnings: Vec<Warning>,
}

#[derive(Serialize, ToSchema)]
pub struct PeriodFigures {
    start: String,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize, ToSchema)]
pub struct VersionFigures {
    version: i64,
    #[serde(flatten)]
    figures: Figures,
}

/// A report in brief.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = TrafficFigures)]
pub struct Figures {
    pub(super) rows: u64,
    pub(super) drifted: Option<bool>,
    drifted_columns: Vec<String>,
    effect: Option<f64>,
    pub(super) expected: Option<Expected>,
    actual: Option<Summary>,
}

impl Figures {
    fn new(drift: &Drift) -> Self {
        let Drift { rows, drifted, effect, ref expected, .. } = *drift;
        let drifted_columns = drift.drifted_columns().map(str::to_owned).collect();
        Self { rows, drifted, drifted_columns, effect, expected: expected.clone(), actual: None }
    }
}

/// Whole periods of one length.
#[derive(Clone)]
struct Window {
    period: Period,
    times: Range<i64>,
}

pub struct Monitor {
    store: Arc<Store>,
    models: Arc<ModelCache>,
    traffic: Arc<Traffic>,
    logs: Arc<Logs>,
    spool: Spool,
}

impl Monitor {
    pub(super) fn new(
        store: &Arc<Store>,
        models: &Arc<ModelCache>,
        traffic: &Arc<Traffic>,
        logs: &Arc<Logs>,
        spool: &Spool,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            models: models.clone(),
            traffic: traffic.clone(),
            logs: logs.clone(),
            spool: spool.clone(),
        })
    }

    /// Writes a [`MonitorReport`] as JSON.
    pub async fn report(&self, reference: &str, request: MonitorRequest) -> Result<Output> {
        let window = self.window(&request)?;
        let model = self.models.get(reference).await?;
        let _ = timeout(FLUSH_INTERVAL, self.traffic.flush()).await;
        let (drift, mut periods) = self.read(&model, &window, true).await?;
        let mut versions = self.other_versions(&model, &window).await?;
        if drift.rows > 0 {
            versions.insert(model.version(), Figures::new(&drift));
        }
        let mut warnings = self.warnings(&model, &window);
        let labelled = match request.actual {
            Some(false) => BTreeMap::new(),
            _ => self.logs.actual(model.name(), window.times.clone()).await.or_else(|error| {
                if ![Code::LimitExceeded, Code::DamagedData].contains(&error.code) {
                    return Err(error);
                }
                warnings.push(Warning::new("no_actual", format!("the log could not be joined to its labels: {error}")));
                Ok(BTreeMap::new())
            })?,
        };

        let report = move || {
            let mut actual = None;
            for (version, rows) in labelled.into_iter().rev() {
                let is_own = version == model.version();
                warnings.extend(rows.warning(version));
                let Some((whole, by_period)) = rows.summarise(is_own.then_some(|time| window.period.start_of(time)))
                else {
                    continue;
                };
                by_period.into_iter().for_each(|(start, own)| periods.entry(start).or_default().actual = Some(own));
                actual = actual.or(is_own.then(|| whole.clone()));
                versions.entry(version).or_default().actual = Some(whole);
            }
            let versions = versions.into_iter().rev().take(MAX_VERSIONS);
            Ok(MonitorReport {
                model: model.reference().to_owned(),
                since: spell_time(window.times.start),
                until: spell_time(window.times.end),
                period: window.period,
                drift,
                actual,
                periods: periods
                    .into_iter()
                    .map(|(start, figures)| PeriodFigures { start: spell_time(start), figures })
                    .collect(),
                versions: versions.map(|(version, figures)| VersionFigures { version, figures }).collect(),
                warnings,
            })
        };
        self.spool.write_json(report).await
    }

    fn window(&self, request: &MonitorRequest) -> Result<Window> {
        let until = parse_time("until", request.until.as_deref())?.unwrap_or_else(|| now_millis() + 1);
        let since = parse_time("since", request.since.as_deref())?.unwrap_or(until - Period::Day.millis());
        ensure!(since < until, InvalidQuery, "`since` must be before `until`, which by default is now");
        let is_hourly = until - since <= MAX_HOURLY_MILLIS + 1000 && since >= self.traffic.kept_since(Period::Hour);
        let period = request.period.unwrap_or(if is_hourly { Period::Hour } else { Period::Day });
        Ok(Window { period, times: period.start_of(since)..period.start_of(until - 1) + period.millis() })
    }

    fn warnings(&self, model: &VersionedModel, window: &Window) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if model.model().drift_profile.is_none() {
            warnings.push(Warning::new("no_profile", NO_PROFILE));
        }
        let kept_since = self.traffic.kept_since(window.period);
        if self.traffic.days == 0 {
            warnings.push(Warning::new("monitoring_off", "no rows are counted, since --monitor-days is 0"));
        } else if window.period == Period::Hour && window.times.start < kept_since {
            let detail =
                format!("hours are kept only since {}; for earlier rows add `period=day`", spell_time(kept_since));
            warnings.push(Warning::new("hours_expired", detail));
        }
        warnings
    }

    /// The report on a whole window, and if it is `by_period` the figures of each period under its start.
    async fn read(
        &self,
        model: &VersionedModel,
        window: &Window,
        by_period: bool,
    ) -> Result<(Drift, BTreeMap<i64, Figures>)> {
        let (mut total, mut periods) = (Tally::default(), BTreeMap::new());
        let mut times = window.times.clone();
        loop {
            let version = (model.name(), model.version());
            let page = self.store.traffic(version, window.period.millis(), times.clone(), PAGE_PERIODS).await?;
            let (next, model) = (page.get(PAGE_PERIODS - 1).map(|(start, _)| start + 1), model.clone());
            let add_page = move || {
                for (start, json) in page {
                    let tally = from_large(&json)?;
                    periods.extend(by_period.then(|| (start, Figures::new(&Drift::new(model.model(), &tally)))));
                    total.merge(&tally);
                }
                let drift = next.is_none().then(|| Drift::new(model.model(), &total));
                Ok((total, periods, drift))
            };
            let drift;
            (total, periods, drift) = blocking(add_page).await?;
            match drift {
                Some(drift) => return Ok((drift, periods)),
                None => times.start = next.expect("there is another page"),
            }
        }
    }

    async fn other_versions(&self, model: &VersionedModel, window: &Window) -> Result<BTreeMap<i64, Figures>> {
        let served =
            self.store.served_versions(model.name(), window.period.millis(), window.times.clone(), MAX_VERSIONS);
        let mut versions = BTreeMap::new();
        for version in served.await?.into_iter().filter(|&version| version != model.version()) {
            let other = match self.models.get(&format!("{}@{version}", model.name())).await {
                Err(error) if error.code == Code::NotFound => continue,
                other => other?,
            };
            versions.insert(version, Figures::new(&self.read(&other, window, false).await?.0));
        }
        Ok(versions)
    }

    /// For the loaded versions that this process has served, the figures of all replicas in this period and the last.
    pub(super) async fn latest(&self) -> Result<Vec<(VersionedModel, Period, Figures)>> {
        self.traffic.flush().await;
        let served = self.traffic.served().into_iter().filter_map(|reference| self.models.peek(&reference));
        let mut latest = Vec::new();
        for model in served.take(MAX_SCRAPED_VERSIONS).collect::<Vec<_>>() {
            for period in Period::ALL {
                let window = Window { period, times: period.start_of(now_millis()) - period.millis()..i64::MAX };
                latest.push((model.clone(), period, Figures::new(&self.read(&model, &window, false).await?.0)));
            }
        }
        Ok(latest)
    }
}
