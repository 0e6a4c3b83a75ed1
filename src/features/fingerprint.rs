//! Hashes of rows, by which copies are found. Models store some, so they must never change between releases.

use super::value::Value;

/// Mixes a value into a fingerprint. Texts that differ only in ASCII case give the same one.
#[inline(always)]
fn extend_fingerprint(fingerprint: u64, value: Value) -> u64 {
    let bits = match value {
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
    };
    combine_fingerprints(fingerprint, bits)
}

#[inline(always)]
pub fn combine_fingerprints(first: u64, second: u64) -> u64 {
    // Folding the two halves of a wide product spreads every bit over the whole word.
    let product = u128::from(first ^ second ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

#[inline(always)]
pub fn row_fingerprint<'a>(values: impl Iterator<Item = Value<'a>>) -> u64 {
    values.fold(0, extend_fingerprint)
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
