//! Refuses parts that write numbers or dates in different ways. A table is read in one way, so `1.234` or `03/04/2025` in
//! one part would otherwise be read as another part decides.

use super::options::{Dialect, ReadOptions};
use super::table_survey::TableSurvey;
use crate::error::{Result, bail, quoted};
use crate::table::number::Decimal;
use crate::table::{Conventions, Kind};

/// What the first rows of a part show.
struct Notation {
    part: String,
    delimiter: Option<String>,
    shown: Conventions,
    /// A column of numbers and one of dates, which show those conventions if any does.
    numbers: Option<String>,
    dates: Option<String>,
    has_doubtful_date: bool,
}

/// The first part of each notation.
#[derive(Default)]
pub struct Notations(Vec<Notation>);

impl Notations {
    pub fn add(&mut self, part: &str, survey: &TableSurvey, dialect: &Dialect, options: &ReadOptions) -> Result<()> {
        let own = Notation::of(part, survey, dialect, options);
        for (shows, other) in self.0.iter().flat_map(|known| [(known, &own), (&own, known)]) {
            if let Some((column, what)) = shows.would_mislead(other) {
                bail!(
                    InvalidColumn,
                    "column {} of {} has {what}, and {} does not show the same; upload each by itself, and combine them",
                    quoted(column),
                    shows.part,
                    other.part
                );
            }
        }
        if !self.0.iter().any(|known| known.outline() == own.outline()) {
            self.0.push(own);
        }
        Ok(())
    }
}

impl Notation {
    fn of(part: &str, survey: &TableSurvey, dialect: &Dialect, options: &ReadOptions) -> Self {
        let (shown, given) = (Conventions::shown_by(&survey.columns), options.conventions());
        let column = |kind: Kind| {
            let columns = survey.names.iter().zip(&survey.columns).rev().filter(|(_, own)| own.kind() == kind);
            let showing = columns.max_by_key(|(_, own)| Conventions::shown_by([*own]) != Conventions::default());
            showing.map(|(name, _)| name.clone())
        };
        Self {
            part: part.to_owned(),
            delimiter: dialect.delimiter.clone(),
            shown,
            has_doubtful_date: survey.columns.iter().any(|own| own.evidence.date_order.ambiguous.is_some()),
            numbers: column(Kind::Number).filter(|_| given.decimal.is_none()),
            dates: column(Kind::Datetime).filter(|_| given.date_order.is_none()),
        }
    }

    fn outline(&self) -> impl PartialEq {
        (&self.delimiter, self.shown, self.numbers.is_some(), self.has_doubtful_date)
    }

    /// A part that shows nothing takes another's word for it only if they look like pieces of one export.
    fn would_mislead(&self, other: &Self) -> Option<(&str, &'static str)> {
        let is_other_export = other.delimiter.is_some() && other.delimiter != self.delimiter;
        let differs_in_decimal = other.shown.decimal.map_or(is_other_export, |own| own == Decimal::Point);
        if self.shown.decimal == Some(Decimal::Comma) && other.numbers.is_some() && differs_in_decimal {
            return Some((self.numbers.as_ref()?, "decimal commas"));
        }
        let order = self.shown.date_order?;
        let differs_in_order =
            other.shown.date_order.map_or(is_other_export && other.has_doubtful_date, |own| own != order);
        Some((self.dates.as_deref()?, "its own order of day and month")).filter(|_| differs_in_order)
    }
}
