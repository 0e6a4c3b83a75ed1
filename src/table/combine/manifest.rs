//! The stored form of a combined table, which is JSON, and how the table is put together from it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reconcile::{storage_of, suits};
use crate::error::{Result, ensure};
use crate::spill::Spill;
use crate::table::builder::TableBuilder;
use crate::table::file::damaged;
use crate::table::{Batch, Column, ColumnInfo, Table};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    pub parts: Vec<ManifestPart>,
}

/// A stored table, which is never itself a combined one, and its place in the whole.
#[derive(Clone, Serialize, Deserialize)]
pub struct ManifestPart {
    pub id: String,
    /// For each column of the whole, its index among this part's, unless the part lacks it.
    pub(super) columns: Vec<Option<usize>>,
    /// The rows that later ones have replaced, in ascending order.
    pub(super) dropped: Vec<u32>,
}

impl ManifestPart {
    /// All of a table.
    pub fn whole(id: String, table: &Table) -> Self {
        Self { id, columns: (0..table.columns.len()).map(Some).collect(), dropped: Vec::new() }
    }

    /// The same part in a table of `width` columns, which has the present ones at `indices`.
    pub(super) fn rearranged(self, indices: &[usize], width: usize) -> Self {
        let mut columns = vec![None; width];
        indices.iter().zip(&self.columns).for_each(|(&index, &own)| columns[index] = own);
        Self { columns, ..self }
    }

    /// Each batch of its `table` that has any rows left, with those rows if they are not all.
    pub(super) fn batches<'t>(&self, table: &'t Table) -> impl Iterator<Item = (&'t Batch, Option<Vec<u32>>)> {
        let mut dropped = self.dropped.iter().copied().peekable();
        let mut first_row = 0;
        table.batches.iter().filter_map(move |batch| {
            let rows = first_row..first_row + batch.rows as u32;
            first_row = rows.end;
            let has_dropped = dropped.peek().is_some_and(|row| rows.contains(row));
            let kept = rows.clone().filter(|row| dropped.next_if_eq(row).is_none()).map(|row| row - rows.start);
            let kept: Option<Vec<u32>> = has_dropped.then(|| kept.collect());
            kept.as_ref().is_none_or(|kept| !kept.is_empty()).then_some((batch, kept))
        })
    }
}

impl Manifest {
    pub(super) fn new(parts: Vec<ManifestPart>) -> Self {
        Self { version: VERSION, parts }
    }

    /// Returns nothing if the file is a table itself.
    pub fn read(file: &[u8]) -> Result<Option<Self>> {
        if !file.starts_with(b"{") {
            return Ok(None);
        }
        let manifest: Self = crate::memory::from_json(file).map_err(damaged)?;
        let version = manifest.version;
        ensure!(
            version <= VERSION,
            UnknownFormatVersion,
            "the combined dataset has format version {version}, and this linclass reads up to {VERSION}; upgrade linclass"
        );
        Ok(Some(manifest))
    }

    /// The table of the parts' `tables`. Their batches are used where they lie. Only the columns of a batch that has lost
    /// rows, and those that are stored as another type, are made anew.
    pub fn assemble(&self, tables: &[Arc<Table>], columns: Vec<ColumnInfo>, spill: &Spill) -> Result<Table> {
        let mut builder = TableBuilder::new(spill);
        for (part, table) in self.parts.iter().zip(tables) {
            for (batch, kept) in part.batches(table) {
                let rows = kept.as_ref().map_or(batch.rows, Vec::len);
                builder.start_batch(rows, columns.len())?;
                for (info, position) in columns.iter().zip(&part.columns) {
                    let column = match (position.map(|position| &batch.columns[position]), &kept) {
                        (Some(stored), None) if suits(stored, info.kind) => {
                            builder.push_stored(stored.clone());
                            continue;
                        }
                        (Some(stored), None) => stored.clone(),
                        (Some(stored), Some(kept)) => stored.take(kept),
                        (None, _) => Column::Missing,
                    };
                    builder.push_new(match position.is_some() && suits(&column, info.kind) {
                        true => column,
                        false => storage_of(info).convert(&column, rows, &info.parse_options).column,
                    })?;
                }
            }
        }
        builder.finish(columns)
    }
}
