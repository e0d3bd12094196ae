//! Everything that this process is running, waited for or not, so that it can be watched, steered and stopped.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::subagent::{Stats, Watch};
use crate::workflow::{Monitor, WorkflowView};

/// A person who is watching a child should see how it ended.
const REMEMBERED_CHILDREN: usize = 64;
/// Runs that end this close together make one message, and so one turn of the parent's model.
const GATHERING: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Board(watch::Sender<Runs>);

#[derive(Default)]
struct Runs {
    running: Vec<Run>,
    ended: VecDeque<RunView>,
    background_endings: u64,
}

struct Run {
    id: String,
    is_background: bool,
    cancel: CancellationToken,
    work: Work,
}

enum Work {
    Child { name: String, watch: Watch },
    Workflow(Monitor),
}

/// A run stays on the board until this is dropped.
#[must_use]
pub struct Posting {
    board: Board,
    id: String,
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
    pub fn post_child(&self, id: &str, name: String, watch: &Watch, is_background: bool) -> Posting {
        self.post(id, is_background, &watch.cancel, Work::Child { name, watch: watch.clone() })
    }

    pub fn post_workflow(
        &self,
        id: &str,
        monitor: Monitor,
        cancel: &CancellationToken,
        is_background: bool,
    ) -> Posting {
        self.post(id, is_background, cancel, Work::Workflow(monitor))
    }

    fn post(&self, id: &str, is_background: bool, cancel: &CancellationToken, work: Work) -> Posting {
        let run = Run { id: id.to_owned(), is_background, cancel: cancel.clone(), work };
        self.0.send_modify(|runs| runs.running.push(run));
        Posting { board: self.clone(), id: id.to_owned() }
    }

    fn find<T>(&self, id: &str, read: impl FnOnce(&Run) -> Option<T>) -> Option<T> {
        self.0.borrow().running.iter().find(|run| run.id == id).and_then(read)
    }

    pub fn watch(&self, id: &str) -> Option<Watch> {
        self.find(id, |run| if let Work::Child { watch, .. } = &run.work { Some(watch.clone()) } else { None })
    }

    pub fn monitor(&self, id: &str) -> Option<Monitor> {
        self.find(id, |run| if let Work::Workflow(monitor) = &run.work { Some(monitor.clone()) } else { None })
    }

    pub fn child(&self, id: &str) -> Option<RunView> {
        self.find(id, Run::close_view).or_else(|| self.0.borrow().ended.iter().find(|view| view.id == id).cloned())
    }

    pub fn live(&self) -> Live {
        let running = &self.0.borrow().running;
        let workflow = |run: &Run| if let Work::Workflow(monitor) = &run.work { Some(monitor.view()) } else { None };
        Live {
            children: running.iter().filter_map(Run::view).collect(),
            workflows: running.iter().filter_map(workflow).collect(),
        }
    }

    /// False when no such run is going on.
    pub fn stop(&self, id: &str) -> bool {
        self.find(id, |run| Some(run.cancel.clone())).inspect(CancellationToken::cancel).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().running.is_empty()
    }

    /// How many background runs have ended so far.
    pub fn background_endings(&self) -> u64 {
        self.0.borrow().background_endings
    }

    pub async fn until_busy(&self) {
        self.until(|runs| !runs.running.is_empty()).await;
    }

    pub async fn until_ended(&self, id: &str) {
        self.until(|runs| runs.running.iter().all(|run| run.id != id)).await;
    }

    /// Waits for one more background run to end, and then a moment for others.
    pub async fn gather_endings(&self, earlier_endings: u64) {
        self.until(|runs| runs.background_endings > earlier_endings).await;
        if self.has_background_runs() {
            tokio::time::sleep(GATHERING).await;
        }
    }

    pub fn has_background_runs(&self) -> bool {
        self.0.borrow().running.iter().any(|run| run.is_background)
    }

    async fn until(&self, holds: impl FnMut(&Runs) -> bool) {
        // It fails only when the sender is gone, and that is `self`.
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

impl Run {
    fn view(&self) -> Option<RunView> {
        let Work::Child { name, watch } = &self.work else { return None };
        Some(RunView {
            id: self.id.clone(),
            label: name.clone(),
            background: self.is_background,
            session: watch.session(),
            stats: watch.stats(),
            head: String::new(),
            steps: Vec::new(),
        })
    }

    fn close_view(&self) -> Option<RunView> {
        let Work::Child { watch, .. } = &self.work else { return None };
        Some(RunView { head: watch.head(), steps: watch.activity().steps.into(), ..self.view()? })
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        self.board.0.send_modify(|runs| {
            for run in runs.running.extract_if(.., |run| run.id == self.id) {
                runs.background_endings += u64::from(run.is_background);
                runs.ended.extend(run.close_view());
            }
            if runs.ended.len() > REMEMBERED_CHILDREN {
                runs.ended.pop_front();
            }
        });
    }
}
