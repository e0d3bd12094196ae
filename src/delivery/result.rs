//! A finished run of either kind, ready to be cut to its share of the parent's context.

use std::sync::Arc;

use serde_json::Value;

use super::ledger::{Ledger, LedgerEntry};
use crate::budget::{Claim, water_fill};
use crate::child::{BatchMember, Ending, LastRun, Receipt, isolation};
use crate::error::Result;
use crate::parent::Parent;
use crate::runs::Stats;
use crate::settings::config::Config;
use crate::store::sessions::Session;
use crate::store::{AgentDir, Answer, blocking};
use crate::usage::Usage;
use crate::workflow::Completion;

pub enum RunResult {
    Child(Box<Receipt>),
    Workflow(Arc<Completion>),
}

impl RunResult {
    /// What cannot be read is reported as a failure, so that it never holds up the others.
    pub(super) async fn load(record: LedgerEntry, ledger: &Ledger, agent_dir: &AgentDir, config: &Arc<Config>) -> Self {
        let (ledger, agent_dir, config) = (ledger.clone(), agent_dir.clone(), Arc::clone(config));
        let has_lost_its_host = record.has_lost_its_host();
        let LedgerEntry { id, child: Some(mut ending), .. } = record else {
            return blocking(move || Self::of_workflow(&ledger, &agent_dir, &record.id, &config)).await;
        };
        if has_lost_its_host && let Some(session) = &ending.session {
            ending.notes.extend(isolation::after_crash(session).await);
        }
        blocking(move || {
            if has_lost_its_host {
                let last_run = ending.session.as_ref().and_then(|session| LastRun::read(&Session::at(session)));
                if let Some(last_run) = last_run.filter(|last_run| last_run.id == id) {
                    ending.usage = last_run.usage();
                    ending.stats = Stats {
                        elapsed_ms: last_run.elapsed_ms,
                        tokens: last_run.tokens,
                        cost: last_run.cost,
                        ..ending.stats
                    };
                }
                ending.interrupt();
            }
            let answer = ledger.answer(&id).unwrap_or_else(|error| {
                ending.lose_answer(&error);
                Answer::default()
            });
            Self::Child(Box::new(Receipt::new(ending, answer, &config)))
        })
        .await
    }

    pub(super) fn of_workflow(ledger: &Ledger, agent_dir: &AgentDir, id: &str, config: &Config) -> Self {
        match ledger.completion(agent_dir, id) {
            Ok(result) => Self::Workflow(result),
            Err(error) => Self::Child(Box::new(Receipt::new(Ending::failed(&error), Answer::default(), config))),
        }
    }

    /// A child with no label is called what the inspector calls it.
    pub async fn name(&self) -> Option<String> {
        match self {
            Self::Child(receipt) if let Some(label) = &receipt.ending.label => Some(label.to_string()),
            Self::Child(receipt) => {
                let session = Session::at(receipt.ending.session.as_ref()?);
                blocking(move || LastRun::read(&session)).await.map(|run| run.name)
            }
            Self::Workflow(completion) => Some(completion.run().name.clone()),
        }
    }

    pub fn stats(&self) -> Stats {
        match self {
            Self::Child(receipt) => receipt.ending.stats.clone(),
            Self::Workflow(completion) => completion.run().stats(),
        }
    }

    pub fn usage(&self) -> Usage {
        match self {
            Self::Child(receipt) => receipt.ending.usage,
            Self::Workflow(completion) => completion.usage(),
        }
    }

    /// The value that a script gets of a child. Blocks.
    pub fn for_program(&mut self) -> Result<Option<Value>> {
        match self {
            Self::Child(receipt) => receipt.for_program().map(Some),
            Self::Workflow(_) => Ok(None),
        }
    }

    /// Blocks, since a cut answer is saved whole.
    pub fn render(&mut self, share: usize) -> String {
        match self {
            Self::Child(receipt) => receipt.render(share),
            Self::Workflow(completion) => completion.render(share),
        }
    }

    /// One text for each report, all within the share of `member`, less the `reserved` bytes around them.
    pub async fn render_all(
        mut reports: Vec<Self>,
        member: BatchMember,
        reserved: usize,
        config: &Config,
        parent: &Parent,
    ) -> (Vec<Self>, Vec<String>) {
        let measure = |report: &Self| match report {
            Self::Child(receipt) => (receipt.claim(), receipt.frame_bytes()),
            Self::Workflow(completion) => (completion.claim(config, parent), 0),
        };
        let (claims, frames): (Vec<Claim>, Vec<usize>) = reports.iter().map(measure).unzip();
        // Providers put a line end between the blocks of one message.
        let reserved = reserved + reports.len().saturating_sub(1);
        let total = |part: fn(&Claim) -> usize| reserved + claims.iter().map(part).sum::<usize>();
        let claim = Claim { floor: total(|claim| claim.floor), need: total(|claim| claim.need) };
        let budget = member.share(claim, frames.into_iter().max().unwrap_or(0)).await;
        let shares = water_fill(&claims, budget.saturating_sub(reserved));
        blocking(move || {
            let texts = reports.iter_mut().zip(shares).map(|(report, share)| report.render(share)).collect();
            (reports, texts)
        })
        .await
    }
}
