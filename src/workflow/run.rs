//! One run, from its parameters to its completion.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::task::JoinSet;

use super::call::Shared;
use super::completion::Completion;
use super::folder::Folder;
use super::ledger::Monitor;
use super::record::{Agent, Record, now};
use super::replay::Earlier;
use super::reply::Reply;
use super::results::ResultFiles;
use super::sandbox::{AgentCall, Command, Limits, Message, Returned, Sandbox};
use crate::error::{Result, refuse};
use crate::runs::{Handle, Kind, NewRun, Outcome, Run, State, Stop, Waiter};
use crate::store::blocking;
use crate::subagent::{Call, Status};

const SCRIPT_KIB: usize = 512;
const ARGS_MIB: usize = 8;
/// Each answer restarts the script's clock, so only this ends a loop that ignores refusals.
const MAX_CALLS_OVER_LIMIT: usize = 10_000;

#[derive(Debug, Default)]
pub struct Params {
    pub script: Option<String>,
    pub args: Option<String>,
    pub resume_from_run_id: Option<String>,
}

/// A run whose script has compiled and whose folder exists.
pub struct Workflow {
    shared: Arc<Shared>,
    sandbox: Sandbox,
    /// JSON text.
    args: String,
    calls: JoinSet<Result<(usize, Reply)>>,
    _alive: File,
}

enum Ending {
    Returned(Returned),
    Failed(String),
    Stopped(Stop),
}

impl Workflow {
    /// A refusal leaves nothing behind.
    pub async fn prepare(call: Arc<Call>, params: Params) -> Result<Self> {
        if !call.config.workflows {
            refuse!("Workflows are turned off by `workflows: false` in the config.");
        }
        let agent_dir = &call.host.agent_dir;
        let resumed = params.resume_from_run_id.map(|run_id| Folder::open(agent_dir, &run_id)).transpose()?;
        let script = match (params.script, &resumed) {
            (Some(script), _) => script,
            (None, Some(folder)) => folder.script()?,
            (None, None) => refuse!("Give a script, or the id of a run to resume."),
        };
        let args = match (params.args, &resumed) {
            (None, Some(folder)) => as_json(folder.args()?),
            (args, _) => args.map_or_else(|| Value::Null.to_string(), as_json),
        };
        if script.len() > SCRIPT_KIB << 10 {
            refuse!("The script has {} bytes, and the limit is {SCRIPT_KIB} KiB. Pass data in `args`.", script.len());
        }
        if args.len() > ARGS_MIB << 20 {
            refuse!("`args` has {} bytes, and the limit is {ARGS_MIB} MiB. Let the agents read files.", args.len());
        }
        let sandbox = Sandbox::compile(&script).await?;
        let earlier = match &resumed {
            Some(folder) => Some(Earlier::load(folder, agent_dir).await?),
            None => None,
        };

        let (folder, alive) = Folder::create(agent_dir, &script, &args)?;
        let record = Record::new(folder.id.clone(), resumed.map(|earlier| earlier.id));
        folder.write_record(&record)?;
        let monitor = Monitor::new(folder.path.clone(), record);
        let shared = Arc::new(Shared::new(call, folder, monitor, earlier)?);
        Ok(Self { shared, sandbox, args, calls: JoinSet::new(), _alive: alive })
    }

    pub fn id(&self) -> &str {
        &self.shared.folder.id
    }

    pub fn dir(&self) -> &Path {
        &self.shared.folder.path
    }

    pub fn monitor(&self) -> Monitor {
        self.shared.monitor.clone()
    }

    pub fn new_run(&self, waiter: Waiter) -> NewRun {
        let kind = Kind::Workflow(Arc::new(self.monitor()));
        NewRun { id: self.id().to_owned(), kind, label: None, name: "workflow".to_owned(), parent: None, waiter }
    }

    pub async fn run(mut self, run: &Run) -> Completion {
        run.enter(State::Working);
        let ending = tokio::select! {
            biased;
            stop = run.stop_requested() => Ending::Stopped(stop),
            ending = self.serve_script(run) => ending,
        };
        // Its children stop with it.
        run.stop(Stop::Parent);
        let Self { shared, sandbox, calls, _alive, .. } = self;
        drop(sandbox);
        shared.stop.cancel();
        let unrecorded = calls.join_all().await.into_iter().find_map(Result::err);
        let repositories = shared.repositories.look_again().await;
        shared.monitor.ledger().record.repositories = repositories;
        let stop = if let Ending::Stopped(stop) = ending { Some(stop) } else { None };
        let completion = blocking(move || conclude(&shared, ending, unrecorded.map(|error| error.to_string()))).await;
        run.end(match completion.status() {
            Status::Done => Outcome::Done,
            Status::Failed => Outcome::Failed,
            _ => stop.map_or(Outcome::Failed, Outcome::Stopped),
        });
        completion
    }

    async fn serve_script(&mut self, run: &Handle) -> Ending {
        let config = &self.shared.call.config;
        let limits = Limits { concurrency: config.workflow_concurrency, max_agent_calls: config.workflow_max_calls };
        self.sandbox.send(&Command::Start { args: &self.args, limits }).await;
        loop {
            let ending = tokio::select! {
                message = self.sandbox.receive() => self.on_message(run, message).await,
                Some(settled) = self.calls.join_next() => match settled {
                    Ok(Ok((id, reply))) => self.answer(id, reply).await,
                    Ok(Err(error)) => Some(Ending::Failed(error.to_string())),
                    Err(error) => std::panic::resume_unwind(error.into_panic()),
                },
            };
            if let Some(ending) = ending {
                return ending;
            }
        }
    }

    async fn on_message(&mut self, run: &Handle, message: Message) -> Option<Ending> {
        let monitor = &self.shared.monitor;
        match message {
            Message::Returned(value) => return Some(Ending::Returned(value)),
            Message::Failed(reason) => return Some(Ending::Failed(reason)),
            Message::Agent(request) => return self.on_call(run, request).await,
            Message::Compiled => {}
            Message::Phase(title) => monitor.ledger().record.announce_phase(&title, ""),
            Message::Log(line) => monitor.ledger().record.logs.push(&line),
            Message::Dropped(line) => {
                let record = &mut monitor.ledger().record;
                record.dropped.push(&line);
                record.logs.push(&format!("Dropped {line}"));
            }
            Message::Meta(meta) => {
                let record = &mut monitor.ledger().record;
                let is_first = record.name.is_empty() && record.agents.is_empty();
                record.describe(&meta);
                // So that others can list the run by its name while it lasts, and after a crash.
                if is_first && !record.name.is_empty() {
                    return self
                        .shared
                        .folder
                        .write_record(record)
                        .err()
                        .map(|error| Ending::Failed(error.to_string()));
                }
            }
        }
        None
    }

    async fn on_call(&mut self, run: &Handle, request: AgentCall) -> Option<Ending> {
        let limit = self.shared.call.config.workflow_max_calls;
        let (mut agent, over_limit) = {
            let record = &mut self.shared.monitor.ledger().record;
            let agent = Agent::queued(record.agents.len() + 1, request.label.clone(), request.phase.as_deref());
            if record.agents.len() < limit {
                record.add_agent(agent.clone());
            } else {
                record.calls_over_limit += 1;
            }
            (agent, record.calls_over_limit)
        };
        if over_limit == 0 {
            self.calls.spawn(Arc::clone(&self.shared).perform(run.clone(), agent, request));
            return None;
        }
        let reason = format!("The run has made all of its {limit} calls (`workflowMaxCalls`).");
        if over_limit == MAX_CALLS_OVER_LIMIT {
            return Some(Ending::Failed(format!("{reason} The script asked for {over_limit} more.")));
        }
        agent.fail(Status::Failed, &reason);
        self.answer(request.id, Reply::default().about(agent, None)).await
    }

    async fn answer(&mut self, id: usize, reply: Reply) -> Option<Ending> {
        let usage = self.shared.monitor.ledger().record.usage;
        self.sandbox.send(&Command::Settle { id, result: &reply, usage }).await;
        None
    }
}

/// A text that is not JSON stands for itself.
fn as_json(args: String) -> String {
    if serde_json::from_str::<IgnoredAny>(&args).is_ok() { args } else { Value::String(args).to_string() }
}

/// Writes the final state. `unrecorded` is why a call that was stopped at the end is not in the journal.
fn conclude(shared: &Shared, ending: Ending, unrecorded: Option<String>) -> Completion {
    let Shared { call, folder, monitor, .. } = shared;
    let mut record = monitor.record();
    let (status, error) = match ending {
        Ending::Returned(value) => {
            let saved = ResultFiles::save(&folder.path, value).map(|files| record.result_files = Some(files));
            let error = saved.err().map(|error| error.to_string()).or(unrecorded);
            (if error.is_some() { Status::Failed } else { Status::Done }, error)
        }
        Ending::Failed(reason) => (Status::Failed, Some(reason)),
        Ending::Stopped(stop) => (Outcome::Stopped(stop).status(), None),
    };
    record.close(status, error, now());
    let mut completion = Completion::new(folder, &record);
    record.completion = Some(completion.projection(&call.config, &call.parent));
    if let Err(error) = folder.write_record(&record) {
        let earlier = record.error.take().unwrap_or_default();
        record.close(Status::Failed, Some(format!("The run's final state was not saved. {error}. {earlier}")), now());
        completion = Completion::new(folder, &record);
    }
    monitor.ledger().record = record;
    completion
}
