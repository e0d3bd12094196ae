//! The time at which a provider has said that it will serve again.

use std::fmt;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep_until};

/// A later one is as good as never, and could overflow a clock.
const LONGEST_WAIT: Duration = Duration::from_hours(366 * 24);
const LOOK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reset {
    deadline: Instant,
    /// The deadline stands still while the machine sleeps, and this does not.
    time: SystemTime,
}

impl Reset {
    pub fn after(wait: Duration) -> Self {
        let wait = wait.min(LONGEST_WAIT);
        Self { deadline: Instant::now() + wait, time: SystemTime::now() + wait }
    }

    fn time_left(self) -> Duration {
        let by_the_clock = self.time.duration_since(SystemTime::now()).unwrap_or_default();
        by_the_clock.min(self.deadline.saturating_duration_since(Instant::now()))
    }

    pub async fn passed(self) {
        while !self.time_left().is_zero() {
            sleep_until(Instant::now() + self.time_left().min(LOOK_INTERVAL)).await;
        }
    }
}

impl fmt::Display for Reset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minutes = self.time_left().as_secs().div_ceil(60);
        write!(f, "{} (in {}h {}m)", humantime::format_rfc3339_seconds(self.time), minutes / 60, minutes % 60)
    }
}
