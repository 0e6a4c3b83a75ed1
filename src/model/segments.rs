//! Splits an evaluation by the values of one column.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{Model, number_value, spell};
use crate::error::{Result, Warning, ensure, quoted};
use crate::features::Input;
use crate::memory;
use crate::metrics::{Outcomes, Summary};
use crate::table::{Cell, Kind, ParseOptions, level_key, number, time};

/// With more values than this, numbers and times are cut into ranges, and of anything else the commonest are shown.
const MAX_SEGMENTS: usize = 100;
const RANGES: usize = 10;

#[derive(Serialize, ToSchema)]
pub struct Segment {
    /// The column's value, or the lowest in a range. Null for the rows that have none.
    pub value: Json,
    /// The highest value in a range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Json>,
    pub rows: usize,
    pub metrics: Summary,
}

/// The rows that have one value, or one range of them.
struct Group {
    value: Json,
    to: Option<Json>,
    rows: Vec<u32>,
}

pub(super) struct Segmenter<'a> {
    name: &'a str,
    /// The model's own way of reading the column, if it reads it.
    input: Option<&'a Input>,
    /// Spellings that a model would take as one level are one group. The key of the missing value is empty.
    groups: IndexMap<String, Group, RandomState>,
    rows: u32,
}

impl<'a> Segmenter<'a> {
    pub fn new(model: &'a Model, name: &'a str) -> Self {
        let input = model.features.inputs.iter().find(|input| input.name == name);
        Self { name, input, groups: IndexMap::default(), rows: 0 }
    }

    /// Takes the next row's cell.
    pub fn push(&mut self, cell: Json) -> Result<()> {
        let is_scalar = !cell.is_array() && !cell.is_object();
        ensure!(is_scalar, InvalidQuery, "`by`: column {} holds lists, which are no segments", quoted(self.name));
        let spelling = spell(&cell);
        let spelling = spelling.trim();
        let level = self.input.and_then(|input| Some(&*input.levels.names()[input.levels.find(spelling)? as usize]));
        let is_missing = self.input.is_some_and(|input| input.parse_options.is_missing(spelling));
        let key = level.map_or_else(|| level_key(if is_missing { "" } else { spelling }, false), Into::into);
        if !self.groups.contains_key(&*key) {
            let is_full = self.groups.len() == self.groups.capacity();
            memory::reserve_for::<(String, Group)>(if is_full { 2 * self.groups.len() } else { 0 });
            let value = if key.is_empty() { Json::Null } else { level.unwrap_or(spelling).into() };
            self.groups.insert(key.clone().into_owned(), Group { value, to: None, rows: Vec::new() });
        }
        memory::push(&mut self.groups[&*key].rows, self.rows);
        self.rows += 1;
        Ok(())
    }

    /// Numbers and times come in their order, and other values from the commonest down. The missing value comes last.
    pub fn finish(mut self, outcomes: &Outcomes, warnings: &mut Vec<Warning>) -> Vec<Segment> {
        let missing = self.groups.swap_remove("");
        let mut groups = memory::collect(std::mem::take(&mut self.groups).into_values());
        let ordered =
            [Kind::Number, Kind::Datetime].into_iter().find_map(|kind| Some((kind, self.read(kind, &groups)?)));
        if let Some((kind, values)) = ordered {
            groups = in_order(kind, memory::collect(values.into_iter().zip(groups)));
        } else {
            groups.sort_by_key(|group| Reverse(group.rows.len()));
        }
        if groups.len() > MAX_SEGMENTS {
            let (name, count) = (quoted(self.name), groups.len());
            let detail = format!("column {name} has {count} values, and only the {MAX_SEGMENTS} commonest are shown");
            warnings.push(Warning::new("segments_left_out", detail));
        }
        let measure = |Group { value, to, rows }: Group| {
            let metrics = Summary::new(&outcomes.select(rows.iter().map(|&row| row as usize)));
            Segment { value, to, rows: rows.len(), metrics }
        };
        groups.into_iter().take(MAX_SEGMENTS).chain(missing).map(measure).collect()
    }

    /// Each group's value as a number or a time, if all of them are one. NaN stands for a placeholder.
    fn read(&self, kind: Kind, groups: &[Group]) -> Option<Vec<f64>> {
        let options = match self.input {
            Some(input) if input.kind != kind => return None,
            Some(input) => &input.parse_options,
            None => &ParseOptions::default(),
        };
        let mut values = memory::with_capacity(groups.len());
        for group in groups {
            let text = group.value.as_str()?;
            let value =
                if kind == Kind::Number { options.number(Cell::Text(text)) } else { options.time(Cell::Text(text)) }?;
            // Words such as `true` and codes such as `007` can be read as numbers, but are not meant as such.
            let is_word = !text.contains(|c: char| c.is_ascii_digit()) && !value.is_nan();
            let is_code = number::plain(text).is_some_and(|plain| plain.leading_zero && plain.whole_digits > 1);
            values.push(Some(value).filter(|_| self.input.is_some() || !(is_word || is_code))?);
        }
        Some(values)
    }
}

/// Sorts groups by their values. If there are too many, it joins them into ranges of about equal rows.
fn in_order(kind: Kind, mut groups: Vec<(f64, Group)>) -> Vec<Group> {
    groups.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rows: usize = groups.iter().map(|(_, group)| group.rows.len()).sum();
    let least_rows = if groups.len() > MAX_SEGMENTS { rows.div_ceil(RANGES) } else { 0 };
    let mut joined: Vec<(f64, Group)> = Vec::new();
    for (value, mut group) in groups {
        let spelt = if kind == Kind::Number { number_value(value, "") } else { time::spell(value).into() };
        match joined.last_mut() {
            _ if value.is_nan() => joined.push((value, group)),
            Some((low, last)) if *low == value || last.rows.len() < least_rows => {
                last.to = (*low != value).then_some(spelt);
                memory::grow(&mut last.rows, group.rows.len());
                last.rows.append(&mut group.rows);
            }
            _ => joined.push((value, Group { value: spelt, ..group })),
        }
    }
    joined.into_iter().map(|(_, group)| group).collect()
}
