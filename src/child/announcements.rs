//! What other extensions hear of a child, in the form that `@tintinweb/pi-subagents` has given to `pi.events`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::receipt::Ending;
use crate::budget::{Keep, TextLimit};
use crate::runs::{Handle, Outcome, State, Stop, Waiter};
use crate::store::{Answer, blocking};
use crate::usage::Usage;

/// What that package calls a child with no agent.
const NO_AGENT: &str = "general-purpose";
const RESULT_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Milestone {
    Created,
    Started,
    Completed,
    Failed,
}

type Listener = mpsc::UnboundedSender<(Milestone, Value)>;

#[derive(Default)]
pub struct Announcements(Mutex<Option<Listener>>);

impl Announcements {
    /// Each with its event's data, for as long as a Pi is there to hear.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<(Milestone, Value)> {
        let (listener, heard) = mpsc::unbounded_channel();
        *self.listener() = Some(listener);
        heard
    }

    fn listener(&self) -> MutexGuard<'_, Option<Listener>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells of `run` while `work` carries it out.
    pub(super) async fn follow(
        &self,
        run: &Handle,
        agent: Option<String>,
        is_tool_call: bool,
        work: impl Future<Output = (Ending, Answer)>,
    ) -> (Ending, Answer) {
        let tell = |milestone, mut data: Value| {
            data["id"] = run.id().into();
            data["type"] = agent.as_deref().unwrap_or(NO_AGENT).into();
            data["description"] = run.name().into();
            self.listener().as_ref().inspect(|listener| drop(listener.send((milestone, data))));
        };
        if is_tool_call && run.waiter() != Waiter::Foreground {
            tell(Milestone::Created, json!({ "isBackground": true }));
        }
        let start = async {
            run.until(|now| now.state != State::Queued).await;
            if !matches!(run.live_state().state, State::Ended(_)) {
                tell(Milestone::Started, json!({}));
            }
        };
        let ((ending, mut answer), ()) = tokio::join!(work, start);
        if self.listener().is_none() {
            return (ending, answer);
        }
        let (excerpt, answer) = blocking(move || (answer.excerpt(RESULT_BYTES), answer)).await;
        let result =
            excerpt.map(|all| all.project(TextLimit::bytes(RESULT_BYTES), Keep::Both).text).unwrap_or_default();
        let (milestone, status) = match run.live_state().state {
            State::Ended(Outcome::Done) => (Milestone::Completed, "completed"),
            State::Ended(Outcome::Stopped(Stop::Person | Stop::Model | Stop::Cancelled)) => {
                (Milestone::Failed, "stopped")
            }
            State::Ended(Outcome::Stopped(_)) => (Milestone::Failed, "aborted"),
            _ => (Milestone::Failed, "error"),
        };
        tell(milestone, last_words(&ending, status, result));
        (ending, answer)
    }
}

fn last_words(Ending { error, usage, stats, .. }: &Ending, status: &str, result: String) -> Value {
    let mut data =
        json!({ "status": status, "result": result, "durationMs": stats.elapsed_ms, "toolUses": stats.tool_calls });
    if let Some(error) = error {
        data["error"] = error.as_str().into();
    }
    if *usage != Usage::default() {
        let total = usage.input.saturating_add(usage.output).saturating_add(usage.cache_write);
        data["tokens"] = json!({ "input": usage.input, "output": usage.output, "total": total });
        data["usage"] = json!(usage);
    }
    data
}
