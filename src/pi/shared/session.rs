//! One session in a worker, over a connection of its own.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use interprocess::local_socket::GenericFilePath;
use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::tokio::prelude::*;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::worker::Lease;
use crate::events::{Collector, Signal};
use crate::pi::launch::Launch;
use crate::pi::link::Link;
use crate::pi::process::EXIT_PATIENCE;
use crate::pi::session::{ChildSession, Closing, Command, Event, Profile};
use crate::pi::sharing::Sharing;
use crate::pi::start::{Responder, StartError, profile_of};
use crate::store::Answer;
use crate::tree::{Branch, Exit, Process};

/// The id of the response with which a worker says that the session has ended in good order.
const CLOSED: &str = "closed";
/// For a session that was waiting on one of the processes that we have just ended.
const LAST_PATIENCE: Duration = Duration::from_millis(300);
/// A connection that breaks is a dying worker. One that still lives after this has lost the session.
const DEATH_PATIENCE: Duration = Duration::from_secs(5);

pub struct SharedSession {
    link: Link,
    lease: Lease,
    profile: Profile,
    /// `None` once its processes have been ended, and where they cannot be told apart.
    branch: Option<Branch>,
    leftovers: Vec<Process>,
    is_closed: bool,
}

impl SharedSession {
    /// With no file, the session is kept in memory.
    pub async fn open(
        mut lease: Lease,
        launch: &Launch,
        file: Option<&Path>,
        cancel: &CancellationToken,
    ) -> Result<Self, StartError> {
        let entrance = cancel.run_until_cancelled(lease.ready()).await.ok_or(StartError::Cancelled)??;
        let connecting = async { Stream::connect(entrance.address.as_path().to_fs_name::<GenericFilePath>()?).await };
        let connected = cancel.run_until_cancelled(connecting).await.ok_or(StartError::Cancelled)?;
        let (output, input) = tokio::io::split(connected.map_err(StartError::NotSpawned)?);
        let branch = entrance.branch.map(Branch::sibling);
        let args: Option<Vec<_>> =
            launch.session_flags(file).await.into_iter().map(|flag| flag.into_string().ok()).collect();
        let (args, cwd) =
            args.zip(launch.cwd.to_str()).ok_or_else(|| StartError::Refused("a path is not Unicode".into()))?;
        let open = json!({
            "type": "open",
            "args": args,
            "cwd": cwd,
            "allowsExtensions": launch.hosting.sharing == Ok(Sharing::WithExtensions),
            "commandPrefix": branch.map(Branch::command_prefix).unwrap_or_default(),
        });
        let link = Link::new(input, output);
        let mut session =
            Self { link, lease, profile: Profile::default(), branch, leftovers: Vec::new(), is_closed: false };
        match session.request(open, cancel).await.and_then(|state| profile_of(state, &launch.choice)) {
            Ok(profile) => session.profile = profile,
            Err(error) => {
                Box::new(session).close(Closing::Unused).await;
                return Err(error);
            }
        }
        Ok(session)
    }

    /// Whether it ended by its own or our wish, and not with its worker.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    async fn has_ended_within(&mut self, patience: Duration) -> bool {
        timeout(patience, async { while !matches!(self.next().await, Event::Gone(_)) {} }).await.is_ok()
    }
}

impl Responder for SharedSession {
    fn link(&mut self) -> &mut Link {
        &mut self.link
    }
}

#[async_trait]
impl ChildSession for SharedSession {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        &mut self.link.collector
    }

    fn send(&mut self, id: &str, command: &Command) {
        self.link.send(&command.to_rpc(id));
    }

    fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        self.link.answer_dialog(id, answer);
    }

    async fn next(&mut self) -> Event {
        if self.is_closed {
            return Event::Gone(Exit::Code(0));
        }
        let event = tokio::select! {
            biased;
            event = self.link.next() => event,
            exit = self.lease.gone() => Some(Event::Gone(exit)),
        };
        match event {
            Some(Event::Signal(Signal::Response(response))) if response.id == CLOSED => {
                self.is_closed = true;
                Event::Gone(Exit::Code(0))
            }
            Some(event) => event,
            None => Event::Gone(timeout(DEATH_PATIENCE, self.lease.gone()).await.unwrap_or_else(|_| {
                self.is_closed = true;
                Exit::Lost("its worker dropped the connection".into())
            })),
        }
    }

    /// A worker's stderr is that of all its sessions, so none may quote it.
    fn take_stderr(&mut self) -> String {
        String::new()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        if let Some(branch) = self.branch {
            self.leftovers = branch.leftovers().await;
        }
        self.leftovers.clone()
    }

    async fn close(mut self: Box<Self>, closing: Closing) {
        let branch = self.branch.take();
        let spared =
            if closing == Closing::SparingLeftovers { std::mem::take(&mut self.leftovers) } else { Vec::new() };
        branch.filter(|_| !spared.is_empty()).into_iter().for_each(|branch| self.lease.release(branch));

        self.link.request(json!({ "type": "close" }));
        let has_ended = self.has_ended_within(EXIT_PATIENCE).await;
        if let Some(branch) = branch {
            branch.end(spared).await;
        }
        if !has_ended && !self.has_ended_within(LAST_PATIENCE).await {
            // Nothing but the end of the process can stop what the session still does there.
            self.lease.retire_worker();
        }
    }
}

impl Drop for SharedSession {
    fn drop(&mut self) {
        if let Some(branch) = self.branch.take() {
            tokio::spawn(branch.end(Vec::new()));
        }
    }
}
