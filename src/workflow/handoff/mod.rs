//! Shows a report agent a fair part of every input, and says truthfully what it does not show.
//!
//! 1. The frame is charged to the budget, at its worst case, so that no share depends on another's status.
//! 2. The rest is divided among the inputs, and each is cut between lines to its share.
//! 3. The frame gets a tag that none of the cut texts holds.

mod cut;
mod frame;
mod input;
mod shares;
mod warnings;

use std::path::Path;

pub use super::folder::{BudgetSource, Coverage, Fallback, Grouping, HandoffReport, PackedGroup, Piece, Share, Shown};
use cut::Cut;
pub use cut::{FLOOR_BYTES, whole_lines};
use frame::Outline;
pub use frame::{Frame, PART_BYTES};
pub use input::{Evidence, Input, MAX_INPUTS, Part, Portion, UnreadInput};
pub use warnings::warnings;

use super::folder::Digest;
use crate::budget::{prefix, tokens_to_bytes};
use crate::error::{Result, refuse};

/// Set aside in the receiving model's window for its system prompt and tools.
const RESERVE_TOKENS: u64 = 2048;
const REPEATED_BYTES: usize = 1024;
const AGAIN: &str = "\n\nYour task, again:\n";
const AS_ABOVE: &str = "... (as above)";

pub const LAYER_ADVICE: &str =
    "Merge in layers: give groups of results to local report agents and hand on their reports. rollup() does that.";

/// What a handoff's size depends on in the child that gets it.
#[derive(Clone, Copy, Debug)]
pub struct Recipient {
    /// Its model's context window in tokens, when that is known.
    pub window: Option<u64>,
    pub can_read: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub bytes: usize,
    pub source: BudgetSource,
    /// The part of `bytes` that is set aside for [`Self::reminder`].
    pub reminder_bytes: usize,
}

impl Budget {
    /// `configured`, or half of what the window has left after the prompt, if that is less.
    pub fn new(configured: usize, window_tokens: Option<u64>, prompt_bytes: usize) -> Self {
        let room = |tokens: u64| tokens_to_bytes(tokens.saturating_sub(RESERVE_TOKENS)).saturating_sub(prompt_bytes);
        let (bytes, source) = match window_tokens.filter(|&tokens| tokens > 0).map(|tokens| room(tokens) / 2) {
            Some(bytes) if bytes < configured => (bytes, BudgetSource::Window),
            _ => (configured, BudgetSource::Static),
        };
        Self { bytes, source, reminder_bytes: AGAIN.len() + prompt_bytes.min(REPEATED_BYTES).min(bytes / 8) }
    }

    /// Follows the handoff, since a model that has read much data tends to answer the data and not its task.
    pub fn reminder(self, prompt: &str) -> String {
        let room = self.reminder_bytes.saturating_sub(AGAIN.len());
        match prompt.len() <= room {
            true => format!("{AGAIN}{prompt}"),
            false => format!("{AGAIN}{}{AS_ABOVE}", prefix(prompt, room.saturating_sub(AS_ABOVE.len()))),
        }
    }
}

/// The text to append to the prompt. `folder` is given only for a child that can read it.
pub fn compose(inputs: &[Input], budget: Budget, folder: Option<&Path>) -> Result<(String, HandoffReport)> {
    let frame = Frame::new(budget, folder);
    let shares = shares::divide(inputs, room_for_text(inputs, &frame, budget)?);
    let cuts: Vec<_> = inputs.iter().zip(&shares).map(|(input, &share)| Some(shares::cut(input, share?))).collect();
    let shown_bytes = |at: usize| cuts[at].map_or(0, Cut::shown_bytes).min(inputs[at].bytes());
    let describe = |(at, input): (usize, &Input)| Share {
        label: input.source.label.clone(),
        status: status(input, cuts[at]),
        original_bytes: input.bytes(),
        budget_bytes: shares[at].unwrap_or(0),
    };
    let refs: Vec<_> = inputs.iter().enumerate().map(describe).collect();
    let coverage = Coverage::of(&refs);

    let bodies: Vec<_> = cuts.iter().map(|cut| cut.map(Cut::text).unwrap_or_default()).collect();
    let frame = frame.tagged(&digest_of_all(inputs), &bodies);
    let mut text = frame.opening(contents(inputs, coverage));
    for (at, (input, body)) in inputs.iter().zip(&bodies).enumerate() {
        text += &frame.heading(&input.source, refs[at].status, shown_bytes(at), input.bytes());
        text += body;
        text.extend((!text.ends_with('\n')).then_some('\n'));
    }
    text += &frame.closing();

    let report = HandoffReport {
        policy: "water-fill".to_owned(),
        source: budget.source,
        budget_bytes: budget.bytes,
        original_bytes: inputs.iter().map(Input::bytes).sum(),
        shown_bytes: Some((0..inputs.len()).map(shown_bytes).sum()),
        projected_bytes: text.len(),
        coverage,
        refs,
        rollup: inputs.iter().find_map(|input| Some(Grouping::clone(&input.source.portion.as_ref()?.grouping))),
    };
    Ok((text, report))
}

/// What the frame leaves of the budget. It pays for the notices of cuts and omissions only if it may need them.
fn room_for_text(inputs: &[Input], frame: &Frame, budget: Budget) -> Result<usize> {
    let count = inputs.len();
    let room = |coverage: Coverage| {
        let worst = if coverage.partial > 0 { Shown::Partial } else { Shown::Included };
        let headings = inputs.iter().map(|input| frame.bytes_around(&input.source, worst, input.bytes())).sum();
        frame.room(contents(inputs, coverage)).checked_sub(headings)
    };
    let holds = |coverage, need: usize| room(coverage).filter(|&room| room >= need);

    let failed = inputs.iter().filter(|input| input.is_failure()).count();
    let whole = Coverage { included: count, failed, ..Coverage::default() };
    let cut = Coverage { partial: count, ..whole };
    let is_capped = inputs.iter().any(|input| input.max_share() < input.text.bytes || input.source.is_unfinished);
    let found = holds(whole, inputs.iter().map(Input::max_share).sum())
        .filter(|_| !is_capped)
        .or_else(|| holds(cut, inputs.iter().map(shares::floor).sum()))
        .or_else(|| room(Coverage { omitted: count, ..cut }));
    let Some(room) = found else {
        refuse!(
            TooLarge,
            "The headings of {count} inputs alone do not fit in the handoff's {} bytes (`handoffBytes`, or half of \
             what the prompt leaves of the model's window). {LAYER_ADVICE}",
            budget.bytes
        );
    };
    Ok(room)
}

fn contents(inputs: &[Input], coverage: Coverage) -> Outline {
    Outline { count: inputs.len(), coverage, has_parts: inputs.iter().any(|input| input.source.part().is_some()) }
}

fn status(input: &Input, cut: Option<Cut>) -> Shown {
    match cut {
        _ if input.is_failure() => Shown::Failed,
        Some(Cut::Whole(_)) if !input.source.is_unfinished => Shown::Included,
        Some(_) => Shown::Partial,
        None => Shown::Omitted,
    }
}

fn digest_of_all(inputs: &[Input]) -> Digest {
    let mut digests: Vec<_> = inputs.iter().map(|input| input.source.identity().0).collect();
    digests.sort();
    Digest::of(&digests)
}

#[cfg(test)]
mod tests;
