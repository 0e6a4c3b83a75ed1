//! ARFF, dense and sparse, with its patterns for dates.
#![no_main]

use linclass::formats::Format;

libfuzzer_sys::fuzz_target!(|input: &[u8]| linclass_fuzz::read(input, Format::Arff));
