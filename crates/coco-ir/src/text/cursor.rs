//! The tokens of the text form.

use std::fmt;
use std::str::FromStr;

use nncc_core::{Error, Result};

/// Reads tokens from text. Only [`skip_lines`](Self::skip_lines) and lists go past the end of a
/// line.
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// The bytes of the whole text.
    pub(super) fn size(&self) -> usize {
        self.text.len()
    }

    pub(super) fn line(&self) -> usize {
        1 + self.text[..self.text.len() - self.rest.len()]
            .matches('\n')
            .count()
    }

    /// The next character that is no blank and in no comment.
    pub(super) fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r']);
        if self.rest.starts_with("//") {
            self.take_while(|c| c != '\n');
        }
        self.rest.chars().next()
    }

    pub(super) fn skip_lines(&mut self) {
        while self.eat('\n') {}
    }

    pub(super) fn end_line(&mut self) -> Result<()> {
        if matches!(self.peek(), None | Some('\n')) {
            Ok(())
        } else {
            Err(self.expected("the end of the line"))
        }
    }

    pub(super) fn eat(&mut self, sign: char) -> bool {
        let found = self.peek() == Some(sign);
        if found {
            self.rest = &self.rest[sign.len_utf8()..];
        }
        found
    }

    pub(super) fn expect(&mut self, sign: char) -> Result<()> {
        if self.eat(sign) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{sign}`")))
        }
    }

    pub(super) fn keyword(&mut self, keyword: &str) -> bool {
        self.attempt(|word| (word == keyword).then_some(()))
            .is_some()
    }

    pub(super) fn expect_keyword(&mut self, keyword: &str) -> Result<()> {
        if self.keyword(keyword) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{keyword}`")))
        }
    }

    /// Takes the next word or number, if `read` makes something of it.
    pub(super) fn attempt<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        self.peek();
        let start = self.rest;
        let found = read(self.take_while(|c| is_word_character(c) || c == '-' || c == '+'));
        if found.is_none() {
            self.rest = start;
        }
        found
    }

    pub(super) fn number<T: FromStr>(&mut self) -> Result<T> {
        self.attempt(|word| word.parse().ok())
            .ok_or_else(|| self.expected("a number in range"))
    }

    /// What [`name`] writes.
    pub(super) fn name(&mut self) -> Result<String> {
        if !self.eat('"') {
            return self
                .attempt(|word| is_word(word).then(|| word.into()))
                .ok_or_else(|| self.expected("a name"));
        }
        let mut name = String::new();
        loop {
            name += self.take_while(|c| !matches!(c, '"' | '\\' | '\n'));
            if !self.eat('\\') {
                return self.expect('"').map(|()| name);
            }
            name.push(self.escape().ok_or_else(|| self.expected("an escape"))?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        let (escaped, rest) = match self.rest.split_at_checked(1)? {
            ("n", rest) => ('\n', rest),
            ("r", rest) => ('\r', rest),
            ("t", rest) => ('\t', rest),
            ("0", rest) => ('\0', rest),
            ("u", rest) => {
                let (digits, rest) = rest.strip_prefix('{')?.split_once('}')?;
                (char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest)
            }
            (sign @ ("\\" | "\"" | "'"), rest) => (sign.chars().next()?, rest),
            _ => return None,
        };
        self.rest = rest;
        Some(escaped)
    }

    /// A word with any parentheses that follow it, as operators and layouts display themselves.
    pub(super) fn term(&mut self) -> Result<&'a str> {
        self.peek();
        let start = self.rest;
        self.attempt(|word| is_word(word).then_some(()))
            .ok_or_else(|| self.expected("a word"))?;
        if self.rest.starts_with('(') {
            let mut depth = 0usize;
            let mut quoted = false;
            let mut escaped = false;
            self.take_while(|c| {
                match c {
                    _ if escaped => escaped = false,
                    '\\' => escaped = true,
                    '"' => quoted = !quoted,
                    '(' if !quoted => depth += 1,
                    ')' if !quoted => depth -= 1,
                    _ => {}
                }
                depth > 0 && c != '\n'
            });
            self.expect(')')?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// `[item, ...]`
    pub(super) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect('[')?;
        let mut items = Vec::new();
        loop {
            self.skip_lines();
            if self.eat(']') {
                return Ok(items);
            }
            items.push(item(self)?);
            self.skip_lines();
            if self.peek() != Some(']') {
                self.expect(',')?;
            }
        }
    }

    pub(super) fn expected(&mut self, what: &str) -> Error {
        self.peek();
        let found: String = self
            .rest
            .chars()
            .take_while(|&c| c != '\n')
            .take(20)
            .collect();
        let found = if found.is_empty() {
            "nothing".into()
        } else {
            format!("{found:?}")
        };
        Error::Invalid(format!("expected {what}, found {found}"))
    }

    fn take_while(&mut self, mut keep: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

/// Any text as one token: bare if it is a word, and otherwise quoted and escaped.
pub(super) fn name(text: &str) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| {
        if is_word(text) {
            f.write_str(text)
        } else {
            write!(f, "{text:?}")
        }
    })
}

/// The token for the object that has `number` others of its name before it.
pub(super) fn label(text: &str, number: usize) -> String {
    match (text, number) {
        ("", _) => format!("%{number}"),
        (_, 0) => format!("%{}", name(text)),
        _ => format!("%{}#{number}", name(text)),
    }
}

/// `item, ...`
pub(super) fn commas(items: impl IntoIterator<Item: fmt::Display> + Clone) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(n, item)| write!(f, "{}{item}", if n == 0 { "" } else { ", " }))
    })
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_word_character)
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '/')
}
