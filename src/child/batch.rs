//! The budget that the sibling calls of one parent message share.
//!
//! A result that fits an equal share leaves at once. A longer one waits for the siblings that are
//! running, and takes what they left. Nobody waits for a sibling that has not arrived, because Pi
//! may be running the calls one after another: an equal share is set aside for it.

use tokio::sync::watch;

use crate::budget::{Claim, water_fill};
use crate::parent::Parent;
use crate::settings::config::Config;

#[derive(Clone, Debug)]
pub struct Batch(watch::Sender<Table>);

#[derive(Debug)]
struct Table {
    /// Known once a call asks for its share.
    budget: usize,
    /// Half of the parent's free context.
    ceiling: usize,
    size: usize,
    /// One for each call that has arrived.
    shares: Vec<Share>,
}

#[derive(Clone, Copy, Debug)]
enum Share {
    Running,
    Waiting(Claim),
    Granted(usize),
}

/// One call of a batch. Dropping it unused leaves its share to the others.
#[derive(Debug)]
pub struct BatchMember {
    batch: Batch,
    index: usize,
}

impl Batch {
    pub fn new(size: usize, parent: &Parent) -> Self {
        let ceiling = parent.free_bytes().map_or(usize::MAX, |free| free / 2);
        Self(watch::Sender::new(Table { budget: 0, ceiling, size, shares: Vec::new() }))
    }

    pub fn join(&self) -> BatchMember {
        let index = self.0.borrow().shares.len();
        self.0.send_modify(|table| table.shares.push(Share::Running));
        BatchMember { batch: self.clone(), index }
    }
}

impl BatchMember {
    /// The bytes that this call may return. `frame_bytes` is what a receipt needs beside its answer.
    pub async fn share(self, claim: Claim, frame_bytes: usize, config: &Config) -> usize {
        let mut table = self.batch.0.subscribe();
        self.batch.0.send_modify(|table| {
            table.budget =
                table.budget.max(config.batch_bytes).max(config.result_bytes + frame_bytes).min(table.ceiling);
            let fits = claim.need <= table.equal_share();
            table.settle(self.index, if fits { Share::Granted(claim.need) } else { Share::Waiting(claim) });
        });
        let _ = table.wait_for(|table| matches!(table.shares[self.index], Share::Granted(_))).await;
        table.borrow().shares[self.index].granted()
    }
}

impl Drop for BatchMember {
    fn drop(&mut self) {
        self.batch.0.send_modify(|table| table.settle(self.index, Share::Granted(table.shares[self.index].granted())));
    }
}

impl Share {
    fn granted(self) -> usize {
        if let Self::Granted(bytes) = self { bytes } else { 0 }
    }
}

impl Table {
    fn equal_share(&self) -> usize {
        self.budget / self.size.max(self.shares.len())
    }

    fn settle(&mut self, index: usize, share: Share) {
        self.shares[index] = share;
        if self.shares.iter().any(|share| matches!(share, Share::Running)) {
            return;
        }
        let set_aside = self.size.saturating_sub(self.shares.len()) * self.equal_share();
        let granted: usize = self.shares.iter().map(|share| share.granted()).sum();
        let waiting = self.shares.iter_mut().filter_map(|share| match *share {
            Share::Waiting(claim) => Some((share, claim)),
            _ => None,
        });
        let (waiting, claims): (Vec<_>, Vec<_>) = waiting.unzip();
        let left = self.budget.saturating_sub(granted + set_aside);
        for (share, bytes) in waiting.into_iter().zip(water_fill(&claims, left)) {
            *share = Share::Granted(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use proptest::prelude::*;

    use super::*;
    use crate::budget::seeded;

    fn batch(size: usize) -> Batch {
        Batch::new(size, &Parent::default())
    }

    async fn ask(member: BatchMember, need: usize, batch_bytes: usize) -> usize {
        member.share(Claim { floor: 0, need }, 0, &Config { batch_bytes, result_bytes: 1, ..Config::default() }).await
    }

    fn shares(needs: &[usize], budget: usize) -> Vec<usize> {
        let batch = batch(needs.len());
        let members: Vec<BatchMember> = needs.iter().map(|_| batch.join()).collect();
        let all = join_all(members.into_iter().zip(needs).map(|(member, need)| ask(member, *need, budget)));
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(all)
    }

    #[test]
    fn a_short_result_leaves_at_once_and_a_long_one_takes_what_is_left() {
        let batch = batch(3);
        let (short, long, refused) = (batch.join(), batch.join(), batch.join());
        let mut long = Box::pin(ask(long, 5000, 900));
        assert_eq!((&mut long).now_or_never(), None);
        assert_eq!(ask(short, 100, 900).now_or_never(), Some(100));
        drop(refused);
        assert_eq!(long.now_or_never(), Some(800));
    }

    #[test]
    fn calls_that_run_in_turn_never_wait_for_each_other() {
        let batch = batch(3);
        let granted = [5000, 100, 5000].map(|need| ask(batch.join(), need, 900).now_or_never());
        assert_eq!(granted, [Some(300), Some(100), Some(500)]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn shares_keep_the_budget_in_any_order(needs in prop::collection::vec(0..9000_usize, 1..20), budget in 1..60_000_usize) {
            let forward = shares(&needs, budget);
            let mut backward = shares(&needs.iter().rev().copied().collect::<Vec<_>>(), budget);
            backward.reverse();
            prop_assert!(forward.iter().sum::<usize>() <= budget);
            prop_assert_eq!(forward, backward);
        }
    }
}
