//! The one message that tells the parent how a run ended.
//!
//! The status line, the error, the counts and the recovery lines are charged first, since a gap that
//! is not counted looks like no gap. The return value gets three quarters of the rest or more, and
//! the lists get what it leaves. Each of the two is water-filled among its own parts.

mod summary;

use std::path::PathBuf;

use summary::Summary;
pub use summary::has_gaps;

use super::describe::describe;
use super::folder::{CompletionSize, Folder, RESULT_JSON, ResultFiles, WorkflowRecord, stored_record};
use crate::budget::{Claim, Excerpt, Keep, TextLimit, prefix, water_fill};
use crate::error::Result;
use crate::parent::Parent;
use crate::runs::{Detail, RunRecord};
use crate::settings::config::Config;
use crate::store::AgentDir;
use crate::text::{printable, without_our_framing};
use crate::usage::Usage;

/// A nearly full parent still gets this much, whatever the call's siblings take.
const MIN_BOUND_BYTES: usize = 2048;
/// The most that one part of the return value can show, whatever `batchBytes` allows.
const WINDOW_BYTES: usize = 1 << 20;

pub struct Completion {
    run: RunRecord,
    summary: Summary,
    /// The parts of the return value.
    value: Vec<Excerpt>,
    /// Follows a value that was cut.
    recovery: String,
}

impl Completion {
    pub fn load(agent_dir: &AgentDir, run_id: &str) -> Result<Self> {
        let (folder, record) = stored_record(agent_dir, run_id)?;
        Ok(Self::new(&folder, &record))
    }

    pub fn new(folder: &Folder, record: &WorkflowRecord) -> Self {
        let read = |files: &ResultFiles| {
            let unreadable = |error| vec![Excerpt::of(&format!("({error})"), WINDOW_BYTES)];
            (files.excerpts(&folder.path, WINDOW_BYTES).unwrap_or_else(unreadable), recovery(folder, files))
        };
        let (value, recovery) = record.result_files.as_ref().map(read).unwrap_or_default();
        let run = describe(folder, record, Detail::Summary);
        Self { summary: Summary::new(folder, record, &run), run, value, recovery }
    }

    pub fn run(&self) -> &RunRecord {
        &self.run
    }

    pub fn usage(&self) -> Usage {
        self.run.script.as_ref().map(|script| script.usage).unwrap_or_default()
    }

    pub fn claim(&self, config: &Config, parent: &Parent) -> Claim {
        self.claim_within(bound(config.batch_bytes, parent.free_bytes()))
    }

    fn claim_within(&self, bound: usize) -> Claim {
        let need = self.whole_bytes().min(bound);
        Claim { floor: need.min(MIN_BOUND_BYTES), need }
    }

    pub(super) fn projection(&self, config: &Config, parent: &Parent) -> CompletionSize {
        let budget_bytes = bound(config.batch_bytes, parent.free_bytes());
        CompletionSize {
            budget_bytes,
            original_bytes: self.whole_bytes(),
            projected_bytes: self.render(budget_bytes).len(),
        }
    }

    pub fn render(&self, max_bytes: usize) -> String {
        let Summary { opening, counts, lists } = &self.summary;
        let room = max_bytes.saturating_sub(self.frame_bytes());
        let value_room = room - self.list_bytes().min(room / 4);
        let is_whole = self.value_bytes() <= value_room && self.value.iter().all(|part| part.bytes() <= WINDOW_BYTES);
        let recovery = if is_whole { "" } else { &self.recovery };

        let shares = shares(self.value.iter().map(Excerpt::bytes), value_room.saturating_sub(recovery.len()));
        let cut = |(part, share): (&Excerpt, usize)| part.project(TextLimit::bytes(share), Keep::Both).text;
        let value = printable(&self.value.iter().zip(shares).map(cut).collect::<String>());
        // A report that quotes a child must not seem to say, in our voice, that nothing is missing.
        let value = without_our_framing(&value);

        let list_room = room.saturating_sub(value.len() + recovery.len());
        let list_shares = self::shares(lists.iter().map(|list| list.need()), list_room);
        let lists: String = lists.iter().zip(list_shares).map(|(list, share)| list.within(share)).collect();

        let separator = if self.value.is_empty() { "" } else { "\n" };
        let message = [opening, separator, &value, recovery, counts, &lists].concat();
        // Only a `batchBytes` too small for the frame itself cuts here.
        prefix(&message, max_bytes).to_owned()
    }

    fn frame_bytes(&self) -> usize {
        self.summary.opening.len() + "\n".len() + self.summary.counts.len()
    }

    fn value_bytes(&self) -> usize {
        self.value.iter().map(Excerpt::bytes).sum()
    }

    fn list_bytes(&self) -> usize {
        self.summary.lists.iter().map(|list| list.need()).sum()
    }

    fn whole_bytes(&self) -> usize {
        self.frame_bytes() + self.value_bytes() + self.list_bytes()
    }
}

fn bound(batch_bytes: usize, parent_free_bytes: Option<usize>) -> usize {
    parent_free_bytes.map_or(batch_bytes, |free| batch_bytes.min((free / 4).max(MIN_BOUND_BYTES)))
}

fn shares(needs: impl Iterator<Item = usize>, budget: usize) -> Vec<usize> {
    water_fill(&needs.map(|need| Claim { floor: 0, need }).collect::<Vec<_>>(), budget)
}

fn recovery(folder: &Folder, files: &ResultFiles) -> String {
    let path = |name: &str| -> PathBuf { folder.path.join(name) };
    let exact = format!("\n[Truncated. Exact result: {}", path(RESULT_JSON).display());
    match files.wrapped.as_ref().unwrap_or(&files.text).as_str() {
        RESULT_JSON => format!("{exact}]"),
        text => format!("{exact}; to read it as text: {}]", path(text).display()),
    }
}

#[cfg(test)]
mod tests;
