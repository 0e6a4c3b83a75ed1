//! Finds the rows that a later row of the same key replaces.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rayon::prelude::*;

use super::manifest::ManifestPart;
use crate::error::{Result, Warning};
use crate::memory;
use crate::table::levels::level_key;
use crate::table::{Batch, Cell, Kind, Table, is_placeholder, number};

/// Database dumps and pandas write these for no key, even among words.
const NULL_WORDS: [&str; 5] = ["null", "\\n", "nan", "none", "n/a"];
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// One batch, with what it takes to read its keys.
struct KeyedBatch<'t> {
    part: usize,
    /// The number of its first row within its part, and within all parts.
    first_own_row: u32,
    first_row: u32,
    batch: &'t Batch,
    /// Each column of the key: its position in the batch, and its type.
    columns: Vec<Option<(usize, Kind)>>,
}

impl KeyedBatch<'_> {
    fn cells(&self, row: usize) -> impl Iterator<Item = Cow<'_, str>> {
        let key = move |(at, kind): (usize, Kind)| key_of(self.batch.columns[at].cell(row), kind);
        self.columns.iter().map(move |column| column.map(key).unwrap_or_default())
    }
}

/// Ids differ by case, and `007` or `1.10` may be codes. So only spacing, and how a format or a locale writes a value, are
/// overlooked. A missing cell is empty.
fn key_of(cell: Cell<'_>, kind: Kind) -> Cow<'_, str> {
    let is_bare = |text: &str| text.parse::<f64>().is_ok_and(|own| Cell::Number(own, text) == cell);
    match (cell, cell.spelling()) {
        (Cell::Number(value, _), spelling) if value.is_nan() && is_placeholder(&spelling) => "".into(),
        (Cell::Number(value, text), _) if !value.is_nan() && (kind == Kind::Datetime || !is_bare(text)) => {
            number::spell(value).into()
        }
        (_, spelling) if NULL_WORDS.iter().any(|word| spelling.eq_ignore_ascii_case(word)) => "".into(),
        (_, spelling) if kind == Kind::Boolean => spelling.to_lowercase().into(),
        (_, Cow::Borrowed(spelling)) => level_key(spelling, true),
        (_, owned) => owned,
    }
}

/// Whether a column has a number that its format could only round, so that different keys may have become the same.
pub fn has_rounded_numbers(table: &Table, column: usize) -> bool {
    table.cells(column).any(|cell| matches!(cell, Cell::Number(value, "") if value.abs() > MAX_EXACT_INTEGER))
}

/// Adds to each part's dropped rows. A row whose key is missing replaces none, and the warning says how many there are.
pub fn drop_replaced_rows(parts: &mut [(ManifestPart, Arc<Table>)], key: &[usize]) -> Result<Option<Warning>> {
    let mut batches = Vec::new();
    let mut rows = 0;
    for (index, (part, table)) in parts.iter().enumerate() {
        let columns: Vec<_> =
            key.iter().map(|&column| part.columns[column].map(|at| (at, table.columns[at].kind))).collect();
        let first_of_part = rows;
        for batch in &table.batches {
            let columns = columns.clone();
            batches.push(KeyedBatch {
                part: index,
                first_own_row: rows - first_of_part,
                first_row: rows,
                batch,
                columns,
            });
            rows += batch.rows as u32;
        }
    }

    // Each entry is half of a key's hash and then its row, so that sorting brings the rows of a key together in order.
    let state = foldhash::fast::RandomState::default();
    let entries_of = |own: &KeyedBatch| -> Vec<u64> {
        let is_kept =
            |&row: &usize| parts[own.part].0.dropped.binary_search(&(own.first_own_row + row as u32)).is_err();
        let entry = |row: usize| {
            let mut hasher = state.build_hasher();
            let is_whole = own.cells(row).inspect(|cell| cell.hash(&mut hasher)).all(|cell| !cell.is_empty());
            is_whole.then(|| hasher.finish() << 32 | u64::from(own.first_row + row as u32))
        };
        let mut entries = memory::with_capacity(own.batch.rows);
        entries.extend((0..own.batch.rows).filter(is_kept).filter_map(entry));
        entries
    };
    let mut entries = memory::with_capacity(rows as usize);
    for batches in batches.chunks(rayon::current_num_threads()) {
        let found: Vec<Vec<u64>> = batches.par_iter().map(memory::inherit(entries_of)).collect();
        found.iter().for_each(|own| entries.extend_from_slice(own));
    }
    entries.par_sort_unstable();

    let locate = |entry: u64| {
        let own = &batches[batches.partition_point(|own| own.first_row <= entry as u32) - 1];
        (own, (entry as u32 - own.first_row) as usize)
    };
    let replaced_among = |alike: &[u64]| {
        let mut latest: Vec<(&KeyedBatch, usize)> = Vec::new();
        let mut replaced = Vec::new();
        for (own, row) in alike.iter().rev().map(|&entry| locate(entry)) {
            match latest.iter().any(|(later, later_row)| later.cells(*later_row).eq(own.cells(row))) {
                true => memory::push(&mut replaced, (own.part, own.first_own_row + row as u32)),
                false => latest.push((own, row)),
            }
        }
        replaced
    };
    let alike = entries.par_chunk_by(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1);
    let of_piece = |mut replaced: Vec<_>, alike| {
        let more = replaced_among(alike);
        memory::grow(&mut replaced, more.len());
        replaced.extend(more);
        replaced
    };
    let replaced: Vec<Vec<(usize, u32)>> = alike.fold(Vec::new, of_piece).collect();

    let keyless = rows as usize - entries.len() - parts.iter().map(|(part, _)| part.dropped.len()).sum::<usize>();
    replaced.into_iter().flatten().for_each(|(part, row)| memory::push(&mut parts[part].0.dropped, row));
    parts.iter_mut().for_each(|(part, _)| part.dropped.sort_unstable());
    Ok((keyless > 0)
        .then(|| Warning::new("key_missing", format!("rows with no key are all kept (rows affected: {keyless})"))))
}
