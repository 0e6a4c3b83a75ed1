//! Finds rows that are copies of other rows, as oversampling, a bad join or a file that was appended twice leaves them.
//!
//! A model can remember a row. So a copy must not be trained on while its original is held out, and must not make the
//! original's rare levels and terms look common. Only a split by time ignores copies, since later rows will have them too.
//! Rows that are merely alike by chance are no copies: new rows will repeat them too.

mod groups;
mod near_texts;

use hashbrown::HashMap;
use rayon::prelude::*;

use self::groups::Groups;
use crate::control::Control;
use crate::error::Result;
use crate::features::{Frame, Input, Value, combine_fingerprints, row_fingerprint, row_fingerprints};
use crate::memory;
use crate::solve::Examples;
use crate::table::Kind;

/// If no class has more than this share of repeated rows, they are taken for copies with no further look.
const FEW_REPEATS: f64 = 0.01;
/// A table with fewer distinct rows than this can only repeat by its nature.
const MIN_DISTINCT_ROWS: usize = 20;
/// A text or vector column with more values than this holds documents, which are never alike by chance.
const MIN_DISTINCT_DOCUMENTS: usize = 50;
/// Rows that share a document are copies even if their other columns differ, unless more than this many share it.
const MAX_ROWS_OF_A_DOCUMENT: f64 = 10.0;
/// A category is the table's key if it has this share of as many levels as there are distinct rows.
const KEY_SHARE: f64 = 0.9;
/// A key's rows recur by nature if each has this many rows on average, or if this share of repeats have other labels.
const RECURRING_ROWS: f64 = 10.0;
const RECURRING_DISAGREEMENT: f64 = 0.05;
/// Rows recur by nature if more than this share of them repeat another by chance or with another label.
const MAX_RECURRING_SHARE: f64 = 0.03;

#[derive(Default)]
pub struct Copies {
    /// For each example, the index of the first example that it is a copy of, or its own. It is absent if none is a copy.
    pub originals: Option<Vec<u32>>,
    /// How many rows each example counts as when an encoder asks how common a level or a term is. A row and its copies
    /// share a count of 1. The solver does not see these counts. They are absent if they are simply the frequencies.
    pub counts: Option<Vec<f32>>,
    /// Whether the rows were compared, and do not recur by nature. A new row is then unlike every training row.
    pub rows_are_distinct: bool,
}

/// The examples, and the columns that they are compared by.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub frame: &'a Frame<'a>,
    pub inputs: &'a [Input],
    /// The indices of the inputs that are compared.
    pub compared: &'a [usize],
    pub examples: &'a Examples,
    /// How many rows each example stands for, by its weight. A weight of 3 is taken as three equal rows.
    pub frequencies: &'a [f32],
}

impl Comparison<'_> {
    /// `serial` are the inputs that may differ between copies, such as an order's number or the time of loading.
    /// They are left out of the comparison, unless the rows then recur by nature.
    pub fn find_copies(self, serial: &[usize], control: &Control) -> Result<Copies> {
        let others: Vec<usize> = self.compared.iter().copied().filter(|input| !serial.contains(input)).collect();
        if !others.is_empty() && others.len() < self.compared.len() {
            let comparison = Comparison { compared: &others, ..self };
            let groups = comparison.groups(control)?;
            // Labels that disagree are the quicker sign that rows recur.
            if self.is_negligible(groups.disagreements(&self.examples.labels)) {
                let copies = comparison.copies_among(&groups, control)?;
                if copies.rows_are_distinct {
                    return Ok(copies);
                }
            }
        }
        self.copies_among(&self.groups(control)?, control)
    }

    fn is_negligible(self, recurring: usize) -> bool {
        recurring as f64 <= MAX_RECURRING_SHARE * self.examples.len() as f64
    }

    fn groups(self, control: &Control) -> Result<Groups> {
        let groups = Groups::new(self.identities(control)?, Some(self.frequencies));
        control.proceed()?;
        let text_inputs = self.compared.iter().filter(|&&input| self.inputs[input].kind == Kind::Text);
        let texts_of = |&input: &usize| {
            let text =
                |&row: &u32| if let Value::Text(text) = self.frame.value(input, row as usize) { text } else { "" };
            memory::collect(self.examples.rows.iter().map(text))
        };
        let longest = text_inputs.map(texts_of).max_by_key(|texts| texts.iter().map(|text| text.len()).sum::<usize>());
        let pairs = near_texts::pairs(&longest.unwrap_or_default(), MAX_ROWS_OF_A_DOCUMENT, MIN_DISTINCT_DOCUMENTS);
        control.proceed().map(|()| groups.merged(&pairs, self.frequencies))
    }

    /// Decides which groups are one row and its copies.
    fn copies_among(self, groups: &Groups, control: &Control) -> Result<Copies> {
        let is_copied = self.copied_groups(groups, control)?;
        let labels = &self.examples.labels;
        let firsts = || groups.firsts.iter().enumerate().map(|(index, &first)| (index, first as usize));
        let repeats = || firsts().filter(|(index, first)| index != first);
        let recurring = repeats().filter(|&(index, first)| !is_copied[first] || labels[index] != labels[first]).count();
        let original = |(index, first): (usize, usize)| if is_copied[first] { first as u32 } else { index as u32 };
        let count = |(index, first): (usize, usize)| {
            self.frequencies[index] / if is_copied[first] { groups.sizes[first] } else { 1.0 }
        };
        Ok(Copies {
            originals: repeats().any(|(_, first)| is_copied[first]).then(|| memory::collect(firsts().map(original))),
            counts: is_copied.contains(&true).then(|| memory::collect(firsts().map(count))),
            rows_are_distinct: self.is_negligible(recurring),
        })
    }

    /// A fingerprint of each example's values in some inputs.
    fn fingerprints(self, inputs: &[usize]) -> Vec<u64> {
        let mut fingerprints = row_fingerprints(self.frame, inputs);
        // The examples are in the order of their rows, so each moves towards the front.
        self.examples
            .rows
            .iter()
            .enumerate()
            .for_each(|(index, &row)| fingerprints[index] = fingerprints[row as usize]);
        fingerprints.truncate(self.examples.len());
        fingerprints
    }

    /// Examples get the same fingerprint if they are alike in all inputs, or in documents that few rows share.
    fn identities(self, control: &Control) -> Result<Vec<u64>> {
        let (documents, scalars): (Vec<usize>, Vec<usize>) =
            self.compared.iter().partition(|&&input| self.is_document_column(input));
        if documents.is_empty() || scalars.is_empty() {
            return Ok(self.fingerprints(self.compared));
        }
        let mut fingerprints = self.fingerprints(&documents);
        control.proceed()?;
        let groups = Groups::new(memory::cloned(&fingerprints), None);
        let blank = row_fingerprint(documents.iter().map(|_| Value::Missing));
        for (index, (fingerprint, of_scalars)) in fingerprints.iter_mut().zip(self.fingerprints(&scalars)).enumerate() {
            let is_rare_document = *fingerprint != blank && groups.size_of(index) <= MAX_ROWS_OF_A_DOCUMENT;
            if !is_rare_document || groups.count <= MIN_DISTINCT_DOCUMENTS {
                *fingerprint = combine_fingerprints(*fingerprint, of_scalars);
            }
        }
        Ok(fingerprints)
    }

    fn is_document_column(self, input: usize) -> bool {
        matches!(self.inputs[input].kind, Kind::Text | Kind::Vector | Kind::Sparse)
    }

    /// Says, at the index of each group's first example, whether the group is one row and its copies.
    fn copied_groups(self, groups: &Groups, control: &Control) -> Result<Vec<bool>> {
        let is_repeated: Vec<bool> = memory::collect(groups.sizes.iter().map(|&size| size > 1.0));
        if self.has_few_repeats(groups) {
            return Ok(is_repeated);
        }
        if groups.count < MIN_DISTINCT_ROWS || self.recurs_by_key(groups) {
            return Ok(memory::filled(false, is_repeated.len()));
        }
        let repeated: Vec<usize> = memory::collect((0..is_repeated.len()).filter(|&index| is_repeated[index]));
        let mut is_copied = memory::filled(false, is_repeated.len());
        for (&index, expected) in repeated.iter().zip(self.expected_rows(&repeated, control)?) {
            is_copied[index] = expected < 1.0;
        }
        Ok(is_copied)
    }

    fn has_few_repeats(self, groups: &Groups) -> bool {
        let mut excess_of_class = HashMap::<u32, f64>::new();
        if groups.sizes.iter().any(|&size| size > 1.0) {
            for (index, &label) in self.examples.labels.iter().enumerate() {
                *excess_of_class.entry(label).or_default() +=
                    f64::from(u8::from(groups.size_of(index) > 1.0)) - FEW_REPEATS;
            }
        }
        excess_of_class.values().all(|&excess| excess <= 0.0)
    }

    /// Whether one category, such as a product, determines the whole row and comes up again and again.
    /// The columns are then far from independent, so repeats would look more surprising than they are.
    fn recurs_by_key(self, groups: &Groups) -> bool {
        let has_key = self
            .compared
            .iter()
            .any(|&input| self.inputs[input].levels.len() as f64 >= KEY_SHARE * groups.count as f64);
        let labels = &self.examples.labels;
        let repeats = (labels.len() - groups.count) as f64;
        let mean_size = groups.sizes.iter().map(|&size| f64::from(size)).sum::<f64>() / groups.count as f64;
        has_key
            && (mean_size >= RECURRING_ROWS || groups.disagreements(labels) as f64 > RECURRING_DISAGREEMENT * repeats)
    }

    /// How many rows would be like each of the given examples, if the inputs were independent of each other.
    fn expected_rows(self, examples: &[usize], control: &Control) -> Result<Vec<f64>> {
        let total: f64 = self.frequencies.iter().map(|&frequency| f64::from(frequency)).sum();
        let shares_in = |input: usize| {
            control.proceed()?;
            let values = self.fingerprints(&[input]);
            let mut rows_of_value = HashMap::<u64, f64>::new();
            for (&value, &frequency) in values.iter().zip(self.frequencies) {
                memory::grow_map(&mut rows_of_value, 1);
                *rows_of_value.entry(value).or_default() += f64::from(frequency);
            }
            let holds_documents = self.is_document_column(input) && rows_of_value.len() > MIN_DISTINCT_DOCUMENTS;
            let blank = row_fingerprint([Value::Missing].into_iter());
            let share =
                |value: u64| if holds_documents && value != blank { 0.0 } else { rows_of_value[&value] / total };
            Ok(memory::collect(examples.iter().map(|&example| share(values[example]))))
        };
        let mut expected = memory::filled(total, examples.len());
        // A few inputs at a time bound the memory, and once no repeat is expected the others cannot change that.
        for inputs in self.compared.chunks(rayon::current_num_threads()) {
            for shares in inputs.par_iter().map(|&input| shares_in(input)).collect::<Result<Vec<_>>>()? {
                expected.iter_mut().zip(shares).for_each(|(expected, share)| *expected *= share);
            }
            if expected.iter().all(|&expected| expected < 1.0) {
                break;
            }
        }
        Ok(expected)
    }
}
