//! Takes each request of one Pi to the code that answers it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dialogs::Dialogs;
use super::inspector::Inspector;
use super::lines::Outbox;
use super::news;
use super::wire::{Outbound, Request, Tool};
use crate::child::Situation;
use crate::error::{Error, Result, refusal};
use crate::text;
use crate::tools::{Invocation, ToolReply, Tools};

pub struct Server {
    pub outbox: Outbox,
    pub dialogs: Dialogs,
    tools: Arc<Tools>,
    inspector: Inspector,
    requests: TaskTracker,
    in_flight: Mutex<HashMap<u64, Interruptions>>,
}

#[derive(Clone)]
struct Interruptions {
    cancel: CancellationToken,
    spoken_to: CancellationToken,
}

impl Server {
    pub fn new(tools: Arc<Tools>, outbox: Outbox) -> Self {
        Self {
            outbox,
            dialogs: Dialogs::default(),
            tools,
            inspector: Inspector::default(),
            requests: TaskTracker::new(),
            in_flight: Mutex::default(),
        }
    }

    fn in_flight(&self) -> MutexGuard<'_, HashMap<u64, Interruptions>> {
        self.in_flight.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn accept(self: &Arc<Self>, id: u64, request: Result<Request>) {
        let server = Arc::clone(self);
        let interruptions =
            Interruptions { cancel: self.tools.host.cancel_token(), spoken_to: CancellationToken::new() };
        self.in_flight().insert(id, interruptions.clone());
        self.requests.spawn(async move {
            // A fault in one request must not leave the parent waiting, or end the other children.
            let answered =
                AssertUnwindSafe(async { server.answer(id, request?, interruptions).await }).catch_unwind().await;
            server.in_flight().remove(&id);
            let message = match answered.unwrap_or_else(|_| Err(Error::Bug)) {
                Ok(value) => Outbound::Reply { id, value },
                Err(error) => Outbound::Refusal { id, message: text::printable(&error.to_string()) },
            };
            for text in server.tools.take_remarks() {
                server.outbox.send(Outbound::Remark { text }).await;
            }
            server.outbox.send(message).await;
        });
    }

    /// Returns when each has had its reply.
    pub async fn cancel_requests(&self) {
        self.in_flight().values().for_each(|request| request.cancel.cancel());
        self.requests.close();
        self.requests.wait().await;
    }

    async fn answer(
        &self,
        id: u64,
        request: Request,
        Interruptions { cancel, spoken_to }: Interruptions,
    ) -> Result<Value> {
        let tools = &self.tools;
        match request {
            Request::Tool { tool, args, siblings, caller } => {
                let invocation = Invocation { caller, siblings, cancel, spoken_to, ..Invocation::default() };
                reply(self.call(id, tool, args, &invocation).await?)
            }
            Request::Cancel { id } => {
                self.in_flight().get(&id).inspect(|request| request.cancel.cancel());
                reply(())
            }
            Request::SpokenTo { id } => {
                self.in_flight().get(&id).inspect(|request| request.spoken_to.cancel());
                reply(())
            }
            Request::Farewell => reply(tools.farewell()),
            Request::Ping => reply(()),
            Request::Reminder => reply(tools.reminder()),
            Request::Prestart { parent } => reply(Situation::load(&tools.host, parent).await?.prestart().await?),
            Request::TurnEnded => {
                tools.end_turn();
                reply(())
            }
            Request::WorktreesLeft { run } => reply(tools.worktrees_left(&run).await?),
            Request::Deliveries { caller } => reply(tools.delivery(&caller).await?),
            Request::Inherited { caller, ids } => reply(tools.inherited(&caller, ids).await?),
            Request::Hold { caller } => {
                let held = cancel.run_until_cancelled(spoken_to.run_until_cancelled(tools.hold(&caller))).await;
                reply(held.flatten().transpose()?)
            }
            Request::Key { provider, key } => {
                tools.host.command_keys.supply(provider, key);
                reply(())
            }
            Request::Answer { id, value } => {
                self.dialogs.answer(id, value);
                reply(())
            }
            Request::Act { id, action, caller } => {
                reply(text::printable(&tools.act(&id, action, &caller, &cancel).await?))
            }
            Request::Spawn { spawn, caller } => reply(tools.spawn_for_extension(spawn, &caller).await?),
            Request::Stop { run } => reply(tools.stop_for_extension(&run)?),
            Request::Command { command, text, caller } => reply(tools.command(command, text, &caller, &cancel).await?),
            Request::Suggest { command, typed, parent } => reply(tools.suggest(command, typed, parent).await),
            Request::LeavingQuestion { caller } => reply(tools.leaving_question(&caller)),
            Request::KeepAll { caller } => reply(tools.keep_all(&caller).await?),
            Request::Inspect { query, project } => reply(self.inspector.answer(tools, &project, query).await?),
        }
    }

    async fn call(&self, id: u64, tool: Tool, args: Value, invocation: &Invocation) -> Result<ToolReply> {
        let calling = async {
            match tool {
                Tool::Subagent => self.tools.subagent(args, invocation).await,
                Tool::Workflow => self.tools.workflow(args, invocation).await,
                Tool::Models => self.tools.models(args, invocation).await,
                Tool::Control => self.tools.control(args, invocation).await,
            }
        };
        tokio::select! {
            biased;
            reply = calling => reply,
            never = news::of_progress(id, invocation.awaited.subscribe(), &self.outbox) => match never {},
        }
    }
}

fn reply(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| refusal!(Failed, "The reply cannot be sent: {error}."))
}
