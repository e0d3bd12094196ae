//! The host's side of a tree on Unix.
//!
//! Pi is started by a keeper: this program again, in a session of its own, with a socket to the
//! host. Each guards against the other's death. When the socket closes, the keeper ends the tree,
//! so the host may die in any way. When it closes before the keeper has reported the end, the host
//! finds the members by their marker and ends them itself.

mod keeper;
mod sweep;
mod tag;
mod tracker;
mod wire;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use sysinfo::Pid;
use tokio::process::Child;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::table::Table;
use super::{END_DEADLINE, Exit, Leftovers, Pipes, Process, Spawn, own_program};
#[cfg(target_os = "linux")]
pub(super) use keeper::TRACKING_VARIABLE;
pub use keeper::keep;
pub(super) use sweep::{Targets, sweep};
#[cfg(target_os = "linux")]
pub(super) use tag::Tag;
pub(super) use tracker::{MARKER_VARIABLE, Tracker, new_marker, read_with_markers, rest_after};
pub use wire::Release;
use wire::{KeeperReport, KeeperRequest, Receiver, SOCKET_VARIABLE, Sender};

/// A keeper that was stopped by a signal must not hang the host.
const ANSWER_DEADLINE: Duration = Duration::from_secs(5);

/// Dropping it ends the tree.
#[derive(Debug)]
pub struct Tree {
    pub(super) keeper: Pid,
    pub(super) marker: String,
    requests: Sender<KeeperRequest>,
    answers: mpsc::Receiver<KeeperReport>,
    exit: watch::Receiver<Option<Exit>>,
    guard: JoinHandle<()>,
}

impl Tree {
    /// Does not wait for Pi to start. If it cannot, [`Self::exited`] says why.
    pub fn spawn(spawn: &Spawn) -> io::Result<(Self, Pipes)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (requests, reports) = wire::open(ours)?;
        let marker = new_marker(spawn.env.get(MARKER_VARIABLE));

        let mut command = spawn.prepare(own_program()?);
        command.arg0(env!("CARGO_PKG_NAME")).args(["keep", "--"]).args(&spawn.command);
        command.env(MARKER_VARIABLE, &marker).env(SOCKET_VARIABLE, theirs.as_raw_fd().to_string());
        // SAFETY: the closure makes two system calls that are async-signal-safe, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                // Signals from the terminal, or to the host's group, must not take the keeper too.
                rustix::process::setsid()?;
                Ok(fcntl_setfd(&theirs, FdFlags::empty())?)
            });
        }
        let mut keeper = command.spawn()?;
        let pipes = Pipes::take(&mut keeper);

        let (answer_sender, answers) = mpsc::channel(1);
        let (exit_sender, exit) = watch::channel(None);
        let tree = Self {
            keeper: Pid::from_u32(keeper.id().expect("it has not been waited for")),
            marker: marker.clone(),
            requests,
            answers,
            exit,
            guard: tokio::spawn(guard(keeper, marker, reports, answer_sender, exit_sender)),
        };
        Ok((tree, pipes))
    }

    /// Waits for Pi itself, not for its pipes. Cancel-safe, and may be called again.
    pub async fn exited(&mut self) -> Exit {
        let reported = self.exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        reported.unwrap_or_else(|| Exit::Lost("its keeper process was killed".into()))
    }

    /// The live members that are neither Pi nor still its descendants: what finished commands left behind.
    /// Ask while Pi lives, because its own helpers look the same once it has gone.
    pub async fn leftovers(&mut self) -> Vec<Process> {
        match self.ask(KeeperRequest::Leftovers).await {
            Some(KeeperReport::Leftovers(leftovers)) => leftovers,
            _ => Vec::new(),
        }
    }

    /// Pi's resident memory, or 0 when it has gone.
    pub async fn memory_bytes(&mut self) -> u64 {
        match self.ask(KeeperRequest::Memory).await {
            Some(KeeperReport::Memory(bytes)) => bytes,
            _ => 0,
        }
    }

    pub async fn end(mut self, leftovers: Leftovers) {
        self.requests.send(KeeperRequest::End { spare_leftovers: leftovers == Leftovers::Spare }).await;
        if timeout(END_DEADLINE, self.guard).await.is_err() {
            tracing::warn!("a child's processes are slow to end, and its keeper goes on trying");
        }
    }

    /// Lets the leftovers of one session outlive the tree.
    pub async fn release(&mut self, leftovers: Release) {
        self.requests.send(KeeperRequest::Release(leftovers)).await;
    }

    /// The keeper outlives both Pi and the host, so the folder goes whichever of them is killed.
    pub async fn remove_at_end(&mut self, folder: PathBuf) {
        self.requests.send(KeeperRequest::RemoveAtEnd(folder)).await;
    }

    async fn ask(&mut self, request: KeeperRequest) -> Option<KeeperReport> {
        let _answer_that_came_too_late = self.answers.try_recv();
        self.requests.send(request).await;
        timeout(ANSWER_DEADLINE, self.answers.recv()).await.ok()?
    }
}

/// Passes on the keeper's reports, and takes over its job if it dies.
async fn guard(
    mut keeper: Child,
    marker: String,
    mut reports: Receiver<KeeperReport>,
    answers: mpsc::Sender<KeeperReport>,
    exit: watch::Sender<Option<Exit>>,
) {
    while let Some(report) = reports.receive().await {
        match report {
            KeeperReport::Ended => return drop(keeper.wait().await),
            KeeperReport::Exited(how) => drop(exit.send_replace(Some(how))),
            answer => drop(answers.try_send(answer)),
        }
    }
    drop((answers, exit));

    let mut tracker = Tracker::new(&marker, keeper.id().map(Pid::from_u32));
    let _ = keeper.kill().await;
    match Table::new() {
        Ok(mut table) => {
            sweep(|| {
                let all = read_with_markers(&mut table);
                Targets::new(&all, &tracker.members(&all))
            })
            .await;
        }
        Err(error) => tracing::warn!(%error, "could not look for the processes of a dead keeper"),
    }
}
