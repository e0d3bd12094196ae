//! Divides a handoff's room among its inputs.
//!
//! This is water-filling, but on what each share really shows: an input is cut between lines, so it
//! uses less than its share, and that rest goes to the others. Ties are broken by content, never by
//! position, so the order of the inputs changes no share.

use super::cut::Cut;
use super::input::Input;
use crate::budget::prefix;

/// Each input's share of `room`, or `None` for one that is omitted.
pub fn divide(inputs: &[Input], room: usize) -> Vec<Option<usize>> {
    let floors: Vec<_> = inputs.iter().map(floor).collect();
    let share = |at: usize, level: usize| level.max(floors[at]).min(inputs[at].max_share());
    let cost = |at: usize, level| cut(&inputs[at], share(at, level)).bytes();

    // Omitting the largest floors first omits the fewest inputs.
    let mut shown: Vec<_> = (0..inputs.len()).collect();
    shown.sort_by_cached_key(|&at| (cost(at, 0), inputs[at].source.identity()));
    let total = |shown: &[usize], level| shown.iter().map(|&at| cost(at, level)).sum::<usize>();
    while total(&shown, 0) > room {
        shown.pop();
    }

    let level = highest(room, |level| total(&shown, level) <= room);
    // One byte more would add a line to too many inputs. Those whose line still fits get it.
    let mut spare = room - total(&shown, level);
    let mut shares = vec![None; inputs.len()];
    for at in shown {
        let step = cost(at, level + 1).saturating_sub(cost(at, level));
        let is_raised = (1..=spare).contains(&step);
        spare -= if is_raised { step } else { 0 };
        shares[at] = Some(share(at, level + usize::from(is_raised)));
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

/// Bisects for a level up to `ceiling` that fits, while the next does not. Level 0 must fit.
fn highest(mut ceiling: usize, fits: impl Fn(usize) -> bool) -> usize {
    let mut fitting = 0;
    while fitting < ceiling {
        let level = fitting + (ceiling - fitting).div_ceil(2);
        if fits(level) {
            fitting = level;
        } else {
            ceiling = level - 1;
        }
    }
    fitting
}
