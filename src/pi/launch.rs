//! What is fixed when a child starts. No task or key goes on its command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::program::{parents_pi, pi_command};
use super::project::Project;
use super::sharing::{Hosting, Obstacle, Sharing};
use super::{flags, helper};
use crate::error::Result;
use crate::parent::{DEPTH_VARIABLE, Parent};
use crate::settings::config::Config;
use crate::settings::policy::Choice;
use crate::store::{AgentDir, blocking};
use crate::tree::{Branch, REPRIEVE_VARIABLE, Spawn};

/// Pi keeps every MCP tool unless an entry of `--tools` has the MCP prefix. This one names no tool.
const NO_OTHER_MCP_TOOLS: &str = "mcp__";
/// Pi's tools and the helper's that start no process, or only one that ends with the call.
const TOOLS_WITHOUT_A_SHELL: [&str; 8] =
    ["read", "edit", "write", "grep", "find", "ls", "git_view", "structured_output"];

/// Not `Debug`, so that its environment cannot reach a log.
#[derive(Clone)]
pub struct Launch {
    pub(super) pi: Pi,
    pub(super) hosting: Hosting,
    /// What it inherits from the parent.
    flags: Vec<OsString>,
    project: Project,
    agent_dir: AgentDir,
    pub(super) cwd: PathBuf,
    /// The most that the child can ever have. A task's assignment narrows it.
    pub tools: Vec<String>,
    pub choice: Choice,
}

/// What belongs to a whole process. Sessions share one only if they agree in all of it.
#[derive(Clone, PartialEq)]
pub(super) struct Pi {
    command: Vec<OsString>,
    helper: PathBuf,
    parent_cwd: PathBuf,
    env: BTreeMap<String, String>,
    api_keys: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Rpc,
    /// One task on stdin, and no commands. For a child that cannot start in RPC mode.
    Json,
}

impl Launch {
    /// A child with no tools and Pi's own choice of model. Reads files.
    pub fn new(agent_dir: &AgentDir, config: &Config, parent: &Parent, cwd: &Path) -> Result<Self> {
        let mut command: Vec<OsString> = pi_command(config, parent)?.into_iter().map(OsString::from).collect();
        command.extend(config.offline_children.then(|| "--offline".into()));
        let pi = Pi {
            command,
            helper: helper::install(agent_dir)?,
            parent_cwd: parent.cwd.clone(),
            env: environment(agent_dir, parent),
            api_keys: parent.api_keys.clone(),
        };
        let flags = parents_pi(parent).map(|process| flags::inherited(process, &config.drop_flags, agent_dir));
        let mut flags = flags.transpose()?.unwrap_or_default();
        flags.extend((!parent.has_ui()).then(|| "--subagent-no-ui".into()));
        Ok(Self {
            pi,
            hosting: Hosting::new(config, parent),
            flags,
            project: Project::of(parent),
            agent_dir: agent_dir.clone(),
            cwd: cwd.to_owned(),
            tools: Vec::new(),
            choice: Choice::default(),
        })
    }

    pub fn set_variables(&mut self, variables: &BTreeMap<String, String>) {
        self.pi.env.extend(variables.clone());
    }

    pub(super) fn sharing(&self) -> Result<Sharing, Obstacle> {
        let sharing = self.hosting.sharing.clone()?;
        if sharing == Sharing::Unnoticeable && self.has_mcp_tool() {
            return Err(Obstacle::Mcp);
        }
        let may_start_processes = self.tools.iter().any(|name| !TOOLS_WITHOUT_A_SHELL.contains(&name.as_str()));
        if may_start_processes && !Branch::is_possible() { Err(Obstacle::Shell) } else { Ok(sharing) }
    }

    /// Whether a child started this way can be made to send the provider what one started as `wanted` would.
    pub(super) fn can_serve(&self, wanted: &Self) -> bool {
        let has_the_tools = self.tools == wanted.tools
            || self.can_be_narrowed() && wanted.tools.iter().all(|name| self.tools.contains(name));
        // Only a start resolves a pattern or a default level.
        let can_have_the_model =
            self.choice == wanted.choice || wanted.choice.is_exact && wanted.choice.thinking.is_some();
        let starts_alike = self.pi == wanted.pi
            && self.flags == wanted.flags
            && self.project == wanted.project
            && self.cwd == wanted.cwd;
        has_the_tools && can_have_the_model && starts_alike
    }

    /// For a call that is not known yet, which will most likely be in the parent's folder.
    pub(super) fn for_any_call(self) -> Self {
        Self { cwd: self.pi.parent_cwd.clone(), ..self.with_any_tool() }
    }

    /// With every built-in tool that a later call might name.
    pub(super) fn with_any_tool(mut self) -> Self {
        if self.can_be_narrowed() {
            let lacking = TOOLS_WITHOUT_A_SHELL.into_iter().chain(["bash"]).filter(|name| !self.has_tool(name));
            let lacking: Vec<_> = lacking.map(str::to_owned).collect();
            self.tools.extend(lacking);
        }
        self
    }

    /// Codemode, tool search and MCP servers tell the model of tools that are let through, active or not.
    fn can_be_narrowed(&self) -> bool {
        !(self.has_tool("codemode") || self.has_tool("tool_search") || self.has_mcp_tool())
    }

    fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool == name)
    }

    /// A server's tool, one of Pi's that read a server's resources, or a pattern that may stand for either.
    pub(super) fn has_mcp_tool(&self) -> bool {
        let may_be_mcp = |tool: &String| {
            tool.contains("mcp") || tool.strip_suffix('*').is_some_and(|start| "mcp".starts_with(start))
        };
        self.tools.iter().any(may_be_mcp)
    }

    pub(super) fn is_in_our_worktree(&self) -> bool {
        self.cwd.starts_with(self.agent_dir.own())
    }

    /// The flags that make a session, be it in a process of its own or in a worker.
    pub(super) async fn session_flags(&self, session: Option<&Path>) -> Vec<OsString> {
        // Ours come first, so that the helper unwraps the task before any other extension sees it.
        let mut flags = vec!["-e".into(), self.pi.helper.clone().into()];
        flags.extend(self.flags.iter().cloned());
        flags.extend(self.project_flags(&self.cwd).await);
        // Pi connects to every server, whatever the tools.
        flags.extend((!self.has_mcp_tool()).then(|| "--no-mcp".into()));
        let tools: Vec<_> = self.tools.iter().map(String::as_str).chain([NO_OTHER_MCP_TOOLS]).collect();
        flags.extend(["--tools".into(), tools.join(",").into()]);
        flags.extend(self.choice.model.iter().flat_map(|model| ["--model".into(), model.into()]));
        flags.extend(self.choice.thinking.iter().flat_map(|level| ["--thinking".into(), level.to_string().into()]));
        flags.extend(session.map_or_else(|| vec!["--no-session".into()], |path| vec!["--session".into(), path.into()]));
        flags
    }

    async fn project_flags(&self, cwd: &Path) -> Vec<OsString> {
        let (project, cwd, agent_dir) = (self.project.clone(), cwd.to_owned(), self.agent_dir.clone());
        blocking(move || project.flags(&cwd, &agent_dir)).await
    }

    pub(super) async fn own_process(&self, protocol: Protocol, session: Option<&Path>) -> Spawn {
        let mut command = self.pi.command.clone();
        command.extend(["-e".into(), self.pi.helper.with_file_name("inherit.ts").into()]);
        command.extend(["--mode", if protocol == Protocol::Rpc { "rpc" } else { "json" }].map(OsString::from));
        command.extend(self.session_flags(session).await);
        Spawn { command, cwd: self.cwd.clone(), env: self.pi.env.clone() }
    }

    /// A Pi whose own session loads nothing and stays idle, and which listens at `address`.
    pub(super) async fn worker(&self, address: &Path) -> Spawn {
        const IDLE: &str = "--mode rpc --no-session --no-tools --no-extensions -e builtin:llama.cpp \
            --no-skills --no-prompt-templates --no-themes --no-context-files";
        let Pi { mut command, helper, parent_cwd, env, .. } = self.pi.clone();
        command.extend(IDLE.split_whitespace().map(OsString::from));
        command.extend(["-e".into(), helper::worker_beside(&helper).into()]);
        command.extend(["--subagent-worker".into(), address.into()]);
        // The project's settings may say how long the process waits for a provider.
        command.extend(
            self.project_flags(&parent_cwd)
                .await
                .into_iter()
                .filter(|flag| flag == "--approve" || flag == "--no-approve"),
        );
        Spawn { command, cwd: parent_cwd, env }
    }
}

fn environment(agent_dir: &AgentDir, parent: &Parent) -> BTreeMap<String, String> {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut env = parent.env.clone();
    env.insert(DEPTH_VARIABLE.to_owned(), parent.depth().saturating_add(1).to_string());
    // The parent's value may be relative to a folder that is not the child's.
    env.insert(AgentDir::VARIABLE.to_owned(), text(agent_dir.path()));
    // A Pi that is killed while it refreshes a login loses the new token, and the old one is spent.
    env.insert(REPRIEVE_VARIABLE.to_owned(), text(&agent_dir.path().join("auth.json")));
    env
}
