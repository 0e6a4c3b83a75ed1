//! From the survey of a whole column to its type, its conventions and its description.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cell::{Cell, Kind, is_placeholder};
use super::evidence::Votes;
use super::levels::{Group, parse_boolean};
use super::number::{self, Decimal};
use super::parse::ParseOptions;
use super::survey::{Storage, Survey};
use super::time::{self, DateOrder};
use crate::error::{Warning, listed, quoted};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Column)]
pub struct ColumnInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Empty cells, and in a column of numbers or dates also the cells that are neither.
    pub missing: usize,
    /// A number, or for dates a time in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub std: Option<f64>,
    /// The number of levels. Left out when there are tens of thousands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct: Option<usize>,
    /// The commonest levels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<LevelCount>,
    /// The positions in a vector or sparse column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// Set when a typed format held these numbers or booleans as strings. As labels they stay strings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quoted: bool,
    /// Set when a typed format held these cells as lists of strings, which were joined with commas.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub list: bool,
    /// Set in a dataset that is made from a log of predictions, alone or in a combination.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logged: Option<Logged>,
    #[serde(rename = "reading")]
    pub parse_options: ParseOptions,
}

/// What a log of predictions had of a column. A job leaves out a `key`, an `answer` or one that it `never` had, unless
/// `features` names it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Logged {
    Always,
    /// Only some versions of the model, or some settings of the log, kept it.
    Partly,
    Never,
    Key,
    /// It tells of the prediction, and was no input to it.
    Answer,
}

impl ColumnInfo {
    /// Parses a cell of a column of numbers or times. Returns NaN if it is missing, and nothing if it does not parse.
    pub fn number_or_time(&self, cell: Cell) -> Option<f64> {
        if self.kind == Kind::Datetime { self.parse_options.time(cell) } else { self.parse_options.number(cell) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LevelCount {
    pub value: String,
    pub count: usize,
}

/// The decimal mark and the order of dates, where they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conventions {
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
}

impl Conventions {
    /// The conventions that the cells of some columns show.
    pub fn shown_by<'a>(surveys: impl IntoIterator<Item = &'a Survey>) -> Self {
        let [mut decimal, mut date_order, mut year_first] = [(); 3].map(|()| Votes::default());
        for survey in surveys {
            match survey.kind() {
                Kind::Number => decimal.merge(&survey.evidence.decimal),
                Kind::Datetime => {
                    date_order.merge(&survey.evidence.date_order);
                    year_first.merge(&survey.evidence.year_first);
                }
                _ => {}
            }
        }
        let year_first = year_first.winner([Some(DateOrder::Ymd), None]).flatten();
        Self {
            decimal: decimal.winner([Decimal::Point, Decimal::Comma]),
            date_order: year_first.or(date_order.winner([DateOrder::Dmy, DateOrder::Mdy])),
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self { decimal: self.decimal.or(other.decimal), date_order: self.date_order.or(other.date_order) }
    }
}

impl Survey {
    pub fn kind(&self) -> Kind {
        let inferred = self.inferred_kind();
        match self.declared_kinds {
            [declared, others @ ..] if inferred.is_scalar() && !others.contains(&inferred) => *declared,
            _ => inferred,
        }
    }

    fn inferred_kind(&self) -> Kind {
        let seen = &self.evidence;
        let distinct = self.tally.spellings();
        let words = seen.other_words as f64 / seen.scalars().max(1) as f64;
        let is_varied = self.overflowed || (distinct > 10 && distinct * 2 >= seen.scalars());
        let spelt_out =
            || self.tally.groups(&ParseOptions::default()).into_iter().filter(|group| !is_placeholder(group.name()));
        let is_boolean =
            || seen.others > 0 && spelt_out().all(|group| ["true", "false"].contains(&&*group.name().to_lowercase()));
        // Measurements may have a marker such as `<0.01` in any number of cells.
        let is_marked = || {
            !self.overflowed
                && seen.numbers * 2 > seen.scalars()
                && seen.decimal.only.iter().sum::<usize>() > 20
                && self.tally.count(|spelling| number::interpret(spelling) == Default::default()) <= 5
        };
        match () {
            () if seen.stored.is_some() => Kind::Sparse,
            () if seen.vectors > 0 => Kind::Vector,
            () if seen.scalars() == 0 || (seen.zero_padded == 0 && (self.prevails(seen.numbers) || is_marked())) => {
                Kind::Number
            }
            () if self.holds_durations() => Kind::Number,
            () if self.prevails(seen.times) => Kind::Datetime,
            () if words >= 5.0 || (words >= 3.0 && distinct > 50) || (words >= 1.9 && is_varied) => Kind::Text,
            () if (1..20).contains(&distinct) && seen.numbers == 0 && is_boolean() => Kind::Boolean,
            () => Kind::Category,
        }
    }

    /// Whether all cells but a few stray words are among the `count` that parse.
    fn prevails(&self, count: usize) -> bool {
        let strays = self.evidence.scalars() - self.evidence.placeholders - count;
        count > 0 && (strays * 20 <= count || (strays <= 2 && strays * 8 <= count))
    }

    /// A plain number among durations, which is mostly a 0, is taken as seconds.
    fn holds_durations(&self) -> bool {
        let seen = &self.evidence;
        seen.durations > seen.numbers && self.prevails(seen.durations + seen.numbers)
    }

    /// Whether storing the column by `used` gave what `wanted` would have.
    pub fn is_stored_as(&self, used: Storage, wanted: Storage) -> bool {
        match (used, wanted) {
            (Storage::Numbers(_), Storage::Numbers(_)) if self.evidence.decimal.ambiguous.is_none() => true,
            (Storage::Times(used), Storage::Times(wanted))
                if self.evidence.date_order.ambiguous.is_none() && ![used, wanted].contains(&Some(DateOrder::Ymd)) =>
            {
                true
            }
            _ => used == wanted,
        }
    }
}

/// Chooses how to store a column. Its conventions are those `given`, or else its own, or else the rest of the `file`'s.
pub fn choose_storage(survey: &Survey, given: Conventions, file: Conventions) -> (Storage, Conventions) {
    let conventions = given.or(Conventions::shown_by([survey])).or(file);
    let storage = match survey.kind() {
        Kind::Number if survey.holds_durations() => Storage::Durations(survey.evidence.clock.units()),
        Kind::Number => Storage::Numbers(conventions.decimal.unwrap_or_default()),
        Kind::Datetime => Storage::Times(conventions.date_order),
        Kind::Boolean | Kind::Category | Kind::Text => Storage::Words,
        Kind::Vector => Storage::Vectors(survey.evidence.width),
        Kind::Sparse => Storage::Sparse,
    };
    (storage, conventions)
}

/// `strings_are_typed` says that the format told this column's strings from its numbers and booleans.
pub fn describe(
    name: &str,
    survey: &Survey,
    rows: usize,
    parse_options: ParseOptions,
    strings_are_typed: bool,
    warnings: &mut Vec<Warning>,
) -> ColumnInfo {
    let kind = survey.kind();
    let seen = &survey.evidence;
    let mut info = ColumnInfo {
        name: name.to_owned(),
        kind,
        missing: rows - seen.scalars(),
        min: None,
        max: None,
        mean: None,
        std: None,
        distinct: None,
        top: Vec::new(),
        width: None,
        list: false,
        logged: None,
        quoted: strings_are_typed && !seen.has_typed_numbers && matches!(kind, Kind::Number | Kind::Boolean),
        parse_options,
    };
    match kind {
        Kind::Number | Kind::Datetime => describe_numbers(&mut info, survey, rows, warnings),
        Kind::Boolean | Kind::Category => describe_levels(&mut info, survey, warnings),
        Kind::Text => {}
        Kind::Vector => (info.missing, info.width) = (rows - seen.vectors, Some(seen.width)),
        Kind::Sparse => (info.missing, info.width) = (0, Some(seen.width)),
    }
    info
}

/// The spellings that the survey tallied, grouped into levels with the commonest first.
fn commonest_groups(survey: &Survey, parse_options: &ParseOptions) -> Vec<Group> {
    let mut groups = survey.tally.groups(parse_options);
    groups.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    groups
}

fn describe_numbers(info: &mut ColumnInfo, survey: &Survey, rows: usize, warnings: &mut Vec<Warning>) {
    let moments = survey.moments;
    let is_number = info.kind == Kind::Number;
    let show = |value: f64| if is_number { value.into() } else { time::spell(value).into() };
    let finite = |value: f64| Some(value).filter(|value| value.is_finite() && moments.count > 0.0);
    info.missing = rows - moments.count as usize;
    (info.min, info.max) = (finite(moments.min).map(show), finite(moments.max).map(show));
    if is_number {
        (info.mean, info.std) = (finite(moments.mean), finite(moments.deviation()));
        info.parse_options.duration = survey.holds_durations().then(|| survey.evidence.clock.units());
    }
    let unparsed = commonest_groups(survey, &info.parse_options);
    info.parse_options.set_strays(unparsed.iter().flat_map(|group| &group.spellings).map(String::as_str));
    if !unparsed.is_empty() {
        let detail = format!(
            "column {}: {} cells are not a {} and count as missing: {}",
            quoted(&info.name),
            survey.unparsed,
            info.kind.name(),
            listed(unparsed.iter().map(Group::name))
        );
        warnings.push(Warning::new("cells_missing", detail));
    }
}

fn describe_levels(info: &mut ColumnInfo, survey: &Survey, warnings: &mut Vec<Warning>) {
    let seen = &survey.evidence;
    let name = quoted(&info.name);
    let mut groups = commonest_groups(survey, &info.parse_options);
    // R writes a missing logical as NA.
    for group in groups.extract_if(.., |group| info.kind == Kind::Boolean && is_placeholder(group.name())) {
        info.missing += group.weight as usize;
        info.parse_options.missing.extend(group.spellings.iter().map(|spelling| spelling.trim().to_owned()));
    }
    if seen.numbers * 2 > seen.scalars() && seen.zero_padded == 0 && groups.len() > 20 {
        let detail = format!(
            "column {name} is a category, though {} of its cells are numbers; a job's `types` can make it a number",
            seen.numbers
        );
        warnings.push(Warning::new("mostly_numbers", detail));
    }
    if !survey.overflowed {
        info.distinct = Some(groups.len());
        let count = |group: &Group| LevelCount { value: group.name().to_owned(), count: group.weight as usize };
        info.top = groups.iter().take(10).map(count).collect();
    }
    let merged: Vec<_> = groups.iter().filter(|group| group.spellings.len() > 1).collect();
    if let Some(first) = merged.first() {
        let is_boolean = parse_boolean(first.name()).is_some();
        let option = if is_boolean { "" } else { "; `case_sensitive=true` keeps different cases apart" };
        let detail = format!(
            "column {name}: {} levels have several spellings, such as {}{option}",
            merged.len(),
            listed(&first.spellings)
        );
        warnings.push(Warning::new("levels_merged", detail));
    }
}
