//! The commands that a child has yet to be sent, or to respond to.

use std::time::Duration;

use tokio::time::Instant;

use crate::events::Response;
use crate::pi::{ChildCommand, Order};
use crate::runs::Actor;

/// An extension's `input` hook can hold a prompt for ever.
pub const RESPONSE_PATIENCE: Duration = Duration::from_secs(60);
/// Pi refuses every prompt while it compacts, with this in its error.
const COMPACTING: &str = "compaction is in progress";
const RESEND_PAUSE: Duration = Duration::from_millis(200);

pub struct Pending {
    id: String,
    pub command: ChildCommand,
    /// Who wrote it, when it is a steering message.
    pub author: Option<Actor>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    SendAt(Instant),
    RespondBy(Instant),
}

#[derive(Default)]
pub struct Commands {
    pending: Vec<Pending>,
    count: u64,
}

impl Commands {
    pub fn push(&mut self, command: ChildCommand, author: Option<Actor>) {
        self.count += 1;
        let id = format!("task-{}", self.count);
        self.pending.push(Pending { id, command, author, stage: Stage::SendAt(Instant::now()) });
    }

    pub fn send_due(&mut self, mut send: impl FnMut(&str, &ChildCommand)) {
        let now = Instant::now();
        for pending in &mut self.pending {
            if matches!(pending.stage, Stage::SendAt(time) if time <= now) {
                send(&pending.id, &pending.command);
                pending.stage = Stage::RespondBy(now + RESPONSE_PATIENCE);
            }
        }
    }

    /// The command that this response is the end of.
    pub fn settle(&mut self, response: &Response) -> Option<Pending> {
        let index = self.pending.iter().position(|pending| pending.id == response.id)?;
        if response.error.as_ref().is_some_and(|error| error.contains(COMPACTING)) {
            self.pending[index].stage = Stage::SendAt(Instant::now() + RESEND_PAUSE);
            return None;
        }
        Some(self.pending.remove(index))
    }

    /// While a person is being asked or Pi compacts, no response is late.
    pub fn extend_patience(&mut self) {
        for pending in &mut self.pending {
            if let Stage::RespondBy(time) = &mut pending.stage {
                *time = Instant::now() + RESPONSE_PATIENCE;
            }
        }
    }

    pub fn take_overdue(&mut self) -> Option<Pending> {
        let is_overdue = |pending: &Pending| {
            matches!(pending.stage, Stage::RespondBy(_))
                && pending.deadline().is_some_and(|time| time <= Instant::now())
        };
        self.pending.iter().position(is_overdue).map(|index| self.pending.remove(index))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.pending.iter().filter_map(Pending::deadline).min()
    }

    pub fn count_steering(&self) -> usize {
        self.pending.iter().filter(|pending| pending.author.is_some()).count()
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn take_all(&mut self) -> Vec<Pending> {
        std::mem::take(&mut self.pending)
    }
}

impl Pending {
    fn deadline(&self) -> Option<Instant> {
        match (self.stage, &self.command) {
            // It responds when the user's command has finished, which is work like the child's own.
            (Stage::RespondBy(_), ChildCommand::Order(Order::Gate(_))) => None,
            (Stage::SendAt(time) | Stage::RespondBy(time), _) => Some(time),
        }
    }
}
