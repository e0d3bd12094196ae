//! A provider caches a request only once it answers it. So of the forks that begin alike, one goes first, and the
//! others read what it has written.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::runs::{Handle, State};

const LONGEST_HEAD_START: Duration = Duration::from_secs(3);
/// The shortest time for which providers keep a cache.
const CACHE_LIFETIME: Duration = Duration::from_secs(300);
/// A run wakes nobody when its text grows.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

/// What the requests of two forks must have in common to share a cache.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Prefix {
    /// `None` for a parent that has no file.
    pub(super) source: Option<PathBuf>,
    pub(super) leaf: Option<String>,
    pub(super) model: Option<String>,
    pub(super) tools: Vec<String>,
}

#[derive(Default)]
pub struct HeadStarts(Mutex<HashMap<Prefix, (Handle, Instant)>>);

impl HeadStarts {
    /// Returns at once for the first run with this prefix.
    pub async fn wait_for_first(&self, prefix: Prefix, run: Handle) {
        let own_id = run.id().to_owned();
        let (first, since) = {
            let mut firsts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            firsts.retain(|_, (_, since)| since.elapsed() < CACHE_LIFETIME);
            firsts.entry(prefix).or_insert_with(|| (run, Instant::now())).clone()
        };
        let answering = async {
            while first.id() != own_id && !has_been_answered(&first) {
                sleep(LOOK_INTERVAL).await;
            }
        };
        let _ = timeout_at(since + LONGEST_HEAD_START, answering).await;
    }
}

fn has_been_answered(run: &Handle) -> bool {
    let now = run.live_state();
    now.activity.has_streamed || now.activity.usage.output > 0 || matches!(now.state, State::Ended(_))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Activity;
    use crate::runs::{Kind, NewRun, Registry, Waiter};

    #[tokio::test(start_paused = true)]
    async fn the_others_wait_until_the_first_is_answered_and_at_most_three_seconds() {
        let (starts, registry, began) = (HeadStarts::default(), Registry::default(), Instant::now());
        let [first, second, third] = ["1", "2", "3"].map(|id| {
            let (id, name, waiter) = (id.to_owned(), String::new(), Waiter::Foreground);
            registry.register(NewRun { id, kind: Kind::Child, label: None, name, parent: None, waiter })
        });
        let on = |model: &str| Prefix { source: None, leaf: None, model: Some(model.into()), tools: Vec::new() };

        starts.wait_for_first(on("quick"), first.handle()).await;
        starts.wait_for_first(on("silent"), second.handle()).await;
        assert_eq!(began.elapsed(), Duration::ZERO);
        let answer = async {
            sleep(Duration::from_secs(1)).await;
            let mut activity = Activity::default();
            activity.has_streamed = true;
            first.show(&activity, None, 0);
        };
        tokio::join!(starts.wait_for_first(on("quick"), third.handle()), answer);
        assert_eq!(began.elapsed().as_secs(), 1);
        for _ in 0..2 {
            starts.wait_for_first(on("silent"), third.handle()).await;
            assert_eq!(began.elapsed(), LONGEST_HEAD_START);
        }
    }
}
