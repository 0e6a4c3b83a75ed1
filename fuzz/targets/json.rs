//! JSON records, as a document, as lines, and as the body of a request for predictions.
#![no_main]

use linclass::Rows;
use linclass::formats::Format;
use linclass_fuzz::{LIMITS, read, score};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input, Format::Json);
    read(input, Format::Jsonl);
    if let Ok(text) = str::from_utf8(input) {
        score(Rows::Json(text, &LIMITS));
    }
});
