//! A child or a workflow that has been checked and registered, and has yet to be carried out.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::child::{Call, Ending, Plan, Receipt, Structured, Task, delegate};
use crate::delivery::RunResult;
use crate::runs::{Handle, NewRun, Registry, Run, Waiter};
use crate::store::{Answer, blocking};
use crate::workflow::{Completion, Contract, Workflow};

pub struct PendingRun {
    pub(super) call: Arc<Call>,
    pub(super) handle: Handle,
    /// What the ledger says of a child until it ends. `None` for a workflow.
    pub(super) child: Option<Ending>,
    /// Nothing starts until this is polled. It gives the run back, to be dropped once the result is put away.
    pub(super) future: BoxFuture<'static, (Run, Finished)>,
}

/// A child that has been checked, and is in no list yet.
pub struct PlannedChild {
    pub(super) call: Arc<Call>,
    pub(super) id: String,
    pub(super) plan: Plan,
    pub(super) task: Task,
    pub(super) schema: Option<(Contract, Structured)>,
}

pub(super) enum Finished {
    Child(Box<Ending>, Answer),
    Workflow(Arc<Completion>),
}

impl PendingRun {
    pub fn child(PlannedChild { call, id, plan, task, schema }: PlannedChild) -> Self {
        let run = call.host.runs.register(NewRun { id, ..plan.new_run(&task, Waiter::Foreground) });
        let session = Some(plan.session.path().to_owned());
        let child = Ending { label: plan.label.clone(), session, ..Ending::default() };
        let (handle, span, shared) = (run.handle(), run.span(), Arc::clone(&call));
        let future = async move {
            let (contract, structured) = schema.unzip();
            let (mut ending, mut answer) = delegate(&shared, plan, task, structured, &run).await;
            if let Some(contract) = contract {
                let (findings, _) = contract.read(answer, ending.structured.take());
                answer =
                    findings.structured.as_ref().map_or(findings.answer, |value| format!("{value:#}").as_str().into());
                ending.structured = findings.structured;
            }
            (run, Finished::Child(Box::new(ending), answer))
        };
        Self { call, handle, child: Some(child), future: future.instrument(span).boxed() }
    }

    pub fn workflow(call: Arc<Call>, workflow: Workflow) -> Self {
        let run = call.host.runs.register(workflow.new_run(Waiter::Foreground));
        let (handle, span) = (run.handle(), run.span());
        let future = async move {
            let completion = Arc::new(workflow.run(&run).await);
            (run, Finished::Workflow(completion))
        };
        Self { call, handle, child: None, future: future.instrument(span).boxed() }
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Where it is registered, as its children will be.
    pub fn registry(&self) -> Registry {
        self.call.host.runs.clone()
    }

    /// Carries it out for a caller that waits to the end, and stops it if `cancel` is cancelled.
    pub async fn wait(mut self, cancel: &CancellationToken) -> RunResult {
        let (run, finished) = self.until_finished(cancel).await;
        drop(run);
        finished.into_report(self.call).await
    }

    /// Dropping this future leaves the work where it is, to be taken up again.
    pub(super) async fn until_finished(&mut self, cancel: &CancellationToken) -> (Run, Finished) {
        self.handle.stopping_on(cancel, &mut self.future).await
    }
}

impl Finished {
    pub(super) async fn into_report(self, call: Arc<Call>) -> RunResult {
        match self {
            Self::Child(ending, answer) => {
                blocking(move || RunResult::Child(Box::new(Receipt::new(*ending, answer, &call.config)))).await
            }
            Self::Workflow(result) => RunResult::Workflow(result),
        }
    }
}
