//! How anyone but its owner sees, steers and stops a run.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::record::{Pace, RunRecord};
use super::state::{Actor, State, Status, Stop, Waiter};
use super::stats::millis;
use crate::error::{Result, refuse};
use crate::events::Activity;
use crate::model::Thinking;
use crate::text::{Label, printable};

const MAX_WAITING_MESSAGES: usize = 16;

/// A workflow describes itself, since only it knows its calls.
pub trait Describe: Send + Sync {
    fn describe(&self, detail: Detail) -> RunRecord;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Summary,
    /// With a workflow's calls and its log.
    WithCalls,
}

#[derive(Clone)]
pub enum Kind {
    Child,
    Workflow(Arc<dyn Describe>),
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
pub struct LiveState {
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
    pub live: LiveState,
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
            watch::Sender::new(Shared { live: LiveState { waiter, ..LiveState::default() }, ..Shared::default() });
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

    /// Known once the child has its task.
    pub fn session(&self) -> Option<PathBuf> {
        self.shared().borrow().live.session.clone()
    }

    pub fn record(&self) -> RunRecord {
        self.record_with(Detail::Summary)
    }

    pub fn record_with(&self, detail: Detail) -> RunRecord {
        let now = self.live_state();
        let waiter = Some(now.waiter);
        match &self.0.kind {
            Kind::Workflow(workflow) => {
                RunRecord { pace: now.is_paused.then_some(Pace::Paused), waiter, ..workflow.describe(detail) }
            }
            Kind::Child => RunRecord {
                id: self.id().to_owned(),
                name: self.name().to_owned(),
                label: self.label().cloned(),
                waiter,
                parent: self.parent().map(|workflow| workflow.id().to_owned()),
                active_ms: millis(self.created()),
                ..now.into_record()
            },
        }
    }

    pub fn live_state(&self) -> LiveState {
        let shared = self.shared().borrow();
        let elapsed = shared.started.map_or(shared.live.elapsed, |started| started.elapsed());
        LiveState { elapsed, ..shared.live.clone() }
    }

    pub fn waiter(&self) -> Waiter {
        self.shared().borrow().live.waiter
    }

    pub fn set_waiter(&self, waiter: Waiter) {
        self.shared().send_modify(|shared| shared.live.waiter = waiter);
    }

    /// Refuses a message that the child could no longer get, so that none is accepted and then lost.
    pub fn steer(&self, message: String, by: Actor) -> Result<()> {
        if self.is_workflow() {
            refuse!(
                Invalid,
                "A workflow cannot be steered. Steer one of its children, as {}/<label or number>.",
                self.id()
            );
        }
        let shared = self.shared().borrow();
        if shared.is_inbox_closed {
            refuse!(
                NotFound,
                "This child takes no more messages. When it has ended, call subagent with `resume` and its session path."
            );
        }
        if shared.inbox.len() >= MAX_WAITING_MESSAGES {
            refuse!(Busy, "This child has {MAX_WAITING_MESSAGES} messages waiting. Send more once it has started.");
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
        self.shared().send_modify(|shared| shared.live.is_paused = true);
    }

    pub fn unpause(&self) {
        self.shared().send_modify(|shared| shared.live.is_paused = false);
    }

    pub async fn until(&self, mut holds: impl FnMut(&LiveState) -> bool) {
        self.until_shared(|shared| holds(&shared.live)).await;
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

impl LiveState {
    /// The start of the child's newest text.
    pub fn head(&self) -> String {
        // The head is cut at a byte count, perhaps inside a character.
        printable(self.activity.head.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    fn into_record(self) -> RunRecord {
        let Self { state, activity, .. } = self;
        let is_running = state.status() == Status::Running;
        let (cost, tool) = (activity.cost(), activity.tool.filter(|_| is_running));
        let retry = self.waiting_for.or(activity.retry).filter(|_| is_running);
        let thought = if activity.draft.is_empty() { "thinking" } else { "writing" };
        let step = tool.as_ref().and(activity.step).or_else(|| (state == State::Working).then(|| thought.to_owned()));
        RunRecord {
            status: state.status(),
            pace: match state {
                State::Queued => Some(Pace::Queued),
                State::Starting => Some(Pace::Starting),
                _ if retry.is_some() || state == State::BackingOff => Some(Pace::Retrying),
                State::WrappingUp => Some(Pace::WrappingUp),
                _ => None,
            },
            elapsed_ms: self.elapsed.as_millis() as u64,
            tool_calls: activity.tool_calls,
            tokens: activity.usage.total_tokens,
            cost,
            tool,
            doing: retry.or(step),
            model: self.model,
            thinking: self.thinking,
            path: self.session,
            ..RunRecord::default()
        }
    }
}
