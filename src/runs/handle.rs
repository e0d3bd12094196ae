//! How anyone but its owner sees, steers and stops a run.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::record::{Pace, RunRecord, RunningCommand};
use super::reset::Reset;
use super::state::{Actor, State, Status, Stop, Waiter};
use super::stats::millis;
use crate::error::{Result, refuse};
use crate::events::Activity;
use crate::model::Thinking;
use crate::text::{Label, printable};

const MAX_WAITING_MESSAGES: usize = 16;
const NOTABLE_SILENCE: Duration = Duration::from_secs(60);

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
    is_paused_by_person: bool,
    paused_until: Option<Reset>,
    /// Since it left the queue.
    pub elapsed: Duration,
    pub activity: Activity,
    /// These three are known once the child has its task.
    pub session: Option<PathBuf>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// Why it waits, while it backs off or the person is asked.
    pub waiting_for: Option<String>,
    /// Steering that the child has been sent, and that no request has held yet.
    pub queued_messages: usize,
}

#[derive(Default)]
pub(super) struct Shared {
    pub live: LiveState,
    pub started: Option<Instant>,
    /// Steering that the child has not been sent yet.
    pub inbox: Vec<(Actor, String)>,
    pub is_inbox_closed: bool,
    /// The ids of the shell calls that the person wants ended.
    pub commands_to_end: Vec<String>,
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
                let run = workflow.describe(detail);
                let until = now.paused_until.map(|reset| format!("the provider serves again at {reset}"));
                RunRecord { pace: now.is_paused().then_some(Pace::Paused), waiter, doing: until.or(run.doing), ..run }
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
        let queued_messages = shared.live.queued_messages + shared.inbox.len();
        LiveState { elapsed, queued_messages, ..shared.live.clone() }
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

    /// Ends one shell command, and lets the child go on.
    pub fn end_command(&self, call: String) -> Result<()> {
        if !self.shared().borrow().live.activity.running.iter().any(|it| it.id == call && it.is_command()) {
            refuse!(NotFound, "That command has ended.");
        }
        self.shared().send_modify(|shared| shared.commands_to_end.push(call));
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
        self.shared().send_modify(|shared| shared.live.is_paused_by_person = true);
    }

    pub fn unpause(&self) {
        self.shared().send_modify(|shared| (shared.live.is_paused_by_person, shared.live.paused_until) = (false, None));
    }

    /// A pause that [`Self::go_on_after_resets`] ends.
    pub fn pause_until(&self, reset: Reset) {
        self.shared().send_modify(|shared| shared.live.paused_until = shared.live.paused_until.max(Some(reset)));
    }

    pub async fn go_on_after_resets(&self) -> Infallible {
        loop {
            self.until(|now| now.paused_until.is_some()).await;
            let Some(reset) = self.live_state().paused_until else { continue };
            tokio::select! {
                () = self.until(|now| now.paused_until != Some(reset)) => {}
                () = reset.passed() => self.shared().send_modify(|shared| shared.live.paused_until = None),
            }
        }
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
    pub fn is_paused(&self) -> bool {
        self.is_paused_by_person || self.paused_until.is_some()
    }

    /// The start of the child's newest text.
    pub fn head(&self) -> String {
        // The head is cut at a byte count, perhaps inside a character.
        printable(self.activity.head.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    fn into_record(self) -> RunRecord {
        let Self { state, activity, .. } = self;
        let is_running = state.status() == Status::Running;
        let (cost, tool) = (activity.cost(), activity.tool.filter(|_| is_running));
        let is_retrying = is_running && (state == State::BackingOff || activity.retry.is_some());
        let wait = self.waiting_for.or(activity.retry).filter(|_| is_running);
        let running = || activity.running.iter().filter(|_| is_running);
        let quietest = running()
            .filter(|call| call.silent_since.elapsed() >= NOTABLE_SILENCE)
            .min_by_key(|call| call.silent_since);
        let silence =
            quietest.map(|call| format!("silent for {}m: {}", call.silent_since.elapsed().as_secs() / 60, call.step()));
        let command = running().filter(|call| call.is_command()).min_by_key(|call| call.silent_since);
        let thought = if activity.draft.is_empty() { "thinking" } else { "writing" };
        let step = tool.as_ref().and(activity.step).or_else(|| (state == State::Working).then(|| thought.to_owned()));
        RunRecord {
            status: state.status(),
            pace: match state {
                State::Queued => Some(Pace::Queued),
                State::Starting => Some(Pace::Starting),
                _ if is_retrying => Some(Pace::Retrying),
                State::WrappingUp => Some(Pace::WrappingUp),
                _ if silence.is_some() && wait.is_none() => Some(Pace::Silent),
                _ => None,
            },
            elapsed_ms: self.elapsed.as_millis() as u64,
            tool_calls: activity.tool_calls,
            tokens: activity.usage.total_tokens,
            cost,
            tool,
            doing: wait.or(silence).or(step),
            command: command.map(|call| RunningCommand {
                call: call.id.clone(),
                line: call.subject.clone(),
                output: printable(&call.output),
            }),
            queued_messages: if is_running { self.queued_messages } else { 0 },
            model: self.model,
            thinking: self.thinking,
            path: self.session,
            ..RunRecord::default()
        }
    }
}
