//! The `workflow` tool.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::news;
use super::server::{Exchange, Server};
use super::turn::arguments;
use super::wire::{Progress, ToolCall, ToolReply};
use crate::delivery::Ledger;
use crate::error::Result;
use crate::parent::Mode;
use crate::runs::{StatusLine, Waiter};
use crate::subagent::{Call, Stats, Status};
use crate::workflow::{Params, PhaseView, Workflow, WorkflowView, guide};

const PHASES_IN_PROGRESS: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Args {
    script: Option<String>,
    args: Option<String>,
    wait: Option<bool>,
    resume_from_run_id: Option<String>,
}

impl Server {
    pub(super) async fn workflow(&self, tool_call: ToolCall, exchange: &Exchange) -> Result<ToolReply> {
        let ToolCall { args, siblings, parent } = tool_call;
        let call = Arc::new(Call::new(&self.host, parent)?);
        let seat = self.state().turn.seat(siblings.as_deref(), &call.config, &call.parent);
        let Args { script, args, wait, resume_from_run_id } = arguments(args)?;
        let [script, resume_from_run_id] = [script, resume_from_run_id].map(|it| it.filter(|it| !it.trim().is_empty()));
        if script.is_none() && resume_from_run_id.is_none() {
            return Ok(ToolReply::text(guide()));
        }
        call.check_depth()?;
        let waits = wait.unwrap_or(call.parent.mode != Mode::Tui);
        let ledger = (!waits).then(|| Ledger::of(&self.host.agent_dir, &call.parent.session_id)).transpose()?;
        let workflow =
            Workflow::prepare(Arc::clone(&call), Params { script, args, resume_from_run_id, ..Params::default() })
                .await?;
        if let Some(ledger) = ledger {
            return self.run_in_background(workflow, &ledger);
        }

        let monitor = workflow.monitor();
        let posting = self.host.runs.register(workflow.new_run(Waiter::Foreground));
        let work = posting.stopping_on(&exchange.cancel, workflow.run(&posting));
        let completion = news::with_progress(self, exchange, work, || progress(&monitor.view())).await;
        drop(posting);

        let share = seat.share(completion.claim(&call.config, &call.parent), 0).await;
        let (usage, is_error) = (Some(completion.usage()), completion.status() == Status::Failed);
        Ok(ToolReply { usage, is_error, ..ToolReply::text(completion.render(share)) })
    }

    fn run_in_background(&self, workflow: Workflow, ledger: &Ledger) -> Result<ToolReply> {
        let line = status_line(Status::Running, workflow.id(), workflow.dir());
        let pledge = ledger.open(workflow.id(), None)?;
        let (run, board) = (self.host.runs.register(workflow.new_run(Waiter::Background)), self.board.clone());
        self.host.tasks.spawn(async move {
            workflow.run(&run).await;
            drop(pledge);
            board.end_background(run);
        });
        Ok(ToolReply::text(line))
    }
}

fn status_line(status: Status, id: &str, dir: &Path) -> String {
    StatusLine::Workflow { status, id, counts: "", dir }.to_string()
}

fn progress(WorkflowView { id, dir, elapsed_ms, usage, phases, .. }: &WorkflowView) -> Progress {
    let describe = |PhaseView { title, queued, running, ok, failed, .. }: &PhaseView| {
        let failures = if *failed > 0 { format!(", {failed} failed") } else { String::new() };
        format!("\n{title}: {} of {} ended{failures}", ok + failed, queued + running + ok + failed)
    };
    let begun: Vec<_> =
        phases.iter().filter(|phase| phase.queued + phase.running + phase.ok + phase.failed > 0).collect();
    let latest: String =
        begun[begun.len().saturating_sub(PHASES_IN_PROGRESS)..].iter().copied().map(describe).collect();
    Progress {
        text: status_line(Status::Running, id, dir) + &latest,
        stats: Stats {
            elapsed_ms: *elapsed_ms,
            tokens: usage.total_tokens,
            cost: usage.cost.total,
            ..Stats::default()
        },
        if_lost: format!(
            "{}\nError: The host process ended. Finished calls are kept: go on with resume_from_run_id \"{id}\".",
            status_line(Status::Interrupted, id, dir)
        ),
    }
}
