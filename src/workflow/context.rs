//! What the calls of one run have in common.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::conversations::Conversations;
use super::folder::{Folder, Journal, Repository};
use super::handoff::Recipient;
use super::monitor::Monitor;
use super::options::{ChildOptions, IsolationOption};
use super::replay::{Earlier, root_of};
use crate::child::{self, ChildRequest, ChildResult, Job, Plan, Situation};
use crate::error::{Result, refusal, refuse};
use crate::runs::admission::Spending;
use crate::runs::{Handle, Kind, NewRun, Outcome, Run, Waiter};
use crate::text::{Label, one_line};
use crate::worktree::Worktree;

/// This many children in a row that fail on a spent quota or a refused login end the run.
const MAX_LOCKOUTS: usize = 3;
const PROVIDERS_WORDS_BYTES: usize = 400;

/// The worktree of a child or of that name. Names are known only above this module.
pub type FindWorktree = Box<dyn Fn(String) -> BoxFuture<'static, Result<Worktree>> + Send + Sync>;

pub struct RunContext {
    pub situation: Arc<Situation>,
    /// Takes the place of the model of every new child. It is no part of a replay key.
    pub model: Option<String>,
    find_worktree: FindWorktree,
    pub folder: Folder,
    pub journal: Arc<Journal>,
    pub monitor: Monitor,
    pub earlier: Option<Earlier>,
    pub conversations: Conversations,
    /// The run's own entry in the registry.
    pub run: Handle,
    /// Once it is cancelled, no further child starts.
    pub closing: CancellationToken,
    /// Calls take this in the order in which they were made, and so are planned and queued in that order.
    pub planning: Mutex<()>,
    /// Why the run cannot go on, whatever its script does.
    pub fatal_error: OnceLock<String>,
    spending: Option<Spending>,
    slots: Semaphore,
    lockouts: AtomicUsize,
    /// By the folder of a call, the root of the repository around it.
    roots: Mutex<HashMap<PathBuf, Option<PathBuf>>>,
    /// By model, the context window that a child reported.
    windows: std::sync::Mutex<HashMap<Option<String>, Option<u64>>>,
}

/// What a run has before it is registered.
pub struct Prepared {
    pub situation: Arc<Situation>,
    pub model: Option<String>,
    pub find_worktree: FindWorktree,
    pub folder: Folder,
    pub journal: Journal,
    pub monitor: Monitor,
    pub earlier: Option<Earlier>,
}

impl RunContext {
    pub fn new(
        Prepared { situation, model, find_worktree, folder, journal, monitor, earlier }: Prepared,
        run: Handle,
    ) -> Self {
        Self {
            model,
            find_worktree,
            folder,
            journal: Arc::new(journal),
            monitor,
            earlier,
            conversations: Conversations::default(),
            closing: run.cancel_token(),
            run,
            planning: Mutex::default(),
            fatal_error: OnceLock::new(),
            spending: situation.config.workflow_max_cost.map(Spending::up_to),
            slots: Semaphore::new(situation.config.workflow_concurrency),
            lockouts: AtomicUsize::new(0),
            roots: Mutex::default(),
            windows: std::sync::Mutex::default(),
            situation,
        }
    }

    /// A child's entry in the registry, under this run.
    pub fn register(&self, number: &str, label: Label, name: String) -> Run {
        self.situation.host.runs.register(NewRun {
            id: format!("{}/{number}", self.folder.id),
            kind: Kind::Child,
            label: Some(label),
            name,
            parent: Some(self.run.clone()),
            waiter: Waiter::Foreground,
        })
    }

    /// Waits until `child` may start. `None` if it is stopped first, or the run is closing.
    pub async fn slot_for(&self, child: &Handle) -> Option<SemaphorePermit<'_>> {
        let unpaused_slot = async {
            let slot = self.slots.acquire().await.ok();
            self.run.until(|run| !run.is_paused()).await;
            slot
        };
        tokio::select! {
            biased;
            () = self.closing.cancelled() => None,
            _ = child.stop_requested() => None,
            slot = unpaused_slot => slot,
        }
    }

    pub fn check_spending(&self) -> Result<()> {
        match self.spending.as_ref().filter(|spending| spending.is_used_up()) {
            Some(spent) => {
                refuse!(
                    TooLarge,
                    "The run has spent its ${} (`workflowMaxCost`), so no further child starts.",
                    spent.limit()
                )
            }
            None => Ok(()),
        }
    }

    pub fn on_its_model(&self, request: ChildRequest) -> ChildRequest {
        let model = self.model.clone().filter(|_| request.resume.is_none()).or(request.model.clone());
        ChildRequest { model, ..request }
    }

    /// A label of this run comes before any other name.
    pub async fn worktree_named(&self, name: &str) -> Result<Worktree> {
        let label = Label::from(name.to_owned());
        let own = self
            .monitor
            .live()
            .record
            .agents
            .iter()
            .rfind(|call| call.label == label && call.worktree.is_some())
            .cloned();
        let session = own.and_then(|call| call.session).map(|path| path.to_string_lossy().into_owned());
        (self.find_worktree)(session.unwrap_or_else(|| name.to_owned())).await
    }

    /// Ends the run whatever its script does.
    pub fn fail(&self, cause: String) {
        let _ = self.fatal_error.set(cause);
        self.closing.cancel();
    }

    pub fn job(&self, plan: Plan) -> Job {
        Job { plan, structured: None, spending: self.spending.clone() }
    }

    pub fn count_lockouts(&self, child: &ChildResult) {
        if let Some(reset) = child.reset {
            self.end_early(&format!("The provider asks for a wait until {reset}. After that"));
        } else if !child.is_locked_out {
            if matches!(child.outcome, Outcome::Done | Outcome::Failed) {
                self.lockouts.store(0, Relaxed);
            }
        } else if self.lockouts.fetch_add(1, Relaxed) + 1 >= MAX_LOCKOUTS {
            let said = one_line(child.error.as_deref().unwrap_or_default(), PROVIDERS_WORDS_BYTES);
            self.end_early(&format!(
                "{MAX_LOCKOUTS} children in a row failed on a spent quota or a refused login ({said}). Once that is mended"
            ));
        }
    }

    /// `cause` ends with when to go on.
    fn end_early(&self, cause: &str) {
        let id = &self.folder.id;
        self.fail(format!(
            "{cause}, pass resume_from_run_id: \"{id}\", or run `pi-subagent-host workflow --resume {id}`."
        ));
    }

    /// The repository around `cwd`, with no fingerprint. Git is asked once for each folder.
    pub async fn repository_around(&self, cwd: &Path) -> Option<Repository> {
        let mut roots = self.roots.lock().await;
        if !roots.contains_key(cwd) {
            roots.insert(cwd.to_owned(), root_of(cwd).await);
        }
        roots[cwd].clone().map(|root| Repository { root, fingerprint: None })
    }

    pub fn note_window(&self, model: Option<String>, window: Option<u64>) {
        self.windows().insert(model, window);
    }

    fn windows(&self) -> std::sync::MutexGuard<'_, HashMap<Option<String>, Option<u64>>> {
        self.windows.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// What a handoff's size would depend on in a child with this setup. Only Pi knows a model's window,
    /// so if no child of the run has had that model, one is started for that and given no task.
    pub async fn recipient(&self, setup: &ChildOptions) -> Result<Recipient> {
        let setup = ChildOptions { isolation: Some(IsolationOption::None), fork: None, ..setup.clone() };
        let plan = self.situation.planner().plan(self.on_its_model(setup.request(ChildRequest::default()))).await?;
        let can_read = plan.tools.has("read");
        let model = plan.choice.model.clone();
        if !self.windows().contains_key(&model) {
            let child = self.register("window", "window".to_owned().into(), "measuring the model's window".to_owned());
            let _slot = self.slot_for(&child).await.ok_or_else(|| refusal!(Cancelled, "The run is ending."))?;
            let note = |window| {
                self.note_window(model.clone(), window);
                refuse!(Cancelled, "It was started only to learn its model's window.")
            };
            let result = child::run(&self.situation, &child, self.job(plan), note).await;
            if !self.windows().contains_key(&model) {
                refuse!(Failed, "{}", result.error.unwrap_or_default());
            }
        }
        Ok(Recipient { window: self.windows()[&model], can_read })
    }
}
