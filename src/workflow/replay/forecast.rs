//! What a resume of an unchanged script will keep and what it will run, said before it starts.

use std::collections::BTreeMap;
use std::sync::PoisonError;

use super::Earlier;
use crate::error::Result;
use crate::store::{AgentDir, blocking};
use crate::workflow::folder::{CallRecord, stored_record};

pub struct Forecast {
    /// Such as "31 kept, 30 to run."
    pub text: String,
    /// Whether a call that had succeeded is among those to run.
    pub pays_again: bool,
}

pub async fn forecast(agent_dir: &AgentDir, run_id: &str) -> Result<Forecast> {
    let (own_dir, id) = (agent_dir.clone(), run_id.to_owned());
    let (folder, record) = blocking(move || stored_record(&own_dir, &id)).await?;
    let calls = record.agents.len() + record.unsettled().count();
    let succeeded = record.agents.iter().filter(|call| CallRecord::is_ok(call)).count();
    let has_returned = record.result_files.is_some();
    let earlier =
        Earlier::load(folder, record, agent_dir).await?.calls.into_inner().unwrap_or_else(PoisonError::into_inner);

    let verdicts: Vec<_> = earlier.successes.values().flatten().map(|success| success.verdict()).collect();
    let kept = verdicts.iter().filter(|verdict| verdict.is_replay()).count();
    let mut reasons = BTreeMap::new();
    for reason in verdicts.iter().filter(|verdict| !verdict.is_replay()).filter_map(|verdict| verdict.explanation()) {
        *reasons.entry(reason).or_insert(0) += 1;
    }
    reasons.extend(
        succeeded.checked_sub(verdicts.len()).filter(|count| *count > 0).map(|count| ("of an operator", count)),
    );
    let reasons: Vec<_> = reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect();

    let to_run = calls.max(verdicts.len()) - kept;
    let mut text = format!(
        "{kept} kept, {to_run} to run{}.",
        if has_returned { "" } else { ", and any that the script had not reached" }
    );
    if !reasons.is_empty() {
        text += &format!(" Finished calls that are paid for again: {}.", reasons.join("; "));
    }
    if to_run > 0 && kept > 0 {
        text += " A kept call runs again if one of its inputs comes out differently.";
    }
    Ok(Forecast { text, pays_again: !reasons.is_empty() })
}
