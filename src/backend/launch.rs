//! What is fixed when a child starts. No free text goes on its command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::helper;
use super::program::{inherited_flags, pi_command};
use crate::config::Config;
use crate::error::Result;
use crate::parent::{DEPTH_VARIABLE, Parent, Trust};
use crate::policy::Choice;
use crate::store::AgentDir;
use crate::tree::Spawn;

/// Pi keeps every MCP tool unless an entry of `--tools` has the MCP prefix. This one names no tool.
const NO_OTHER_MCP_TOOLS: &str = "mcp__";

/// Not `Debug`, so that its environment cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Launch {
    /// Pi, and the flags that nothing can change later.
    command: Vec<OsString>,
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
        // First, so that it unwraps the task before any other extension sees it.
        command.extend(["-e".into(), helper::install(agent_dir)?.into()]);
        command.extend(inherited_flags(parent)?);
        command.extend(trust_flag(parent, cwd).map(OsString::from));
        command.extend(config.offline_children.then(|| "--offline".into()));

        let mut env = parent.env.clone();
        env.insert(DEPTH_VARIABLE.to_owned(), parent.depth().saturating_add(1).to_string());
        // The parent's value may be relative to a folder that is not the child's.
        env.insert(AgentDir::VARIABLE.to_owned(), agent_dir.path().to_string_lossy().into_owned());
        Ok(Self { command, cwd: cwd.to_owned(), env, tools: Vec::new(), choice: Choice::default() })
    }

    /// Whether a child started this way can be made to send the provider what one started as `wanted` would.
    pub fn can_serve(&self, wanted: &Self) -> bool {
        let has_the_tools = self.tools == wanted.tools
            || can_be_narrowed(&self.tools) && wanted.tools.iter().all(|name| self.tools.contains(name));
        // Only a start resolves a pattern or a default level.
        let can_have_the_model =
            self.choice == wanted.choice || wanted.choice.is_exact && wanted.choice.thinking.is_some();
        has_the_tools
            && can_have_the_model
            && (&self.command, &self.cwd, &self.env) == (&wanted.command, &wanted.cwd, &wanted.env)
    }

    pub(super) fn spawn(&self, protocol: Protocol, session: Option<&Path>) -> Spawn {
        let mut command = self.command.clone();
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

/// With no flag, a child goes by the decision that Pi has saved for its folder.
fn trust_flag(parent: &Parent, cwd: &Path) -> Option<&'static str> {
    let is_same_folder =
        || matches!([cwd, &parent.cwd].map(dunce::canonicalize), [Ok(own), Ok(parents)] if own == parents);
    match parent.trust {
        Trust::Approved if is_same_folder() => Some("--approve"),
        Trust::Declined => Some("--no-approve"),
        Trust::Approved | Trust::Unasked | Trust::Unknown => None,
    }
}
