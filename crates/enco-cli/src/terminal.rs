//! Colours, and messages on standard error.

use std::fmt::{self, Display};
use std::io::Write;
use std::ops::RangeInclusive;

use anstyle::{AnsiColor, Style};

pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Wrong usage that the parser of arguments cannot see.
#[derive(Debug)]
pub(crate) struct Misuse(pub(crate) &'static str);

impl Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

pub(crate) fn error(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {message}");
}

/// Tells of something that was done without being asked for.
pub(crate) fn note(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{STRONG}note:{STRONG:#} {message}");
}

/// Spells out the characters that would move the cursor or turn the direction of writing.
pub(crate) fn printable(text: &str) -> String {
    const EMBEDDINGS_AND_OVERRIDES: RangeInclusive<char> = '\u{202a}'..='\u{202e}';
    const ISOLATES: RangeInclusive<char> = '\u{2066}'..='\u{2069}';
    let steers =
        |c: char| c.is_control() || EMBEDDINGS_AND_OVERRIDES.contains(&c) || ISOLATES.contains(&c);
    text.chars()
        .map(|c| {
            if steers(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}
