//! One table from several, without copying them.
//!
//! [`combine`] reconciles the parts' columns and finds the rows that later ones replace. What it decides is a [`Manifest`],
//! which is stored. [`Manifest::assemble`] then lays the parts' batches end to end whenever the table is needed.

mod keys;
mod manifest;
mod reconcile;

use std::sync::Arc;

use rayon::prelude::*;

pub use self::manifest::{Manifest, ManifestPart};
use super::{Agreement, ColumnIndex, ColumnInfo, MAX_ROWS, Table};
use crate::error::{Code, Result, Warning, ensure, quoted};

/// A dataset that is to be combined with others.
pub struct Member {
    /// How a message names it.
    pub name: String,
    pub rows: usize,
    pub columns: Vec<ColumnInfo>,
    /// Whether a column that it does not have is simply missing in it.
    pub may_lack_columns: bool,
    /// The stored tables that it is made of, each with its place in it.
    pub parts: Vec<(ManifestPart, Arc<Table>)>,
}

impl Member {
    /// Says what is wrong with one of its columns as a key.
    fn check_key(&self, column: Option<usize>) -> Result<(), &'static str> {
        let column = column.ok_or("is absent, and every part needs it")?;
        if !self.columns[column].kind.is_scalar() || self.columns[column].missing == self.rows {
            return Err("holds no keys");
        }
        let is_rounded = |(part, table): &(ManifestPart, Arc<Table>)| {
            part.columns[column].is_some_and(|position| keys::has_rounded_numbers(table, position))
        };
        match self.parts.iter().any(is_rounded) {
            true => Err("holds numbers that are too long to be exact in its format; send them as strings"),
            false => Ok(()),
        }
    }
}

pub struct Combined {
    pub manifest: Manifest,
    pub rows: usize,
    pub columns: Vec<ColumnInfo>,
    pub warnings: Vec<Warning>,
}

/// Of the rows that are the same in the `key` columns, only the last is kept.
pub fn combine(members: Vec<Member>, key: &[String]) -> Result<Combined> {
    let mut agreement = Agreement::default();
    let mut placed = Vec::new();
    for member in members {
        let indices = agreement.add(&member.name, &member.columns, member.rows, member.may_lack_columns)?;
        placed.push((member, indices));
    }
    let Agreement { names, mut warnings, .. } = agreement;
    let index = ColumnIndex::new(names.iter().map(String::as_str));
    let key = index.find_all(&key.iter().map(String::as_str).collect::<Vec<_>>(), "key")?;

    let mut parts = Vec::new();
    for (member, indices) in placed {
        for &column in &key {
            let own = indices.iter().position(|&index| index == column);
            member.check_key(own).map_err(|why| {
                Code::InvalidColumn.because(format!(
                    "`key`: column {} of {} {why}",
                    quoted(&names[column]),
                    member.name
                ))
            })?;
        }
        parts.extend(member.parts.into_iter().map(|(part, table)| (part.rearranged(&indices, names.len()), table)));
    }
    let rows: usize = parts.iter().map(|(_, table)| table.rows()).sum();
    ensure!(rows <= MAX_ROWS, LimitExceeded, "a table may have at most {MAX_ROWS} rows");
    if !key.is_empty() {
        warnings.extend(keys::drop_replaced_rows(&mut parts, &key)?);
    }
    parts.retain(|(part, table)| part.dropped.len() < table.rows());
    let rows = parts.iter().map(|(part, table)| table.rows() - part.dropped.len()).sum();

    let describe = |(column, name): (usize, &String)| reconcile::describe_column(&parts, column, name, rows);
    let described: Vec<_> = names.par_iter().enumerate().map(describe).collect::<Result<_>>()?;
    let (columns, notes): (Vec<_>, Vec<_>) = described.into_iter().unzip();
    warnings.extend(notes.into_iter().flatten());
    Ok(Combined { manifest: Manifest::new(parts.into_iter().map(|(part, _)| part).collect()), rows, columns, warnings })
}
