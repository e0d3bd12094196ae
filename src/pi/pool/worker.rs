//! One worker, and the task that watches over it.
//!
//! The task of a shared worker drains the process and asks each second whether it still answers. It ends the process
//! when it does not, when it has had no session for a while, or when it is retired and its last session has closed.
//! The task of a spare holds the process until a child takes it.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::folder::WorkerFolder;
use crate::events::Signal;
use crate::pi::channel::Channel;
use crate::pi::launch::Launch;
use crate::pi::process::PiProcess;
use crate::pi::session::{ChildEvent, Closing};
use crate::pi::start::{FailedStart, StartError, in_turn, until_ready};
use crate::settings::policy::Choice;
use crate::store::blocking;
use crate::tree::{Exit, Release, Subtrees};

/// How long a worker with no session waits for one.
const IDLE_LIFETIME: Duration = Duration::from_secs(120);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Counted in checks and not in time, so that a host that was itself suspended blames nobody.
const SILENT_CHECKS: u32 = 20;
/// A worker that takes longer to answer has more work than its core can do.
const BUSY_DELAY: Duration = Duration::from_millis(100);
const BUSY_SESSIONS: usize = 32;
const MAX_MEMORY_BYTES: u64 = 600 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Capacity {
    /// Many sessions, each on a connection to its socket.
    Shared,
    /// One session, which is Pi's own.
    Alone,
}

#[derive(Clone, Default)]
enum Readiness {
    #[default]
    Starting,
    Ready(Entrance),
    /// It could not start. It stays listed for a while, so that each call does not wait for another attempt.
    Failed(String),
    /// The process and its descendants have ended.
    Gone(Exit),
}

/// What a session needs to enter a shared worker.
#[derive(Clone)]
pub struct Entrance {
    pub address: PathBuf,
    pub subtrees: Subtrees,
}

#[derive(Default)]
struct Occupancy {
    readiness: Readiness,
    sessions: usize,
    /// False for one that was started for a call that has not come yet.
    outlives_turn: bool,
    is_slow: bool,
    /// It takes no more sessions, and ends after its last.
    is_retired: bool,
    /// Leftovers that must outlive the worker, until the keeper has been told.
    released: Vec<Release>,
    /// The process of a spare, until a child takes it.
    spare: Option<PiProcess>,
}

pub struct Worker {
    /// Of the call that it was started for.
    launch: Launch,
    pub capacity: Capacity,
    occupancy: watch::Sender<Occupancy>,
    ending: CancellationToken,
}

/// A session's hold on its shared worker.
pub struct Lease(watch::Sender<Occupancy>);

impl Worker {
    fn new(launch: &Launch, capacity: Capacity) -> Self {
        Self { launch: launch.clone(), capacity, occupancy: watch::Sender::default(), ending: CancellationToken::new() }
    }

    pub fn shared(launch: Launch, tasks: &TaskTracker) -> Self {
        let worker = Self::new(&launch, Capacity::Shared);
        tasks.spawn(run_shared(launch, worker.occupancy.clone(), worker.ending.clone()));
        worker
    }

    /// Its process starts after `delay`.
    pub fn spare(launch: Launch, delay: Duration, tasks: &TaskTracker) -> Self {
        let worker = Self::new(&launch, Capacity::Alone);
        tasks.spawn(hold_spare(launch, delay, worker.occupancy.clone(), worker.ending.clone()));
        worker
    }

    pub fn can_serve(&self, launch: &Launch) -> bool {
        match self.capacity {
            Capacity::Shared => self.launch.key == launch.key,
            Capacity::Alone => self.launch.starts_alike(launch),
        }
    }

    /// Takes it off the list, even if its process has not been started yet.
    pub fn take_spare(&self) -> Option<PiProcess> {
        self.ending.cancel();
        retire_spare(&self.occupancy)
    }

    pub fn lease(&self) -> Lease {
        self.occupancy.send_modify(|occupancy| occupancy.sessions += 1);
        Lease(self.occupancy.clone())
    }

    pub fn sessions(&self) -> usize {
        self.occupancy.borrow().sessions
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.occupancy.borrow().readiness, Readiness::Ready(_))
    }

    pub fn is_busy(&self) -> bool {
        let occupancy = self.occupancy.borrow();
        occupancy.is_slow || occupancy.sessions >= BUSY_SESSIONS
    }

    pub fn outlives_turn(&self) -> bool {
        self.occupancy.borrow().outlives_turn
    }

    pub fn set_outlives_turn(&self, outlives_turn: bool) {
        self.occupancy.send_modify(|occupancy| occupancy.outlives_turn = outlives_turn);
    }

    pub fn is_retired(&self) -> bool {
        self.occupancy.borrow().is_retired
    }

    /// At once, whatever sessions it has.
    pub fn end(&self) {
        self.occupancy.send_modify(|occupancy| occupancy.is_retired = true);
        self.ending.cancel();
    }
}

impl Lease {
    /// Marks the worker as one that a call has used, and not just warmed up.
    pub fn count_call(&self) {
        self.0.send_modify(|occupancy| occupancy.outlives_turn = true);
    }

    pub fn has_company(&self) -> bool {
        self.0.borrow().sessions > 1
    }

    pub async fn ready(&self) -> Result<Entrance, StartError> {
        match self.readiness_when(|readiness| !matches!(readiness, Readiness::Starting)).await {
            Readiness::Ready(entrance) => Ok(entrance),
            Readiness::Failed(cause) => Err(StartError::Refused(cause)),
            Readiness::Gone(exit) => Err(StartError::Gone(exit)),
            Readiness::Starting => Err(StartError::Silent),
        }
    }

    /// Cancel-safe.
    pub async fn gone(&self) -> Exit {
        match self.readiness_when(|readiness| matches!(readiness, Readiness::Gone(_))).await {
            Readiness::Gone(exit) => exit,
            _ => Exit::Lost("its worker ended".into()),
        }
    }

    async fn readiness_when(&self, is_awaited: fn(&Readiness) -> bool) -> Readiness {
        let mut changes = self.0.subscribe();
        changes
            .wait_for(|occupancy| is_awaited(&occupancy.readiness))
            .await
            .map(|occupancy| occupancy.readiness.clone())
            .unwrap_or_default()
    }

    pub fn retire_worker(&self) {
        self.0.send_modify(|occupancy| occupancy.is_retired = true);
    }

    pub fn release(&self, leftovers: Release) {
        self.0.send_modify(|occupancy| occupancy.released.push(leftovers));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.send_modify(|occupancy| occupancy.sessions -= 1);
    }
}

async fn hold_spare(launch: Launch, delay: Duration, occupancy: watch::Sender<Occupancy>, ending: CancellationToken) {
    let waiting = async {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        if let Ok(process) = PiProcess::spawn(&launch.spare(), launch.pool.stderr_bytes) {
            occupancy.send_modify(|occupancy| occupancy.spare = Some(process));
            sleep(IDLE_LIFETIME).await;
        }
    };
    tokio::select! {
        biased;
        () = ending.cancelled() => {}
        () = waiting => {}
    }
    if let Some(unused) = retire_spare(&occupancy) {
        unused.end(Closing::Unused).await;
    }
}

fn retire_spare(occupancy: &watch::Sender<Occupancy>) -> Option<PiProcess> {
    let mut spare = None;
    occupancy.send_modify(|occupancy| (spare, occupancy.is_retired) = (occupancy.spare.take(), true));
    spare
}

async fn run_shared(launch: Launch, occupancy: watch::Sender<Occupancy>, ending: CancellationToken) {
    let (mut process, entrance, folder) = match in_turn(|| start(&launch, &ending), &ending).await {
        Ok(started) => started,
        Err(FailedStart { error, stderr }) => {
            occupancy.send_modify(|occupancy| occupancy.readiness = Readiness::Failed(format!("{error} {stderr}")));
            ending.run_until_cancelled(sleep(IDLE_LIFETIME)).await;
            return occupancy.send_modify(|occupancy| occupancy.is_retired = true);
        }
    };
    occupancy.send_modify(|occupancy| occupancy.readiness = Readiness::Ready(entrance));
    let exit = watch_over(&mut process, &occupancy, &ending).await;
    tracing::debug!(%exit, stderr = process.take_stderr(), "a worker ends");
    occupancy.send_modify(|occupancy| occupancy.is_retired = true);
    tell_keeper(&mut process, &occupancy).await;
    process.end(Closing::Clean).await;
    occupancy.send_modify(|occupancy| occupancy.readiness = Readiness::Gone(exit));
    blocking(move || drop(folder)).await;
}

async fn start(
    launch: &Launch,
    ending: &CancellationToken,
) -> Result<(PiProcess, Entrance, WorkerFolder), FailedStart> {
    let spawned = async {
        let agent_dir = launch.agent_dir.clone();
        let folder = blocking(move || WorkerFolder::new(&agent_dir)).await?;
        let process = PiProcess::spawn(&launch.shared(&folder.cwd, &folder.address), launch.pool.stderr_bytes)?;
        #[cfg(unix)]
        let mut process = process;
        #[cfg(unix)]
        process.tree.remove_at_end(folder.temporary.path().to_owned()).await;
        let entrance = Entrance { address: folder.address.clone(), subtrees: Subtrees::of(&process.tree)? };
        Ok::<_, StartError>((process, entrance, folder))
    };
    let (process, entrance, folder) = spawned.await?;
    let (process, _) = until_ready(process, &Choice::default(), ending).await?;
    Ok((process, entrance, folder))
}

/// Returns when the worker is to end, with what its sessions should be told.
async fn watch_over(process: &mut PiProcess, occupancy: &watch::Sender<Occupancy>, ending: &CancellationToken) -> Exit {
    let mut changes = occupancy.subscribe();
    let mut checks = interval(CHECK_INTERVAL);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut idle_at = Instant::now() + IDLE_LIFETIME;
    // When the open question was asked, and how many checks it has outlasted.
    let mut question: Option<(Instant, u32)> = None;
    loop {
        let (is_idle, is_retired) = {
            let occupancy = changes.borrow_and_update();
            (occupancy.sessions == 0, occupancy.is_retired)
        };
        if is_idle && is_retired {
            return Exit::Lost("its worker was retired".into());
        }
        tell_keeper(process, occupancy).await;
        tokio::select! {
            biased;
            () = ending.cancelled() => return Exit::Lost("its worker was ended".into()),
            _ = changes.changed() => idle_at = Instant::now() + IDLE_LIFETIME,
            event = process.next() => match event {
                ChildEvent::Gone(exit) => return exit,
                ChildEvent::Signal(Signal::Response(_)) => {
                    let is_slow = question.take().is_some_and(|(asked, _)| asked.elapsed() > BUSY_DELAY);
                    let has_grown = process.tree.memory_bytes().await > MAX_MEMORY_BYTES;
                    occupancy.send_modify(|occupancy| {
                        occupancy.is_slow = is_slow;
                        occupancy.is_retired |= has_grown;
                    });
                }
                ChildEvent::Signal(_) | ChildEvent::Output => {}
            },
            () = sleep_until(idle_at), if is_idle => return Exit::Lost("its worker was idle".into()),
            _ = checks.tick(), if !is_idle => match &mut question {
                None => {
                    process.rpc.request(json!({ "type": "get_state" }));
                    question = Some((Instant::now(), 0));
                }
                Some((_, SILENT_CHECKS..)) => return Exit::Lost("its worker stopped answering".into()),
                Some((_, checks)) => *checks += 1,
            },
        }
    }
}

async fn tell_keeper(process: &mut PiProcess, occupancy: &watch::Sender<Occupancy>) {
    let mut released = Vec::new();
    occupancy.send_if_modified(|occupancy| {
        released.append(&mut occupancy.released);
        false
    });
    for leftovers in released {
        process.tree.release(leftovers).await;
    }
}
