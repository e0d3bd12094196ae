//! What a session's metadata says of the git worktree that its child works in.

use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, refuse};
use crate::text::one_line;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    /// The top folder of the user's own checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    /// The name that its branch gets, unless one of the user's is in the way.
    pub branch: String,
    /// HEAD when the child was asked for.
    pub base: String,
    #[serde(default)]
    pub isolation: Isolation,
}

/// What a worktree starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// HEAD.
    #[default]
    Worktree,
    /// The user's files as they are, committed or not.
    Snapshot,
}

impl FromStr for Isolation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "worktree" => Ok(Self::Worktree),
            "snapshot" => Ok(Self::Snapshot),
            _ => refuse!("`isolation` is \"worktree\" or \"snapshot\", not \"{}\".", one_line(name, 60)),
        }
    }
}
