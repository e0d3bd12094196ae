//! What is fixed when a child starts. No task or key goes on its command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::pool_settings::PoolSettings;
use super::program::{parents_pi, pi_command};
use super::project::Project;
use super::{flags, helper};
use crate::error::Result;
use crate::parent::{DEPTH_VARIABLE, Parent};
use crate::settings::config::Config;
use crate::settings::policy::Choice;
use crate::store::{AgentDir, blocking};
use crate::tree::{REPRIEVE_VARIABLE, Spawn};

/// Pi keeps every MCP tool unless an entry of `--tools` has the MCP prefix. This one names no tool.
const NO_OTHER_MCP_TOOLS: &str = "mcp__";
/// Extensions leave out work that only a person's own Pi needs where this is 1.
const CHILD_VARIABLE: &str = "PI_SUBAGENT_CHILD";
/// Tells a child that delegates which of its extensions are ours.
const HELPER_VARIABLE: &str = "PI_SUBAGENT_HELPER";
/// Node has 4 threads for file work, and each read that blocks for ever takes one from all sessions.
const FILE_THREADS: (&str, &str) = ("UV_THREADPOOL_SIZE", "256");

/// Not `Debug`, so that its environment cannot reach a log.
#[derive(Clone)]
pub struct Launch {
    pub(super) key: WorkerKey,
    pub(super) pool: PoolSettings,
    /// What it inherits from the parent.
    flags: Vec<OsString>,
    project: Project,
    pub(super) agent_dir: AgentDir,
    pub(super) cwd: PathBuf,
    /// Of this child alone.
    variables: BTreeMap<String, String>,
    /// The most that the child can ever have. A task's assignment narrows it.
    pub tools: Vec<String>,
    pub choice: Choice,
}

/// What belongs to a whole process. Sessions share one only if they agree in all of it.
#[derive(Clone, PartialEq)]
pub(super) struct WorkerKey {
    command: Vec<OsString>,
    helper: PathBuf,
    parent_cwd: PathBuf,
    env: BTreeMap<String, String>,
    api_keys: BTreeMap<String, String>,
}

impl Launch {
    /// A child with no tools and Pi's own choice of model. Reads files.
    pub fn new(agent_dir: &AgentDir, config: &Config, parent: &Parent, cwd: &Path) -> Result<Self> {
        let mut command: Vec<OsString> = pi_command(config, parent)?.into_iter().map(OsString::from).collect();
        command.extend(config.offline_children.then(|| "--offline".into()));
        let helper = helper::locate(agent_dir, parent.process.as_ref().and_then(|it| it.extension_folder.as_deref()))?;
        let key = WorkerKey {
            command,
            env: environment(agent_dir, parent, &helper),
            helper,
            parent_cwd: parent.cwd.clone(),
            api_keys: parent.api_keys.clone(),
        };
        let parents_helper = parent.env.get(HELPER_VARIABLE).map(Path::new);
        let flags = parents_pi(parent).map(|process| flags::inherited(process, &config.drop_flags, parents_helper));
        let mut flags = flags.transpose()?.unwrap_or_default();
        flags.extend((!parent.has_ui()).then(|| "--subagent-no-ui".into()));
        Ok(Self {
            key,
            pool: PoolSettings::new(config, parent),
            flags,
            project: Project::of(parent),
            agent_dir: agent_dir.clone(),
            cwd: cwd.to_owned(),
            variables: BTreeMap::new(),
            tools: Vec::new(),
            choice: Choice::default(),
        })
    }

    pub fn set_variables(&mut self, variables: &BTreeMap<String, String>) {
        self.variables.extend(variables.clone());
    }

    pub(super) fn session_env(&self) -> BTreeMap<String, String> {
        let mut env = self.key.env_in(&self.cwd);
        env.extend(self.variables.clone());
        env
    }

    /// Where a call that is not known yet will most likely work.
    pub(super) fn is_in_parents_folder(&self) -> bool {
        self.cwd == self.key.parent_cwd
    }

    /// Whether a spare for one can serve the other. A wrapper in `piCommand` may tie a process to its folder.
    pub(super) fn starts_alike(&self, other: &Self) -> bool {
        self.key == other.key && self.cwd == other.cwd && self.variables == other.variables
    }

    /// Whether a shared worker would find the same extensions and settings for both, and judge them alike.
    pub(super) fn loads_alike(&self, other: &Self) -> bool {
        self.key == other.key
            && self.flags == other.flags
            && self.project == other.project
            && self.cwd == other.cwd
            && self.pool.sharing == other.pool.sharing
    }

    /// A server's tool, one of Pi's that read a server's resources, or a pattern that may stand for either.
    fn has_mcp_tool(&self) -> bool {
        let may_be_mcp = |tool: &String| {
            tool.contains("mcp") || tool.strip_suffix('*').is_some_and(|start| "mcp".starts_with(start))
        };
        self.tools.iter().any(may_be_mcp)
    }

    /// The flags that make a session, in a worker of either kind.
    pub(super) async fn session_flags(&self, session: Option<&Path>) -> Vec<OsString> {
        // Ours come first, so that the helper unwraps the task before any other extension sees it.
        let mut flags = vec!["-e".into(), self.key.helper.clone().into()];
        flags.extend(self.flags.iter().cloned());
        flags.extend(self.project_flags().await);
        // Pi connects to every server, whatever the tools.
        flags.extend((!self.has_mcp_tool()).then(|| "--no-mcp".into()));
        let tools: Vec<_> = self.tools.iter().map(String::as_str).chain([NO_OTHER_MCP_TOOLS]).collect();
        flags.extend(["--tools".into(), tools.join(",").into()]);
        flags.extend(self.choice.model.iter().flat_map(|model| ["--model".into(), model.into()]));
        flags.extend(self.choice.thinking.iter().flat_map(|level| ["--thinking".into(), level.to_string().into()]));
        flags.extend(session.map_or_else(|| vec!["--no-session".into()], |path| vec!["--session".into(), path.into()]));
        flags
    }

    async fn project_flags(&self) -> Vec<OsString> {
        let (project, cwd, agent_dir) = (self.project.clone(), self.cwd.clone(), self.agent_dir.clone());
        blocking(move || project.flags(&cwd, &agent_dir)).await
    }

    /// A Pi whose own session is the child's.
    pub(super) async fn alone(&self, session: Option<&Path>) -> Spawn {
        self.for_one(self.session_flags(session).await)
    }

    /// The same, but it waits for the session's flags before it loads any extension of the user's.
    pub(super) fn spare(&self) -> Spawn {
        self.for_one(["--subagent-wait", "--no-approve", "--no-session"].map(OsString::from))
    }

    fn for_one(&self, session_flags: impl IntoIterator<Item = OsString>) -> Spawn {
        let mut command = self.key.command.clone();
        command.extend([
            "-e".into(),
            self.key.helper.with_file_name("inherit.ts").into(),
            "--mode".into(),
            "rpc".into(),
        ]);
        command.extend(session_flags);
        Spawn { command, cwd: self.cwd.clone(), env: with_reprieve(self.session_env(), &self.agent_dir) }
    }

    /// A Pi whose own session loads nothing and stays idle, and which listens at `address`.
    pub(super) fn shared(&self, cwd: &Path, address: &Path) -> Spawn {
        const IDLE: &str = "--mode rpc --no-session --no-approve --no-tools --no-extensions -e builtin:llama.cpp \
            --no-skills --no-prompt-templates --no-themes --no-context-files";
        let mut command = self.key.command.clone();
        command.extend(IDLE.split_whitespace().map(OsString::from));
        command.extend(["-e".into(), helper::worker_beside(&self.key.helper).into()]);
        command.extend(["--subagent-worker".into(), address.into()]);
        let mut env = with_reprieve(self.key.env_in(cwd), &self.agent_dir);
        env.insert(FILE_THREADS.0.to_owned(), FILE_THREADS.1.to_owned());
        Spawn { command, cwd: cwd.to_owned(), env }
    }
}

impl WorkerKey {
    /// Some extensions take the project from `PWD`.
    fn env_in(&self, folder: &Path) -> BTreeMap<String, String> {
        let mut env = self.env.clone();
        env.insert("PWD".to_owned(), text(folder));
        env
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A Pi that is killed while it refreshes a login loses the new token, and the old one is spent.
fn with_reprieve(mut env: BTreeMap<String, String>, agent_dir: &AgentDir) -> BTreeMap<String, String> {
    env.insert(REPRIEVE_VARIABLE.to_owned(), text(&agent_dir.path().join("auth.json")));
    env
}

fn environment(agent_dir: &AgentDir, parent: &Parent, helper: &Path) -> BTreeMap<String, String> {
    let mut env = parent.env.clone();
    env.insert(DEPTH_VARIABLE.to_owned(), parent.depth().saturating_add(1).to_string());
    // The parent's value may be relative to a folder that is not the child's.
    env.insert(AgentDir::VARIABLE.to_owned(), text(agent_dir.path()));
    env.insert(CHILD_VARIABLE.to_owned(), "1".to_owned());
    env.insert(HELPER_VARIABLE.to_owned(), text(helper));
    env
}
