//! Splits a line of ARFF into tokens, as Weka does: commas and spaces separate them, and `%` starts a comment.

use std::borrow::Cow;

use crate::error::{Result, bail};

#[derive(PartialEq)]
pub enum Token<'a> {
    Word(Cow<'a, str>),
    /// This is a `?` without quotes.
    Missing,
    OpenBrace,
    CloseBrace,
}

/// The part of a line that has not been read yet.
pub struct Tokens<'a>(pub &'a str);

fn is_separator(byte: u8) -> bool {
    byte <= b' ' || byte == b','
}

impl<'a> Tokens<'a> {
    pub fn next_token(&mut self) -> Result<Option<Token<'a>>> {
        let rest = &self.0[self.0.bytes().take_while(|&byte| is_separator(byte)).count()..];
        let (token, length) = match rest.bytes().next() {
            None | Some(b'%') => return Ok(None),
            Some(b'{') => (Token::OpenBrace, 1),
            Some(b'}') => (Token::CloseBrace, 1),
            Some(quote @ (b'\'' | b'"')) => quoted_word(rest, quote.into())?,
            Some(_) => {
                let is_in_word = |&byte: &u8| !is_separator(byte) && !matches!(byte, b'{' | b'}' | b'%');
                match &rest[..rest.bytes().take_while(is_in_word).count()] {
                    "?" => (Token::Missing, 1),
                    word => (Token::Word(word.into()), word.len()),
                }
            }
        };
        self.0 = &rest[length..];
        Ok(Some(token))
    }

    /// Reads the next token, and returns it if it is a word.
    pub fn next_word(&mut self) -> Result<Option<Cow<'a, str>>> {
        Ok(match self.next_token()? {
            Some(Token::Word(word)) => Some(word),
            _ => None,
        })
    }
}

/// The word in the quotes that `text` starts with, and its length with them.
fn quoted_word(text: &str, quote: char) -> Result<(Token<'_>, usize)> {
    let mut word = String::new();
    let mut characters = text.char_indices().skip(1);
    while let Some((offset, character)) = characters.next() {
        if character == quote {
            return Ok((Token::Word(word.into()), offset + 1));
        }
        if character != '\\' {
            word.push(character);
            continue;
        }
        word.extend(characters.next().map(|(_, escaped)| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }));
    }
    bail!(InvalidFile, "a quote is not closed")
}
