//! Gives each distinct spelling of a column a code, and counts the cells that have it.
//!
//! The hash table is written by hand so that a slot can be fetched into the cache some cells before it is needed. With
//! a million levels, waiting for slots is most of what a library's table would spend its time on.

use std::hash::BuildHasher;

use arrow_array::{Array, StringArray};
use hashbrown::HashMap;

use super::cell::Cell;
use super::column::Column;
use super::packed::Packed;
use super::strings::Strings;
use crate::linalg::prefetch;
use crate::memory;

/// A spelling of up to this many bytes is its own key, so that finding it follows no pointer.
const KEY_BYTES: usize = size_of::<u64>();
/// The key of a longer one is a hash that starts with this byte. Neither it nor the padding of 0xff occurs in UTF-8.
const HASHED: u8 = 0xfe;
/// A slot is fetched this many cells ahead.
const LOOKAHEAD: usize = 16;
/// A table is at most a quarter full while it is this small, which makes collisions rare, and later two thirds.
const SMALL_SLOTS: usize = 1 << 14;
const FIRST_SLOTS: usize = 16;

/// It is empty while it has no cells.
#[derive(Clone, Copy, Default)]
struct Slot {
    key: u64,
    code: u32,
    cells: u32,
}

pub struct Dictionary {
    names: Strings,
    /// Their number is a power of two, and a spelling is in the first free one from its hash on.
    slots: Vec<Slot>,
    hasher: foldhash::fast::RandomState,
    cells: usize,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            names: Strings::default(),
            slots: vec![Slot::default(); FIRST_SLOTS],
            hasher: Default::default(),
            cells: 0,
        }
    }
}

/// The spellings of a dictionary in the order of their codes, and how many cells have each.
pub struct CountedWords {
    pub names: StringArray,
    pub counts: Vec<usize>,
}

impl Dictionary {
    pub fn spellings(&self) -> usize {
        self.names.count()
    }

    pub fn cells(&self) -> usize {
        self.cells
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.names.capacity_bytes() + size_of_val(&self.slots[..])
    }

    /// The code of each cell of a column. A missing cell has the empty spelling.
    pub fn encode(&mut self, column: &Column, rows: usize) -> Packed {
        self.cells += rows;
        let mut codes = memory::filled(0, rows);
        match column {
            Column::Text(cells) if cells.null_count() == 0 => {
                let (bytes, offsets) = (cells.value_data(), cells.value_offsets());
                let key = |span: &[i32]| self.key(&bytes[span[0] as usize..], (span[1] - span[0]) as usize);
                let keys: Vec<u64> = memory::collect(offsets.windows(2).map(key));
                for (row, (code, &key)) in codes.iter_mut().zip(&keys).enumerate() {
                    if let Some(&later) = keys.get(row + LOOKAHEAD) {
                        prefetch(std::slice::from_ref(&self.slots[self.home(later)]));
                    }
                    *code = self.add(key, || cells.value(row).as_bytes(), 1);
                }
            }
            Column::Missing if rows > 0 => codes.fill(self.add_cell(Cell::Missing, rows as u32)),
            Column::Numbers(numbers) if numbers.spellings.is_none() => {
                // Spelling a number is slow, so each is spelt once.
                let mut indices = HashMap::new();
                let mut distinct = Vec::<(f64, u32)>::new();
                for (index, &value) in codes.iter_mut().zip(numbers.values.unpack(0..rows, &mut Vec::new())) {
                    *index = *indices.entry(value.to_bits()).or_insert_with(|| {
                        distinct.push((value, 0));
                        distinct.len() as u32 - 1
                    });
                    distinct[*index as usize].1 += 1;
                }
                let add = |(value, cells): (f64, u32)| {
                    self.add_cell(if value.is_nan() { Cell::Missing } else { Cell::Number(value, "") }, cells)
                };
                let of_index: Vec<u32> = distinct.into_iter().map(add).collect();
                codes.iter_mut().for_each(|code| *code = of_index[*code as usize]);
            }
            _ => codes.iter_mut().enumerate().for_each(|(row, code)| *code = self.add_cell(column.cell(row), 1)),
        }
        Packed::new(&codes)
    }

    fn add_cell(&mut self, cell: Cell, cells: u32) -> u32 {
        let spelling = if let Cell::Text(text) = cell { text.into() } else { cell.spelling() };
        self.add(self.key(spelling.as_bytes(), spelling.len()), || spelling.as_bytes(), cells)
    }

    /// The key of the first `length` bytes of `text`.
    #[inline(always)]
    fn key(&self, text: &[u8], length: usize) -> u64 {
        match text.first_chunk::<KEY_BYTES>() {
            _ if length > KEY_BYTES => self.hasher.hash_one(&text[..length]) << 8 | u64::from(HASHED),
            Some(&word) => u64::from_le_bytes(word) | u64::MAX << (4 * length) << (4 * length),
            None => u64::from_le_bytes(std::array::from_fn(|at| if at < length { text[at] } else { 0xff })),
        }
    }

    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        self.hasher.hash_one(key) as usize & (self.slots.len() - 1)
    }

    /// Counts so many `cells` of a spelling that has this `key`, and returns their code.
    #[inline(always)]
    fn add<'s>(&mut self, key: u64, spelling: impl Fn() -> &'s [u8], cells: u32) -> u32 {
        let mut index = self.home(key);
        loop {
            let slot = &mut self.slots[index];
            if slot.cells == 0 {
                return self.insert(index, key, spelling(), cells);
            }
            if slot.key == key && (key as u8 != HASHED || self.names.get(slot.code as usize) == spelling()) {
                slot.cells += cells;
                return slot.code;
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
    }

    #[inline(never)]
    fn insert(&mut self, index: usize, key: u64, spelling: &[u8], cells: u32) -> u32 {
        let code = self.spellings() as u32;
        self.names.push_bytes(spelling);
        self.slots[index] = Slot { key, code, cells };
        let slots = self.slots.len();
        if self.spellings() > if slots < SMALL_SLOTS { slots / 4 } else { 2 * slots / 3 } {
            self.grow();
        }
        code
    }

    /// The common spellings are placed first, so that they are found at once.
    fn grow(&mut self) {
        let (mean_cells, slots) = ((self.cells / self.spellings()) as u32, 2 * self.slots.len());
        let old = std::mem::replace(&mut self.slots, memory::filled(Slot::default(), slots));
        for is_common in [true, false] {
            for slot in old.iter().filter(|slot| slot.cells > 0 && (slot.cells > mean_cells) == is_common) {
                let mut index = self.home(slot.key);
                while self.slots[index].cells > 0 {
                    index = (index + 1) & (slots - 1);
                }
                self.slots[index] = *slot;
            }
        }
    }

    pub fn finish(self) -> CountedWords {
        let mut counts = memory::filled(0, self.spellings());
        self.slots
            .iter()
            .filter(|slot| slot.cells > 0)
            .for_each(|slot| counts[slot.code as usize] = slot.cells as usize);
        CountedWords { names: self.names.finish(), counts }
    }
}
