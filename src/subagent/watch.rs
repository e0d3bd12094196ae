//! The handle through which others see, steer and stop a run. The run's own task owns the child.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{Status, Task};
use crate::backend::Child;
use crate::error::{Result, refuse};
use crate::events::Activity;
use crate::model::{Model, Thinking};
use crate::text::{one_line, printable};

/// Progress is shown no more often than this.
pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const MAX_WAITING_MESSAGES: usize = 16;
const MODEL_NAME_BYTES: usize = 100;

/// The figures of a run. All of them together stay within the 600 bytes allowed to `details`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct Stats {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    pub elapsed_ms: u64,
    pub tool_calls: u32,
    pub tokens: u64,
    pub cost: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Phase {
    #[default]
    Queued,
    Running {
        since: Instant,
    },
    Ended {
        status: Status,
        took: Duration,
    },
}

#[derive(Debug, Default)]
struct State {
    phase: Phase,
    activity: Activity,
    session: Option<PathBuf>,
    model: Option<String>,
    thinking: Option<Thinking>,
    /// Steering that the child has not been sent yet.
    messages: Vec<String>,
    /// Set once the child can take no further message.
    is_deaf: bool,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub cancel: CancellationToken,
    state: watch::Sender<State>,
    steered: Arc<Notify>,
}

impl Watch {
    pub fn new(cancel: CancellationToken) -> Self {
        Self { cancel, state: watch::Sender::default(), steered: Arc::default() }
    }

    pub fn activity(&self) -> Activity {
        self.state.borrow().activity.clone()
    }

    /// The start of the child's newest text.
    pub fn head(&self) -> String {
        // The head is cut at a byte count, perhaps inside a character.
        printable(self.state.borrow().activity.head.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    /// Known once the task has been sent.
    pub fn session(&self) -> Option<PathBuf> {
        self.state.borrow().session.clone()
    }

    pub fn stats(&self) -> Stats {
        let state = self.state.borrow();
        let (status, elapsed) = match state.phase {
            Phase::Queued => (Status::Running, Duration::ZERO),
            Phase::Running { since } => (Status::Running, since.elapsed()),
            Phase::Ended { status, took } => (status, took),
        };
        let while_running = |text: &Option<String>| text.clone().filter(|_| status == Status::Running);
        Stats {
            status,
            queued: matches!(state.phase, Phase::Queued).then_some(true),
            model: state.model.clone(),
            thinking: state.thinking,
            elapsed_ms: elapsed.as_millis() as u64,
            tool_calls: state.activity.tool_calls,
            tokens: state.activity.usage.total_tokens,
            cost: state.activity.usage.cost.total,
            tool: while_running(&state.activity.tool),
            retry: while_running(&state.activity.retry),
            truncated: None,
        }
    }

    pub fn steer(&self, message: Task) -> Result<()> {
        let state = self.state.borrow();
        if state.is_deaf {
            refuse!(
                "This child takes no more messages. When it has ended, call subagent with `resume` and its session path."
            );
        }
        if state.messages.len() >= MAX_WAITING_MESSAGES {
            refuse!("This child has {MAX_WAITING_MESSAGES} messages waiting. Send more once it has started.");
        }
        drop(state);
        self.state.send_modify(|state| state.messages.push(message.into_string()));
        self.steered.notify_one();
        Ok(())
    }

    pub(super) async fn steered(&self) {
        self.steered.notified().await;
    }

    /// With `is_last`, later messages are refused, so that none is accepted and then lost.
    pub(super) fn take_messages(&self, is_last: bool) -> Vec<String> {
        let mut messages = Vec::new();
        self.state.send_modify(|state| (messages, state.is_deaf) = (mem::take(&mut state.messages), is_last));
        messages
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.state.borrow().messages.is_empty()
    }

    pub(super) fn start(&self) {
        self.state.send_modify(|state| state.phase = Phase::Running { since: Instant::now() });
    }

    pub(super) fn assign(&self, child: &Child, session: PathBuf) {
        let model = child.model.as_ref().map(Model::name).map(|name| one_line(&name, MODEL_NAME_BYTES));
        self.state
            .send_modify(|state| (state.session, state.model, state.thinking) = (Some(session), model, child.thinking));
    }

    pub(super) fn show(&self, activity: &Activity) {
        self.state.send_modify(|state| state.activity.clone_from(activity));
    }

    pub(super) fn end(&self, status: Status) {
        let took = Duration::from_millis(self.stats().elapsed_ms);
        self.state.send_modify(|state| (state.phase, state.is_deaf) = (Phase::Ended { status, took }, true));
    }
}
