//! The `subagent` tool.

use serde::Deserialize;
use serde_json::json;

use super::news;
use super::server::{Exchange, Server};
use super::turn::arguments;
use super::wire::{Details, Progress, ToolCall, ToolReply};
use crate::delivery::Ledger;
use crate::error::Result;
use crate::runs::{Handle, Waiter};
use crate::store::blocking;
use crate::subagent::{Call, Ending, Plan, Receipt, Request, Status, Task, delegate, status_line};
use crate::text::Label;

const LOST: &str = "Error: The host process ended, and the child with it.";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Args {
    task: String,
    label: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    thinking: Option<String>,
    tools: Option<Vec<String>>,
    cwd: Option<String>,
    timeout_ms: Option<f64>,
    resume: Option<String>,
    background: bool,
}

impl Server {
    pub(super) async fn subagent(&self, tool_call: ToolCall, exchange: &Exchange) -> Result<ToolReply> {
        let ToolCall { args, siblings, parent } = tool_call;
        let call = Call::new(&self.host, parent)?;
        let seat = self.state().turn.seat(siblings.as_deref(), &call.config, &call.parent);
        let Args { task, label, agent, model, thinking, tools, cwd, timeout_ms, resume, background } = arguments(args)?;
        let task = Task::new(task, "task")?;
        let request = Request {
            label,
            model,
            thinking,
            tools,
            cwd,
            timeout_ms,
            resume,
            agent,
            may_delegate: true,
            ..Request::default()
        };
        let mut plan = call.plan(request).await?;
        if background {
            return self.start_in_background(call, plan, task);
        }

        let label = plan.label.clone();
        let watch = self.host.runs.register(plan.new_run(&task, Waiter::Foreground));
        let work = watch.stopping_on(&exchange.cancel, delegate(&call, plan, task, &watch));
        let (ending, answer) = news::with_progress(self, exchange, work, || progress(label.as_ref(), &watch)).await;
        drop(watch);

        let mut receipt = Receipt::new(ending, answer, &call.config);
        let share = seat.share(receipt.claim(), receipt.frame_bytes()).await;
        Ok(ToolReply {
            texts: vec![receipt.render(share)],
            structured: receipt.for_program().ok(),
            usage: Some(receipt.ending.usage),
            is_error: receipt.ending.stats.status == Status::Failed,
            details: Details { stats: Some(receipt.ending.stats), delivery_ids: None },
        })
    }

    fn start_in_background(&self, call: Call, plan: Plan, task: Task) -> Result<ToolReply> {
        let new_run = plan.new_run(&task, Waiter::Background);
        let (id, label, session) = (new_run.id.clone(), plan.label.clone(), plan.session.path().to_owned());
        let started = Ending { label: label.clone(), session: Some(session.clone()), ..Ending::default() };
        let pledge = Ledger::of(&self.host.agent_dir, &call.parent.session_id)?.open(&id, Some(started))?;
        let (run, board) = (self.host.runs.register(new_run), self.board.clone());
        self.host.tasks.spawn(async move {
            let (ending, answer) = delegate(&call, plan, task, &run).await;
            blocking(|| pledge.keep(ending, answer)).await;
            board.end_background(run);
        });

        let line = status_line(label.as_ref(), Status::Running, Some(&id), Some(&session));
        let mut value = json!({ "status": Status::Running, "output": "", "id": id, "session": session.to_str() });
        if let Some(label) = label {
            value["label"] = json!(label);
        }
        Ok(ToolReply { structured: Some(value), ..ToolReply::text(line) })
    }
}

fn progress(label: Option<&Label>, watch: &Handle) -> Progress {
    let session = watch.snapshot().session;
    let line = |status| status_line(label, status, None, session.as_deref());
    Progress {
        text: format!("{}\n{}", line(Status::Running), watch.snapshot().head()),
        stats: watch.snapshot().stats(),
        if_lost: format!("{}\n{LOST}", line(Status::Failed)),
    }
}
