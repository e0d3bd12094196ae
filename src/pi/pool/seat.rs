//! The way to one session in a shared worker: a connection and a subtree of its own.

use std::mem;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use interprocess::local_socket::GenericFilePath;
use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::tokio::prelude::*;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::misfits::{self, known_misfits};
use super::worker::Lease;
use crate::events::{Signal, WorkerReport};
use crate::pi::channel::Channel;
use crate::pi::launch::Launch;
use crate::pi::pool_settings::Sharing;
use crate::pi::process::EXIT_PATIENCE;
use crate::pi::rpc::Rpc;
use crate::pi::session::{ChildEvent, Closing, Profile};
use crate::pi::start::{StartError, profile_of, request, session_of};
use crate::store::{AgentDir, blocking};
use crate::text::one_line;
use crate::tree::{Exit, Process, Subtree};

/// The id of the response with which a worker says that the session has ended in good order.
const CLOSED: &str = "closed";
/// For a session that was waiting on one of the processes that we have just ended.
const LAST_PATIENCE: Duration = Duration::from_millis(300);
/// A connection that breaks is a dying worker. One that still lives after this has lost the session.
const DEATH_PATIENCE: Duration = Duration::from_secs(5);
const CAUSE_BYTES: usize = 400;

pub struct Seat {
    rpc: Rpc,
    lease: Lease,
    /// `None` once its processes have been ended.
    subtree: Option<Subtree>,
    leftovers: Vec<Process>,
    agent_dir: AgentDir,
    /// Each writes down a misfit.
    writing: TaskTracker,
    /// How the session ends, unless its worker does first.
    exit: Exit,
    is_closed: bool,
}

impl Seat {
    /// With no file, the session is kept in memory.
    pub async fn open(
        lease: Lease,
        launch: &Launch,
        file: Option<&Path>,
        cancel: &CancellationToken,
    ) -> Result<(Self, Profile), StartError> {
        let connected = cancel.run_until_cancelled(Self::connect(lease, launch, file, "open")).await;
        let (mut seat, open) = connected.ok_or(StartError::Cancelled)??;
        match request(&mut seat, open, cancel).await.and_then(|state| profile_of(state, &launch.choice)) {
            Ok(profile) => Ok((seat, profile)),
            Err(error) => {
                Box::new(seat).close(Closing::Unused).await;
                Err(error)
            }
        }
    }

    /// Has the worker load what such a session would need. None of the user's extensions runs.
    pub async fn warm(lease: Lease, launch: &Launch) -> Result<(), StartError> {
        let (mut seat, warm) = Self::connect(lease, launch, None, "warm").await?;
        let warmed = request(&mut seat, warm, &CancellationToken::new()).await;
        Box::new(seat).close(Closing::Unused).await;
        warmed.map(drop)
    }

    /// Also gives the first command, which describes the session.
    async fn connect(
        lease: Lease,
        launch: &Launch,
        file: Option<&Path>,
        kind: &str,
    ) -> Result<(Self, Value), StartError> {
        let entrance = lease.ready().await?;
        let subtree = entrance.subtrees.add()?;
        let mut env = launch.session_env();
        env.extend(subtree.variable());
        let agent_dir = launch.agent_dir.clone();
        let mut command = session_of(launch, file).await?;
        command["type"] = json!(kind);
        command["env"] = json!(env);
        command["commandPrefix"] = json!(subtree.command_prefix);
        command["despiteFindings"] = json!(launch.pool.sharing == Ok(Sharing::Regardless));
        command["findings"] = json!(blocking(move || known_misfits(&agent_dir)).await);

        let stream = Stream::connect(entrance.address.as_path().to_fs_name::<GenericFilePath>()?).await?;
        let (output, input) = tokio::io::split(stream);
        let seat = Self {
            rpc: Rpc::new(input, output),
            lease,
            subtree: Some(subtree),
            leftovers: Vec::new(),
            agent_dir: launch.agent_dir.clone(),
            writing: TaskTracker::new(),
            exit: Exit::Code(0),
            is_closed: false,
        };
        Ok((seat, command))
    }

    fn hear(&mut self, report: WorkerReport) {
        match report {
            WorkerReport::SessionEnded { cause, extension } => {
                let culprit =
                    extension.map_or_else(|| "Pi or an extension".into(), |path| format!("the extension {path}"));
                self.exit = Exit::EndedBy(one_line(&format!("{culprit} (it {cause})"), CAUSE_BYTES));
            }
            WorkerReport::CannotShare(misfit) => {
                let agent_dir = self.agent_dir.clone();
                self.writing.spawn(blocking(move || {
                    if let Err(error) = misfits::remember(&agent_dir, misfit) {
                        tracing::warn!(%error, "could not remember that an extension cannot share");
                    }
                }));
            }
            WorkerReport::WorkerSpent => self.lease.retire_worker(),
        }
    }

    async fn has_ended_within(&mut self, patience: Duration) -> bool {
        timeout(patience, async { while !matches!(self.next().await, ChildEvent::Gone(_)) {} }).await.is_ok()
    }
}

#[async_trait]
impl Channel for Seat {
    fn rpc(&mut self) -> &mut Rpc {
        &mut self.rpc
    }

    async fn next(&mut self) -> ChildEvent {
        while !self.is_closed {
            let event = tokio::select! {
                biased;
                event = self.rpc.next() => event,
                exit = self.lease.gone() => Some(ChildEvent::Gone(exit)),
            };
            match event {
                Some(ChildEvent::Signal(Signal::Response(response))) if response.id == CLOSED => self.is_closed = true,
                Some(ChildEvent::Signal(Signal::Worker(report))) => self.hear(report),
                Some(event) => return event,
                None => match timeout(DEATH_PATIENCE, self.lease.gone()).await {
                    Ok(exit) => return ChildEvent::Gone(exit),
                    Err(_) => {
                        (self.exit, self.is_closed) = (Exit::Lost("its worker dropped the connection".into()), true)
                    }
                },
            }
        }
        ChildEvent::Gone(self.exit.clone())
    }

    fn has_lost_its_worker(&self) -> bool {
        !self.is_closed && !matches!(self.exit, Exit::EndedBy(_))
    }

    /// A worker's stderr is that of all its sessions, so none may quote it.
    fn take_stderr(&mut self) -> String {
        String::new()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        if let Some(subtree) = &self.subtree {
            self.leftovers = subtree.leftovers().await;
        }
        self.leftovers.clone()
    }

    async fn close(mut self: Box<Self>, closing: Closing) {
        let spared = if closing == Closing::SparingLeftovers { mem::take(&mut self.leftovers) } else { Vec::new() };
        if let Some(subtree) = self.subtree.as_ref().filter(|_| !spared.is_empty()) {
            self.lease.release(subtree.release(&spared));
        }
        self.rpc.request(json!({ "type": "close" }));
        let has_ended = self.has_ended_within(EXIT_PATIENCE).await;
        if let Some(subtree) = self.subtree.take() {
            subtree.end(spared).await;
        }
        if !has_ended && !self.has_ended_within(LAST_PATIENCE).await {
            // Nothing but the end of the process can stop what the session still does there.
            self.lease.retire_worker();
        }
        self.writing.close();
        self.writing.wait().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some(subtree) = self.subtree.take() {
            tokio::spawn(subtree.end(Vec::new()));
        }
    }
}
