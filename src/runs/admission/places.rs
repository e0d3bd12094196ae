//! The places that `maxTotalChildren` allows, shared by a host and the hosts of all its descendants.
//!
//! A place is a locked file, so it is freed when its holder dies. A child that waits for its own children lends
//! them its place. Without that, waiting children could hold every place, and nothing would ever start.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::Once;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use crate::error::Result;
use crate::store::{AgentDir, Lock, blocking, create_private_dir, new_id};

/// Another process cannot tell us that it has freed a place.
const POLL: Duration = Duration::from_millis(100);
/// A host that was killed leaves its folder behind. A later host removes it at this age.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct Places {
    folder: PathBuf,
    role: Role,
    /// Held by the first in line. Tokio grants it in order.
    line: Mutex<()>,
    taken: watch::Sender<Taken>,
    tidied: Arc<Once>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The host of the person's own Pi, which takes no place itself.
    Root,
    Descendant,
}

/// By this process.
#[derive(Default)]
struct Taken {
    numbers: BTreeSet<usize>,
    loans: usize,
    is_borrowed: bool,
}

pub struct Place<'a> {
    places: &'a Places,
    /// `None` for the place that this host's own Pi has lent.
    file: Option<(usize, Lock)>,
}

#[must_use]
pub struct Loan<'a>(&'a Places);

impl Places {
    /// Tells a child's host which folder to share.
    pub const VARIABLE: &str = "PI_SUBAGENT_PLACES";

    /// `inherited` is the value of [`Self::VARIABLE`].
    pub fn new(agent_dir: &AgentDir, inherited: Option<PathBuf>) -> Self {
        let role = if inherited.is_some() { Role::Descendant } else { Role::Root };
        let folder = inherited.unwrap_or_else(|| agent_dir.own().join("places").join(new_id()));
        Self { folder, role, line: Mutex::default(), taken: watch::Sender::default(), tidied: Arc::new(Once::new()) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) async fn take(&self, limit: usize) -> Result<Place<'_>> {
        let _first_in_line = self.line.lock().await;
        let mut changes = self.taken.subscribe();
        loop {
            changes.mark_unchanged();
            if self.borrow_own_place() {
                return Ok(Place { places: self, file: None });
            }
            if let Some((number, lock)) = self.lock_any(limit).await? {
                self.taken.send_modify(|taken| _ = taken.numbers.insert(number));
                return Ok(Place { places: self, file: Some((number, lock)) });
            }
            let _ = timeout(POLL, changes.changed()).await;
        }
    }

    fn borrow_own_place(&self) -> bool {
        self.taken.send_if_modified(|taken| {
            let is_on_offer = self.role == Role::Descendant && taken.loans > 0 && !taken.is_borrowed;
            taken.is_borrowed |= is_on_offer;
            is_on_offer
        })
    }

    async fn lock_any(&self, limit: usize) -> Result<Option<(usize, Lock)>> {
        let ours = self.taken.borrow().numbers.clone();
        if ours.len() >= limit {
            return Ok(None);
        }
        let (folder, role, tidied) = (self.folder.clone(), self.role, Arc::clone(&self.tidied));
        blocking(move || {
            if role == Role::Root {
                tidied.call_once(|| remove_abandoned_beside(&folder));
            }
            create_private_dir(&folder)?;
            let try_lock =
                |number| Ok(Lock::try_take(&folder.join(format!("{number}.lock")))?.map(|lock| (number, lock)));
            (0..limit).filter(|number| !ours.contains(number)).map(try_lock).find_map(Result::transpose).transpose()
        })
        .await
    }

    /// At most. Other processes may hold some.
    pub(super) fn free(&self, limit: usize) -> usize {
        limit.saturating_sub(self.taken.borrow().numbers.len())
    }

    pub(super) fn lend(&self) -> Loan<'_> {
        self.taken.send_modify(|taken| taken.loans += 1);
        Loan(self)
    }

    /// For when every child has ended.
    pub async fn remove(&self) {
        if self.tidied.is_completed() {
            let folder = self.folder.clone();
            // What stays is removed by a later host.
            let _ = blocking(move || fs::remove_dir_all(folder)).await;
        }
    }
}

fn remove_abandoned_beside(folder: &Path) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    for other in folder.parent().into_iter().flat_map(entries) {
        let age = other.metadata().and_then(|folder| folder.modified()).ok().and_then(|time| time.elapsed().ok());
        let is_unused = || entries(&other.path()).all(|place| matches!(Lock::is_held(&place.path()), Ok(false)));
        if age.is_some_and(|age| age > ABANDONED_AFTER) && is_unused() {
            let _ = fs::remove_dir_all(other.path());
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let number = self.file.take().map(|(number, _lock)| number);
        self.places.taken.send_modify(|taken| match number {
            Some(number) => _ = taken.numbers.remove(&number),
            None => taken.is_borrowed = false,
        });
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.taken.send_modify(|taken| taken.loans -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn take_soon(places: &Places, limit: usize) -> Option<Place<'_>> {
        timeout(Duration::from_secs(5), places.take(limit)).await.ok().map(Result::unwrap)
    }

    #[tokio::test(start_paused = true)]
    async fn a_descendant_shares_the_places_and_gets_its_parents_only_while_that_waits() {
        let folder = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(folder.path()).unwrap();
        let root = Places::new(&agent_dir, None);
        let nested = Places::new(&agent_dir, Some(root.folder().to_owned()));
        let (first, _second) = (take_soon(&root, 2).await.unwrap(), take_soon(&root, 2).await.unwrap());
        let _root_has_none_to_lend = root.lend();
        assert!(take_soon(&root, 2).await.is_none() && take_soon(&nested, 2).await.is_none());

        let _waiting = nested.lend();
        let _borrowed = take_soon(&nested, 2).await.unwrap();
        assert!(take_soon(&nested, 2).await.is_none());
        drop(first);
        assert!(take_soon(&nested, 2).await.is_some());
    }
}
