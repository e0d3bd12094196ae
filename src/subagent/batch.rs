//! The budget that the sibling calls of one parent message share.
//!
//! A result that fits an equal share leaves at once. A longer one waits for the siblings that are
//! running, and takes what they left. Nobody waits for a sibling that has not arrived, because Pi
//! may be running the calls one after another: an equal share is set aside for it.

use tokio::sync::watch;

use crate::budget::{Claim, water_fill};
use crate::config::Config;
use crate::parent::Parent;

#[derive(Clone, Debug)]
pub struct Batch(watch::Sender<Table>);

#[derive(Debug)]
struct Table {
    budget: usize,
    result_bytes: usize,
    /// Half of the parent's free context.
    ceiling: usize,
    size: usize,
    /// One for each call that has arrived.
    places: Vec<Place>,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Running,
    Waiting(Claim),
    Granted(usize),
}

/// One call's place. Dropping it unused leaves its share to the others.
#[derive(Debug)]
pub struct Seat {
    batch: Batch,
    index: usize,
}

impl Batch {
    pub fn new(size: usize, config: &Config, parent: &Parent) -> Self {
        let ceiling = parent.free_bytes().map_or(usize::MAX, |free| free / 2);
        let budget = config.batch_bytes.max(config.result_bytes).min(ceiling);
        Self(watch::Sender::new(Table { budget, result_bytes: config.result_bytes, ceiling, size, places: Vec::new() }))
    }

    pub fn join(&self) -> Seat {
        let index = self.0.borrow().places.len();
        self.0.send_modify(|table| table.places.push(Place::Running));
        Seat { batch: self.clone(), index }
    }
}

impl Seat {
    /// The bytes that this call may return. `frame_bytes` is what a receipt needs beside its answer.
    pub async fn share(self, claim: Claim, frame_bytes: usize) -> usize {
        let mut table = self.batch.0.subscribe();
        self.batch.0.send_modify(|table| {
            table.budget = table.budget.max(table.result_bytes + frame_bytes).min(table.ceiling);
            let fits = claim.need <= table.equal_share();
            table.settle(self.index, if fits { Place::Granted(claim.need) } else { Place::Waiting(claim) });
        });
        let _ = table.wait_for(|table| matches!(table.places[self.index], Place::Granted(_))).await;
        table.borrow().places[self.index].granted()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.batch.0.send_modify(|table| table.settle(self.index, Place::Granted(table.places[self.index].granted())));
    }
}

impl Place {
    fn granted(self) -> usize {
        if let Self::Granted(bytes) = self { bytes } else { 0 }
    }
}

impl Table {
    fn equal_share(&self) -> usize {
        self.budget / self.size.max(self.places.len())
    }

    fn settle(&mut self, index: usize, place: Place) {
        self.places[index] = place;
        if self.places.iter().any(|place| matches!(place, Place::Running)) {
            return;
        }
        let set_aside = self.size.saturating_sub(self.places.len()) * self.equal_share();
        let granted: usize = self.places.iter().map(|place| place.granted()).sum();
        let waiting = self.places.iter_mut().filter_map(|place| match *place {
            Place::Waiting(claim) => Some((place, claim)),
            _ => None,
        });
        let (places, claims): (Vec<_>, Vec<_>) = waiting.unzip();
        for (place, share) in
            places.into_iter().zip(water_fill(&claims, self.budget.saturating_sub(granted + set_aside)))
        {
            *place = Place::Granted(share);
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

    fn batch(size: usize, batch_bytes: usize) -> Batch {
        Batch::new(size, &Config { batch_bytes, result_bytes: 1, ..Config::default() }, &Parent::default())
    }

    fn ask(seat: Seat, need: usize) -> impl Future<Output = usize> {
        seat.share(Claim { floor: 0, need }, 0)
    }

    fn shares(needs: &[usize], budget: usize) -> Vec<usize> {
        let batch = batch(needs.len(), budget);
        let seats: Vec<Seat> = needs.iter().map(|_| batch.join()).collect();
        let all = join_all(seats.into_iter().zip(needs).map(|(seat, need)| ask(seat, *need)));
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(all)
    }

    #[test]
    fn a_short_result_leaves_at_once_and_a_long_one_takes_what_is_left() {
        let batch = batch(3, 900);
        let (short, long, refused) = (batch.join(), batch.join(), batch.join());
        let mut long = Box::pin(ask(long, 5000));
        assert_eq!((&mut long).now_or_never(), None);
        assert_eq!(ask(short, 100).now_or_never(), Some(100));
        drop(refused);
        assert_eq!(long.now_or_never(), Some(800));
    }

    #[test]
    fn calls_that_run_in_turn_never_wait_for_each_other() {
        let batch = batch(3, 900);
        let granted = [5000, 100, 5000].map(|need| ask(batch.join(), need).now_or_never());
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
