//! What another extension asks over `pi.events`, in the form that `@tintinweb/pi-subagents` has given to it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::invocation::{Caller, arguments};
use super::lifecycle::Starter;
use super::pending::PendingRun;
use super::state::Tools;
use crate::child::plan::{NONE, PARENT};
use crate::child::{ChildRequest, Situation, Task};
use crate::error::{Result, refuse};
use crate::runs::Stop;

#[derive(Deserialize)]
struct Spawn {
    #[serde(rename = "type")]
    agent: Option<String>,
    prompt: String,
    options: Option<Options>,
}

/// That package ignores an option that it does not know, and its callers count on that.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    name: Option<String>,
    description: Option<String>,
    model: Option<ModelName>,
    thinking_level: Option<String>,
    max_turns: Option<u32>,
    inherit_context: Option<bool>,
    isolation: Option<String>,
    cwd: Option<String>,
    isolated: Option<bool>,
    structured_output: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`model` must be provider/id or one of Pi's models")]
enum ModelName {
    Whole(String),
    Parts { provider: String, id: String },
}

impl Tools {
    /// Starts a background child as the `subagent` tool would, and gives its id.
    pub async fn spawn_for_extension(self: &Arc<Self>, request: Value, caller: &Caller) -> Result<String> {
        let Spawn { agent, prompt, options } = arguments(request)?;
        let options = options.unwrap_or_default();
        if !caller.parent.active_tools.iter().chain(&caller.parent.indirect_tools).any(|tool| tool == "subagent") {
            refuse!(Denied, "This Pi may not delegate, since its subagent tool is turned off.");
        }
        if options.isolated == Some(true) {
            refuse!(Unsupported, "`isolated` is not supported. Name an agent whose file has `isolated: true`.");
        }
        if options.structured_output.is_some() {
            refuse!(Unsupported, "`structuredOutput` is not supported. Use a workflow with a `schema`.");
        }
        let request = ChildRequest {
            agent,
            label: options.name.or(options.description),
            model: options.model.map(|model| match model {
                ModelName::Whole(name) => name,
                ModelName::Parts { provider, id } => format!("{provider}/{id}"),
            }),
            thinking: options.thinking_level,
            fork: options.inherit_context.map(|inherits| if inherits { PARENT } else { NONE }.to_owned()),
            isolation: options.isolation.filter(|isolation| isolation != "off"),
            cwd: options.cwd,
            max_turns: options.max_turns,
            ..ChildRequest::default()
        };
        let situation = Arc::new(Situation::load(&self.host, caller.parent.clone()).await?);
        let child = self.plan_child(situation, Task::new(prompt, "task")?, request).await?;
        let id = child.id.clone();
        self.in_background(PendingRun::child(child), caller, Starter::Model).await.map(|_| id)
    }

    /// A workflow and its children are not announced, so they are nobody else's to stop.
    pub fn stop_for_extension(&self, id: &str) -> Result<()> {
        match self.host.runs.find_running(id) {
            Some(run) if run.parent().is_none() && !run.is_workflow() => run.stop(Stop::Cancelled),
            Some(_) => refuse!(Denied, "Agent is owned by another agent or workflow"),
            None => refuse!(NotFound, "Agent not found"),
        }
        Ok(())
    }
}
