//! The fake child's agent loop. Pi's own retries are taken as used up.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};

use super::{Fake, Reply, Request};
use crate::events::STRUCTURED_TOOL;
use crate::pi::session::{ChildCommand, Order};

/// Why the loop cannot go on.
enum Halt {
    /// With the id of the command.
    Aborted(String),
    Gone,
}

struct Agent {
    fake: Fake,
    inbox: UnboundedReceiver<(String, ChildCommand)>,
    outbox: UnboundedSender<Value>,
    messages: Vec<String>,
    queued: Vec<String>,
    turn: usize,
    model: String,
    is_paced: bool,
    is_wrapping_up: bool,
    has_permit: bool,
    may_retry: Option<bool>,
}

pub async fn run(fake: Fake, inbox: UnboundedReceiver<(String, ChildCommand)>, outbox: UnboundedSender<Value>) {
    let mut agent = Agent {
        fake,
        inbox,
        outbox,
        messages: Vec::new(),
        queued: Vec::new(),
        turn: 0,
        model: "fake/model".to_owned(),
        is_paced: false,
        is_wrapping_up: false,
        has_permit: false,
        may_retry: None,
    };
    loop {
        match agent.run_to_settling().await {
            Ok(()) => agent.print(json!({ "type": "agent_settled" })),
            Err(Halt::Aborted(id)) => {
                agent.print(
                    json!({ "type": "message_end", "message": { "role": "assistant", "stopReason": "aborted" } }),
                );
                agent.print(json!({ "type": "agent_settled" }));
                agent.respond(&id, "handled");
            }
            Err(Halt::Gone) => return,
        }
    }
}

impl Agent {
    fn print(&self, event: Value) {
        let _ = self.outbox.send(event);
    }

    fn respond(&self, id: &str, disposition: &str) {
        self.print(json!({ "id": id, "type": "response", "success": true, "data": { "disposition": disposition } }));
    }

    fn print_queue(&self) {
        self.print(json!({ "type": "queue_update", "steering": self.queued }));
    }

    fn report(&self, data: Value) {
        let entry = json!({ "type": "custom", "customType": "pi-subagent-host", "data": data });
        self.print(json!({ "type": "entry_appended", "entry": entry }));
    }

    async fn take_command(&mut self) -> Result<(), Halt> {
        let (id, command) = self.inbox.recv().await.ok_or(Halt::Gone)?;
        match command {
            ChildCommand::Abort => return Err(Halt::Aborted(id)),
            ChildCommand::Task { text, .. } | ChildCommand::Message { text, .. } => {
                match text.as_str() {
                    Fake::STUCK => {}
                    Fake::SWALLOWED => self.respond(&id, "handled"),
                    _ => {
                        self.queued.push(text);
                        self.print_queue();
                        self.respond(&id, "queued");
                    }
                }
                return Ok(());
            }
            ChildCommand::Order(Order::Pace) => self.is_paced = true,
            ChildCommand::Order(Order::Permit) => self.has_permit = true,
            ChildCommand::Order(Order::MayRetry(verdict)) => self.may_retry = Some(verdict),
            ChildCommand::Order(Order::RetryOn(next)) => (self.model, self.may_retry) = (next.name(), Some(true)),
            ChildCommand::Order(Order::WrapUp) => self.is_wrapping_up = true,
            ChildCommand::Order(Order::Gate(command)) => {
                self.report(json!({ "gate": { "passed": command == "true", "output": format!("{command} said no") } }));
            }
            ChildCommand::Ping | ChildCommand::Order(Order::EndCommand { .. }) => {}
        }
        self.respond(&id, "handled");
        Ok(())
    }

    async fn until(&mut self, holds: fn(&Self) -> bool) -> Result<(), Halt> {
        while !holds(self) {
            self.take_command().await?;
        }
        Ok(())
    }

    async fn spend(&mut self, time: Duration) -> Result<(), Halt> {
        // Never no time at all, so that the host gets a word in as it would with a real child.
        let end = Instant::now() + time.max(Duration::from_millis(1));
        loop {
            tokio::select! {
                biased;
                taken = self.take_command() => taken?,
                () = sleep_until(end) => return Ok(()),
            }
        }
    }

    async fn run_to_settling(&mut self) -> Result<(), Halt> {
        self.until(|agent| !agent.queued.is_empty()).await?;
        loop {
            let reply = self.ask_model().await?;
            let goes_on = match &reply.error {
                Some(_) => {
                    self.until(|agent| agent.may_retry.is_some()).await.map(|()| self.may_retry == Some(true))?
                }
                None => self.call_tool(&reply).await?,
            };
            self.queued.extend(reply.follow_up);
            if !goes_on && self.queued.is_empty() {
                return Ok(());
            }
        }
    }

    async fn ask_model(&mut self) -> Result<Reply, Halt> {
        self.messages.append(&mut self.queued);
        self.has_permit = !self.is_paced;
        self.may_retry = None;
        self.print(json!({ "type": "turn_start" }));
        self.print_queue();
        self.until(|agent| agent.has_permit).await?;

        let others_in_flight = self.fake.log.lock().unwrap().in_flight;
        let request = Request {
            messages: self.messages.clone(),
            turn: self.turn,
            model: self.model.clone(),
            at: Instant::now(),
            others_in_flight,
        };
        let reply = (self.fake.script)(&request);
        let served = usize::from(reply.error.is_none());
        self.fake.log.lock().unwrap().requests.push(request);
        self.fake.log.lock().unwrap().in_flight += served;
        let waited = self.spend(reply.takes).await;
        self.fake.log.lock().unwrap().in_flight -= served;
        waited?;
        if reply.crashes {
            return Err(Halt::Gone);
        }
        self.turn += served;
        self.print_reply(&reply);
        Ok(reply)
    }

    fn print_reply(&mut self, reply: &Reply) {
        if reply.error.is_some() {
            self.is_paced = true;
            self.report(
                json!({ "awaitsRetry": { "retryAfterMs": reply.retry_after.map(|wait| wait.as_millis() as u64) } }),
            );
        }
        let stop = match reply {
            Reply { error: Some(_), .. } => "error",
            Reply { is_cut: true, .. } => "length",
            Reply { command: None, value: None, .. } => "stop",
            _ => "toolUse",
        };
        let command = reply.command.as_ref().map(|(command, _)| command);
        let message = json!({
            "role": "assistant",
            "content": [{ "text": reply.text }, { "arguments": { "command": command } }],
            "usage": { "input": 100, "output": 10, "totalTokens": 110, "cost": { "total": reply.cost } },
            "stopReason": stop,
            "errorMessage": reply.error,
            "endTurn": !reply.is_unfinished,
        });
        self.print(json!({ "type": "message_end", "message": message }));
    }

    /// Whether the model is asked again.
    async fn call_tool(&mut self, reply: &Reply) -> Result<bool, Halt> {
        if let Some(value) = &reply.value {
            let result = json!({ "details": { "submitted": value.to_string() } });
            self.print(json!({ "type": "tool_execution_end", "toolName": STRUCTURED_TOOL, "result": result }));
        }
        let Some((command, takes)) = &reply.command else { return Ok(false) };
        self.print(json!({ "type": "tool_execution_start", "toolName": "bash", "args": { "command": command } }));
        if !self.is_wrapping_up {
            self.spend(*takes).await?;
            self.fake.log.lock().unwrap().commands_run.push(command.clone());
        }
        self.print(json!({ "type": "tool_execution_end", "toolName": "bash", "isError": self.is_wrapping_up }));
        self.print(
            json!({ "type": "message_end", "message": { "role": "toolResult", "content": [{ "text": command }] } }),
        );
        Ok(true)
    }
}
