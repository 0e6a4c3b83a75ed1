//! From the survey of a whole column to its type, its conventions and its description.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cell::{Kind, ParseOptions, is_placeholder};
use super::evidence::Votes;
use super::levels::{Group, truth};
use super::number::{self, Decimal};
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
    #[serde(rename = "reading")]
    pub parse_options: ParseOptions,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LevelCount {
    pub value: String,
    pub count: usize,
}

/// What holds for a whole file, where anything does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conventions {
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
}

impl Conventions {
    /// What the votes of some columns settle.
    pub fn shown_by<'a>(surveys: impl IntoIterator<Item = &'a Survey>) -> Self {
        let (mut decimal, mut date_order) = (Votes::default(), Votes::default());
        for survey in surveys {
            match survey.kind() {
                Kind::Number => decimal.merge(&survey.evidence.decimal),
                Kind::Datetime => date_order.merge(&survey.evidence.date_order),
                _ => {}
            }
        }
        Self {
            decimal: decimal.winner([Decimal::Point, Decimal::Comma]),
            date_order: date_order.winner([DateOrder::Dmy, DateOrder::Mdy]),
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
        // A few stray words do not make a column of numbers a category.
        let prevails = |count: usize| {
            let strays = seen.scalars() - seen.placeholders - count;
            count > 0 && (strays * 20 <= count || (strays <= 2 && strays * 8 <= count))
        };
        let (distinct, words) = (self.tally.spellings(), seen.other_words as f64 / seen.scalars().max(1) as f64);
        let is_varied = self.overflowed || (distinct > 10 && distinct * 2 >= seen.scalars());
        let spelt_out =
            || self.tally.groups(&ParseOptions::default()).into_iter().filter(|group| !is_placeholder(group.name()));
        let is_boolean =
            || seen.others > 0 && spelt_out().all(|group| ["true", "false"].contains(&&*group.name().to_lowercase()));
        // Measurements, with a marker such as `<0.01` however often.
        let is_marked = || {
            !self.overflowed
                && seen.numbers * 2 > seen.scalars()
                && seen.decimal.only.iter().sum::<usize>() > 20
                && self.tally.count(|spelling| number::meanings(spelling) == Default::default()) <= 5
        };
        match () {
            () if seen.stored.is_some() => Kind::Sparse,
            () if seen.vectors > 0 => Kind::Vector,
            () if seen.scalars() == 0 || (seen.zero_padded == 0 && (prevails(seen.numbers) || is_marked())) => {
                Kind::Number
            }
            () if prevails(seen.times) => Kind::Datetime,
            () if words >= 5.0 || (words >= 3.0 && distinct > 50) || (words >= 1.9 && is_varied) => Kind::Text,
            () if (1..20).contains(&distinct) && seen.numbers == 0 && is_boolean() => Kind::Boolean,
            () => Kind::Category,
        }
    }

    /// Whether storing the column by `used` gave what `wanted` would have.
    pub fn is_stored_as(&self, used: Storage, wanted: Storage) -> bool {
        match (used, wanted) {
            (Storage::Numbers(_), Storage::Numbers(_)) if self.evidence.decimal.doubtful.is_none() => true,
            (Storage::Times(_), Storage::Times(order))
                if self.evidence.date_order.doubtful.is_none() && order != Some(DateOrder::Ymd) =>
            {
                true
            }
            _ => used == wanted,
        }
    }
}

/// How to store a column, and its conventions: those `given`, else its own, else the rest of the `file`'s.
pub fn settle(survey: &Survey, given: Conventions, file: Conventions) -> (Storage, Conventions) {
    let conventions = given.or(Conventions::shown_by([survey])).or(file);
    let storage = match survey.kind() {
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
    let (kind, seen, moments) = (survey.kind(), &survey.evidence, survey.moments);
    let mut groups = if kind == Kind::Text { Vec::new() } else { survey.tally.groups(&parse_options) };
    groups.sort_by(|a, b| b.weight.total_cmp(&a.weight));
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
        quoted: strings_are_typed && seen.typed_numbers == 0 && matches!(kind, Kind::Number | Kind::Boolean),
        parse_options,
    };
    match kind {
        Kind::Number | Kind::Datetime => {
            info.missing = rows - moments.count as usize;
            let show = |value: f64| if kind == Kind::Number { value.into() } else { time::spell(value).into() };
            let finite = |value: f64| Some(value).filter(|value| value.is_finite() && moments.count > 0.0);
            (info.min, info.max) = (finite(moments.min).map(show), finite(moments.max).map(show));
            if kind == Kind::Number {
                (info.mean, info.std) = (finite(moments.mean), finite(moments.deviation()));
            }
            let spellings = groups.iter().flat_map(|group| &group.spellings);
            info.parse_options.strays =
                spellings.filter(|word| !is_placeholder(word) && word.len() < 100).take(100).cloned().collect();
            if !groups.is_empty() {
                let count = seen.scalars() - if kind == Kind::Number { seen.numbers } else { seen.times };
                let words = listed(groups.iter().map(Group::name));
                let detail = format!(
                    "column {}: {count} cells are not a {} and count as missing: {words}",
                    quoted(name),
                    kind.name()
                );
                warnings.push(Warning::new("cells_missing", detail));
            }
        }
        Kind::Boolean | Kind::Category => {
            // R writes a missing logical as NA.
            for group in groups.extract_if(.., |group| kind == Kind::Boolean && is_placeholder(group.name())) {
                info.missing += group.weight as usize;
                info.parse_options.missing.extend(group.spellings.iter().map(|spelling| spelling.trim().to_owned()));
            }
            if seen.numbers * 2 > seen.scalars() && seen.zero_padded == 0 && groups.len() > 20 {
                let detail = format!(
                    "column {} is a category, though {} of its cells are numbers; a job's `types` can make it a number",
                    quoted(name),
                    seen.numbers
                );
                warnings.push(Warning::new("mostly_numbers", detail));
            }
            info.distinct = (!survey.overflowed).then_some(groups.len());
            let top = groups.iter().take(if survey.overflowed { 0 } else { 10 });
            info.top =
                top.map(|group| LevelCount { value: group.name().to_owned(), count: group.weight as usize }).collect();
            let merged: Vec<_> = groups.iter().filter(|group| group.spellings.len() > 1).collect();
            if let Some(first) = merged.first() {
                let option = if truth(first.name()).is_some() {
                    ""
                } else {
                    "; `case_sensitive=true` keeps different cases apart"
                };
                let detail = format!(
                    "column {}: {} levels have several spellings, such as {}{option}",
                    quoted(name),
                    merged.len(),
                    listed(&first.spellings)
                );
                warnings.push(Warning::new("levels_merged", detail));
            }
        }
        Kind::Text => {}
        Kind::Vector => (info.missing, info.width) = (rows - seen.vectors, Some(seen.width)),
        Kind::Sparse => (info.missing, info.width) = (0, Some(seen.width)),
    }
    info
}
