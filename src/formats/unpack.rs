//! Takes a table or its parts out of its gzip, zstd and zip layers.

use std::io::{Read, Write};

use super::archive::{Archive, Contents, is_zip};
use super::source::{BUFFER_BYTES, ExpansionLimit, Source};
use crate::error::{Code, Result, ensure, quoted};
use crate::limits::{Limits, within};

/// A `.csv.gz` in a zip that was sent with gzip has three layers. An archive can also be made to contain itself.
const MAX_LAYERS: usize = 3;
const MAGIC_BYTES: usize = 4;

/// A table's file, or one of its parts.
#[derive(Clone)]
pub struct Part {
    pub source: Source,
    /// Its name or path, as messages show it. Folders such as `day=2025-03-01` give its rows a column.
    pub path: String,
}

impl Part {
    pub fn unnamed(source: Source) -> Self {
        Self { source, path: String::new() }
    }
}

/// Takes files out of their layers.
pub struct Unpacker {
    /// Every layer is measured against the files as they were sent, so that layers do not multiply the limit.
    /// Each depth of layer has that limit for all the files together.
    limits: [ExpansionLimit; MAX_LAYERS + 1],
    max_parts: usize,
    pub parts: Vec<Part>,
    /// The name of the first layer that was removed.
    pub outermost: Option<&'static str>,
}

impl Unpacker {
    pub fn unpack(files: Vec<Part>, limits: &Limits) -> Result<Self> {
        let sent = files.iter().map(|file| file.source.size()).sum::<Result<u64>>()?;
        let limit = ExpansionLimit::new(sent, limits);
        let mut unpacker =
            Self { limits: [limit; MAX_LAYERS + 1], max_parts: limits.max_parts, parts: Vec::new(), outermost: None };
        let has_several = files.len() > 1;
        for file in files {
            let place = format!("part {}", quoted(&file.path));
            unpacker.add(file, 0).map_err(|error| if has_several { error.at(place) } else { error })?;
        }
        Ok(unpacker)
    }

    fn add(&mut self, file: Part, depth: usize) -> Result<()> {
        ensure!(
            depth <= MAX_LAYERS,
            InvalidFile,
            "the file is compressed more than {MAX_LAYERS} times over; send the table inside it"
        );
        let Part { source, path } = &file;
        let magic = source.prefix(MAGIC_BYTES)?;
        match magic[..] {
            [0x1f, 0x8b, ..] => {
                self.add_decoded("gzip", &mut flate2::read::MultiGzDecoder::new(source.open()?), source, path, depth)
            }
            // The second pattern is a skippable frame, which parallel zstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                self.add_decoded("zstd", &mut zstd::Decoder::new(source.open()?)?, source, path, depth)
            }
            _ if is_zip(&magic) => self.add_archive(file, depth),
            _ => self.keep(file),
        }
    }

    fn add_archive(&mut self, file: Part, depth: usize) -> Result<()> {
        let mut archive = Archive::open(&file.source)?;
        let Contents::Tables(members) = archive.contents()? else { return self.keep(file) };
        within!(self, max_parts, self.parts.len() + members.len(), "parts");
        let members: Vec<_> = members.into_iter().map(|member| (member.index, member.path.clone())).collect();
        for (index, path) in members {
            let unreadable = |error| {
                let name = quoted(&path);
                Code::InvalidFile.because(format!("{name} cannot be taken out of the zip archive ({error}); unzip it"))
            };
            self.add_decoded("zip", &mut archive.zip.by_index(index).map_err(unreadable)?, &file.source, &path, depth)?;
        }
        Ok(())
    }

    fn add_decoded(
        &mut self,
        layer: &'static str,
        decoder: &mut dyn Read,
        outer: &Source,
        path: &str,
        depth: usize,
    ) -> Result<()> {
        let source = outer.derive(|file| copy_within_limit(layer, decoder, file, &mut self.limits[depth]))?;
        self.outermost = self.outermost.or(Some(layer));
        self.add(Part { source, path: path.to_owned() }, depth + 1)
    }

    fn keep(&mut self, part: Part) -> Result<()> {
        self.parts.push(part);
        within!(self, max_parts, self.parts.len(), "parts");
        Ok(())
    }
}

fn copy_within_limit(layer: &str, from: &mut dyn Read, to: &mut impl Write, limit: &mut ExpansionLimit) -> Result<()> {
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
