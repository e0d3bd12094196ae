//! The requests that bring background results home, and what becomes of the runs when their Pi goes.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use super::invocation::Caller;
use super::reply::{Details, ToolReply};
use super::state::Tools;
use crate::delivery::{self, LedgerEntry, Stage, UsageEntry, Wakes};
use crate::error::Result;
use crate::runs::{Handle, Waiter};
use crate::store::blocking;
use crate::text::some_of;

/// Runs that end this close together make one message, and so one turn of the parent's model.
const GATHERING: Duration = Duration::from_millis(200);
const RUNS_IN_A_REMINDER: usize = 32;

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub message: Option<ToolReply>,
    /// The message may start a turn only on a branch with one of these session entries. `None` allows any branch.
    pub wakes_branches_with: Option<Vec<String>>,
    /// Told once, when its message is known to have arrived.
    pub spending: Vec<UsageEntry>,
    /// A result may become ours without any news from this host.
    pub ask_again: bool,
}

impl Tools {
    pub async fn delivery(&self, caller: &Caller) -> Result<Delivery> {
        let deliveries = self.deliveries(caller).await?;
        let spending = deliveries.acknowledge().await?;
        let (ended, others): (Vec<_>, Vec<_>) =
            deliveries.outstanding().await?.into_iter().partition(LedgerEntry::has_ended);
        let ask_again = others.iter().any(|record| record.stage != Stage::Running);
        if ended.is_empty() {
            return Ok(Delivery { spending, ask_again, ..Delivery::default() });
        }
        let handover = deliveries.message(&ended).await;
        // A parent that ends when it settles would exit with its other runs unfinished.
        let wakes_any = caller.parent.ends_when_settled() || handover.wakes.contains(&Wakes::Always);
        let entry = |wakes: &Wakes| if let Wakes::BranchWith(entry) = wakes { Some(entry.clone()) } else { None };
        let wakes_branches_with = (!wakes_any).then(|| handover.wakes.iter().filter_map(entry).collect());
        Ok(Delivery { message: Some(handover.into()), wakes_branches_with, spending, ask_again })
    }

    /// What a forked session is told of these runs in its history. `None` when they are all its own.
    pub async fn inherited(&self, caller: &Caller, ids: Vec<String>) -> Result<Option<ToolReply>> {
        let (inherited, texts) = delivery::inherited(&self.deliveries(caller).await?, ids).await?;
        let details = |ids| Details { inherited_ids: Some(ids), ..Details::default() };
        Ok((!inherited.is_empty()).then(|| ToolReply { texts, details: details(inherited), ..ToolReply::default() }))
    }

    /// The parent is about to settle. If that would end it, this waits for a background result.
    pub async fn hold(&self, caller: &Caller) -> Result<()> {
        let ended_before = self.ended_so_far();
        if !caller.parent.ends_when_settled() || !self.has_background_runs() {
            return Ok(());
        }
        if !self.deliveries(caller).await?.outstanding().await?.iter().any(LedgerEntry::has_ended) {
            let _lent = self.host.admission.lend_own_place();
            self.gather_ended(ended_before).await;
        }
        Ok(())
    }

    /// For a parent whose conversation has been compacted, since a summary may leave its runs out.
    pub fn reminder(&self) -> Option<String> {
        let runs = [Waiter::Background, Waiter::Kept].map(|waiter| self.runs_of(waiter)).concat();
        let names = runs.iter().map(|run| format!("{} (id {})", json!(run.record().name), run.id()));
        (!runs.is_empty()).then(|| {
            let names = some_of(names, RUNS_IN_A_REMINDER);
            format!("Still running in the background: {names}. Each result will come as a message, so do not start them again.")
        })
    }

    pub fn ended_so_far(&self) -> u64 {
        *self.ended_runs.borrow()
    }

    /// Waits for one more background run to end, and then a moment for others.
    pub async fn gather_ended(&self, ended_before: u64) {
        // It fails only when the sender is gone, and `self` holds that.
        let _ = self.ended_runs.subscribe().wait_for(|ended| *ended > ended_before).await;
        if self.has_background_runs() {
            sleep(GATHERING).await;
        }
    }

    fn has_background_runs(&self) -> bool {
        self.host.runs.running().iter().any(|run| run.parent().is_none() && run.waiter() != Waiter::Foreground)
    }

    pub fn pi_has_come(&self) {
        self.ledger().inspect(delivery::Ledger::hold_results).ok();
    }

    /// Ends every run that is not kept, and leaves the results to whichever Pi opens the session next.
    pub async fn pi_has_gone(&self) {
        self.end_turn();
        let unkept = [Waiter::Foreground, Waiter::Background].map(|waiter| self.runs_of(waiter)).concat();
        unkept.iter().for_each(Handle::interrupt);
        join_all(unkept.iter().map(Handle::ended)).await;
        if let Ok(ledger) = self.ledger() {
            blocking(move || ledger.release_results()).await;
        }
    }
}
