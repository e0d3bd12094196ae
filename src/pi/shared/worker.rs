//! One worker, and the task that watches over it.
//!
//! The task drains the process and asks each second whether it still answers. It ends the process when it does not,
//! when it has had no session for a while, or when it is retired and its last session has closed.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::address::Address;
use crate::events::Signal;
use crate::pi::launch::{Launch, Pi};
use crate::pi::process::{IDLE_LIFETIME, PiProcess};
use crate::pi::session::{ChildSession, Closing, Event};
use crate::pi::start::{FailedStart, StartError};
use crate::settings::policy::Choice;
use crate::store::blocking;
use crate::tree::{Branch, Exit};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Counted in checks and not in time, so that a host that was itself suspended blames nobody.
const SILENT_CHECKS: u32 = 20;
/// A worker that takes longer to answer has more work than its core can do.
const BUSY_DELAY: Duration = Duration::from_millis(100);
const BUSY_SESSIONS: usize = 32;
const MAX_MEMORY_BYTES: u64 = 600 * 1024 * 1024;

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Starting,
    Ready(Entrance),
    /// It could not start. It stays listed for a while, so that each call does not wait for another attempt.
    Failed(String),
    /// The process and its descendants have ended.
    Gone(Exit),
}

/// What a session needs to enter a worker.
#[derive(Clone)]
pub struct Entrance {
    pub address: PathBuf,
    /// `None` where the processes of sessions cannot be told apart.
    pub branch: Option<Branch>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    sessions: usize,
    has_had_a_call: bool,
    is_slow: bool,
    /// It takes no more sessions, and ends after its last.
    is_retired: bool,
    /// Branches whose leftovers must outlive the worker, until the keeper has been told.
    released: Vec<Branch>,
}

pub struct Worker {
    pub pi: Pi,
    state: watch::Sender<State>,
    ending: CancellationToken,
}

/// A session's hold on its worker.
pub struct Lease(watch::Sender<State>);

impl Worker {
    pub fn start(launch: Launch, tasks: &TaskTracker) -> Self {
        let worker = Self { pi: launch.pi.clone(), state: watch::Sender::default(), ending: CancellationToken::new() };
        tasks.spawn(run(launch, worker.state.clone(), worker.ending.clone()));
        worker
    }

    pub fn lease(&self) -> Lease {
        self.state.send_modify(|state| state.sessions += 1);
        Lease(self.state.clone())
    }

    pub fn sessions(&self) -> usize {
        self.state.borrow().sessions
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state.borrow().phase, Phase::Ready(_))
    }

    pub fn is_busy(&self) -> bool {
        let state = self.state.borrow();
        state.is_slow || state.sessions >= BUSY_SESSIONS
    }

    pub fn has_had_a_call(&self) -> bool {
        self.state.borrow().has_had_a_call
    }

    pub fn is_retired(&self) -> bool {
        self.state.borrow().is_retired
    }

    /// At once, whatever sessions it has.
    pub fn end(&self) {
        self.state.send_modify(|state| state.is_retired = true);
        self.ending.cancel();
    }
}

impl Lease {
    /// Marks the worker as one that a call has used, and not just warmed up.
    pub fn count_call(&self) {
        self.0.send_modify(|state| state.has_had_a_call = true);
    }

    pub fn has_company(&self) -> bool {
        self.0.borrow().sessions > 1
    }

    pub async fn ready(&mut self) -> Result<Entrance, StartError> {
        match self.phase_when(|phase| !matches!(phase, Phase::Starting)).await {
            Phase::Ready(entrance) => Ok(entrance),
            Phase::Failed(cause) => Err(StartError::Refused(cause)),
            Phase::Gone(exit) => Err(StartError::Gone(exit)),
            Phase::Starting => Err(StartError::Silent),
        }
    }

    /// Cancel-safe.
    pub async fn gone(&self) -> Exit {
        match self.phase_when(|phase| matches!(phase, Phase::Gone(_))).await {
            Phase::Gone(exit) => exit,
            _ => Exit::Lost("its worker ended".into()),
        }
    }

    async fn phase_when(&self, is_awaited: fn(&Phase) -> bool) -> Phase {
        let mut changes = self.0.subscribe();
        changes.wait_for(|state| is_awaited(&state.phase)).await.map(|state| state.phase.clone()).unwrap_or_default()
    }

    pub fn retire_worker(&self) {
        self.0.send_modify(|state| state.is_retired = true);
    }

    pub fn release(&self, branch: Branch) {
        self.0.send_modify(|state| state.released.push(branch));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.send_modify(|state| state.sessions -= 1);
    }
}

async fn run(launch: Launch, state: watch::Sender<State>, ending: CancellationToken) {
    let (mut process, address) = match start(&launch, &ending).await {
        Ok(started) => started,
        Err(FailedStart { error, stderr }) => {
            state.send_modify(|state| state.phase = Phase::Failed(format!("{error} {stderr}")));
            ending.run_until_cancelled(sleep(IDLE_LIFETIME)).await;
            return state.send_modify(|state| state.is_retired = true);
        }
    };
    let entrance = Entrance { address: address.path.clone(), branch: Branch::of(&process.tree) };
    state.send_modify(|state| state.phase = Phase::Ready(entrance));
    let exit = watch_over(&mut process, &state, &ending).await;
    tracing::debug!(%exit, stderr = process.take_stderr(), "a worker ends");
    state.send_modify(|state| state.is_retired = true);
    tell_keeper(&mut process, &state).await;
    process.end(Closing::Clean).await;
    state.send_modify(|state| state.phase = Phase::Gone(exit));
    blocking(move || drop(address)).await;
}

async fn start(launch: &Launch, ending: &CancellationToken) -> Result<(PiProcess, Address), FailedStart> {
    let address = blocking(Address::new).await.map_err(StartError::NotSpawned)?;
    let spawn = launch.worker(&address.path).await;
    Ok((PiProcess::start(&spawn, &Choice::default(), launch.hosting.stderr_bytes, ending).await?, address))
}

/// Returns when the worker is to end, with what its sessions should be told.
async fn watch_over(process: &mut PiProcess, state: &watch::Sender<State>, ending: &CancellationToken) -> Exit {
    let mut changes = state.subscribe();
    let mut checks = interval(CHECK_INTERVAL);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut idle_at = Instant::now() + IDLE_LIFETIME;
    // When the open question was asked, and how many checks it has outlasted.
    let mut question: Option<(Instant, u32)> = None;
    loop {
        let (is_idle, is_retired) = {
            let state = changes.borrow_and_update();
            (state.sessions == 0, state.is_retired)
        };
        if is_idle && is_retired {
            return Exit::Lost("its worker was retired".into());
        }
        tell_keeper(process, state).await;
        tokio::select! {
            biased;
            () = ending.cancelled() => return Exit::Lost("its worker was ended".into()),
            _ = changes.changed() => idle_at = Instant::now() + IDLE_LIFETIME,
            event = process.next() => match event {
                Event::Gone(exit) => return exit,
                Event::Signal(Signal::Response(_)) => {
                    let is_slow = question.take().is_some_and(|(asked, _)| asked.elapsed() > BUSY_DELAY);
                    let has_grown = process.tree.memory_bytes().await > MAX_MEMORY_BYTES;
                    state.send_modify(|state| {
                        state.is_slow = is_slow;
                        state.is_retired |= has_grown;
                    });
                }
                Event::Signal(_) | Event::Output => {}
            },
            () = sleep_until(idle_at), if is_idle => return Exit::Lost("its worker was idle".into()),
            _ = checks.tick(), if !is_idle => match &mut question {
                None => {
                    process.link.request(json!({ "type": "get_state" }));
                    question = Some((Instant::now(), 0));
                }
                Some((_, SILENT_CHECKS..)) => return Exit::Lost("its worker stopped answering".into()),
                Some((_, checks)) => *checks += 1,
            },
        }
    }
}

async fn tell_keeper(process: &mut PiProcess, state: &watch::Sender<State>) {
    let mut released = Vec::new();
    state.send_if_modified(|state| {
        released.append(&mut state.released);
        false
    });
    for branch in released {
        branch.release_from(&mut process.tree).await;
    }
}
