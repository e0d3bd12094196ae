//! The placeholders that Claude Code fills in the text of a plugin's agent.

use std::path::{Path, PathBuf};

use super::definition::Agent;
use crate::text::one_line;

const ROOT_PLACEHOLDERS: [&str; 2] = ["${CLAUDE_PLUGIN_ROOT}", "$CLAUDE_PLUGIN_ROOT"];
const NAME_BYTES: usize = 64;

/// Reads files.
pub fn fill_placeholders(agent: &mut Agent) {
    if ROOT_PLACEHOLDERS.iter().any(|placeholder| agent.prompt.contains(placeholder)) {
        match root_of(&agent.path) {
            Some(root) => {
                for placeholder in ROOT_PLACEHOLDERS {
                    agent.prompt = agent.prompt.replace(placeholder, &root.to_string_lossy());
                }
            }
            None => {
                return agent.caveats.push("its file lies in no plugin, so CLAUDE_PLUGIN_ROOT is not filled".into());
            }
        }
    }
    if let Some((name, _)) = agent.prompt.split_once("${CLAUDE_").and_then(|(_, rest)| rest.split_once('}')) {
        agent.caveats.push(format!("CLAUDE_{} in its text is not filled", one_line(name, NAME_BYTES)));
    }
}

/// People link a plugin's agents into their own folder, so the real path counts.
fn root_of(file: &Path) -> Option<PathBuf> {
    let file = dunce::canonicalize(file).ok()?;
    let with_manifest = file.ancestors().find(|folder| folder.join(".claude-plugin/plugin.json").is_file());
    // The manifest is optional in a marketplace, and in what Claude Code has installed from one.
    let holds_plugins =
        |folder: &Path| folder.ends_with(".claude/plugins") || folder.join(".claude-plugin/marketplace.json").is_file();
    let around_agents = || file.ancestors().find(|folder| folder.ends_with("agents"))?.parent();
    let is_hidden = |root: &Path| root.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let without_manifest = || around_agents().filter(|root| !is_hidden(root) && root.ancestors().any(holds_plugins));
    with_manifest.or_else(without_manifest).map(Path::to_owned)
}
