//! What a command has in place of a parent Pi.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::catalogue::Catalogue;
use crate::catalogue::names::{KnownRun, Scope, Target};
use crate::child::{Host, Situation};
use crate::error::Result;
use crate::parent::{Parent, Trust};
use crate::pi::{Launch, available_models};
use crate::settings::policy::Policy;
use crate::store::{AgentDir, blocking};

pub struct Standalone {
    pub host: Arc<Host>,
    trust: Trust,
}

impl Standalone {
    pub fn new(agent_dir: AgentDir, approve: bool) -> Self {
        Self { host: Host::new(agent_dir, None), trust: if approve { Trust::Approved } else { Trust::Unknown } }
    }

    pub fn parent(&self) -> Result<Parent> {
        Ok(Parent { trust: self.trust, ..Parent::standalone(&self.host.agent_dir)? })
    }

    /// Asking Pi for its models costs a start, so it is done only for a policy to check against.
    pub async fn situation(&self) -> Result<Situation> {
        self.situation_asking_if(|policy| matches!(policy, Policy::Restricted(_))).await
    }

    pub async fn situation_with_models(&self) -> Result<Situation> {
        self.situation_asking_if(|_| true).await
    }

    async fn situation_asking_if(&self, needs_models: fn(&Policy) -> bool) -> Result<Situation> {
        let (agent_dir, trust) = (self.host.agent_dir.clone(), self.trust);
        let parent = Parent { trust, ..blocking(move || Parent::standalone(&agent_dir)).await? };
        let mut situation = Situation::load(&self.host, parent).await?;
        if needs_models(&situation.policy) {
            let launch =
                Launch::new(&self.host.agent_dir, &situation.config, &situation.parent, &situation.parent.cwd)?;
            situation.parent.catalog = available_models(&launch).await?;
        }
        Ok(situation)
    }

    /// What a name means here. `known` are the runs that are going on.
    pub async fn resolve(&self, name: String, known: Vec<KnownRun>) -> Result<Target> {
        let catalogue = self.catalogue();
        blocking(move || catalogue.resolve(&Scope::command_line(), known, &name)).await
    }

    pub fn catalogue(&self) -> Catalogue {
        Catalogue::new(&self.host.agent_dir, &self.host.runs)
    }

    /// From this call on, a request to end the process cancels the token instead.
    pub fn cancel_on_signal(&self) -> CancellationToken {
        let cancel = self.host.cancel_token();
        crate::signals::cancel_on_request_to_end(&cancel);
        cancel
    }
}
