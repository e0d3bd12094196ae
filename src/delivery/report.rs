//! A finished run of either kind, ready to be cut to its share of the parent's context.

use super::ledger::{Entry, Ledger};
use crate::budget::{Claim, water_fill};
use crate::config::Config;
use crate::parent::Parent;
use crate::store::{AgentDir, Answer};
use crate::subagent::{Ending, Receipt, Seat, Status};
use crate::text::unframed;
use crate::usage::Usage;
use crate::workflow::Completion;

const STATUS_LINE_STARTS: [&str; 2] = ["[status=", "[label="];

pub enum Report {
    Child(Box<Receipt>),
    Workflow(Box<Completion>),
}

impl Report {
    /// What cannot be read is reported as a failure, so that it never holds up the others.
    pub(super) fn load(entry: &Entry, ledger: &Ledger, agent_dir: &AgentDir, config: &Config) -> Self {
        let mut ending = match entry.child.clone() {
            Some(ending) => ending,
            None => match Completion::load(agent_dir, &entry.id) {
                Ok(completion) => return Self::Workflow(Box::new(completion)),
                Err(error) => Ending::failed(&error),
            },
        };
        let answer = ledger.answer(&entry.id).unwrap_or_else(|error| {
            ending.lose_answer(&error);
            Answer::default()
        });
        Self::Child(Box::new(Receipt::new(ending, answer, config)))
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Child(receipt) => receipt.ending.stats.status,
            Self::Workflow(completion) => completion.status(),
        }
    }

    pub fn usage(&self) -> Usage {
        match self {
            Self::Child(receipt) => receipt.ending.usage,
            Self::Workflow(completion) => completion.usage(),
        }
    }

    /// One text for each report, all within the share of `seat`, less the `reserved` bytes around them.
    pub async fn render_all(
        reports: &mut [Self],
        seat: Seat,
        reserved: usize,
        config: &Config,
        parent: &Parent,
    ) -> Vec<String> {
        let measure = |report: &Self| match report {
            Self::Child(receipt) => (receipt.claim(), receipt.frame_bytes()),
            Self::Workflow(completion) => (completion.claim(config, parent), 0),
        };
        let (claims, frames): (Vec<Claim>, Vec<usize>) = reports.iter().map(measure).unzip();
        // Providers put a line end between the blocks of one message.
        let reserved = reserved + reports.len().saturating_sub(1);
        let total = |part: fn(&Claim) -> usize| reserved + claims.iter().map(part).sum::<usize>();
        let claim = Claim { floor: total(|claim| claim.floor), need: total(|claim| claim.need) };
        let budget = seat.share(claim, frames.into_iter().max().unwrap_or(0)).await;

        let render = |(report, share): (&mut Self, usize)| match report {
            Self::Child(receipt) => receipt.render(share),
            Self::Workflow(completion) => completion.render(share),
        };
        let texts = reports.iter_mut().zip(water_fill(&claims, budget.saturating_sub(reserved))).map(render);
        // Among several results, a status line in a child's text would pass for the start of another.
        let set_apart = |text: String| match text.split_once('\n') {
            Some((own, rest)) if claims.len() > 1 => format!("{own}\n{}", unframed(rest, &STATUS_LINE_STARTS)),
            _ => text,
        };
        texts.map(set_apart).collect()
    }
}
