//! A project's agent that a call would have got, had the project been trusted.

use std::fmt;

use super::definition::Agent;
use super::library::Agents;
use crate::parent::{Parent, Trust};
use crate::settings::config::Config;
use crate::store::AgentDir;

/// Its file is read only to name it and to know it again. No child gets any of it.
pub struct Skipped {
    pub agent: Agent,
    remedy: &'static str,
}

impl Skipped {
    pub async fn find(agent_dir: &AgentDir, config: &Config, parent: &Parent, name: &str) -> Option<Self> {
        if !matches!(parent.trust, Trust::Unknown | Trust::Declined) {
            return None;
        }
        let trusting = Parent { trust: Trust::Approved, ..parent.clone() };
        let agent = Agents::gather(agent_dir, config, &trusting).await.choose(name).ok()?.agent;
        let used = Agents::gather(agent_dir, config, parent).await.choose(name).ok();
        used.is_none_or(|used| used.agent.path != agent.path).then(|| Self { agent, remedy: trust_remedy(parent) })
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was skipped, since its project is not trusted. {}", self.agent.path.display(), self.remedy)
    }
}

pub fn trust_remedy(parent: &Parent) -> &'static str {
    if parent.trust == Trust::Unknown { "Pass --approve to use it" } else { "Start Pi with --approve to use it" }
}
