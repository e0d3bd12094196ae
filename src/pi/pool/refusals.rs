//! The calls that a shared worker has lately refused, so that a spare is made ready for the next such call.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::pi::launch::Launch;

/// The cause may be mended while the host runs.
const MEMORY: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 16;

#[derive(Default)]
pub struct Refusals(Mutex<Vec<(Launch, Instant)>>);

impl Refusals {
    fn recent(&self) -> MutexGuard<'_, Vec<(Launch, Instant)>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, at)| at.elapsed() < MEMORY);
        all
    }

    pub fn has(&self, launch: &Launch) -> bool {
        self.recent().iter().any(|(refused, _)| refused.loads_alike(launch))
    }

    pub fn remember(&self, launch: &Launch) {
        self.forget(launch);
        let mut recent = self.recent();
        recent.insert(0, (launch.clone(), Instant::now()));
        recent.truncate(MAX_REMEMBERED);
    }

    pub fn forget(&self, launch: &Launch) {
        self.recent().retain(|(refused, _)| !refused.loads_alike(launch));
    }
}
