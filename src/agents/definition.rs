//! One agent: what its file says, and what the config changes in it.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::grant::GIT_VIEW;
use super::keys;
use super::settings::{ExtensionTools, PromptSettings, Settings};
use crate::git::Isolation;
use crate::model::Thinking;
use crate::text::some_of;

const KEYS_IN_A_NOTE: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    /// Empty for one that is built in.
    pub path: PathBuf,
    pub name: Option<String>,
    pub aliases: Vec<String>,
    /// One short line.
    pub description: String,
    pub full_description: String,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// As written, here and in `denied_tools`: [`Agent::grant`] gives Pi's names. `None` inherits the parent's.
    pub tools: Option<Vec<String>>,
    pub denied_tools: Vec<String>,
    pub isolation: Option<Isolation>,
    pub forks_parent: bool,
    pub prompt: String,
    pub settings: Settings,
    pub is_disabled: bool,
    /// What the file asks to be run by, when that is not Pi.
    pub other_program: Option<String>,
    pub ignored_keys: Vec<String>,
    /// Clauses that say where a known key could not be honoured.
    pub caveats: Vec<String>,
}

impl Agent {
    /// Clauses that say where a child will not behave as the file is written, apart from its tools and model.
    pub fn differences(&self) -> Vec<String> {
        let keys: Vec<_> = self.ignored_keys.iter().filter(|key| !keys::is_decoration(key)).collect();
        let ignored = (!keys.is_empty()).then(|| format!("these keys are ignored: {}", some_of(keys, KEYS_IN_A_NOTE)));
        self.caveats.iter().cloned().chain(ignored).collect()
    }

    /// What a workflow's replay key holds of this agent.
    ///
    /// Stored keys hold six values. A seventh is added only where those do not give the agent's meaning.
    /// Limits are left out, as they are for a call, and so is the view of git, which the reviewer once lacked.
    pub fn identity(&self) -> Value {
        let tools = self.tools.as_ref().map(|tools| tools.iter().filter(|tool| *tool != GIT_VIEW).collect::<Vec<_>>());
        let is_isolated = self.isolation.is_some();
        let mut values = vec![
            json!(self.prompt),
            json!(self.model),
            json!(self.thinking),
            json!(tools),
            json!(self.denied_tools),
            json!(is_isolated),
        ];
        let grant = self.grant(&[]);
        let is_translated = grant.allowed != self.tools || grant.denied != self.denied_tools;
        let switches =
            [is_translated, self.settings.is_read_only, self.forks_parent, self.isolation == Some(Isolation::Snapshot)];
        let Settings { prompt, extension_tools, .. } = &self.settings;
        if switches.contains(&true)
            || *prompt != PromptSettings::default()
            || *extension_tools != ExtensionTools::Inherited
        {
            values.push(json!([switches, prompt, extension_tools]));
        }
        Value::Array(values)
    }
}
