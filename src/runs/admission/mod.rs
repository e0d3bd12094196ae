//! The one gate that every child passes before it starts, and before each request to a provider that is refusing some.
//!
//! | Bound | Covers | Kept by |
//! |---|---|---|
//! | `maxChildren` | The `subagent` calls of one host | `queue` |
//! | `maxTotalChildren` | Every child under one parent, however deep | `places` |
//! | A provider's rate limit | The children of one host that use it | `throttle` |
//! | `workflowMaxCost` | The children of one workflow | `spending` |

mod places;
mod provider_error;
mod queue;
mod spending;
mod throttle;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

pub use places::{Loan, Places};
pub use provider_error::{ProviderError, Remedy};
pub use spending::{Spending, reaches};
pub use throttle::{GaveUp, InFlight, PATIENCE, Throttle};

use self::places::Place;
use self::queue::{Queue, Slot};
use crate::error::Result;
use crate::settings::config::Config;

pub struct Admission {
    pub places: Places,
    calls: Queue,
    /// By provider.
    throttles: Mutex<HashMap<String, Throttle>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applicant {
    Call,
    /// Its workflow bounds it in place of `maxChildren`.
    WorkflowChild,
}

/// Leave to run, until it is dropped.
#[must_use]
pub struct Ticket<'a> {
    _slot: Option<Slot<'a>>,
    _place: Place<'a>,
}

impl Admission {
    pub fn new(places: Places) -> Self {
        Self { places, calls: Queue::default(), throttles: Mutex::default() }
    }

    /// First come, first served. Cancel-safe.
    pub async fn admit(&self, applicant: Applicant, config: &Config) -> Result<Ticket<'_>> {
        let slot = match applicant {
            Applicant::Call => Some(self.calls.take(config.max_children).await),
            Applicant::WorkflowChild => None,
        };
        Ok(Ticket { _slot: slot, _place: self.places.take(config.max_total_children).await? })
    }

    /// How many more `subagent` calls could start now.
    pub fn room(&self, config: &Config) -> usize {
        self.calls.free(config.max_children).min(self.places.free(config.max_total_children))
    }

    /// For as long as this host's own Pi does nothing but wait for its children.
    pub fn lend_own_place(&self) -> Loan<'_> {
        self.places.lend()
    }

    pub fn throttle(&self, provider: &str) -> Throttle {
        self.throttles.lock().unwrap_or_else(PoisonError::into_inner).entry(provider.to_owned()).or_default().clone()
    }
}
