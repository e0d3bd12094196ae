//! A running Pi: its pipes and its tree.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::helper::envelope;
use super::link::{Link, Outlet};
use super::session::{ChildSession, Closing, Command, Event, Profile};
use crate::events::{Collector, Signal};
use crate::store::Answer;
use crate::tree::{Exit, Leftovers, Process, Spawn, Tree};

/// A grandchild can keep the pipes open for ever after Pi has gone.
const DRAIN: Duration = Duration::from_millis(200);
/// This, an abort and the tree's own deadline stay under the three seconds promised for a stop.
pub const EXIT_PATIENCE: Duration = Duration::from_millis(500);

/// How long a process with no child in it waits for one.
pub const IDLE_LIFETIME: Duration = Duration::from_secs(120);

pub struct PiProcess {
    pub profile: Profile,
    pub link: Link,
    pub tree: Tree,
    is_stdout_open: bool,
    stderr: Outlet,
    stderr_tail: VecDeque<u8>,
    stderr_bytes: usize,
    /// How Pi ended, and until when its pipes are still read.
    exit: Option<(Exit, Instant)>,
}

impl PiProcess {
    /// It counts as taking no commands until it has answered one.
    pub fn spawn(spawn: &Spawn, stderr_bytes: usize) -> io::Result<Self> {
        let (tree, pipes) = Tree::spawn(spawn)?;
        Ok(Self {
            profile: Profile::default(),
            link: Link::new(pipes.stdin, pipes.stdout),
            tree,
            is_stdout_open: true,
            stderr: Outlet::new(pipes.stderr),
            stderr_tail: VecDeque::new(),
            stderr_bytes,
            exit: None,
        })
    }

    /// Reads and drops all output, and cancels every dialog, until Pi has gone. Cancel-safe.
    pub async fn drain(&mut self) -> Exit {
        loop {
            match self.next().await {
                Event::Signal(Signal::Dialog { id, .. }) => self.link.answer_dialog(&id, None),
                Event::Gone(exit) => return exit,
                Event::Signal(_) | Event::Output => {}
            }
        }
    }

    pub async fn end(mut self, closing: Closing) {
        if closing != Closing::Unused {
            self.link.close_input();
            let _ = timeout(EXIT_PATIENCE, self.drain()).await;
        }
        let leftovers = if closing == Closing::SparingLeftovers { Leftovers::Spare } else { Leftovers::End };
        self.tree.end(leftovers).await;
    }
}

#[async_trait]
impl ChildSession for PiProcess {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        &mut self.link.collector
    }

    fn send(&mut self, id: &str, command: &Command) {
        if self.profile.takes_commands {
            self.link.send(&command.to_rpc(id));
        } else if let Command::Task { assignment, text } = command {
            self.link.send_all_input(&envelope(Some(assignment), text));
        }
    }

    fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        self.link.answer_dialog(id, answer);
    }

    async fn next(&mut self) -> Event {
        loop {
            if let Some((exit, until)) = &self.exit
                && self.link.collector.signals.is_empty()
                && (Instant::now() >= *until || !self.is_stdout_open && self.stderr.is_closed())
            {
                return Event::Gone(exit.clone());
            }
            let drained_at = self.exit.as_ref().map(|(_, until)| *until);
            tokio::select! {
                event = self.link.next(), if self.is_stdout_open => match event {
                    Some(event) => return event,
                    None => self.is_stdout_open = false,
                },
                output = self.stderr.read() => {
                    self.stderr_tail.extend(&output[output.len().saturating_sub(self.stderr_bytes)..]);
                    self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(self.stderr_bytes));
                }
                exit = self.tree.exited(), if drained_at.is_none() => self.exit = Some((exit, Instant::now() + DRAIN)),
                () = sleep_until(drained_at.unwrap_or_else(Instant::now)), if drained_at.is_some() => {}
            }
        }
    }

    fn take_stderr(&mut self) -> String {
        String::from_utf8_lossy(&Vec::from(std::mem::take(&mut self.stderr_tail))).trim().to_owned()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        self.tree.leftovers().await
    }

    async fn close(self: Box<Self>, closing: Closing) {
        self.end(closing).await;
    }
}
