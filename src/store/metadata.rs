//! `X.jsonl.subagent.json`: what a resume needs beside the transcript.
//!
//! The version stays 2, and keys are only added, so that the old packages can resume our children.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::read_edited_json;
use crate::error::{Error, Result, refusal, refuse};
use crate::model::Thinking;
use crate::text::{Label, one_line};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    pub cwd: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    pub tools: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indirect_tools: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Plain JSON, like `worktree`, because its type belongs to a module above this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_settings: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Value>,
    /// Those of the isolated children that this one was started under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outer_worktrees: Option<Value>,
    /// The id of the Pi session that last delegated to this child, within which its label names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session: Option<String>,
    /// Kept, so that saving a new label loses nothing.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Metadata {
    pub const VERSION: u32 = 2;

    /// The record of the child's worktree, as the type that wrote it.
    pub fn worktree<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        part(self.worktree.as_ref(), "worktree")
    }

    pub fn outer_worktrees<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        part(self.outer_worktrees.as_ref(), "worktree").map(Option::unwrap_or_default)
    }

    pub fn agent_settings<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        part(self.agent_settings.as_ref(), "agent")
    }

    pub fn path_beside(transcript: &Path) -> PathBuf {
        transcript.with_added_extension("subagent.json")
    }

    pub fn read(path: &Path) -> Result<Self> {
        const REMEDY: &str = "Restore that file, or start a new child without `resume`";
        let Some(mut json) = read_edited_json(path)? else {
            refuse!(NotFound, "The session's metadata, {}, is missing or empty. {REMEDY}.", path.display());
        };
        let damaged = |cause: String| Error::damaged(path, one_line(&cause, 200)).with_remedy(REMEDY);
        if json["version"] != Self::VERSION {
            return Err(damaged(format!("its version is {}, not {}", json["version"], Self::VERSION)));
        }
        for key in ["label", "model", "thinking"] {
            if json[key] == "" {
                json[key] = Value::Null;
            }
        }
        serde_json::from_value(json).map_err(|error| damaged(error.to_string()))
    }
}

fn part<T: DeserializeOwned>(json: Option<&Value>, subject: &str) -> Result<Option<T>> {
    json.map(T::deserialize).transpose().map_err(|error| {
        refusal!(
            Setting,
            "The session's record of its {subject} is damaged: {error}. Restore its metadata, or start a new child."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_value_is_absent() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"{"version":2,"cwd":"/","tools":[],"label":"","model":"","thinking":""}"#).unwrap();
        let Metadata { label, model, thinking, .. } = Metadata::read(file.path()).unwrap();
        assert_eq!((label, model, thinking), (None, None, None));
    }
}
