//! Reads keys and their true labels from rows in any format.

use std::collections::BTreeSet;

use super::block::{Block, key_of};
use super::file::hash_key;
use crate::error::{Code, Result, Warning, ensure, listed, quoted, suggestion};
use crate::memory;
use crate::model::{Classes, cell_value, spell};
use crate::table::{Batch, ColumnIndex, is_placeholder};

/// Rows are gathered into blocks of about this size.
const BLOCK_BYTES: usize = 1 << 20;
/// This many labels that the model does not know are named.
const NAMED_LABELS: usize = 8;

pub struct Feedback<'a> {
    /// The names of the key and of the label.
    columns: [&'a str; 2],
    classes: &'a Classes,
    pub blocks: Vec<Block>,
    /// One for each row that has both.
    pub key_hashes: Vec<u64>,
    pub first_key: Option<String>,
    /// For each of the two columns, whether the rows have it, and else the names that they have instead.
    is_found: [bool; 2],
    names: Vec<String>,
    skipped: usize,
    unknown_labels: BTreeSet<String>,
}

impl<'a> Feedback<'a> {
    pub fn new(key: &'a str, target: &'a str, classes: &'a Classes) -> Self {
        Self {
            columns: [key, target],
            classes,
            blocks: Vec::new(),
            key_hashes: Vec::new(),
            first_key: None,
            is_found: [false; 2],
            names: Vec::new(),
            skipped: 0,
            unknown_labels: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, names: &[String], batch: &Batch) {
        // JSON may bring a column in any row, so it counts as missing until then.
        let positions = ColumnIndex::new(names.iter().map(String::as_str)).match_all(&self.columns);
        self.is_found = [0, 1].map(|column| self.is_found[column] || positions[column].is_some());
        let [Some(keys), Some(labels)] = positions[..] else {
            self.names = names.to_vec();
            return self.skipped += batch.rows;
        };
        for row in 0..batch.rows {
            let [key, label] = [keys, labels].map(|column| cell_value(batch.columns[column].cell(row)));
            let (key, text) = (key_of(&key), spell(&label));
            let is_known = self.classes.find(&label).is_some();
            if key.is_empty() || (!is_known && is_placeholder(text.trim())) {
                self.skipped += 1;
                continue;
            }
            if !is_known && self.unknown_labels.len() < NAMED_LABELS {
                self.unknown_labels.insert(text.trim().to_owned());
            }
            if self.blocks.last().is_none_or(|block| block.bytes.len() >= BLOCK_BYTES) {
                self.blocks.push(Block::default());
            }
            self.blocks.last_mut().expect("there is a block").push_label(&key, text.trim());
            memory::push(&mut self.key_hashes, hash_key(&key));
            self.first_key.get_or_insert_with(|| key.into_owned());
        }
    }

    /// Refuses rows that have no label to store, and otherwise returns the warnings.
    pub fn check(&self) -> Result<Vec<Warning>> {
        let [key, target] = self.columns.map(quoted);
        if let Some(absent) = self.is_found.iter().position(|is_found| !is_found).filter(|_| self.skipped > 0) {
            let nearest = suggestion(self.columns[absent], self.names.iter().map(String::as_str));
            let detail = format!("there is no column {}{nearest}", quoted(self.columns[absent]));
            return Err(Code::InvalidRow.because(format!("feedback needs {key} and {target}, and {detail}")));
        }
        ensure!(!self.blocks.is_empty() || self.skipped == 0, InvalidRow, "no row has both a {key} and a {target}");
        let skipped = format!("{} rows have no {key} or no {target}, and are left out", self.skipped);
        let unknown = format!(
            "the model never saw the labels {}; it knows {}. They are stored, but actual figures leave them out",
            listed(&self.unknown_labels),
            listed(self.classes.keys.names())
        );
        let skipped = (self.skipped > 0).then(|| Warning::new("rows_left_out", skipped));
        let unknown = (!self.unknown_labels.is_empty()).then(|| Warning::new("unknown_labels", unknown));
        Ok(skipped.into_iter().chain(unknown).collect())
    }
}
