//! The syntax of protobuf's text format.

use std::cell::Cell;

use nncc_compose::{Error, Result};

use super::{Content, Field, Message, error_in_line};

/// How deeply messages may be nested.
const MAX_DEPTH: usize = 32;

pub(crate) fn parse(text: &str) -> Result<Message> {
    Parser {
        rest: text,
        line: 1,
    }
    .message(None, 0)
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Parser<'a> {
    /// Fields up to the closing bracket, or without one up to the end.
    fn message(&mut self, close: Option<char>, depth: usize) -> Result<Message> {
        let mut message = Message {
            fields: Vec::new(),
            line: self.line,
        };
        if depth > MAX_DEPTH {
            return Err(message.error(format!(
                "brackets are nested over the limit of {MAX_DEPTH} levels"
            )));
        }
        while self.peek() != close {
            if self.rest.is_empty() {
                return Err(message.error("the bracket that opens here is never closed"));
            }
            let name = self.word("the name of a field")?;
            let colon = self.eat(':');
            let list = self.eat('[');
            if !(colon || list || matches!(self.peek(), Some('{' | '<'))) {
                return Err(self.expected(&format!("\":\" after {name:?}")));
            }
            while !(list && self.eat(']')) {
                let line = self.line;
                let value = self.value(depth)?;
                message.fields.push(Field {
                    name: name.chars().take(64).collect(),
                    value,
                    line,
                    read: Cell::new(false),
                });
                if !list {
                    break;
                } else if !self.eat(',') && self.peek() != Some(']') {
                    return Err(self.expected("\",\" or \"]\""));
                }
            }
            _ = self.eat(',') || self.eat(';');
        }
        close.map(|close| self.eat(close));
        Ok(message)
    }

    fn value(&mut self, depth: usize) -> Result<Content> {
        for (open, close) in [('{', '}'), ('<', '>')] {
            if self.eat(open) {
                return self.message(Some(close), depth + 1).map(Content::Message);
            }
        }
        if !matches!(self.peek(), Some('"' | '\'')) {
            return Ok(Content::Text(self.word("a value")?.to_owned()));
        }
        let mut bytes = Vec::new();
        while let Some(quote @ ('"' | '\'')) = self.peek() {
            self.quoted(quote as u8, &mut bytes)?;
        }
        Ok(Content::Text(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn quoted(&mut self, quote: u8, text: &mut Vec<u8>) -> Result<()> {
        let bytes = self.rest.as_bytes();
        let mut at = 1;
        loop {
            let (byte, length) = match bytes[at..] {
                [] | [b'\n', ..] => {
                    return Err(error_in_line(self.line, "a quote is never closed"));
                }
                [byte, ..] if byte == quote => break,
                [b'\\', b'0'..=b'7', ..] => escaped(&bytes[at..], 1, 8),
                [b'\\', b'x', ..] => escaped(&bytes[at..], 2, 16),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', byte, ..] => (byte, 2),
                [byte, ..] => (byte, 1),
            };
            text.push(byte);
            at += length;
        }
        self.rest = &self.rest[at + 1..];
        Ok(())
    }

    /// A name or a number.
    fn word(&mut self, what: &str) -> Result<&'a str> {
        self.peek();
        let length = self
            .rest
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(byte))
            .count();
        if length == 0 {
            return Err(self.expected(what));
        }
        let word;
        (word, self.rest) = self.rest.split_at(length);
        Ok(word)
    }

    /// The next character that is neither a space nor in a comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            let next = self.rest.chars().next()?;
            let length = match next {
                '#' => self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()),
                _ if next.is_whitespace() => next.len_utf8(),
                _ => return Some(next),
            };
            self.line += usize::from(next == '\n');
            self.rest = &self.rest[length..];
        }
    }

    fn eat(&mut self, symbol: char) -> bool {
        let found = self.peek() == Some(symbol);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expected(&self, what: &str) -> Error {
        let found = self
            .rest
            .chars()
            .next()
            .map_or("the end".into(), |next| format!("{next:?}"));
        error_in_line(self.line, format!("expected {what}, found {found}"))
    }
}

/// The byte that an escape gives by its number, and the escape's length.
fn escaped(escape: &[u8], prefix: usize, radix: u32) -> (u8, usize) {
    let digits = escape[prefix..]
        .iter()
        .take(4 - prefix)
        .map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, prefix), |(byte, length), digit| {
        ((u32::from(byte) * radix + digit) as u8, length + 1)
    })
}
