//! Predictions as JSON, written straight from the scores.

use std::io::Write;

use super::{OutputFormat, PredictionWriter};
use crate::error::{Result, Warning};
use crate::memory;
use crate::model::{Model, Scored, Scorer};

/// A model's labels and class keys as JSON text, so that no row needs to escape them again.
pub struct JsonLabels {
    labels: Vec<String>,
    /// Each key ends with its colon.
    keys: Vec<String>,
    /// The bytes of the longest key.
    pub(super) longest: usize,
}

fn key(name: &str) -> String {
    format!("{}:", serde_json::Value::from(name))
}

impl JsonLabels {
    pub fn new(model: &Model) -> Self {
        let keys: Vec<String> = model.classes.keys.names().iter().map(|name| key(name)).collect();
        let longest = keys.iter().map(String::len).max().unwrap_or(0);
        Self { labels: model.classes.labels.iter().map(ToString::to_string).collect(), keys, longest }
    }

    #[inline(always)]
    fn object(&self, entries: impl Iterator<Item = (usize, f64)>, out: &mut Vec<u8>) {
        let mut digits = zmij::Buffer::new();
        for (index, (class, value)) in entries.enumerate() {
            out.push(if index == 0 { b'{' } else { b',' });
            out.extend_from_slice(self.keys[class].as_bytes());
            out.extend_from_slice(digits.format_finite(value).as_bytes());
        }
        out.push(b'}');
    }
}

fn push(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("plain data serialises into memory");
}

pub fn write(writer: &PredictionWriter, reference: &str, scorer: Scorer, out: &mut impl Write) -> Result<Vec<Warning>> {
    let is_document = writer.request.format == OutputFormat::Json;
    let kept_keys: Vec<String> = writer.kept_names().iter().map(|name| key(name)).collect();
    if is_document {
        // A reference has nothing that needs escaping.
        ["{\"model\":\"", reference, "\",\"predictions\":["]
            .iter()
            .try_for_each(|part| out.write_all(part.as_bytes()))?;
    }
    let mut is_first = is_document;
    let warnings = scorer.run(
        |scored| Ok(serialize_chunk(writer, &kept_keys, &scored)),
        |bytes| {
            let leading_comma = usize::from(!bytes.is_empty() && std::mem::take(&mut is_first));
            Ok(out.write_all(&bytes[leading_comma..])?)
        },
    )?;
    if is_document {
        out.write_all(b"],\"warnings\":")?;
        serde_json::to_writer(&mut *out, &warnings).map_err(std::io::Error::from)?;
        out.write_all(b"}")?;
    }
    Ok(warnings)
}

/// In a document each prediction follows a comma, and in JSON Lines it is on a line of its own.
fn serialize_chunk(writer: &PredictionWriter, kept_keys: &[String], scored: &Scored) -> Vec<u8> {
    let PredictionWriter { model, json_labels, request } = writer;
    let is_document = request.format == OutputFormat::Json;
    let mut probabilities = vec![0.0; model.classes.len()];
    let mut shown = Vec::new();
    let mut out = memory::with_capacity(scored.bytes);
    for (row, scores) in scored.scores.chunks_exact(model.outputs()).enumerate() {
        let verdict = writer.decide(scores, &mut probabilities, &mut shown);
        out.extend_from_slice(if is_document { b",{" } else { b"{" });
        for (key, value) in kept_keys.iter().zip(&scored.kept[row * kept_keys.len()..]) {
            out.extend_from_slice(key.as_bytes());
            push(value, &mut out);
            out.push(b',');
        }
        out.extend_from_slice(b"\"label\":");
        out.extend_from_slice(if verdict.abstains { "null" } else { &json_labels.labels[verdict.class] }.as_bytes());
        if model.head.has_probabilities() {
            out.extend_from_slice(b",\"probabilities\":");
            json_labels.object(shown.iter().map(|&class| (class, probabilities[class])), &mut out);
        }
        if request.scores {
            out.extend_from_slice(b",\"scores\":");
            match scores {
                [score] => json_labels.object([(model.class_of(0), *score)].into_iter(), &mut out),
                _ => json_labels.object(shown.iter().map(|&class| (class, scores[class])), &mut out),
            }
            out.extend_from_slice(b",\"distance\":");
            push(&model.distance(scores), &mut out);
        }
        match scored.explanations.get(row) {
            // Its fields join the prediction's own.
            Some(explanation) => {
                let brace = out.len();
                push(explanation, &mut out);
                out[brace] = b',';
            }
            None => out.push(b'}'),
        }
        out.extend((!is_document).then_some(b'\n'));
    }
    out
}
