//! Zip archives, which may be a workbook, NumPy's arrays, or a wrapper around a table or its parts.

use zip::ZipArchive;
use zip::result::ZipError;

use super::options::Format;
use super::partition::{is_marker, natural_order, objection};
use super::source::{ReadSeek, Source};
use crate::error::{Code, Error, Result, bail, ensure, listed};
use crate::limits::{Limits, within};

/// Other programs' documents are zip archives too. Each is known by one of its members.
const FOREIGN_DOCUMENTS: [(&str, &str); 5] = [
    ("META-INF/manifest.xml", "an OpenDocument file, such as .ods"),
    ("xl/workbook.bin", "a binary Excel workbook (.xlsb)"),
    ("word/document.xml", "a Word document"),
    ("ppt/presentation.xml", "a PowerPoint presentation"),
    ("Index/Document.iwa", "an Apple Numbers or Pages document"),
];
/// A file with one of these extensions is never the table.
const DOCUMENT_EXTENSIONS: [&str; 21] = [
    "md", "rst", "pdf", "htm", "html", "doc", "docx", "rtf", "png", "jpg", "jpeg", "names", "info", "bib", "cff",
    "yaml", "yml", "py", "r", "ipynb", "sh",
];
/// A file with one of these extensions is not the table if its name has one of the words below.
const NOTE_EXTENSIONS: [&str; 4] = ["", "txt", "json", "xml"];
const NOTE_WORDS: [&str; 15] = [
    "readme",
    "read_me",
    "license",
    "licence",
    "copying",
    "notice",
    "citation",
    "changelog",
    "about",
    "notes",
    "description",
    "dictionary",
    "codebook",
    "metadata",
    "datapackage",
];

pub struct Archive {
    pub zip: ZipArchive<Box<dyn ReadSeek>>,
    /// The members, without folders and what operating systems leave in them.
    pub files: Vec<Member>,
}

pub struct Member {
    pub index: usize,
    pub path: String,
}

/// What an archive turns out to be.
pub enum Contents<'a> {
    /// The archive itself is a file of this format.
    Format(Format),
    /// The archive wraps one table, or the parts of one in this order.
    Tables(Vec<&'a Member>),
}

pub fn is_zip(prefix: &[u8]) -> bool {
    matches!(prefix, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

fn damaged(error: ZipError) -> Error {
    Code::InvalidFile.because(format!("the zip archive is damaged or cut short: {error}"))
}

impl Archive {
    pub fn open(source: &Source) -> Result<Self> {
        let zip = ZipArchive::new(source.open()?).map_err(damaged)?;
        // Only the last of several archives would be read.
        ensure!(
            zip.offset() == 0,
            InvalidFile,
            "the file is several zip archives joined end to end; send each by itself"
        );
        let mut files = Vec::new();
        for (index, path) in zip.file_names().enumerate() {
            // Some Windows programs write backslashes.
            let member = Member { index, path: path.map_err(damaged)?.replace('\\', "/") };
            if !member.is_clutter() {
                files.push(member);
            }
        }
        Ok(Self { zip, files })
    }

    pub fn contents(&self) -> Result<Contents<'_>> {
        if self.files.iter().any(|file| file.path.ends_with("workbook.xml")) {
            return Ok(Contents::Format(Format::Xlsx));
        }
        for (path, name) in FOREIGN_DOCUMENTS {
            let is_foreign = self.files.iter().any(|file| file.path == path);
            ensure!(!is_foreign, InvalidFile, "this is {name}; save the table as .xlsx or CSV");
        }
        let tables: Vec<&Member> = self.files.iter().filter(|file| !is_documentation(&file.path)).collect();
        let has_arrays = tables.iter().any(|file| file.array_name().is_some());
        // NumPy lets an .npz hold other members, and a JSON file beside arrays is their metadata.
        if has_arrays && tables.iter().all(|file| file.array_name().is_some() || file.path.ends_with(".json")) {
            return Ok(Contents::Format(Format::Npz));
        }
        match (&tables[..], &self.files[..]) {
            (&[table], _) | ([], [table]) => Ok(Contents::Tables(vec![table])),
            ([], []) => bail!(InvalidFile, "the zip archive is empty"),
            ([], files) => {
                bail!(
                    InvalidFile,
                    "the zip archive holds no table, only {}",
                    listed(files.iter().map(|file| &file.path))
                )
            }
            _ => {
                let paths: Vec<_> = self.zip.file_names().flatten().collect();
                if let Some(objection) = objection(paths.iter().map(|path| &**path)) {
                    bail!(InvalidFile, "{objection}");
                }
                let mut parts: Vec<&Member> = tables.iter().copied().filter(|file| !is_marker(&file.path)).collect();
                parts.sort_by(|a, b| natural_order(&a.path, &b.path));
                Ok(Contents::Tables(if parts.is_empty() { tables } else { parts }))
            }
        }
    }

    /// The size of all the members once they are decompressed, which must be small enough to read in memory.
    pub fn checked_size(&mut self, source: &Source, limits: &Limits) -> Result<u64> {
        let mut size = 0u64;
        for index in 0..self.zip.len() {
            size = size.saturating_add(self.zip.by_index_raw(index).map_err(damaged)?.size());
        }
        within!(limits, max_archive_bytes, size, "decompressed bytes");
        source.expansion_limit(limits)?.add(size)?;
        Ok(size)
    }
}

impl Member {
    fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The name that NumPy gave the array in this member, if it holds one.
    pub fn array_name(&self) -> Option<&str> {
        self.path.strip_suffix(".npy")
    }

    fn is_clutter(&self) -> bool {
        let is_hidden = |part: &str| part == "__MACOSX" || (part.starts_with('.') && !matches!(part, "." | ".."));
        // Excel keeps a lock file beside an open workbook.
        matches!(self.file_name(), "" | "Thumbs.db" | "desktop.ini" | "_SUCCESS")
            || self.file_name().starts_with("~$")
            || self.path.split('/').any(is_hidden)
    }
}

/// Whether a file is one of the notes that often lie beside a table.
pub fn is_documentation(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    DOCUMENT_EXTENSIONS.contains(&extension)
        || (NOTE_EXTENSIONS.contains(&extension) && NOTE_WORDS.iter().any(|word| stem.contains(word)))
}
