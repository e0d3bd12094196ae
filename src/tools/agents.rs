//! The agents as a person wants to see them: what each runs on, what it may use, and where it is written.

use serde_json::{Value, json};

use crate::parent::Parent;
use crate::settings::agents::{Agent, Agents};

struct Facts {
    model: String,
    tools: String,
    file: String,
}

impl Facts {
    fn of(agent: &Agent, parent: &Parent) -> Self {
        let or = |text: String, otherwise: &str| if text.is_empty() { otherwise.to_owned() } else { text };
        let grant = agent.grant(&[&parent.active_tools[..], &parent.indirect_tools[..]].concat());
        let mut tools = grant.allowed.map_or_else(|| "yours".to_owned(), |names| or(names.join(", "), "none"));
        if !grant.denied.is_empty() {
            tools += &format!(", without {}", grant.denied.join(", "));
        }
        tools.extend(agent.settings.is_read_only.then_some(", read-only"));
        Self {
            model: or(agent.models.join(", then "), "yours"),
            tools,
            file: or(agent.path.display().to_string(), "built in"),
        }
    }
}

pub fn as_text(agents: &Agents, parent: &Parent) -> String {
    let describe = |(name, agent): (&str, &Agent)| {
        let Facts { model, tools, file } = Facts::of(agent, parent);
        format!("{name}: {}\n  model: {model}\n  tools: {tools}\n  file: {file}", agent.description)
    };
    agents.usable().map(describe).collect::<Vec<_>>().join("\n")
}

/// Adds the same to the entries of `models --json`.
pub fn add_to_json(entries: &mut Value, agents: &Agents, parent: &Parent) {
    for (entry, (_, agent)) in entries.as_array_mut().into_iter().flatten().zip(agents.usable()) {
        let Facts { model, tools, file } = Facts::of(agent, parent);
        (entry["model"], entry["tools"], entry["file"]) = (json!(model), json!(tools), json!(file));
    }
}
