//! LIBSVM's text format: a label, then `index:value` pairs. An index is the position that it names.

use super::pipeline::Emit;
use super::text::{Text, lines};
use super::{Chunk, Context, FormatReader};
use crate::error::Result;
use crate::limits::{Limits, within};
use crate::linalg::Csr;
use crate::table::{Batch, Column, Strings, parse_entries};

pub struct Libsvm;

/// The label, which may be left out, and the pairs.
fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.split('#').next().unwrap_or_default().trim_end();
    let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    (!line.is_empty()).then_some(if first.contains(':') { ("", line) } else { (first, rest) })
}

pub fn recognise(head: &str) -> bool {
    let sample: Vec<_> = lines(head).filter_map(split).take(20).collect();
    let is_pair =
        |pair: &str| pair.split_once(':').is_some_and(|(index, _)| index == "qid" || index.parse::<u64>().is_ok());
    let is_row = |&(label, pairs): &(&str, &str)| {
        !label.contains([',', ';']) && pairs.split_ascii_whitespace().take(3).all(is_pair)
    };
    // A header is one word with no pairs, but so is a row of zeros, whose label recurs or is a number.
    let starts_well = |&(label, pairs): &(&str, &str)| !pairs.is_empty() || label.parse::<f64>().is_ok();
    sample.first().is_some_and(starts_well)
        && sample.iter().all(is_row)
        && sample.iter().any(|(_, pairs)| !pairs.is_empty() && !pairs.contains(','))
}

fn parse(text: &str, first_line: usize, limits: Option<Limits>) -> Result<Chunk> {
    let (mut labels, mut features) = (Strings::default(), Csr::default());
    for (number, line) in (first_line..).zip(lines(text)) {
        let Some((label, pairs)) = split(line) else { continue };
        let mut read = || {
            parse_entries(pairs, features.indices.to_mut(), features.values.to_mut())?;
            if let Some((limits, &last)) = limits.as_ref().zip(features.indices.last()) {
                within!(limits, max_width, last as usize + 1, "positions");
            }
            Ok(())
        };
        read().map_err(|error: crate::Error| error.at(format_args!("line {number}")))?;
        features.end_row();
        labels.push(label);
    }
    let batch = Batch {
        rows: features.offsets.len() - 1,
        columns: vec![Column::Text(labels.finish()), Column::sparse(features)],
    };
    Ok(Chunk { names: ["label", "features"].map(str::to_owned).into(), batch, ..Chunk::default() })
}

impl FormatReader for Libsvm {
    fn read(&self, context: &Context, emit: &mut Emit) -> Result<()> {
        let mut text = Text::new(context)?;
        while let Some((rows, line)) = text.lines()? {
            // A model ignores positions past its own, however far.
            let limits = context.expected.is_none().then(|| context.limits.clone());
            if !emit(Box::new(move || parse(&rows, line, limits)))? {
                break;
            }
        }
        Ok(())
    }
}
