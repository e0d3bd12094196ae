//! Divides a handoff's room among its inputs.
//!
//! Ties are broken by content, never by position, so the order of the inputs changes no share.

use super::cut::Cut;
use super::input::Input;
use crate::budget::{prefix, water_fill_by};

/// Each input's share of `room`, or `None` for one that is omitted.
pub fn divide(inputs: &[Input], room: usize) -> Vec<Option<usize>> {
    let floors: Vec<_> = inputs.iter().map(floor).collect();
    let share = |at: usize, level: usize| level.max(floors[at]).min(inputs[at].max_share());
    let cost = |at: usize, level| cut(&inputs[at], share(at, level)).bytes();

    // Omitting the largest floors first omits the fewest inputs.
    let mut shown: Vec<_> = (0..inputs.len()).collect();
    shown.sort_by_cached_key(|&at| (cost(at, 0), inputs[at].source.identity()));
    while shown.iter().map(|&at| cost(at, 0)).sum::<usize>() > room {
        shown.pop();
    }

    let levels = water_fill_by(shown.len(), room, |place, level| cost(shown[place], level));
    let mut shares = vec![None; inputs.len()];
    for (at, level) in shown.into_iter().zip(levels) {
        shares[at] = Some(share(at, level));
    }
    shares
}

/// The reason for a failure is shown as far as it fits, without a mark.
pub fn cut(input: &Input, share: usize) -> Cut<'_> {
    if input.is_failure() { Cut::Whole(prefix(&input.text.head, share)) } else { input.text.within(share) }
}

pub fn floor(input: &Input) -> usize {
    if input.is_failure() { 0 } else { input.text.floor() }
}
