//! Which curves, interactions and scales a job has or looks for, and which of its numbers are monotone.

use std::collections::BTreeSet;

use hashbrown::HashSet;

use super::TrainingData;
use super::features::{Extra, FeaturePlan, MAX_BINNED_COLUMNS, MIN_ROWS_FOR_EXTRAS, TimePart, TimePlan};
use super::target::Target;
use crate::error::{Result, bail, ensure, quoted};
use crate::spec::{Auto, Monotone, Spec, TermScales};
use crate::table::{ColumnIndex, Kind};

/// `"auto"` adds at most this many interactions. A search on very many rows adds fewer, so that its folds have at most so
/// many cells in them. It always has room for a few.
const MAX_AUTO_INTERACTIONS: usize = 64;
const MAX_INTERACTION_CELLS: usize = 100_000_000;
const MIN_AUTO_INTERACTIONS: usize = 4;
/// A job looks for curves and scales by itself if its inputs times its outputs are at most this.
const MAX_SMOOTHED_WEIGHTS: usize = 2048;
/// With many numbers, it looks for curves only if they have at most this many cells, since each takes four times the room.
const MAX_CURVE_CELLS: usize = 10_000_000;
/// It looks for interactions by itself with at most this many classes, since each class has a table of its own.
const MAX_INTERACTING_CLASSES: usize = 30;
/// More bins than this gain nothing, and fewer save next to no time.
const CURVE_BINS: usize = 32;
/// The solver holds a matrix over the weights that have a sign, so it takes only so many.
pub const MAX_MONOTONE_WEIGHTS: usize = 4096;
/// The interactions that a job finds may have this many between them, which keeps it quick.
pub const MAX_FOUND_MONOTONE_WEIGHTS: usize = 512;
pub const CALENDAR_PARTS: [(&str, TimePart); 3] =
    [(":month", TimePart::Month), (":weekday", TimePart::Weekday), (":hour", TimePart::Hour)];

/// What lies along one axis of an interaction: a number, a category, or a calendar part of a time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable {
    pub input: usize,
    pub part: Option<TimePart>,
}

/// Some features that share a scale. All but a table belong to the input of that index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TermKind {
    /// The features that the input has in any model.
    Plain(usize),
    /// Smooth functions of a number's rank.
    Curve(usize),
    /// One feature for each knot of that curve, by which a single value can stand out.
    Spikes(usize),
    /// An interaction. Its variables are in ascending order.
    Table(Vec<Variable>),
}

#[derive(Clone)]
pub struct Term {
    pub kind: TermKind,
    /// Multiplies its features. The prior variance of their weights is `scale² / (strength · rows)`.
    pub scale: f64,
}

impl Term {
    /// Whether it is a part of a number's curve.
    pub fn is_curve(&self) -> bool {
        matches!(self.kind, TermKind::Curve(_) | TermKind::Spikes(_))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, TermKind::Table(_))
    }
}

#[derive(Clone, Default)]
pub struct TermsPlan {
    /// The terms that the spec lists. With those, nothing else is looked for.
    pub given: Vec<Term>,
    /// The numbers that have a curve among those, or else that get one if validation shows a gain.
    pub curves: BTreeSet<usize>,
    /// Whether terms are looked for.
    pub searches: bool,
    /// Whether the given ones were found on a sample of the rows.
    pub are_from_sample: bool,
    /// The knots of a curve cut its number into this many even parts.
    pub bins: usize,
    /// Whether each column's plain features get a scale of their own.
    pub rescales: bool,
    pub max_interactions: usize,
    /// For each input, whether it is monotone.
    pub monotone: Vec<Option<Monotone>>,
    pub contrast: bool,
}

impl TermsPlan {
    /// Numbers that it gives curves, or holds monotone, lose from `features` whatever would clash with that.
    /// `searched_rows` counts each row that a search has once for each fold.
    pub(super) fn new(
        data: TrainingData,
        index: &ColumnIndex,
        features: &mut FeaturePlan,
        target: &Target,
        searched_rows: usize,
    ) -> Result<Self> {
        let spec = data.spec;
        let monotone = find_monotone(spec, index, features, target)?;
        let has_kind = |kinds: &[Kind]| features.inputs.iter().any(|input| kinds.contains(&input.kind));
        // L1 is asked for to have few weights, and a hinge on wide data needs a solver that cannot scale features.
        let is_wide_hinge = has_kind(&[Kind::Text, Kind::Sparse]) && spec.losses().iter().any(|loss| loss.has_margin());
        let is_free =
            spec.is_default_job() && spec.l1_ratios() == [0.0] && !is_wide_hinge && spec.image_shape.is_none();
        let has_rows = target.examples.len() >= MIN_ROWS_FOR_EXTRAS;
        let is_affordable = features.inputs.len() * target.outputs() <= MAX_SMOOTHED_WEIGHTS;
        let affordable = (MAX_INTERACTION_CELLS / searched_rows).clamp(MIN_AUTO_INTERACTIONS, MAX_AUTO_INTERACTIONS);
        let max_interactions = match spec.interactions {
            Some(Auto::Given(count)) => count,
            Some(Auto::Auto) => affordable,
            None if is_free && has_rows && target.classes.len() <= MAX_INTERACTING_CLASSES => affordable,
            None => 0,
        };
        let contrast = has_kind(&[Kind::Text]) && spec.contrast.unwrap_or(is_free && has_rows);
        let mut plan = Self { monotone, contrast, ..Self::default() };
        let numbers: Vec<usize> =
            (0..features.inputs.len()).filter(|&input| features.inputs[input].may_bend()).collect();
        let cells = numbers.len() * target.examples.len();
        let has_curves = match spec.bins {
            Some(Auto::Given(_)) => false,
            Some(Auto::Auto) => is_free,
            None => {
                is_free
                    && has_rows
                    && is_affordable
                    && (numbers.len() <= MAX_BINNED_COLUMNS || cells <= MAX_CURVE_CELLS)
            }
        };
        if let Some(listed) = &spec.terms {
            plan.settle(given_terms(listed, spec, index, features)?);
        } else {
            plan.curves.extend(numbers.iter().filter(|_| has_curves));
            plan.rescales = is_free && has_rows && is_affordable && (max_interactions > 0 || !has_no_bins(spec));
            plan.max_interactions = max_interactions;
            plan.searches = plan.rescales || !plan.curves.is_empty() || max_interactions > 0;
        }
        // Where the spec lists curves, `bins` is for those.
        let lists_curves = plan.given.iter().any(Term::is_curve);
        plan.bins = spec.bins.as_ref().and_then(Auto::given).copied().filter(|_| lists_curves).unwrap_or(CURVE_BINS);
        for input in numbers.into_iter().filter(|_| has_curves || lists_curves) {
            features.inputs[input].extra = Extra::No;
        }
        Ok(plan)
    }

    /// Takes these terms, and looks for no others.
    pub fn settle(&mut self, terms: Vec<Term>) {
        let curve = |term: &Term| match term.kind {
            TermKind::Curve(input) | TermKind::Spikes(input) => Some(input),
            _ => None,
        };
        self.curves = terms.iter().filter_map(curve).collect();
        (self.given, self.searches, self.rescales, self.max_interactions) = (terms, false, false, 0);
    }

    pub fn has_monotone(&self) -> bool {
        self.monotone.iter().any(Option::is_some)
    }
}

/// One bin is a straight line.
fn has_no_bins(spec: &Spec) -> bool {
    matches!(spec.bins, Some(Auto::Given(0 | 1)))
}

fn find_monotone(
    spec: &Spec,
    index: &ColumnIndex,
    features: &mut FeaturePlan,
    target: &Target,
) -> Result<Vec<Option<Monotone>>> {
    let mut monotone = vec![None; features.inputs.len()];
    for (name, &direction) in spec.monotone.iter().flatten() {
        let classes = target.classes.len();
        ensure!(classes == 2, InvalidSpec, "`monotone` is for two classes, and the target has {classes}");
        let input = features.find(index, name, "monotone")?;
        let column = quoted(name);
        let kind = features.inputs[input].kind;
        ensure!(
            kind == Kind::Number,
            InvalidSpec,
            "`monotone`: column {column} is a {}, not a number; if it holds numbers, say so in `types`",
            kind.name()
        );
        let is_crossed = features.crosses.iter().flatten().any(|part| part.0 == input);
        ensure!(!is_crossed, InvalidSpec, "`monotone`: column {column} is in `crosses`, which follow no direction");
        let is_time = |other: usize| match &features.inputs[other].time {
            Some(TimePlan::Given(parts)) => other == input || parts.contains(&TimePart::Since(input)),
            _ => false,
        };
        let is_time = (0..features.inputs.len()).any(is_time);
        ensure!(!is_time, InvalidSpec, "`monotone`: column {column} is in `time_features`, which follow no direction");
        let is_new = monotone[input].replace(direction).is_none();
        ensure!(is_new, InvalidSpec, "`monotone` names column {column} twice");
        features.inputs[input].time = None;
    }
    Ok(monotone)
}

/// A spec that is posted again may leave out some columns, or set `bins` or `interactions`. Its terms give way to that.
fn given_terms(listed: &[TermScales], spec: &Spec, index: &ColumnIndex, features: &FeaturePlan) -> Result<Vec<Term>> {
    let mut terms = Vec::new();
    let mut seen = HashSet::new();
    let mut tables_left = spec.interactions.as_ref().and_then(Auto::given).copied().unwrap_or(usize::MAX);
    for TermScales { columns, scale, curve, spikes } in listed {
        let variables = columns.iter().map(|name| variable(name, index, features));
        let Some(mut variables) = variables.collect::<Result<Option<Vec<Variable>>>>()? else { continue };
        let scale = scale.unwrap_or(1.0);
        let mut own = Vec::new();
        if let [Variable { input, part: None }] = variables[..] {
            own.push((TermKind::Plain(input), scale));
            if features.inputs[input].may_bend() && !has_no_bins(spec) {
                own.extend(curve.map(|scale| (TermKind::Curve(input), scale)));
                own.extend(spikes.map(|scale| (TermKind::Spikes(input), scale)));
            }
        } else {
            variables.iter().zip(columns).try_for_each(|(&variable, name)| check_axis(variable, name, features))?;
            variables.sort_unstable();
            let is_distinct = variables.len() > 1 && variables.is_sorted_by(|a, b| a < b);
            ensure!(is_distinct, InvalidSpec, "`terms`: an interaction needs two or three different columns");
            own.extend((tables_left > 0).then_some((TermKind::Table(variables), scale)));
            tables_left = tables_left.saturating_sub(1);
        }
        for (kind, scale) in own {
            let is_new = seen.insert(kind.clone());
            ensure!(is_new, InvalidSpec, "`terms` lists {} twice", quoted(&columns.join(" × ")));
            terms.push(Term { kind, scale });
        }
    }
    Ok(terms)
}

/// Returns nothing for a column of the table that is not among the features.
fn variable(name: &str, index: &ColumnIndex, features: &FeaturePlan) -> Result<Option<Variable>> {
    let of_time = |(suffix, part)| Some((index.find(name.strip_suffix(suffix)?, "terms").ok()?, Some(part)));
    let whole = index.find(name, "terms").map(|column| (column, None));
    let (column, part) = whole.or_else(|error| CALENDAR_PARTS.into_iter().find_map(of_time).ok_or(error))?;
    let Some(input) = features.columns.iter().position(|&own| own == column) else { return Ok(None) };
    let is_apt = part.is_none() || features.inputs[input].kind == Kind::Datetime;
    ensure!(is_apt, InvalidSpec, "`terms`: {} is a part of a column that is not a time", quoted(name));
    Ok(Some(Variable { input, part }))
}

fn check_axis(variable: Variable, name: &str, features: &FeaturePlan) -> Result<()> {
    match features.inputs[variable.input].kind {
        Kind::Number | Kind::Boolean | Kind::Category => Ok(()),
        Kind::Datetime if variable.part.is_some() => Ok(()),
        kind => bail!(
            InvalidSpec,
            "`terms`: column {} is a {}, which cannot be in an interaction",
            quoted(name),
            kind.name()
        ),
    }
}
