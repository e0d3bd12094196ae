//! The folders of a project whose agents and saved workflows may be used.
//!
//! Pi decides on trust for the folder that it was started in. For a folder above that one, we follow
//! Pi's rules as if it had been started there, and take a question that it would ask for a no.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::parent::{Parent, Trust};
use crate::store::{AgentDir, expand_home, read_edited_json};

/// What makes Pi ask before it trusts a folder (`hasTrustRequiringProjectResources`).
const ASKED_ABOUT: [&str; 9] = [
    ".pi/settings.json",
    ".pi/mcp.json",
    ".pi/extensions",
    ".pi/skills",
    ".pi/prompts",
    ".pi/themes",
    ".pi/SYSTEM.md",
    ".pi/APPEND_SYSTEM.md",
    ".agents/skills",
];

/// From the project's root down to the parent's folder, so that a later one is the nearer one. Reads files.
pub fn trusted_folders(agent_dir: &AgentDir, parent: &Parent) -> Vec<PathBuf> {
    if parent.trust == Trust::Declined {
        return Vec::new();
    }
    let decisions = Decisions::load(agent_dir);
    let home = expand_home(Path::new("~")).ok();
    let above = || parent.cwd.ancestors().skip(1).take_while(|folder| Some(*folder) != home.as_deref());
    let repository = [parent.cwd.as_path()].into_iter().chain(above()).find(|folder| folder.join(".git").exists());

    let is_trusted = |folder: &&Path| match (decisions.about(folder), parent.trust) {
        (Some(decision), _) => decision,
        // Outside a repository, a folder above may be anyone's, as /tmp is.
        (None, _) if repository.is_none() => false,
        (None, Trust::Approved) => true,
        (None, Trust::Unasked) => decisions.by_default || !ASKED_ABOUT.iter().any(|name| folder.join(name).exists()),
        (None, Trust::Unknown | Trust::Declined) => decisions.by_default,
    };
    let in_project = above().take_while(|folder| repository.is_none_or(|root| folder.starts_with(root)));
    let own = (parent.trust != Trust::Unknown || decisions.trusts(&parent.cwd)).then_some(&*parent.cwd);
    let mut folders: Vec<PathBuf> = own.into_iter().chain(in_project.filter(is_trusted)).map(Path::to_owned).collect();
    // A child in a subfolder or a worktree was given its parent's project, which Pi may have no record of.
    folders.extend(parent.inherited_root().filter(|root| !folders.contains(root)));
    folders.reverse();
    folders
}

/// Whether a Pi that starts in `folder` trusts it without a question. Reads files.
pub fn is_saved_as_trusted(folder: &Path, agent_dir: &AgentDir) -> bool {
    Decisions::load(agent_dir).trusts(folder)
}

/// What the user has told Pi about trust.
struct Decisions {
    /// `trust.json`, or `None` when it cannot be read and so may hold a no.
    saved: Option<Value>,
    by_default: bool,
}

impl Decisions {
    fn load(agent_dir: &AgentDir) -> Self {
        let settings = read_edited_json(&agent_dir.settings()).ok().flatten().unwrap_or_default();
        Self {
            saved: read_edited_json(&agent_dir.path().join("trust.json")).ok().map(Option::unwrap_or_default),
            by_default: settings["defaultProjectTrust"] == "always",
        }
    }

    fn trusts(&self, folder: &Path) -> bool {
        self.about(folder).unwrap_or(self.by_default)
    }

    /// The decision for the nearest folder that has one.
    fn about(&self, folder: &Path) -> Option<bool> {
        let (Some(saved), Ok(folder)) = (&self.saved, dunce::canonicalize(folder)) else { return Some(false) };
        folder.ancestors().find_map(|folder| saved[&*folder.to_string_lossy()].as_bool())
    }
}
