//! A child started while the parent's model is still writing the call.
//!
//! It starts with its final session path and all that a call inherits. The call takes it over only
//! if it can be made the equal of a cold start. One that is dropped ends and leaves no file.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::plan::BUILT_IN_TOOLS;
use super::plan::Origin;
use super::{Call, Host, Plan, ToolSet};
use crate::backend::{Child, Failure, Launch, can_be_narrowed};
use crate::error::Result;
use crate::policy::Choice;
use crate::store::sessions::Session;

pub struct Spare {
    host: Arc<Host>,
    launch: Launch,
    session: Session,
    /// Set when another tool may have changed the files that the child read at its start.
    is_stale: bool,
    cancel: CancellationToken,
    /// Cancelled once a call waits for the child, which then has no time to spare.
    awaited: CancellationToken,
    /// `None` once claimed.
    starting: Option<JoinHandle<Result<Child, Failure>>>,
}

impl Spare {
    /// `None` when early starts are off, or the call would queue behind the `spares` there are.
    pub fn start(call: Call, spares: usize) -> Result<Option<Self>> {
        if !call.config.early_start || spares >= call.host.slots.free(call.config.max_children) {
            return Ok(None);
        }
        call.check_depth()?;
        let mut tools = ToolSet::inherited(&call.parent);
        if can_be_narrowed(&tools.ceiling()) {
            let others: Vec<_> =
                BUILT_IN_TOOLS.into_iter().filter(|name| !tools.has(name)).map(str::to_owned).collect();
            tools.active.extend(others);
        }
        let choice = call.policy.choose(None, None, &call.parent)?;
        let Plan { launch, session, .. } = call.plain_plan(call.parent.cwd.clone(), choice, tools)?;
        session.create_folder()?;

        let (host, cancel) = (Arc::clone(&call.host), call.host.cancel_token());
        let awaited = CancellationToken::new();
        let starting = host.tasks.spawn({
            let (launch, session, cancel, awaited) = (launch.clone(), session.clone(), cancel.clone(), awaited.clone());
            async move {
                let mut child = call.start_child(&launch, &session, &cancel).await?;
                if !awaited.is_cancelled() {
                    child.rehearse(&cancel).await;
                }
                Ok(child)
            }
        });
        Ok(Some(Self { host, launch, session, is_stale: false, cancel, awaited, starting: Some(starting) }))
    }

    /// `None` sends the call to a cold start.
    pub(super) async fn claim(mut self, choice: &Choice, cancel: &CancellationToken) -> Result<Option<Child>, Failure> {
        let Some(starting) = &mut self.starting else { return Ok(None) };
        self.awaited.cancel();
        let started = cancel.run_until_cancelled(starting).await.ok_or(Failure::Cancelled)?;
        self.starting = None;
        let Ok(Ok(child)) = started else { return Ok(None) };
        Ok(child.adapt(self.is_stale.then(|| self.session.path()), choice, cancel).await)
    }
}

impl Plan {
    /// Takes over the spare and its session, if it can serve.
    pub fn adopt(&mut self, mut spare: Spare, is_stale: bool) {
        if matches!(self.origin, Origin::New) && spare.launch.can_serve(&self.launch) {
            spare.is_stale = is_stale;
            self.session = spare.session.clone();
            self.origin = Origin::Early(Box::new(spare));
        }
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        let Some(starting) = self.starting.take() else { return };
        self.cancel.cancel();
        let session = self.session.clone();
        self.host.tasks.spawn(async move {
            if let Ok(Ok(child)) = starting.await {
                child.discard().await;
            }
            session.remove_unused();
        });
    }
}
