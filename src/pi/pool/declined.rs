//! The calls that a shared worker has lately refused, so that a spare is made ready for the next such call.
//!
//! That call still asks the shared worker first, since the cause may have been mended.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::pi::launch::Launch;

const MAX_REMEMBERED: usize = 16;

#[derive(Default)]
pub struct Declined(Mutex<Vec<Launch>>);

impl Declined {
    fn recent(&self) -> MutexGuard<'_, Vec<Launch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has(&self, launch: &Launch) -> bool {
        self.recent().iter().any(|refused| refused.loads_alike(launch))
    }

    pub fn remember(&self, launch: &Launch) {
        self.forget(launch);
        let mut recent = self.recent();
        recent.insert(0, launch.clone());
        recent.truncate(MAX_REMEMBERED);
    }

    pub fn forget(&self, launch: &Launch) {
        self.recent().retain(|refused| !refused.loads_alike(launch));
    }
}
