//! Pieces of SQL that PostgreSQL and SQLite both take.

use std::borrow::Borrow;

use crate::memory;

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A negative number is put in brackets, so that no `--` can start a comment.
pub fn number(value: impl Into<f64>) -> String {
    let value: f64 = value.into();
    if value.is_sign_negative() { format!("({value:e})") } else { format!("{value:e}") }
}

/// The terms are nested evenly, since SQLite limits the depth of an expression.
pub fn sum(terms: &[String]) -> String {
    const PLUS: &str = "\n      + ";
    match terms {
        [] => "0".to_owned(),
        _ if terms.len() <= 16 => join(terms, PLUS),
        _ => concat(&["(", &sum(&terms[..terms.len() / 2]), ")", PLUS, "(", &sum(&terms[terms.len() / 2..]), ")"]),
    }
}

/// With an empty `subject`, each branch starts with a condition rather than a value.
pub fn case(subject: &str, branches: impl IntoIterator<Item = (String, String)>, otherwise: &str) -> String {
    let mut text = if subject.is_empty() { "CASE".to_owned() } else { format!("CASE {subject}") };
    let start = text.len();
    branches.into_iter().for_each(|(when, then)| append(&mut text, &[" WHEN ", &when, " THEN ", &then]));
    if text.len() == start {
        return otherwise.to_owned();
    }
    append(&mut text, &[" ELSE ", otherwise, " END"]);
    text
}

/// These three reserve memory, and are for text that grows with the model.
pub fn append(text: &mut String, pieces: &[&str]) {
    memory::grow_text(text, pieces.iter().map(|piece| piece.len()).sum());
    text.extend(pieces.iter().copied());
}

pub fn concat(pieces: &[&str]) -> String {
    join(pieces, "")
}

pub fn join<S: Borrow<str>>(pieces: &[S], separator: &str) -> String {
    memory::reserve(pieces.iter().map(|piece| piece.borrow().len() + separator.len()).sum());
    pieces.join(separator)
}

pub fn is_in(subject: &str, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words: Vec<String> = words.into_iter().map(|word| string(word.as_ref())).collect();
    if words.is_empty() { "1 = 0".to_owned() } else { format!("{subject} IN ({})", words.join(", ")) }
}

pub fn double(value: &str) -> String {
    format!("CAST({value} AS DOUBLE PRECISION)")
}

/// The largest of the columns `prefix0`, `prefix1` and so on. The two databases name that function differently.
pub fn largest(prefix: &str, count: usize) -> String {
    let each: Vec<String> = (0..count).map(|class| format!("SELECT {prefix}{class} AS v")).collect();
    format!("(SELECT MAX(v) FROM ({}) AS candidates)", each.join(" UNION ALL "))
}
