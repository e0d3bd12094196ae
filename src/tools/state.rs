//! What the calls of one parent session share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{mpsc, watch};

use super::invocation::{Caller, Invocation};
use super::kept::{Connection, Listener};
use crate::catalogue::Catalogue;
use crate::catalogue::names::{KnownRun, Scope, Target};
use crate::child::{Batch, BatchMember, Host};
use crate::delivery::{Deliveries, Ledger};
use crate::error::Result;
use crate::runs::{Handle, Waiter};
use crate::settings::agents::RENAMED_WORKFLOW;
use crate::store::blocking;

/// The tools whose results are receipts.
const SHARING_TOOLS: [&str; 4] = ["subagent", "subagent_control", "workflow", RENAMED_WORKFLOW];

pub struct Tools {
    pub host: Arc<Host>,
    pub session_id: String,
    /// `None` when the session's id cannot name a folder.
    ledger: Option<Ledger>,
    pub(super) listener: Listener,
    /// How many background runs have ended so far.
    pub(super) ended_runs: watch::Sender<u64>,
    /// Sibling calls are planned side by side. This fair lock then lets them queue in the order of the message.
    pub(super) call_order: tokio::sync::Mutex<()>,
    /// The same for actions on worktrees, so that a `discard` cannot overtake the `apply` before it.
    pub(super) worktree_order: tokio::sync::Mutex<()>,
    state: Mutex<ToolsState>,
}

#[derive(Default)]
pub(super) struct ToolsState {
    /// The budget of the calls of the parent's current message.
    batch: Option<Batch>,
    /// Runs whose usage a reply has carried. Two calls of one message may collect the same run.
    pub counted: HashSet<String>,
    /// What the person has done that the parent's model has yet to be told.
    pub remarks: Vec<String>,
}

impl Tools {
    /// While a run is kept, whoever connects to this host is sent to `connections`.
    pub fn new(host: Arc<Host>, session_id: String, connections: mpsc::Sender<Connection>) -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::of(&host.agent_dir, &session_id).ok(),
            listener: Listener::new(host.agent_dir.clone(), session_id.clone(), connections),
            host,
            session_id,
            ended_runs: watch::Sender::default(),
            call_order: tokio::sync::Mutex::default(),
            worktree_order: tokio::sync::Mutex::default(),
            state: Mutex::default(),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ToolsState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ledger(&self) -> Result<Ledger> {
        self.ledger.clone().map_or_else(|| Ledger::of(&self.host.agent_dir, &self.session_id), Ok)
    }

    pub(super) async fn deliveries(&self, caller: &Caller) -> Result<Deliveries> {
        Ok(Deliveries::load(&self.host.agent_dir, self.ledger()?, caller.parent.clone(), caller.seen.clone()).await)
    }

    /// Call it before any wait, or a quick sibling may settle its share without this one. A call from a script has none.
    pub(super) fn join_batch(&self, invocation: &Invocation) -> BatchMember {
        let parent = &invocation.caller.parent;
        let Some(siblings) = &invocation.siblings else { return Batch::new(1, parent).join() };
        let size = siblings.iter().filter(|tool| SHARING_TOOLS.contains(&tool.as_str())).count();
        self.state().batch.get_or_insert_with(|| Batch::new(size, parent)).join()
    }

    pub fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut self.state().remarks)
    }

    /// The calls of the parent's message are over.
    pub fn end_turn(&self) {
        self.state().batch = None;
        self.host.sessions.release_unused();
    }

    /// The runs that this waiter waits for, without the children of workflows.
    pub fn runs_of(&self, waiter: Waiter) -> Vec<Handle> {
        let mut runs = self.host.runs.running();
        runs.retain(|run| run.parent().is_none() && run.waiter() == waiter);
        runs
    }

    /// What `name` means in this session.
    pub(super) async fn resolve(&self, name: &str) -> Result<Target> {
        let (catalogue, ledger, name) = (self.catalogue(), self.ledger.clone(), name.to_owned());
        let scope = Scope::Session(self.session_id.clone());
        blocking(move || {
            let mut in_ledger = Vec::new();
            if let Some(ledger) = ledger {
                let delivered = ledger.delivered_ids()?.into_iter().filter_map(|id| ledger.get(&id));
                in_ledger.extend(delivered.chain(ledger.pending()?).rev().map(KnownRun::from));
            }
            catalogue.resolve(&scope, in_ledger, &name)
        })
        .await
    }

    pub fn catalogue(&self) -> Catalogue {
        Catalogue::new(&self.host.agent_dir, &self.host.runs)
    }

    pub(super) fn running(&self, target: &Target) -> Option<Handle> {
        self.host.runs.find_running(target.run.as_ref()?)
    }
}
