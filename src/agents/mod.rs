//! Named agents: the built-in ones, then the user's Markdown files, then a trusted project's.

mod definition;
mod project;
mod prompt;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use definition::Agent;
pub use project::trusted_folders;
pub use prompt::PromptSettings;

use crate::error::{Error, Result, refuse};
use crate::parent::Parent;
use crate::store::{AgentDir, read_edited};
use crate::text::{one_line, some_of};

const BUILT_IN: [(&str, &str); 4] = [
    ("advisor", include_str!("built_in/advisor.md")),
    ("explorer", include_str!("built_in/explorer.md")),
    ("implementer", include_str!("built_in/implementer.md")),
    ("reviewer", include_str!("built_in/reviewer.md")),
];
const NAME_BYTES: usize = 64;
const NAMES_IN_AN_ERROR: usize = 40;

/// A broken file keeps its name, so that a call for it cannot get the agent that it was to replace.
#[derive(Debug, Default)]
pub struct Agents(BTreeMap<String, std::result::Result<Agent, String>>);

impl Agents {
    pub fn load(agent_dir: &AgentDir, parent: &Parent) -> Self {
        let mut agents = Self::default();
        for (name, text) in BUILT_IN {
            agents.add(Path::new(name), Ok(text.to_owned()));
        }
        for root in [agent_dir.path().to_owned()].into_iter().chain(parent.trusted_project_dir()) {
            for path in markdown_files(&root.join("agents")) {
                agents.add(&path, read_edited(&path).map(Option::unwrap_or_default));
            }
        }
        agents
    }

    fn add(&mut self, path: &Path, text: Result<String>) {
        let agent = text.and_then(|text| Agent::parse(&text, path)).map_err(|error| error.to_string());
        let declared = agent.as_ref().ok().and_then(|agent| agent.name.as_deref());
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        self.0.insert(one_line(declared.unwrap_or(&stem), NAME_BYTES), agent);
    }

    pub fn get(&self, name: &str) -> Result<&Agent> {
        match self.0.get(name) {
            Some(agent) => agent.as_ref().map_err(|problem| Error::Refused(problem.clone())),
            None => {
                let known = some_of(self.usable().map(|(name, _)| name), NAMES_IN_AN_ERROR);
                refuse!("There is no agent named \"{}\". Known agents: {known}.", one_line(name, NAME_BYTES));
            }
        }
    }

    /// The names for the declaration of the `subagent` tool.
    pub fn declaration(&self) -> String {
        some_of(self.usable().map(|(name, _)| name), NAMES_IN_AN_ERROR)
    }

    pub fn usable(&self) -> impl Iterator<Item = (&str, &Agent)> {
        self.0.iter().filter_map(|(name, agent)| Some((name.as_str(), agent.as_ref().ok()?)))
    }

    pub fn problems(&self) -> Vec<String> {
        self.0.values().filter_map(|agent| agent.as_ref().err().cloned()).collect()
    }

    pub fn ignored_keys(&self) -> Vec<(PathBuf, Vec<String>)> {
        let with_ignored = self.usable().filter(|(_, agent)| !agent.ignored_keys.is_empty());
        with_ignored.map(|(_, agent)| (agent.path.clone(), agent.ignored_keys.clone())).collect()
    }
}

/// Sorted, so that the same file always wins a contested name.
fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let is_agent = |path: &PathBuf| {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) && path.is_file()
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_agent).collect();
    paths.sort();
    paths
}
