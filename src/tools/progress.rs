//! What the caller of a run is shown while it waits.

use crate::delivery::workflow_stats;
use crate::runs::{Handle, Stats, Status, StatusLine};
use crate::text::without_our_framing;
use crate::workflow::{Monitor, PhaseView, WorkflowView};

const PHASES_SHOWN: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub text: String,
    pub stats: Stats,
    /// The call's result, should this be the last that is heard of the host.
    pub if_lost: String,
}

impl Progress {
    pub fn of(run: &Handle) -> Self {
        let running = status_line(run, Status::Running);
        let Some(view) = view_of(run) else {
            let (now, failed) = (run.snapshot(), status_line(run, Status::Failed));
            let if_lost = format!("{failed}\nError: The host process ended, and the child with it.");
            return Self {
                text: format!("{running}\n{}", without_our_framing(&now.head())),
                stats: now.stats(),
                if_lost,
            };
        };
        let phases = phase_lines(&view);
        let latest = &phases[phases.len().saturating_sub(PHASES_SHOWN)..];
        let if_lost = format!(
            "{}\nError: The host process ended. Finished calls are kept: go on with resume_from_run_id \"{}\".",
            status_line(run, Status::Interrupted),
            view.id
        );
        Self { text: [&[running], latest].concat().join("\n"), stats: workflow_stats(&view), if_lost }
    }
}

fn view_of(run: &Handle) -> Option<WorkflowView> {
    run.detail::<Monitor>().map(Monitor::view)
}

/// What a person sees the run called.
pub fn name_of(run: &Handle) -> String {
    view_of(run).map_or_else(|| run.name().to_owned(), |view| view.name)
}

pub(super) fn status_line(run: &Handle, status: Status) -> String {
    match view_of(run) {
        Some(view) => StatusLine::Workflow { status, id: &view.id, counts: "", dir: &view.dir }.to_string(),
        None => {
            let session = run.snapshot().session;
            StatusLine::Child { label: run.label(), status, id: None, session: session.as_deref() }.to_string()
        }
    }
}

/// A line for each phase that has begun.
fn phase_lines(view: &WorkflowView) -> Vec<String> {
    let describe = |phase: &PhaseView| {
        let (PhaseView { title, ok, failed, stopped, .. }, all) = (phase, phase.total());
        let some = |count: &usize, word| if *count > 0 { format!(", {count} {word}") } else { String::new() };
        let mishaps = some(failed, "failed") + &some(stopped, "stopped");
        (all > 0).then(|| format!("{title}: {} of {all} ended{mishaps}", ok + failed + stopped))
    };
    view.phases.iter().filter_map(describe).collect()
}
