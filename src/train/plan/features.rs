//! What each input is to become, and which of those choices are left to validation.

use super::TrainingData;
use super::columns::{ChosenColumn, ChosenColumns, is_timestamp};
use super::image::Image;
use super::target::Target;
use crate::error::{Code, Result, ensure, quoted};
use crate::features::{Aspect, Pooling, Scaling};
use crate::memory;
use crate::spec::{Auto, Spec, TimeFeature, WhichColumns};
use crate::table::{ColumnIndex, Kind, Table, is_unspaced};

/// A job tries more than the plain features by itself from this many rows up.
pub(super) const MIN_ROWS_FOR_EXTRAS: usize = 500;
/// It tries bins if it has at most this many numbers.
pub(super) const MAX_BINNED_COLUMNS: usize = 64;
/// It takes character n-grams for texts of at most this mean length, if their bytes times the classes are at most this,
/// and at most the machine's memory divided by this.
const SHORT_TEXT_BYTES: usize = 250;
const MAX_CHARACTER_WORK: u64 = 100_000_000;
const CHARACTER_MEMORY_DIVISOR: u64 = 64;
/// The length and the script of a text column are judged from this many rows.
const SAMPLED_TEXTS: usize = 500;
/// A column lacks spaces if one in so many of the first characters of those texts is from such a script.
const SAMPLED_CHARACTERS: usize = 200;
const UNSPACED_DIVISOR: usize = 20;
/// A sparse pass with fewer outputs than this is no faster, since it waits on memory.
const MIN_COSTED_OUTPUTS: usize = 8;
/// One vocabulary may have this many terms, and may take the limit on weights divided by this.
const MAX_TERMS: usize = 1 << 21;
const TERMS_DIVISOR: usize = 8;
/// Fewer bins than this draw no curve, and more are seldom worth their time.
const MIN_BINS: usize = 4;
const MAX_BINS: usize = 32;

/// Whether an input gets features beyond its plain ones: bins for a number, and character n-grams for a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    No,
    Yes,
    /// It gets them if validation shows a gain.
    IfItHelps,
}

/// One of the things that a time can become.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimePart {
    Trend,
    Month,
    Weekday,
    Hour,
    /// The span since the time in the input of this index.
    Since(usize),
}

#[derive(Clone, PartialEq)]
pub enum TimePlan {
    Given(Vec<TimePart>),
    /// It gets the parts that help on the latest rows.
    WhatHelps,
}

#[derive(Clone)]
pub struct InputPlan {
    /// Its position in the table.
    pub column: usize,
    pub kind: Kind,
    /// Whether it stays an input even if it turns out to be of no use.
    pub is_required: bool,
    pub extra: Extra,
    /// This is set for a time, and for a number that is treated as one.
    pub time: Option<TimePlan>,
    /// The mean length of a text, in bytes.
    pub mean_length: usize,
}

impl InputPlan {
    /// Whether it is a number that is not treated as a time.
    pub fn may_bend(&self) -> bool {
        self.kind == Kind::Number && self.time.is_none()
    }
}

#[derive(Clone)]
pub struct FeaturePlan {
    pub inputs: Vec<InputPlan>,
    /// The inputs' positions in the table, as one slice.
    pub columns: Vec<usize>,
    /// The inputs of each cross, by their index. A time may stand for one of its aspects.
    pub crosses: Vec<Vec<(usize, Option<Aspect>)>>,
    pub image: Option<Image>,
    pub scaling: Scaling,
    pub pooling: Pooling,
    /// The number of bins of each number that gets any.
    pub bins: usize,
    pub clips: bool,
    /// Whether outliers that are too many to be slips get indicators, so that clipping them loses nothing.
    pub has_tails: bool,
    pub punctuation: bool,
    pub max_terms: usize,
}

impl FeaturePlan {
    pub(super) fn new(data: TrainingData, index: &ColumnIndex, chosen: ChosenColumns, target: &Target) -> Result<Self> {
        let TrainingData { spec, table, limits, .. } = data;
        let rows = target.examples.len();
        let columns: Vec<usize> = chosen.columns.iter().map(|chosen| chosen.column).collect();
        let input_of = |column: usize| columns.iter().position(|&chosen| chosen == column);
        let find = |name: &str, field: &str| find_input(&columns, index, name, field);
        let defaults = Defaults::new(spec, &chosen.columns, target);
        let mut inputs: Vec<InputPlan> = chosen.columns.iter().map(|chosen| defaults.input(table, chosen)).collect();
        list_character_ngrams(spec, &mut inputs, &find)?;
        list_time_features(spec, &mut inputs, &find)?;

        let of_cross = |cross: Vec<(usize, Option<Aspect>)>| {
            cross.into_iter().map(|(column, aspect)| (input_of(column).expect("it is required"), aspect)).collect()
        };
        let given_bins = spec.bins.as_ref().and_then(Auto::given).copied();
        let has_bias = spec.has_bias();
        // To the `auto` solver, centring changes only the bias, and with no penalty scaling changes nothing.
        let is_exact = !spec.solver().is_first_order();
        let scales = spec.standardizes() || (is_exact && spec.is_unpenalised());
        let clips = spec.clip.unwrap_or(spec.is_default_job());
        Ok(Self {
            image: spec.image_shape.as_ref().map(|shape| Image::find(shape, table, &chosen.eligible)).transpose()?,
            crosses: chosen.crosses.into_iter().map(of_cross).collect(),
            scaling: Scaling { has_bias, centers: has_bias && (scales || is_exact), scales },
            pooling: Pooling { min_count: spec.min_level_count, drops_base: has_bias && spec.is_unpenalised() },
            // The best number of bins for a histogram grows as the cube root of the rows.
            bins: given_bins.unwrap_or(((rows as f64).cbrt() as usize).clamp(MIN_BINS, MAX_BINS)),
            clips,
            has_tails: clips && inputs.iter().filter(|input| input.kind == Kind::Number).count() <= MAX_BINNED_COLUMNS,
            punctuation: spec.punctuation.unwrap_or(spec.is_default_job()),
            max_terms: (limits.max_weights / TERMS_DIVISOR / target.classes.len()).min(MAX_TERMS),
            inputs,
            columns,
        })
    }

    /// The index of the input that a `field` of the spec names.
    pub(super) fn find(&self, index: &ColumnIndex, name: &str, field: &str) -> Result<usize> {
        find_input(&self.columns, index, name, field)
    }

    /// Whether an input is kept even though it does not vary. Without a bias, a constant stands in for it.
    pub fn keeps_constant(&self, input: usize) -> bool {
        self.inputs[input].is_required || !self.scaling.has_bias
    }
}

fn find_input(columns: &[usize], index: &ColumnIndex, name: &str, field: &str) -> Result<usize> {
    let column = index.find(name, field)?;
    let unused = || Code::InvalidSpec.because(format!("`{field}`: column {} is not among the features", quoted(name)));
    columns.iter().position(|&chosen| chosen == column).ok_or_else(unused)
}

/// What an input gets unless the spec lists it by name.
struct Defaults<'a> {
    spec: &'a Spec,
    /// Whether the job tries bins, and takes character n-grams, without being asked to.
    tries_extras: bool,
    numbers: usize,
    /// The rows times the classes, or times a few if the classes are fewer.
    work_per_byte: usize,
}

impl<'a> Defaults<'a> {
    fn new(spec: &'a Spec, columns: &[ChosenColumn], target: &Target) -> Self {
        let rows = target.examples.len();
        Self {
            spec,
            tries_extras: spec.is_default_job() && spec.image_shape.is_none() && rows >= MIN_ROWS_FOR_EXTRAS,
            numbers: columns.iter().filter(|column| column.kind == Kind::Number).count(),
            work_per_byte: rows * target.outputs().max(MIN_COSTED_OUTPUTS),
        }
    }

    fn input(&self, table: &Table, &ChosenColumn { column, kind, is_required }: &ChosenColumn) -> InputPlan {
        let mut input = InputPlan { column, kind, is_required, extra: Extra::No, time: None, mean_length: 0 };
        match kind {
            Kind::Datetime if self.spec.is_default_job() => input.time = Some(TimePlan::WhatHelps),
            Kind::Datetime => {
                let parts = [TimePart::Trend, TimePart::Month, TimePart::Weekday, TimePart::Hour];
                input.time = Some(TimePlan::Given(parts.into()));
            }
            Kind::Number => {
                input.extra = self.bins();
                let is_free = self.spec.is_default_job() && input.extra != Extra::Yes;
                if is_free && is_timestamp(&table.columns[column], kind) {
                    (input.extra, input.time) = (Extra::No, Some(TimePlan::WhatHelps));
                }
            }
            Kind::Text => {
                let texts = table.cells(column).step_by((table.rows() / SAMPLED_TEXTS) | 1);
                let texts: Vec<_> = texts.map(|cell| cell.spelling()).collect();
                input.mean_length = texts.iter().map(|text| text.len()).sum::<usize>() / texts.len();
                input.extra = self.character_ngrams(&texts, input.mean_length);
            }
            _ => {}
        }
        input
    }

    fn bins(&self) -> Extra {
        match self.spec.bins {
            Some(Auto::Given(2..)) => Extra::Yes,
            Some(Auto::Auto) => Extra::IfItHelps,
            None if self.tries_extras && self.numbers <= MAX_BINNED_COLUMNS => Extra::IfItHelps,
            _ => Extra::No,
        }
    }

    fn character_ngrams(&self, texts: &[impl AsRef<str>], mean_length: usize) -> Extra {
        let characters = || texts.iter().flat_map(|text| text.as_ref().chars().take(SAMPLED_CHARACTERS));
        // Words cannot be told apart in a script without spaces, even if only some of the texts are in one.
        let lacks_spaces =
            || characters().filter(|&c| is_unspaced(c)).count() * UNSPACED_DIVISOR > characters().count();
        let max_work = memory::share(CHARACTER_MEMORY_DIVISOR).min(MAX_CHARACTER_WORK) as usize;
        let is_affordable = mean_length <= SHORT_TEXT_BYTES && mean_length * self.work_per_byte <= max_work;
        match &self.spec.char_ngrams {
            Some(Auto::Given(WhichColumns::All(true))) => Extra::Yes,
            Some(Auto::Given(_)) => Extra::No,
            _ if lacks_spaces() => Extra::Yes,
            Some(Auto::Auto) => Extra::IfItHelps,
            None if self.tries_extras && is_affordable => Extra::Yes,
            None => Extra::No,
        }
    }
}

type FindInput<'a> = dyn Fn(&str, &str) -> Result<usize> + 'a;

fn list_character_ngrams(spec: &Spec, inputs: &mut [InputPlan], find: &FindInput) -> Result<()> {
    let Some(Auto::Given(WhichColumns::Listed(names))) = &spec.char_ngrams else { return Ok(()) };
    for name in names {
        let input = &mut inputs[find(name, "char_ngrams")?];
        ensure!(input.kind == Kind::Text, InvalidSpec, "`char_ngrams`: column {} is not a text", quoted(name));
        input.extra = Extra::Yes;
    }
    Ok(())
}

fn list_time_features(spec: &Spec, inputs: &mut [InputPlan], find: &FindInput) -> Result<()> {
    for (name, features) in spec.time_features.iter().flatten() {
        let input = find(name, "time_features")?;
        let kind = inputs[input].kind;
        let mut parts = Vec::new();
        for feature in features {
            let part = match feature {
                TimeFeature::Trend => TimePart::Trend,
                TimeFeature::Month => TimePart::Month,
                TimeFeature::Weekday => TimePart::Weekday,
                TimeFeature::Hour => TimePart::Hour,
                TimeFeature::Since(start) => TimePart::Since(find(start, "time_features")?),
            };
            if let TimePart::Since(start) = part {
                let is_pair = start != input && inputs[start].kind == kind;
                ensure!(
                    is_pair,
                    InvalidSpec,
                    "`time_features`: `since` must name another {} than {}",
                    kind.name(),
                    quoted(name)
                );
            }
            parts.extend((!parts.contains(&part)).then_some(part));
        }
        let suits_numbers = parts.iter().all(|part| matches!(part, TimePart::Trend | TimePart::Since(_)));
        ensure!(
            kind == Kind::Datetime || (kind == Kind::Number && suits_numbers),
            InvalidSpec,
            "`time_features`: column {} is a {}; make it a `datetime` in `types`",
            quoted(name),
            kind.name()
        );
        (inputs[input].extra, inputs[input].time) = (Extra::No, Some(TimePlan::Given(parts)));
    }
    Ok(())
}
