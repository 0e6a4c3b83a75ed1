//! Takes a table out of its gzip, zstd and zip layers.

use std::io::{Read, Write};

use super::archive::{Archive, Contents, is_zip};
use super::source::{BUFFER_BYTES, ExpansionLimit, Source};
use crate::error::{Code, Result, bail, quoted};
use crate::limits::Limits;

/// A `.csv.gz` in a zip that was sent with gzip has three layers. An archive can also be made to contain itself.
const MAX_LAYERS: usize = 3;
const MAGIC_BYTES: usize = 4;

/// The table inside `source`, and the name of the outermost layer if there was one.
pub fn unpack(mut source: Source, limits: &Limits) -> Result<(Source, Option<&'static str>)> {
    // Every layer is measured against the file as it was sent, so that layers do not multiply the limit.
    let limit = source.expansion_limit(limits)?;
    let mut outermost = None;
    for _ in 0..=MAX_LAYERS {
        let Some((inner, layer)) = remove_layer(&source, limit)? else { return Ok((source, outermost)) };
        source = inner;
        outermost = outermost.or(Some(layer));
    }
    bail!(InvalidFile, "the file is compressed more than {MAX_LAYERS} times over; send the table inside it")
}

fn remove_layer(source: &Source, limit: ExpansionLimit) -> Result<Option<(Source, &'static str)>> {
    let decompress = |layer: &'static str, decoder: &mut dyn Read| {
        let inner = source.derive(|file| copy_within_limit(layer, decoder, file, limit))?;
        Ok(Some((inner, layer)))
    };
    let magic = source.prefix(MAGIC_BYTES)?;
    match magic[..] {
        [0x1f, 0x8b, ..] => decompress("gzip", &mut flate2::read::MultiGzDecoder::new(source.open()?)),
        // The second pattern is a skippable frame, which parallel zstd writes first.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            decompress("zstd", &mut zstd::Decoder::new(source.open()?)?)
        }
        _ if is_zip(&magic) => {
            let mut archive = Archive::open(source)?;
            let Contents::Table(member) = archive.contents()? else { return Ok(None) };
            let name = quoted(&member.path);
            let unreadable = |error| {
                Code::InvalidFile.because(format!("{name} cannot be taken out of the zip archive ({error}); unzip it"))
            };
            let index = member.index;
            decompress("zip", &mut archive.zip.by_index(index).map_err(unreadable)?)
        }
        _ => Ok(None),
    }
}

fn copy_within_limit(layer: &str, from: &mut dyn Read, to: &mut impl Write, mut limit: ExpansionLimit) -> Result<()> {
    let damaged = |error| Code::InvalidFile.because(format!("the {layer} data is damaged or cut short: {error}"));
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let count = from.read(&mut buffer).map_err(damaged)?;
        if count == 0 {
            return Ok(());
        }
        limit.add(count as u64)?;
        to.write_all(&buffer[..count])?;
    }
}
