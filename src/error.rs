//! Errors that a person or a model reads. Each names its cause, and its remedy where there is one.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request, or a file that it depends on, is not acceptable.
    #[error("{0}")]
    Refused(String),
    #[error("Could not {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    /// Not a lock that someone else holds, but one that the file system cannot give.
    #[error("Could not lock {}: {source}. This file system may have no locks, as some network and shared folders do not. Move Pi's agent folder to a local disk, and name it in PI_CODING_AGENT_DIR.", path.display())]
    Lock { path: PathBuf, source: io::Error },
    #[error("pi-subagent-host met a bug. Please report it.")]
    Bug,
    #[error("`git {command}` failed: {reason}")]
    Git { command: String, reason: String },
}

/// Builds an [`Error::Refused`] from a format string.
macro_rules! refusal {
    ($($message:tt)*) => { $crate::error::Error::Refused(format!($($message)*)) };
}

/// Returns an [`Error::Refused`] from the enclosing function.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::refusal!($($message)*)) };
}

pub(crate) use {refusal, refuse};

pub trait FileContext<T> {
    /// Completes the sentence "Could not `action` `path`".
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> FileContext<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::File { action, path: path.to_owned(), source })
    }
}
