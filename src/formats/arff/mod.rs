//! Weka's ARFF: a header that declares each attribute's type, then one dense or sparse row a line.

mod attribute;
mod date;
mod tokens;

use std::ops::Range;
use std::sync::Arc;

use self::attribute::Attribute;
use self::tokens::{Token, Tokens};
use super::chunk::{CELL_BYTES, Chunk, chunk_bytes};
use super::context::Context;
use super::header::distinct_names;
use super::pipeline::{Emit, FormatReader};
use super::text::{TextBlock, TextReader, lines};
use crate::error::{Result, bail, ensure, quoted};
use crate::limits::within;
use crate::table::{Batch, ColumnBuilder};

#[derive(Clone)]
pub struct ArffReader {
    attributes: Arc<[Attribute]>,
    names: Arc<[String]>,
    /// The number of the line that says `@data`.
    data_line: usize,
}

pub fn recognise(head: &str) -> bool {
    let mut keywords = lines(head).filter_map(|line| keyword(&mut Tokens(line)));
    keywords.next().as_deref() == Some("@relation") && keywords.next().as_deref() == Some("@attribute")
}

/// The first word of a line, in lower case. A comment has none.
fn keyword(tokens: &mut Tokens) -> Option<String> {
    Some(tokens.next_word().ok()??.to_lowercase())
}

impl ArffReader {
    pub fn new(context: &Context) -> Result<Self> {
        let mut text = TextReader::new(context)?;
        let mut attributes: Vec<Attribute> = Vec::new();
        let mut header_bytes = 0;
        while let Some(block) = text.next_lines()? {
            for (number, line) in block.lines() {
                let mut tokens = Tokens(line);
                match keyword(&mut tokens).as_deref() {
                    Some("@attribute") => {
                        attributes
                            .push(Attribute::parse(tokens).map_err(|error| error.at(format_args!("line {number}")))?);
                        within!(context.limits, max_columns, attributes.len(), "columns");
                    }
                    Some("@data") if !attributes.is_empty() => {
                        let names = distinct_names(attributes.iter().map(|attribute| attribute.name.clone()).collect());
                        return Ok(Self { attributes: attributes.into(), names: names.into(), data_line: number });
                    }
                    _ => {}
                }
            }
            header_bytes += block.text.len();
            within!(context.limits, max_row_bytes, header_bytes, "bytes in the header");
        }
        bail!(InvalidFile, "an ARFF file needs `@attribute` lines and then a line that says `@data`")
    }

    fn parse_rows(&self, block: &TextBlock, rows: &[(usize, Range<usize>)]) -> Result<Chunk> {
        let mut columns: Vec<ColumnBuilder> = self.attributes.iter().map(|_| ColumnBuilder::default()).collect();
        for (number, range) in rows {
            self.push_row(&block.text[range.clone()], &mut columns)
                .map_err(|error| error.at(format_args!("line {number}")))?;
        }
        let columns = columns.into_iter().map(|column| column.finish(rows.len())).collect::<Result<_>>()?;
        Ok(Chunk {
            names: self.names.clone(),
            batch: Batch { rows: rows.len(), columns },
            declared_kinds: self.attributes.iter().map(Attribute::declared_kinds).collect(),
            ..Chunk::default()
        })
    }

    fn push_row(&self, line: &str, columns: &mut [ColumnBuilder]) -> Result<()> {
        ensure!(
            !line.starts_with('@') || keyword(&mut Tokens(line)).as_deref() != Some("@relation"),
            InvalidFile,
            "a second header starts, as if ARFF files had been joined end to end; send each by itself"
        );
        let mut tokens = Tokens(line.strip_prefix('{').unwrap_or(line));
        if line.starts_with('{') {
            self.push_sparse_row(&mut tokens, columns)?;
        } else {
            for (attribute, column) in self.attributes.iter().zip(columns) {
                attribute.push_value(tokens.next_token()?, column)?;
            }
        }
        match tokens.next_token()? {
            None => Ok(()),
            Some(Token::OpenBrace) => {
                bail!(
                    InvalidFile,
                    "the row has a weight in braces; make it an attribute, and name that as the job's `weight`"
                )
            }
            Some(_) => bail!(
                InvalidFile,
                "there are more values than the {} attributes; put quotes around one that holds a space or a comma",
                self.attributes.len()
            ),
        }
    }

    /// Reads the `index value` pairs that follow an opening brace.
    fn push_sparse_row(&self, tokens: &mut Tokens, columns: &mut [ColumnBuilder]) -> Result<()> {
        let row = columns[0].rows();
        loop {
            let word = match tokens.next_token()? {
                Some(Token::CloseBrace) => break,
                Some(Token::Word(word)) => word,
                _ => bail!(InvalidFile, "a sparse row is written `{{index value, index value}}`"),
            };
            let Some(index) = word.parse::<usize>().ok().filter(|&index| index < columns.len()) else {
                bail!(InvalidFile, "{} is not an index from 0 to {}", quoted(&word), columns.len() - 1)
            };
            ensure!(columns[index].rows() == row, InvalidFile, "index {index} is given twice");
            self.attributes[index].push_value(tokens.next_token()?, &mut columns[index])?;
        }
        for (attribute, column) in self.attributes.iter().zip(columns).filter(|(_, column)| column.rows() == row) {
            attribute.push_omitted(column)?;
        }
        Ok(())
    }

    /// The number of each line of data in a block, and where it lies.
    fn find_rows(&self, block: &TextBlock) -> Vec<(usize, Range<usize>)> {
        let mut rows = Vec::new();
        for (number, line) in block.lines().filter(|&(number, line)| number > self.data_line && !line.starts_with('%'))
        {
            let start = line.as_ptr().addr() - block.text.as_ptr().addr();
            rows.push((number, start..start + line.len()));
        }
        rows
    }
}

impl FormatReader for ArffReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        // A sparse row of a few bytes becomes a cell in every column, so chunks and limits count cells.
        let width = self.attributes.len();
        let omitted_bytes: usize = self.attributes.iter().map(Attribute::omitted_bytes).sum();
        let chunk_rows = chunk_bytes(width).div_ceil(CELL_BYTES * width + omitted_bytes);
        let mut expansion = context.source.expansion_limit(context.limits)?;
        let mut text = TextReader::new(context)?;
        while let Some(block) = text.next_lines()? {
            let block = Arc::new(block);
            for rows in self.find_rows(&block).chunks(chunk_rows) {
                expansion.add((rows.len() * (width + omitted_bytes)) as u64)?;
                let reader = self.clone();
                let block = block.clone();
                let rows = rows.to_vec();
                if !emit(Box::new(move || reader.parse_rows(&block, &rows)))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
