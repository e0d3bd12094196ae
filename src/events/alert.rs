//! What a child's extensions show the user, and what a shared worker says of them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Only what is worth passing on: `info` is left out.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// A warning or an error from an extension.
#[derive(Debug, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Alert {
    Shown {
        notify_type: Severity,
        message: String,
    },
    /// A handler threw, and Pi went on.
    Thrown {
        extension_path: String,
        error: String,
    },
}

/// About a session in a shared worker. See `extension/worker/connection.ts`.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum WorkerReport {
    /// `cause` would have ended a Pi of its own. It follows the word "it".
    SessionEnded {
        cause: String,
        extension: Option<String>,
    },
    CannotShare(Misfit),
    /// The worker must take no more sessions.
    WorkerSpent,
}

/// An extension that does something that cannot be kept apart from other sessions.
#[derive(Debug, Serialize, Deserialize)]
pub struct Misfit {
    /// Its entry file.
    pub extension: PathBuf,
    /// Only a worker knows what this means.
    pub version: String,
    /// Follows the extension's name.
    pub reason: String,
}
