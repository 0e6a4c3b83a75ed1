//! The files that Spark, Hive, DuckDB and warehouses write for one table: their order, the markers among them, and the
//! `key=value` folders that stand for columns.

use std::cmp::Ordering;

use hashbrown::HashSet;

use crate::error::quoted;

/// These mean a missing value in a folder's name.
const NULL_VALUES: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];
/// These folders hold a log of which files belong to the table. The others may hold rows that were deleted.
const TRANSACTION_LOGS: [(&str, &str); 3] =
    [("_delta_log/", "a Delta Lake"), (".hoodie/", "a Hudi"), (".metadata.json", "an Iceberg")];
const TRAINING_WORDS: [&str; 2] = ["train", "training"];
const HELD_OUT_WORDS: [&str; 7] = ["test", "testing", "val", "valid", "validation", "dev", "holdout"];

/// The columns that a file's folders stand for, each with its value. An empty value is missing.
pub fn partition_columns(path: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs =
        path.split('/').rev().skip(1).filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    let column = |(key, value)| (decode(key), if NULL_VALUES.contains(&value) { String::new() } else { decode(value) });
    let mut columns: Vec<_> = pairs.map(column).collect();
    columns.reverse();
    columns
}

/// Whether a path is that of a marker, a checksum, a manifest or a writer's working file, and so holds no rows.
pub fn is_marker(path: &str) -> bool {
    let is_hidden = |name: &str| name.starts_with(['_', '.']) && !name.contains('=') && !matches!(name, "." | "..");
    let name = path.rsplit('/').next().unwrap_or_default();
    path.split('/').any(is_hidden) || ["manifest", "manifest.json", "$folder$"].iter().any(|end| name.ends_with(end))
}

/// Says why these files are not simply the parts of a table, if they are not.
pub fn objection<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let has = |piece: &str| paths.clone().any(|path| path.contains(piece));
    if let Some((_, kind)) = TRANSACTION_LOGS.into_iter().find(|(piece, _)| has(piece)) {
        return Some(format!(
            "this is {kind} table, whose files may hold deleted rows; write its rows out as plain Parquet"
        ));
    }
    let files = || paths.clone().filter(|path| !is_marker(path) && !path.ends_with('/'));
    // A word that every file has, as in the folder around them all, does not set any apart.
    let named = |words: &[&str]| {
        let mut own = words.iter().filter(|word| !files().all(|path| has_word(path, word)));
        own.find_map(|word| files().find(|path| has_word(path, word)))
    };
    if let Some((training, held_out)) = named(&TRAINING_WORDS).zip(named(&HELD_OUT_WORDS)) {
        return Some(format!(
            "{} looks like rows that are held out from {}, and they would become one dataset; send each by itself",
            quoted(held_out),
            quoted(training)
        ));
    }
    let finished: HashSet<&str> = paths.clone().filter_map(|path| path.strip_suffix("_SUCCESS")).collect();
    let (folder, _) =
        paths.filter_map(|path| path.split_once("_temporary/")).find(|(own, _)| !finished.contains(own))?;
    Some(format!(
        "the files are still being written, or their job failed: there is {} and no `_SUCCESS` beside it",
        quoted(&format!("{folder}_temporary"))
    ))
}

/// A `key=value` folder does not count, since it becomes a column that tells its rows apart.
fn has_word(path: &str, word: &str) -> bool {
    let names = path.split('/').filter(|name| !name.contains('='));
    names.flat_map(|name| name.split(|letter: char| !letter.is_alphabetic())).any(|own| own.eq_ignore_ascii_case(word))
}

/// Orders paths as people do, with `part-2` before `part-10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(path: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = path.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count().min(run.len() - 1)..];
            (digits.len(), digits)
        })
    }
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}
