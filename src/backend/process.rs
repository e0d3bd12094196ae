//! A running child and its pipes.
//!
//! Every wait on a child goes through [`Child::next`], which also writes what is queued for its
//! stdin and drains both of its outputs. So neither side can block the other.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until, timeout};

use super::helper::envelope;
use super::launch::{Launch, Protocol};
use super::session::{Command, Event};
use crate::config::Config;
use crate::events::{Collector, Signal};
use crate::model::{Model, Thinking};
use crate::store::Answer;
use crate::tree::{Exit, Process, Tree};

/// What a pipe holds on Linux.
const READ_BYTES: usize = 64 * 1024;
/// A grandchild can keep the pipes open for ever after Pi has gone.
const DRAIN: Duration = Duration::from_millis(200);
/// This, an abort and the tree's own deadline stay under the three seconds promised for a stop.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

pub struct Child {
    pub collector: Collector<Answer>,
    /// As the child last reported them.
    pub model: Option<Model>,
    pub thinking: Option<Thinking>,
    pub(super) launch: Launch,
    pub(super) protocol: Protocol,
    tree: Tree,
    stdin: Option<ChildStdin>,
    unsent: VecDeque<u8>,
    stdout: Outlet<ChildStdout>,
    stderr: Outlet<ChildStderr>,
    stderr_tail: VecDeque<u8>,
    stderr_bytes: usize,
    /// How Pi ended, and until when its pipes are still read.
    exit: Option<(Exit, Instant)>,
    commands_sent: u64,
}

impl Child {
    pub(super) fn spawn(
        launch: &Launch,
        protocol: Protocol,
        session: Option<&Path>,
        config: &Config,
    ) -> io::Result<Self> {
        let (tree, pipes) = Tree::spawn(&launch.spawn(protocol, session))?;
        let mut collector = Collector::default();
        // Replies to commands are read with the default limit, whatever is set for a task's events.
        collector.begin(Config::default().event_bytes, 0, false);
        Ok(Self {
            collector,
            model: None,
            thinking: None,
            launch: launch.clone(),
            protocol,
            tree,
            stdin: Some(pipes.stdin),
            unsent: VecDeque::new(),
            stdout: Outlet::new(pipes.stdout),
            stderr: Outlet::new(pipes.stderr),
            stderr_tail: VecDeque::new(),
            stderr_bytes: config.stderr_bytes,
            exit: None,
            commands_sent: 0,
        })
    }

    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// Whether it can be steered, prompted again or reused.
    pub fn takes_commands(&self) -> bool {
        self.protocol == Protocol::Rpc
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(signal) = self.collector.signals.pop_front() {
                return Event::Signal(signal);
            }
            if let Some((exit, until)) = &self.exit
                && (Instant::now() >= *until || self.stdout.is_closed() && self.stderr.is_closed())
            {
                return Event::Gone(exit.clone());
            }
            let drained_at = self.exit.as_ref().map(|(_, until)| *until);
            tokio::select! {
                output = self.stdout.read() => {
                    self.collector.feed(output);
                    return Event::Output;
                }
                output = self.stderr.read() => {
                    self.stderr_tail.extend(&output[output.len().saturating_sub(self.stderr_bytes)..]);
                    self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(self.stderr_bytes));
                }
                written = write_some(&mut self.stdin, &self.unsent) => self.forget_written(written),
                exit = self.tree.exited(), if drained_at.is_none() => self.exit = Some((exit, Instant::now() + DRAIN)),
                () = sleep_until(drained_at.unwrap_or_else(Instant::now)), if drained_at.is_some() => {}
            }
        }
    }

    fn forget_written(&mut self, written: io::Result<usize>) {
        // A child that no longer reads is ending, and its exit will say why.
        self.unsent.drain(..written.unwrap_or(self.unsent.len()));
        if self.unsent.is_empty() {
            self.unsent = VecDeque::new();
            self.stdin.take_if(|_| self.protocol == Protocol::Json);
        }
    }

    fn send(&mut self, message: &Value) {
        self.unsent.extend(message.to_string().as_bytes());
        self.unsent.push_back(b'\n');
    }

    /// Returns the id that the response will carry.
    pub(super) fn command(&mut self, mut command: Value) -> String {
        self.commands_sent += 1;
        let id = self.commands_sent.to_string();
        command["id"] = json!(id);
        self.send(&command);
        id
    }

    pub fn send_command(&mut self, id: &str, command: &Command) {
        match (self.protocol, command) {
            (Protocol::Rpc, _) => self.send(&command.to_rpc(id)),
            (Protocol::Json, Command::Task { assignment, text }) => {
                self.unsent.extend(envelope(Some(assignment), text).as_bytes())
            }
            (Protocol::Json, _) => {}
        }
    }

    /// `None` cancels the dialog.
    pub fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        let (key, value) = match answer {
            Some(confirmed @ Value::Bool(_)) => ("confirmed", confirmed),
            Some(value) => ("value", value),
            None => ("cancelled", json!(true)),
        };
        self.send(&json!({ "type": "extension_ui_response", "id": id, key: value }));
    }

    pub fn take_stderr(&mut self) -> String {
        String::from_utf8_lossy(&Vec::from(std::mem::take(&mut self.stderr_tail))).trim().to_owned()
    }

    /// What its shell commands left running. Ask before stopping it.
    pub async fn leftovers(&mut self) -> Vec<Process> {
        self.tree.leftovers().await
    }

    pub async fn memory_bytes(&mut self) -> u64 {
        self.tree.memory_bytes().await
    }

    /// Lets Pi shut down, and then ends whatever is left of its tree.
    pub async fn stop(mut self, spare_leftovers: bool) {
        self.stdin = None;
        self.drain(EXIT_PATIENCE).await;
        self.tree.end(spare_leftovers).await;
    }

    /// For a child that has had no task, and so has nothing to save.
    pub async fn discard(self) {
        self.tree.end(false).await;
    }

    async fn drain(&mut self, patience: Duration) {
        let draining = async {
            loop {
                match self.next().await {
                    Event::Signal(Signal::Dialog { id, .. }) => self.answer_dialog(&id, None),
                    Event::Gone(_) => return,
                    Event::Signal(_) | Event::Output => {}
                }
            }
        };
        let _ = timeout(patience, draining).await;
    }
}

async fn write_some(stdin: &mut Option<ChildStdin>, unsent: &VecDeque<u8>) -> io::Result<usize> {
    match stdin {
        Some(stdin) if !unsent.is_empty() => stdin.write(unsent.as_slices().0).await,
        _ => pending().await,
    }
}

/// One of the child's outputs.
struct Outlet<R> {
    pipe: Option<R>,
    buffer: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Outlet<R> {
    fn new(pipe: R) -> Self {
        Self { pipe: Some(pipe), buffer: Vec::with_capacity(READ_BYTES) }
    }

    fn is_closed(&self) -> bool {
        self.pipe.is_none()
    }

    /// Empty once, at the end. After that it never returns.
    async fn read(&mut self) -> &[u8] {
        let Some(pipe) = &mut self.pipe else { return pending().await };
        self.buffer.clear();
        if pipe.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
            self.pipe = None;
        }
        &self.buffer
    }
}
