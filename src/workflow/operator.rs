//! Calls with the same `operator` continue one child session, in the order in which they were made.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OwnedMutexGuard;

use super::options::Setup;
use crate::error::{Result, refuse};
use crate::subagent::Request;

/// Tokio's mutex is fair, which is what keeps the order.
#[derive(Default)]
pub struct Operators(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Conversation>>>>>);

/// Empty until one of the operator's calls has written a session.
pub type Turn = OwnedMutexGuard<Option<Conversation>>;

pub struct Conversation {
    pub session: PathBuf,
    pub setup: Setup,
}

impl Operators {
    pub async fn turn(&self, name: String) -> Turn {
        let operator = Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default());
        operator.lock_owned().await
    }
}

impl Conversation {
    /// A later call may repeat the options of the first, or leave them out, but cannot change them.
    pub fn request(&self, given: &Setup, base: Request) -> Result<Request> {
        fn differs<T: PartialEq>(given: &Option<T>, first: &Option<T>) -> bool {
            given.is_some() && given != first
        }
        let first = &self.setup;
        let options = [
            ("model", differs(&given.model, &first.model)),
            ("effort", differs(&given.thinking, &first.thinking)),
            ("tools", differs(&given.tools, &first.tools)),
            ("working_dir", differs(&given.cwd, &first.cwd)),
            ("agent_type", differs(&given.agent, &first.agent)),
            ("isolation", given.isolate && !first.isolate),
        ];
        if let Some((name, _)) = options.into_iter().find(|&(_, differs)| differs) {
            refuse!("An operator keeps the `{name}` of its first call. Leave it out, or use another operator.");
        }
        Ok(Request { resume: Some(self.session.to_string_lossy().into_owned()), ..base })
    }
}
