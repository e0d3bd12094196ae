//! Errors that a person or a model reads. Each names its cause, and its remedy where there is one.
//!
//! A caller that must tell them apart matches on the kind, never on the text.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense as it is.
    #[error("{0}")]
    Invalid(String),
    /// What it names is not there, or no longer.
    #[error("{0}")]
    NotFound(String),
    /// A restriction of the user's rules it out.
    #[error("{0}")]
    Denied(String),
    /// It can be done once something else has ended.
    #[error("{0}")]
    Busy(String),
    /// To do it would lose a change that someone else has made.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// A file that the user edits has a mistake.
    #[error("{0}")]
    Setting(String),
    /// This version, or this session, cannot do it.
    #[error("{0}")]
    Unsupported(String),
    /// Another program did not do its part.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Cancelled(String),
    /// A file that we wrote is no longer what we wrote.
    #[error("{} is damaged: {cause}. {remedy}.", path.display())]
    Damaged { path: PathBuf, cause: String, remedy: &'static str },
    #[error("Could not {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    /// Not a lock that someone else holds, but one that the file system cannot give.
    #[error("Could not lock {}: {source}. This file system may have no locks, as some network and shared folders do not. Move Pi's agent folder to a local disk, and name it in PI_CODING_AGENT_DIR.", path.display())]
    Lock { path: PathBuf, source: io::Error },
    #[error("`git {command}` failed: {reason}")]
    Git { command: String, reason: String },
    #[error("pi-subagent-host met a bug. Please report it.")]
    Bug,
}

impl Error {
    pub fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string(), remedy: "Restore it, or delete its folder" }
    }

    /// Gives a damaged file a remedy of its own.
    pub fn with_remedy(self, remedy: &'static str) -> Self {
        if let Self::Damaged { path, cause, .. } = self { Self::Damaged { path, cause, remedy } } else { self }
    }
}

/// Builds an [`Error`] of one kind from a format string.
macro_rules! refusal {
    ($kind:ident, $($message:tt)*) => { $crate::error::Error::$kind(format!($($message)*)) };
}

/// Returns a [`refusal`] from the enclosing function.
macro_rules! refuse {
    ($($refusal:tt)*) => { return Err($crate::error::refusal!($($refusal)*)) };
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
