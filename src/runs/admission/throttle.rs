//! The requests that this host's children make of one provider.
//!
//! Nothing waits until the provider refuses a request. Then:
//!
//! 1. All requests pause, for the time that `Retry-After` names, or else for one that doubles while refusals go on.
//! 2. No more are let through at once than the provider was serving when it refused.
//! 3. That number grows with successes, faster each time, until it is no bound.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout_at};

/// A child stops waiting when the provider has served nothing for this long.
pub const PATIENCE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A limit is forgotten this long after its last pause.
const MEMORY: Duration = Duration::from_secs(120);
/// Each try at a higher rate may cost everyone a pause, so it comes only after this many rounds of successes.
const ROUNDS_BEFORE_GROWTH: usize = 2;

#[derive(Clone, Default)]
pub struct Throttle {
    traffic: watch::Sender<Traffic>,
    /// Held by the first in line. Tokio grants it in order.
    line: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Traffic {
    in_flight: usize,
    limit: Option<RateLimit>,
}

struct RateLimit {
    at_once: usize,
    paused_until: Instant,
    next_pause: Duration,
    /// Since the last refusal or growth.
    successes: usize,
    growth: usize,
    /// The first refusal since the last success.
    failing_since: Option<Instant>,
}

/// A request, counted until this is dropped.
pub struct InFlight(Throttle);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("The provider served no request for {} minutes.", PATIENCE.as_secs() / 60)]
pub struct GaveUp;

impl Traffic {
    fn limit(&self) -> Option<&RateLimit> {
        self.limit.as_ref().filter(|limit| Instant::now() < limit.paused_until + MEMORY)
    }
}

impl Throttle {
    pub fn is_limited(&self) -> bool {
        self.traffic.borrow().limit().is_some()
    }

    pub async fn limited(&self) {
        // It fails only when the sender is gone, and `self` holds that.
        let _ = self.traffic.subscribe().wait_for(|traffic| traffic.limit().is_some()).await;
    }

    /// For a request that did not wait.
    pub fn count(&self) -> InFlight {
        self.traffic.send_modify(|traffic| traffic.in_flight += 1);
        InFlight(self.clone())
    }

    /// Waits until a request may go.
    pub async fn permit(self) -> Result<InFlight, GaveUp> {
        let asked = Instant::now();
        let _first_in_line = self.line.lock().await;
        let mut changes = self.traffic.subscribe();
        loop {
            let wait = changes.borrow_and_update().next_look(asked)?;
            let Some(next_look) = wait else { return Ok(self.count()) };
            let _ = timeout_at(next_look, changes.changed()).await;
        }
    }
}

impl Traffic {
    /// `None` when a request may go now.
    fn next_look(&self, asked: Instant) -> Result<Option<Instant>, GaveUp> {
        let Some(limit) = self.limit() else { return Ok(None) };
        let now = Instant::now();
        // A request that comes after patience ran out gets one try of its own.
        let give_up_at = limit.failing_since.map(|since| since + PATIENCE).filter(|time| asked <= *time);
        let wanted = match () {
            () if give_up_at.is_some_and(|time| now >= time) => return Err(GaveUp),
            () if now < limit.paused_until => limit.paused_until,
            () if self.in_flight >= limit.at_once => limit.paused_until + MEMORY,
            () => return Ok(None),
        };
        Ok(Some(give_up_at.map_or(wanted, |time| time.min(wanted))))
    }
}

impl InFlight {
    pub fn succeeded(self) {
        self.0.traffic.send_modify(|traffic| {
            let Some(limit) = &mut traffic.limit else { return };
            limit.failing_since = None;
            limit.next_pause = FIRST_PAUSE;
            limit.successes += 1;
            if limit.successes >= limit.at_once.saturating_mul(ROUNDS_BEFORE_GROWTH) {
                limit.at_once += limit.growth;
                limit.growth *= 2;
                limit.successes = 0;
            }
        });
    }

    /// Records a rate limit. An error means that this request should not be tried again.
    pub fn refused(self, retry_after: Option<Duration>) -> Result<(), GaveUp> {
        let now = Instant::now();
        let mut failing_since = now;
        self.0.traffic.send_modify(|traffic| {
            let earlier = traffic.limit();
            let paused_until = earlier.map_or(now, |limit| limit.paused_until);
            let pause = earlier.map_or(FIRST_PAUSE, |limit| limit.next_pause);
            failing_since = earlier.and_then(|limit| limit.failing_since).unwrap_or(now);
            // Requests that were refused together count as one refusal.
            let is_new_refusal = now >= paused_until;
            let own_pause = if is_new_refusal { pause } else { Duration::ZERO };
            let being_served = (traffic.in_flight - 1).max(1);
            traffic.limit = Some(RateLimit {
                at_once: earlier.map_or(being_served, |limit| limit.at_once.min(being_served)),
                paused_until: paused_until.max(now + retry_after.unwrap_or_default().clamp(own_pause, PATIENCE)),
                next_pause: if is_new_refusal { (pause * 2).min(LONGEST_PAUSE) } else { pause },
                successes: 0,
                growth: 1,
                failing_since: Some(failing_since),
            });
        });
        if now >= failing_since + PATIENCE { Err(GaveUp) } else { Ok(()) }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.traffic.send_modify(|traffic| traffic.in_flight -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use futures_util::FutureExt;
    use tokio::time::sleep;

    use super::*;

    fn all_permits(throttle: &Throttle) -> Vec<InFlight> {
        iter::from_fn(|| throttle.clone().permit().now_or_never()?.ok()).take(16).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn everyone_waits_out_retry_after_then_goes_at_the_served_rate_and_speeds_up() {
        let throttle = Throttle::default();
        let mut served = all_permits(&throttle);
        for refused in served.split_off(2) {
            refused.refused(Some(Duration::from_secs(30))).unwrap();
        }
        drop(served);
        sleep(Duration::from_secs(29)).await;
        assert_eq!(all_permits(&throttle).len(), 0);
        sleep(Duration::from_secs(1)).await;
        let round = || all_permits(&throttle).into_iter().map(InFlight::succeeded).count();
        assert_eq!([(); 9].map(|()| round()), [2, 2, 3, 3, 5, 5, 9, 9, 16]);
    }

    #[tokio::test(start_paused = true)]
    async fn patience_ends_after_ten_minutes_and_a_later_call_starts_afresh() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let try_once = async || throttle.clone().permit().await?.refused(None);
        let mut tries = 0;
        while try_once().await.is_ok() {
            tries += 1;
        }
        assert_eq!((start.elapsed(), tries), (PATIENCE, 15));
        sleep(MEMORY + LONGEST_PAUSE).await;
        assert_eq!(try_once().await, Ok(()));
    }
}
