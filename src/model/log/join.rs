//! Joins logged predictions to their labels.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use foldhash::fast::RandomState;
use hashbrown::HashMap;
use indexmap::IndexSet;

use super::block::Prediction;
use super::file::{for_each_label, for_each_prediction, hash_key};
use crate::error::{Result, Warning, quoted};
use crate::memory;
use crate::metrics::Summary;
use crate::model::Head;

/// Some files of one kind, in the order in which they were stored. Times are milliseconds since 1970.
pub struct LogFiles {
    pub files: Vec<Bytes>,
    /// Rows from any other time are passed over.
    pub times: Range<i64>,
}

impl LogFiles {
    pub(super) fn for_each_prediction(&self, mut visit: impl FnMut(Prediction) -> Result<()>) -> Result<()> {
        let mut visit = |row: Prediction| if self.times.contains(&row.time) { visit(row) } else { Ok(()) };
        self.files.iter().try_for_each(|file| for_each_prediction(file, &mut visit))
    }
}

/// The latest label of each key.
#[derive(Default)]
pub struct Labels {
    /// Each key has a number of its own, and the index of its label.
    by_key: HashMap<Box<str>, (u32, u32)>,
    names: IndexSet<Box<str>, RandomState>,
}

impl Labels {
    pub fn read(log: &LogFiles) -> Result<Self> {
        let mut labels = Self::default();
        let mut add = |time: i64, key: &str, label: &str| {
            if log.times.contains(&time) {
                memory::grow_map(&mut labels.by_key, 1);
                memory::check();
                let name = labels.names.get_index_of(label).unwrap_or_else(|| labels.names.insert_full(label.into()).0);
                let number = labels.by_key.len() as u32;
                labels.by_key.entry(key.into()).or_insert((number, 0)).1 = name as u32;
            }
        };
        log.files.iter().try_for_each(|file| for_each_label(file, &mut add))?;
        Ok(labels)
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    /// A key's number, which is below [`Self::len`], and its label.
    pub(super) fn find(&self, key: &str) -> Option<(usize, &str)> {
        self.by_key.get(key).map(|&(number, name)| (number as usize, &*self.names[name as usize]))
    }

    pub fn key_hashes(&self) -> Vec<u64> {
        memory::collect(self.by_key.keys().map(|key| hash_key(key)))
    }
}

/// One version's answers whose true class is known. Of several for one key, it has the latest.
pub struct Actual {
    head: Head,
    outputs: usize,
    scores: Vec<f64>,
    /// Each row's time and true class.
    rows: Vec<(i64, u32)>,
    row_of_key: HashMap<usize, usize>,
    /// The answers whose label the version does not know, and the first such label.
    unknown: Option<(usize, String)>,
}

impl Actual {
    /// Returns those of each version that has any.
    pub fn of_versions(predictions: &LogFiles, labels: &Labels) -> Result<BTreeMap<i64, Self>> {
        let mut versions = BTreeMap::new();
        predictions.for_each_prediction(|row| {
            let layout = row.layout;
            let Some((key, label)) = labels.find(row.key) else { return Ok(()) };
            let own = versions.entry(layout.version).or_insert_with(|| Self::new(layout.head.clone(), layout.outputs));
            match layout.classes.keys.find(label) {
                Some(class) => own.add(key, class, &row),
                None => own.unknown.get_or_insert_with(|| (0, label.to_owned())).0 += 1,
            }
            Ok(())
        })?;
        Ok(versions)
    }

    fn new(head: Head, outputs: usize) -> Self {
        Self { head, outputs, scores: Vec::new(), rows: Vec::new(), row_of_key: HashMap::new(), unknown: None }
    }

    fn add(&mut self, key: usize, class: u32, row: &Prediction) {
        memory::grow_map(&mut self.row_of_key, 1);
        let index = *self.row_of_key.entry(key).or_insert(self.rows.len());
        if index == self.rows.len() {
            memory::push(&mut self.rows, (row.time, class));
            memory::resize(&mut self.scores, self.rows.len() * self.outputs, 0.0);
        }
        if row.time >= self.rows[index].0 {
            self.rows[index].0 = row.time;
            self.scores[index * self.outputs..].iter_mut().zip(row.scores()).for_each(|(slot, score)| *slot = score);
        }
    }

    pub fn warning(&self, version: i64) -> Option<Warning> {
        let (rows, label) = self.unknown.as_ref()?;
        let detail = format!(
            "{rows} rows have labels that version {version} never saw, such as {}; its actual figures leave them out",
            quoted(label)
        );
        Some(Warning::new("unknown_labels", detail))
    }

    /// The figures of all rows, if there are any, and of those in each group. `group` gives a time's group.
    pub fn summarise(&self, group: Option<impl Fn(i64) -> i64>) -> Option<(Summary, BTreeMap<i64, Summary>)> {
        self.rows.first()?;
        let outcomes = self.head.outcomes(&self.scores, self.rows.len(), |row| (self.rows[row].1, 1.0));
        let mut groups = BTreeMap::<i64, Vec<usize>>::new();
        if let Some(group) = group {
            (0..self.rows.len()).for_each(|row| memory::push(groups.entry(group(self.rows[row].0)).or_default(), row));
        }
        let summarise = |(group, rows): (i64, Vec<usize>)| (group, Summary::new(&outcomes.select(rows.into_iter())));
        Some((Summary::new(&outcomes), groups.into_iter().map(summarise).collect()))
    }
}
