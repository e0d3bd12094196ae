//! Decides the groups of one layer: packed by size if that can work, and else with fair shares.
//!
//! The inputs come in an order that their content decides, so the script's order changes nothing here.

use super::pack::{Group, InputSize, Packer, Slice};
use crate::error::Result;
use crate::workflow::handoff::{FLOOR_BYTES, Fallback, MAX_INPUTS};

/// A layer is packed only if it weighs at most this much of the lightest layer before it.
const SHRINK_PERCENT: usize = 90;
/// What an input weighs beside its text. It is about a heading, but the same in every run.
const INPUT_WEIGHT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// For this layer and all later ones.
    pub calls: usize,
    /// The least [`weight`] of the layers before. `None` for the first.
    pub lightest: Option<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Layer {
    /// One group is the last layer. With fair shares, there may be too few places for all the inputs.
    pub groups: Vec<Group>,
    pub fallback: Option<Fallback>,
    /// The fewest calls that can merge these groups' reports.
    pub later_calls: usize,
}

pub fn weight(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().map(|bytes| bytes + INPUT_WEIGHT).sum()
}

/// `kept` are the groups that an earlier run has reports on.
pub fn decide(packer: &Packer, kept: Vec<Group>, bounds: Bounds) -> Result<Layer> {
    let sizes: Vec<_> = packer.sizes.iter().map(|size| size.bytes).collect();
    let all = uncovered(&sizes, &[]);
    let fan_in = fan_in(packer);
    let affordable = (2..bounds.calls).take_while(|&groups| groups + later_calls(groups, fan_in) <= bounds.calls);
    let affordable = affordable.last().unwrap_or(1);
    let layer = |groups: Vec<_>, fallback| Layer { later_calls: later_calls(groups.len(), fan_in), groups, fallback };

    let is_shrinking = bounds.lightest.is_none_or(|lightest| weight(sizes.clone()) * 100 <= lightest * SHRINK_PERCENT);
    let max_groups = if is_shrinking { affordable } else { 1 };
    // One new call for everything is cheaper than a new call for the rest and another to merge.
    if !kept.is_empty()
        && packer.fewest(&all) > 1
        && let Some(spare) = max_groups.checked_sub(kept.len())
        && let Some(rest) = packer.pack(&uncovered(&sizes, &kept), spare)?
    {
        return Ok(layer([kept, rest].concat(), None));
    }
    if let Some(groups) = packer.pack(&all, max_groups)? {
        return Ok(layer(groups, None));
    }

    let fallback = if is_shrinking { Fallback::TooFewCalls } else { Fallback::NotShrinking };
    let count = if is_shrinking { affordable } else { affordable.min(all.len().div_ceil(fan_in)) };
    // Past `fan_in` a handoff omits inputs. It must still hold their headings, and the notice that says so.
    let headings = packer.room.saturating_sub(FLOOR_BYTES) / largest_overhead(packer.sizes);
    let places = all.len().div_ceil(count).min(headings).clamp(fan_in, MAX_INPUTS);
    Ok(layer(packer.spread(&all, count, places), Some(fallback)))
}

/// What `groups` leave of inputs of these sizes. Their slices must not overlap.
pub fn uncovered(sizes: &[usize], groups: &[Group]) -> Vec<Slice> {
    let mut taken = vec![Vec::new(); sizes.len()];
    for slice in groups.iter().flatten() {
        taken[slice.input].push((slice.bytes.start, slice.bytes.end));
    }
    let mut gaps = Vec::new();
    for (input, (mut taken, &bytes)) in taken.into_iter().zip(sizes).enumerate() {
        taken.sort_unstable();
        let starts = [0].into_iter().chain(taken.iter().map(|&(_, end)| end));
        let ends = taken.iter().map(|&(start, _)| start).chain([bytes]);
        let ranges = starts.zip(ends).map(|(start, end)| start..end);
        gaps.extend(ranges.filter(|range| taken.is_empty() || !range.is_empty()).map(|bytes| Slice { input, bytes }));
    }
    gaps
}

/// How many inputs one fair handoff can show something of.
fn fan_in(packer: &Packer) -> usize {
    (packer.room / (largest_overhead(packer.sizes) + FLOOR_BYTES)).clamp(2, MAX_INPUTS)
}

fn largest_overhead(sizes: &[InputSize]) -> usize {
    sizes.iter().map(|size| size.overhead).max().unwrap_or(0).max(1)
}

fn later_calls(reports: usize, fan_in: usize) -> usize {
    let groups = reports.div_ceil(fan_in);
    if reports <= 1 { 0 } else { groups + later_calls(groups, fan_in) }
}
