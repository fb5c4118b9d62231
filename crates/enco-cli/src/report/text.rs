//! Names and figures as they stand in the page.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::terminal::printable;

/// Text that stays text, between tags and in a quoted attribute.
pub(super) struct Text<'a>(pub(super) &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => f.write_char(c),
        })
    }
}

pub(super) fn bytes(bytes: usize) -> String {
    scaled(bytes as f64, 1024.0, &[" B", " KiB", " MiB", " GiB"])
}

pub(super) fn amount(count: u64) -> String {
    scaled(count as f64, 1000.0, &["", " k", " M", " G", " T"])
}

pub(super) fn time(time: Duration) -> String {
    scaled(time.as_nanos() as f64, 1000.0, &[" ns", " µs", " ms", " s"])
}

/// Three digits or so, in the unit that suits them.
fn scaled(value: f64, base: f64, units: &[&str]) -> String {
    let unit = (1..units.len())
        .take_while(|&n| value >= base.powi(n as i32))
        .count();
    let value = value / base.powi(unit as i32);
    let decimals = match value {
        _ if unit == 0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", units[unit])
}

/// `part` in per cent of `whole`, or zero if that is nothing.
pub(super) fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 {
        100.0 * part / whole
    } else {
        0.0
    }
}
