//! Runs Pi and Node as a child would find them.

use std::fmt::{self, Display};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::report::{Check, Level};
use super::{internals, sharing};
use crate::error::{Error, Result, refusal, refuse};
use crate::model::Catalog;
use crate::parent::Parent;
use crate::pi::{Launch, models_and_lacks, pi_command};
use crate::settings::config::Config;
use crate::store::{AgentDir, blocking};
use crate::tree::{Exit, Leftovers, Spawn, Tree};

/// The two Pis that the tests run. A test holds them to package.json, which installs them.
const OLDEST_PI: Version = Version([0, 99, 1]);
const NEWEST_PI: Version = Version([1, 11, 0]);
/// What Pi's own manifest asks for.
const OLDEST_NODE: Version = Version([22, 19, 0]);
const PRINTED_BYTES: u64 = 64 * 1024;
const VERSION_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Version([u32; 3]);

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self([major, minor, patch]) = self;
        write!(f, "{major}.{minor}.{patch}")
    }
}

struct Program {
    name: String,
    version: Version,
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (`{}`)", self.version, self.name)
    }
}

/// Also gives the models that Pi has credentials for, if they can be known.
pub async fn pi(agent_dir: &AgentDir, config: &Config, parent: &Parent) -> (Vec<Check>, Option<Catalog>) {
    let live = parent.process.is_some().then(|| parent.catalog.clone());
    let prepare = {
        let (agent_dir, config, parent) = (agent_dir.clone(), config.clone(), parent.clone());
        move || (pi_command(&config, &parent), Launch::new(&agent_dir, &config, &parent, &parent.cwd))
    };
    let (command, launch) = blocking(prepare).await;
    let pi = match find_pi(command, parent).await {
        Ok(pi) => pi,
        Err(problem) => return (vec![problem], live),
    };
    let mut checks = Vec::from_iter(untested(&pi));
    let started = async {
        let launch = launch?;
        Ok::<_, Error>((models_and_lacks(&launch).await?, launch))
    };
    let ((childs, lacks), launch) = match started.await {
        Ok(started) => started,
        Err(error) => {
            let remedy = "Start Pi by hand in this folder, and mend or remove what it complains of.";
            checks.push(problem(format!("{pi} starts no child: {error}")).fix(remedy));
            return (checks, live);
        }
    };
    let catalog = live.unwrap_or(childs);
    checks.push(match catalog.0.len() {
        0 => problem(format!("{pi} has credentials for no model.")).fix("Run /login in Pi, or set an API key."),
        models => Check::new("pi", Level::Ok, format!("{pi} starts a child, and has {models} model(s).")),
    });
    checks.extend(internals::check(lacks));
    checks.extend(sharing::check(agent_dir, &launch).await);
    (checks, Some(catalog))
}

async fn find_pi(command: Result<Vec<String>>, parent: &Parent) -> Result<Program, Check> {
    const REMEDY: &str = "Install a current Pi, or correct \"piCommand\" in the config.";
    let pi = version_of(&command.map_err(problem)?, parent).await.map_err(|error| problem(error).fix(REMEDY))?;
    if pi.version < OLDEST_PI {
        return Err(problem(format!("{pi} is older than any tested Pi: {OLDEST_PI} or later is needed.")).fix(REMEDY));
    }
    Ok(pi)
}

fn untested(pi: &Program) -> Option<Check> {
    (pi.version > NEWEST_PI).then(|| {
        Check::new("pi", Level::Warning, format!("{pi} is newer than any tested Pi. The newest is {NEWEST_PI}."))
            .fix("If something goes wrong, update pi-subagent-host or go back to that Pi.")
    })
}

fn problem(finding: impl Display) -> Check {
    Check::new("pi", Level::Problem, finding)
}

/// Never more than a warning: a compiled Pi needs no Node, and a running Pi lends children its own.
pub async fn node(parent: &Parent) -> Check {
    let fault = match version_of(&["node".to_owned()], parent).await {
        Ok(node) if node.version >= OLDEST_NODE => return Check::new("node", Level::Ok, node),
        Ok(node) => format!("{node} is too old: {OLDEST_NODE} or later is needed."),
        Err(error) => error.to_string(),
    };
    Check::new("node", Level::Warning, fault).fix("If Pi does not start, put a newer Node first on PATH.")
}

async fn version_of(command: &[String], parent: &Parent) -> Result<Program> {
    let name = command.join(" ");
    let Printed { exit, stdout, stderr } = ask_version(command, parent).await?;
    let Some(version) = stdout.split_whitespace().find_map(parse).filter(|_| exit == Exit::Code(0)) else {
        refuse!(Failed, "`{name} --version` gave no version: it {exit}. {stderr}");
    };
    Ok(Program { name, version })
}

struct Printed {
    exit: Exit,
    stdout: String,
    stderr: String,
}

async fn ask_version(command: &[String], parent: &Parent) -> Result<Printed> {
    let name = command.join(" ");
    let Some((program, arguments)) = command.split_first() else { refuse!(Invalid, "The command is empty.") };
    // `which` also finds a `.cmd` shim, which Windows alone would not.
    let (wanted, path, cwd) = (program.clone(), parent.search_path().cloned(), parent.cwd.clone());
    let found = blocking(move || which::which_in(wanted, path, cwd)).await;
    let mut command = vec![found.map_err(|_| refusal!(NotFound, "There is no program `{program}`."))?.into_os_string()];
    command.extend(arguments.iter().map(String::as_str).chain(["--version"]).map(Into::into));

    let spawn = Spawn { command, cwd: parent.cwd.clone(), env: parent.env.clone() };
    let (mut tree, pipes) = Tree::spawn(&spawn).map_err(|error| refusal!(Failed, "`{name}` does not run: {error}."))?;
    drop(pipes.stdin);
    let end = async {
        let exit = timeout(VERSION_PATIENCE, tree.exited()).await;
        tree.end(Leftovers::End).await;
        exit.map_err(|_| refusal!(Failed, "`{name} --version` did not end within {VERSION_PATIENCE:?}."))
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
    Some(Version([parts.next()??, parts.next()??, parts.next()??]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert!(parse("0.100.0") > Some(OLDEST_PI));
        assert_eq!(parse("v22.9.0"), Some(Version([22, 9, 0])));
        assert_eq!(parse("1.10.0-beta.2"), Some(Version([1, 10, 0])));
        assert_eq!(parse("1.10"), None);
    }

    #[test]
    fn the_tested_versions_are_those_that_the_tests_install() {
        let manifest: serde_json::Value = serde_json::from_str(include_str!("../../../package.json")).unwrap();
        let pis = manifest["devDependencies"].as_object().unwrap().iter();
        let pis = pis.filter(|(name, source)| format!("{name}{source}").contains("pi-coding-agent"));
        let mut installed: Vec<_> = pis.map(|(_, source)| parse(source.as_str()?.rsplit('@').next()?)).collect();
        installed.sort();
        assert_eq!(installed, [Some(OLDEST_PI), Some(NEWEST_PI)]);
    }
}
