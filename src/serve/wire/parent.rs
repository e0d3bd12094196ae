//! The parent Pi as the extension describes it. [`crate::parent`] says what each field means.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::{model, parent};

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Parent {
    session_id: String,
    mode: Mode,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    process: Option<Process>,
    trust: Trust,
    active_tools: Vec<String>,
    indirect_tools: Vec<String>,
    model: Option<Model>,
    #[cfg_attr(test, ts(type = "string | null"))]
    thinking: Option<model::Thinking>,
    catalog: Vec<Model>,
    api_keys: BTreeMap<String, String>,
    policy_settings: Option<Value>,
    free_tokens: Option<f64>,
    conversation: Option<Conversation>,
    #[serde(default)]
    key_commands: Vec<String>,
    other_extensions: Option<Vec<PathBuf>>,
}

impl From<Parent> for parent::Parent {
    fn from(wire: Parent) -> Self {
        Self {
            session_id: wire.session_id,
            mode: wire.mode.into(),
            cwd: wire.cwd,
            env: wire.env,
            process: wire.process.map(Into::into),
            trust: wire.trust.into(),
            active_tools: wire.active_tools,
            indirect_tools: wire.indirect_tools,
            model: wire.model.map(Into::into),
            thinking: wire.thinking,
            catalog: model::Catalog(wire.catalog.into_iter().map(Into::into).collect()),
            api_keys: wire.api_keys,
            policy_settings: wire.policy_settings,
            free_tokens: wire.free_tokens,
            conversation: wire.conversation.map(Into::into),
            key_commands: wire.key_commands,
            other_extensions: wire.other_extensions,
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
enum Mode {
    Tui,
    Rpc,
    Json,
    Print,
}

impl From<Mode> for parent::Mode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Tui => Self::Tui,
            Mode::Rpc => Self::Rpc,
            Mode::Json => Self::Json,
            Mode::Print => Self::Print,
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
enum Trust {
    Approved,
    Declined,
    Unasked,
}

impl From<Trust> for parent::Trust {
    fn from(trust: Trust) -> Self {
        match trust {
            Trust::Approved => Self::Approved,
            Trust::Declined => Self::Declined,
            Trust::Unasked => Self::Unasked,
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct Process {
    executable: String,
    script: String,
    start_dir: PathBuf,
    flags: Vec<Flag>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Flag {
    name: String,
    value: Option<String>,
}

impl From<Process> for parent::Process {
    fn from(Process { executable, script, start_dir, flags }: Process) -> Self {
        let flags = flags.into_iter().map(|Flag { name, value }| parent::Flag { name, value }).collect();
        Self { executable, script, start_dir, flags }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct Model {
    provider: String,
    id: String,
    context_window: Option<u64>,
    reasoning: bool,
    thinking_level_map: BTreeMap<String, Option<String>>,
}

impl From<Model> for model::Model {
    fn from(Model { provider, id, context_window, reasoning, thinking_level_map }: Model) -> Self {
        Self { provider, id, context_window, reasoning, thinking_level_map }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct Conversation {
    transcript: Transcript,
    is_saved: bool,
    leaf: Option<String>,
    tokens: Option<f64>,
    system_prompt: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
enum Transcript {
    File(PathBuf),
    Lines(String),
}

impl From<Conversation> for parent::Conversation {
    fn from(Conversation { transcript, is_saved, leaf, tokens, system_prompt }: Conversation) -> Self {
        let transcript = match transcript {
            Transcript::File(path) => parent::Transcript::File(path),
            Transcript::Lines(lines) => parent::Transcript::Lines(lines.into()),
        };
        Self { transcript, is_saved, leaf, tokens, system_prompt }
    }
}
