//! Warns of each agent file that will not behave as it is written.

use std::path::Path;

use super::report::{Check, Level};
use crate::model::Catalog;
use crate::parent::Parent;
use crate::settings::agents::{Agent, Agents};
use crate::settings::config::Config;
use crate::settings::policy::{Author, Policy};
use crate::store::{AgentDir, expand_home};
use crate::text::some_of;

/// Where other programs keep agent files. The relative one is a project's.
const OTHERS_FOLDERS: [&str; 2] = ["~/.claude/agents", ".claude/agents"];
const NAMES_IN_A_FINDING: usize = 8;

/// `catalog` is `None` when the models could not be asked for.
pub fn check(agent_dir: &AgentDir, config: &Config, parent: &Parent, catalog: Option<Catalog>) -> Vec<Check> {
    let agents = Agents::load(agent_dir, config, parent);
    let policy = catalog.as_ref().and_then(|_| Policy::load(agent_dir, parent).ok());
    let parent = &Parent { catalog: catalog.unwrap_or_default(), ..parent.clone() };

    let mut checks = vec![Check::new("agents", Level::Ok, format!("{} usable", agents.usable().count()))];
    checks.extend(agents.problems().into_iter().chain(agents.foreign()).map(warning));
    for (name, agent) in agents.usable() {
        let model = policy.as_ref().and_then(|policy| model_difference(agent, policy, config, parent));
        let differences: Vec<_> =
            model.into_iter().chain(tool_differences(agent, parent)).chain(agent.differences()).collect();
        if !differences.is_empty() {
            let subject = if agent.path == Path::new("") { name.into() } else { agent.path.to_string_lossy() };
            checks.push(warning(format!("{subject}: {}.", differences.join("; "))));
        }
    }
    let decorations = agents.decorations();
    if !decorations.is_empty() {
        let keys = some_of(decorations, NAMES_IN_A_FINDING);
        checks.push(warning(format!("Keys that only label or draw an agent are ignored: {keys}.")));
    }
    checks.extend(folders(config, parent));
    checks
}

fn model_difference(agent: &Agent, policy: &Policy, config: &Config, parent: &Parent) -> Option<String> {
    let difference = |name: &String| {
        let meant = policy.interpret(name, Author::AgentFile, &config.model_aliases, parent);
        meant.substitution.or_else(|| {
            let refusal = policy.choose(Some(&meant.model?), agent.thinking.or(meant.thinking), parent).err()?;
            Some(format!("calls are refused ({refusal})"))
        })
    };
    // Of a list, one model that can be had is enough.
    agent.models.iter().map(difference).collect::<Option<Vec<_>>>()?.into_iter().next()
}

fn tool_differences(agent: &Agent, parent: &Parent) -> Vec<String> {
    let mut grant = agent.grant(&[&parent.active_tools[..], &parent.indirect_tools[..]].concat());
    if !grant.unknown.is_empty() {
        let names = some_of(&grant.unknown, NAMES_IN_A_FINDING);
        grant.caveats.push(format!("it lacks {names}, unless an extension has that"));
    }
    let is_listed = agent.tools.as_ref().is_some_and(|tools| !tools.is_empty());
    if is_listed && grant.allowed.iter().flatten().all(|name| grant.unknown.contains(name)) {
        grant.caveats.push("with no tool left, calls are refused".to_owned());
    }
    grant.caveats
}

fn folders(config: &Config, parent: &Parent) -> Vec<Check> {
    let located = |folder: &Path| expand_home(folder).ok().map(|folder| parent.cwd.join(folder));
    let added: Vec<_> = config.agent_folders.iter().filter_map(|folder| located(folder)).collect();
    let unread = OTHERS_FOLDERS.into_iter().filter_map(|name| {
        let folder = located(Path::new(name)).filter(|folder| folder.is_dir() && !added.contains(folder))?;
        let fix = format!("To use them, add \"{name}\" to the list \"agentFolders\" in the config.");
        Some(warning(format!("The agents in {} are not read.", folder.display())).fix(&fix))
    });
    let given = config.agent_folders.iter().filter_map(|folder| expand_home(folder).ok());
    let missing = given.filter(|folder| folder.is_absolute() && !folder.is_dir());
    let missing =
        missing.map(|folder| warning(format!("\"agentFolders\" names {}, which is no folder.", folder.display())));
    unread.chain(missing).collect()
}

fn warning(finding: impl std::fmt::Display) -> Check {
    Check::new("agents", Level::Warning, finding)
}
