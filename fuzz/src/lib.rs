//! What the targets share: reading a file as an upload and as rows to score, and what must hold of the results.

use std::sync::LazyLock;

use linclass::export::portable;
use linclass::formats::{Format, ReadOptions, Reader, Source, read_table};
use linclass::limits::Limits;
use linclass::table::{Cell, Kind};
use linclass::{Code, Model, PredictOptions, Result, Rows, Table};

/// This model has an input of each kind, under the names that the seeds use.
pub const MODEL_JSON: &[u8] = include_bytes!("../seeds/model/mixed.json");

/// The default limits ask the system for its memory, which is too slow to do for each input.
pub static LIMITS: LazyLock<Limits> = LazyLock::new(Limits::default);

static MODEL: LazyLock<Model> = LazyLock::new(|| portable::read(MODEL_JSON, &LIMITS).unwrap().0);

/// Bad input may be refused, but never as the server's own fault.
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.code, Code::Internal, "{error}")).ok()
}

/// Uploads and scores a file. A first line such as `?header=false` is the query, and `?` alone has the format detected.
pub fn read(input: &[u8], format: Format) {
    let (options, file) = match input.iter().position(|&byte| byte == b'\n') {
        Some(end) if input[0] == b'?' => (serde_urlencoded::from_bytes(&input[1..end]), &input[end + 1..]),
        _ => (Ok(ReadOptions { format: Some(format), ..ReadOptions::default() }), input),
    };
    let Ok(options) = options else { return };
    let source = Source::memory(file.to_vec(), std::env::temp_dir().into());

    if let Some((table, description)) = accepted(read_table(source.clone(), &options, &LIMITS)) {
        assert_eq!(table.rows(), description.rows);
        check_cells(&table);
        assert!(score(Rows::Table(&table)).is_none_or(|rows| rows == table.rows()));
    }
    if let Some(reader) = accepted(Reader::open(source, &options, &LIMITS, Some(&MODEL.input_names()))) {
        score(Rows::File(&reader));
    }
}

/// Each column has a cell for each row, and that cell fits the column's description.
fn check_cells(table: &Table) {
    for (index, column) in table.columns.iter().enumerate() {
        assert!(column.missing <= table.rows(), "{column:?}");
        for cell in table.cells(index) {
            let fits = match (column.kind, cell) {
                (_, Cell::Missing) => true,
                (Kind::Number | Kind::Datetime, _) => column.number_or_time(cell).is_some_and(|x| !x.is_infinite()),
                (Kind::Vector, Cell::Vector(values)) => column.width == Some(values.len()),
                (Kind::Sparse, Cell::Sparse(positions, values)) => {
                    positions.len() == values.len()
                        && positions.is_sorted_by(|a, b| a < b)
                        && positions.last().is_none_or(|&last| Some(last as usize) < column.width)
                }
                (kind, cell) => kind.is_scalar() && matches!(cell, Cell::Number(..) | Cell::Text(_)),
            };
            assert!(fits, "{cell:?} is in {column:?}");
        }
    }
}

/// Returns the number of rows, unless they are refused.
pub fn score(rows: Rows) -> Option<usize> {
    let mut options = PredictOptions::default();
    (options.absent_is_missing, options.explain) = (true, 2);
    let probabilities = accepted(MODEL.predict(rows, &options).collect())?.probabilities.unwrap();
    for row in probabilities.rows() {
        assert!((row.sum() - 1.0).abs() < 1e-6, "the probabilities are {row}");
    }
    Some(probabilities.nrows())
}
