//! LIBSVM's text format: a label, then `index:value` pairs. An index is the position that it names.

use super::chunk::Chunk;
use super::context::Context;
use super::pipeline::{Emit, FormatReader};
use super::text::{TextBlock, TextReader, lines};
use crate::error::Result;
use crate::limits::{Limits, within};
use crate::linalg::Csr;
use crate::table::{Batch, Column, Strings, parse_entries};

/// The format is recognised by the first few pairs of the first few lines.
const SAMPLED_LINES: usize = 20;
const SAMPLED_PAIRS: usize = 3;

pub struct LibsvmReader;

/// Splits a line into its label, which may be left out, and its pairs. A comment gives nothing.
fn split_line(line: &str) -> Option<(&str, &str)> {
    let line = line.split('#').next().unwrap_or_default().trim_end();
    let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    (!line.is_empty()).then_some(if first.contains(':') { ("", line) } else { (first, rest) })
}

pub fn recognise(head: &str) -> bool {
    let sample: Vec<_> = lines(head).filter_map(split_line).take(SAMPLED_LINES).collect();
    let is_pair =
        |pair: &str| pair.split_once(':').is_some_and(|(index, _)| index == "qid" || index.parse::<u64>().is_ok());
    let is_row = |&(label, pairs): &(&str, &str)| {
        !label.contains([',', ';']) && pairs.split_ascii_whitespace().take(SAMPLED_PAIRS).all(is_pair)
    };
    // A first line of one word is a CSV header, unless it is a number: then it is the label of a row of zeros.
    let is_no_header = |&(label, pairs): &(&str, &str)| !pairs.is_empty() || label.parse::<f64>().is_ok();
    sample.first().is_some_and(is_no_header)
        && sample.iter().all(is_row)
        && sample.iter().any(|(_, pairs)| !pairs.is_empty() && !pairs.contains(','))
}

fn parse_block(block: &TextBlock, limits: Option<&Limits>) -> Result<Chunk> {
    let mut labels = Strings::default();
    let mut features = Csr::default();
    for (number, line) in block.lines() {
        let Some((label, pairs)) = split_line(line) else { continue };
        push_row(pairs, &mut features, limits).map_err(|error| error.at(format_args!("line {number}")))?;
        labels.push(label);
    }
    let batch = Batch {
        rows: features.offsets.len() - 1,
        columns: vec![Column::Text(labels.finish()), Column::sparse(features)],
    };
    Ok(Chunk { names: ["label", "features"].map(str::to_owned).into(), batch, ..Chunk::default() })
}

fn push_row(pairs: &str, features: &mut Csr, limits: Option<&Limits>) -> Result<()> {
    parse_entries(pairs, features.indices.to_mut(), features.values.to_mut())?;
    if let Some((limits, &last)) = limits.zip(features.indices.last()) {
        within!(limits, max_width, last as usize + 1, "positions");
    }
    features.end_row();
    Ok(())
}

impl FormatReader for LibsvmReader {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let mut text = TextReader::new(context)?;
        while let Some(block) = text.next_lines()? {
            // A model ignores positions past its own, however far, so scoring has no limit on them.
            let limits = (!context.is_scoring()).then(|| context.limits.clone());
            if !emit(Box::new(move || parse_block(&block, limits.as_ref())))? {
                break;
            }
        }
        Ok(())
    }
}
