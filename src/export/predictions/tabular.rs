//! Predictions as a table, in CSV or Arrow.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::DataType;

use super::{NUMBER_BYTES, PredictionWriter};
use crate::error::{Result, Warning};
use crate::memory;
use crate::model::{LabelType, Model, Scored, Scorer, spell};

/// Turns class indices into their labels, in the type that the labels share.
fn labels(model: &Model, classes: &UInt32Array) -> ArrayRef {
    let all = &model.classes.labels;
    let picked = || classes.iter().map(|class| class.map(|class| &all[class as usize]));
    match model.classes.label_type() {
        LabelType::Boolean => Arc::new(picked().map(|label| label?.as_bool()).collect::<BooleanArray>()),
        LabelType::Integer => Arc::new(picked().map(|label| label?.as_i64()).collect::<Int64Array>()),
        LabelType::Number => Arc::new(picked().map(|label| label?.as_f64()).collect::<Float64Array>()),
        LabelType::Text => {
            Arc::new(classes.iter().map(|class| Some(model.classes.key(class? as usize))).collect::<StringArray>())
        }
    }
}

type NamedColumn = (String, ArrayRef);

fn numbers(values: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

fn record_batch(writer: &PredictionWriter, scored: &Scored) -> Result<RecordBatch> {
    memory::reserve(scored.bytes);
    let mut columns = kept_columns(writer, scored);
    columns.extend(class_columns(writer, scored));
    if writer.request.scores {
        columns.extend(score_columns(writer.model, scored));
    }
    if writer.request.options.explain > 0 {
        let explanations = scored.explanations.iter().map(|explanation| serde_json::to_string(explanation).ok());
        columns.push(("explanation".to_owned(), Arc::new(explanations.collect::<StringArray>())));
    }
    let nullable = columns.into_iter().map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(nullable).map_err(write_error)
}

/// Kept cells are strings, since their types are not known before the last row.
fn kept_columns(writer: &PredictionWriter, scored: &Scored) -> Vec<NamedColumn> {
    let names = writer.kept_names();
    let width = names.len();
    let column = |(index, name)| {
        let cells = scored.kept.iter().skip(index).step_by(width);
        let spellings: StringArray = cells.map(|cell| (!cell.is_null()).then(|| spell(cell))).collect();
        (name, Arc::new(spellings) as ArrayRef)
    };
    names.into_iter().enumerate().map(column).collect()
}

/// The label, and then either every class's probability or the `top_k` classes with theirs.
fn class_columns(writer: &PredictionWriter, scored: &Scored) -> Vec<NamedColumn> {
    let model = writer.model;
    let classes = model.classes.len();
    let ranks = writer.request.top_k.map_or(0, |count| count.min(classes));
    let mut probabilities = memory::filled(0.0, scored.rows * classes);
    let mut chosen = Vec::new();
    let mut ranked = Vec::new();
    let mut shown = Vec::new();
    for (scores, of_row) in scored.scores.chunks_exact(model.outputs()).zip(probabilities.chunks_exact_mut(classes)) {
        let verdict = writer.decide(scores, of_row, &mut shown);
        chosen.push((!verdict.abstains).then_some(verdict.class as u32));
        ranked.extend_from_slice(&shown[..ranks]);
    }
    let rows = || probabilities.chunks_exact(classes);
    let has_probabilities = model.head.has_probabilities();
    let mut columns = vec![("label".to_owned(), labels(model, &chosen.into()))];
    if has_probabilities && writer.request.top_k.is_none() {
        let column =
            |class| (format!("probability_{}", model.classes.key(class)), numbers(rows().map(|row| row[class])));
        columns.extend((0..classes).map(column));
    }
    for rank in 0..ranks {
        let at_rank = || ranked.chunks_exact(ranks).map(|of_row| of_row[rank]);
        columns.push((format!("label_{}", rank + 1), labels(model, &at_rank().map(|class| class as u32).collect())));
        if has_probabilities {
            let values = rows().zip(at_rank()).map(|(row, class)| row[class]);
            columns.push((format!("probability_{}", rank + 1), numbers(values)));
        }
    }
    columns
}

fn score_columns(model: &Model, scored: &Scored) -> Vec<NamedColumn> {
    let rows = || scored.scores.chunks_exact(model.outputs());
    let column = |output| {
        let name = format!("score_{}", model.classes.key(model.class_of(output)));
        (name, numbers(rows().map(|scores| scores[output])))
    };
    let distances: Float64Array = rows().map(|scores| model.distance(scores)).collect();
    (0..model.outputs()).map(column).chain([("distance".to_owned(), Arc::new(distances) as ArrayRef)]).collect()
}

pub fn write_arrow(writer: &PredictionWriter, scorer: Scorer, out: &mut impl Write) -> Result<Vec<Warning>> {
    let mut stream =
        StreamWriter::try_new(out, record_batch(writer, &Scored::default())?.schema_ref()).map_err(write_error)?;
    let warnings =
        scorer.run(|scored| record_batch(writer, &scored), |batch| stream.write(&batch).map_err(write_error))?;
    stream.finish().map_err(write_error)?;
    Ok(warnings)
}

pub fn write_csv(writer: &PredictionWriter, scorer: Scorer, out: &mut impl Write) -> Result<Vec<Warning>> {
    let mut header = Vec::new();
    for (index, field) in record_batch(writer, &Scored::default())?.schema_ref().fields().iter().enumerate() {
        header.extend((index > 0).then_some(b','));
        push_text(field.name(), &mut header);
    }
    header.push(b'\n');
    out.write_all(&header)?;
    scorer.run(|scored| record_batch(writer, &scored).map(|batch| csv_rows(&batch)), |bytes| Ok(out.write_all(&bytes)?))
}

fn csv_rows(batch: &RecordBatch) -> Vec<u8> {
    let mut out = memory::with_capacity(NUMBER_BYTES * batch.num_rows() * batch.num_columns());
    let mut digits = zmij::Buffer::new();
    for row in 0..batch.num_rows() {
        for (index, column) in batch.columns().iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            match column.data_type() {
                // A line with nothing on it would be skipped by whoever reads it.
                _ if column.is_null(row) => out.extend_from_slice(if batch.num_columns() == 1 { b"\"\"" } else { b"" }),
                DataType::Float64 => {
                    out.extend_from_slice(digits.format(column.as_primitive::<Float64Type>().value(row)).as_bytes())
                }
                DataType::Int64 => out.extend_from_slice(
                    itoa::Buffer::new().format(column.as_primitive::<Int64Type>().value(row)).as_bytes(),
                ),
                DataType::Boolean => {
                    out.extend_from_slice(if column.as_boolean().value(row) { b"true" } else { b"false" })
                }
                _ => push_text(column.as_string::<i32>().value(row), &mut out),
            }
        }
        out.push(b'\n');
    }
    out
}

/// An apostrophe goes before text that a spreadsheet would run as a formula.
fn push_text(text: &str, out: &mut Vec<u8>) {
    let is_formula = (text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r']))
        && !text.parse::<f64>().is_ok_and(f64::is_finite);
    // Some locales split at semicolons or tabs.
    let needs_quotes =
        is_formula || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t'));
    match needs_quotes {
        true => out.extend_from_slice(
            format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\"")).as_bytes(),
        ),
        false => out.extend_from_slice(text.as_bytes()),
    }
}

fn write_error(error: arrow_schema::ArrowError) -> crate::Error {
    match error {
        arrow_schema::ArrowError::IoError(_, error) => error.into(),
        other => crate::Code::Internal.because(other.to_string()),
    }
}
