//! The provider that gives each session a Pi process of its own.

use std::thread::available_parallelism;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::process::Child;
use super::session::{ChildSession, Closing, Command, Event, Failure, Opening, Profile, Provider};
use crate::events::Collector;
use crate::store::Answer;
use crate::tree::Process;

/// Starting Pi is all computing. More at once would only make each of them slow.
const STARTS_PER_CORE: usize = 2;

pub struct OwnProcesses {
    starts: Semaphore,
}

impl Default for OwnProcesses {
    fn default() -> Self {
        Self { starts: Semaphore::new(available_parallelism().map_or(1, usize::from) * STARTS_PER_CORE) }
    }
}

#[async_trait]
impl Provider for OwnProcesses {
    async fn open(&self, wanted: Opening<'_>, cancel: &CancellationToken) -> Result<Box<dyn ChildSession>, Failure> {
        let _start = cancel.run_until_cancelled(self.starts.acquire()).await.ok_or(Failure::Cancelled)?;
        Ok(Box::new(Child::start(wanted.launch, Some(&wanted.session), wanted.config, cancel).await?))
    }
}

#[async_trait]
impl ChildSession for Child {
    fn profile(&self) -> Profile {
        Profile { model: self.model.clone(), thinking: self.thinking, takes_commands: self.takes_commands() }
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        &mut self.collector
    }

    fn send(&mut self, id: &str, command: &Command) {
        self.send_command(id, command);
    }

    fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        self.answer_dialog(id, answer);
    }

    async fn next(&mut self) -> Event {
        self.next().await
    }

    fn take_stderr(&mut self) -> String {
        self.take_stderr()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        self.leftovers().await
    }

    async fn close(self: Box<Self>, closing: Closing) {
        match closing {
            Closing::Unused => self.discard().await,
            _ => self.stop(closing == Closing::SparingLeftovers).await,
        }
    }
}
