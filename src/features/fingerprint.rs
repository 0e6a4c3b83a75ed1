//! Hashes of rows, by which copies are found. Models store some, so they must never change between releases.

use super::frame::Frame;
use super::value::Value;

/// What a value adds to a fingerprint. Texts that differ only in ASCII case give the same.
#[inline(always)]
fn bits(value: Value) -> u64 {
    match value {
        Value::Missing => u64::MAX,
        Value::Unseen => u64::MAX - 1,
        // Adding zero turns −0 into 0.
        Value::Number(number) if number as i64 as f64 == number => (number + 0.0).to_bits(),
        // A fraction is the same after a copy of it has been through a 32-bit float.
        Value::Number(number) => f64::from(number as f32).to_bits(),
        Value::Level(level) => level.into(),
        Value::Text(text) => text_checksum(text),
        Value::Vector(values) => checksum(bytemuck::cast_slice(values)),
        Value::Sparse(indices, values) => {
            checksum(bytemuck::cast_slice(indices)) << 32 ^ checksum(bytemuck::cast_slice(values))
        }
    }
}

#[inline(always)]
pub fn combine_fingerprints(first: u64, second: u64) -> u64 {
    // Folding the two halves of a wide product spreads every bit over the whole word.
    let product = u128::from(first ^ second ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

#[inline(always)]
pub fn row_fingerprint<'a>(values: impl Iterator<Item = Value<'a>>) -> u64 {
    values.map(bits).fold(0, combine_fingerprints)
}

/// The [`row_fingerprint`] of every row of a frame, by some of its inputs.
pub fn row_fingerprints(frame: &Frame, inputs: &[usize]) -> Vec<u64> {
    frame.map_parts(|part, fingerprints: &mut [u64]| {
        for &input in inputs {
            part.columns[input].zip_map(
                0..fingerprints.len(),
                fingerprints.iter_mut(),
                bits,
                #[inline(always)]
                |fingerprint, bits| *fingerprint = combine_fingerprints(*fingerprint, bits),
            );
        }
    })
}

fn checksum(bytes: &[u8]) -> u64 {
    crc32fast::hash(bytes).into()
}

fn text_checksum(text: &str) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    let mut lowered = [0; 512];
    for chunk in text.as_bytes().chunks(lowered.len()) {
        lowered.iter_mut().zip(chunk).for_each(|(lowered, byte)| *lowered = byte.to_ascii_lowercase());
        hasher.update(&lowered[..chunk.len()]);
    }
    (text.len() as u64) << 32 | u64::from(hasher.finalize())
}
