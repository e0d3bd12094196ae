//! Tells a shell command that is stuck from one that is slow. Doubt counts as slow.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::events::RunningCall;
use crate::store::blocking;
use crate::tree::effort::{self, Effort};

const LOOKS_IN_A_LIMIT: u32 = 10;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);
/// A command that uses less than one part in this many of a core is not working.
const IDLE_SHARE: u32 = 100;

pub struct StallWatch {
    limit: Option<Duration>,
    last_look: Instant,
    /// By call.
    readings: HashMap<String, Readings>,
}

pub struct Stalled {
    pub call: RunningCall,
    pub pids: Vec<u32>,
    pub after: Duration,
}

/// When a silent command had used how much time, oldest first.
#[derive(Default)]
struct Readings(VecDeque<(Instant, Duration)>);

impl Readings {
    /// Whether the command has been idle for `limit`.
    fn add(&mut self, effort: Option<&Effort>, silent_since: Instant, limit: Duration) -> bool {
        let now = Instant::now();
        let Some(Effort { cpu_time, .. }) = effort.filter(|effort| !effort.has_reason_to_wait) else {
            self.0.clear();
            return false;
        };
        // A total falls when a process ends unseen, and takes its time with it.
        self.0.retain(|(at, used)| *at >= silent_since && used <= cpu_time);
        self.0.push_back((now, *cpu_time));
        let Some(start) = self.0.iter().rposition(|(at, _)| now - *at >= limit) else { return false };
        self.0.drain(..start);
        let (at, used) = self.0[0];
        (*cpu_time - used) * IDLE_SHARE < now - at
    }
}

impl StallWatch {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, last_look: Instant::now(), readings: HashMap::new() }
    }

    /// A command that has just printed costs no look.
    pub fn next_look(&self, running: &[RunningCall]) -> Option<Instant> {
        let interval = (self.limit? / LOOKS_IN_A_LIMIT).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let longest_silence = running.iter().filter(|call| may_stall(call)).map(|call| call.silent_since).min()?;
        Some(longest_silence.max(self.last_look) + interval)
    }

    pub async fn look(&mut self, running: &[RunningCall]) -> Vec<Stalled> {
        let is_due = self.next_look(running).is_some_and(|time| time <= Instant::now());
        let Some(limit) = self.limit.filter(|_| is_due) else { return Vec::new() };
        self.readings.retain(|id, _| running.iter().any(|call| call.id == *id));
        let mut stalled = Vec::new();
        for call in running.iter().filter(|call| may_stall(call)) {
            let effort = measure(call).await;
            if self.readings.entry(call.id.clone()).or_default().add(effort.as_ref(), call.silent_since, limit) {
                self.readings.remove(&call.id);
                stalled.push(Stalled { call: call.clone(), pids: effort.unwrap_or_default().pids, after: limit });
            }
        }
        self.last_look = Instant::now();
        stalled
    }
}

fn may_stall(call: &RunningCall) -> bool {
    call.is_command() && !call.has_timeout && !call.processes.is_empty()
}

pub async fn measure(call: &RunningCall) -> Option<Effort> {
    let roots = call.processes.clone();
    blocking(move || effort::of(&roots)).await
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The second at which a command is found stalled, with a limit of 10 s and a look each second.
    async fn stalls_at(effort_at: impl Fn(u64) -> Option<(u64, bool)>, last_output: u64) -> Option<u64> {
        let (mut readings, start) = (Readings::default(), Instant::now());
        for second in 0..100 {
            let effort = effort_at(second).map(|(ms, has_reason_to_wait)| Effort {
                cpu_time: Duration::from_millis(ms),
                has_reason_to_wait,
                pids: Vec::new(),
            });
            let silent_since = start + Duration::from_secs(last_output.min(second));
            if readings.add(effort.as_ref(), silent_since, Duration::from_secs(10)) {
                return Some(second);
            }
            sleep(Duration::from_secs(1)).await;
        }
        None
    }

    #[tokio::test(start_paused = true)]
    async fn a_stall_is_a_whole_limit_with_no_output_no_work_and_no_reason() {
        assert_eq!(stalls_at(|second| Some((second * 9, false)), 0).await, Some(10));
        assert_eq!(stalls_at(|_| Some((0, false)), 25).await, Some(35));
        assert_eq!(stalls_at(|second| Some((second.min(20) * 1000, false)), 0).await, Some(30));
        assert_eq!(stalls_at(|second| Some((0, second < 40)), 0).await, Some(50));
        assert_eq!(stalls_at(|second| Some((second * 10, false)), 0).await, None);
        assert_eq!(stalls_at(|second| Some((10_000 - second, false)), 0).await, None);
        assert_eq!(stalls_at(|_| None, 0).await, None);
    }
}
