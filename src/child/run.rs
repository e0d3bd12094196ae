//! Carries out a plan.
//!
//! 1. Wait for admission.
//! 2. Lock the session, and make the worktree and the fork if the plan has them.
//! 3. Open a child, and save what a resume needs.
//! 4. Give it its task, and converse until the run has an outcome.
//! 5. Close the child, see to the worktree, and end the run.

use std::mem;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::assignment::assignment;
use super::conversation::{Pausable, Terms, converse, notes};
use super::isolation::Isolated;
use super::last_run::Recorder;
use super::permission_rules;
use super::plan::{Origin, Plan, Task};
use super::receipt::Ending;
use super::result::ChildResult;
use super::situation::Situation;
use super::structured::Structured;
use crate::error::Result;
use crate::model::Model;
use crate::parent::Mode;
use crate::pi::{ChildSession, Closing, Failure, Opening};
use crate::runs::admission::{Applicant, Spending, Ticket};
use crate::runs::{Kind, Limit, NewRun, Outcome, Run, State, Stats, Stop, Waiter};
use crate::store::{Answer, Lock, Metadata, blocking, new_id};
use crate::text::{one_line, some_of};
use crate::tree::Process;

const LEFTOVERS_IN_A_NOTE: usize = 8;
const PROCESS_NAME_BYTES: usize = 32;
const AGENT_NAME_BYTES: usize = 32;
const MODEL_NAME_BYTES: usize = 100;

pub struct Job {
    pub plan: Plan,
    pub structured: Option<Structured>,
    /// A cost limit that it shares with other children.
    pub spending: Option<Spending>,
}

impl Plan {
    pub fn new_run(&self, task: &Task, waiter: Waiter) -> NewRun {
        let name = self.name(task.as_str());
        NewRun { id: new_id(), kind: Kind::Child, label: self.label.clone(), name, parent: None, waiter }
    }
}

/// A `subagent` call, whose ending is ready for a receipt.
pub async fn delegate(
    situation: &Situation,
    plan: Plan,
    task: Task,
    structured: Option<Structured>,
    run: &Run,
) -> (Ending, Answer) {
    let (label, agent) = (plan.label.clone(), plan.agent.clone());
    let shown_agent = agent.as_deref().map(|name| one_line(name, AGENT_NAME_BYTES));
    let job = Job { plan, structured, spending: None };
    let work = async {
        let result = self::run(situation, run, job, |_| Ok(task.into_string())).await;
        Ending::of(result, label, Stats { agent: shown_agent, ..run.record().stats() })
    };
    situation.host.announcements.follow(run, agent, situation.parent.is_tool_call, Box::pin(work)).await
}

/// Ends `run`, and never fails. `task` is given the context window of the child's model, when that is known.
pub async fn run(
    situation: &Situation,
    run: &Run,
    job: Job,
    task: impl FnOnce(Option<u64>) -> Result<String>,
) -> ChildResult {
    let is_waited_for = run.parent().unwrap_or(run).waiter() == Waiter::Foreground;
    let _lent = is_waited_for.then(|| situation.host.admission.lend_own_place());
    let mut delegation = Delegation {
        situation,
        run,
        cancel: run.cancel_token(),
        job,
        lock: None,
        exiting: None,
        isolated: None,
        recorder: None,
        left_running: Vec::new(),
    };
    async {
        let (_ticket, attempted) = match delegation.admit().await {
            Ok(ticket) => (Some(ticket), Box::pin(delegation.attempt(task)).await),
            Err(failure) => (None, Err(failure)),
        };
        let result = attempted.unwrap_or_else(|failure| match (run.stop_cause(), failure) {
            (None, Failure::Broken { cause, stderr }) => ChildResult { stderr, ..ChildResult::failed(&cause) },
            (cause, _) => ChildResult::of(Outcome::Stopped(cause.unwrap_or(Stop::Cancelled))),
        });
        delegation.conclude(result).await
    }
    .instrument(run.span())
    .await
}

struct Delegation<'a> {
    situation: &'a Situation,
    run: &'a Run,
    cancel: CancellationToken,
    job: Job,
    /// On the session, from step 2 until the child has gone.
    lock: Option<Lock>,
    /// A child that has answered. It exits while its receipt is on the way.
    exiting: Option<(Box<dyn ChildSession>, Closing)>,
    isolated: Option<Isolated>,
    /// Set once the child has its task.
    recorder: Option<Recorder>,
    left_running: Vec<Process>,
}

impl<'a> Delegation<'a> {
    async fn admit(&mut self) -> Result<Ticket<'a>, Failure> {
        let (situation, workflow) = (self.situation, self.run.parent());
        let applicant = if workflow.is_some() { Applicant::WorkflowChild } else { Applicant::Call };
        let admitted = async {
            loop {
                let Some(workflow) = workflow else {
                    return situation.host.admission.admit(applicant, &situation.config).await;
                };
                workflow.until(|workflow| !workflow.is_paused()).await;
                let ticket = situation.host.admission.admit(applicant, &situation.config).await?;
                if !workflow.live_state().is_paused() {
                    return Ok(ticket);
                }
            }
        };
        let ticket = self.cancel.run_until_cancelled(admitted).await.ok_or(Failure::Cancelled)??;
        if let Some(spending) = self.job.spending.as_ref().filter(|spending| spending.is_used_up()) {
            self.run.stop(Stop::Limit(Limit::WorkflowCost(spending.limit())));
        }
        if self.cancel.is_cancelled() { Err(Failure::Cancelled) } else { Ok(ticket) }
    }

    async fn attempt(&mut self, task: impl FnOnce(Option<u64>) -> Result<String>) -> Result<ChildResult, Failure> {
        self.run.enter(State::Starting);
        let saved = self.lock_session().await?;
        self.enter_worktree().await?;
        let permission_rules = permission_rules::settle(&self.situation.host.agent_dir, &mut self.job.plan).await;
        let (situation, run, plan) = (self.situation, self.run, &self.job.plan);
        let workflow = run.parent().map(|workflow| workflow.id());
        let mut copied_leaf = None;
        if let Some(fork) = &plan.fork {
            fork.share_fate_of_source(&situation.host.unsaved, &plan.session, &situation.parent, workflow).await?;
            copied_leaf = fork.write(&plan.session, &plan.cwd).await?;
        }
        let session = plan.session.path().to_owned();
        let wanted = Opening { launch: &plan.launch, session: session.clone(), is_in_workflow: workflow.is_some() };
        let mut child = situation.host.sessions.open(wanted, &self.cancel).await?;

        let profile = child.profile();
        let model = profile.model.as_ref();
        run.assign(session, model.map(|model| one_line(&model.name(), MODEL_NAME_BYTES)), profile.thinking);
        // The model that Pi resolved, not the pattern, so that a resume cannot drift to another.
        let metadata = plan.metadata(saved, model.map(Model::name), profile.thinking);
        let (session, handle) = (plan.session.clone(), run.handle());
        let (project, parent_session) = (situation.parent.cwd.clone(), situation.parent.session_id.clone());
        let save = move || {
            session.save_metadata(&metadata).map(|()| Recorder::begin(handle, session, project, parent_session))
        };
        let task = match task(model.and_then(|model| model.context_window)) {
            Ok(task) => blocking(save).await.map(|recorder| (task, recorder)),
            Err(refusal) => Err(refusal),
        };
        let (task, recorder) = match task {
            Ok((task, recorder)) => (task, &*self.recorder.insert(recorder)),
            Err(error) => {
                child.close(Closing::Unused).await;
                return Err(error.into());
            }
        };

        let mut assignment = assignment(&situation.parent, plan, self.job.structured.as_ref());
        assignment.permission_rules = permission_rules;
        if let Some(isolated) = &self.isolated {
            assignment.system_prompt += &format!("\n\n{}", isolated.briefing());
            assignment.worktree_start = Some(isolated.start().to_owned());
        }
        if let Some(Model { provider, .. }) =
            model.filter(|model| situation.parent.key_commands.contains(&model.provider))
        {
            assignment.command_key =
                self.cancel.run_until_cancelled(situation.host.command_keys.of(provider)).await.flatten();
        }
        if let Some(fork) = &plan.fork
            && let Some(prefix) = fork.uncached_prefix(copied_leaf, model.map(Model::name), &plan.tools.active)
        {
            self.cancel.run_until_cancelled(situation.host.head_starts.wait_for_first(prefix, run.handle())).await;
        }
        let terms = Terms {
            limits: plan.limits,
            spending: self.job.spending.take(),
            throttle: situation.host.admission.throttle(model.map_or("", |model| &model.provider)),
            next_models: plan
                .next_models
                .iter()
                .map(|next| (next.clone(), situation.host.admission.throttle(&next.provider)))
                .collect(),
            pausable: run.parent().map(|workflow| Pausable {
                workflow: workflow.clone(),
                is_on_screen: situation.parent.mode == Mode::Tui,
                longest: situation.config.keep_running_for,
            }),
            cwd: plan.cwd.clone(),
            structured: self.job.structured.take(),
            gate: plan.gate.clone(),
        };
        let mut result = tokio::select! {
            result = converse(&situation.config, situation.person(), run, &mut *child, terms, assignment, task) => result,
            never = plan.session.keep_private() => match never {},
            never = recorder.follow() => match never {},
        };
        result.did.take_if(|_| plan.tools.active.is_empty());
        self.close(child, &mut result).await;
        Ok(result)
    }

    /// Returns the metadata of a session that is being resumed.
    async fn lock_session(&mut self) -> Result<Option<Metadata>> {
        if let Origin::Resumed { lock, metadata, .. } = mem::replace(&mut self.job.plan.origin, Origin::New) {
            self.lock = Some(lock);
            return Ok(Some(*metadata));
        }
        let session = self.job.plan.session.clone();
        blocking(move || session.create_folder()).await?;
        self.lock = Some(self.job.plan.session.lock().await?);
        Ok(None)
    }

    async fn enter_worktree(&mut self) -> Result<()> {
        let plan = &mut self.job.plan;
        let Some(worktree) = &plan.worktree else { return Ok(()) };
        let isolated = Isolated::enter(self.situation, plan, worktree, self.run, &self.cancel).await?;
        plan.launch.set_variables(isolated.variables());
        self.isolated = Some(isolated);
        Ok(())
    }

    async fn close(&mut self, mut child: Box<dyn ChildSession>, result: &mut ChildResult) {
        let is_done = result.outcome == Outcome::Done;
        let has_run_commands = result.tool_calls > 0 || self.job.plan.gate.is_some();
        let leftovers = if is_done && has_run_commands { child.leftovers().await } else { Vec::new() };
        let closing = match () {
            () if is_done && leftovers.is_empty() => Closing::Clean,
            () if is_done && !self.situation.config.kill_leftovers => Closing::SparingLeftovers,
            () => Closing::Unclean,
        };
        if closing == Closing::SparingLeftovers {
            result.notes.push(leftovers_note(&leftovers));
            self.left_running = leftovers;
        }
        if closing == Closing::Unclean || self.isolated.is_some() {
            child.close(closing).await;
        } else {
            self.exiting = Some((child, closing));
        }
    }

    async fn conclude(self, mut result: ChildResult) -> ChildResult {
        let Self { situation, run, cancel, job: Job { mut plan, .. }, lock, exiting, isolated, recorder, left_running } =
            self;
        let mut lines = Vec::from_iter(notes::of_outcome(result.outcome));
        if let Some(isolated) = isolated {
            let passed_gate = plan.gate.as_deref().filter(|_| result.outcome == Outcome::Done);
            let concluded = isolated.conclude(run.id(), left_running, passed_gate, &cancel).await;
            lines.extend(concluded.notes);
            result.worktree = concluded.work;
        }
        result.notes = [lines, mem::take(&mut plan.notes), result.notes].concat();
        run.end(result.outcome);

        let (session, error) =
            (plan.session.clone(), result.error.as_deref().map(|error| one_line(error, error.len())));
        let (gate_passed, size) = (result.gate_passed, result.worktree.as_ref().and_then(|work| work.size));
        let (has_transcript, lock) = blocking(move || {
            let has_transcript = session.make_private();
            if !has_transcript {
                drop(lock);
                session.remove_unused();
                return (false, None);
            }
            if let Some(recorder) = recorder {
                recorder.finish(error, gate_passed, size);
            }
            (true, lock.inspect(Lock::announce_release))
        })
        .await;
        result.session = has_transcript.then(|| plan.session.path().to_owned());
        if let Some((child, closing)) = exiting {
            situation.host.tasks.spawn(async move {
                child.close(closing).await;
                drop(lock);
            });
        }
        result
    }
}

fn leftovers_note(leftovers: &[Process]) -> String {
    let describe = |process: &Process| {
        format!("{} {}", process.pid, one_line(&process.name, PROCESS_NAME_BYTES).replace(['[', ']'], " "))
    };
    format!("[Left running: {}]", some_of(leftovers.iter().map(describe), LEFTOVERS_IN_A_NOTE))
}
