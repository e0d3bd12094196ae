//! Our side of `extension/child/`, the extension that runs inside every child.
//!
//! RPC has no command for tools, prompt text or keys. They travel in front of the task, in an
//! envelope that the helper opens, so they never touch a command line, a file or the model.

mod files;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use files::{locate, worker_beside};

use crate::worktree::Worktree;

/// An invisible character that is not white space, which would be trimmed.
const SEAL: char = '\u{2063}';

/// Not `Debug`, so that its keys cannot reach a log.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub tools: Vec<String>,
    /// May be called through another tool. A name may end in `*`, here and in the denied ones.
    pub indirect_tools: Vec<String>,
    pub denied_tools: Vec<String>,
    /// Reported if the child lacks them.
    pub expected_tools: Vec<String>,
    /// The task is not started if the child lacks one.
    pub required_tools: Vec<String>,
    /// Added to Pi's system prompt.
    pub system_prompt: String,
    /// Takes the place of Pi's own part of the system prompt.
    pub replacement_prompt: Option<String>,
    /// The names of skills whose text goes into the prompt.
    pub skills: Vec<String>,
    pub expands_template: bool,
    pub hides_skill_list: bool,
    pub hides_context_files: bool,
    /// Those of the children that it works for, outermost first, and then its own.
    pub worktrees: Vec<WorktreeBounds>,
    /// The commit of the files that its own worktree began with. The work in there is what differs from that.
    pub worktree_start: Option<String>,
    pub permission_rules: Option<PermissionRules>,
    pub output_schema: Option<Value>,
    /// How often one reply may make the same call.
    pub max_same_calls: Option<usize>,
    pub api_keys: BTreeMap<String, String>,
    /// What the `!command` of the child's provider gave the parent. Used only if it fails in the child.
    pub command_key: Option<String>,
}

/// The rules that `@gotgenes/pi-permission-system` has for the child's agent. They count only if that is loaded.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum PermissionRules {
    /// `tools` are denied unless the package enforces the rules for them.
    Applied { agent: String, tools: Vec<String> },
    /// With a note that says why.
    Withheld(String),
}

/// A child in the worktree at `path` may not write or edit in the user's `checkout`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WorktreeBounds {
    pub checkout: PathBuf,
    pub path: PathBuf,
}

impl From<&Worktree> for WorktreeBounds {
    fn from(worktree: &Worktree) -> Self {
        Self { checkout: worktree.repository.clone(), path: worktree.path.clone() }
    }
}

/// A command for the feature of the helper that handles `name`. The model is sent nothing.
pub(super) fn order(name: &str, details: impl Serialize) -> Value {
    json!({ "type": "prompt", "message": format!("{SEAL}!{}", json!([name, details])) })
}

/// Unless `head` has an assignment, the one in force stays.
pub(super) fn envelope(head: &Value, text: &str) -> String {
    format!("{SEAL}{head}\n{text}{SEAL}")
}
