//! One `@attribute` of an ARFF file: its declaration, and how its values are read.

use super::date::{DEFAULT_PATTERN, DatePattern};
use super::tokens::{Token, Tokens};
use crate::error::{Code, Result, bail, quoted};
use crate::table::{Cell, ColumnBuilder, Kind, time};

/// A float holds every whole number of this many digits. A longer one may be an id, and keeps its spelling.
const EXACT_DIGITS: usize = f64::DIGITS as usize;

pub struct Attribute {
    pub name: String,
    value_type: ValueType,
}

enum ValueType {
    Numeric,
    /// A sparse row that leaves the attribute out has its first declared value.
    Nominal {
        first: String,
    },
    String,
    Date(DatePattern),
}

impl Attribute {
    /// Reads what follows `@attribute`.
    pub fn parse(mut tokens: Tokens) -> Result<Self> {
        let Some(name) = tokens.next_word()? else { bail!(InvalidFile, "`@attribute` needs a name and a type") };
        let value_type = match tokens.next_token()? {
            Some(Token::OpenBrace) => ValueType::Nominal { first: tokens.next_word()?.unwrap_or_default().into() },
            // KEEL's files add a range, as in `real[0,1]`.
            Some(Token::Word(word)) => match word.to_lowercase().split('[').next().unwrap_or_default() {
                "numeric" | "real" | "integer" => ValueType::Numeric,
                "string" => ValueType::String,
                "date" => ValueType::Date(DatePattern::new(tokens.next_word()?.as_deref().unwrap_or(DEFAULT_PATTERN))?),
                other => bail!(
                    InvalidFile,
                    "attribute {} has the type {}; only numeric, nominal, string and date attributes are read",
                    quoted(&name),
                    quoted(other)
                ),
            },
            _ => bail!(InvalidFile, "attribute {} has no type", quoted(&name)),
        };
        Ok(Self { name: name.trim().to_owned(), value_type })
    }

    pub fn declared_kinds(&self) -> &'static [Kind] {
        match self.value_type {
            ValueType::Numeric => &[Kind::Number],
            ValueType::Nominal { .. } => &[Kind::Category],
            ValueType::String => &[Kind::Category, Kind::Text],
            ValueType::Date(_) => &[Kind::Datetime],
        }
    }

    pub fn push_value(&self, token: Option<Token>, column: &mut ColumnBuilder) -> Result<()> {
        let word = match token {
            Some(Token::Word(word)) => word,
            Some(Token::Missing) => return column.push(Cell::Missing),
            _ => bail!(InvalidFile, "attribute {} has no value; a missing one is written `?`", quoted(&self.name)),
        };
        let is_not = |expected: &str| {
            Code::InvalidFile.because(format!("attribute {}: {} is not {expected}", quoted(&self.name), quoted(&word)))
        };
        match &self.value_type {
            ValueType::Numeric => {
                let value: f64 = fast_float2::parse(word.trim()).map_err(|_| is_not("a number"))?;
                let is_long_integer = word.len() > EXACT_DIGITS && word.parse::<i128>().is_ok();
                let spelling = if is_long_integer { &word } else { "" };
                column.push(if value.is_finite() { Cell::Number(value, spelling) } else { Cell::Missing })
            }
            ValueType::Nominal { .. } | ValueType::String => column.push(Cell::Text(&word)),
            ValueType::Date(date) => {
                let seconds =
                    date.parse(&word).ok_or_else(|| is_not(&format!("a date as {}", quoted(&date.pattern))))?;
                column.push(Cell::Text(&time::spell(seconds)))
            }
        }
    }

    /// Adds the value that a sparse row leaves out, which is the one that Weka stores as zero.
    pub fn push_omitted(&self, column: &mut ColumnBuilder) -> Result<()> {
        match &self.value_type {
            ValueType::Numeric => column.push(Cell::Number(0.0, "")),
            ValueType::Nominal { first } => column.push(Cell::Text(first)),
            ValueType::String => column.push(Cell::Missing),
            ValueType::Date(_) => column.push(Cell::Text(&time::spell(0.0))),
        }
    }

    /// The length of the text that [`Self::push_omitted`] copies from the header.
    pub fn omitted_bytes(&self) -> usize {
        if let ValueType::Nominal { first } = &self.value_type { first.len() } else { 0 }
    }
}
