//! One `agent()` call, from its options to its journal line. Each runs as a task of its own.
//!
//! Tasks start in the order of their calls, and the first thing that each waits for is a fair lock.
//! That is what gives out an operator's turns, and journal lines with equal keys, in call order.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::contract::Contract;
use super::digest::Digest;
use super::folder::Folder;
use super::handoff::{self, Budget, Content, Input, Share};
use super::journal::{Entry, Journal};
use super::ledger::{Monitor, Upstream};
use super::operator::{Conversation, Operators};
use super::options::{Options, Setup};
use super::record::{Agent, LINE_BYTES, now};
use super::replay::{Earlier, Offer, Repositories, Verdict};
use super::reply::Reply;
use super::sandbox::AgentCall;
use crate::budget::{Excerpt, Keep, Limit};
use crate::error::{Result, refuse};
use crate::runs::{Handle, Kind, NewRun, Waiter};
use crate::store::blocking;
use crate::subagent::{self, Call, Job, Plan, Request, Status, Structured};
use crate::text::one_line;

const STDERR_BYTES: usize = 400;
const STOPPED: &str = "The run ended before this call did.";

/// What the calls of one run have in common.
pub struct Shared {
    pub call: Arc<Call>,
    pub folder: Folder,
    pub monitor: Monitor,
    /// Stops every call.
    pub stop: CancellationToken,
    pub repositories: Repositories,
    journal: Journal,
    earlier: Option<Earlier>,
    operators: Operators,
    planning: Mutex<()>,
    slots: Semaphore,
}

/// All that a child is asked.
struct Task {
    plan: Plan,
    /// The folder that the call names. An isolated child's own is in a worktree of it.
    cwd: PathBuf,
    prompt: String,
    contract: Contract,
    structured: Option<Structured>,
    inputs: Vec<Upstream>,
}

impl Shared {
    pub fn new(call: Arc<Call>, folder: Folder, monitor: Monitor, earlier: Option<Earlier>) -> Result<Self> {
        Ok(Self {
            stop: CancellationToken::new(),
            repositories: Repositories::new(call.host.agent_dir.clone()),
            journal: Journal::open(&folder.path)?,
            operators: Operators::default(),
            planning: Mutex::default(),
            slots: Semaphore::new(call.config.workflow_concurrency),
            call,
            folder,
            monitor,
            earlier,
        })
    }

    /// Gives the call's id and its reply. The only error is a journal that cannot be written,
    /// which ends the run, since no further work could be kept.
    pub async fn perform(
        self: Arc<Self>,
        workflow: Handle,
        agent: Agent,
        request: AgentCall,
    ) -> Result<(usize, Reply)> {
        let id = request.id;
        let mut entry = Entry::new(agent);
        let reply = self.attempt(&workflow, &mut entry, request).await.unwrap_or_else(|error| {
            entry.agent.fail(Status::Failed, &error.to_string());
            Reply::default()
        });
        entry.agent.ended_at = Some(now());
        entry.agent.file = entry.stored.as_ref().map(|stored| self.folder.results().join(&stored.answer));

        let shared = Arc::clone(&self);
        let (written, entry) = blocking(move || (shared.journal.append(&entry), entry)).await;
        let reference = self.monitor.ledger().settle(entry.agent.clone(), entry.stored);
        written.map(|()| (id, reply.about(entry.agent, reference)))
    }

    async fn attempt(&self, workflow: &Handle, entry: &mut Entry, request: AgentCall) -> Result<Reply> {
        if let Some(reason) = request.refusal {
            refuse!("{reason}");
        }
        let Options { setup, timeout_ms, inputs, replay, schema, acceptance, operator } =
            Options::parse(&request.options)?;
        let inputs = self.monitor.ledger().resolve(inputs)?;
        entry.agent.inputs = inputs.iter().filter_map(|input| input.id).collect();
        entry.input_digests = inputs.iter().map(|input| Some(input.result.as_ref().ok()?.digest.clone())).collect();
        let contract = Contract::new(schema, acceptance)?;
        let structured = contract.tool_schema().map(Structured::new).transpose()?;

        let (prompt, label) = (request.prompt, Some(entry.agent.label.to_string()));
        let request = Request { label, timeout_ms, may_delegate: false, ..Request::default() };
        let task = |plan, setup: &Setup| -> Result<_> {
            let cwd = self.call.folder(setup.cwd.as_deref())?;
            Ok(Task { plan, cwd, prompt, contract, structured, inputs })
        };

        let Some(operator) = operator else {
            let in_order = self.planning.lock().await;
            let task = task(self.call.plan(setup.request(request)).await?, &setup)?;
            let key = self.key(&task, setup, &entry.input_digests)?;
            drop(in_order);
            return match self.replay(entry, &task, key, replay).await {
                Some(reply) => Ok(reply),
                // A child that is kept for reuse also keeps its session locked, so operators use none.
                None => self.delegate(workflow, entry, task).await,
            };
        };
        entry.agent.replay = self.earlier.as_ref().map(|_| Verdict::Operator);
        let mut turn = self.operators.turn(operator).await;
        let (request, setup) = match &*turn {
            Some(conversation) => (conversation.request(&setup, request)?, conversation.setup.clone()),
            None => (setup.request(request), setup),
        };
        let reply = self.delegate(workflow, entry, task(self.call.plan(request).await?, &setup)?).await;
        if let Some(session) = entry.agent.session.clone() {
            *turn = Some(Conversation { session, setup });
        }
        reply
    }

    /// Takes the options as given, not as resolved, so that a parent with another model or other tools can resume.
    fn key(&self, task: &Task, setup: Setup, input_digests: &[Option<Digest>]) -> Result<Digest> {
        let definition = task.plan.agent_identity.as_ref().map(Digest::of);
        let setup = Setup { cwd: Some(task.cwd.to_string_lossy().into_owned()), ..setup };
        let mut inputs = input_digests.to_vec();
        inputs.sort();
        Ok(Digest::of(&(&task.prompt, setup, definition, &task.contract, inputs)))
    }

    /// Copies the earlier run's result, so that this run's folder stands on its own.
    async fn replay(&self, entry: &mut Entry, task: &Task, key: Digest, wish: Option<bool>) -> Option<Reply> {
        let key = entry.key.insert(key);
        let (verdict, offer) = self.earlier.as_ref()?.take(key, wish);
        entry.agent.replay = Some(verdict);
        let Offer { entry: Entry { agent: before, input_digests, can_write, stored, .. }, results: from, .. } = offer?;

        let (to, id) = (self.folder.results(), entry.agent.id);
        let copied = blocking(move || {
            let mut findings = stored?.load(&from).ok()?;
            Some((findings.save(&to, id).ok()?, Reply::of(findings).ok()?))
        });
        let Some((stored, reply)) = copied.await else {
            entry.agent.replay = Some(Verdict::WorkGone);
            return None;
        };
        let Agent { session, notes, mut handoff, worktree, .. } = before;
        if let Some(report) = &mut handoff {
            // The inputs have the same content, but maybe another order and other labels.
            let mut shares: Vec<_> = input_digests.iter().zip(report.refs.drain(..)).collect();
            let matching = |(digest, input): (_, &Upstream)| {
                let (_, share) = shares.remove(shares.iter().position(|(before, _)| *before == digest)?);
                Some(Share { label: input.label.clone(), ..share })
            };
            report.refs = entry.input_digests.iter().zip(&task.inputs).filter_map(matching).collect();
        }
        entry.agent = Agent { status: Status::Done, session, notes, handoff, worktree, ..entry.agent.clone() };
        (entry.stored, entry.can_write) = (Some(stored), can_write);
        entry.repository = self.repositories.around(&task.cwd, false).await;
        Some(reply)
    }

    async fn delegate(&self, workflow: &Handle, entry: &mut Entry, task: Task) -> Result<Reply> {
        let Task { plan, cwd, mut prompt, contract, structured, inputs } = task;
        entry.can_write = plan.tools.can_write();
        let Some(_slot) = self.stop.run_until_cancelled(self.slots.acquire()).await else {
            entry.agent.fail(Status::Aborted, STOPPED);
            return Ok(Reply::default());
        };
        let config = &self.call.config;
        if let Some(limit) = config.workflow_max_cost.filter(|&limit| self.monitor.ledger().cost() >= limit) {
            refuse!("The run has spent its ${limit} (`workflowMaxCost`), so no further child starts.");
        }
        let results = self.folder.results();
        self.repositories.around(&cwd, false).await;
        let inputs = self.read_inputs(inputs).await?;

        let label = entry.agent.label.clone();
        let run = self.call.host.runs.register(NewRun {
            id: format!("{}/{}", workflow.id(), entry.agent.id),
            kind: Kind::Child,
            name: label.to_string(),
            label: Some(label),
            parent: Some(workflow.clone()),
            waiter: Waiter::Foreground,
        });
        self.monitor.ledger().start(&mut entry.agent, run.handle());
        let readable = plan.tools.has("read").then_some(results.as_path());
        let job = Job { plan, structured, spending: None };
        let outcome = subagent::run(&self.call, &run, job, |window| {
            prompt += &contract.instructions();
            if !inputs.is_empty() {
                let budget = Budget::new(config.handoff_bytes, window, prompt.len());
                let (text, report) = handoff::compose(&inputs, budget, readable)?;
                prompt += &text;
                entry.agent.handoff = Some(report);
                self.monitor.ledger().update(&entry.agent);
            }
            drop(inputs);
            Ok(prompt)
        })
        .await;
        entry.repository = self.repositories.around(&cwd, entry.can_write && outcome.tool_calls > 0).await;

        let agent = &mut entry.agent;
        let (mut findings, objection) = contract.read(outcome.answer, outcome.structured);
        (agent.session, agent.usage, agent.worktree) = (outcome.session, outcome.usage, outcome.worktree);
        agent.notes = outcome.notes.iter().map(|note| one_line(note, LINE_BYTES)).collect();
        match (outcome.outcome.status(), outcome.error.or(objection)) {
            (Status::Done, None) => agent.status = Status::Done,
            (Status::Done | Status::Failed, reason) => {
                agent.fail(Status::Failed, &format!("{} {}", reason.unwrap_or_default(), last_words(&outcome.stderr)));
            }
            (Status::Timeout, _) => agent.fail(Status::Timeout, "The child timed out (`timeoutMs`)."),
            (status, _) => agent.fail(status, STOPPED),
        }

        let (id, is_ok) = (agent.id, agent.is_ok());
        let (stored, reply) = blocking(move || -> Result<_> {
            let stored = is_ok.then(|| findings.save(&results, id)).transpose()?;
            Ok((stored, Reply::of(findings)?))
        })
        .await?;
        entry.stored = stored;
        Ok(reply)
    }

    async fn read_inputs(&self, inputs: Vec<Upstream>) -> Result<Vec<Input>> {
        let results = self.folder.results();
        let read = move |Upstream { label, result, .. }| {
            let content = result.map_or_else(|reason| Ok(Content::Failure(reason)), |stored| stored.content(&results));
            content.map(|content| Input { label, content })
        };
        if inputs.is_empty() { Ok(Vec::new()) } else { blocking(|| inputs.into_iter().map(read).collect()).await }
    }
}

fn last_words(stderr: &str) -> String {
    Excerpt::of(stderr, STDERR_BYTES).project(Limit::bytes(STDERR_BYTES), Keep::Tail).text
}
