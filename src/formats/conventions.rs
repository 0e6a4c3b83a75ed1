//! Finds the decimal mark and the date order of a file that is being scored.

use super::{Chunk, Reader};
use crate::error::Result;
use crate::table::number::Decimal;
use crate::table::{Conventions, ParseOptions, Storage, Survey, Votes};

/// What a file shows of its own decimal mark and date order in the named columns. It reads no further than it must.
/// Also returns a number and a date that it came across which depend on them.
pub fn conventions_of(reader: &Reader, numbers: &[&str], times: &[&str]) -> Result<(Conventions, [Option<String>; 2])> {
    let given = reader.context.options.conventions();
    let is_settled = |found: Conventions| {
        (numbers.is_empty() || found.decimal.is_some()) && (times.is_empty() || found.date_order.is_some())
    };
    let wanted: hashbrown::HashSet<&str> = numbers.iter().chain(times).copied().collect();
    let (mut surveys, mut found) = (hashbrown::HashMap::<usize, Survey>::new(), given);
    let survey = |piece: Chunk| {
        let columns =
            piece.batch.columns.iter().enumerate().filter(|&(at, _)| wanted.contains(piece.names[at].as_str()));
        Ok(columns
            .map(|(at, column)| {
                (at, Storage::Numbers(Decimal::Point).convert(column, piece.batch.rows, &ParseOptions::default()))
            })
            .collect::<Vec<_>>())
    };
    if !is_settled(given) {
        reader.read(survey, |columns| {
            columns.iter().try_for_each(|(at, column)| surveys.entry(*at).or_default().add(column))?;
            found = given.or(Conventions::shown_by(surveys.values()));
            Ok(!is_settled(found))
        })?;
    }
    let doubtful =
        |votes: fn(&Survey) -> &Votes| surveys.values().filter_map(|survey| votes(survey).doubtful.clone()).min();
    Ok((found, [doubtful(|survey| &survey.evidence.decimal), doubtful(|survey| &survey.evidence.date_order)]))
}
