//! Notices a child that repeats the same tool calls, or a short cycle of them, and gets the same results.

use std::collections::VecDeque;
use std::time::Duration;

const WARN_AT_ROUND: usize = 10;
const STOP_AT_ROUND: usize = 20;
/// In turns.
const LONGEST_CYCLE: usize = 4;
/// Calls that take this long may be polling, so they are warned of and never stopped.
const POLLING: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub enum Looping {
    No,
    Warn,
    Stop,
}

#[derive(Default)]
pub struct LoopWatch {
    /// The fingerprints of the last turns, newest first.
    recent: VecDeque<u64>,
    /// For each length of cycle, how many turns in a row have equalled the one a cycle before.
    repeats: [usize; LONGEST_CYCLE],
    has_warned: bool,
    /// How many turns in a row have been quick.
    quick_turns: usize,
}

impl LoopWatch {
    pub fn observe(&mut self, calls: u64, took: Duration) -> Looping {
        self.quick_turns = if took < POLLING { self.quick_turns + 1 } else { 0 };
        for (index, repeats) in self.repeats.iter_mut().enumerate() {
            *repeats = if self.recent.get(index) == Some(&calls) { *repeats + 1 } else { 0 };
        }
        self.recent.push_front(calls);
        self.recent.truncate(LONGEST_CYCLE);
        let rounds = (1..).zip(self.repeats).map(|(cycle, repeats)| 1 + repeats / cycle).max().unwrap_or(0);
        let had_warned = std::mem::replace(&mut self.has_warned, rounds >= WARN_AT_ROUND);
        match rounds {
            STOP_AT_ROUND.. if self.quick_turns >= STOP_AT_ROUND => Looping::Stop,
            WARN_AT_ROUND.. if !had_warned => Looping::Warn,
            _ => Looping::No,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The turns at which the child is warned and stopped.
    fn verdicts(turn: impl Fn(u64) -> (u64, u64)) -> (Option<u64>, Option<u64>) {
        let mut watch = LoopWatch::default();
        let all: Vec<_> =
            (1..=200).map(turn).map(|(calls, ms)| watch.observe(calls, Duration::from_millis(ms))).collect();
        let first = |wanted| (1..).zip(&all).find_map(|(turn, verdict)| (*verdict == wanted).then_some(turn));
        (first(Looping::Warn), first(Looping::Stop))
    }

    #[test]
    fn a_round_is_one_pass_through_the_cycle() {
        assert_eq!(verdicts(|_| (7, 5)), (Some(10), Some(20)));
        assert_eq!(verdicts(|turn| (turn % 3, 5)), (Some(30), Some(60)));
    }

    #[test]
    fn progress_is_no_loop_and_polling_is_never_stopped() {
        assert_eq!(verdicts(|turn| (turn / 9, 5)), (None, None));
        assert_eq!(verdicts(|turn| (if turn % 2 == 0 { 0 } else { turn }, 5)), (None, None));
        assert_eq!(verdicts(|turn| (turn % 2, turn % 2 * 2000)), (Some(20), None));
    }
}
