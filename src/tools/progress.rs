//! What the caller of a run is shown while it waits.

use serde::Serialize;

use super::reply::Details;
use crate::runs::{Handle, Phase, Status, StatusLine};
use crate::text::without_our_framing;

const PHASES_SHOWN: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The run's id.
    pub run: String,
    pub text: String,
    pub details: Details,
    /// The call's result, should this be the last that is heard of the host.
    pub if_lost: String,
}

impl Progress {
    pub fn of(handle: &Handle) -> Self {
        let run = handle.record();
        let line = |status| StatusLine::of(&run, status);
        let (body, if_lost) = match &run.phases {
            None => (
                format!("\n{}", without_our_framing(&handle.live_state().head())),
                format!("{}\nError: The host process ended, and the child with it.", line(Status::Failed)),
            ),
            Some(phases) => {
                let begun: Vec<_> = phases.iter().filter(|phase| phase.calls.total() > 0).map(phase_line).collect();
                let way_on = format!("Finished calls are kept: go on with resume_from_run_id \"{}\".", run.id);
                (
                    begun[begun.len().saturating_sub(PHASES_SHOWN)..].concat(),
                    format!("{}\nError: The host process ended. {way_on}", line(Status::Interrupted)),
                )
            }
        };
        let details = Details::of(Some(run.name.clone()), run.stats());
        Self { run: handle.id().to_owned(), text: format!("{}{body}", line(Status::Running)), details, if_lost }
    }
}

fn phase_line(Phase { title, calls, .. }: &Phase) -> String {
    format!("\n{title}: {} of {} ended{}", calls.ended(), calls.total(), calls.mishaps())
}
