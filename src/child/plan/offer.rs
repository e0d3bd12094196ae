//! What a caller may choose from: the answer of `subagent_models`.

use std::cmp::Reverse;

use serde::Serialize;

use super::Planner;
use crate::budget::prefix;
use crate::model::{Model, Thinking};
use crate::settings::agents::{Agent, Agents, described_within};
use crate::settings::policy::Policy;
use crate::text::one_line;

const PROBLEM_BYTES: usize = 400;
const NAME_BYTES: usize = 200;
/// About 1,500 names.
const ALL_NAMES_BYTES: usize = 32 * 1024;
/// Room for the line that counts what did not fit.
const REST_LINE_BYTES: usize = 24;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// Where the policy is set. `None` when any model is allowed.
    policy: Option<String>,
    default_model: Option<String>,
    default_thinking: Option<Thinking>,
    models: Vec<OfferedModel>,
    agents: Vec<OfferedAgent>,
    problems: Vec<String>,
    #[serde(skip)]
    query: Option<String>,
}

#[derive(Debug, Serialize)]
struct OfferedModel {
    id: String,
    /// Empty when the policy lists none.
    levels: Vec<Thinking>,
    description: String,
}

#[derive(Debug, Serialize)]
struct OfferedAgent {
    name: String,
    description: String,
}

impl Offer {
    /// With a `query`, only the agents that have its words in their name or description, best match first.
    pub async fn load(planner: &Planner<'_>, query: Option<&str>) -> Self {
        Self::of(planner, &Agents::gather(planner.agent_dir, planner.config, planner.parent).await, query)
    }

    fn of(planner: &Planner<'_>, agents: &Agents, query: Option<&str>) -> Self {
        let query = query.map(|query| one_line(query, NAME_BYTES).to_lowercase()).filter(|query| !query.is_empty());
        let problems = planner.policy.problems(&planner.parent.catalog).into_iter().chain(agents.problems());
        let open = |model: &Model| OfferedModel {
            id: one_line(&model.name(), NAME_BYTES),
            levels: Vec::new(),
            description: String::new(),
        };
        let mut offer = Self {
            policy: None,
            default_model: None,
            default_thinking: None,
            models: planner.parent.catalog.0.iter().map(open).collect(),
            agents: matching(agents, query.as_deref().unwrap_or_default()),
            query,
            problems: problems.map(|problem| one_line(&problem, PROBLEM_BYTES)).collect(),
        };
        if let Policy::Restricted(list) = planner.policy {
            let listed = list.entries.iter().filter_map(|entry| {
                Some(OfferedModel {
                    id: entry.name(),
                    levels: entry.levels.clone().ok()?,
                    description: entry.description.clone(),
                })
            });
            (offer.policy, offer.models) = (Some(list.source.clone()), listed.collect());
            (offer.default_model, offer.default_thinking) = (list.default_model.clone(), list.default_thinking);
        }
        offer
    }

    pub fn without_agents(self) -> Self {
        Self { agents: Vec::new(), ..self }
    }

    /// The models get the room that the other parts leave, and at least half.
    pub fn render(&self, max_bytes: usize) -> String {
        let opening = match self.policy {
            None => {
                "No model policy: any model is allowed, and the default is the parent's. With credentials:".to_owned()
            }
            Some(_) => format!(
                "Default model: {}. Default thinking: {}. Allowed:",
                self.default_model.as_deref().map_or("the parent's".to_owned(), |name| one_line(name, NAME_BYTES)),
                self.default_thinking.map_or("not set".to_owned(), |level| level.to_string()),
            ),
        };
        let agents = self.agents_section(max_bytes);
        let problems = section("\nProblems:", self.problems.iter().cloned(), max_bytes / 6);
        let models = self.models.iter().map(|model| match model.levels.as_slice() {
            [] => described(&model.id, &model.description),
            levels => described(&format!("{} ({})", model.id, Thinking::list(levels)), &model.description),
        });
        let used = opening.len() + agents.len().min(max_bytes / 3) + problems.len();
        let models = section("", models, max_bytes.saturating_sub(used));
        let all_bytes = max_bytes + agents.len().saturating_sub(max_bytes / 3);
        prefix(&[opening, models, agents, problems].concat(), all_bytes).to_owned()
    }

    /// An agent whose name is not listed cannot be found, so the names may exceed `max_bytes`.
    fn agents_section(&self, max_bytes: usize) -> String {
        let lines = || self.agents.iter().map(|agent| described(&agent.name, &agent.description));
        match &self.query {
            Some(query) if self.agents.is_empty() => {
                format!("\nNo agent matches \"{query}\". Omit `query` for all names.")
            }
            Some(_) => section("\nMatching agents:", lines(), max_bytes / 2),
            None => {
                let texts: Vec<_> = self.agents.iter().map(|it| (it.name.as_str(), it.description.as_str())).collect();
                let room = (max_bytes / 3).saturating_sub(2 * REST_LINE_BYTES);
                if let Some(lines) = described_within(&texts, room, described, |line| line.len() + 1) {
                    return section("\nAgents:", lines.into_iter(), max_bytes / 3);
                }
                let names = self.agents.iter().map(|agent| agent.name.clone());
                section("\nAgents (`query` gives descriptions):", names, ALL_NAMES_BYTES)
            }
        }
    }
}

fn matching(agents: &Agents, query: &str) -> Vec<OfferedAgent> {
    let words: Vec<&str> = query.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let hits = |text: &str| {
        let text = text.to_lowercase();
        words.iter().filter(|word| text.contains(**word)).count()
    };
    let scored = agents.usable().map(|(name, agent)| (2 * hits(name) + hits(&agent.full_description), name, agent));
    let mut scored: Vec<_> = scored.filter(|(score, ..)| words.is_empty() || *score > 0).collect();
    scored.sort_by_key(|(score, ..)| Reverse(*score));
    let offered = |(_, name, agent): (_, &str, &Agent)| OfferedAgent {
        name: name.to_owned(),
        description: agent.description.clone(),
    };
    scored.into_iter().map(offered).collect()
}

fn described(name: &str, description: &str) -> String {
    if description.is_empty() { name.to_owned() } else { format!("{name}: {description}") }
}

/// The first lines that fit, and a count of the rest. Nothing, if there are no lines.
fn section(heading: &str, mut lines: impl ExactSizeIterator<Item = String>, max_bytes: usize) -> String {
    let mut text = if lines.len() == 0 { String::new() } else { heading.to_owned() };
    while let Some(line) = lines.next() {
        if text.len() + line.len() + REST_LINE_BYTES > max_bytes {
            return format!("{text}\n... {} more", lines.len() + 1);
        }
        text.extend(["\n", &line]);
    }
    text
}
