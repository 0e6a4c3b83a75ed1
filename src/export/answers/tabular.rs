//! Predictions as a table, in CSV or Arrow.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::DataType;

use super::Answers;
use crate::error::{Result, Warning};
use crate::model::{LabelType, Model, Scored, Scorer, spell};
use crate::table::file::write_error;

/// The label of each class, in the type that they share.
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

/// Kept cells are strings, since their types are not known before the last row.
fn table(answers: &Answers, scored: &Scored) -> Result<RecordBatch> {
    let Answers { model, request, .. } = answers;
    let (classes, outputs, rows) = (model.classes.len(), model.outputs(), scored.rows);
    let ranks = request.top_k.map_or(0, |count| count.min(classes));
    let (mut chances, mut verdicts, mut ranked, mut shown) =
        (vec![0.0; rows * classes], Vec::new(), Vec::new(), Vec::new());
    for (scores, chances) in scored.scores.chunks_exact(outputs).zip(chances.chunks_exact_mut(classes)) {
        let verdict = answers.decide(scores, chances, &mut shown);
        verdicts.push((!verdict.abstains).then_some(verdict.class as u32));
        ranked.extend_from_slice(&shown[..ranks]);
    }
    let numbers =
        |value: &dyn Fn(usize) -> f64| Arc::new(Float64Array::from_iter_values((0..rows).map(value))) as ArrayRef;
    let texts =
        |value: &dyn Fn(usize) -> Option<String>| Arc::new((0..rows).map(value).collect::<StringArray>()) as ArrayRef;
    let (mut columns, kept) = (Vec::new(), answers.kept_names());
    for (place, name) in kept.iter().enumerate() {
        columns.push((
            name.clone(),
            texts(&|row| Some(&scored.kept[row * kept.len() + place]).filter(|cell| !cell.is_null()).map(spell)),
        ));
    }
    columns.push(("label".to_owned(), labels(model, &verdicts.into())));
    let has_chances = model.head.has_probabilities();
    for class in (0..classes).filter(|_| has_chances && request.top_k.is_none()) {
        columns.push((
            format!("probability_{}", model.classes.key(class)),
            numbers(&|row| chances[row * classes + class]),
        ));
    }
    for rank in 0..ranks {
        columns.push((
            format!("label_{}", rank + 1),
            labels(model, &(0..rows).map(|row| ranked[row * ranks + rank] as u32).collect()),
        ));
        columns.extend(has_chances.then(|| {
            (format!("probability_{}", rank + 1), numbers(&|row| chances[row * classes + ranked[row * ranks + rank]]))
        }));
    }
    if request.scores {
        let score = |output| {
            (
                format!("score_{}", model.classes.key(model.class_of(output))),
                numbers(&|row| scored.scores[row * outputs + output]),
            )
        };
        columns.extend((0..outputs).map(score));
        columns.push((
            "distance".to_owned(),
            Arc::new(
                scored.scores.chunks_exact(outputs).map(|scores| model.distance(scores)).collect::<Float64Array>(),
            ),
        ));
    }
    if request.options.explain > 0 {
        columns.push(("explanation".to_owned(), texts(&|row| serde_json::to_string(&scored.explanations[row]).ok())));
    }
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))
        .map_err(write_error)
}

pub fn write_arrow(answers: &Answers, scorer: Scorer, out: &mut impl Write) -> Result<Vec<Warning>> {
    let mut stream =
        StreamWriter::try_new(out, table(answers, &Scored::default())?.schema_ref()).map_err(write_error)?;
    let warnings = scorer.run(|scored| table(answers, &scored), |batch| stream.write(&batch).map_err(write_error))?;
    stream.finish().map_err(write_error)?;
    Ok(warnings)
}

pub fn write_csv(answers: &Answers, scorer: Scorer, out: &mut impl Write) -> Result<Vec<Warning>> {
    let mut header = Vec::new();
    for (place, field) in table(answers, &Scored::default())?.schema_ref().fields().iter().enumerate() {
        header.extend((place > 0).then_some(b','));
        push_text(field.name(), &mut header);
    }
    header.push(b'\n');
    out.write_all(&header)?;
    let warnings = scorer
        .run(|scored| table(answers, &scored).map(|batch| csv_rows(&batch)), |bytes| Ok(out.write_all(&bytes)?))?;
    Ok(warnings)
}

fn csv_rows(batch: &RecordBatch) -> Vec<u8> {
    let (mut out, mut digits) = (Vec::with_capacity(20 * batch.num_rows() * batch.num_columns()), zmij::Buffer::new());
    for row in 0..batch.num_rows() {
        for (place, column) in batch.columns().iter().enumerate() {
            out.extend((place > 0).then_some(b','));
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
