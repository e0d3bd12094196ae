//! Serves a running script: takes its messages, performs its calls, and answers.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::call_result::CallResult;
use super::context::RunContext;
use super::folder::{CallRecord, DialectRule, Returned};
use super::sandbox::{AgentCall, FromSandbox, Meta, Sandbox, ToSandbox};
use super::script::{Script, saved};
use super::{call, lookups, rollup};
use crate::error::Result;
use crate::runs::{Status, Stop};
use crate::store::blocking;

/// Each answer restarts the script's clock, so only this ends a loop that ignores refusals.
const MAX_CALLS_OVER_LIMIT: usize = 10_000;

pub enum ScriptEnd {
    Returned(Returned),
    Failed(String),
    Stopped(Stop),
}

/// Work that the script waits for.
pub enum Arrived {
    Call { id: usize, reply: Result<Box<CallResult>> },
    Question { question: usize, answer: Value },
}

pub struct ScriptServer<'a> {
    pub context: &'a Arc<RunContext>,
    pub sandbox: Sandbox,
    pub tasks: &'a mut JoinSet<Arrived>,
}

impl ScriptServer<'_> {
    pub async fn serve(mut self) -> ScriptEnd {
        loop {
            let end = tokio::select! {
                message = self.sandbox.receive() => self.on_message(message).await,
                Some(finished) = self.tasks.join_next() => {
                    self.on_finished(finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))).await
                }
            };
            if let Some(end) = end {
                return end;
            }
        }
    }

    async fn on_finished(&mut self, finished: Arrived) -> Option<ScriptEnd> {
        if let Some(error) = self.context.fatal_error.get() {
            return Some(ScriptEnd::Failed(error.clone()));
        }
        match finished {
            Arrived::Call { id, reply: Ok(reply) } => self.settle(id, &reply).await,
            Arrived::Call { reply: Err(error), .. } => return Some(ScriptEnd::Failed(error.to_string())),
            Arrived::Question { question, answer } => {
                self.sandbox.send(&ToSandbox::Answer { question, answer: &answer }).await;
            }
        }
        None
    }

    async fn on_message(&mut self, message: FromSandbox) -> Option<ScriptEnd> {
        let monitor = &self.context.monitor;
        match message {
            FromSandbox::Returned(value) => return Some(ScriptEnd::Returned(value)),
            FromSandbox::Failed(reason) => return Some(ScriptEnd::Failed(reason)),
            FromSandbox::WrongDialect(reason) => {
                self.let_running_children_finish().await;
                return Some(ScriptEnd::Failed(reason));
            }
            FromSandbox::Agent(request) => return self.on_call(request).await,
            FromSandbox::Meta(meta) => {
                return self.on_meta(meta).await.err().map(|error| ScriptEnd::Failed(error.to_string()));
            }
            FromSandbox::Load { question, name } => self.answer(question, load(Arc::clone(self.context), name)),
            FromSandbox::PlanLayer { question, request } => {
                self.answer(question, rollup::plan_layer(Arc::clone(self.context), request))
            }
            FromSandbox::LookUp { question, lookup } => {
                self.answer(question, lookups::answer(Arc::clone(self.context), lookup))
            }
            FromSandbox::Compiled => {}
            FromSandbox::Phase(title) => monitor.live().record.announce_phase(&title, ""),
            FromSandbox::Log(line) => monitor.live().record.logs.push(&line),
            FromSandbox::Dropped(line) => {
                let record = &mut monitor.live().record;
                record.dropped.push(&line);
                record.logs.push(&format!("Dropped {line}"));
            }
        }
        None
    }

    /// Their calls are as good in the other dialect, so a resume should not have to pay for them again.
    async fn let_running_children_finish(&mut self) {
        self.context.closing.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    async fn on_meta(&self, meta: Meta) -> Result<()> {
        let record = {
            let record = &mut self.context.monitor.live().record;
            let name = if meta.name.is_empty() { record.name.clone() } else { meta.name };
            record.describe(&name, &meta.description);
            meta.phases.iter().for_each(|phase| record.announce_phase(&phase.title, &phase.text));
            record.clone()
        };
        // So that others can list the run by its name while it lasts, and after a crash.
        let folder = self.context.folder.clone();
        blocking(move || folder.write_record(&record)).await
    }

    async fn on_call(&mut self, request: AgentCall) -> Option<ScriptEnd> {
        let limit = self.context.situation.config.workflow_max_calls;
        let id = request.id;
        let (mut call, over_limit) = {
            let record = &mut self.context.monitor.live().record;
            let call = CallRecord::queued(record.agents.len() + 1, request.label.clone(), request.phase.as_deref());
            if record.agents.len() < limit {
                record.add_agent(call.clone());
            } else {
                record.calls_over_limit += 1;
            }
            (call, record.calls_over_limit)
        };
        if over_limit == 0 {
            let context = Arc::clone(self.context);
            let perform =
                async move { Arrived::Call { id, reply: call::perform(&context, call, request).await.map(Box::new) } };
            self.tasks.spawn(perform.in_current_span());
            return None;
        }
        let reason = format!("The run has made all of its {limit} calls (`workflowMaxCalls`).");
        if over_limit == MAX_CALLS_OVER_LIMIT {
            return Some(ScriptEnd::Failed(format!("{reason} The script asked for {over_limit} more.")));
        }
        call.fail(Status::Failed, &reason);
        self.settle(id, &CallResult::default().about(call, None)).await;
        None
    }

    async fn settle(&mut self, id: usize, reply: &CallResult) {
        let usage = self.context.monitor.live().record.usage;
        self.sandbox.send(&ToSandbox::Settle { id, result: reply, usage }).await;
    }

    fn answer(&mut self, question: usize, answer: impl Future<Output = Value> + Send + 'static) {
        self.tasks.spawn(async move { Arrived::Question { question, answer: answer.await } }.in_current_span());
    }
}

/// The script for a call of `workflow()`, which has a dialect of its own.
async fn load(context: Arc<RunContext>, name: String) -> Value {
    let script = blocking(move || {
        let situation = &context.situation;
        Script::new(&saved::read(&situation.host.agent_dir, &situation.parent, &name)?.text, None, DialectRule::Saved)
    });
    script.await.map_or_else(|error| json!({ "error": error.to_string() }), |script| json!(script))
}
