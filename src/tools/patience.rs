//! How long a call waits for a run that it did not start.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::invocation::Invocation;
use crate::error::{Result, refuse};

/// Once patience has run out, this is still given to find that a run has already ended.
const LAST_LOOK: Duration = Duration::from_millis(10);
const TIME_IS_UP: &str = "The wait reached its `timeoutMs`. What is still running will come as a message.";
const SPOKEN_TO: &str = "The wait ended because you have a message. What is still running will come as a message.";

#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    pub invocation: &'a Invocation,
    deadline: Option<Instant>,
    yields_to_a_message: bool,
}

impl<'a> Patience<'a> {
    pub fn endless(invocation: &'a Invocation) -> Self {
        Self { invocation, deadline: None, yields_to_a_message: false }
    }

    /// Models fill an optional number with zero.
    pub fn of_wait(invocation: &'a Invocation, timeout_ms: Option<f64>) -> Result<Self> {
        if let Some(ms) = timeout_ms.filter(|ms| *ms < 0.0) {
            refuse!(Invalid, "`timeoutMs` must be a positive number of milliseconds, not {ms}. Omit it for no limit.");
        }
        let limit = timeout_ms.filter(|ms| *ms > 0.0).map(|ms| Duration::from_millis(u64::from(ms as u32)));
        // A script's loop would spin, since the message is not read before the script ends.
        let yields_to_a_message = !invocation.is_from_script();
        Ok(Self { invocation, deadline: limit.map(|limit| Instant::now() + limit), yields_to_a_message })
    }

    /// The inner error says why the wait was given up.
    pub async fn wait_for(self, end: impl Future<Output = ()>) -> Result<Result<(), &'static str>> {
        let time_is_up = async {
            match self.deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        };
        let mut end = pin!(end);
        let why = tokio::select! {
            biased;
            () = &mut end => return Ok(Ok(())),
            () = self.invocation.cancel.cancelled() => refuse!(Cancelled, "The wait was cancelled. The result will come as a message."),
            () = self.invocation.spoken_to.cancelled(), if self.yields_to_a_message => SPOKEN_TO,
            () = time_is_up => TIME_IS_UP,
        };
        Ok(timeout(LAST_LOOK, end).await.map_err(|_| why))
    }
}
