//! What stops a child that would otherwise run on.

use std::time::Duration;

use super::ChildRequest;
use crate::error::{Result, refuse};
use crate::settings::agents::AgentSettings;
use crate::settings::config::Config;

/// A longer timeout is as good as none, and could overflow a clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ChildLimits {
    pub timeout: Option<Duration>,
    pub max_turns: Option<u32>,
    /// In dollars.
    pub max_cost: Option<f64>,
    pub stop_loops: bool,
    pub stall: Option<Duration>,
}

impl ChildLimits {
    /// The call wins over the agent, and the agent over the config.
    pub(super) fn settle(request: &ChildRequest, agent: &AgentSettings, config: &Config) -> Result<Self> {
        if let Some(dollars) = request.max_cost.filter(|dollars| *dollars <= 0.0 || dollars.is_nan()) {
            refuse!(Invalid, "`maxCost` must be a positive number of dollars, not {dollars}. Omit it for no limit.");
        }
        Ok(Self {
            timeout: request.timeout_ms.or(agent.timeout_ms).map(timeout).transpose()?.or(config.default_timeout),
            max_turns: request.max_turns.or(agent.max_turns).or(config.default_max_turns),
            max_cost: request.max_cost.or(agent.max_cost).or(config.default_max_cost),
            stop_loops: config.stop_loops,
            stall: config.stall,
        })
    }
}

fn timeout(ms: f64) -> Result<Duration> {
    if ms < 0.0 || ms.is_nan() {
        refuse!(Invalid, "`timeoutMs` must be a positive number of milliseconds, not {ms}. Omit it for no limit.");
    }
    Ok(Duration::from_millis(ms.ceil() as u64).min(LONGEST_TIMEOUT))
}
