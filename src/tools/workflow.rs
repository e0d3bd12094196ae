//! The `workflow` tool.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::context::{Invocation, Tools, arguments, given};
use super::lifecycle::Starter;
use super::pending::PendingRun;
use super::reply::Reply;
use crate::child::Call;
use crate::error::Result;
use crate::parent::Mode;
use crate::store::blocking;
use crate::workflow::{Params, Workflow, guide_with, saved};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Args {
    script: Option<String>,
    name: Option<String>,
    dialect: Option<String>,
    args: Option<String>,
    wait: Option<bool>,
    resume_from_run_id: Option<String>,
}

impl Tools {
    pub async fn workflow(self: &Arc<Self>, args: Value, invocation: &Invocation) -> Result<Reply> {
        let call = Arc::new(Call::load(&self.host, invocation.caller.parent.clone()).await?);
        let member = self.join_batch(invocation, &call.config);
        let Args { script, name, dialect, args, wait, resume_from_run_id } = arguments(args)?;
        let [script, name, dialect, resume_from_run_id] = [script, name, dialect, resume_from_run_id].map(given);
        if script.is_none() && name.is_none() && resume_from_run_id.is_none() {
            let guide = blocking(move || guide_with(&saved::list(&call.host.agent_dir, &call.parent)));
            return Ok(Reply::text(guide.await));
        }
        let params = Params { script, name, dialect, args, resume_from_run_id, ..Params::default() };
        if wait.unwrap_or(call.parent.mode != Mode::Tui) {
            return Ok(self
                .in_foreground(invocation.unless_cancelled(prepare(call, params)).await?, invocation, member)
                .await);
        }
        self.check_ledger().await?;
        self.in_background(
            invocation.unless_cancelled(prepare(call, params)).await?,
            &invocation.caller,
            Starter::Model,
        )
        .await
    }
}

pub(super) async fn prepare(call: Arc<Call>, params: Params) -> Result<PendingRun> {
    call.planner().check_depth()?;
    let workflow = Workflow::prepare(Arc::clone(&call), params).await?;
    Ok(PendingRun::workflow(call, workflow))
}
