//! A sparse row written as `index:value` pairs.

use crate::error::{Code, Result, ensure, quoted};
use crate::memory;

/// Appends the pairs in `text`, in ascending order.
pub fn parse_entries(text: &str, indices: &mut Vec<u32>, values: &mut Vec<f32>) -> Result<()> {
    let start = indices.len();
    for pair in text.split_ascii_whitespace().filter(|pair| !pair.starts_with("qid:")) {
        let parse = || {
            let colon = pair.bytes().position(|byte| byte == b':')?;
            let value = fast_float2::parse::<f32, _>(&pair[colon + 1..]).ok().filter(|value| value.is_finite())?;
            Some((pair[..colon].parse::<u64>().ok()?, value))
        };
        let (index, value) = parse().ok_or_else(|| {
            Code::InvalidFile.because(format!("{} is not `index:value` with a finite value", quoted(pair)))
        })?;
        memory::push(indices, index.min(u64::from(u32::MAX - 1)) as u32);
        memory::push(values, value);
    }
    sort_entries(&mut indices[start..], &mut values[start..])
}

pub fn sort_entries(indices: &mut [u32], values: &mut [f32]) -> Result<()> {
    if !indices.is_sorted_by(|a, b| a < b) {
        let mut entries = memory::collect(indices.iter().copied().zip(values.iter().copied()));
        entries.sort_unstable_by_key(|&(index, _)| index);
        for (at, &(index, value)) in entries.iter().enumerate() {
            ensure!(at == 0 || indices[at - 1] != index, InvalidFile, "index {index} is given twice");
            (indices[at], values[at]) = (index, value);
        }
    }
    Ok(())
}
