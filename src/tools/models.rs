//! The `subagent_models` tool, and what the user's files change in the tools' declarations.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::invocation::{Invocation, arguments, given};
use super::reply::ToolReply;
use super::state::Tools;
use crate::child::Situation;
use crate::child::offer::Offer;
use crate::error::Result;
use crate::parent::Parent;
use crate::settings::agents::Agents;
use crate::settings::config::Config;
use crate::store::{AgentDir, blocking};
use crate::workflow::saved;

/// Saved workflows take at most this part of the reply.
const WORKFLOW_SHARE: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    query: Option<String>,
}

#[derive(serde::Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Declarations {
    /// The description of the `agent` parameter.
    pub agents: String,
    pub allows_workflows: bool,
}

impl Declarations {
    /// Blocks. With a broken config the tools stay, so that a call can explain.
    pub fn load(agent_dir: &AgentDir, parent: &Parent) -> Self {
        let config = Config::load(agent_dir).unwrap_or_default();
        Self { agents: Agents::load(agent_dir, &config, parent).declaration(), allows_workflows: config.workflows }
    }
}

impl Tools {
    pub async fn models(&self, args: Value, invocation: &Invocation) -> Result<ToolReply> {
        let situation = Arc::new(Situation::load(&self.host, invocation.caller.parent.clone()).await?);
        let query = given(arguments::<Args>(args)?.query);
        let offer = Offer::load(&situation.planner(), query.as_deref()).await;
        let max_bytes = situation.config.result_bytes;
        let workflows =
            blocking(move || saved_workflows(&situation, query.as_deref(), max_bytes / WORKFLOW_SHARE)).await;
        let separator = if workflows.is_empty() { "" } else { "\n" };
        let rest = offer.render(max_bytes.saturating_sub(workflows.len() + separator.len()));
        Ok(ToolReply::text([&rest, separator, &workflows].concat()))
    }
}

fn saved_workflows(situation: &Situation, query: Option<&str>, max_bytes: usize) -> String {
    let mut all =
        if situation.config.workflows { saved::list(&situation.host.agent_dir, &situation.parent) } else { Vec::new() };
    if let Some(query) = query.map(str::to_lowercase) {
        all.retain(|saved| {
            let text = format!("{} {}", saved.name, saved.description).to_lowercase();
            query.split_whitespace().any(|word| text.contains(word))
        });
    }
    saved::listing(&all, max_bytes)
}
