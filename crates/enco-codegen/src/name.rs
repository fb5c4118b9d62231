//! Identifiers: the library's own, and those that are made from a model's names.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Rust's keywords, and what generated code itself has in scope.
const RESERVED: &str = "abstract alloc as async await become box break const continue core crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut neurun_kernels override priv pub ref \
    return scratch self state static std struct super test trait true try type typeof unsafe unsized use virtual \
    where while yield";

/// Converters write names of hundreds of letters.
const MAX_LETTERS: usize = 48;

/// The name of a library: its crate, its files, and the start of its C symbols.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    /// A name that is as near to `text` as the rules allow.
    pub fn like(text: &str) -> Self {
        Self(Scope::default().identifier(text, "model"))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if plain && !is_reserved(&text.to_ascii_lowercase()) {
            return Ok(Self(text.to_owned()));
        }
        let near = Self::like(text);
        Err(Error::Argument(format!(
            "{text:?} is not a free identifier in both Rust and C; try {near}"
        )))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Identifiers that differ from each other.
#[derive(Default)]
pub(crate) struct Scope(HashSet<String>);

impl Scope {
    /// The letters and digits of `text` in snake case, after `kind` if they cannot stand alone.
    pub(crate) fn identifier(&mut self, text: &str, kind: &str) -> String {
        let text: String = text
            .chars()
            .take(MAX_LETTERS)
            .collect::<String>()
            .to_ascii_lowercase();
        let mut words: Vec<_> = text
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let starts_with_letter = words
            .first()
            .is_some_and(|word| word.starts_with(char::is_alphabetic));
        if !starts_with_letter || is_reserved(&words.join("_")) {
            words.insert(0, kind);
        }
        // A name that is taken gets its position in the scope, as often as it needs to.
        let number = self.0.len();
        let mut name = words.join("_");
        while !self.0.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        name
    }
}

fn is_reserved(word: &str) -> bool {
    RESERVED.split(' ').any(|reserved| reserved == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_an_identifier_of_its_own() {
        let mut scope = Scope::default();
        let texts = [
            "serving_default_Input:0",
            "",
            "7",
            "type",
            "state",
            "a/b",
            "a b",
            "a_b_6",
            "画像",
        ];
        assert_eq!(
            texts.map(|text| scope.identifier(text, "input")).join(" "),
            "serving_default_input_0 input input_7 input_type input_state a_b a_b_6 a_b_6_7 input_8"
        );
    }

    #[test]
    fn a_bad_name_is_refused_with_a_good_one() {
        for (bad, good) in [
            ("my-net", "my_net"),
            ("../x", "x"),
            ("9", "model_9"),
            ("core", "model_core"),
        ] {
            assert!(
                bad.parse::<Name>()
                    .unwrap_err()
                    .to_string()
                    .ends_with(&format!("try {good}"))
            );
            assert!(good.parse::<Name>().is_ok());
        }
    }
}
