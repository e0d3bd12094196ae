//! Processes that wait for a child of their own: started early, kept after a delegation, or left by a workflow's call.
//!
//! They differ only in who may take them. A task holds each one, reads all that it prints, and ends it when nobody
//! has come for it in time. Whoever takes one switches it to the new session, which reads the prompt files afresh.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::helper;
use super::launch::Launch;
use super::process::{IDLE_LIFETIME, PiProcess};
use super::session::Closing;
use super::start::Responder;
use crate::store::new_id;

/// Other extensions' state lives as long as the process, and so does whatever they leak.
const MAX_CALLS: u32 = 64;
const MAX_MEMORY_BYTES: u64 = 400 * 1024 * 1024;
/// A workflow's next call usually comes within this, and saves the process a switch to an empty session.
const NEXT_CALL_PATIENCE: Duration = Duration::from_millis(200);
/// A parent that exits as soon as it has its result should not start a Pi on its way out.
const KEEPING_DELAY: Duration = Duration::from_millis(300);
/// An extension may hold up a switch, while a resume waits for the session.
const LEAVING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
enum Purpose {
    /// For a call that the parent's model has begun to write.
    Announced,
    /// For the parent's next delegation, whenever that may be.
    Kept,
    /// It has served this workflow, and its extensions may remember that. So it serves no other.
    Reuse(String),
}

struct Standby {
    launch: Launch,
    purpose: Purpose,
    claim: oneshot::Sender<oneshot::Sender<Idle>>,
    /// Dropping it, and the claim with it, ends the process.
    ending: DropGuard,
}

/// A process with no task.
pub struct Idle {
    pub process: PiProcess,
    /// What it was started with.
    pub launch: Launch,
    pub calls: u32,
    /// Dropped once the process can no longer write to its last session.
    last_session: Option<DropGuard>,
}

pub struct Standbys {
    waiting: Mutex<Vec<Standby>>,
    tasks: TaskTracker,
}

impl Standbys {
    pub fn new(tasks: TaskTracker) -> Self {
        Self { waiting: Mutex::default(), tasks }
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Standby>> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|standby| !standby.claim.is_closed());
        waiting
    }

    /// Has one ready for a call that is on its way, unless `room` of them are.
    pub fn announce(&self, launch: Launch, room: usize) {
        let mut waiting = self.waiting();
        if let Some(kept) = waiting.iter_mut().find(|one| one.purpose == Purpose::Kept && one.launch.can_serve(&launch))
        {
            kept.purpose = Purpose::Announced;
        } else if waiting.iter().filter(|one| one.purpose == Purpose::Announced).count() < room {
            waiting.extend(self.start(launch, Purpose::Announced, Duration::ZERO));
        }
    }

    /// Has one ready for a later call like this one.
    pub fn keep_one(&self, launch: Launch) {
        let (launch, mut waiting) = (launch.for_any_call(), self.waiting());
        waiting.retain(|one| one.purpose != Purpose::Kept || one.launch.can_serve(&launch));
        if waiting.iter().any(|one| one.purpose == Purpose::Kept) {
            return;
        }
        match waiting.iter_mut().find(|one| one.purpose == Purpose::Announced && one.launch.can_serve(&launch)) {
            Some(unused) => unused.purpose = Purpose::Kept,
            None => waiting.extend(self.start(launch, Purpose::Kept, KEEPING_DELAY)),
        }
    }

    /// `None` for a child with MCP tools: its servers would start for nothing, and again at the switch.
    fn start(&self, launch: Launch, purpose: Purpose, delay: Duration) -> Option<Standby> {
        if launch.has_mcp_tool() {
            return None;
        }
        let launch = launch.for_any_call();
        let (standby, mut claims, cancel) = Standby::new(launch.clone(), purpose);
        self.tasks.spawn(async move {
            let early_claim = match timeout(delay, &mut claims).await {
                Ok(Err(_)) => return,
                claim => claim.ok().and_then(Result::ok),
            };
            let Ok(process) = PiProcess::start_rpc(&launch, None, &cancel).await else { return };
            let mut idle = Idle::new(process, launch, 0);
            let waited = match early_claim.map_or_else(|| claims.try_recv(), Ok) {
                Ok(claim) => Waited::Claimed(claim),
                Err(TryRecvError::Closed) => Waited::Unwanted,
                Err(TryRecvError::Empty) => {
                    // Loads the provider's client, which is most of what makes a first request slow.
                    let _ = idle.process.request(helper::rehearsal(), &cancel).await;
                    idle.wait(&mut claims, IDLE_LIFETIME).await
                }
            };
            drop(claims);
            idle.hand_over(waited).await;
        });
        Some(standby)
    }

    /// Keeps a process for its workflow's next call. Returns when it can no longer write to `session`.
    pub async fn reuse(&self, mut idle: Idle, workflow: String, session: &Path) {
        let (standby, mut claims, cancel) = Standby::new(idle.launch.clone(), Purpose::Reuse(workflow));
        self.waiting().push(standby);
        let has_left = CancellationToken::new();
        idle.last_session = Some(has_left.clone().drop_guard());
        let empty = never_written(session);
        self.tasks.spawn(async move {
            if idle.calls >= MAX_CALLS || idle.process.tree.memory_bytes().await > MAX_MEMORY_BYTES {
                drop(claims);
                return idle.hand_over(Waited::Unwanted).await;
            }
            let mut waited = idle.wait(&mut claims, NEXT_CALL_PATIENCE).await;
            if matches!(waited, Waited::TimeUp) && idle.leave_for(&empty, &cancel).await {
                waited = idle.wait(&mut claims, IDLE_LIFETIME).await;
            }
            drop(claims);
            idle.hand_over(waited).await;
        });
        has_left.cancelled().await;
    }

    /// A process in `session` that is the equal of one started for `wanted`, if there is one to be had.
    pub async fn take(
        &self,
        wanted: &Launch,
        workflow: Option<&str>,
        session: &Path,
        cancel: &CancellationToken,
    ) -> Option<Idle> {
        let Standby { claim, ending: _ending, .. } = self.remove_fit(wanted, workflow)?;
        let (sender, handed_over) = oneshot::channel();
        claim.send(sender).ok()?;
        let mut idle = cancel.run_until_cancelled(handed_over).await?.ok()?;
        let adapted = async {
            idle.process.switch_to(session, cancel).await?;
            idle.last_session = None;
            idle.process.choose(&idle.launch.choice, &wanted.choice, cancel).await
        };
        if let Err(error) = adapted.await {
            tracing::debug!(%error, "a waiting process could not be adapted");
            idle.process.end(Closing::Unused).await;
            return None;
        }
        Some(idle)
    }

    fn remove_fit(&self, wanted: &Launch, workflow: Option<&str>) -> Option<Standby> {
        let mut waiting = self.waiting();
        let is_workflows = |one: &Standby| matches!(&one.purpose, Purpose::Reuse(id) if Some(id.as_str()) == workflow);
        let is_fresh = |one: &Standby| !matches!(one.purpose, Purpose::Reuse(_));
        let fit = waiting.iter().position(|one| (is_workflows(one) || is_fresh(one)) && one.launch.can_serve(wanted));
        // An unfit one makes way for the child about to start, so that processes never outnumber a run's concurrency.
        let index = fit.or_else(|| waiting.iter().position(is_workflows))?;
        Some(waiting.remove(index)).filter(|_| fit.is_some())
    }

    /// Ends all but the one that is kept for a later delegation.
    pub fn release_unused(&self) {
        self.waiting().retain(|standby| standby.purpose == Purpose::Kept);
    }

    pub fn release_all(&self) {
        self.waiting().clear();
    }
}

type Claims = oneshot::Receiver<oneshot::Sender<Idle>>;

enum Waited {
    Claimed(oneshot::Sender<Idle>),
    TimeUp,
    /// It was taken off the list, or it died.
    Unwanted,
}

impl Standby {
    fn new(launch: Launch, purpose: Purpose) -> (Self, Claims, CancellationToken) {
        let (claim, claims) = oneshot::channel();
        let cancel = CancellationToken::new();
        (Self { launch, purpose, claim, ending: cancel.clone().drop_guard() }, claims, cancel)
    }
}

impl Idle {
    pub fn new(process: PiProcess, launch: Launch, calls: u32) -> Self {
        Self { process, launch, calls, last_session: None }
    }

    async fn wait(&mut self, claims: &mut Claims, patience: Duration) -> Waited {
        tokio::select! {
            claim = claims => claim.map_or(Waited::Unwanted, Waited::Claimed),
            _ = self.process.drain() => Waited::Unwanted,
            () = sleep(patience) => Waited::TimeUp,
        }
    }

    async fn leave_for(&mut self, empty: &Path, cancel: &CancellationToken) -> bool {
        let switched = timeout(LEAVING_PATIENCE, self.process.switch_to(empty, cancel)).await;
        self.last_session.take_if(|_| matches!(switched, Ok(Ok(())))).is_some()
    }

    async fn hand_over(self, waited: Waited) {
        let unwanted = match waited {
            Waited::Claimed(claim) => claim.send(self).err(),
            Waited::TimeUp | Waited::Unwanted => Some(self),
        };
        if let Some(idle) = unwanted {
            // Its extensions may have something to tidy, but not if they never saw a task.
            idle.process.end(if idle.calls == 0 { Closing::Unused } else { Closing::Clean }).await;
        }
    }
}

/// Pi creates a session's file with its first message, and this one gets none.
fn never_written(beside: &Path) -> PathBuf {
    beside.with_file_name(format!("idle-{}.jsonl", new_id()))
}
