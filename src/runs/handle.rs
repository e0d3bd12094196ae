//! How anyone but its owner sees, steers and stops a run.

use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::state::{Actor, State, Status, Stop};
use super::stats::Stats;
use crate::error::{Result, refuse};
use crate::events::Activity;
use crate::model::Thinking;
use crate::text::{Label, printable};

const MAX_WAITING_MESSAGES: usize = 16;

#[derive(Clone)]
pub enum Kind {
    Child,
    /// With whatever the workflow offers those who watch it. [`Handle::detail`] gives it back.
    Workflow(Arc<dyn Any + Send + Sync>),
}

/// Who waits for a run. It can change while the run goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Waiter {
    /// A tool call, a command line or a workflow's script.
    #[default]
    Foreground,
    /// The parent session, for as long as its Pi lives.
    Background,
    /// The parent session, even after its Pi has gone.
    Kept,
}

pub struct NewRun {
    pub id: String,
    pub kind: Kind,
    pub label: Option<Label>,
    /// What a person sees it called: the label, or else the start of the task.
    pub name: String,
    /// The workflow that it is a child of.
    pub parent: Option<Handle>,
    pub waiter: Waiter,
}

/// A run at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub state: State,
    pub waiter: Waiter,
    pub is_paused: bool,
    /// Since it left the queue.
    pub elapsed: Duration,
    pub activity: Activity,
    /// These three are known once the child has its task.
    pub session: Option<PathBuf>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// Why it waits, while it backs off.
    pub waiting_for: Option<String>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub snapshot: Snapshot,
    pub started: Option<Instant>,
    /// Steering that the child has not been sent yet.
    pub inbox: Vec<(Actor, String)>,
    pub is_inbox_closed: bool,
    pub is_released: bool,
}

struct Inner {
    id: String,
    kind: Kind,
    label: Option<Label>,
    name: String,
    parent: Option<Handle>,
    created: SystemTime,
    /// Set before `cancel` is cancelled, unless the parent's token cancels it.
    stop: OnceLock<Stop>,
    cancel: CancellationToken,
    shared: watch::Sender<Shared>,
}

#[derive(Clone)]
pub struct Handle(Arc<Inner>);

impl Handle {
    pub(super) fn new(NewRun { id, kind, label, name, parent, waiter }: NewRun) -> Self {
        let cancel = parent.as_ref().map_or_else(CancellationToken::new, |parent| parent.0.cancel.child_token());
        let shared =
            watch::Sender::new(Shared { snapshot: Snapshot { waiter, ..Snapshot::default() }, ..Shared::default() });
        let created = SystemTime::now();
        Self(Arc::new(Inner { id, kind, label, name, parent, created, stop: OnceLock::new(), cancel, shared }))
    }

    pub(super) fn shared(&self) -> &watch::Sender<Shared> {
        &self.0.shared
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn label(&self) -> Option<&Label> {
        self.0.label.as_ref()
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn parent(&self) -> Option<&Self> {
        self.0.parent.as_ref()
    }

    pub fn created(&self) -> SystemTime {
        self.0.created
    }

    pub fn is_workflow(&self) -> bool {
        matches!(self.0.kind, Kind::Workflow(_))
    }

    /// `None` for a child.
    pub fn detail<T: Any>(&self) -> Option<&T> {
        match &self.0.kind {
            Kind::Child => None,
            Kind::Workflow(detail) => detail.downcast_ref(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let shared = self.shared().borrow();
        let elapsed = shared.started.map_or(shared.snapshot.elapsed, |started| started.elapsed());
        Snapshot { elapsed, ..shared.snapshot.clone() }
    }

    pub fn waiter(&self) -> Waiter {
        self.shared().borrow().snapshot.waiter
    }

    pub fn set_waiter(&self, waiter: Waiter) {
        self.shared().send_modify(|shared| shared.snapshot.waiter = waiter);
    }

    /// Refuses a message that the child could no longer get, so that none is accepted and then lost.
    pub fn steer(&self, message: String, by: Actor) -> Result<()> {
        if self.is_workflow() {
            refuse!("A workflow cannot be steered. Steer one of its children, as {}/<label or number>.", self.id());
        }
        let shared = self.shared().borrow();
        if shared.is_inbox_closed {
            refuse!(
                "This child takes no more messages. When it has ended, call subagent with `resume` and its session path."
            );
        }
        if shared.inbox.len() >= MAX_WAITING_MESSAGES {
            refuse!("This child has {MAX_WAITING_MESSAGES} messages waiting. Send more once it has started.");
        }
        drop(shared);
        self.shared().send_modify(|shared| shared.inbox.push((by, message)));
        Ok(())
    }

    /// The first cause is the one that counts. A workflow's children stop with it.
    pub fn stop(&self, cause: Stop) {
        if !self.0.cancel.is_cancelled() {
            let _ = self.0.stop.set(cause);
            self.0.cancel.cancel();
        }
    }

    /// Stops the run because its host or its Pi is ending.
    pub fn interrupt(&self) {
        // A child that a call waits for ends as that call does. Only what is to be picked up later is interrupted.
        let is_part_of_a_call = self.waiter() == Waiter::Foreground && !self.is_workflow();
        self.stop(if is_part_of_a_call { Stop::Cancelled } else { Stop::Shutdown });
    }

    /// Runs `work`, and stops this run if `cancel` is cancelled meanwhile.
    pub async fn stopping_on<T>(&self, cancel: &CancellationToken, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        match cancel.run_until_cancelled(&mut work).await {
            Some(result) => result,
            None => {
                self.stop(Stop::Cancelled);
                work.await
            }
        }
    }

    /// Cancelled by [`Self::stop`]. For work that needs to know no more than that.
    pub fn cancel_token(&self) -> CancellationToken {
        self.0.cancel.child_token()
    }

    pub fn stop_cause(&self) -> Option<Stop> {
        self.0.cancel.is_cancelled().then(|| self.0.stop.get().copied().unwrap_or(Stop::Parent))
    }

    /// Waits until someone asks the run to stop.
    pub async fn stop_requested(&self) -> Stop {
        self.0.cancel.cancelled().await;
        self.stop_cause().unwrap_or(Stop::Parent)
    }

    /// No further child of this workflow starts. Those that are running go on.
    pub fn pause(&self) {
        self.shared().send_modify(|shared| shared.snapshot.is_paused = true);
    }

    pub fn unpause(&self) {
        self.shared().send_modify(|shared| shared.snapshot.is_paused = false);
    }

    pub async fn until(&self, mut holds: impl FnMut(&Snapshot) -> bool) {
        self.until_shared(|shared| holds(&shared.snapshot)).await;
    }

    /// Waits until the run has ended and its owner has put the result away.
    pub async fn ended(&self) {
        self.until_shared(|shared| shared.is_released).await;
    }

    pub(super) async fn until_shared(&self, holds: impl FnMut(&Shared) -> bool) {
        // It fails only when the sender is gone, and `self` holds that.
        let _ = self.shared().subscribe().wait_for(holds).await;
    }
}

impl Snapshot {
    /// The start of the child's newest text.
    pub fn head(&self) -> String {
        // The head is cut at a byte count, perhaps inside a character.
        printable(self.activity.head.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    pub fn stats(&self) -> Stats {
        let status = self.state.status();
        let while_running = |text: Option<&String>| text.filter(|_| status == Status::Running).cloned();
        Stats {
            status,
            queued: (self.state == State::Queued).then_some(true),
            model: self.model.clone(),
            thinking: self.thinking,
            elapsed_ms: self.elapsed.as_millis() as u64,
            tool_calls: self.activity.tool_calls,
            tokens: self.activity.usage.total_tokens,
            cost: self.activity.cost(),
            tool: while_running(self.activity.tool.as_ref()),
            retry: while_running(self.waiting_for.as_ref().or(self.activity.retry.as_ref())),
            truncated: None,
        }
    }
}
