//! What the calls of one parent session share, and what each of them brings.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::kept::{Connection, Listener};
use crate::catalogue::Catalogue;
use crate::catalogue::names::{KnownRun, Scope, Target};
use crate::child::{Batch, BatchMember, Host};
use crate::delivery::{Deliveries, Ledger, Seen};
use crate::error::{Result, refusal};
use crate::parent::Parent;
use crate::runs::{Handle, Waiter};
use crate::settings::agents::RENAMED_WORKFLOW;
use crate::store::blocking;
use crate::text::one_line;

/// The tools whose results are receipts.
const SHARING_TOOLS: [&str; 4] = ["subagent", "subagent_control", "workflow", RENAMED_WORKFLOW];
const CAUSE_BYTES: usize = 400;

pub struct Tools {
    pub host: Arc<Host>,
    pub session_id: String,
    /// `None` when the session's id cannot name a folder.
    ledger: Option<Ledger>,
    pub(super) listener: Listener,
    /// How many background runs have ended so far.
    pub(super) endings: watch::Sender<u64>,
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

/// The parent at the time of one request.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub parent: Parent,
    pub seen: Seen,
    /// The session's latest entry, which only the current branch has.
    pub entry: Option<String>,
    /// Whether the session has a file, and so can be opened again.
    pub is_saved: bool,
}

/// One call of a tool.
#[derive(Default)]
pub struct Invocation {
    pub caller: Caller,
    /// The tools that the same message calls, this one included. `None` for a call from a script.
    pub siblings: Option<Vec<String>>,
    pub cancel: CancellationToken,
    /// Cancelled once the parent has been sent a message, which its model gets only after this call.
    pub spoken_to: CancellationToken,
    /// The run that the call is waiting for, once there is one.
    pub awaited: watch::Sender<Option<Handle>>,
}

impl Invocation {
    /// For the steps before anything has started, which may wait for a slow git or disk.
    pub(super) async fn unless_cancelled<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = || Err(refusal!(Cancelled, "The call was cancelled before anything had started."));
        self.cancel.run_until_cancelled(step).await.unwrap_or_else(cancelled)
    }
}

impl Tools {
    /// While a run is kept, whoever connects to this host is sent to `connections`.
    pub fn new(host: Arc<Host>, session_id: String, connections: mpsc::Sender<Connection>) -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::of(&host.agent_dir, &session_id).ok(),
            listener: Listener::new(host.agent_dir.clone(), session_id.clone(), connections),
            host,
            session_id,
            endings: watch::Sender::default(),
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
        self.host.children.release_unused();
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

/// A parameter that we do not know is refused: the model meant something by it.
pub(super) fn arguments<T: DeserializeOwned>(args: Value) -> Result<T> {
    serde_json::from_value(args)
        .map_err(|error| refusal!(Invalid, "Correct the parameters: {}.", one_line(&error.to_string(), CAUSE_BYTES)))
}

/// Models fill optional fields with blanks.
pub(super) fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}
