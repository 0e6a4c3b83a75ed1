//! Writes a local file so that it appears whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// Calls `write` on a temporary file, which takes the place of `path` once it is complete.
pub fn write_file<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let at_path = |error: io::Error| Error::from(error).at(path.display());
    // A pipe or a device cannot be replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return write(&mut File::create(path).map_err(at_path)?);
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut temporary = BufWriter::new(NamedTempFile::new_in(folder).map_err(at_path)?);
    let result = write(&mut temporary)?;
    let temporary = temporary.into_inner().map_err(|error| at_path(error.into_error()))?;
    temporary.persist(path).map_err(|error| at_path(error.error))?;
    Ok(result)
}
