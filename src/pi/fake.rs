//! A child in memory, for quick tests of everything above this module.
//!
//! It plays Pi's agent loop with our helper loaded, and prints Pi's events for the real collector to read. A test
//! scripts its model: `Fake::new(|request| Reply::text("done").taking(seconds(3)))`. Pause the clock to skip the waits.

mod agent;

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::session::{ChildCommand, ChildEvent, ChildSession, Closing, Failure, Opening, Profile, SessionSource};
use crate::events::Collector;
use crate::model::Model;
use crate::store::Answer;
use crate::tree::{Exit, Process};

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// What the scripted model is asked.
#[derive(Clone, Debug)]
pub struct Request {
    /// The task, and then each message that the child was given.
    pub messages: Vec<String>,
    /// How many replies this child has had, not counting failures.
    pub turn: usize,
    pub model: String,
    pub at: Instant,
    /// Requests of all children that are being served, not counting this one.
    pub others_in_flight: usize,
}

impl Request {
    pub fn task(&self) -> &str {
        &self.messages[0]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub takes: Duration,
    pub cost: f64,
    /// A `bash` call with this command, which takes this long. Its result is the command.
    pub command: Option<(String, Duration)>,
    /// A call of the structured tool.
    pub value: Option<Value>,
    pub error: Option<String>,
    pub retry_after: Option<Duration>,
    pub is_unfinished: bool,
    /// It ends at the limit on output.
    pub is_cut: bool,
    /// What an extension in the child says next.
    pub follow_up: Option<String>,
    pub crashes: bool,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn command(command: impl Into<String>, takes: Duration) -> Self {
        Self { command: Some((command.into(), takes)), ..Self::default() }
    }

    pub fn error(message: &str) -> Self {
        Self { error: Some(message.to_owned()), ..Self::default() }
    }

    pub fn taking(self, takes: Duration) -> Self {
        Self { takes, ..self }
    }

    pub fn costing(self, cost: f64) -> Self {
        Self { cost, ..self }
    }
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    commands_run: Vec<String>,
    in_flight: usize,
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

#[derive(Clone)]
pub struct Fake {
    script: Arc<Script>,
    log: Arc<Mutex<Log>>,
}

impl Fake {
    /// An extension's `input` hook holds a message with this text for ever, and takes one with the next.
    pub const STUCK: &str = "stuck in a hook";
    pub const SWALLOWED: &str = "swallowed by a hook";
    pub const WINDOW: u64 = 200_000;

    /// A gate passes if its command is `true`.
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { script: Arc::new(script), log: Arc::default() })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().requests.clone()
    }

    /// The `bash` calls that ran to their end.
    pub fn commands_run(&self) -> Vec<String> {
        self.log.lock().unwrap().commands_run.clone()
    }
}

#[async_trait]
impl SessionSource for Fake {
    async fn open(&self, wanted: Opening<'_>, _cancel: &CancellationToken) -> Result<Box<dyn ChildSession>, Failure> {
        if !wanted.session.exists() {
            fs::write(&wanted.session, "{\"type\":\"session\"}\n").unwrap();
        }
        let (commands, inbox) = mpsc::unbounded_channel();
        let (outbox, lines) = mpsc::unbounded_channel();
        let agent = AbortOnDropHandle::new(tokio::spawn(agent::run(self.clone(), inbox, outbox)));
        Ok(Box::new(FakeSession { collector: Collector::default(), commands, lines, _agent: agent }))
    }
}

struct FakeSession {
    collector: Collector<Answer>,
    commands: mpsc::UnboundedSender<(String, ChildCommand)>,
    lines: mpsc::UnboundedReceiver<Value>,
    _agent: AbortOnDropHandle<()>,
}

#[async_trait]
impl ChildSession for FakeSession {
    fn profile(&self) -> Profile {
        let (provider, id) = ("fake".to_owned(), "model".to_owned());
        let model = Model { provider, id, context_window: Some(Fake::WINDOW), ..Model::default() };
        Profile { model: Some(model), thinking: None }
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        &mut self.collector
    }

    fn send(&mut self, id: &str, command: &ChildCommand) {
        let _ = self.commands.send((id.to_owned(), command.clone()));
    }

    fn answer_dialog(&mut self, _id: &str, _answer: Option<Value>) {}

    async fn next(&mut self) -> ChildEvent {
        if let Some(signal) = self.collector.signals.pop_front() {
            return ChildEvent::Signal(signal);
        }
        let Some(line) = self.lines.recv().await else { return ChildEvent::Gone(Exit::Code(1)) };
        self.collector.feed(format!("{line}\n").as_bytes());
        ChildEvent::Output
    }

    fn take_stderr(&mut self) -> String {
        String::new()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        Vec::new()
    }

    async fn close(self: Box<Self>, _closing: Closing) {}
}
