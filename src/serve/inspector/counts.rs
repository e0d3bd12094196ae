//! The counts of a workflow: its calls by phase, and what its children saw of their inputs.

use serde::Serialize;

use crate::workflow::{AgentView, PhaseView};

/// How many of the results that a child was given it saw whole, in part or not at all.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Inputs {
    included: usize,
    partial: usize,
    omitted: usize,
    failed: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    title: String,
    queued: usize,
    running: usize,
    ok: usize,
    failed: usize,
    stopped: usize,
    tool: Option<String>,
    tokens: u64,
    cost: f64,
    elapsed_ms: u64,
}

impl Inputs {
    pub fn of<'a>(calls: impl IntoIterator<Item = &'a AgentView>) -> Self {
        calls.into_iter().filter_map(|call| call.handoff).fold(Self::default(), |sum, handoff| Self {
            included: sum.included + handoff.included,
            partial: sum.partial + handoff.partial,
            omitted: sum.omitted + handoff.omitted,
            failed: sum.failed + handoff.failed,
        })
    }
}

impl From<&PhaseView> for Phase {
    fn from(phase: &PhaseView) -> Self {
        let PhaseView { title, queued, running, ok, failed, stopped, tool, tokens, cost, elapsed_ms } = phase.clone();
        Self { title, queued, running, ok, failed, stopped, tool, tokens, cost, elapsed_ms }
    }
}
