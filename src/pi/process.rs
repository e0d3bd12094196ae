//! A running Pi: its pipes and its tree.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep_until, timeout};

use super::channel::Channel;
use super::rpc::{Outlet, Rpc};
use super::session::{ChildEvent, Closing};
use crate::events::Signal;
use crate::tree::{Exit, Leftovers, Process, Spawn, Tree};

/// A grandchild can keep the pipes open for ever after Pi has gone.
const DRAIN: Duration = Duration::from_millis(200);
/// This, an abort and the tree's own deadline stay under the three seconds promised for a stop.
pub const EXIT_PATIENCE: Duration = Duration::from_millis(500);

pub struct PiProcess {
    pub rpc: Rpc,
    pub tree: Tree,
    is_stdout_open: bool,
    stderr: Outlet,
    stderr_tail: VecDeque<u8>,
    stderr_bytes: usize,
    /// How Pi ended, and until when its pipes are still read.
    exit: Option<(Exit, Instant)>,
}

impl PiProcess {
    pub fn spawn(spawn: &Spawn, stderr_bytes: usize) -> io::Result<Self> {
        let (tree, pipes) = Tree::spawn(spawn)?;
        Ok(Self {
            rpc: Rpc::new(pipes.stdin, pipes.stdout),
            tree,
            is_stdout_open: true,
            stderr: Outlet::new(pipes.stderr),
            stderr_tail: VecDeque::new(),
            stderr_bytes,
            exit: None,
        })
    }

    /// Reads and drops all output, and cancels every dialog, until Pi has gone. Cancel-safe.
    async fn drain(&mut self) {
        loop {
            match self.next().await {
                ChildEvent::Signal(Signal::Dialog { id, .. }) => self.rpc.answer_dialog(&id, None),
                ChildEvent::Gone(_) => return,
                ChildEvent::Signal(_) | ChildEvent::Output => {}
            }
        }
    }

    pub async fn end(mut self, closing: Closing) {
        if closing != Closing::Unused {
            self.rpc.close_input();
            let _ = timeout(EXIT_PATIENCE, self.drain()).await;
        }
        let leftovers = if closing == Closing::SparingLeftovers { Leftovers::Spare } else { Leftovers::End };
        self.tree.end(leftovers).await;
    }
}

#[async_trait]
impl Channel for PiProcess {
    fn rpc(&mut self) -> &mut Rpc {
        &mut self.rpc
    }

    async fn next(&mut self) -> ChildEvent {
        loop {
            if let Some((exit, until)) = &self.exit
                && self.rpc.collector.signals.is_empty()
                && (Instant::now() >= *until || !self.is_stdout_open && self.stderr.is_closed())
            {
                return ChildEvent::Gone(exit.clone());
            }
            let drained_at = self.exit.as_ref().map(|(_, until)| *until);
            tokio::select! {
                event = self.rpc.next(), if self.is_stdout_open => match event {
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

    fn has_lost_its_worker(&self) -> bool {
        false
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
