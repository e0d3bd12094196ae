//! Named agents: the built-in ones, then the user's Markdown files, then a trusted project's, then the config.

mod definition;
mod descriptions;
mod folders;
mod frontmatter;
mod grant;
mod hooks;
mod identity;
mod keys;
mod library;
mod patterns;
mod permission_system;
mod permissions;
mod plugin;
mod project;
mod restrictions;
mod settings;
mod skipped;
mod suspect;
mod values;

pub use definition::Agent;
pub use descriptions::described_within;
pub use grant::{GIT_VIEW, OWN_TOOLS, RENAMED_WORKFLOW, is_built_in, is_tool_name};
pub use library::{Agents, Chosen};
pub use patterns::{is_among, is_meant_by, overlap};
pub use permission_system::{AgentRules, rules_for};
pub use project::{is_saved_as_trusted, trusted_folders};
pub use settings::{AgentSettings, ExtensionTools, PromptSettings};
pub use skipped::{Skipped, trust_remedy};

#[cfg(test)]
mod tests;
