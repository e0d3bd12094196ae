//! What the person does to a run, from the inspector or with a key. Each action answers with a text for them.

use std::sync::Arc;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::invocation::Caller;
use super::lifecycle::{Starter, can_keep};
use super::pending::PendingRun;
use super::reply::ToolReply;
use super::state::Tools;
use super::worktrees::WorktreeAction;
use crate::catalogue::names::Target;
use crate::child::{ChildRequest, Situation, Task};
use crate::error::{Result, refusal, refuse};
use crate::runs::{Actor, Handle, Stop, Waiter};
use crate::store::blocking;
use crate::text::{one_line, some_of};
use crate::workflow::saved::{self, ScriptHome};
use crate::workflow::{Params, forecast};

const NAMES_IN_A_QUESTION: usize = 3;
const NAME_BYTES: usize = 40;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Action {
    Steer {
        message: String,
    },
    /// Gives a finished child a further task, in the background.
    Resume {
        message: String,
    },
    Stop,
    /// Ends the shell command of this tool call, and lets the child go on.
    EndCommand {
        call: String,
    },
    /// Starts one child of a workflow again.
    Restart,
    Pause,
    Unpause,
    Keep,
    Unkeep,
    Background,
    Worktree {
        action: WorktreeAction,
    },
    /// Applies one child of a workflow, and discards the others.
    Take,
    /// Gives a reviewer's answer to the child whose work it read.
    SendFindings,
    /// Says what a resume of a workflow would keep and run.
    Forecast,
    ResumeWorkflow,
    SaveScript {
        name: String,
        place: ScriptHome,
    },
}

impl Tools {
    pub async fn act(
        self: &Arc<Self>,
        name: &str,
        action: Action,
        caller: &Caller,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let target = self.resolve(name).await?;
        let running =
            || self.running(&target).ok_or_else(|| refusal!(NotFound, "It has ended, or another Pi is running it."));
        // A workflow's child shares its workflow's waiter and pause.
        let whole_run = || running().map(|run| run.parent().unwrap_or(&run).clone());
        let said = match action {
            Action::Steer { message } => return self.steer(&target, message, Actor::Person).await,
            Action::Resume { message } => return self.resume(target, message, caller).await,
            Action::Worktree { action } => return self.act_on_worktree(action, name, caller, cancel).await,
            Action::Take => return self.take_attempt(name, caller, cancel).await,
            Action::SendFindings => return self.send_findings(name, caller).await,
            Action::Forecast => return Ok(forecast(&self.host.agent_dir, name).await?.text),
            Action::ResumeWorkflow => {
                let params = Params { resume_from_run_id: target.run, ..Params::default() };
                self.start_workflow_for_person(params, caller).await?;
                "Resumed in the background."
            }
            Action::SaveScript { name, place } => return self.save_script(target, name, place, caller).await,
            Action::Stop if self.stop(&target, Actor::Person).await? => "Stopping.",
            Action::Stop => refuse!(NotFound, "It has ended, or another Pi is running it."),
            Action::EndCommand { call } => {
                running()?.end_command(call).map(|()| "Ending the command. The child goes on.")?
            }
            Action::Restart => restart(&running()?)?,
            Action::Pause => pause(&whole_run()?)?,
            Action::Unpause => {
                whole_run()?.unpause();
                "Its children start again."
            }
            Action::Keep => {
                self.keep(&whole_run()?, caller).await?;
                "Kept. It goes on if you quit or change session."
            }
            Action::Unkeep => unkeep(&whole_run()?)?,
            Action::Background => return self.send_to_background(vec![whole_run()?], caller).await,
        };
        Ok(said.to_owned())
    }

    async fn resume(self: &Arc<Self>, target: Target, task: String, caller: &Caller) -> Result<String> {
        let resume = Some(target.into_session()?.to_string_lossy().into_owned());
        self.start_for_person(task, ChildRequest { resume, ..ChildRequest::default() }, caller).await?;
        Ok("Resumed in the background.".to_owned())
    }

    pub(super) async fn start_for_person(
        self: &Arc<Self>,
        task: String,
        request: ChildRequest,
        caller: &Caller,
    ) -> Result<ToolReply> {
        let (starter, task) = (Starter::Person(task.clone()), Task::new(task, "task")?);
        let situation = Arc::new(Situation::load(&self.host, caller.parent.clone()).await?);
        self.in_background(PendingRun::child(self.plan_child(situation, task, request).await?), caller, starter).await
    }

    async fn save_script(&self, target: Target, name: String, place: ScriptHome, caller: &Caller) -> Result<String> {
        let (agent_dir, parent, id) =
            (self.host.agent_dir.clone(), caller.parent.clone(), target.run.unwrap_or_default());
        blocking(move || {
            let path = saved::save(&agent_dir, &parent, id.split('/').next().unwrap_or(&id), &name, place)?;
            Ok(format!("Saved as {}.", path.display()))
        })
        .await
    }

    pub(super) async fn send_to_background(&self, mut runs: Vec<Handle>, caller: &Caller) -> Result<String> {
        runs.retain(|run| run.waiter() == Waiter::Foreground);
        if runs.is_empty() {
            return Ok("No call is waiting for a run.".to_owned());
        }
        self.check_ledger().await?;
        let config = self.deliveries(caller).await?.config;
        runs.iter().for_each(|run| run.set_waiter(Waiter::Background));
        for run in &runs {
            self.keep_if_configured(run, caller, &config).await?;
        }
        Ok(format!("Sent to the background: {}.", names_of(&runs)))
    }

    /// What to ask before a change of session, if that would end a run that could be kept.
    pub fn leaving_question(&self, caller: &Caller) -> Option<String> {
        let runs = self.unkept_runs();
        let count = if runs.len() == 1 { "1 run".to_owned() } else { format!("{} runs", runs.len()) };
        (can_keep(caller) && !runs.is_empty())
            .then(|| format!("Leaving this session ends {count}: {}", names_of(&runs)))
    }

    /// What to say as Pi quits, if anything is running.
    pub fn farewell(&self) -> Option<String> {
        let groups = [
            (self.unkept_runs(), "Ended with Pi", "Open this session again to resume them."),
            (self.runs_of(Waiter::Kept), "Kept running", "Their results wait in this session."),
        ];
        let lines = groups
            .iter()
            .filter(|(runs, ..)| !runs.is_empty())
            .map(|(runs, what, next)| format!("{what}: {}. {next}", names_of(runs)));
        Some(lines.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
    }

    pub async fn keep_all(&self, caller: &Caller) -> Result<()> {
        for run in self.unkept_runs() {
            self.keep(&run, caller).await?;
        }
        Ok(())
    }

    fn unkept_runs(&self) -> Vec<Handle> {
        [self.runs_of(Waiter::Foreground), self.runs_of(Waiter::Background)].concat()
    }
}

fn names_of(runs: &[Handle]) -> String {
    some_of(runs.iter().map(|run| one_line(&run.record().name, NAME_BYTES)), NAMES_IN_A_QUESTION)
}

fn restart(run: &Handle) -> Result<&'static str> {
    if run.parent().is_none() {
        refuse!(Invalid, "Only a child of a workflow can be started again.");
    }
    run.stop(Stop::Restart);
    Ok("Starting it again.")
}

fn pause(run: &Handle) -> Result<&'static str> {
    if !run.is_workflow() {
        refuse!(Invalid, "Only a workflow can be paused.");
    }
    run.pause();
    Ok("Paused. Its running children finish, and no further one starts.")
}

fn unkeep(run: &Handle) -> Result<&'static str> {
    if run.waiter() != Waiter::Kept {
        refuse!(Invalid, "It is not kept.");
    }
    run.set_waiter(Waiter::Background);
    Ok("No longer kept. It ends if you quit or change session.")
}
