//! Rows of the log as bytes. All numbers are little-endian, and a text or a list follows its length as a `u32`.
//!
//! A label is its key and its text. A prediction is its key, its scores as `f64`, and a list of bytes that holds its
//! other extra columns and then its inputs. Each of those starts with a tag.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::layout::{LogLayout, LoggedInput, MAX_CODED_LEVELS};
use crate::error::{Code, Error, Result};
use crate::features::{Input, OwnedValue};
use crate::memory;
use crate::model::spell;
use crate::table::{Cell, Kind, level_key, time};

const MISSING: u8 = 0;
const NUMBER: u8 = 1;
const SHORT_NUMBER: u8 = 2;
const TEXT: u8 = 3;
const VECTOR: u8 = 4;
const SPARSE: u8 = 5;
/// The tags from this one up are levels.
const FIRST_LEVEL: u8 = (256 - MAX_CODED_LEVELS) as u8;
/// No cell but a text or a list takes more bytes than this.
const SCALAR_BYTES: usize = 9;

/// A key is the same in every format: `42`, `"42"` and `42.0` are one, but `007` and `7` are not. Case counts, except in
/// a UUID. A missing key is empty.
pub fn key_of(cell: &Json) -> Cow<'_, str> {
    match cell {
        Json::String(text) => level_key(text.trim(), !is_uuid(text.trim())),
        other => spell(other).into(),
    }
}

fn is_uuid(text: &str) -> bool {
    let is_in_place = |(index, byte): (usize, u8)| {
        if [8, 13, 18, 23].contains(&index) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.bytes().enumerate().all(is_in_place)
}

#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub rows: usize,
    /// How many of them have no key.
    pub keyless: usize,
}

impl Block {
    #[inline(always)]
    fn list(&mut self, tag: Option<u8>, bytes: &[u8], room_after: usize) {
        memory::grow(&mut self.bytes, SCALAR_BYTES + bytes.len() + room_after);
        self.bytes.extend(tag);
        self.bytes.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn push_label(&mut self, key: &str, label: &str) {
        [key, label].into_iter().for_each(|text| self.list(None, text.as_bytes(), 0));
        self.rows += 1;
    }

    /// `extras` are the cells of the layout's extra columns.
    pub(crate) fn push_prediction(&mut self, inputs: &[Input], values: &[OwnedValue], extras: &[Json], scores: &[f64]) {
        // Room for every scalar is made with each list, so that they need no checks of their own.
        let room = SCALAR_BYTES * (inputs.len() + scores.len() + 1);
        let key = key_of(&extras[0]);
        self.list(None, key.as_bytes(), room);
        self.bytes.extend_from_slice(bytemuck::cast_slice(scores));
        self.bytes.extend_from_slice(&[0; size_of::<u32>()]);
        let start = self.bytes.len();
        extras[1..].iter().for_each(|cell| self.list(Some(TEXT), spell(cell).as_bytes(), room));
        for (input, value) in inputs.iter().zip(values) {
            match value {
                OwnedValue::Missing => self.bytes.push(MISSING),
                &OwnedValue::Number(number) if f64::from(number as f32) == number => {
                    self.bytes.push(SHORT_NUMBER);
                    self.bytes.extend_from_slice(&(number as f32).to_le_bytes());
                }
                OwnedValue::Number(number) => {
                    self.bytes.push(NUMBER);
                    self.bytes.extend_from_slice(&number.to_le_bytes());
                }
                &OwnedValue::Level(level) if input.levels.len() <= MAX_CODED_LEVELS => {
                    self.bytes.push(FIRST_LEVEL + level as u8)
                }
                &OwnedValue::Level(level) => {
                    self.list(Some(TEXT), input.levels.names()[level as usize].as_bytes(), room)
                }
                OwnedValue::Unseen(text) | OwnedValue::Text(text) => self.list(Some(TEXT), text.as_bytes(), room),
                OwnedValue::Vector(values) => self.list(Some(VECTOR), bytemuck::cast_slice(values), room),
                OwnedValue::Sparse(entries) => {
                    self.list(Some(SPARSE), bytemuck::cast_slice(&entries.0), 0);
                    self.list(None, bytemuck::cast_slice(&entries.1), room);
                }
            }
        }
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        self.rows += 1;
        self.keyless += usize::from(key.is_empty());
    }
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Error {
    Code::DamagedData.because(format!("a file of the log is damaged: {why}"))
}

/// Takes values from the front of some bytes.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| damaged("it is cut short"))
    }

    pub fn array<const BYTES: usize>(&mut self) -> Result<[u8; BYTES]> {
        self.take(BYTES).map(|bytes| bytes.try_into().expect("so many were taken"))
    }

    pub fn list(&mut self) -> Result<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?);
        self.take(length as usize)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.list()?).map_err(damaged)
    }

    fn values<T>(&mut self, from_bytes: fn([u8; 4]) -> T) -> Result<Vec<T>> {
        Ok(memory::collect(self.list()?.as_chunks().0.iter().copied().map(from_bytes)))
    }

    pub fn prediction(&mut self, layout: &'a LogLayout, time: i64) -> Result<Prediction<'a>> {
        let key = self.text()?;
        let scores = self.take(size_of::<f64>() * layout.outputs)?;
        Ok(Prediction { layout, time, key, scores, cells: self.list()? })
    }
}

/// One logged row, with its answer.
pub(super) struct Prediction<'a> {
    pub layout: &'a LogLayout,
    /// Milliseconds since 1970.
    pub time: i64,
    pub key: &'a str,
    scores: &'a [u8],
    cells: &'a [u8],
}

impl Prediction<'_> {
    pub fn scores(&self) -> impl ExactSizeIterator<Item = f64> {
        self.scores.as_chunks().0.iter().copied().map(f64::from_le_bytes)
    }

    /// Calls `visit(name, cell)` for the extra columns after the key, and then for the inputs.
    pub fn for_each_cell(&self, mut visit: impl FnMut(&str, Cell) -> Result<()>) -> Result<()> {
        let mut cells = Cursor(self.cells);
        let extras = self.layout.extra_columns.iter().skip(1).map(|name| (name, Kind::Text, &[][..]));
        let inputs = self.layout.inputs.iter().map(|LoggedInput { name, kind, levels, .. }| (name, *kind, &levels[..]));
        for (name, kind, levels) in extras.chain(inputs) {
            let mut visit = |cell: Cell| visit(name, cell);
            let mut visit_number = |number: f64| match kind {
                Kind::Datetime => visit(Cell::Text(&time::spell(number))),
                _ => visit(Cell::Number(number, "")),
            };
            match cells.array()? {
                [NUMBER] => visit_number(f64::from_le_bytes(cells.array()?)),
                [SHORT_NUMBER] => visit_number(f32::from_le_bytes(cells.array()?).into()),
                [MISSING] => visit(Cell::Missing),
                [TEXT] => visit(Some(cells.text()?).filter(|text| !text.is_empty()).map_or(Cell::Missing, Cell::Text)),
                [VECTOR] => visit(Cell::Vector(&cells.values(f32::from_le_bytes)?)),
                [SPARSE] => visit(Cell::Sparse(&cells.values(u32::from_le_bytes)?, &cells.values(f32::from_le_bytes)?)),
                [tag] => {
                    let level = tag.checked_sub(FIRST_LEVEL).and_then(|level| levels.get(usize::from(level)));
                    visit(Cell::Text(level.ok_or_else(|| damaged("a cell is of an unknown kind"))?))
                }
            }?;
        }
        Ok(())
    }
}
