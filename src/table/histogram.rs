//! How a column of numbers, times or texts is distributed.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Cell, Kind, Table};

const BINS: usize = 20;

/// Counts of rows in bins of equal width. Times are seconds since 1970, and texts count by their characters.
#[derive(Serialize, ToSchema)]
pub struct Histogram {
    pub column: String,
    pub from: f64,
    pub to: f64,
    pub counts: Vec<usize>,
}

impl Histogram {
    /// Returns nothing for a column of another type, or one with no value.
    pub fn of(table: &Table, column: usize) -> Option<Self> {
        let info = Some(&table.columns[column])
            .filter(|info| matches!(info.kind, Kind::Number | Kind::Datetime | Kind::Text))?;
        let measure = |cell: Cell| match info.kind {
            Kind::Text => Some(cell.spelling().trim().chars().count() as f64).filter(|&length| length > 0.0),
            _ => info.number_or_time(cell).filter(|value| value.is_finite()),
        };
        let values = || table.cells(column).filter_map(measure);
        let widen = |(low, high, whole): (f64, f64, bool), value: f64| {
            (low.min(value), high.max(value), whole && value.fract() == 0.0)
        };
        let (low, high, is_whole) = values().fold((f64::INFINITY, f64::NEG_INFINITY, true), widen);
        let (from, to, bins) = match high - low {
            ..0.0 => return None,
            // Bins that held different numbers of whole values would look like a pattern.
            range if range == 0.0 || (is_whole && range < 10.0 * BINS as f64) => {
                let width = ((range + 1.0) / BINS as f64).ceil();
                let bins = ((range + 1.0) / width).ceil();
                (low - 0.5, low - 0.5 + bins * width, bins as usize)
            }
            _ => (low, high, BINS),
        };
        let mut counts = vec![0; bins];
        values().for_each(|value| counts[(((value - from) * bins as f64 / (to - from)) as usize).min(bins - 1)] += 1);
        Some(Self { column: info.name.clone(), from, to, counts })
    }
}
