//! Gives each distinct spelling of a column a code, and counts the cells that have it.

use std::hash::BuildHasher;

use arrow_array::{Array, StringArray};
use hashbrown::HashTable;

use super::cell::Cell;
use super::column::Column;
use super::packed::Packed;
use super::strings::Strings;

/// A spelling of up to this many bytes is its own key, so that finding it follows no pointer.
const KEY_BYTES: usize = size_of::<u64>();
/// The key of a longer one is a hash that starts with this byte. Neither it nor the padding of 0xff occurs in UTF-8.
const HASHED: u8 = 0xfe;
/// What a spelling takes besides its bytes, in a table that has just doubled.
const ENTRY_BYTES: usize = 2 * size_of::<Entry>() + 12;

struct Entry {
    key: u64,
    code: u32,
    cells: u32,
}

#[derive(Default)]
pub struct Dictionary {
    names: Strings,
    entries: HashTable<Entry>,
    hasher: foldhash::fast::RandomState,
    cells: usize,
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
        self.names.total_bytes() + ENTRY_BYTES * self.spellings()
    }

    /// The code of each cell of a column. A missing cell has the empty spelling.
    pub fn encode(&mut self, column: &Column, rows: usize) -> Packed {
        self.cells += rows;
        let mut codes = vec![0; rows];
        match column {
            Column::Text(cells) if cells.null_count() == 0 => {
                let bytes = cells.value_data();
                for (code, span) in codes.iter_mut().zip(cells.value_offsets().windows(2)) {
                    *code = self.add(&bytes[span[0] as usize..], (span[1] - span[0]) as usize, 1);
                }
            }
            Column::Numbers(numbers) if numbers.spellings.is_none() => {
                // Spelling a number is slow, so each is spelt once.
                let mut indices = hashbrown::HashMap::new();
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
        self.add(spelling.as_bytes(), spelling.len(), cells)
    }

    /// Counts so many `cells` that are spelt as the first `length` bytes of `text`, and returns their code.
    #[inline(always)]
    fn add(&mut self, text: &[u8], length: usize, cells: u32) -> u32 {
        let key = match text.first_chunk::<KEY_BYTES>() {
            Some(&word) if length <= KEY_BYTES => {
                u64::from_le_bytes(word) | u64::MAX.checked_shl(8 * length as u32).unwrap_or(0)
            }
            _ => self.key(&text[..length]),
        };
        let names = &self.names;
        let is_same = |entry: &Entry| {
            entry.key == key && (length <= KEY_BYTES || names.get(entry.code as usize) == &text[..length])
        };
        match self.entries.find_mut(self.hasher.hash_one(key), is_same) {
            Some(entry) => {
                entry.cells += cells;
                entry.code
            }
            None => self.insert(key, &text[..length], cells),
        }
    }

    fn key(&self, spelling: &[u8]) -> u64 {
        if spelling.len() > KEY_BYTES {
            return self.hasher.hash_one(spelling) << 8 | u64::from(HASHED);
        }
        let mut word = [0xff; KEY_BYTES];
        word[..spelling.len()].copy_from_slice(spelling);
        u64::from_le_bytes(word)
    }

    #[inline(never)]
    fn insert(&mut self, key: u64, spelling: &[u8], cells: u32) -> u32 {
        let code = self.spellings() as u32;
        self.names.push_bytes(spelling);
        let hasher = &self.hasher;
        self.entries
            .insert_unique(hasher.hash_one(key), Entry { key, code, cells }, |entry| hasher.hash_one(entry.key));
        code
    }

    pub fn finish(self) -> CountedWords {
        let mut counts = vec![0; self.spellings()];
        self.entries.iter().for_each(|entry| counts[entry.code as usize] = entry.cells as usize);
        CountedWords { names: self.names.finish(), counts }
    }
}
