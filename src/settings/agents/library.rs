//! All the agents that a call can name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::definition::Agent;
use super::descriptions::described_within;
use super::values::{self, Fields, Parsed, squashed};
use super::{folders, frontmatter, keys, plugin};
use crate::error::{Result, refuse};
use crate::parent::Parent;
use crate::settings::config::Config;
use crate::store::{AgentDir, blocking, read_edited};
use crate::text::{one_line, some_of};

const BUILT_IN: [(&str, &str); 4] = [
    ("advisor", include_str!("built_in/advisor.md")),
    ("explorer", include_str!("built_in/explorer.md")),
    ("implementer", include_str!("built_in/implementer.md")),
    ("reviewer", include_str!("built_in/reviewer.md")),
];
/// Ours, and the squashed names that other programs have for an agent with the same job.
const SAME_JOB: [(&str, &[&str]); 4] = [
    ("advisor", &["plan", "planner", "codearchitect"]),
    ("explorer", &["explore", "codeexplorer"]),
    ("implementer", &["generalpurpose"]),
    ("reviewer", &["codereviewer"]),
];
const NAME_BYTES: usize = 64;
const NAMES_IN_AN_ERROR: usize = 40;
/// What the user's agents may add to every request of the parent.
const DECLARED_BYTES: usize = 600;

#[derive(Debug, Default)]
pub struct Agents {
    /// A broken file keeps its name, so that a call for it cannot get the agent that it was to replace.
    by_name: BTreeMap<String, Parsed<Agent>>,
    /// For a name that two files of one scope have, the file that lost.
    shadowed: BTreeMap<String, PathBuf>,
    /// Faults that belong to no agent.
    problems: Vec<String>,
}

/// The agent that a name led to.
pub struct Chosen {
    pub name: String,
    pub agent: Agent,
}

impl Agents {
    /// Reads files.
    pub fn load(agent_dir: &AgentDir, config: &Config, parent: &Parent) -> Self {
        let mut agents = Self::default();
        for (name, text) in BUILT_IN {
            agents.by_name.insert(name.to_owned(), agents.define(name, Path::new(""), text).1);
        }
        for scope in folders::scopes(agent_dir, config, parent) {
            agents.add_scope(&scope);
        }
        for (name, fields) in &config.agents {
            agents.adjust(name, fields);
        }
        agents
    }

    /// [`Self::load`], off the runtime's thread.
    pub async fn gather(agent_dir: &AgentDir, config: &Config, parent: &Parent) -> Self {
        let (agent_dir, config, parent) = (agent_dir.clone(), config.clone(), parent.clone());
        blocking(move || Self::load(&agent_dir, &config, &parent)).await
    }

    fn add_scope(&mut self, scope: &[PathBuf]) {
        let mut paths_by_name = BTreeMap::new();
        let paths: Vec<_> = scope.iter().flat_map(|folder| folders::agent_files(folder, &mut self.problems)).collect();
        for path in paths {
            let stem = one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), NAME_BYTES);
            let (name, agent) = match read_edited(&path) {
                Ok(text) => self.define(&stem, &path, &text.unwrap_or_default()),
                Err(error) => (stem, Err(error.to_string())),
            };
            match paths_by_name.insert(name.clone(), path.clone()) {
                Some(loser) if !is_same_file(&loser, &path) => self.shadowed.insert(name.clone(), loser),
                Some(_) => None,
                None => self.shadowed.remove(&name),
            };
            self.by_name.insert(name, agent);
        }
    }

    /// A file with a built-in agent's name and no body changes only what it says.
    fn define(&self, stem: &str, path: &Path, text: &str) -> (String, Parsed<Agent>) {
        let broken = |fault| format!("The agent file {} is broken: {fault}. Correct it there.", path.display());
        let (fields, body) = match frontmatter::parse(text) {
            Ok(parts) => parts,
            Err(fault) => {
                return (one_line(frontmatter::name_in(text).unwrap_or(stem), NAME_BYTES), Err(broken(fault)));
            }
        };
        let declared = fields.get("name").and_then(|name| values::text(name).ok()?);
        let name = one_line(declared.as_deref().unwrap_or(stem), NAME_BYTES);
        let base = match self.by_name.get(&name) {
            Some(earlier) if body.is_empty() && is_built_in(&name) => earlier.clone(),
            _ => Ok(Agent { prompt: body.to_owned(), ..Agent::default() }),
        };
        let agent = base.and_then(|mut agent| {
            agent.path = path.to_owned();
            if !body.is_empty() {
                plugin::fill_placeholders(&mut agent);
            }
            keys::apply(&mut agent, &fields).map(|()| agent).map_err(broken)
        });
        (name, agent)
    }

    fn adjust(&mut self, given: &str, fields: &Fields) {
        let place = format!("\"agents\".\"{}\" in the config", one_line(given, NAME_BYTES));
        let Some(slot) = self.resolve(given).map(str::to_owned).and_then(|name| self.by_name.get_mut(&name)) else {
            return self.problems.push(format!("{place} names no agent that is known here."));
        };
        let Ok(agent) = slot else { return };
        let fault = match fields.keys().find(|key| !keys::is_known(key)) {
            Some(key) => {
                let meant = keys::nearest_known(key);
                Some(format!("`{}` is unknown, and the nearest key is `{meant}`", one_line(key, NAME_BYTES)))
            }
            None => keys::apply(agent, fields).err(),
        };
        if let Some(fault) = fault {
            *slot = Err(format!("{place} is broken: {fault}. Correct it there."));
        }
    }

    /// The name under which we hold the agent that `given` means.
    pub fn resolve(&self, given: &str) -> Option<&str> {
        self.named(given).or_else(|| {
            let unscoped = given.rsplit(':').next().unwrap_or(given);
            let same_job = SAME_JOB.iter().find(|(_, others)| others.contains(&squashed(unscoped).as_str()));
            self.named(unscoped).or(same_job.map(|(ours, _)| *ours))
        })
    }

    fn named(&self, given: &str) -> Option<&str> {
        let exact = self.by_name.get_key_value(given).map(|(name, _)| name);
        let any_case = || self.by_name.keys().find(|name| name.eq_ignore_ascii_case(given));
        let by_alias = || self.usable().find(|(_, agent)| agent.aliases.iter().any(|alias| alias == given));
        exact.or_else(any_case).map(String::as_str).or_else(|| Some(by_alias()?.0))
    }

    /// Whether `word` names an agent, usable or not, and is not just the start of a task such as "Plan the release".
    pub fn knows(&self, word: &str) -> bool {
        self.named(word).is_some() || word.contains([':', '-']) && self.resolve(word).is_some()
    }

    pub fn choose(&self, given: &str) -> Result<Chosen> {
        let Some((name, agent)) = self.resolve(given).and_then(|name| self.by_name.get_key_value(name)) else {
            let known = some_of(self.usable().map(|(name, _)| name), NAMES_IN_AN_ERROR);
            refuse!(NotFound, "There is no agent named \"{}\". Known agents: {known}.", one_line(given, NAME_BYTES));
        };
        let mut agent = match agent {
            Ok(agent) => agent.clone(),
            Err(problem) => refuse!(Setting, "{problem}"),
        };
        if let Some(reason) = unavailability(name, &agent) {
            refuse!(Setting, "{reason} Choose another agent.");
        }
        if let Some(loser) = self.shadowed.get(name) {
            agent.caveats.push(format!("{} was used, and {} has the same name", agent.path.display(), loser.display()));
        }
        if !name.eq_ignore_ascii_case(given) && is_built_in(name) {
            agent.caveats.push(format!("it stands in for {}", one_line(given, NAME_BYTES)));
        }
        Ok(Chosen { name: name.clone(), agent })
    }

    pub fn usable(&self) -> impl Iterator<Item = (&str, &Agent)> {
        self.parsed().filter(|(_, agent)| !agent.is_disabled && agent.other_program.is_none())
    }

    fn parsed(&self) -> impl Iterator<Item = (&str, &Agent)> {
        self.by_name.iter().filter_map(|(name, agent)| Some((name.as_str(), agent.as_ref().ok()?)))
    }

    /// The mistakes that keep a file from being used.
    pub fn problems(&self) -> Vec<String> {
        let broken = self.by_name.values().filter_map(|agent| agent.as_ref().err().cloned());
        let twice = self.parsed().filter_map(|(name, agent)| {
            let (winner, loser) = (agent.path.display(), self.shadowed.get(name)?.display());
            Some(format!("The name \"{name}\" is used twice: {winner} wins over {loser}. Rename one."))
        });
        broken.chain(twice).chain(self.problems.iter().cloned()).collect()
    }

    /// Why each agent that is meant for another program cannot run.
    pub fn foreign(&self) -> impl Iterator<Item = String> {
        self.parsed().filter(|(_, agent)| !agent.is_disabled).filter_map(|(name, agent)| unavailability(name, agent))
    }

    /// The keys that only label or draw an agent, from all files.
    pub fn decorations(&self) -> BTreeSet<&str> {
        let ignored = self.usable().flat_map(|(_, agent)| &agent.ignored_keys);
        ignored.map(String::as_str).filter(|key| keys::is_decoration(key)).collect()
    }

    /// The agents, for the declaration of the `subagent` tool: with as much of each description as fits, or else the names that do.
    pub fn declaration(&self) -> String {
        let (built_in, users): (Vec<_>, Vec<_>) = self.usable().partition(|(name, _)| is_built_in(name));
        let with = |more: &mut dyn Iterator<Item = String>| {
            built_in.iter().map(|(name, _)| (*name).to_owned()).chain(more).collect::<Vec<_>>().join(", ")
        };
        let limit = json_bytes(&with(&mut std::iter::empty())) + DECLARED_BYTES;
        let texts: Vec<_> = users.iter().map(|(name, agent)| (*name, agent.description.as_str())).collect();
        // The quotes around an entry stand for the comma and the space before it.
        let described = described_within(&texts, DECLARED_BYTES, |name, text| format!("{name} ({text})"), json_bytes);
        let described = described.map(|entries| with(&mut entries.into_iter()));
        let first_names = |count: usize| {
            let rest = (count < users.len()).then(|| format!("and {} more in subagent_models", users.len() - count));
            with(&mut users[..count].iter().map(|(name, _)| (*name).to_owned()).chain(rest))
        };
        let shorter = (0..=users.len().min(DECLARED_BYTES / 3)).rev().map(first_names);
        described.into_iter().chain(shorter).find(|text| json_bytes(text) <= limit).unwrap_or_default()
    }
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(built_in, _)| *built_in == name)
}

/// People link one program's folder of agents into another's.
fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!([one, other].map(dunce::canonicalize), [Ok(one), Ok(other)] if one == other)
}

fn unavailability(name: &str, agent: &Agent) -> Option<String> {
    let path = agent.path.display();
    match &agent.other_program {
        Some(program) => Some(format!("The agent \"{name}\" ({path}) is run by {program}, and only Pi can run here.")),
        None if agent.is_disabled => Some(format!("The agent \"{name}\" is disabled (`enabled: false`).")),
        None => None,
    }
}

fn json_bytes(text: &str) -> usize {
    json!(text).to_string().len()
}
