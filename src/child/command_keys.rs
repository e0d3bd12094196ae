//! Keys that come from a `!command`. It may need the terminal, so the parent's Pi runs it, and only for a provider
//! that a child is about to use.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

/// A request can be lost, as when Pi reloads its extensions. The child may do without the answer.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct CommandKeys(watch::Sender<State>);

#[derive(Default)]
struct State {
    pi: Option<mpsc::UnboundedSender<String>>,
    awaited: BTreeSet<String>,
    /// For the children of a kept run, whose Pi has gone.
    latest: BTreeMap<String, String>,
}

impl CommandKeys {
    /// The providers whose key is wanted, for as long as a Pi is there to ask.
    pub fn requests(&self) -> mpsc::UnboundedReceiver<String> {
        let (pi, requests) = mpsc::unbounded_channel();
        self.0.send_modify(|state| state.pi = Some(pi));
        requests
    }

    pub fn supply(&self, provider: String, key: Option<String>) {
        self.0.send_modify(|state| {
            state.awaited.remove(&provider);
            state.latest.extend(key.map(|key| (provider, key)));
        });
    }

    pub(super) async fn of(&self, provider: &str) -> Option<String> {
        let pi = self.0.borrow().pi.clone()?;
        self.0.send_if_modified(|state| state.awaited.insert(provider.to_owned()));
        let _ = pi.send(provider.to_owned());
        let mut changes = self.0.subscribe();
        tokio::select! {
            _ = changes.wait_for(|state| !state.awaited.contains(provider)) => {}
            () = pi.closed() => {}
            () = sleep(PATIENCE) => {}
        }
        self.0.borrow().latest.get(provider).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_is_asked_for_and_outlasts_the_pi_that_gave_it() {
        let (keys, began) = (CommandKeys::default(), tokio::time::Instant::now());
        let mut requests = keys.requests();
        let pi = async { keys.supply(requests.recv().await.unwrap(), Some("key".into())) };
        assert_eq!(tokio::join!(keys.of("used"), pi).0.unwrap(), "key");
        drop(requests);
        assert_eq!([keys.of("used").await, keys.of("other").await], [Some("key".into()), None]);
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}
