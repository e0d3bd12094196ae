//! What a command has in place of a parent Pi.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::catalogue::Catalogue;
use crate::catalogue::names::{KnownRun, Scope, Target};
use crate::child::{Call, Host};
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
    pub async fn load_call(&self) -> Result<Call> {
        self.call_asking_if(|policy| matches!(policy, Policy::Restricted(_))).await
    }

    pub async fn call_with_models(&self) -> Result<Call> {
        self.call_asking_if(|_| true).await
    }

    async fn call_asking_if(&self, needs_models: fn(&Policy) -> bool) -> Result<Call> {
        let (agent_dir, trust) = (self.host.agent_dir.clone(), self.trust);
        let parent = Parent { trust, ..blocking(move || Parent::standalone(&agent_dir)).await? };
        let mut call = Call::load(&self.host, parent).await?;
        if needs_models(&call.policy) {
            let launch = Launch::new(&self.host.agent_dir, &call.config, &call.parent, &call.parent.cwd)?;
            call.parent.catalog = available_models(&launch).await?;
        }
        Ok(call)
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
