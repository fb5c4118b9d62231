//! The names of a classifier's classes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::terminal::printable;

/// What lists put in front for the models that have a class for "none of these".
const PLACEHOLDERS: [&str; 4] = ["background", "__background__", "dummy", "???"];

pub(crate) enum Labels {
    Listed(Vec<String>),
    /// Some classes may have none.
    Numbered(BTreeMap<usize, String>),
}

impl Labels {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read(path)?);
        read().with_context(|| path.display().to_string())
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        // A byte-order mark makes this read UTF-16 too.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        ensure!(
            !is_malformed && !text.contains('\0'),
            "expected text in UTF-8; save the file in that encoding"
        );
        // Names in brackets, such as `[noise]`, are no JSON.
        let mut signs = text.chars().filter(|c| !c.is_whitespace());
        if matches!(
            (signs.next(), signs.next()),
            (Some('[' | '{'), Some('"' | '['))
        ) {
            let json = serde_json::from_str(&text).context("the JSON is damaged")?;
            return Self::from_json(&json)
                .context("expected a list of names, or an object from numbers to names");
        }
        let text = text.replace("\r\n", "\n");
        let lines: Vec<_> = text.trim_end().split(['\n', '\r']).map(str::trim).collect();
        let numbered = lines.iter().filter(|line| !line.is_empty()).map(|line| {
            let (number, name) = line.split_once([' ', '\t', ':', ',', ';'])?;
            Some((number.parse().ok()?, name.trim_start().to_owned()))
        });
        // Names may begin with numbers of their own, but not in a rising row from zero.
        let rises_from_zero = |pairs: &Vec<(usize, String)>| {
            matches!(pairs.first(), Some((0, _))) && pairs.is_sorted_by(|a, b| a.0 < b.0)
        };
        Ok(
            match numbered.collect::<Option<_>>().filter(rises_from_zero) {
                Some(pairs) => Self::Numbered(pairs.into_iter().collect()),
                None => Self::Listed(lines.into_iter().map(str::to_owned).collect()),
            },
        )
    }

    fn from_json(json: &Value) -> Option<Self> {
        // Keras has a pair of an identifier and a name for each class.
        let name = |value: &Value| {
            let name = match value {
                Value::Array(pair) => pair.last()?,
                name => name,
            };
            Some(name.as_str()?.trim().to_owned())
        };
        Some(match json.get("id2label").unwrap_or(json) {
            Value::Array(names) => Self::Listed(names.iter().map(name).collect::<Option<_>>()?),
            names => {
                let pairs = names
                    .as_object()?
                    .iter()
                    .map(|(number, value)| number.parse().ok().zip(name(value)));
                Self::Numbered(pairs.collect::<Option<_>>()?)
            }
        })
    }

    /// A name for each of so many classes. A list that is off by one would give wrong names, so it
    /// must fit.
    pub(crate) fn names(&self, classes: usize) -> Result<Vec<String>> {
        let mut names: Vec<&str> = match self {
            Self::Listed(names) => names.iter().map(String::as_str).collect(),
            Self::Numbered(names) => {
                let last = names.last_key_value().map_or(0, |(last, _)| *last);
                ensure!(
                    last <= classes,
                    "its labels run to number {last}, for {classes} classes"
                );
                (0..=last)
                    .map(|n| names.get(&n).map_or("unnamed", String::as_str))
                    .collect()
            }
        };
        // An empty line may stand for a class without a name, or for nothing.
        if names.len() != classes {
            names.retain(|name| !name.is_empty());
        }
        if names.len() == classes + 1
            && PLACEHOLDERS
                .iter()
                .any(|name| name.eq_ignore_ascii_case(names[0]))
        {
            names.remove(0);
        }
        match names.len() {
            count if count == classes => Ok(names.into_iter().map(printable).collect()),
            count if count + 1 == classes => {
                bail!(
                    "it has {count} labels for {classes} classes; if the first is the background, add a line for it"
                )
            }
            count => bail!(
                "it has {count} labels for {classes} classes; expected one on each line, and nothing else"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(file: impl AsRef<[u8]>, classes: usize) -> String {
        let names = Labels::parse(file.as_ref()).and_then(|labels| labels.names(classes));
        names.map_or_else(|error| error.to_string(), |names| names.join("|"))
    }

    #[test]
    fn every_way_to_save_a_list_gives_the_same_names() {
        let utf16: Vec<_> = "\u{feff}café\r\nsea lion, seal\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(names(utf16, 2), "café|sea lion, seal");
        for text in [
            "café\nsea lion, seal",
            "\u{feff}café\r\nsea lion, seal\r\n\r\n",
            "café\rsea lion, seal\r",
            "\n café \n\nsea lion, seal\t\n",
            "Background\ncafé\nsea lion, seal\n",
            "0  café\n1  sea lion, seal\n",
            "0: café\n1: sea lion, seal\n",
            r#"["café", "sea lion, seal"]"#,
            r#"{"1": ["n02", "sea lion, seal"], "0": ["n01", "café"]}"#,
            r#"{"model_type": "vit", "id2label": {"0": "café", "1": "sea lion, seal"}}"#,
        ] {
            assert_eq!(names(text, 2), "café|sea lion, seal", "{text:?}");
        }
    }

    #[test]
    fn gaps_and_numbers_keep_their_places() {
        assert_eq!(names("a\n\nc", 3), "a||c");
        assert_eq!(names("0 a\n2 c", 3), "a|unnamed|c");
        assert_eq!(names("10 cents\n20 cents", 2), "10 cents|20 cents");
        assert_eq!(names("0\n1", 2), "0|1");
        assert_eq!(names("[noise]\nyes", 2), "[noise]|yes");
        assert_eq!(names("\u{1b}[2Ja\nb", 2), "\\u{1b}[2Ja|b");
    }

    #[test]
    fn what_would_give_wrong_names_is_refused() {
        assert!(names("label\na\nb", 2).starts_with("it has 3 labels for 2 classes"));
        assert_eq!(names("[\"a\",\n\"b\",]", 2), "the JSON is damaged");
        assert!(names("a\nb", 3).ends_with("add a line for it"));
        assert_eq!(
            names("0 a\n99999999999 b", 2),
            "its labels run to number 99999999999, for 2 classes"
        );
        assert!(names(b"caf\xe9\nb", 2).starts_with("expected text in UTF-8"));
    }
}
