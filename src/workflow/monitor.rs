//! The state of a run in progress, shared by its calls and whoever watches it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::describe;
use super::folder::{CallRecord, StoredOutput, WorkflowRecord};
use super::refs::{Refs, Upstream};
use crate::runs::{Describe, Detail, Handle, RunRecord};

#[derive(Clone)]
pub struct Monitor {
    dir: Arc<PathBuf>,
    live: Arc<Mutex<LiveRun>>,
}

pub struct LiveRun {
    pub record: WorkflowRecord,
    pub refs: Refs,
    /// By call id, the children that are queued or at work.
    pub children: HashMap<usize, Handle>,
}

impl LiveRun {
    pub fn update(&mut self, call: &CallRecord) {
        self.record.agents[call.id - 1].clone_from(call);
    }

    /// Returns the ref of the result, if there is one.
    pub fn settle(&mut self, call: &CallRecord, stored: Option<StoredOutput>) -> Option<String> {
        self.children.remove(&call.id);
        self.record.usage += call.usage;
        self.update(call);
        let result = Ok(stored?);
        Some(self.refs.add(Upstream {
            id: Some(call.id),
            label: call.label.clone(),
            result,
            is_unfinished: call.is_partial,
            portion: None,
        }))
    }
}

impl Monitor {
    pub(super) fn new(dir: PathBuf, record: WorkflowRecord) -> Self {
        let live = LiveRun { record, refs: Refs::default(), children: HashMap::new() };
        Self { dir: Arc::new(dir), live: Arc::new(Mutex::new(live)) }
    }

    pub(super) fn live(&self) -> MutexGuard<'_, LiveRun> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self) -> WorkflowRecord {
        self.live().record.clone()
    }
}

impl Describe for Monitor {
    fn describe(&self, detail: Detail) -> RunRecord {
        let live = self.live();
        let at_work = live.children.iter().map(|(&id, child)| (id, child.record())).collect();
        describe::of_run(&self.dir, &live.record, &at_work, detail)
    }
}
