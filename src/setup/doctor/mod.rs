//! Checks everything that a delegation needs. No check depends on another having passed.

mod agents;
mod internals;
mod package;
mod programs;
mod report;
mod sharing;

use std::path::Path;

use report::{Check, Diagnosis, Level};

use crate::model::Catalog;
use crate::parent::Parent;
use crate::settings::config::Config;
use crate::settings::policy::Policy;
use crate::store::sessions::Session;
use crate::store::{AgentDir, Lock, blocking};

pub async fn doctor(agent_dir: &AgentDir, parent: &Parent) -> Diagnosis {
    let own_dir = agent_dir.clone();
    let (config, config_check) = blocking(move || config(&own_dir)).await;
    let ((mut checks, catalog), node) = tokio::join!(programs::pi(agent_dir, &config, parent), programs::node(parent));

    let (agent_dir, parent) = (agent_dir.clone(), parent.clone());
    checks.push(node);
    blocking(move || {
        checks.extend(package::check(&agent_dir, &parent));
        checks.push(config_check);
        checks.extend(projects_config(&parent));
        checks.extend(policy(&agent_dir, &parent, catalog.as_ref()));
        checks.extend(agents::check(&agent_dir, &config, &parent, catalog));
        checks.extend([Session::fresh(&agent_dir).path(), &agent_dir.workflows()].map(usable));
        Diagnosis::new(checks)
    })
    .await
}

/// The defaults stand in for a broken config, so that the other checks can run.
fn config(agent_dir: &AgentDir) -> (Config, Check) {
    match Config::load(agent_dir) {
        Ok(config) => (config, Check::new("config", Level::Ok, config_in_use(agent_dir))),
        Err(error) => (Config::default(), Check::new("config", Level::Problem, error)),
    }
}

fn projects_config(parent: &Parent) -> Option<Check> {
    let path = parent.cwd.join(".pi").join(env!("CARGO_PKG_NAME")).join("config.json");
    let unread = || format!("{} is not read: a project has no config of its own.", path.display());
    path.exists().then(|| {
        Check::new("config", Level::Warning, unread()).fix("Move its keys to the config in your agent folder.")
    })
}

fn config_in_use(agent_dir: &AgentDir) -> String {
    let files = Config::files(agent_dir).into_iter().filter(|file| file.exists());
    let files: Vec<_> = files.map(|file| file.display().to_string()).collect();
    if files.is_empty() { "There is no config file, so the defaults apply.".to_owned() } else { files.join(", then ") }
}

fn policy(agent_dir: &AgentDir, parent: &Parent, catalog: Option<&Catalog>) -> Vec<Check> {
    let policy = match Policy::load(agent_dir, parent) {
        Ok(policy) => policy,
        Err(error) => return vec![Check::new("policy", Level::Problem, error)],
    };
    let summary = match &policy {
        Policy::Open => "There is none, so any model is allowed.".to_owned(),
        Policy::Restricted(list) => format!("{} model(s), from {}", list.entries.len(), list.source),
    };
    let problems = catalog.into_iter().flat_map(|catalog| policy.problems(catalog));
    let warnings = problems.map(|problem| Check::new("policy", Level::Warning, problem));
    [Check::new("policy", Level::Ok, summary)].into_iter().chain(warnings).collect()
}

/// Tries the part of `path` that exists, so that a check creates no folder.
fn usable(path: &Path) -> Check {
    let existing = path.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(path);
    let folder = existing.display();
    match tempfile::NamedTempFile::new_in(existing).map(|file| Lock::try_take(file.path()).map(drop)) {
        Ok(Ok(())) => Check::new("folders", Level::Ok, format!("{folder} can be written, and files in it locked.")),
        Ok(Err(error)) => Check::new("folders", Level::Problem, error),
        Err(error) => Check::new("folders", Level::Problem, format!("{folder} cannot be written: {error}."))
            .fix("Make it a folder that you can write to, on a disk with free space."),
    }
}
