//! Cuts a text into terms: words and pairs of words, or runs of characters.

use std::hash::BuildHasher;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

use crate::memory;
use crate::table::is_unspaced;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Words,
    Characters,
}

/// What a character does in a normalised text.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Separator,
    /// It is part of a word.
    Letter,
    /// It is a word by itself.
    Symbol,
}

#[derive(Clone, Copy)]
pub struct Tokenizer {
    pub unit: Unit,
    /// Whether punctuation marks count. Among words, each is one by itself. Among characters it stays where it was typed,
    /// since the spacing around marks tells writers apart.
    pub punctuation: bool,
}

impl Tokenizer {
    /// Returns lower-case words with one space between them and at both ends. Every term is a slice of this.
    pub fn normalise(self, text: &str) -> String {
        if text.is_ascii() {
            return self.normalise_ascii(text);
        }
        let mut words = String::new();
        memory::grow_text(&mut words, text.len() + 2);
        let separate = |words: &mut String| words.extend((!words.ends_with(' ')).then_some(' '));
        separate(&mut words);
        let mut push = |c: char| match self.role(c) {
            Role::Letter if c.is_ascii() => words.push(c.to_ascii_lowercase()),
            Role::Letter => words.extend(c.to_lowercase()),
            Role::Symbol => {
                separate(&mut words);
                words.extend([c, ' ']);
            }
            Role::Separator => separate(&mut words),
        };
        match is_nfkc_quick(text.chars()) {
            IsNormalized::Yes => text.chars().for_each(&mut push),
            _ => text.nfkc().for_each(&mut push),
        }
        separate(&mut words);
        words
    }

    /// Does the same with no branch on the bytes: each is written, and the length says whether it stays.
    fn normalise_ascii(self, text: &str) -> String {
        let mut bytes = memory::filled(b' ', 2 * text.len() + 3);
        let mut length = 1;
        let mut previous = Role::Separator;
        for byte in text.bytes() {
            let role = self.ascii_role(byte);
            bytes[length] = b' ';
            length += usize::from((previous == Role::Symbol) | ((previous == Role::Letter) & (role != Role::Letter)));
            bytes[length] = byte.to_ascii_lowercase();
            length += usize::from(role != Role::Separator);
            previous = role;
        }
        bytes[length] = b' ';
        bytes.truncate(length + usize::from(previous != Role::Separator));
        String::from_utf8(bytes).expect("it is ASCII")
    }

    #[inline(always)]
    fn mark_role(self) -> Role {
        match (self.punctuation, self.unit) {
            (false, _) => Role::Separator,
            (true, Unit::Words) => Role::Symbol,
            (true, Unit::Characters) => Role::Letter,
        }
    }

    #[inline(always)]
    fn ascii_role(self, byte: u8) -> Role {
        [Role::Separator, self.mark_role(), Role::Letter]
            [usize::from(byte.is_ascii_graphic()) + usize::from(byte.is_ascii_alphanumeric())]
    }

    fn role(self, c: char) -> Role {
        match c {
            _ if c.is_ascii() => self.ascii_role(c as u8),
            // Emoji count even where punctuation does not.
            '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}' => Role::Symbol,
            // These are invisible: the emoji selector, the byte-order mark, the soft hyphen and the joiners.
            '\u{fe0f}' | '\u{feff}' | '\u{ad}' | '\u{200b}'..='\u{200f}' => Role::Separator,
            _ if is_letter(c) => Role::Letter,
            _ if c.is_whitespace() || c.is_control() => Role::Separator,
            _ => self.mark_role(),
        }
    }

    /// Calls `visit` with the span of each term in a normalised text.
    #[inline(always)]
    pub fn for_each_term(self, words: &str, mut visit: impl FnMut(Range<usize>)) {
        let mut previous_start = None;
        let mut start = 1;
        let mut characters = Vec::new();
        for end in memchr::memchr_iter(b' ', words.as_bytes()).skip(1) {
            if self.unit == Unit::Words {
                visit(start..end);
                previous_start.inspect(|&previous_start| visit(previous_start..end));
            } else {
                // The spaces on both sides mark where the word starts and ends.
                characters.clear();
                characters
                    .extend(words[start - 1..=end].char_indices().map(|(at, c)| (start - 1 + at, is_unspaced(c))));
                characters.push((end + 1, false));
                for (first, &(from, is_unspaced)) in characters.iter().enumerate() {
                    let lengths = if is_unspaced { 1..=3 } else { 2..=4 };
                    lengths.filter_map(|length| characters.get(first + length)).for_each(|&(to, _)| visit(from..to));
                }
            }
            previous_start = Some(start);
            start = end + 1;
        }
    }
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || is_combining_mark(c)
}

/// The word of a normalised text that a run of characters first touches. A run of marks alone gives its first mark.
/// In a script without spaces, the run itself is the nearest thing to a word.
pub fn word_around(words: &str, run: Range<usize>) -> &str {
    if words[run.clone()].chars().any(is_unspaced) {
        return words[run].trim();
    }
    let Some(first) = words[run.clone()].find(is_letter).map(|offset| run.start + offset) else {
        let marks = words[run].trim_start();
        return &marks[..marks.ceil_char_boundary(1)];
    };
    let is_spaced_letter = |c: char| is_letter(c) && !is_unspaced(c);
    let end = words[first..].find(|c| !is_spaced_letter(c)).map_or(words.len(), |length| first + length);
    &words[words[..first].trim_end_matches(is_spaced_letter).len()..end]
}

/// Terms are told apart by this alone. Among millions of them, a clash in 64 bits is as good as impossible.
#[inline(always)]
pub fn term_hash(term: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(term)
}
