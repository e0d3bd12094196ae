//! Tells a forked session what became of the runs that its history started.
//!
//! They stay in the ledger of the session that started them. Nothing here claims, marks or counts one.

use super::handover::Deliveries;
use super::ledger::Ledger;
use crate::child::Batch;
use crate::error::Result;
use crate::run_result::RunResult;

const PREFACE: &str = "This session is a fork. These background runs belong to the session that it was forked from. \
                       What follows is their state and output, not the user's words.\n";

/// The ids that are not the fork's own, and the texts of a message about them.
pub async fn inherited(deliveries: &Deliveries, mut ids: Vec<String>) -> Result<(Vec<String>, Vec<String>)> {
    let look_up = move |this: &Deliveries| {
        ids.retain(|id| this.ledger.get(id).is_none());
        let found = ids.iter().map(|id| Ledger::owning(&this.agent_dir, id)).collect::<Result<Vec<_>>>();
        found.map(|found| (ids, found))
    };
    let (ids, found) = deliveries.with(look_up).await?;
    let Deliveries { agent_dir, config, parent, .. } = deliveries;
    let (mut opening, mut reports) = (PREFACE.to_owned(), Vec::new());
    for (id, found) in ids.iter().zip(found) {
        match found {
            Some((ledger, record)) if record.has_ended() => {
                reports.push(RunResult::load(record, &ledger, agent_dir, config).await);
            }
            Some(_) => opening += &format!("Run {id} goes on for that session, and its result will not come here.\n"),
            None => opening += &format!("Nothing is on record of run {id} any more. Do not wait for it.\n"),
        }
    }
    let member = Batch::new(1, parent).join();
    let (_, mut texts) = RunResult::render_all(reports, member, opening.len() + "\n".len(), config, parent).await;
    texts.insert(0, opening);
    Ok((ids, texts))
}
