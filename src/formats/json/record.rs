//! Hands the fields of one JSON object straight to whoever wants them, with no tree in between.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::error::{Code, Error, Result, quoted};
use crate::limits::{Limits, within};
use crate::memory;
use crate::table::{Cell, sort_entries};

/// A float rounds whole numbers from a little above this, so larger ones keep their digits.
const LARGE_INTEGER: f64 = 9e15;

/// Says whether the value under a key is wanted, and in which slot.
#[derive(Clone, Copy)]
pub enum Wanted {
    No,
    /// Only the fields of an object under this name are wanted.
    Within,
    Cell(usize),
    /// The cell is wanted, and may also be an object of indices and values.
    Sparse(usize),
}

/// Receives records.
pub trait Fields {
    fn wants(&mut self, name: &str) -> Result<Wanted>;

    /// `is_string` tells `"true"` from `true`.
    fn set(&mut self, slot: usize, cell: Cell, is_string: bool) -> Result<()>;

    /// Says that the text just set in `slot` was a list of strings, which were joined with commas.
    fn mark_as_list(&mut self, _slot: usize) {}

    /// Says that an object whose fields were wanted is null.
    fn set_all_missing(&mut self, _name: &str) {}

    /// Returns false when no more records are wanted.
    fn end_record(&mut self) -> Result<bool>;
}

pub struct RecordParser<'a, F> {
    fields: &'a mut F,
    limits: &'a Limits,
    /// A stream counts the bytes of the current record here, and the parser resets it after each one.
    pub record_bytes: Option<&'a std::cell::Cell<usize>>,
    records: usize,
    /// The dotted name of the field being read.
    path: String,
    numbers: Vec<f32>,
    /// This holds what stopped the parse, if the JSON itself did not.
    stopped: Option<Result<()>>,
}

impl<'a, F: Fields> RecordParser<'a, F> {
    pub fn new(fields: &'a mut F, limits: &'a Limits) -> Self {
        Self { fields, limits, record_bytes: None, records: 0, path: String::new(), numbers: Vec::new(), stopped: None }
    }

    /// The outcome of a parse that serde ended early: what stopped it here, or else an error in the JSON itself.
    pub fn outcome(self, syntax_error: impl FnOnce() -> Error) -> Result<()> {
        self.stopped.unwrap_or_else(|| Err(syntax_error()))
    }

    /// Serde can only carry a message, so the error itself waits here.
    #[inline(always)]
    fn check<T, E: de::Error>(&mut self, result: Result<T>) -> Result<T, E> {
        result.map_err(|error| {
            let is_row_error = matches!(error.code, Code::InvalidRow | Code::InvalidFile | Code::LimitExceeded);
            self.stopped =
                Some(Err(if is_row_error { error.at(format_args!("row {}", self.records + 1)) } else { error }));
            E::custom("")
        })
    }

    fn descend<E: de::Error>(&mut self, depth: usize) -> Result<usize, E> {
        let allowed = || {
            within!(self.limits, max_nesting, depth + 1, "levels of nesting");
            Ok(depth + 1)
        };
        self.check(allowed())
    }

    fn read_object<'de, A: MapAccess<'de>>(&mut self, mut entries: A, depth: usize) -> Result<(), A::Error> {
        let prefix = if depth == 0 { 0 } else { self.path.len() };
        while let Some(wanted) = entries.next_key_seed(KeyVisitor { parser: self, prefix, is_top: depth == 0 })? {
            match wanted {
                Wanted::No => drop(entries.next_value::<IgnoredAny>()?),
                _ => entries.next_value_seed(FieldVisitor { parser: self, wanted, depth })?,
            }
        }
        Ok(())
    }
}

/// Implements `DeserializeSeed` for a type that is its own visitor.
macro_rules! seed {
    ($name:ident, $method:ident, $value:ty) => {
        impl<'de, F: Fields> DeserializeSeed<'de> for $name<'_, '_, F> {
            type Value = $value;

            #[inline]
            fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<$value, D::Error> {
                json.$method(self)
            }
        }
    };
}

pub struct RecordVisitor<'p, 'a, F>(pub &'p mut RecordParser<'a, F>);
seed!(RecordVisitor, deserialize_map, ());

impl<'de, F: Fields> Visitor<'de> for RecordVisitor<'_, '_, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "row {} to be an object with a key for each column", self.0.records + 1)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<(), A::Error> {
        let parser = self.0;
        parser.read_object(entries, 0)?;
        let ended = parser.fields.end_record();
        if !parser.check(ended)? {
            parser.stopped = Some(Ok(()));
            return Err(de::Error::custom(""));
        }
        parser.records += 1;
        parser.record_bytes.inspect(|bytes| bytes.set(0));
        Ok(())
    }
}

struct KeyVisitor<'p, 'a, F> {
    parser: &'p mut RecordParser<'a, F>,
    /// The length of the dotted name of the object that holds the key.
    prefix: usize,
    is_top: bool,
}
seed!(KeyVisitor, deserialize_str, Wanted);

impl<F: Fields> Visitor<'_> for KeyVisitor<'_, '_, F> {
    type Value = Wanted;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a key")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, key: &str) -> Result<Wanted, E> {
        let parser = self.parser;
        // Looking up the key where it lies is quicker than waiting for its copy.
        let at_top = self.is_top.then(|| parser.fields.wants(key));
        parser.path.truncate(self.prefix);
        if !self.is_top {
            parser.path.push('.');
        }
        parser.path.push_str(key);
        let wanted = at_top.unwrap_or_else(|| parser.fields.wants(&parser.path));
        parser.check(wanted)
    }
}

struct FieldVisitor<'p, 'a, F> {
    parser: &'p mut RecordParser<'a, F>,
    wanted: Wanted,
    depth: usize,
}
seed!(FieldVisitor, deserialize_any, ());

impl<F: Fields> FieldVisitor<'_, '_, F> {
    #[inline(always)]
    fn set<E: de::Error>(&mut self, cell: Cell, is_string: bool) -> Result<(), E> {
        let (Wanted::Cell(slot) | Wanted::Sparse(slot)) = self.wanted else { return Ok(()) };
        let result = self.parser.fields.set(slot, cell, is_string);
        self.parser.check(result.map_err(|error| error.at(format_args!("column {}", quoted(&self.parser.path)))))
    }

    #[inline]
    fn set_integer<E: de::Error>(mut self, value: f64, exact: impl itoa::Integer) -> Result<(), E> {
        let mut digits = itoa::Buffer::new();
        self.set(Cell::Number(value, if value.abs() >= LARGE_INTEGER { digits.format(exact) } else { "" }), false)
    }
}

impl<'de, F: Fields> Visitor<'de> for FieldVisitor<'_, '_, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a cell")
    }

    fn visit_unit<E: de::Error>(mut self) -> Result<(), E> {
        if let Wanted::Within = self.wanted {
            self.parser.fields.set_all_missing(&self.parser.path);
        }
        self.set(Cell::Missing, false)
    }

    fn visit_bool<E: de::Error>(mut self, value: bool) -> Result<(), E> {
        self.set(Cell::Text(if value { "true" } else { "false" }), false)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.set_integer(value as f64, value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.set_integer(value as f64, value)
    }

    fn visit_f64<E: de::Error>(mut self, value: f64) -> Result<(), E> {
        self.set(Cell::Number(value, ""), false)
    }

    #[inline]
    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<(), E> {
        self.set(Cell::Text(text), true)
    }

    /// Numbers are a vector, however they are nested. Anything else is read as the words that it holds.
    fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<(), A::Error> {
        let mut words = None;
        self.parser.numbers.clear();
        ItemVisitor { parser: self.parser, words: &mut words, depth: self.depth }.visit_seq(items)?;
        let numbers = std::mem::take(&mut self.parser.numbers);
        let result = self.set(words.as_deref().map_or(Cell::Vector(&numbers), Cell::Text), words.is_some());
        self.parser.numbers = numbers;
        if let (Some(_), Wanted::Cell(slot)) = (words, self.wanted) {
            self.parser.fields.mark_as_list(slot);
        }
        result
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        let depth = self.parser.descend(self.depth)?;
        if !matches!(self.wanted, Wanted::Sparse(_)) {
            let length = self.parser.path.len();
            self.parser.read_object(entries, depth)?;
            self.parser.path.truncate(length);
            return Ok(());
        }
        let mut indices: Vec<u32> = Vec::new();
        let mut values: Vec<f32> = Vec::new();
        while let Some(key) = entries.next_key::<String>()? {
            match (key.as_str(), key.parse()) {
                ("indices", _) => indices = entries.next_value()?,
                ("values", _) => values = entries.next_value()?,
                (_, Ok(index)) => {
                    indices.push(index);
                    values.push(entries.next_value()?);
                }
                _ => return Err(de::Error::custom(format!("{} is not an index", quoted(&key)))),
            }
        }
        if indices.len() != values.len() {
            return Err(de::Error::custom("`indices` and `values` differ in length"));
        }
        let sorted = sort_entries(&mut indices, &mut values);
        self.parser.check(sorted)?;
        self.set(Cell::Sparse(&indices, &values), false)
    }
}

/// Visits an item of an array, and gathers its numbers in the parser and its strings in `words`.
struct ItemVisitor<'p, 'a, F> {
    parser: &'p mut RecordParser<'a, F>,
    words: &'p mut Option<String>,
    depth: usize,
}
seed!(ItemVisitor, deserialize_any, ());

impl<'de, F: Fields> Visitor<'de> for ItemVisitor<'_, '_, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an item")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.visit_f64(f64::NAN)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.visit_u64(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        memory::push(&mut self.parser.numbers, value as f32);
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let words = self.words.get_or_insert_default();
        memory::grow_text(words, text.len() + 2);
        words.extend([if words.is_empty() { "" } else { ", " }, text]);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let depth = self.parser.descend(self.depth)?;
        while items.next_element_seed(ItemVisitor { parser: self.parser, words: self.words, depth })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let depth = self.parser.descend(self.depth)?;
        self.words.get_or_insert_default();
        while entries.next_key::<IgnoredAny>()?.is_some() {
            entries.next_value_seed(ItemVisitor { parser: self.parser, words: self.words, depth })?;
        }
        Ok(())
    }
}
