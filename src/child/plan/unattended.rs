//! The variables that keep a child's commands from waiting for a person. They have no terminal, so that leaves
//! editors, pagers and password windows.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::store::{AgentDir, install};

const ASKPASS: &str = include_str!("askpass");
/// Where [`ASKPASS`] finds the user's own program.
const USERS_ASKPASS: &str = "PI_SUBAGENT_ASKPASS";

/// Git's editor keeps the prepared text, so a merge or a rebase goes on and a commit with no message fails.
/// Any other edit fails, since it would otherwise seem to have been made.
const FIXED: [(&str, &str); 10] = [
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SUDO_ASKPASS", "/bin/false"),
];

/// Blocks.
pub fn variables(agent_dir: &AgentDir, parents: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let mut variables: BTreeMap<_, _> =
        FIXED.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    // Whoever forces it has a script that answers.
    if parents.get("SSH_ASKPASS_REQUIRE").is_none_or(|when| when != "force") {
        variables.insert("SSH_ASKPASS_REQUIRE".to_owned(), "never".to_owned());
    }
    if cfg!(unix) && !parents.contains_key(USERS_ASKPASS) {
        let script = install(&agent_dir.own(), "askpass", ASKPASS)?.join("askpass");
        variables.insert("GIT_ASKPASS".to_owned(), script.to_string_lossy().into_owned());
        variables.insert(USERS_ASKPASS.to_owned(), parents.get("GIT_ASKPASS").cloned().unwrap_or_default());
    }
    Ok(variables)
}
