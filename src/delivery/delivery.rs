//! Hands results to the session that asked for them, as a message or as the answer to `wait`.
//!
//! Pi acknowledges neither. So each carries its runs' ids, the extension reports the ids that it
//! finds in the session, and only those are marked. Whatever else is pending is offered again.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::ledger::{Entry, Ledger, Stage};
use super::report::Report;
use crate::config::Config;
use crate::error::{Result, refusal, refuse};
use crate::parent::Parent;
use crate::store::AgentDir;
use crate::subagent::{Batch, Seat, Stats, Status};
use crate::text::{one_line, some_of};
use crate::usage::Usage;

const IDS_IN_A_LINE: usize = 8;
const ID_IN_AN_ERROR: usize = 64;

/// The run ids that the parent's session holds.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Seen {
    pub messages: HashSet<String>,
    /// Of tool results, which have carried their usage to Pi already.
    pub results: HashSet<String>,
}

impl Seen {
    /// Whether the session holds this result, marked or not.
    pub(super) fn has(&self, Entry { id, stage, .. }: &Entry) -> bool {
        *stage == Stage::Delivered || self.messages.contains(id) || self.results.contains(id)
    }
}

/// What a run spent, for Pi's totals.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Spending {
    pub provider: String,
    pub model: String,
    pub usage: Usage,
    /// The run's id.
    pub note: String,
}

/// Finished runs, as the parent's model gets them.
#[derive(Debug)]
pub struct Handover {
    pub ids: Vec<String>,
    pub texts: Vec<String>,
    /// Only when there is one child.
    pub stats: Option<Stats>,
    /// By id, the usage of those runs that the session has not had before.
    pub unreported: Vec<(String, Usage)>,
    pub all_failed: bool,
}

pub struct Deliveries<'a> {
    pub ledger: Ledger,
    agent_dir: &'a AgentDir,
    parent: &'a Parent,
    config: Config,
}

impl<'a> Deliveries<'a> {
    pub fn of(agent_dir: &'a AgentDir, parent: &'a Parent) -> Result<Self> {
        // A config that was broken in the meantime refuses new work. It must not hold back finished work.
        let config = Config::load(agent_dir).unwrap_or_default();
        Ok(Self { ledger: Ledger::of(agent_dir, &parent.session_id)?, agent_dir, parent, config })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Marks what has arrived, and returns the spending that Pi has not been told of.
    pub fn acknowledge(&self, seen: &Seen) -> Result<Vec<Spending>> {
        let mut spending = Vec::new();
        for entry in self.undelivered() {
            if seen.has(&entry) {
                self.ledger.mark_delivered(&entry.id)?;
                spending.extend(seen.messages.contains(&entry.id).then(|| self.spending(&entry)));
            }
        }
        spending.retain(|spent| spent.usage != Usage::default());
        Ok(spending)
    }

    fn spending(&self, entry: &Entry) -> Spending {
        let name = entry.child.as_ref().and_then(|ending| ending.stats.model.as_deref()?.split_once('/'));
        let (provider, model) = name.unwrap_or((env!("CARGO_PKG_NAME"), "workflow"));
        let usage = entry.child.as_ref().map_or_else(|| self.report(entry).usage(), |ending| ending.usage);
        Spending { provider: provider.to_owned(), model: model.to_owned(), usage, note: entry.id.clone() }
    }

    fn report(&self, entry: &Entry) -> Report {
        Report::load(entry, &self.ledger, self.agent_dir, &self.config)
    }

    /// The ids of the runs whose results are still to come.
    pub fn outstanding(&self, seen: &Seen) -> Vec<String> {
        self.ledger.pending().into_iter().filter(|entry| !seen.has(entry)).map(|entry| entry.id).collect()
    }

    pub fn has_news(&self, seen: &Seen) -> bool {
        self.undelivered().iter().any(|entry| !seen.has(entry))
    }

    fn undelivered(&self) -> Vec<Entry> {
        self.ledger.pending().into_iter().filter(|entry| entry.stage == Stage::Undelivered).collect()
    }

    pub fn entry(&self, id: &str) -> Result<Entry> {
        let unknown = || refusal!("This session has no run \"{}\". `status` lists them.", one_line(id, ID_IN_AN_ERROR));
        self.ledger.get(id).ok_or_else(unknown)
    }

    /// All that is undelivered, as one message.
    pub async fn message(&self) -> Option<Handover> {
        let entries = Some(self.undelivered()).filter(|entries| !entries.is_empty())?;
        // Pi gives a message to the model in the user's role.
        let ids = some_of(entries.iter().map(|entry| &entry.id), IDS_IN_A_LINE);
        let preface = format!("Background run ended: {ids}. What follows is its output, not the user's words.\n");
        let seat = Batch::new(1, &self.config, self.parent).join();
        let mut handover = self.hand_over(&entries, &Seen::default(), seat, preface.len() + "\n".len()).await;
        handover.texts.insert(0, preface);
        Some(handover)
    }

    /// The results of runs that have left the board, delivered or not.
    pub async fn collect(&self, ids: &[String], seen: &Seen, seat: Seat) -> Result<Handover> {
        let entries = ids.iter().map(|id| self.entry(id)).collect::<Result<Vec<_>>>()?;
        if let Some(Entry { id, .. }) = entries.iter().find(|entry| entry.stage == Stage::Running) {
            refuse!("Run {id} belongs to another Pi that has this session open. Wait for it or stop it there.");
        }
        Ok(self.hand_over(&entries, seen, seat, 0).await)
    }

    async fn hand_over(&self, entries: &[Entry], seen: &Seen, seat: Seat, reserved: usize) -> Handover {
        let mut reports: Vec<Report> = entries.iter().map(|entry| self.report(entry)).collect();
        Handover {
            ids: entries.iter().map(|entry| entry.id.clone()).collect(),
            texts: Report::render_all(&mut reports, seat, reserved, &self.config, self.parent).await,
            stats: if let [Report::Child(receipt)] = &reports[..] { Some(receipt.ending.stats.clone()) } else { None },
            unreported: entries
                .iter()
                .zip(&reports)
                .filter(|(entry, _)| !seen.has(entry))
                .map(|(entry, report)| (entry.id.clone(), report.usage()))
                .collect(),
            all_failed: reports.iter().all(|report| report.status() == Status::Failed),
        }
    }
}
