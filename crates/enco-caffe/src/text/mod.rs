//! The prototxt. It is read without a schema, since every fork of Caffe has its own; instead each
//! field remembers whether it was used.

mod parse;

use std::cell::Cell;
use std::fmt::Display;

use nncc_compose::{Error, Result, invalid};

pub(crate) use self::parse::parse;

pub(crate) struct Message {
    fields: Vec<Field>,
    line: usize,
}

pub(crate) struct Field {
    pub(crate) name: String,
    value: Content,
    line: usize,
    read: Cell<bool>,
}

enum Content {
    /// With or without quotes.
    Text(String),
    Message(Message),
}

/// Lines count from 1.
fn error_in_line(line: usize, cause: impl Display) -> Error {
    invalid!("{cause}").at(format!("line {line} of the prototxt"))
}

impl Message {
    pub(crate) const fn empty(line: usize) -> Self {
        Self {
            fields: Vec::new(),
            line,
        }
    }

    pub(crate) fn line(&self) -> usize {
        self.line
    }

    /// Each value of a repeated field.
    pub(crate) fn all<'a, T: FromField<'a>>(&'a self, name: &str) -> Result<Vec<T>> {
        let convert = |field: &'a Field| {
            field.read.set(true);
            T::from_field(field).ok_or_else(|| match &field.value {
                Content::Text(text) => field.error(format!(
                    "expected {} for {name}, found {text:?}",
                    T::EXPECTED
                )),
                Content::Message(_) => field.error(format!(
                    "expected {} for {name}, found a bracket",
                    T::EXPECTED
                )),
            })
        };
        self.fields
            .iter()
            .filter(|field| field.name == name)
            .map(convert)
            .collect()
    }

    pub(crate) fn get<'a, T: FromField<'a>>(&'a self, name: &str) -> Result<Option<T>> {
        match self.fields.iter().filter(|field| field.name == name).nth(1) {
            Some(again) => Err(again.error(format!("{name} is given twice"))),
            None => Ok(self.all(name)?.pop()),
        }
    }

    pub(crate) fn or<'a, T: FromField<'a>>(&'a self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub(crate) fn required<'a, T: FromField<'a>>(&'a self, name: &str) -> Result<T> {
        self.get(name)?
            .ok_or_else(|| self.error(format!("{name} is missing")))
    }

    /// The value of an enum, whose members are numbered from `first` on.
    pub(crate) fn choice(
        &self,
        name: &str,
        first: usize,
        members: &[&'static str],
    ) -> Result<Option<&'static str>> {
        let Some(text) = self.get::<&str>(name)? else {
            return Ok(None);
        };
        let found = (first..)
            .zip(members)
            .find(|(n, member)| text.eq_ignore_ascii_case(member) || text.parse() == Ok(*n));
        let unknown = || {
            self.error(format!(
                "expected {} for {name}, found {text:?}",
                members.join(" or ")
            ))
        };
        found.map(|(_, &member)| Some(member)).ok_or_else(unknown)
    }

    /// Refuses the first field that nothing has asked for, unless it cannot change a result.
    pub(crate) fn check_all_read(&self, harmless: impl Fn(&Field) -> bool) -> Result<()> {
        match self
            .fields
            .iter()
            .find(|field| !field.read.get() && !harmless(field))
        {
            Some(field) => {
                Err(field.error(format!("the field {} is not supported here", field.name)))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn error(&self, cause: impl Display) -> Error {
        error_in_line(self.line, cause)
    }
}

impl Field {
    pub(crate) fn is_message(&self) -> bool {
        matches!(self.value, Content::Message(_))
    }

    fn error(&self, cause: String) -> Error {
        error_in_line(self.line, cause)
    }
}

pub(crate) trait FromField<'a>: Sized {
    const EXPECTED: &'static str;

    fn from_field(field: &'a Field) -> Option<Self>;
}

impl<'a> FromField<'a> for &'a Message {
    const EXPECTED: &'static str = "fields in brackets";

    fn from_field(field: &'a Field) -> Option<Self> {
        if let Content::Message(message) = &field.value {
            Some(message)
        } else {
            None
        }
    }
}

impl<'a> FromField<'a> for &'a str {
    const EXPECTED: &'static str = "a name";

    fn from_field(field: &'a Field) -> Option<Self> {
        if let Content::Text(text) = &field.value {
            Some(text)
        } else {
            None
        }
    }
}

impl FromField<'_> for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_field(field: &Field) -> Option<Self> {
        match &*<&str>::from_field(field)?.to_ascii_lowercase() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" => Some(false),
            _ => None,
        }
    }
}

impl FromField<'_> for f32 {
    const EXPECTED: &'static str = "a number";

    fn from_field(field: &Field) -> Option<Self> {
        let text = <&str>::from_field(field)?;
        text.parse()
            .ok()
            .or_else(|| text.strip_suffix(['f', 'F'])?.parse().ok())
    }
}

/// Within the range of an `int32`, so that sums and products of two cannot overflow.
impl FromField<'_> for i64 {
    const EXPECTED: &'static str = "an integer";

    fn from_field(field: &Field) -> Option<Self> {
        let text = <&str>::from_field(field)?;
        let number = match text.as_bytes() {
            [b'0', b'x' | b'X', ..] => i32::from_str_radix(&text[2..], 16),
            [b'0', _, ..] => i32::from_str_radix(text, 8),
            _ => text.parse(),
        };
        number.ok().map(i64::from)
    }
}

impl FromField<'_> for usize {
    const EXPECTED: &'static str = "an integer that is not negative";

    fn from_field(field: &Field) -> Option<Self> {
        i64::from_field(field)?.try_into().ok()
    }
}
