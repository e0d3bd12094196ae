//! The work in a run's worktrees. It reaches the checkout after the run, and is the run's own change all the same.
//! Everything here blocks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::repository::content;
use crate::workflow::folder::{Awaited, Digest, JournalLine};
use crate::worktree::Work;

/// Each file of a checkout that these calls changed in a worktree, with its content there.
pub fn awaited(lines: &[JournalLine]) -> Awaited {
    let mut awaited = Awaited::new();
    for (work, checkout) in kept(lines) {
        for name in work.changed.iter().filter(|name| !work.path.join(name).is_dir()) {
            let contents = awaited.entry(checkout.join(name)).or_default();
            contents.extend(work.path.is_dir().then(|| content(&work.path.join(name))));
        }
    }
    awaited
}

/// Adds to `awaited` what `apply` has made of those contents, which it may have merged. Returns the files in which
/// the work has arrived, that way or by hand.
pub fn note_arrivals(lines: &[JournalLine], awaited: &mut Awaited) -> HashSet<PathBuf> {
    let (mut arrived, mut replacements) = (HashSet::new(), Vec::new());
    for (work, checkout) in kept(lines) {
        let is_copied = |name: &&String| content(&work.path.join(name)) == content(&checkout.join(name));
        arrived.extend(work.changed.iter().filter(is_copied).map(|name| checkout.join(name)));
        // Without its history, what an apply merged counts as someone else's change.
        for (name, hashes) in work.replacements().unwrap_or_default() {
            replacements.push((checkout.join(name), hashes.map(|hash| hash.map(Digest::from_hex))));
        }
    }
    // One worktree's work may have been merged into another's, in any order.
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (file, [before, after]) in &replacements {
            if let Some(contents) = awaited.get_mut(file).filter(|contents| contents.contains(before)) {
                has_grown |= contents.insert(after.clone());
            }
        }
    }
    arrived.extend(replacements.into_iter().map(|(file, _)| file));
    arrived
}

fn kept(lines: &[JournalLine]) -> impl Iterator<Item = (&Work, &Path)> {
    lines.iter().filter_map(|line| Some((line.call.kept_work()?, line.repository.as_ref()?.root.as_path())))
}
