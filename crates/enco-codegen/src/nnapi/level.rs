//! The versions of NNAPI.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// The oldest version of NNAPI that a library must run on. These came with Android 8.1, 9, 10 and
/// 11.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum FeatureLevel {
    V1_0,
    V1_1,
    V1_2,
    #[default]
    V1_3,
}

impl FeatureLevel {
    /// All, oldest first.
    pub const ALL: [Self; 4] = [Self::V1_0, Self::V1_1, Self::V1_2, Self::V1_3];
}

impl FromStr for FeatureLevel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL
            .into_iter()
            .find(|level| level.to_string() == text);
        found.ok_or_else(|| Error::Argument("the feature levels are 1.0, 1.1, 1.2 and 1.3".into()))
    }
}

impl fmt::Display for FeatureLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", *self as u8)
    }
}
