//! Carries out a plan: finds it a child, holds the conversation, and sees the child off.

use std::mem;

use super::conversation::Conversation;
use super::plan::Origin;
use super::{Call, ChildResult, Ending, Plan, Pool, Structured, Task};
use crate::admission::Spending;
use crate::backend::{Child, Failure};
use crate::error::Result;
use crate::model::Model;
use crate::runs::{Outcome, Run, State, Stop};
use crate::store::{Answer, Lock, Metadata};
use crate::text::{one_line, some_of};
use crate::tree::Process;

const LEFTOVERS_IN_A_NOTE: usize = 8;
const PROCESS_NAME_BYTES: usize = 32;

pub struct Job<'a> {
    pub plan: Plan,
    pub structured: Option<Structured>,
    /// Where to look for an idle child, and to leave this one.
    pub pool: Option<&'a Pool>,
    /// A cost limit that it shares with other children.
    pub spending: Option<Spending>,
}

/// A `subagent` call: it waits for a slot, and its ending is ready for a receipt.
pub async fn delegate(call: &Call, plan: Plan, task: Task, run: &Run) -> (Ending, Answer) {
    let _slot = run.cancel_token().run_until_cancelled_owned(call.host.slots.take(call.config.max_children)).await;
    let label = plan.label.clone();
    let job = Job { plan, structured: None, pool: None, spending: None };
    let outcome = self::run(call, run, job, |_| Ok(task.into_string())).await;
    Ending::of(outcome, label, run.snapshot().stats())
}

/// `task` is given the context window of the child's model, when that is known.
pub async fn run(
    call: &Call,
    run: &Run,
    mut job: Job<'_>,
    task: impl FnOnce(Option<u64>) -> Result<String>,
) -> ChildResult {
    let mut outcome = match job.attempt(call, run, task).await {
        Ok(outcome) => outcome,
        Err(Failure::Cancelled) => ChildResult::of(Outcome::Stopped(run.stop_cause().unwrap_or(Stop::Cancelled))),
        Err(Failure::Broken { cause, stderr }) => ChildResult { stderr, ..ChildResult::failed(&cause) },
    };
    let session = &job.plan.session;
    if session.make_private() {
        outcome.session = Some(session.path().to_owned());
    } else {
        session.remove_unused();
    }
    run.end(outcome.outcome);
    outcome
}

impl Plan {
    pub fn new_run(&self, task: &Task, waiter: crate::runs::Waiter) -> crate::runs::NewRun {
        let (id, name) = (crate::store::new_id(), self.name(task.as_str()));
        crate::runs::NewRun {
            id,
            kind: crate::runs::Kind::Child,
            label: self.label.clone(),
            name,
            parent: None,
            waiter,
        }
    }
}

impl Job<'_> {
    async fn attempt(
        &mut self,
        call: &Call,
        run: &Run,
        task: impl FnOnce(Option<u64>) -> Result<String>,
    ) -> Result<ChildResult, Failure> {
        if run.stop_cause().is_some() {
            return Err(Failure::Cancelled);
        }
        run.enter(State::Starting);
        let (lock, spare, saved) = match mem::replace(&mut self.plan.origin, Origin::New) {
            Origin::Resumed { lock, metadata } => (lock, None, Some(*metadata)),
            Origin::Early(spare) => (self.plan.session.lock().await?, Some(spare), None),
            Origin::New => {
                self.plan.session.create_folder()?;
                (self.plan.session.lock().await?, None, None)
            }
        };
        let (plan, cancel) = (&self.plan, &run.cancel_token());
        if let Some(worktree) = &plan.worktree {
            worktree.create(&plan.cwd).await?;
        }
        let obtained = async {
            let warm = match (spare, self.pool) {
                (Some(spare), _) => spare.claim(&plan.choice, cancel).await?.map(|child| (child, 0)),
                (None, Some(pool)) => pool.take(plan, cancel).await,
                (None, None) => None,
            };
            let (child, calls) = match warm {
                Some(warm) => warm,
                None => (call.start_child(&plan.launch, &plan.session, cancel).await?, 0),
            };
            let window = child.model.as_ref().and_then(|model| model.context_window);
            match task(window).and_then(|task| self.save_metadata(&child, saved).map(|()| task)) {
                Ok(task) => Ok((child, calls, task)),
                Err(error) => {
                    child.discard().await;
                    Err(Failure::from(error))
                }
            }
        };
        let (mut child, calls, task) = match obtained.await {
            Ok(obtained) => obtained,
            Err(failure) => {
                self.conclude_worktree(&mut ChildResult::default(), false).await;
                return Err(failure);
            }
        };

        run.assign(
            plan.session.path().to_owned(),
            child.model.as_ref().map(|model| one_line(&model.name(), 100)),
            child.thinking,
        );
        run.enter(State::Working);
        let name = plan.name(&task);
        let assignment = super::assignment::assignment(call, plan, self.structured.as_ref());
        let conversation = Conversation::new(call, &mut child, run, name, self.structured.take());
        let mut outcome = conversation.hold(&assignment, task, self.plan.limits.timeout).await;
        self.see_off(call, child, calls + 1, lock, &mut outcome).await;
        Ok(outcome)
    }

    /// Saves the model that Pi resolved, not the pattern, so that a resume cannot drift to another.
    fn save_metadata(&self, child: &Child, saved: Option<Metadata>) -> Result<()> {
        let plan = &self.plan;
        let metadata = plan.metadata(saved, child.model.as_ref().map(Model::name), child.thinking);
        plan.session.save_metadata(&metadata)
    }

    /// A child that has answered exits while its receipt is on the way. Any other is gone first.
    async fn see_off(&self, call: &Call, mut child: Child, calls: u32, lock: Lock, outcome: &mut ChildResult) {
        let is_done = outcome.outcome == Outcome::Done;
        let leftovers = if is_done && outcome.tool_calls > 0 { child.leftovers().await } else { Vec::new() };
        let spare_leftovers = !leftovers.is_empty() && !call.config.kill_leftovers;
        if spare_leftovers {
            outcome.notes.push(leftovers_note(&leftovers));
        }
        if !is_done || self.plan.worktree.is_some() || !leftovers.is_empty() && !spare_leftovers {
            child.stop(spare_leftovers).await;
            self.conclude_worktree(outcome, spare_leftovers).await;
            return;
        }
        let unwanted = match self.pool.filter(|_| leftovers.is_empty()) {
            Some(pool) => pool.offer(child, calls, lock).await,
            None => Some((child, lock)),
        };
        if let Some((child, lock)) = unwanted {
            lock.announce_release();
            call.host.tasks.spawn(async move {
                child.stop(spare_leftovers).await;
                drop(lock);
            });
        }
    }

    async fn conclude_worktree(&self, outcome: &mut ChildResult, is_in_use: bool) {
        let Some(worktree) = &self.plan.worktree else { return };
        // What cannot be inspected is kept.
        let work = worktree.conclude(is_in_use).await.unwrap_or_else(|error| {
            outcome.notes.insert(0, format!("[The worktree could not be inspected. {error}]"));
            worktree.work(Vec::new(), false)
        });
        outcome.notes.insert(0, format!("[Worktree: {work}]"));
        outcome.worktree = Some(work);
    }
}

fn leftovers_note(leftovers: &[Process]) -> String {
    let describe = |process: &Process| {
        format!("{} {}", process.pid, one_line(&process.name, PROCESS_NAME_BYTES).replace(['[', ']'], " "))
    };
    format!("[Left running: {}]", some_of(leftovers.iter().map(describe), LEFTOVERS_IN_A_NOTE))
}
