//! Pieces of SQL that PostgreSQL and SQLite both take.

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
    match terms {
        [] => "0".to_owned(),
        _ if terms.len() <= 16 => terms.join("\n      + "),
        _ => format!("({})\n      + ({})", sum(&terms[..terms.len() / 2]), sum(&terms[terms.len() / 2..])),
    }
}

/// With an empty `subject`, each branch starts with a condition rather than a value.
pub fn case(subject: &str, branches: impl IntoIterator<Item = (String, String)>, otherwise: &str) -> String {
    let branches: String = branches.into_iter().map(|(when, then)| format!(" WHEN {when} THEN {then}")).collect();
    match (branches.as_str(), subject) {
        ("", _) => otherwise.to_owned(),
        (_, "") => format!("CASE{branches} ELSE {otherwise} END"),
        _ => format!("CASE {subject}{branches} ELSE {otherwise} END"),
    }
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
