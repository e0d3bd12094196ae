//! Counts a child's turns, cost and repeats against its limits.

use std::future::pending;

use tokio::time::Instant;

use super::loops::{LoopWatch, Looping};
use crate::child::plan::ChildLimits;
use crate::runs::Limit;
use crate::runs::admission::{Spending, reaches};

pub struct Meter {
    limits: ChildLimits,
    shared: Option<Spending>,
    turns: u32,
    /// Dollars.
    cost: f64,
    loops: LoopWatch,
    is_looping: bool,
    last_reply_at: Instant,
}

impl Meter {
    pub fn new(limits: ChildLimits, shared: Option<Spending>) -> Self {
        let last_reply_at = Instant::now();
        Self { limits, shared, turns: 0, cost: 0.0, loops: LoopWatch::default(), is_looping: false, last_reply_at }
    }

    /// Whether any request might be one too many, so that each must wait for a permit.
    pub fn needs_pacing(&self) -> bool {
        self.limits.max_turns.is_some() || self.limits.max_cost.is_some() || self.shared.is_some()
    }

    pub fn has_cost_limit(&self) -> bool {
        self.limits.max_cost.is_some() || self.shared.is_some()
    }

    pub fn turns(&self) -> u32 {
        self.turns
    }

    pub fn count_reply(&mut self) {
        self.turns += 1;
        self.last_reply_at = Instant::now();
    }

    pub fn count_calls(&mut self, fingerprint: u64) -> Looping {
        if !self.limits.stop_loops {
            return Looping::No;
        }
        let looping = self.loops.observe(fingerprint, self.last_reply_at.elapsed());
        self.is_looping = looping == Looping::Stop;
        looping
    }

    pub fn set_cost(&mut self, dollars: f64) {
        self.shared.iter().for_each(|shared| shared.add(dollars - self.cost));
        self.cost = dollars;
    }

    pub fn reached_cost(&self) -> Option<Limit> {
        let own = self.limits.max_cost.filter(|limit| reaches(self.cost, *limit)).map(Limit::Cost);
        own.or(self
            .shared
            .as_ref()
            .filter(|shared| shared.is_used_up())
            .map(|shared| Limit::WorkflowCost(shared.limit())))
    }

    /// The limit that a further request would pass.
    pub fn reached(&self) -> Option<Limit> {
        let turns = self.limits.max_turns.filter(|limit| self.turns >= *limit).map(Limit::Turns);
        self.reached_cost().or(turns).or(self.is_looping.then_some(Limit::Loop))
    }

    /// Waits until other children use up the shared limit. Never returns once it is used up.
    pub async fn shared_cost_reached(&self) {
        match self.shared.as_ref().filter(|shared| !shared.is_used_up()) {
            Some(shared) => shared.used_up().await,
            None => pending().await,
        }
    }
}
