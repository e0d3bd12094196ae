//! A finished run of either kind, and how results are cut to their share of the parent's context.

use std::sync::Arc;

use serde_json::Value;

use crate::budget::{Claim, water_fill};
use crate::child::{BatchMember, LastRun, Receipt};
use crate::error::Result;
use crate::parent::Parent;
use crate::runs::Stats;
use crate::settings::config::Config;
use crate::store::blocking;
use crate::store::sessions::Session;
use crate::usage::Usage;
use crate::workflow::Completion;

pub enum RunResult {
    Child(Box<Receipt>),
    Workflow(Arc<Completion>),
}

impl RunResult {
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

    /// One text for each result, all within the share of `member`, less the `reserved` bytes around them.
    pub async fn render_all(
        mut results: Vec<Self>,
        member: BatchMember,
        reserved: usize,
        config: &Config,
        parent: &Parent,
    ) -> (Vec<Self>, Vec<String>) {
        let measure = |result: &Self| match result {
            Self::Child(receipt) => (receipt.claim(), receipt.frame_bytes()),
            Self::Workflow(completion) => (completion.claim(config, parent), 0),
        };
        let (claims, frames): (Vec<Claim>, Vec<usize>) = results.iter().map(measure).unzip();
        // Providers put a line end between the blocks of one message.
        let reserved = reserved + results.len().saturating_sub(1);
        let total = |part: fn(&Claim) -> usize| reserved + claims.iter().map(part).sum::<usize>();
        let claim = Claim { floor: total(|claim| claim.floor), need: total(|claim| claim.need) };
        let budget = member.share(claim, frames.into_iter().max().unwrap_or(0), config).await;
        let shares = water_fill(&claims, budget.saturating_sub(reserved));
        blocking(move || {
            let texts = results.iter_mut().zip(shares).map(|(result, share)| result.render(share)).collect();
            (results, texts)
        })
        .await
    }
}
