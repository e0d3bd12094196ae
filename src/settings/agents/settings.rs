//! The part of an agent that a session keeps, so that a resume needs no file.
//!
//! It is saved in metadata and digested in replay keys, so its JSON must stay as it is.

use serde::{Deserialize, Serialize};

use super::patterns::overlap;
use crate::model::NextModel;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentSettings {
    pub prompt: PromptSettings,
    pub is_read_only: bool,
    pub extension_tools: ExtensionTools,
    /// Names and patterns, for an agent that denies every other tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_tools: Option<Vec<String>>,
    pub max_turns: Option<u32>,
    /// In dollars.
    pub max_cost: Option<f64>,
    pub timeout_ms: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next_models: Vec<NextModel>,
}

impl AgentSettings {
    /// What was withheld from the agent that delegates is withheld from its child too.
    pub fn tighten(&mut self, delegator: &Self) {
        self.is_read_only |= delegator.is_read_only;
        self.extension_tools = self.extension_tools.max(delegator.extension_tools);
        if let Some(theirs) = &delegator.only_tools {
            self.only_tools = Some(self.only_tools.as_ref().map_or_else(|| theirs.clone(), |own| overlap(own, theirs)));
        }
        self.prompt.hides_skill_list |= delegator.prompt.hides_skill_list;
        self.prompt.hides_context_files |= delegator.prompt.hides_context_files;
    }
}

/// Which tools of extensions and MCP servers a child may have, from most to fewest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ExtensionTools {
    #[default]
    Inherited,
    /// Only those that the agent or the call names.
    Named,
    None,
}

/// What an agent changes in Pi's system prompt, besides adding its own text.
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
