//! What a workflow's page shows beyond its row.

use std::io::Read;
use std::path::Path;

use serde::Serialize;

use crate::catalogue::Catalogue;
use crate::error::{FileContext, Result};
use crate::runs::{Coverage, Detail};
use crate::store::{blocking, open_file};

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
    inputs: Coverage,
    logs: Vec<String>,
    /// The return value, as Markdown.
    report: Option<String>,
}

pub async fn of(catalogue: Catalogue, id: String) -> Result<RunPage> {
    blocking(move || {
        let script = catalogue.workflow(&id, Detail::WithCalls)?.script.unwrap_or_default();
        let inputs = script.calls.iter().filter_map(|call| call.inputs);
        Ok(RunPage {
            handoffs: inputs.clone().count(),
            inputs: inputs.sum(),
            description: script.description,
            started_ms: script.started_at,
            args: script.args,
            logs: script.logs.to_vec(),
            report: script.result.map(|path| report(&path).unwrap_or_else(|error| error.to_string())),
        })
    })
    .await
}

fn report(path: &Path) -> Result<String> {
    let mut start = Vec::new();
    open_file(path).and_then(|file| file.take(REPORT_BYTES).read_to_end(&mut start)).during("read", path)?;
    let mut report = String::from_utf8_lossy(&start).into_owned();
    if start.len() as u64 == REPORT_BYTES {
        report += &format!("\n\nThe rest is in `{}`.", path.display());
    }
    Ok(report)
}
