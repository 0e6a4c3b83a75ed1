//! fastText's format: one text a line, in which the words that start with `__label__` are labels.

use std::borrow::Cow;

use super::chunk::Chunk;
use super::context::Context;
use super::pipeline::{Emit, FormatReader};
use super::text::{TextBlock, TextReader, lines};
use crate::error::Result;
use crate::table::{Batch, Column, Kind, Strings};

const LABEL_PREFIX: &str = "__label__";
/// The format is recognised by this many lines.
const SAMPLED_LINES: usize = 50;

pub struct FastTextReader;

pub fn recognise(head: &str) -> bool {
    // A delimiter inside such a word makes it a cell of a CSV file that has kept fastText's prefix.
    let is_label = |word: &str| word.starts_with(LABEL_PREFIX) && !word.trim_end_matches(',').contains([',', ';', '|']);
    let is_labelled = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().is_some_and(is_label) || words.next_back().is_some_and(is_label)
    };
    let sample: Vec<&str> = lines(head).filter(|line| !line.is_empty()).take(SAMPLED_LINES).collect();
    let labelled = sample.iter().filter(|line| is_labelled(line)).count();
    let has_header = sample.first().is_some_and(|line| !is_labelled(line) && is_header(line));
    labelled > 0 && 2 * labelled >= sample.len() && !has_header
}

/// Whether a line is names with a delimiter between them, which prose would follow with a space.
fn is_header(line: &str) -> bool {
    line.contains('\t') || (line.contains([',', ';', '|']) && !line.contains(", "))
}

/// Appends the line's labels to `labels`, and returns the rest of it.
fn take_labels<'a>(line: &'a str, labels: &mut Vec<&'a str>) -> Cow<'a, str> {
    let label_of = |word: &'a str| word.strip_prefix(LABEL_PREFIX).map(|label| label.trim_end_matches(','));
    let mut text = line;
    while text.starts_with(LABEL_PREFIX) {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        labels.extend(label_of(word));
        text = rest.trim_start();
    }
    // Labels nearly always come first, but fastText takes them anywhere.
    if !text.contains(LABEL_PREFIX) {
        return text.into();
    }
    labels.extend(text.split_whitespace().filter_map(label_of));
    let words: Vec<&str> = text.split_whitespace().filter(|word| label_of(word).is_none()).collect();
    words.join(" ").into()
}

fn parse_block(block: &TextBlock) -> Chunk {
    let mut label_column = Strings::default();
    let mut text_column = Strings::with_capacity(0, block.text.len());
    let mut labels = Vec::new();
    let mut has_lists = false;
    let mut rows = 0;
    for (_, line) in block.lines() {
        labels.clear();
        text_column.push(&take_labels(line, &mut labels));
        labels.dedup();
        label_column.push(&labels.join(", "));
        has_lists |= labels.len() > 1;
        rows += 1;
    }
    Chunk {
        names: ["label", "text"].map(str::to_owned).into(),
        batch: Batch { rows, columns: vec![Column::Text(label_column.finish()), Column::Text(text_column.finish())] },
        string_lists: if has_lists { vec![0] } else { Vec::new() },
        declared_kinds: vec![&[Kind::Category], &[Kind::Text]],
        ..Chunk::default()
    }
}

impl FormatReader for FastTextReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let mut text = TextReader::new(context)?;
        while let Some(block) = text.next_lines()? {
            if !emit(Box::new(move || Ok(parse_block(&block))))? {
                break;
            }
        }
        Ok(())
    }
}
