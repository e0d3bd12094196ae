//! Finds the groups that an earlier run has reports on, so that a resume pays for none of them again.
//!
//! Packing afresh would not do: another window, or one more result, moves inputs between all groups.

use std::collections::HashMap;

use super::pack::{Group, Slice};
use crate::workflow::folder::Digest;
use crate::workflow::handoff::{PackedGroup, Piece};

/// Names a layer and its inputs in a way that holds from one run to the next.
pub struct Names {
    task: Digest,
    layer: Digest,
    /// Sorted, like the layer's inputs.
    contents: Vec<Digest>,
}

impl Names {
    pub fn new(task: Digest, contents: Vec<Digest>) -> Self {
        Self { task, layer: Digest::of(&contents), contents }
    }

    pub fn describe(&self, group: &Group) -> PackedGroup {
        let piece = |Slice { input, bytes }: &Slice| {
            let content = self.contents[*input].clone();
            Piece { copy: input - self.first_with(&content), content, bytes: bytes.clone() }
        };
        PackedGroup { task: self.task.clone(), layer: self.layer.clone(), pieces: group.iter().map(piece).collect() }
    }

    /// Those of `earlier` whose inputs are all here, and that share no byte.
    pub fn kept<'a>(&self, earlier: impl IntoIterator<Item = &'a PackedGroup>) -> Vec<Group> {
        let mut candidates: Vec<_> = earlier.into_iter().filter(|group| group.task == self.task).collect();
        // Two rollups may have the same task and some of the same inputs. Each takes its own groups first.
        candidates.sort_by_key(|group| group.layer != self.layer);

        let mut kept = Vec::new();
        let mut taken: HashMap<usize, Vec<Slice>> = HashMap::new();
        for group in candidates.into_iter().filter_map(|group| self.find(group)) {
            let is_free =
                |slice: &Slice| taken.get(&slice.input).into_iter().flatten().all(|other| are_apart(slice, other));
            if group.iter().all(is_free) {
                for slice in &group {
                    taken.entry(slice.input).or_default().push(slice.clone());
                }
                kept.push(group);
            }
        }
        kept
    }

    fn find(&self, group: &PackedGroup) -> Option<Group> {
        let slice = |Piece { content, copy, bytes }: &Piece| {
            let input = self.first_with(content).checked_add(*copy)?;
            (self.contents.get(input)? == content).then(|| Slice { input, bytes: bytes.clone() })
        };
        group.pieces.iter().map(slice).collect()
    }

    fn first_with(&self, content: &Digest) -> usize {
        self.contents.partition_point(|other| other < content)
    }
}

fn are_apart(one: &Slice, other: &Slice) -> bool {
    one.bytes != other.bytes && (one.bytes.end <= other.bytes.start || other.bytes.end <= one.bytes.start)
}
