//! What a workflow's page shows beyond its row.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Serialize;

use super::counts::Inputs;
use crate::child::Host;
use crate::error::{FileContext, Result};
use crate::store::blocking;
use crate::workflow::{self, Monitor, WorkflowDetail};

const REPORT_BYTES: u64 = 128 * 1024;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RunPage {
    description: String,
    started_ms: u64,
    args: String,
    /// How many calls were given results of others, and what they saw of them in all.
    handoffs: usize,
    inputs: Inputs,
    logs: Vec<String>,
    /// The return value, as Markdown.
    report: Option<String>,
}

pub async fn of(host: &Host, id: String) -> Result<RunPage> {
    let live = host.runs.find_running(&id).and_then(|run| run.detail::<Monitor>().map(Monitor::detail));
    let agent_dir = host.agent_dir.clone();
    blocking(move || {
        let WorkflowDetail { run, agents, logs, result } =
            live.map_or_else(|| workflow::detail(&agent_dir, &id), Ok)?;
        Ok(RunPage {
            description: run.description,
            started_ms: run.started_at,
            args: run.args,
            handoffs: agents.iter().filter(|call| call.handoff.is_some()).count(),
            inputs: Inputs::of(&agents),
            logs,
            report: result.map(|path| report(&path).unwrap_or_else(|error| error.to_string())),
        })
    })
    .await
}

fn report(path: &Path) -> Result<String> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(REPORT_BYTES).read_to_end(&mut start)).during("read", path)?;
    let mut report = String::from_utf8_lossy(&start).into_owned();
    if start.len() as u64 == REPORT_BYTES {
        report += &format!("\n\nThe rest is in `{}`.", path.display());
    }
    Ok(report)
}
