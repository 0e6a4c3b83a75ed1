//! Matches the columns of a dataset's parts by name, and refuses parts that do not agree.

use super::{ColumnIndex, ColumnInfo, Kind, is_placeholder, parse_boolean};
use crate::error::{Code, Error, Result, Warning, ensure, quoted, suggestion};

/// A part is made of words if it has this many cells of them, and they are most of its cells.
const MIN_WORD_CELLS: usize = 2;

/// What a column holds in one part, as far as that could contradict another part.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// Nothing but missing cells.
    Nothing,
    /// Levels that could stand beside anything, such as postal codes or one stray word.
    Codes,
    Words,
    Booleans,
    /// Numbers from 0 to 1, which another part may spell as booleans.
    Shares,
    Numbers,
    Durations,
    Times,
    Vectors(usize),
    Sparse,
}

impl Content {
    fn of(column: &ColumnInfo, rows: usize) -> Self {
        let is_share = |end: &Option<serde_json::Value>| end.as_ref().is_some_and(|end| end == 0.0 || end == 1.0);
        match column.kind {
            _ if column.missing == rows => Self::Nothing,
            Kind::Number if column.parse_options.duration.is_some() => Self::Durations,
            Kind::Number if is_share(&column.min) && is_share(&column.max) => Self::Shares,
            Kind::Number => Self::Numbers,
            Kind::Datetime => Self::Times,
            Kind::Boolean => Self::Booleans,
            Kind::Category => Self::of_levels(column),
            Kind::Text => Self::Words,
            Kind::Vector => Self::Vectors(column.width.unwrap_or(0)),
            Kind::Sparse => Self::Sparse,
        }
    }

    fn of_levels(column: &ColumnInfo) -> Self {
        let levels = || column.top.iter().filter(|level| !is_placeholder(&level.value));
        let is_word = |text: &str| !text.contains(|letter: char| letter.is_ascii_digit());
        let words: usize = levels().filter(|level| is_word(&level.value)).map(|level| level.count).sum();
        if words < MIN_WORD_CELLS || 2 * words <= levels().map(|level| level.count).sum() {
            return Self::Codes;
        }
        if levels().all(|level| parse_boolean(&level.value).is_some()) { Self::Booleans } else { Self::Words }
    }

    fn agrees_with(self, other: Self) -> bool {
        let accepts = |one: Self, other: Self| match (one, other) {
            (Self::Nothing, _) => true,
            (Self::Codes, other) => !matches!(other, Self::Vectors(_) | Self::Sparse),
            (Self::Booleans, Self::Words | Self::Shares) | (Self::Shares, Self::Numbers) => true,
            _ => one == other,
        };
        accepts(self, other) || accepts(other, self)
    }

    fn name(self) -> String {
        match self {
            Self::Nothing | Self::Codes | Self::Words => "words".into(),
            Self::Booleans => "booleans".into(),
            Self::Shares | Self::Numbers => "numbers".into(),
            Self::Durations => "durations".into(),
            Self::Times => "dates".into(),
            Self::Vectors(width) => format!("vectors of {width} numbers"),
            Self::Sparse => "sparse rows".into(),
        }
    }
}

/// The columns of the parts so far. Each has the name that its first part gave it.
#[derive(Default)]
pub struct Agreement {
    pub names: Vec<String>,
    /// For each column, each content that it has had, with the index of the first part that had it.
    contents: Vec<Vec<(Content, usize)>>,
    parts: Vec<String>,
    /// The first part that had to have every column.
    first_strict_part: Option<usize>,
    pub warnings: Vec<Warning>,
}

impl Agreement {
    /// The index of each of these names, which are added if they are new.
    pub fn indices(&mut self, names: &[&str]) -> Vec<usize> {
        let index = ColumnIndex::new(names.iter().copied());
        let found = index.match_all(&self.names.iter().map(String::as_str).collect::<Vec<_>>());
        let mut indices = vec![None; names.len()];
        for (own, position) in found.into_iter().enumerate().filter_map(|(own, position)| Some((own, position?))) {
            indices[position] = Some(own);
        }
        for warning in index.into_warnings() {
            self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
        }
        let known_or_new = |(index, name): (Option<usize>, &&str)| {
            index.unwrap_or_else(|| {
                self.names.push(name.to_string());
                self.contents.push(Vec::new());
                self.names.len() - 1
            })
        };
        indices.into_iter().zip(names).map(known_or_new).collect()
    }

    /// Checks the next part against the others, and returns the index of each of its columns.
    /// `part` is how a message names it. Unless it `may_lack_columns`, it must have all that any part has.
    pub fn add(
        &mut self,
        part: &str,
        columns: &[ColumnInfo],
        rows: usize,
        may_lack_columns: bool,
    ) -> Result<Vec<usize>> {
        let known = self.names.len();
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let indices = self.indices(&names);
        let own = self.parts.len();
        self.parts.push(part.to_owned());
        ensure!(
            known == 0 || indices.iter().any(|&index| index < known),
            InvalidColumn,
            "{part} has none of the columns of {}, such as {}. If it is a piece with no header, join the pieces first",
            self.parts[0],
            quoted(&self.names[0])
        );
        let mut is_present: Vec<bool> = self.names.iter().map(|name| is_optional(name)).collect();
        indices.iter().for_each(|&index| is_present[index] = true);
        if let Some(absent) = is_present.iter().position(|present| !present).filter(|_| !may_lack_columns) {
            let others = self.names[known..].iter().map(String::as_str);
            return Err(self.absence(own, absent, &suggestion(&self.names[absent], others)));
        }
        for (column, &index) in columns.iter().zip(&indices) {
            let content = Content::of(column, rows);
            if let Some(&(other, first)) = self.contents[index].iter().find(|(other, _)| !content.agrees_with(*other)) {
                let (name, first) = (quoted(&column.name), &self.parts[first]);
                let detail =
                    format!("column {name} holds {} in {part}, but {} in {first}", content.name(), other.name());
                return Err(Code::InvalidColumn.because(detail));
            }
            if self.contents[index].iter().all(|(other, _)| *other != content) {
                self.contents[index].push((content, own));
            }
        }
        let new = (known..self.names.len()).find(|&index| !is_optional(&self.names[index]));
        if let Some((strict, new)) = self.first_strict_part.zip(new) {
            return Err(self.absence(strict, new, ""));
        }
        self.first_strict_part = self.first_strict_part.or((!may_lack_columns).then_some(own));
        Ok(indices)
    }

    fn absence(&self, part: usize, column: usize, suggestion: &str) -> Error {
        Code::InvalidColumn.because(format!(
            "{} has no column {}, which {} has{suggestion}. If its cells are missing there, upload or combine the parts with `absent` set to `missing`",
            self.parts[part],
            quoted(&self.names[column]),
            self.parts[self.contents[column][0].1]
        ))
    }
}

/// pandas stores its index as a column only where that does not simply count the rows.
fn is_optional(name: &str) -> bool {
    name.starts_with("__index_level_")
}
