//! One run, from its parameters to its completion.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::completion::Completion;
use super::context::{FindWorktree, Prepared, RunContext};
use super::folder::{Folder, ResultFiles, WorkflowRecord};
use super::monitor::Monitor;
use super::params::{Params, Resolved};
use super::replay::{Earlier, note_end_state};
use super::sandbox::{Sandbox, ScriptLimits, ToSandbox};
use super::script::Script;
use super::serving::{Arrived, ScriptEnd, ScriptServer};
use crate::child::{ChildRequest, Situation};
use crate::error::{Result, refuse};
use crate::parent::Parent;
use crate::runs::now;
use crate::runs::{Describe, Detail, Handle, Kind, NewRun, Outcome, Run, State, Status, Stop, Waiter};
use crate::store::{Lock, blocking};
use crate::text::one_line;

const ARGS_PREVIEW_BYTES: usize = 400;
const SIGN_OF_LIFE_INTERVAL: Duration = Duration::from_secs(1);
/// How long someone who has stopped a run waits for a look at its files. A resume can do without that.
const END_STATE_PATIENCE: Duration = Duration::from_millis(500);

/// A run whose script has compiled and whose folder exists.
pub struct Workflow {
    prepared: Prepared,
    script: Script,
    sandbox: Sandbox,
    /// JSON text.
    args: String,
    lock: Lock,
}

impl Workflow {
    /// A refusal leaves nothing behind.
    pub async fn prepare(situation: Arc<Situation>, params: Params, find_worktree: FindWorktree) -> Result<Self> {
        if !situation.config.workflows {
            refuse!(Denied, "Workflows are turned off by `workflows: false` in the config.");
        }
        let (shared, model) = (Arc::clone(&situation), params.model.clone());
        if model.is_some() {
            situation.planner().plan(ChildRequest { model: model.clone(), ..ChildRequest::default() }).await?;
        }
        let (folder, record, resolved) = blocking(move || {
            let folder = Folder::new(&shared.host.agent_dir);
            params
                .resolve(&shared.host.agent_dir, &shared.parent)
                .map(|resolved| (folder.clone(), first_record(&shared.parent, &folder, &resolved), resolved))
        })
        .await?;
        let Resolved { text, script, args, resumed, .. } = resolved;
        let sandbox = Sandbox::compile(&script.code, &folder.lock_file()).await?;
        let earlier = match resumed {
            Some((folder, record)) => Some(Earlier::load(folder, record, &situation.host.agent_dir).await?),
            None => None,
        };
        blocking(move || {
            let (lock, journal) = folder.create(&text, &args, &record)?;
            let monitor = Monitor::new(folder.path.clone(), record);
            Ok(Self {
                prepared: Prepared { situation, model, find_worktree, folder, journal, monitor, earlier },
                script,
                sandbox,
                args,
                lock,
            })
        })
        .await
    }

    pub fn id(&self) -> &str {
        &self.prepared.folder.id
    }

    pub fn dir(&self) -> &Path {
        &self.prepared.folder.path
    }

    pub fn monitor(&self) -> Monitor {
        self.prepared.monitor.clone()
    }

    pub fn new_run(&self, waiter: Waiter) -> NewRun {
        let kind = Kind::Workflow(Arc::new(self.monitor()));
        NewRun {
            id: self.id().to_owned(),
            kind,
            label: None,
            name: self.monitor().describe(Detail::Summary).name,
            parent: None,
            waiter,
        }
    }

    pub async fn run(self, run: &Run) -> Completion {
        let Self { prepared, script, mut sandbox, args, lock } = self;
        let context = Arc::new(RunContext::new(prepared, run.handle()));
        let config = &context.situation.config;
        let limits =
            ScriptLimits { concurrency: config.workflow_concurrency, max_agent_calls: config.workflow_max_calls };
        run.enter(State::Working);
        sandbox
            .send(&ToSandbox::Start { args: &args, limits, dialect: script.dialect, is_certain: script.is_certain })
            .await;

        let mut tasks = JoinSet::new();
        let end = tokio::select! {
            biased;
            stop = run.stop_requested() => ScriptEnd::Stopped(stop),
            end = ScriptServer { context: &context, sandbox, tasks: &mut tasks }.serve().instrument(run.span()) => end,
            never = run.go_on_after_resets() => match never {},
            never = show_signs_of_life(&context.folder) => match never {},
        };
        let unrecorded = stop_calls(&context, tasks).await;
        note_files(&context).await;
        let (outcome, completion) = blocking(move || {
            let concluded = conclude(&context, end, unrecorded);
            drop(lock);
            concluded
        })
        .await;
        run.end(outcome);
        completion
    }
}

/// Blocks.
fn first_record(parent: &Parent, folder: &Folder, resolved: &Resolved) -> WorkflowRecord {
    let earlier = resolved.resumed.as_ref().map(|(_, record)| record);
    let mut record = WorkflowRecord {
        dialect: resolved.script.dialect,
        dialect_rule: resolved.rule,
        warning: resolved.warning.clone(),
        project: Some(parent.cwd.clone()),
        parent_session: Some(parent.session_id.clone()).filter(|id| !id.is_empty()),
        args_preview: if resolved.args == "null" {
            String::new()
        } else {
            one_line(&resolved.args, ARGS_PREVIEW_BYTES)
        },
        earlier_worktrees: earlier.map(WorkflowRecord::abandoned_worktrees).unwrap_or_default(),
        ..WorkflowRecord::new(folder.id.clone(), resolved.resumed.as_ref().map(|(folder, _)| folder.id.clone()))
    };
    record.describe(&resolved.name, "");
    record
}

/// For when the sandbox dies with the host, as in a power cut, and cannot note the time.
async fn show_signs_of_life(folder: &Folder) -> Infallible {
    loop {
        sleep(SIGN_OF_LIFE_INTERVAL).await;
        let folder = folder.clone();
        blocking(move || folder.show_sign_of_life()).await;
    }
}

/// Returns why a call that it stopped is not in the journal, if one is not.
async fn stop_calls(context: &RunContext, tasks: JoinSet<Arrived>) -> Option<String> {
    context.closing.cancel();
    let children = context.situation.host.runs.running();
    let is_ours = |child: &&Handle| child.parent().is_some_and(|parent| parent.id() == context.folder.id);
    children.iter().filter(is_ours).for_each(|child| child.stop(Stop::Parent));
    let finished = tasks.join_all().await;
    context.situation.host.sessions.release_unused();
    finished.into_iter().find_map(|finished| match finished {
        Arrived::Call { reply: Err(error), .. } => Some(error.to_string()),
        _ => None,
    })
}

async fn note_files(context: &RunContext) {
    let mut noting = std::pin::pin!(note_end_state(&context.folder, &context.situation.host.agent_dir));
    let noted = tokio::select! {
        noted = &mut noting => noted,
        _ = context.run.stop_requested() => timeout(END_STATE_PATIENCE, noting).await.unwrap_or(Ok(())),
    };
    if let Err(error) = noted {
        tracing::warn!(%error, "could not note how the run left its files, so a resume will go by their times");
    }
}

/// Writes the final state. Blocks.
fn conclude(context: &RunContext, end: ScriptEnd, unrecorded: Option<String>) -> (Outcome, Completion) {
    let RunContext { situation, folder, monitor, .. } = context;
    let mut record = monitor.record();
    let (mut outcome, error) = match end {
        ScriptEnd::Returned(value) => {
            let saved = ResultFiles::save(&folder.path, value).map(|files| record.result_files = Some(files));
            let error = saved.err().map(|error| error.to_string()).or(unrecorded).or_else(|| total_failure(&record));
            (if error.is_some() { Outcome::Failed } else { Outcome::Done }, error)
        }
        ScriptEnd::Failed(reason) => (Outcome::Failed, Some(reason)),
        ScriptEnd::Stopped(stop) => {
            record.stopped_by = Some(stop);
            (Outcome::Stopped(stop), None)
        }
    };
    folder.show_sign_of_life();
    record.close(outcome.status(), error, now());
    let mut completion = Completion::new(folder, &record);
    record.completion = Some(completion.projection(&situation.config, &situation.parent));
    if let Err(error) = folder.write_record(&record) {
        let earlier = record.error.take().unwrap_or_default();
        record.close(Status::Failed, Some(format!("The run's final state was not saved. {error}. {earlier}")), now());
        outcome = Outcome::Failed;
        completion = Completion::new(folder, &record);
    }
    monitor.live().record = record;
    (outcome, completion)
}

/// Whatever a script makes of nothing but failures is no result to act on.
fn total_failure(record: &WorkflowRecord) -> Option<String> {
    let first = record.agents.first().filter(|_| !record.agents.iter().any(|call| call.is_ok() || call.is_partial))?;
    Some(format!("No call succeeded. The first, {}: {}", first.label, first.error.as_deref().unwrap_or_default()))
}
