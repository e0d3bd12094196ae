//! Takes each request to the code that answers it.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Outbox;
use super::dialogs::Dialogs;
use super::turn::Turn;
use super::wire::{Listing, Outbound, Request, ToolReply};
use crate::config::Config;
use crate::delivery::Board;
use crate::error::{Result, refusal};
use crate::inspect::listing;
use crate::store::blocking;
use crate::subagent::offer::Offer;
use crate::subagent::{Call, Host, Status};
use crate::workflow::{self, WorkflowView};
use crate::{setup, text};

const LISTED_WORKFLOWS: usize = 20;
const LISTED_SESSIONS: usize = 50;

pub struct Server {
    pub host: Arc<Host>,
    pub board: Board,
    pub outbox: Outbox,
    pub dialogs: Dialogs,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub turn: Turn,
    /// Runs whose usage a reply has carried. Two calls of one message may collect the same run.
    pub counted: HashSet<String>,
    in_flight: HashMap<u64, CancellationToken>,
}

/// One request that is being answered.
pub struct Exchange {
    pub id: u64,
    pub cancel: CancellationToken,
}

impl Server {
    pub fn new(host: Arc<Host>, outbox: Outbox) -> Self {
        Self {
            board: Board::new(host.runs.clone()),
            host,
            outbox,
            dialogs: Dialogs::default(),
            state: Mutex::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn accept(self: &Arc<Self>, id: u64, request: Result<Request>) {
        let (server, exchange) = (Arc::clone(self), Exchange { id, cancel: self.host.cancel_token() });
        self.state().in_flight.insert(id, exchange.cancel.clone());
        self.host.tasks.spawn(async move {
            // A fault in one request must not leave the parent waiting, or end the other children.
            let answered = AssertUnwindSafe(async { server.answer(request?, &exchange).await }).catch_unwind().await;
            server.state().in_flight.remove(&id);
            let message =
                match answered.unwrap_or_else(|_| Err(refusal!("pi-subagent-host met a bug. Please report it."))) {
                    Ok(value) => Outbound::Reply { id, value },
                    Err(error) => Outbound::Refusal { id, message: text::printable(&error.to_string()) },
                };
            server.outbox.send(message).await;
        });
    }

    pub async fn shut_down(&self) {
        self.state().turn = Turn::default();
        self.host.shut_down().await;
    }

    async fn answer(&self, request: Request, exchange: &Exchange) -> Result<Value> {
        let agent_dir = &self.host.agent_dir;
        match request {
            Request::Subagent { call } => reply(self.subagent(call, exchange).await?),
            Request::Workflow { call } => reply(self.workflow(call, exchange).await?),
            Request::Control { call, seen } => reply(self.control(call, &seen, exchange).await?),
            Request::Models { call } => {
                let call = Call::new(&self.host, call.parent)?;
                reply(ToolReply::text(Offer::new(&call).render(call.config.result_bytes)))
            }
            Request::Cancel { id } => {
                self.state().in_flight.get(&id).inspect(|cancel| cancel.cancel());
                reply(())
            }
            Request::Prestart { parent } => Call::load(&self.host, parent).await?.prepare_child().await.and_then(reply),
            Request::TurnEnded => {
                self.host.children.release_unused();
                self.state().turn = Turn::default();
                reply(())
            }
            Request::WorkflowsAllowed => reply(Config::load(agent_dir)?.workflows),
            Request::Deliveries { parent, seen } => reply(self.deliveries(&parent, &seen).await?),
            Request::Hold { parent, seen } => self.hold(&parent, &seen, exchange).await.and_then(reply),
            Request::Answer { id, value } => {
                self.dialogs.answer(id, value);
                reply(())
            }
            Request::Sessions => {
                let agent_dir = agent_dir.clone();
                let sessions = blocking(move || listing::recent(&agent_dir, LISTED_SESSIONS)).await;
                let text = listing::as_text(&sessions[..sessions.len().min(listing::DEFAULT_COUNT)]);
                reply(Listing { running: self.board.live().children, sessions, text })
            }
            Request::Child { id } => reply(self.board.child(&id)),
            Request::Workflows => reply(self.workflows().await),
            Request::WorkflowDetail { id } => {
                reply(self.board.monitor(&id).map_or_else(|| workflow::detail(agent_dir, &id), |run| Ok(run.detail()))?)
            }
            Request::Steer { id, message } => reply(self.steer(&id, message)?),
            Request::Stop { id } if self.board.stop(&id) => reply("Stopping."),
            Request::Stop { .. } => Err(refusal!("It has ended, or another Pi is running it.")),
            Request::Doctor { parent } => reply(setup::doctor(agent_dir, &parent).await.to_string()),
        }
    }

    /// Our own runs first, as they are now, and then those on disk.
    async fn workflows(&self) -> Vec<WorkflowView> {
        let agent_dir = self.host.agent_dir.clone();
        let mut stored = blocking(move || workflow::recent(&agent_dir, LISTED_WORKFLOWS)).await;
        stored.sort_by_key(|run| run.status != Status::Running);
        let mut runs = self.board.live().workflows;
        stored.retain(|run| runs.iter().all(|live| live.id != run.id));
        runs.extend(stored);
        runs
    }
}

fn reply(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| refusal!("The reply cannot be sent: {error}."))
}
