//! Reads and scores one row at a time. JSON records and batches of columns both come through here.

use serde_json::Value as Json;

use super::recorder::{Recorded, Recorder};
use super::warnings::Warnings;
use super::{Explanation, Model, number_value};
use crate::error::{Code, Result, listed, quoted, suggestion};
use crate::features::{Input, OwnedValue, row_fingerprint};
use crate::memory;
use crate::table::{Cell, ParseOptions};

/// What is wanted besides scores.
#[derive(Clone, Default)]
pub struct PredictOptions {
    /// Whether a column that is not there counts as missing.
    pub absent_is_missing: bool,
    /// Columns to echo.
    pub keep: Vec<String>,
    /// How many contributions to list.
    pub explain: usize,
}

/// The results of some rows. Each field holds one row after another.
#[derive(Default)]
pub struct Scored {
    pub rows: usize,
    pub scores: Vec<f64>,
    pub kept: Vec<Json>,
    pub explanations: Vec<Explanation>,
    /// These two are filled only for an evaluation that needs them.
    pub(super) weights: Vec<Option<f64>>,
    pub(super) fingerprints: Vec<u64>,
    pub(super) recorded: Recorded,
    /// What these rows hold, and will when they have been converted.
    pub bytes: usize,
}

fn json_bytes(value: &Json) -> usize {
    let within = match value {
        Json::String(text) => text.len(),
        Json::Array(items) => size_of_val(&items[..]),
        Json::Object(fields) => fields.values().map(json_bytes).sum(),
        _ => 0,
    };
    size_of::<Json>() + within
}

/// A column of row weights, which an evaluation reads as it reads an input.
pub(super) struct WeightColumn {
    pub input: Input,
    pub is_optional: bool,
}

/// The columns that a row is read from are its slots: the model's inputs, then any weight, then the kept columns, of
/// which the last are the recorder's. All but the kept ones are parsed.
pub(super) struct RowScorer<'a> {
    pub model: &'a Model,
    pub options: &'a PredictOptions,
    pub weight: Option<WeightColumn>,
    pub wants_fingerprints: bool,
    pub recorder: Option<Recorder<'a>>,
    /// If this is not empty, it replaces each parsed slot's own options.
    pub parse_options: Vec<ParseOptions>,
    /// The bytes of a row's scores, and of what the caller makes of them.
    pub row_bytes: usize,
}

impl RowScorer<'_> {
    pub fn parsed_slots(&self) -> usize {
        self.model.features.inputs.len() + usize::from(self.weight.is_some())
    }

    pub fn slots(&self) -> usize {
        self.parsed_slots() + self.options.keep.len() + self.recorded_columns().len()
    }

    #[inline(always)]
    fn recorded_columns(&self) -> &[String] {
        self.recorder.as_ref().map_or(&[], Recorder::extra_columns)
    }

    #[inline(always)]
    pub fn kept_names(&self) -> impl Iterator<Item = &String> {
        self.options.keep.iter().chain(self.recorded_columns())
    }

    /// The input of a parsed slot.
    #[inline(always)]
    pub fn input(&self, slot: usize) -> &Input {
        let weight = || &self.weight.as_ref().expect("the slot is parsed").input;
        self.model.features.inputs.get(slot).unwrap_or_else(weight)
    }

    pub fn name(&self, slot: usize) -> &str {
        let kept = slot.checked_sub(self.parsed_slots()).and_then(|kept| self.kept_names().nth(kept));
        kept.unwrap_or_else(|| &self.input(slot).name)
    }

    #[inline(always)]
    pub fn read<'c>(&self, slot: usize, cell: Cell<'c>) -> Result<OwnedValue<'c>> {
        let input = self.input(slot);
        input.read(cell, self.parse_options.get(slot).unwrap_or(&input.parse_options))
    }

    /// `row` holds the values of the parsed slots. The cells of the `kept` ones are left null.
    #[inline]
    pub fn add_row(&self, row: &[OwnedValue], kept: &mut [Json], scored: &mut Scored, warnings: &mut Warnings) {
        let inputs = &self.model.features.inputs;
        let value = |input: usize| row[input].value();
        let start = scored.scores.len();
        memory::grow(&mut scored.scores, self.model.outputs());
        scored.bytes += self.row_bytes;
        scored.scores.resize(start + self.model.outputs(), 0.0);
        self.model.score(value, &mut scored.scores[start..]);
        if self.options.explain > 0 {
            let explanation = self.model.explain(value, &scored.scores[start..], self.options.explain);
            scored.bytes += explanation.bytes();
            scored.explanations.push(explanation);
            memory::check();
        }
        for (index, (input, value)) in inputs.iter().zip(row).enumerate() {
            if let OwnedValue::Unseen(level) = value {
                warnings.note_unseen(index, level);
            } else if let Some(number) = input.out_of_range(value.value()) {
                warnings.note_out_of_range(index, number);
            }
        }
        if self.weight.is_some() {
            scored.weights.push(value(inputs.len()).number());
        }
        if self.wants_fingerprints {
            scored.fingerprints.push(row_fingerprint((0..inputs.len()).map(value)));
        }
        let (echoed, recorded) = kept.split_at_mut(self.options.keep.len());
        for cell in echoed {
            scored.bytes += json_bytes(cell);
            scored.kept.push(cell.take());
        }
        if let Some(recorder) = &self.recorder {
            let logged_before = scored.recorded.logged.bytes.len();
            recorder.add_row(self.model, (row, recorded), &scored.scores[start..], &mut scored.recorded);
            scored.bytes += scored.recorded.logged.bytes.len() - logged_before;
            recorded.fill(Json::Null);
        }
        scored.rows += 1;
    }

    /// Refuses slots that are absent, unless they may be. `unused` are the names that the rows have instead.
    pub fn check_present<'n>(
        &self,
        is_absent: impl Fn(usize) -> bool,
        unused: impl IntoIterator<Item = &'n str>,
    ) -> Result<()> {
        let inputs = self.model.features.inputs.len();
        let absent_inputs = (0..inputs).filter(|&slot| !self.options.absent_is_missing && is_absent(slot));
        let absent: Vec<&str> = absent_inputs.map(|slot| self.name(slot)).collect();
        let first_required = inputs + usize::from(self.weight.as_ref().is_some_and(|weight| weight.is_optional));
        let required = first_required..self.parsed_slots() + self.options.keep.len();
        let absent_other = required.into_iter().find(|&slot| is_absent(slot)).map(|slot| self.name(slot));
        Err(Code::InvalidRow.because(match (absent.first(), absent_other) {
            (Some(first), _) => format!(
                "the model needs {}{}. Send null for a missing value, or add `absent=missing`",
                listed(&absent),
                suggestion(first, unused)
            ),
            (None, Some(name)) => format!("there is no column {}{}", quoted(name), suggestion(name, unused)),
            (None, None) => return Ok(()),
        }))
    }
}

/// Gives a cell as JSON. A number that was spelt in some special way stays as it was spelt.
pub fn cell_value(cell: Cell) -> Json {
    let floats = |values: &[f32]| {
        Json::Array(memory::collect(values.iter().map(|value| value.to_string().parse::<f64>().ok().into())))
    };
    match cell {
        Cell::Missing => Json::Null,
        Cell::Number(value, spelling) if spelling.is_empty() || value.abs() >= 9e15 => {
            Some(number_value(value, spelling))
                .filter(|number| spelling.is_empty() || !number.is_f64())
                .unwrap_or_else(|| spelling.into())
        }
        Cell::Number(_, text) | Cell::Text(text) => {
            memory::reserve(text.len());
            text.into()
        }
        Cell::Vector(values) => floats(values),
        Cell::Sparse(indices, values) => {
            let indices = Json::Array(memory::collect(indices.iter().map(|&index| index.into())));
            Json::from_iter([("indices", indices), ("values", floats(values))])
        }
    }
}
