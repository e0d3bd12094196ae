//! One agent: what its file says, and what the config changes in it.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::settings::AgentSettings;
use crate::model::Thinking;
use crate::worktree::Isolation;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    /// Empty for one that is built in.
    pub path: PathBuf,
    pub name: Option<String>,
    pub aliases: Vec<String>,
    /// One short line.
    pub description: String,
    pub full_description: String,
    /// In the order of preference.
    pub models: Vec<String>,
    pub thinking: Option<Thinking>,
    /// As written, here and in `denied_tools`: [`Agent::grant`] gives Pi's names. `None` inherits the parent's.
    pub tools: Option<Vec<String>>,
    pub denied_tools: Vec<String>,
    /// Those of `denied_tools` that are there because a hook guards them.
    pub guarded_tools: Vec<String>,
    /// The `permission` rules for each tool that is in `denied_tools` because they depend on the call.
    pub ruled_tools: Map<String, Value>,
    /// Whether no call can add to `tools`.
    pub denies_unlisted_tools: bool,
    pub isolation: Option<Isolation>,
    pub forks_parent: bool,
    pub prompt: String,
    pub settings: AgentSettings,
    pub is_disabled: bool,
    /// What the file asks to be run by, when that is not Pi.
    pub other_program: Option<String>,
    pub ignored_keys: Vec<String>,
    /// Clauses that say where a known key could not be honoured.
    pub caveats: Vec<String>,
}
