//! A child that starts from a copy of a conversation: its parent's, or another child's.
//!
//! The copy is a Pi session with an id of its own: a header, one branch of the source line for line,
//! and a marker. `extension/child/fork.ts` reads the marker, so a resume needs nothing else.

mod branch;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use self::branch::Branch;
use crate::error::{FileContext, Result, refuse};
use crate::parent::Parent;
use crate::policy::Choice;
use crate::store::sessions::Session;
use crate::store::{blocking, new_id, write_atomic};

/// The `customType` of the entry that ends the copied part.
const MARKER: &str = "pi-subagent-host-fork";

#[derive(Clone)]
pub struct Fork {
    source: Source,
    /// The last entry to copy. Without one, the last in the source.
    leaf: Option<String>,
    /// Present in a fork of the parent, whose requests begin as the parent's did.
    parent_request: Option<Value>,
}

#[derive(Clone)]
enum Source {
    File(PathBuf),
    /// The lines of a session that has no file.
    Memory(Arc<str>),
}

impl Fork {
    pub fn of_parent(_parent: &Parent, _choice: &Choice) -> Result<Self> {
        refuse!("There is no parent conversation to fork. Put what the child needs to know in its task.");
    }

    pub fn of_child(session: &Session) -> Self {
        Self { source: Source::File(session.path().to_owned()), leaf: None, parent_request: None }
    }

    /// Makes `session` the copy. It must be there before a child opens it.
    pub async fn write(&self, session: &Session, cwd: &Path) -> Result<()> {
        let (fork, path, cwd) = (self.clone(), session.path().to_owned(), cwd.to_owned());
        blocking(move || match &fork.source {
            Source::File(source) => {
                let file = File::open(source).during("read", source)?;
                let branch = Branch::find(BufReader::new(file), fork.leaf.as_deref()).during("fork", source)?;
                fork.write_copy(branch, &path, &cwd)
            }
            Source::Memory(lines) => {
                let branch =
                    Branch::find(Cursor::new(lines.as_bytes()), fork.leaf.as_deref()).during("write", &path)?;
                fork.write_copy(branch, &path, &cwd)
            }
        })
        .await
    }

    fn write_copy(&self, branch: Branch<impl io::BufRead + io::Seek>, path: &Path, cwd: &Path) -> Result<()> {
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let marker = line(&json!({
            "type": "custom",
            "customType": MARKER,
            "data": { "sourceId": branch.header.id, "parentRequest": self.parent_request },
            "id": new_id(),
            "parentId": branch.leaf,
            "timestamp": now,
        }));
        let header = line(&json!({
            "type": "session",
            "version": branch.header.version,
            "id": uuid::Uuid::new_v4().to_string(),
            "timestamp": now,
            "cwd": cwd.to_string_lossy(),
            "inheritedBytes": branch.size() + marker.len() as u64,
        }));
        write_atomic(path, header.as_bytes().chain(branch).chain(marker.as_bytes()))
    }
}

fn line(entry: &Value) -> String {
    format!("{entry}\n")
}
