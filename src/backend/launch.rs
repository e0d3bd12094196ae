//! What is fixed when a child starts. No free text goes on its command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::program::{parents_pi, pi_command};
use super::project::Project;
use super::{flags, helper};
use crate::config::Config;
use crate::error::Result;
use crate::parent::{DEPTH_VARIABLE, Parent};
use crate::policy::Choice;
use crate::store::AgentDir;
use crate::tree::{REPRIEVE_VARIABLE, Spawn};

/// Pi keeps every MCP tool unless an entry of `--tools` has the MCP prefix. This one names no tool.
const NO_OTHER_MCP_TOOLS: &str = "mcp__";

/// Not `Debug`, so that its environment cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Launch {
    /// Pi, and the flags that nothing can change later.
    command: Vec<OsString>,
    project: Project,
    agent_dir: PathBuf,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    /// The most that the child can ever have. A task's assignment narrows it.
    pub tools: Vec<String>,
    pub choice: Choice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Rpc,
    /// One task on stdin, and no commands. For a child that cannot start in RPC mode.
    Json,
}

impl Launch {
    /// A child with no tools and Pi's own choice of model.
    pub fn new(agent_dir: &AgentDir, config: &Config, parent: &Parent, cwd: &Path) -> Result<Self> {
        let mut command: Vec<OsString> = pi_command(config, parent)?.into_iter().map(OsString::from).collect();
        // First, so that the helper unwraps the task before any other extension sees it.
        let helper = helper::install(agent_dir)?;
        command.extend(["-e".into(), helper.with_file_name("inherit.ts").into(), "-e".into(), helper.into()]);
        if let Some(process) = parents_pi(parent) {
            command.extend(flags::inherited(process, &config.drop_flags, agent_dir)?);
        }
        command.extend(config.offline_children.then(|| "--offline".into()));

        let mut env = parent.env.clone();
        env.insert(DEPTH_VARIABLE.to_owned(), parent.depth().saturating_add(1).to_string());
        // The parent's value may be relative to a folder that is not the child's.
        env.insert(AgentDir::VARIABLE.to_owned(), agent_dir.path().to_string_lossy().into_owned());
        // A Pi that is killed while it refreshes a login loses the new token, and the old one is spent.
        env.insert(
            REPRIEVE_VARIABLE.to_owned(),
            agent_dir.path().join("auth.json.lock").to_string_lossy().into_owned(),
        );
        let project = Project::of(parent);
        Ok(Self {
            command,
            project,
            agent_dir: agent_dir.path().to_owned(),
            cwd: cwd.to_owned(),
            env,
            tools: Vec::new(),
            choice: Choice::default(),
        })
    }

    /// Whether a child started this way can be made to send the provider what one started as `wanted` would.
    pub fn can_serve(&self, wanted: &Self) -> bool {
        let has_the_tools = self.tools == wanted.tools
            || can_be_narrowed(&self.tools) && wanted.tools.iter().all(|name| self.tools.contains(name));
        // Only a start resolves a pattern or a default level.
        let can_have_the_model =
            self.choice == wanted.choice || wanted.choice.is_exact && wanted.choice.thinking.is_some();
        has_the_tools
            && self.project == wanted.project
            && can_have_the_model
            && (&self.command, &self.cwd, &self.env) == (&wanted.command, &wanted.cwd, &wanted.env)
    }

    pub(super) fn spawn(&self, protocol: Protocol, session: Option<&Path>) -> Spawn {
        let mut command = self.command.clone();
        if let Ok(agent_dir) = AgentDir::at(&self.agent_dir) {
            command.extend(self.project.flags(&self.cwd, &agent_dir));
        }
        // Pi connects to every server, whatever the tools.
        command.extend((!self.tools.iter().any(|name| may_be_mcp(name))).then(|| "--no-mcp".into()));
        let mut flag = |name: &str, value: OsString| command.extend([name.into(), value]);
        flag("--mode", if protocol == Protocol::Rpc { "rpc" } else { "json" }.into());
        flag(
            "--tools",
            self.tools.iter().map(String::as_str).chain([NO_OTHER_MCP_TOOLS]).collect::<Vec<_>>().join(",").into(),
        );
        if let Some(model) = &self.choice.model {
            flag("--model", model.into());
        }
        if let Some(level) = self.choice.thinking {
            flag("--thinking", level.to_string().into());
        }
        match session {
            Some(path) => flag("--session", path.into()),
            None => command.push("--no-session".into()),
        }
        Spawn { command, cwd: self.cwd.clone(), env: self.env.clone() }
    }
}

/// Codemode, tool search and MCP servers tell the model of tools that are let through, active or not.
pub fn can_be_narrowed(ceiling: &[String]) -> bool {
    !ceiling.iter().any(|name| name == "codemode" || name == "tool_search" || name.starts_with("mcp__"))
}

/// Whether a name or pattern may stand for a server's tool, or for one of Pi's that read a server's resources.
fn may_be_mcp(tool: &str) -> bool {
    tool.contains("mcp") || tool.strip_suffix('*').is_some_and(|start| "mcp".starts_with(start))
}
