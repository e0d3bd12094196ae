//! The state of a run in progress, shared by its calls and whoever watches it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::handoff::LAYER_ADVICE;
use super::options::Given;
use super::record::{Agent, Record, now};
use super::results::Stored;
use super::view::{Live, WorkflowDetail, WorkflowView};
use crate::error::{Result, refuse};
use crate::runs::Handle;
use crate::store;
use crate::text::{Label, one_line};

/// Of the reason that a handoff gives for a failed input.
const REASON_BYTES: usize = 300;

pub struct Ledger {
    pub record: Record,
    /// By agent id.
    running: HashMap<usize, Handle>,
    /// By ref: the agent's id and its files.
    results: HashMap<String, (usize, Stored)>,
}

/// One of a call's inputs: a stored result, or the reason why there is none.
pub struct Upstream {
    pub id: Option<usize>,
    pub label: Label,
    pub result: Result<Stored, String>,
}

impl Ledger {
    fn agent(&mut self, id: usize) -> &mut Agent {
        &mut self.record.agents[id - 1]
    }

    pub fn start(&mut self, agent: &mut Agent, watch: Handle) {
        agent.started_at = Some(now());
        self.update(agent);
        self.running.insert(agent.id, watch);
    }

    pub fn update(&mut self, agent: &Agent) {
        self.agent(agent.id).clone_from(agent);
    }

    /// Returns the ref of the result, if there is one.
    pub fn settle(&mut self, agent: Agent, stored: Option<Stored>) -> Option<String> {
        let id = agent.id;
        self.running.remove(&id);
        self.record.usage += agent.usage;
        *self.agent(id) = agent;
        let reference = format!("ref_{}", store::new_id());
        self.results.insert(reference.clone(), (id, stored?));
        Some(reference)
    }

    /// Counts what running children have spent so far.
    pub fn cost(&self) -> f64 {
        self.record.usage.cost.total
            + self.running.values().map(|watch| watch.snapshot().activity.usage.cost.total).sum::<f64>()
    }

    pub fn resolve(&mut self, inputs: Vec<Given>) -> Result<Vec<Upstream>> {
        let mut resolved: Vec<Upstream> = Vec::with_capacity(inputs.len());
        for (index, input) in inputs.into_iter().enumerate() {
            let upstream = match input {
                Given::Failed { id, label, error } => Upstream {
                    id: id.filter(|id| (1..=self.record.agents.len()).contains(id)),
                    label: label.unwrap_or_else(|| "dropped".to_owned()).into(),
                    result: Err(one_line(&error, REASON_BYTES)),
                },
                Given::Ref(reference) => {
                    let Some((id, stored)) = self.results.get(&reference).cloned() else {
                        refuse!(
                            "Input {index} is not a ref of this run. Give results of agent(), or their `ref`, and not \
                             their text. {LAYER_ADVICE}"
                        );
                    };
                    Upstream { id: Some(id), label: self.agent(id).label.clone(), result: Ok(stored) }
                }
            };
            if upstream.id.is_some() && resolved.iter().any(|earlier| earlier.id == upstream.id) {
                refuse!("Input {index} ({}) is a duplicate. Give each result once. {LAYER_ADVICE}", upstream.label);
            }
            resolved.push(upstream);
        }
        Ok(resolved)
    }

    fn live(&self) -> Live {
        self.running.iter().map(|(&id, watch)| (id, (watch.snapshot().activity, watch.snapshot().session))).collect()
    }
}

/// A handle on the ledger.
#[derive(Clone)]
pub struct Monitor {
    dir: Arc<PathBuf>,
    ledger: Arc<Mutex<Ledger>>,
}

impl Monitor {
    pub(super) fn new(dir: PathBuf, record: Record) -> Self {
        let ledger = Ledger { record, running: HashMap::new(), results: HashMap::new() };
        Self { dir: Arc::new(dir), ledger: Arc::new(Mutex::new(ledger)) }
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn view(&self) -> WorkflowView {
        let ledger = self.ledger();
        WorkflowView::new(&self.dir, &ledger.record, &ledger.live())
    }

    pub fn record(&self) -> Record {
        self.ledger().record.clone()
    }

    /// Unlike [`super::detail`], this has the calls that are queued or running too.
    pub fn detail(&self) -> WorkflowDetail {
        let ledger = self.ledger();
        WorkflowDetail::new(&self.dir, &ledger.record, &ledger.live())
    }
}
