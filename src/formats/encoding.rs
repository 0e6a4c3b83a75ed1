//! Detects the encoding of a text file that is not all ASCII.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use super::source::{BUFFER_BYTES, Source};
use crate::error::Result;

/// No other encoding gives this many bytes of well-formed UTF-8 characters by chance. A bad byte after them is damage,
/// which the decoder reports with its line, and no reason to read the whole file as something else.
const CONCLUSIVE_UTF_8_BYTES: usize = 256;
/// The detector weighs a byte that is not ASCII by its neighbours, and learns nothing from ASCII further off.
const CONTEXT_BYTES: usize = 6;
const LONGEST_BOM: usize = 3;
/// This byte is `£` in Windows-1252 and `Ł` in Windows-1250.
const POUND_SIGN: u8 = 0xa3;

pub fn detect_encoding(source: &Source) -> Result<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(&source.prefix(LONGEST_BOM)?) {
        return Ok(encoding);
    }
    // The detector would say so too, but it is hundreds of times slower than this check.
    if is_utf_8(source)? {
        return Ok(UTF_8);
    }
    // It sees the whole file, so it rules out every encoding in which some part of the file is not valid.
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut file = source.open()?;
    let mut buffer = Vec::new();
    let mut has_pounds = false;
    while file.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut buffer)? > 0 {
        let excerpts = shorten_ascii_runs(&buffer);
        has_pounds = has_pounds || has_price_in_pounds(&excerpts);
        detector.feed(&excerpts, false);
        buffer.clear();
    }
    detector.feed(&[], true);
    // The detector favours letters over signs, so it reads `£5` as `Ł5` unless it is told the country.
    Ok(detector.guess(has_pounds.then_some(b"uk"), Utf8Detection::Allow))
}

fn has_price_in_pounds(bytes: &[u8]) -> bool {
    bytes.windows(3).any(|bytes| matches!(bytes, [before, POUND_SIGN, b'0'..=b'9'] if !before.is_ascii_alphabetic()))
}

fn is_utf_8(source: &Source) -> Result<bool> {
    let mut file = source.open()?;
    let mut buffer = Vec::new();
    let mut non_ascii_bytes = 0;
    while file.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut buffer)? > 0 {
        let error = str::from_utf8(&buffer).err();
        let valid = &buffer[..error.map_or(buffer.len(), |error| error.valid_up_to())];
        if !valid.is_ascii() {
            non_ascii_bytes += valid.iter().filter(|byte| !byte.is_ascii()).count();
        }
        if non_ascii_bytes >= CONCLUSIVE_UTF_8_BYTES {
            return Ok(true);
        }
        if error.is_some_and(|error| error.error_len().is_some()) {
            return Ok(false);
        }
        // What stays is the start of a character that the next read completes.
        buffer.drain(..valid.len());
    }
    Ok(buffer.is_empty())
}

/// Cuts the middle out of each long run of ASCII, which is most of a table.
fn shorten_ascii_runs(bytes: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for run in bytes.chunk_by(|a, b| a.is_ascii() == b.is_ascii()) {
        if run[0].is_ascii() && run.len() > 2 * CONTEXT_BYTES {
            kept.extend_from_slice(&run[..CONTEXT_BYTES]);
            kept.extend_from_slice(&run[run.len() - CONTEXT_BYTES..]);
        } else {
            kept.extend_from_slice(run);
        }
    }
    kept
}
