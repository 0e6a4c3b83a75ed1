//! Reads one file or several as one table. Each part has its own format and dialect, and they agree in their columns.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use encoding_rs::Encoding;
use hashbrown::HashSet;

use super::chunk::Chunk;
use super::notations::Notations;
use super::options::{Absent, Dialect, ReadOptions};
use super::partition::partition_columns;
use super::reader::Reader;
use super::table_survey::TableSurvey;
use super::unpack::{Part, Unpacker};
use crate::error::{Error, Result, Warning, bail, quoted};
use crate::limits::{Limits, within};
use crate::table::{Agreement, Column, ColumnInfo, Packed, Strings, Survey, describe, loose_name};

/// The files of one table.
pub struct Parts<'a> {
    pub(super) options: &'a ReadOptions,
    /// That of the first part that has rows.
    pub(super) dialect: Dialect,
    pub(super) warnings: Vec<Warning>,
    readers: Readers<'a>,
}

enum Readers<'a> {
    One(Reader<'a>),
    /// Only one is open at a time, since each may hold much memory.
    Several(Several<'a>),
}

struct Several<'a> {
    parts: Vec<CheckedPart>,
    limits: &'a Limits,
    /// JSON may bring new columns in any row.
    agreement: Mutex<Agreement>,
    notations: Notations,
    encoding: OnceLock<&'static Encoding>,
}

struct CheckedPart {
    part: Part,
    options: ReadOptions,
    /// The first part's names, if this one has no header of its own, as after `split`.
    names: Option<Arc<[String]>>,
    partition: Vec<(String, String)>,
}

impl<'a> Parts<'a> {
    /// Unpacks the files, and checks by their first rows that they agree.
    pub fn open(files: Vec<Part>, options: &'a ReadOptions, absent: Absent, limits: &'a Limits) -> Result<Self> {
        let Unpacker { mut parts, outermost, .. } = Unpacker::unpack(files, limits)?;
        if matches!(&parts[..], [only] if partition_columns(&only.path).is_empty()) {
            return Reader::open_unpacked(parts.remove(0).source, outermost, options, limits, None).map(Self::of_one);
        }
        let mut several = Several {
            parts: Vec::new(),
            limits,
            agreement: Mutex::default(),
            notations: Notations::default(),
            encoding: OnceLock::new(),
        };
        let mut first: Option<(Dialect, TableSurvey)> = None;
        let mut warnings = Vec::new();
        for part in parts {
            let found = several.check(part, options, absent, first.as_ref(), &mut warnings)?;
            first = first.or(found);
        }
        let Some((dialect, _)) = first.filter(|_| !several.parts.is_empty()) else {
            bail!(InvalidFile, "no part has any rows of data")
        };
        let agreement = several.agreement.get_mut().unwrap_or_else(PoisonError::into_inner);
        warnings.append(&mut agreement.warnings);
        let dialect = Dialect { compression: outermost.map(str::to_owned), ..dialect };
        Ok(Self { options, dialect, warnings, readers: Readers::Several(several) })
    }

    pub fn of_one(reader: Reader<'a>) -> Self {
        Self {
            options: reader.context.options,
            dialect: reader.dialect.clone(),
            warnings: reader.warnings.clone(),
            readers: Readers::One(reader),
        }
    }

    /// The encoding of the first text that was not ASCII.
    pub(super) fn encoding(&self) -> Option<&'static Encoding> {
        match &self.readers {
            Readers::One(reader) => reader.context.encoding.get().copied(),
            Readers::Several(several) => several.encoding.get().copied(),
        }
    }

    /// As [`Reader::read`], through one part after another.
    pub(super) fn read<T: Send>(
        &self,
        work: impl Fn(Chunk) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        let several = match &self.readers {
            Readers::One(reader) => return reader.read(work, take),
            Readers::Several(several) => several,
        };
        let mut is_wanted = true;
        for part in &several.parts {
            let at_part = |error: Error| error.at(place(&part.part));
            let reader = several.open(&part.part, &part.options).map_err(at_part)?;
            let take = |result| take(result).inspect(|&wants_more| is_wanted = wants_more);
            reader.read(|chunk| work(several.align(part, chunk)?), take).map_err(at_part)?;
            reader.context.encoding.get().inspect(|&&encoding| _ = several.encoding.set(encoding));
            if !is_wanted {
                break;
            }
        }
        Ok(())
    }
}

fn place(part: &Part) -> String {
    format!("part {}", quoted(&part.path))
}

impl<'a> Several<'a> {
    fn open<'r>(&self, part: &Part, options: &'r ReadOptions) -> Result<Reader<'r>>
    where
        'a: 'r,
    {
        Reader::open_unpacked(part.source.clone(), None, options, self.limits, None)
    }

    /// Adds a part, and returns its dialect and its first rows. One with no rows is left out, as Spark writes many,
    /// though its header may name the columns of later ones.
    fn check(
        &mut self,
        part: Part,
        options: &ReadOptions,
        absent: Absent,
        first: Option<&(Dialect, TableSurvey)>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<(Dialect, TableSurvey)>> {
        if part.source.size()? == 0 {
            return Ok(None);
        }
        let place = place(&part);
        let mut options = options.clone();
        let peek = |options: &ReadOptions| {
            let parts = Parts::of_one(self.open(&part, options)?);
            Ok((TableSurvey::of_first_rows(&parts)?, parts.dialect, parts.warnings))
        };
        let peek = |options: &ReadOptions| peek(options).map_err(|error: Error| error.at(&place));
        let mut peeked = peek(&options)?;
        let mut names = None;
        // A few rows are too little to tell a header by, but the first part has shown what one would say.
        if let Some((dialect, first_rows)) = first.filter(|_| options.header.is_none() && peeked.1.header.is_some()) {
            let is_header = |names: &[String]| dialect.header != Some(false) && shares_most(names, &first_rows.names);
            if !is_header(&peeked.0.names) {
                let with_header = peek(&ReadOptions { header: Some(true), ..options.clone() })?;
                let has_own_header =
                    peeked.1.header == Some(true) && peeked.0.rows > 0 && dialect.header != Some(false);
                let has_header = is_header(&with_header.0.names) || has_own_header;
                options.header = Some(has_header);
                // A piece that lacks the first one's header lacks its titles too.
                if !has_header && dialect.header == Some(true) {
                    options.skip_rows = Some(0);
                }
                peeked = if has_header { with_header } else { peek(&options)? };
                names =
                    Some(first_rows.names.clone()).filter(|names| !has_header && names.len() == peeked.0.names.len());
            }
        }
        let (mut survey, dialect, notes) = peeked;
        if survey.rows == 0 {
            return Ok((dialect.header == Some(true) && !survey.names.is_empty()).then_some((dialect, survey)));
        }
        survey.names = names.clone().unwrap_or(survey.names);
        let mut partition = partition_columns(&part.path);
        partition.retain(|(key, _)| survey.names.iter().all(|name| loose_name(name) != loose_name(key)));
        self.notations.add(&place, &survey, &dialect, &options)?;
        survey.read_as_typed(&options).map_err(|error| error.at(&place))?;
        let mut columns = survey.describe_columns(&options, &dialect, &mut Vec::new());
        columns.extend(partition.iter().map(|(key, _)| describe_partition(key, survey.rows)));
        let agreement = self.agreement.get_mut().unwrap_or_else(PoisonError::into_inner);
        agreement.add(&place, &columns, survey.rows, absent.allows(dialect.format))?;
        warnings.extend(notes.into_iter().map(|note| Warning { detail: format!("{place}: {}", note.detail), ..note }));
        self.parts.push(CheckedPart { part, options, names, partition });
        Ok(Some((dialect, survey)))
    }

    /// Puts a chunk's columns where the table has them, with those that its part's folders stand for.
    fn align(&self, part: &CheckedPart, mut chunk: Chunk) -> Result<Chunk> {
        let rows = chunk.batch.rows;
        let own_names = part.names.as_ref().unwrap_or(&chunk.names).iter();
        let own_names: Vec<&str> =
            own_names.chain(part.partition.iter().map(|(key, _)| key)).map(String::as_str).collect();
        let mut agreement = self.agreement.lock().unwrap_or_else(PoisonError::into_inner);
        let indices = agreement.indices(&own_names);
        let names: Arc<[String]> = agreement.names.as_slice().into();
        drop(agreement);
        within!(self.limits, max_columns, names.len(), "columns");

        let own_columns = std::mem::replace(&mut chunk.batch.columns, vec![Column::Missing; names.len()]);
        let constants = part.partition.iter().map(|(_, value)| constant(value, rows));
        for (column, &index) in own_columns.into_iter().chain(constants).zip(&indices) {
            chunk.batch.columns[index] = column;
        }
        for index in chunk.typed_strings.iter_mut().chain(&mut chunk.string_lists) {
            *index = indices[*index];
        }
        if !chunk.declared_kinds.is_empty() {
            let own_kinds = std::mem::replace(&mut chunk.declared_kinds, vec![&[]; names.len()]);
            own_kinds.into_iter().zip(&indices).for_each(|(kinds, &index)| chunk.declared_kinds[index] = kinds);
        }
        chunk.short_lines.place_in(&part.part.path);
        Ok(Chunk { names, ..chunk })
    }
}

/// Whether over half of `names` are among the `known` ones.
fn shares_most(names: &[String], known: &[String]) -> bool {
    let known: HashSet<String> = known.iter().map(|name| loose_name(name)).collect();
    2 * names.iter().filter(|name| known.contains(&loose_name(name))).count() > names.len()
}

/// One value says nothing about a column's type, so it is described as empty.
fn describe_partition(key: &str, rows: usize) -> ColumnInfo {
    describe(key, &Survey::default(), rows, Default::default(), false, &mut Vec::new())
}

fn constant(value: &str, rows: usize) -> Column {
    let mut names = Strings::default();
    names.push(value);
    Column::Words { codes: Packed::new(&vec![0; rows]), names: Arc::new(names.finish()) }
}
