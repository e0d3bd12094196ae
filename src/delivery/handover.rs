//! Hands results to the session that asked for them, as a message or as the answer to `wait`.
//!
//! Pi acknowledges neither. So each carries its runs' ids, the extension reports the ids that it
//! finds in the session, and only those are marked. Whatever else is pending is offered again.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ledger::{Ledger, LedgerEntry, Stage, Wakes};
use crate::child::{Batch, BatchMember};
use crate::error::Result;
use crate::parent::Parent;
use crate::run_result::RunResult;
use crate::runs::{Stats, Status};
use crate::settings::config::Config;
use crate::store::{AgentDir, blocking};
use crate::text::some_of;
use crate::usage::Usage;

const IDS_IN_A_LINE: usize = 8;

/// The run ids that the parent's session holds.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Seen {
    pub messages: HashSet<String>,
    /// Of tool results, which have carried their usage to Pi already.
    pub results: HashSet<String>,
}

impl Seen {
    /// Whether the session holds this result, marked or not.
    pub fn has(&self, LedgerEntry { id, stage, .. }: &LedgerEntry) -> bool {
        *stage == Stage::Delivered || self.messages.contains(id) || self.results.contains(id)
    }
}

/// What a run spent, as Pi's `appendUsage` takes it.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UsageEntry {
    #[serde(rename = "note")]
    pub id: String,
    pub provider: String,
    pub model: String,
    pub usage: Usage,
}

/// Finished runs, as the parent's model gets them.
#[derive(Debug)]
pub struct Handover {
    pub ids: Vec<String>,
    pub texts: Vec<String>,
    /// Only when there is one run: what it is called, and its figures.
    pub single: Option<(Option<String>, Stats)>,
    /// By id, the usage of those runs that the session has not had before.
    pub unreported: Vec<(String, Usage)>,
    pub all_failed: bool,
    pub wakes: Vec<Wakes>,
}

/// One look at a session's ledger.
#[derive(Clone)]
pub struct Deliveries {
    pub ledger: Ledger,
    pub agent_dir: AgentDir,
    pub parent: Arc<Parent>,
    pub seen: Arc<Seen>,
    pub config: Arc<Config>,
}

impl Deliveries {
    pub async fn load(agent_dir: &AgentDir, ledger: Ledger, parent: Parent, seen: Seen) -> Self {
        let agent_dir = agent_dir.clone();
        // A config that was broken in the meantime refuses new work. It must not hold back finished work.
        let load = move || (Arc::new(Config::load(&agent_dir).unwrap_or_default()), agent_dir);
        let (config, agent_dir) = blocking(load).await;
        Self { ledger, agent_dir, parent: Arc::new(parent), seen: Arc::new(seen), config }
    }

    /// Runs file work off the runtime's thread.
    pub async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let this = self.clone();
        blocking(move || work(&this)).await
    }

    /// The runs whose results are still to come.
    pub async fn outstanding(&self) -> Result<Vec<LedgerEntry>> {
        let pending = self.with(|this| this.ledger.pending()).await?;
        Ok(pending.into_iter().filter(|record| !self.seen.has(record)).collect())
    }

    /// Marks what has arrived, and returns the spending of what came as a message.
    pub async fn acknowledge(&self) -> Result<Vec<UsageEntry>> {
        let pending = self.with(|this| this.ledger.pending()).await?;
        let arrived: Vec<_> =
            pending.into_iter().filter(|record| record.has_ended() && self.seen.has(record)).collect();
        let spending = self.with(move |this| {
            arrived.iter().for_each(|record| this.mark_delivered(&record.id));
            let as_message = arrived.iter().filter(|record| this.seen.messages.contains(&record.id));
            as_message.map(|record| this.spending(record)).filter(|spent| spent.usage != Usage::default()).collect()
        });
        Ok(spending.await)
    }

    /// A failure holds back nothing: the session's own entries keep the result from coming twice.
    pub fn mark_delivered(&self, id: &str) {
        if let Err(error) = self.ledger.mark_delivered(id) {
            tracing::warn!(%error, "a delivered result stays in the ledger");
        }
    }

    fn spending(&self, record: &LedgerEntry) -> UsageEntry {
        let name = record.child.as_ref().and_then(|ending| ending.stats.model.as_deref()?.split_once('/'));
        let (provider, model) = name.unwrap_or((env!("CARGO_PKG_NAME"), "workflow"));
        let usage = match &record.child {
            Some(ending) => ending.usage,
            None => RunResult::of_workflow(&self.ledger, &self.agent_dir, &record.id, &self.config).usage(),
        };
        UsageEntry { id: record.id.clone(), provider: provider.to_owned(), model: model.to_owned(), usage }
    }

    /// These ended runs as one message.
    pub async fn message(&self, records: &[LedgerEntry]) -> Handover {
        // Pi gives a message to the model in the user's role.
        let ids = some_of(records.iter().map(|record| &record.id), IDS_IN_A_LINE);
        let preface = format!("Background run ended: {ids}. What follows is its output, not the user's words.\n");
        let member = Batch::new(1, &self.parent).join();
        let mut handover = self.hand_over(records, member, preface.len() + "\n".len()).await;
        handover.texts.insert(0, preface);
        handover
    }

    /// These ended runs, delivered or not, within the share of `member` less the `reserved` bytes around them.
    pub async fn hand_over(&self, records: &[LedgerEntry], member: BatchMember, reserved: usize) -> Handover {
        let mut reports = Vec::new();
        for record in records {
            reports.push(RunResult::load(record.clone(), &self.ledger, &self.agent_dir, &self.config).await);
        }
        let (reports, texts) = RunResult::render_all(reports, member, reserved, &self.config, &self.parent).await;
        Handover {
            ids: records.iter().map(|record| record.id.clone()).collect(),
            texts,
            single: if let [report] = &reports[..] { Some((report.name().await, report.stats())) } else { None },
            unreported: (records.iter().zip(&reports))
                .filter(|(record, _)| !self.seen.has(record))
                .map(|(record, report)| (record.id.clone(), report.usage()))
                .collect(),
            all_failed: reports.iter().all(|report| report.stats().status == Status::Failed),
            wakes: records.iter().map(|record| record.wakes.clone()).collect(),
        }
    }
}
