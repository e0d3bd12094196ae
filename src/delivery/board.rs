//! Everything that this process is running, waited for or not, so that it can be watched, steered and stopped.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

use crate::runs::{Handle, Registry, Run, Stats, Stop, Waiter};
use crate::workflow::{Monitor, WorkflowView};

/// Runs that end this close together make one message, and so one turn of the parent's model.
const GATHERING: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Board {
    runs: Registry,
    background_endings: watch::Sender<u64>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunView {
    pub id: String,
    /// The label, or else the start of the task.
    pub label: String,
    pub background: bool,
    pub session: Option<PathBuf>,
    pub stats: Stats,
    /// This and `steps` are filled only when one child is asked for.
    pub head: String,
    pub steps: Vec<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Live {
    pub children: Vec<RunView>,
    pub workflows: Vec<WorkflowView>,
}

impl Board {
    pub fn new(runs: Registry) -> Self {
        Self { runs, background_endings: watch::Sender::default() }
    }
    pub fn end_background(&self, run: Run) {
        drop(run);
        self.background_endings.send_modify(|count| *count += 1);
    }
    pub fn watch(&self, id: &str) -> Option<Handle> {
        self.runs.find_running(id).filter(|run| !run.is_workflow())
    }
    pub fn monitor(&self, id: &str) -> Option<Monitor> {
        self.runs.find_running(id)?.detail().cloned()
    }
    pub fn child(&self, id: &str) -> Option<RunView> {
        let run = self.runs.find(id)?;
        Some(RunView { head: run.snapshot().head(), steps: run.snapshot().activity.steps.into(), ..view(&run) })
    }
    pub fn live(&self) -> Live {
        let running = self.runs.running();
        Live {
            children: running.iter().filter(|run| !run.is_workflow() && run.parent().is_none()).map(view).collect(),
            workflows: running.iter().filter_map(Handle::detail).map(Monitor::view).collect(),
        }
    }
    /// False when no such run is going on.
    pub fn stop(&self, id: &str) -> bool {
        self.runs.find_running(id).inspect(|run| run.stop(Stop::Model)).is_some()
    }
    pub fn is_empty(&self) -> bool {
        self.runs.running().is_empty()
    }
    /// How many background runs have ended so far.
    pub fn background_endings(&self) -> u64 {
        *self.background_endings.borrow()
    }
    pub async fn until_busy(&self) {
        self.runs.until(|runs| !runs.is_empty()).await;
    }
    pub async fn until_ended(&self, id: &str) {
        self.runs.until(|runs| runs.iter().all(|run| run.id() != id)).await;
    }
    /// Waits for one more background run to end, and then a moment for others.
    pub async fn gather_endings(&self, earlier_endings: u64) {
        let _ = self.background_endings.subscribe().wait_for(|count| *count > earlier_endings).await;
        if self.has_background_runs() {
            tokio::time::sleep(GATHERING).await;
        }
    }
    pub fn has_background_runs(&self) -> bool {
        self.runs.running().iter().any(|run| run.waiter() != Waiter::Foreground)
    }
}

fn view(run: &Handle) -> RunView {
    let snapshot = run.snapshot();
    RunView {
        id: run.id().to_owned(),
        label: run.name().to_owned(),
        background: run.waiter() != Waiter::Foreground,
        stats: snapshot.stats(),
        session: snapshot.session,
        head: String::new(),
        steps: Vec::new(),
    }
}
