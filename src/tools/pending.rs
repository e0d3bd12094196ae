//! A child or a workflow that has been checked and registered, and has yet to be carried out.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::child::{Ending, Plan, Receipt, Situation, Structured, Task, delegate};
use crate::error::Result;
use crate::run_result::RunResult;
use crate::runs::{Handle, NewRun, Registry, Run, Waiter};
use crate::store::blocking;
use crate::workflow::{Contract, Workflow};

pub struct PendingRun {
    pub(super) situation: Arc<Situation>,
    pub(super) handle: Handle,
    /// What the ledger says of a child until it ends. `None` for a workflow.
    pub(super) provisional_ending: Option<Ending>,
    /// Nothing starts until this is polled. It gives the run back, to be dropped once the result is put away.
    pub(super) future: BoxFuture<'static, (Run, RunResult)>,
}

/// A child that has been checked, and is in no list yet.
pub struct PlannedChild {
    pub(super) situation: Arc<Situation>,
    pub(super) id: String,
    pub(super) plan: Plan,
    pub(super) task: Task,
    pub(super) schema: Option<(Contract, Structured)>,
}

impl PlannedChild {
    /// With a schema, the child's answer is a value that matches it.
    pub fn answering_to(self, schema: Option<Value>) -> Result<Self> {
        let contract = schema.map(|schema| Contract::new(Some(schema), None)).transpose()?;
        let structured = contract.as_ref().and_then(Contract::tool_schema).map(Structured::new).transpose()?;
        Ok(Self { schema: contract.zip(structured), ..self })
    }
}

impl PendingRun {
    pub fn child(PlannedChild { situation, id, plan, task, schema }: PlannedChild) -> Self {
        let run = situation.host.runs.register(NewRun { id, ..plan.new_run(&task, Waiter::Foreground) });
        let session = Some(plan.session.path().to_owned());
        let provisional_ending = Some(Ending { label: plan.label.clone(), session, ..Ending::default() });
        let (handle, span, shared) = (run.handle(), run.span(), Arc::clone(&situation));
        let future = async move {
            let (contract, structured) = schema.unzip();
            let (mut ending, mut answer) = delegate(&shared, plan, task, structured, &run).await;
            if let Some(contract) = contract {
                let (output, _) = contract.read(answer, ending.structured.take());
                answer = output.structured.as_ref().map_or(output.answer, |value| format!("{value:#}").as_str().into());
                ending.structured = output.structured;
            }
            (run, blocking(move || RunResult::Child(Box::new(Receipt::new(ending, answer, &shared.config)))).await)
        };
        Self { situation, handle, provisional_ending, future: future.instrument(span).boxed() }
    }

    pub fn workflow(situation: Arc<Situation>, workflow: Workflow) -> Self {
        let run = situation.host.runs.register(workflow.new_run(Waiter::Foreground));
        let (handle, span) = (run.handle(), run.span());
        let future = async move {
            let completion = Arc::new(workflow.run(&run).await);
            (run, RunResult::Workflow(completion))
        };
        Self { situation, handle, provisional_ending: None, future: future.instrument(span).boxed() }
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Where it is registered, as its children will be.
    pub fn registry(&self) -> Registry {
        self.situation.host.runs.clone()
    }

    /// Carries it out for a caller that waits to the end, and stops it if `cancel` is cancelled.
    pub async fn wait(mut self, cancel: &CancellationToken) -> RunResult {
        self.until_finished(cancel).await.1
    }

    /// Dropping this future leaves the work where it is, to be taken up again.
    pub(super) async fn until_finished(&mut self, cancel: &CancellationToken) -> (Run, RunResult) {
        self.handle.stopping_on(cancel, &mut self.future).await
    }
}
