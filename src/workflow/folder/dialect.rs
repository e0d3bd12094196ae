//! The two meanings that `agent()` has in scripts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, refuse};
use crate::text::one_line;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// `agent()` gives an object with `ok`, `output` and more.
    #[default]
    Results,
    /// `agent()` gives the answer itself, or `null`.
    Answers,
}

/// How a run came by its dialect. A resume goes the same way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DialectRule {
    /// The caller named it.
    Given,
    /// The rule for saved scripts, most of which were written for other tools.
    Saved,
    /// The rule for other scripts, which leans to `results`.
    #[default]
    Inline,
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim() {
            "results" => Ok(Self::Results),
            "answers" => Ok(Self::Answers),
            other => {
                refuse!(Invalid, "There is no dialect \"{}\". Give \"results\" or \"answers\".", one_line(other, 40))
            }
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
