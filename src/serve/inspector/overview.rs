//! The inspector's list: what this host is running, and then what is on disk.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::actions::RowAction;
use super::row::Row;
use crate::catalogue::{Catalogue, Recent};
use crate::runs::{Detail, RunRecord};
use crate::store::blocking;

/// What other processes do shows after this long, or after `REST` times as long as the disk took to read.
const FRESH_FOR: Duration = Duration::from_secs(2);
const REST: u32 = 20;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Dollars, of all that this session has started.
    pub session_cost: f64,
    /// Of this project.
    here: Vec<Row>,
    elsewhere: Vec<Row>,
}

/// The list is asked for several times a second, and the disk is read only when it may have changed.
#[derive(Default)]
pub struct Overviews(Mutex<Option<Reading>>);

struct Reading {
    recent: Arc<Recent>,
    /// The ids of the runs that were going on. One that has ended since is on disk now.
    running: Vec<String>,
    stale_at: Instant,
}

impl Overviews {
    pub async fn of(&self, catalogue: Catalogue, project: &Path, session: String, unfolded: Vec<String>) -> Overview {
        let (recent, project) = (self.recent(&catalogue, project).await, project.to_owned());
        blocking(move || Overview::new(&catalogue, &recent, &project, &session, &unfolded)).await
    }

    async fn recent(&self, catalogue: &Catalogue, project: &Path) -> Arc<Recent> {
        let running: Vec<_> = catalogue.running().map(|run| run.id().to_owned()).collect();
        let mut reading = self.0.lock().await;
        if let Some(fresh) = reading.as_ref().filter(|it| it.running == running && Instant::now() < it.stale_at) {
            return Arc::clone(&fresh.recent);
        }
        let (started, catalogue, project) = (Instant::now(), catalogue.clone(), project.to_owned());
        let recent = Arc::new(blocking(move || catalogue.recent(&project)).await);
        let stale_at = Instant::now() + FRESH_FOR.max(started.elapsed() * REST);
        *reading = Some(Reading { recent: Arc::clone(&recent), running, stale_at });
        recent
    }
}

impl Overview {
    fn new(catalogue: &Catalogue, recent: &Recent, project: &Path, session: &str, unfolded: &[String]) -> Self {
        let detail = |id: &str| if unfolded.iter().any(|it| it == id) { Detail::WithCalls } else { Detail::Summary };
        let here = |run| RunRecord { project: Some(project.to_owned()), ..run };
        let mut live: Vec<_> = catalogue.running().map(|run| here(run.record_with(detail(run.id())))).collect();
        let session_cost = recent.cost_of_session(session, &live);
        live.iter_mut().for_each(|run| recent.add_earlier_runs(run));
        // A workflow's many children would push a single child out of view.
        live.sort_by_key(|run| run.script.is_some());
        let mut stored: Vec<_> = recent.0.iter().filter(|run| live.iter().all(|live| live.path != run.path)).collect();
        stored.sort_by_key(|run| Reverse(run.active_ms));

        let row = |run: &RunRecord| {
            let calls = if detail(&run.id) == Detail::WithCalls { run.calls() } else { &[] };
            let mut children: Vec<_> = calls.iter().map(|call| call_row(catalogue, call)).collect();
            // The children of any other workflow may each hold a part of the work.
            if run.name == "best-of" && run.waiter.is_none() {
                let attempts = children.iter_mut().filter(|row| row.actions.contains(&RowAction::Apply));
                attempts.for_each(|row| row.actions.push(RowAction::Take));
            }
            Row { children, ..run.clone().into() }
        };
        let rows = live.iter().chain(stored).map(row);
        let (here, elsewhere) = rows.partition(|row| row.run.project.as_deref() == Some(project));
        Self { session_cost, here, elsewhere }
    }
}

fn call_row(catalogue: &Catalogue, call: &RunRecord) -> Row {
    let Some(resumed) = catalogue.resumed(call) else { return call.clone().into() };
    let RunRecord { id: key, name, project, phase, inputs, .. } = call.clone();
    Row { key, ..RunRecord { name, project, phase, inputs, ..resumed.record() }.into() }
}
