//! Packs a layer's inputs into few groups, so that each byte is in exactly one.
//!
//! It starts with the fewest groups that the sizes allow. The largest input goes first, each into the
//! emptiest group, which spreads both bytes and places. There are two ways to deal with an input that
//! then fits nowhere: to open another group, or to split it over the gaps. Splitting takes a result
//! out of its context, so it is chosen only where it saves a good part of the calls.

use std::cmp::Reverse;
use std::ops::Range;

use crate::budget::prefix;
use crate::error::{Result, refuse};
use crate::workflow::handoff::{FLOOR_BYTES, MAX_INPUTS, PART_BYTES, whole_lines};

/// Keeping results whole may cost one more call for every this many.
const CALLS_PER_EXTRA_CALL: usize = 10;

/// The size of one input.
#[derive(Clone, Copy, Debug)]
pub struct InputSize {
    pub bytes: usize,
    /// Its heading, and the reason if it is a failure.
    pub overhead: usize,
}

/// Some or all of one input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub input: usize,
    pub bytes: Range<usize>,
}

pub type Group = Vec<Slice>;

pub struct Packer<'a> {
    pub sizes: &'a [InputSize],
    /// What one group's slices may take, with their headings.
    pub room: usize,
    /// Gives the text of a slice.
    pub read: &'a dyn Fn(&Slice) -> Result<String>,
}

#[derive(Default)]
struct Bin {
    slices: Group,
    used: usize,
}

impl Packer<'_> {
    /// No packing of `slices` has fewer groups.
    pub fn fewest(&self, slices: &[Slice]) -> usize {
        let bytes: usize = slices.iter().map(|slice| self.cost(slice)).sum();
        bytes.div_ceil(self.room.max(1)).max(slices.len().div_ceil(MAX_INPUTS))
    }

    /// Gives `None` if it takes more than `max_groups`. Among slices of one size, the earlier goes first.
    pub fn pack(&self, slices: &[Slice], max_groups: usize) -> Result<Option<Vec<Group>>> {
        if slices.iter().any(|slice| self.cost(slice).min(self.part_overhead(slice) + FLOOR_BYTES) > self.room) {
            refuse!(
                TooLarge,
                "A handoff has no room for a heading and some text. Raise `handoffBytes`, or shorten the prompt."
            );
        }
        let fewest = self.fewest(slices);
        if fewest > max_groups {
            return Ok(None);
        }
        let is_close =
            |groups: &[Group], to: usize| groups.len() <= max_groups.min(to + to.div_ceil(CALLS_PER_EXTRA_CALL));
        let whole = self.keeping_whole(slices)?;
        if is_close(&whole, fewest) {
            return Ok(Some(whole));
        }
        let split = self.filling_gaps(slices)?;
        let best = if is_close(&whole, split.len()) { whole } else { split };
        Ok((best.len() <= max_groups).then_some(best))
    }

    /// Splits only what is too large for a group of its own.
    fn keeping_whole(&self, slices: &[Slice]) -> Result<Vec<Group>> {
        let mut fitting = Vec::new();
        for slice in slices {
            let mut rest = slice.clone();
            while self.cost(&rest) > self.room {
                fitting.push(self.split_off(&mut rest, self.room)?);
            }
            fitting.push(rest);
        }
        let mut bins = self.bins_for(&fitting);
        for slice in self.largest_first(&fitting) {
            if let Err(slice) = self.place(slice, &mut bins) {
                bins.push(Bin { used: self.cost(&slice), slices: vec![slice] });
            }
        }
        Ok(groups_of(bins))
    }

    /// Places whole what it can, and splits the rest over the gaps.
    fn filling_gaps(&self, slices: &[Slice]) -> Result<Vec<Group>> {
        let mut bins = self.bins_for(slices);
        let unplaced = self.largest_first(slices).into_iter().filter_map(|slice| self.place(slice, &mut bins).err());
        for mut rest in unplaced.collect::<Vec<_>>() {
            while self.place(rest.clone(), &mut bins).is_err() {
                let Some(bin) = emptiest(&mut bins, rest.input) else {
                    bins.push(Bin::default());
                    continue;
                };
                match self.split_off(&mut rest, self.room - bin.used)? {
                    part if part.bytes.is_empty() => bins.push(Bin::default()),
                    part => bin.add(self.cost(&part), part),
                }
            }
        }
        Ok(groups_of(bins))
    }

    /// Takes from the start of `rest` what fits in `gap`. That is never nothing when the gap is a whole group.
    fn split_off(&self, rest: &mut Slice, gap: usize) -> Result<Slice> {
        let Slice { input, bytes: Range { start, end } } = *rest;
        let overhead = self.part_overhead(rest);
        let (max_bytes, longest_line) = (gap.saturating_sub(overhead), self.room.saturating_sub(overhead));
        let text = (self.read)(&Slice { input, bytes: start..end.min(start + max_bytes + longest_line + 1) })?;

        let lines = whole_lines(&text, max_bytes).len();
        let next_line = text[lines..].split_inclusive('\n').next().unwrap_or_default();
        let must_break = next_line.len() > longest_line && max_bytes >= FLOOR_BYTES;
        let taken = if must_break { lines + inside_line(next_line, max_bytes - lines) } else { lines };
        if taken == 0 && gap == self.room {
            refuse!(Conflict, "A result's file has changed while it was read.");
        }
        rest.bytes.start = end.min(start + taken);
        Ok(Slice { input, bytes: start..rest.bytes.start })
    }

    /// Puts `slice` into the emptiest bin, or gives it back.
    fn place(&self, slice: Slice, bins: &mut [Bin]) -> Result<(), Slice> {
        let cost = self.cost(&slice);
        match emptiest(bins, slice.input) {
            Some(bin) if bin.used + cost <= self.room => bin.add(cost, slice),
            _ => return Err(slice),
        }
        Ok(())
    }

    fn bins_for(&self, slices: &[Slice]) -> Vec<Bin> {
        (0..self.fewest(slices)).map(|_| Bin::default()).collect()
    }

    fn largest_first(&self, slices: &[Slice]) -> Vec<Slice> {
        let mut sorted = slices.to_vec();
        sorted.sort_by_key(|slice| Reverse(self.cost(slice)));
        sorted
    }

    pub fn cost(&self, slice: &Slice) -> usize {
        let InputSize { bytes, overhead } = self.sizes[slice.input];
        slice.bytes.len() + if slice.bytes.len() < bytes { self.part_overhead(slice) } else { overhead }
    }

    fn part_overhead(&self, slice: &Slice) -> usize {
        self.sizes[slice.input].overhead + PART_BYTES
    }

    /// For fair shares: deals whole `slices` into `count` groups of about equal size.
    /// Each group takes at most `places`, and if that is too few, failures and then the smallest slices are left out.
    pub fn spread(&self, slices: &[Slice], count: usize, places: usize) -> Vec<Group> {
        let mut bins: Vec<_> = (0..count).map(|_| Bin::default()).collect();
        let mut slices = self.largest_first(slices);
        slices.sort_by_key(|slice| slice.bytes.is_empty());
        for slice in slices {
            if let Some(bin) = bins.iter_mut().filter(|bin| bin.slices.len() < places).min_by_key(|bin| bin.used) {
                bin.add(self.cost(&slice), slice);
            }
        }
        groups_of(bins)
    }
}

impl Bin {
    fn add(&mut self, cost: usize, slice: Slice) {
        self.used += cost;
        self.slices.push(slice);
    }
}

/// Among the bins that have a free place and no other part of `input`.
fn emptiest(bins: &mut [Bin], input: usize) -> Option<&mut Bin> {
    let is_open = |bin: &&mut Bin| bin.slices.len() < MAX_INPUTS && bin.slices.iter().all(|slice| slice.input != input);
    bins.iter_mut().filter(is_open).min_by_key(|bin| bin.used)
}

fn groups_of(bins: Vec<Bin>) -> Vec<Group> {
    bins.into_iter().map(|bin| bin.slices).filter(|slices| !slices.is_empty()).collect()
}

/// Where to break a line that no group can hold: after a space if one is near, else between characters.
fn inside_line(line: &str, max_bytes: usize) -> usize {
    match prefix(line, max_bytes) {
        "" => line.floor_char_boundary(max_bytes),
        start => start.rfind(' ').filter(|at| start.len() - at < FLOOR_BYTES / 2).map_or(start.len(), |at| at + 1),
    }
}
