//! When two definitions count as the same agent, so that a workflow may replay a call instead of paying for it.

use serde_json::{Value, json};

use super::definition::Agent;
use super::grant::GIT_VIEW;
use super::settings::{AgentSettings, ExtensionTools, PromptSettings};
use crate::worktree::Isolation;

impl Agent {
    /// What a workflow's replay key holds of this agent.
    ///
    /// Stored keys hold six values. A seventh is added only where those do not give the agent's meaning.
    /// Limits are left out, as they are for a call, and so is the view of git, which the reviewer once lacked.
    pub fn identity(&self) -> Value {
        let tools = self.tools.as_ref().map(|tools| tools.iter().filter(|tool| *tool != GIT_VIEW).collect::<Vec<_>>());
        let is_isolated = self.isolation.is_some();
        let mut values = vec![
            json!(self.prompt),
            json!(self.models.first().filter(|model| *model != "inherit")),
            json!(self.thinking),
            json!(tools),
            json!(self.denied_tools),
            json!(is_isolated),
        ];
        let grant = self.grant(&[]);
        let is_translated = grant.allowed != self.tools || grant.denied != self.denied_tools;
        let switches =
            [is_translated, self.settings.is_read_only, self.forks_parent, self.isolation == Some(Isolation::Snapshot)];
        let AgentSettings { prompt, extension_tools, .. } = &self.settings;
        if switches.contains(&true)
            || *prompt != PromptSettings::default()
            || *extension_tools != ExtensionTools::Inherited
        {
            values.push(json!([switches, prompt, extension_tools]));
        }
        Value::Array(values)
    }
}
