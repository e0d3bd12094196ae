//! Decides what follows a request that failed: a wait, another model, or the end.

use std::time::Duration;

use tokio::time::Instant;

use super::{Conversation, End};
use crate::events::FailedRequest;
use crate::pi::{ChildCommand, Order};
use crate::runs::admission::{GaveUp, PATIENCE, ProviderError, Remedy};
use crate::runs::{Handle, Reset, Waiter};
use crate::text::one_line;

/// As many as Pi makes by default. A child with a further model goes on to that after them.
const TRIES_ON_ONE_MODEL: u32 = 4;
/// A fan-out meets rate limits in the ordinary way, so they get at least this long to pass.
const SHORT_WAIT: Duration = Duration::from_secs(60);
const CAUSE_IN_A_NOTE_BYTES: usize = 160;

/// The workflow of a child, which may pause until a provider's reset.
pub struct Pausable {
    pub workflow: Handle,
    pub is_on_screen: bool,
    pub longest: Duration,
}

impl Pausable {
    /// Only where that holds nobody up, and a person can see it and stop it.
    fn may_pause_for(&self, wait: Duration) -> bool {
        let waiter = self.workflow.waiter();
        wait <= self.longest && (waiter == Waiter::Kept || waiter == Waiter::Background && self.is_on_screen)
    }
}

/// The requests that have failed on this model since the last that succeeded.
#[derive(Clone, Copy)]
pub(super) struct Failures {
    count: u32,
    since: Instant,
    pub latest: ProviderError,
}

impl Failures {
    fn are_hopeless(self) -> bool {
        let has_tried = self.count >= TRIES_ON_ONE_MODEL;
        match self.latest.remedy {
            Remedy::User | Remedy::SmallerRequest => true,
            _ if self.latest.wait > Some(SHORT_WAIT) => true,
            Remedy::Slowing => has_tried && self.since.elapsed() >= SHORT_WAIT,
            Remedy::Waiting | Remedy::Retrying => has_tried,
            Remedy::Unknown => false,
        }
    }
}

impl Conversation {
    /// The helper asks nothing about a request that was aborted.
    pub(super) fn hear_failed_request(&mut self) {
        let Some(FailedRequest { status, retry_after_ms, are_retries_off }) = self.failed_request.take() else {
            return self.pacer.drop_request();
        };
        let retry_after = retry_after_ms.map(|ms| Duration::from_millis(ms as u64));
        let latest = ProviderError::of(self.last_error.as_deref().unwrap_or_default(), status, retry_after);
        let (count, since) = self.failures.map_or((1, Instant::now()), |it| (it.count + 1, it.since));
        let failures = *self.failures.insert(Failures { count, since, latest });
        let request = self.pacer.failed();

        let is_lost = failures.are_hopeless() || are_retries_off && latest.remedy != Remedy::Unknown;
        if is_lost && self.take_next_model() {
            return;
        }
        if let Some(wait) = latest.wait.filter(|wait| *wait > PATIENCE) {
            return self.await_reset(wait, are_retries_off);
        }
        let is_worth_a_wait = match latest.remedy {
            Remedy::Slowing | Remedy::Waiting => !are_retries_off,
            Remedy::Retrying => !self.next_models.is_empty(),
            Remedy::User | Remedy::SmallerRequest | Remedy::Unknown => false,
        };
        let verdict = if is_worth_a_wait { request.refused(latest.wait).map(|()| true) } else { Ok(false) };
        match verdict {
            Ok(may_retry) => self.send(ChildCommand::Order(Order::MayRetry(may_retry))),
            Err(_) if self.take_next_model() => {}
            Err(cause) => self.give_up(&cause),
        }
    }

    /// Pi goes by words, and would try a refusal again that is known to be final.
    pub(super) fn hear_of_pis_retry(&mut self) {
        let is_final = |it: Failures| matches!(it.latest.remedy, Remedy::User | Remedy::SmallerRequest);
        if self.failures.is_some_and(is_final) && !self.pacer.is_waiting_for_reset() {
            self.end(End::ProviderFailed(self.last_error.clone().unwrap_or_default()));
        }
    }

    /// The request has its model by now. So a child with a further one makes it, and changes if it fails.
    pub(super) fn hear_of_spent_patience(&mut self, cause: &GaveUp) {
        if self.next_models.is_empty() {
            return self.give_up(cause);
        }
        self.pacer.force_request();
        self.send(ChildCommand::Order(Order::Permit));
    }

    fn take_next_model(&mut self) -> bool {
        let Some((next, throttle)) = self.next_models.pop_front() else { return false };
        let cause = one_line(self.last_error.as_deref().unwrap_or_default(), CAUSE_IN_A_NOTE_BYTES);
        self.notes
            .add(&format!("Model: the child went on with {}, after this from the one before: {cause}", next.name()));
        self.failures = None;
        self.pacer.change_provider(throttle);
        self.new_model = Some(next.name());
        self.send(ChildCommand::Order(Order::RetryOn(next)));
        true
    }

    /// The child waits in its session, so that none of its tool calls is made twice.
    fn await_reset(&mut self, wait: Duration, are_retries_off: bool) {
        let reset = Reset::after(wait);
        match self.pausable.as_ref().filter(|it| !are_retries_off && it.may_pause_for(wait)) {
            Some(Pausable { workflow, .. }) => {
                workflow.pause_until(reset);
                self.pacer.pause_with(workflow.clone());
                self.send(ChildCommand::Order(Order::MayRetry(true)));
            }
            None => self.end(End::AwaitsReset(reset)),
        }
    }

    fn give_up(&mut self, cause: &GaveUp) {
        self.end(End::Failed(format!("{cause} Resume later. {}", self.last_error.as_deref().unwrap_or_default())));
    }
}
