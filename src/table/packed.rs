//! Whole numbers, each in as few bytes as the largest of them needs.

use std::ops::Range;

use arrow_buffer::{Buffer, ScalarBuffer};

#[derive(Clone)]
pub enum Packed {
    U8(ScalarBuffer<u8>),
    U16(ScalarBuffer<u16>),
    U32(ScalarBuffer<u32>),
}

impl Packed {
    pub fn new(values: &[u32]) -> Self {
        match values.iter().fold(0, |bits, value| bits | value) {
            ..=0xff => Self::U8(values.iter().map(|&value| value as u8).collect::<Vec<_>>().into()),
            0x100..=0xffff => Self::U16(values.iter().map(|&value| value as u16).collect::<Vec<_>>().into()),
            _ => Self::U32(values.to_vec().into()),
        }
    }

    /// Takes the bytes of so many numbers. Returns nothing if they do not come to one, two or four each.
    pub(super) fn from_buffer(buffer: Buffer, count: usize) -> Option<Self> {
        match buffer.len() {
            bytes if bytes == count => Some(Self::U8(buffer.into())),
            bytes if bytes == 2 * count => Some(Self::U16(buffer.into())),
            bytes if bytes == 4 * count => Some(Self::U32(buffer.into())),
            _ => None,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::U8(values) => values.inner(),
            Self::U16(values) => values.inner(),
            Self::U32(values) => values.inner(),
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::U8(values) => values.len(),
            Self::U16(values) => values.len(),
            Self::U32(values) => values.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> u32 {
        match self {
            Self::U8(values) => values[row].into(),
            Self::U16(values) => values[row].into(),
            Self::U32(values) => values[row],
        }
    }

    /// Calls `visit(slot, value)` for each of the `rows`, with the next of the `slots`.
    #[inline(always)]
    pub fn zip<S>(&self, rows: Range<usize>, slots: impl Iterator<Item = S>, visit: impl FnMut(S, u32)) {
        match self {
            Self::U8(values) => zip(slots, &values[rows], visit),
            Self::U16(values) => zip(slots, &values[rows], visit),
            Self::U32(values) => zip(slots, &values[rows], visit),
        }
    }

    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(u32)) {
        self.zip(0..self.rows(), 0..self.rows(), |_, value| visit(value));
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        Self::new(&rows.iter().map(|&row| self.get(row as usize)).collect::<Vec<_>>())
    }
}

#[inline(always)]
fn zip<S, T: Copy + Into<u32>>(slots: impl Iterator<Item = S>, values: &[T], mut visit: impl FnMut(S, u32)) {
    for (slot, &value) in slots.zip(values) {
        visit(slot, value.into());
    }
}
