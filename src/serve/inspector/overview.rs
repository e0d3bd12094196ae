//! The inspector's list: what this host is running, and then what is on disk.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::row::Row;
use crate::child::Host;
use crate::inspect::history::History;
use crate::runs::Handle;
use crate::store::blocking;
use crate::workflow::{Monitor, WorkflowDetail};

/// What other processes do shows after this long, or after `REST` times as long as the disk took to read.
const FRESH_FOR: Duration = Duration::from_secs(2);
const REST: u32 = 20;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Overview {
    /// Of this project.
    here: Vec<Row>,
    elsewhere: Vec<Row>,
}

/// The list is asked for several times a second, and the disk is read only when it may have changed.
#[derive(Default)]
pub struct Overviews(Mutex<Option<Reading>>);

struct Reading {
    history: Arc<History>,
    /// The ids of the runs that were going on. One that has ended since is on disk now.
    running: Vec<String>,
    stale_at: Instant,
}

impl Overviews {
    pub async fn of(&self, host: &Host, project: &Path, unfolded: &[String]) -> Overview {
        let running = host.runs.running();
        let own = running.iter().filter(|run| run.parent().is_none());
        let history = self.history(host, project, own.map(|run| run.id().to_owned()).collect()).await;
        let (project, unfolded) = (project.to_owned(), unfolded.to_vec());
        blocking(move || Self::rows(running, &history, &project, &unfolded)).await
    }

    fn rows(running: Vec<Handle>, history: &History, project: &Path, unfolded: &[String]) -> Overview {
        let mut own: Vec<_> = running.iter().filter(|run| run.parent().is_none()).collect();
        // A workflow's many children would push a single child out of view.
        own.sort_by_key(|run| run.is_workflow());
        let is_unfolded = |id: &str| unfolded.iter().any(|it| it == id);
        let live = own.iter().map(|run| {
            let detail = run.detail::<Monitor>().filter(|_| is_unfolded(run.id())).map(Monitor::detail);
            let children = detail.map(|detail| calls(&detail, &running)).unwrap_or_default();
            Row::running(run, &running).in_project(project).with_children(children)
        });
        let mut rows: Vec<_> = live.collect();

        let workflows = history.workflows.iter().map(|detail| {
            let children = if is_unfolded(&detail.run.id) { calls(detail, &running) } else { Vec::new() };
            Row::workflow(&detail.run).with_children(children)
        });
        let mut stored: Vec<_> = history.children.iter().map(Row::stored_child).chain(workflows).collect();
        stored.retain(|row| rows.iter().all(|live| live.path != row.path));
        stored.sort_by_key(|row| Reverse(row.active_ms));
        rows.append(&mut stored);

        let (here, elsewhere) =
            rows.into_iter().partition(|row| row.project.as_deref().map(Path::new) == Some(project));
        Overview { here, elsewhere }
    }

    async fn history(&self, host: &Host, project: &Path, running: Vec<String>) -> Arc<History> {
        let mut reading = self.0.lock().await;
        if let Some(fresh) = reading.as_ref().filter(|it| it.running == running && Instant::now() < it.stale_at) {
            return Arc::clone(&fresh.history);
        }
        let started = Instant::now();
        let (agent_dir, project) = (host.agent_dir.clone(), project.to_owned());
        let history = Arc::new(blocking(move || History::read(&agent_dir, &project)).await);
        let stale_at = Instant::now() + FRESH_FOR.max(started.elapsed() * REST);
        *reading = Some(Reading { history: Arc::clone(&history), running, stale_at });
        history
    }
}

fn calls(WorkflowDetail { run, agents, .. }: &WorkflowDetail, running: &[Handle]) -> Vec<Row> {
    agents.iter().map(|call| Row::call(run, call, running)).collect()
}
