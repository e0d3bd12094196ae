//! What an agent changes in Pi's system prompt, besides adding its own text.

use serde::{Deserialize, Serialize};

/// Saved in a session's metadata and digested in replay keys, so its JSON must stay as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PromptSettings {
    /// The agent's text takes the place of Pi's own instructions.
    pub replaces: bool,
    /// The skills whose whole text is in the prompt.
    pub skills: Vec<String>,
    pub hides_skill_list: bool,
    /// No AGENTS.md or CLAUDE.md.
    pub hides_context_files: bool,
}
