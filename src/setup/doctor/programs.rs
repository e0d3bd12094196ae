//! Runs Pi and Node as a child would find them.

use std::fmt::Display;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::report::{Check, Level};
use crate::error::{Error, Result, refusal, refuse};
use crate::model::Catalog;
use crate::parent::Parent;
use crate::pi::{Launch, available_models, explain_sharing, pi_command};
use crate::settings::config::Config;
use crate::store::{AgentDir, blocking};
use crate::tree::{Exit, Leftovers, Spawn, Tree};

type Version = [u32; 3];

const OLDEST_PI: Version = [0, 99, 1];
/// What Pi's own manifest asks for.
const OLDEST_NODE: Version = [22, 19, 0];
const PRINTED_BYTES: u64 = 64 * 1024;
const VERSION_PATIENCE: Duration = Duration::from_secs(30);

/// Also gives the models that Pi has credentials for, if they can be known.
pub async fn pi(agent_dir: &AgentDir, config: &Config, parent: &Parent) -> (Vec<Check>, Option<Catalog>) {
    let live = parent.process.is_some().then(|| parent.catalog.clone());
    let (version, launch, childs) = match start_child(agent_dir, config, parent).await {
        Ok(started) => started,
        Err(problem) => return (vec![problem], live),
    };
    let catalog = live.unwrap_or(childs);
    let check = match catalog.0.len() {
        0 => problem(format!("{version} has credentials for no model.")).fix("Run /login in Pi, or set an API key."),
        models => Check::new("pi", Level::Ok, format!("{version} starts a child, and has {models} model(s).")),
    };
    (vec![check, Check::new("sharing", Level::Ok, explain_sharing(&launch).await)], Some(catalog))
}

/// Pi's version, how the child was started, and its models.
async fn start_child(
    agent_dir: &AgentDir,
    config: &Config,
    parent: &Parent,
) -> Result<(String, Launch, Catalog), Check> {
    let prepare = {
        let (agent_dir, config, parent) = (agent_dir.clone(), config.clone(), parent.clone());
        move || (pi_command(&config, &parent), Launch::new(&agent_dir, &config, &parent, &parent.cwd))
    };
    let (command, launch) = blocking(prepare).await;
    let version = version_of(&command.map_err(problem)?, parent, OLDEST_PI).await;
    let version =
        version.map_err(|error| problem(error).fix("Install a current Pi, or correct \"piCommand\" in the config."))?;
    let no_child = |error: Error| {
        problem(format!("{version} starts no child: {error}"))
            .fix("Start Pi by hand in this folder, and mend or remove what it complains of.")
    };
    let launch = launch.map_err(no_child)?;
    let catalog = available_models(&launch).await.map_err(no_child)?;
    Ok((version, launch, catalog))
}

fn problem(finding: impl Display) -> Check {
    Check::new("pi", Level::Problem, finding)
}

/// Never more than a warning: a compiled Pi needs no Node, and a running Pi lends children its own.
pub async fn node(parent: &Parent) -> Check {
    match version_of(&["node".to_owned()], parent, OLDEST_NODE).await {
        Ok(version) => Check::new("node", Level::Ok, version),
        Err(error) => {
            Check::new("node", Level::Warning, error).fix("If Pi does not start, put a newer Node first on PATH.")
        }
    }
}

/// The command and its version, as a phrase.
async fn version_of(command: &[String], parent: &Parent, oldest: Version) -> Result<String> {
    let name = command.join(" ");
    let Printed { exit, stdout, stderr } = ask_version(command, parent).await?;
    let Some(version) = stdout.split_whitespace().find_map(parse).filter(|_| exit == Exit::Code(0)) else {
        refuse!("`{name} --version` gave no version: it {exit}. {stderr}");
    };
    let dotted = |version: Version| version.map(|part| part.to_string()).join(".");
    if version < oldest {
        refuse!("`{name}` is version {}, and {} or later is needed.", dotted(version), dotted(oldest));
    }
    Ok(format!("{} (`{name}`)", dotted(version)))
}

struct Printed {
    exit: Exit,
    stdout: String,
    stderr: String,
}

async fn ask_version(command: &[String], parent: &Parent) -> Result<Printed> {
    let name = command.join(" ");
    let Some((program, arguments)) = command.split_first() else { refuse!("The command is empty.") };
    // `which` also finds a `.cmd` shim, which Windows alone would not.
    let (wanted, path, cwd) = (program.clone(), parent.search_path().cloned(), parent.cwd.clone());
    let found = blocking(move || which::which_in(wanted, path, cwd)).await;
    let mut command = vec![found.map_err(|_| refusal!("There is no program `{program}`."))?.into_os_string()];
    command.extend(arguments.iter().map(String::as_str).chain(["--version"]).map(Into::into));

    let spawn = Spawn { command, cwd: parent.cwd.clone(), env: parent.env.clone() };
    let (mut tree, pipes) = Tree::spawn(&spawn).map_err(|error| refusal!("`{name}` does not run: {error}."))?;
    drop(pipes.stdin);
    let end = async {
        let exit = timeout(VERSION_PATIENCE, tree.exited()).await;
        tree.end(Leftovers::End).await;
        exit.map_err(|_| refusal!("`{name} --version` did not end within {VERSION_PATIENCE:?}."))
    };
    let (exit, stdout, stderr) = tokio::join!(end, start_of(pipes.stdout), start_of(pipes.stderr));
    Ok(Printed { exit: exit?, stdout, stderr })
}

async fn start_of(pipe: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    // What was read before a failure is all that there is to show.
    let _ = pipe.take(PRINTED_BYTES).read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

fn parse(word: &str) -> Option<Version> {
    let mut parts = word.trim_start_matches('v').split(['.', '-', '+']).map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert!(parse("0.100.0") > Some(OLDEST_PI));
        assert_eq!(parse("v22.9.0"), Some([22, 9, 0]));
        assert_eq!(parse("1.10.0-beta.2"), Some([1, 10, 0]));
        assert_eq!(parse("1.10"), None);
    }
}
