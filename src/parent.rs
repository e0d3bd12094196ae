//! What only the parent Pi knows, as its extension saw it at the time of one call.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::budget::tokens_to_bytes;
use crate::error::{FileContext, Result};
use crate::model::{Catalog, Model, Thinking};
use crate::store::{AgentDir, read_edited_json};

/// How many delegations lie between a process and the person's own Pi.
pub const DEPTH_VARIABLE: &str = "PI_SUBAGENT_DEPTH";
/// Names the trusted project of a child that works in a subfolder or a worktree of it.
pub const PROJECT_FLAG: &str = "subagent-project";
/// What Pi gives a session whose settings do not say otherwise.
const DEFAULT_TOOLS: [&str; 4] = ["read", "bash", "edit", "write"];

/// Not `Debug`, so that its keys and environment cannot reach a log.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Parent {
    pub session_id: String,
    /// It may not have been written yet.
    pub session_file: Option<PathBuf>,
    /// Whether its model is asking, and not a person or a program.
    #[serde(default)]
    pub is_tool_call: bool,
    pub mode: Mode,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub process: Option<ParentProgram>,
    pub trust: Trust,
    pub active_tools: Vec<String>,
    /// Tools that the model reaches through codemode or tool search. A name may end in `*`.
    pub indirect_tools: Vec<String>,
    pub model: Option<Model>,
    pub thinking: Option<Thinking>,
    pub catalog: Catalog,
    /// By provider: keys from `--api-key`, which exist only in the parent's memory.
    pub api_keys: BTreeMap<String, String>,
    /// `subagent` in the settings that Pi has loaded.
    pub policy_settings: Option<Value>,
    pub free_tokens: Option<f64>,
    /// `None` on the command line.
    pub conversation: Option<ParentConversation>,
    /// The providers whose key comes from a `!command`.
    #[serde(default)]
    pub key_commands: Vec<String>,
}

/// What a fork continues from.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ParentConversation {
    pub transcript: TranscriptSource,
    /// False under `--no-session`. A session that is saved may still have no file yet.
    pub is_saved: bool,
    /// The last entry that a fork copies.
    pub leaf: Option<String>,
    pub tokens: Option<f64>,
    /// Of the last request.
    pub system_prompt: Option<String>,
}

#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum TranscriptSource {
    File(PathBuf),
    /// Of a session that has no file.
    Lines(Arc<str>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Tui,
    Rpc,
    Json,
    #[default]
    Print,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Trust {
    Approved,
    Declined,
    /// Pi asked nobody, so this must not approve files that appear later.
    Unasked,
    /// There is no parent Pi. A child goes by the decision that Pi has saved.
    #[default]
    #[serde(skip)]
    Unknown,
}

/// The program that loaded the extension, which may be Pi or may only embed it.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ParentProgram {
    pub executable: String,
    pub script: String,
    pub start_dir: PathBuf,
    /// The `extension/` of the package that it has loaded.
    pub extension_folder: Option<PathBuf>,
    /// Those that choose resources, and those that extensions registered.
    pub flags: Vec<Flag>,
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Flag {
    /// The long name, without dashes in front.
    pub name: String,
    pub value: Option<String>,
}

impl Parent {
    /// Stands in for a parent on the command line.
    pub fn standalone(agent_dir: &AgentDir) -> Result<Self> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        // Pi ignores settings that it cannot read. If they hold a policy, loading that reports it.
        let settings = read_edited_json(&agent_dir.settings()).ok().flatten().unwrap_or_default();
        Ok(Self {
            cwd: env::current_dir().during("find", Path::new("the current folder"))?,
            env: env::vars_os().filter_map(text).collect(),
            active_tools: default_tools(Vec::deserialize(&settings["defaultTools"]).ok()),
            ..Self::default()
        })
    }

    /// Windows spells the variable in any case.
    pub fn search_path(&self) -> Option<&String> {
        self.env.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).map(|(_, path)| path)
    }

    pub fn depth(&self) -> usize {
        self.env.get(DEPTH_VARIABLE).and_then(|depth| depth.parse().ok()).unwrap_or(0)
    }

    /// What is left of the context window, when Pi knows.
    pub fn free_bytes(&self) -> Option<usize> {
        self.free_tokens.map(|tokens| tokens_to_bytes(tokens as u64))
    }

    /// `.pi` in the project, if its files may be used.
    pub fn trusted_project_dir(&self) -> Option<PathBuf> {
        matches!(self.trust, Trust::Approved | Trust::Unasked).then(|| self.cwd.join(".pi"))
    }

    /// The root of the trusted project, when the parent is itself a child in a subfolder or a worktree of one.
    pub fn inherited_root(&self) -> Option<PathBuf> {
        let flag = self.process.as_ref()?.flags.iter().find(|flag| flag.name == PROJECT_FLAG)?;
        flag.value.as_ref().map(PathBuf::from)
    }

    pub fn has_ui(&self) -> bool {
        matches!(self.mode, Mode::Tui | Mode::Rpc)
    }

    /// Whether the parent is gone once it settles, so that it must wait for its background runs.
    pub fn ends_when_settled(&self) -> bool {
        !self.has_ui() || self.depth() > 0
    }
}

/// Pi's rule for `defaultTools`: plain names replace its defaults, then `+name` and `-name` apply.
fn default_tools(setting: Option<Vec<String>>) -> Vec<String> {
    let is_change = |entry: &String| entry.starts_with(['+', '-']);
    let (changes, mut tools): (Vec<String>, Vec<String>) = setting.iter().flatten().cloned().partition(is_change);
    if tools.is_empty() && (setting.is_none() || !changes.is_empty()) {
        tools = DEFAULT_TOOLS.map(String::from).into();
    }
    for change in changes {
        let (sign, name) = change.split_at(1);
        tools.retain(|tool| tool != name);
        tools.extend((sign == "+").then(|| name.to_owned()));
    }
    tools
}
