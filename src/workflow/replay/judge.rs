//! Tells whether someone else has changed what a stored call depends on.
//!
//! After the run's end, content decides: `end-state.json` has it, with the run's own changes in it. For the time while the
//! run lasted, and for all the time since if that file is missing, file times decide. A change is the run's own if one
//! of its calls was at work on that file then.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::repository::{self, content};
use super::state::{Lens, real};
use crate::runs::millis;
use crate::store::{AgentDir, blocking, changed_at};
use crate::workflow::folder::{Basis, CallRecord, Dependency, EndState, JournalLine, WorkflowRecord};
use crate::worktree::bulk;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    Same,
    Unknown,
    Changed,
}

impl Freshness {
    pub fn of(is_same: Option<bool>) -> Self {
        is_same.map_or(Self::Unknown, |is_same| if is_same { Self::Same } else { Self::Changed })
    }
}

/// When a child was at work, and where it may have changed something.
pub struct Shift {
    time: RangeInclusive<u64>,
    places: BTreeSet<PathBuf>,
}

impl Shift {
    /// Of the children that changed anything. Nothing is known of one that did not finish. Blocks.
    pub fn all_of(record: &WorkflowRecord, lines: &[JournalLine]) -> Vec<Self> {
        let anywhere =
            |call: &CallRecord| [call.worktree.as_ref().map(|work| real(&work.path)).unwrap_or_default()].into();
        let settled = lines.iter().map(|line| match &line.basis {
            Some(basis) => (&line.call, basis.changed.clone()),
            None => (&line.call, if line.can_write { anywhere(&line.call) } else { BTreeSet::new() }),
        });
        let calls = settled.chain(record.unfinished.iter().map(|call| (call, anywhere(call))));
        let shift = |(call, places): (&CallRecord, _)| Some(Self { time: call.started_at?..=call.ended_at?, places });
        calls.filter_map(shift).filter(|shift| !shift.places.is_empty()).collect()
    }

    /// A folder changes with the files in it.
    fn explains(&self, path: &Path, time: u64) -> bool {
        self.time.contains(&time) && self.places.iter().any(|place| path.starts_with(place) || place.starts_with(path))
    }
}

/// For the calls of one stored run.
pub struct Judge<'a> {
    lens: Lens,
    left: HashMap<Dependency, String>,
    /// The files that have the work of the run's worktrees.
    arrived: HashSet<PathBuf>,
    lifetime: RangeInclusive<u64>,
    /// Of this run, and of the later ones that resumed it.
    shifts: &'a [Shift],
    output: HashMap<Dependency, Finding>,
}

#[derive(Clone, Copy)]
struct Finding {
    after_the_run: Freshness,
    /// The last time that someone else changed it while the run lasted, or 0.
    disturbed_at: u64,
}

impl<'a> Judge<'a> {
    pub async fn new(
        record: &WorkflowRecord,
        end_state: EndState,
        arrived: HashSet<PathBuf>,
        shifts: &'a [Shift],
        agent_dir: &AgentDir,
    ) -> Self {
        Self {
            lens: Lens::new(agent_dir, end_state.awaited).await,
            left: end_state.states.into_iter().collect(),
            arrived,
            lifetime: record.started_at..=record.ended_at.unwrap_or_default(),
            shifts,
            output: HashMap::new(),
        }
    }

    pub async fn freshness(&mut self, line: &JournalLine, basis: &Basis) -> Freshness {
        let began = line.call.started_at.unwrap_or(*self.lifetime.start());
        let mut worst = Freshness::of(Some(!basis.is_stale));
        for dependency in &basis.dependencies {
            if worst == Freshness::Changed {
                break;
            }
            if !self.output.contains_key(dependency) {
                self.output.insert(dependency.clone(), self.examine(dependency).await);
            }
            let Finding { after_the_run, disturbed_at } = self.output[dependency];
            // A time proves no change of content, so it is no reason to repeat a child's effects.
            let heeds_times = match dependency {
                Dependency::Base(..) => true,
                Dependency::Head(_) | Dependency::Uncommitted(_) => !line.can_write,
                _ => basis.changed.is_empty(),
            };
            worst = worst.max(if heeds_times && disturbed_at > began { Freshness::Changed } else { after_the_run });
        }
        worst
    }

    async fn examine(&self, dependency: &Dependency) -> Finding {
        if let Dependency::Base(root, commit) = dependency
            && self.has_only_own_work_on(root, commit).await
        {
            return Finding { after_the_run: Freshness::Same, disturbed_at: 0 };
        }
        let changes = self.lens.changes_after(dependency, *self.lifetime.start()).await;
        let is_foreign = |(path, time): &(PathBuf, u64)| !self.is_own(path, *time);
        let times: Option<Vec<_>> =
            changes.map(|all| all.into_iter().filter(is_foreign).map(|(_, time)| time).collect());
        let ended = self.lifetime.end();
        let by_time = Freshness::of(times.as_ref().map(|times| times.iter().all(|time| time <= ended)));
        let after_the_run = match self.left.get(dependency) {
            None => by_time,
            Some(left) => match self.by_content(dependency, left).await {
                // A later run of the same line has been at work, and what it changed is not in `left`.
                Freshness::Changed if self.shifts.iter().any(|shift| shift.time.end() > ended) => by_time,
                by_content => by_content,
            },
        };
        Finding {
            after_the_run: after_the_run.max(self.awaited_files(dependency).await),
            disturbed_at: times.into_iter().flatten().filter(|time| time <= ended).max().unwrap_or(0),
        }
    }

    fn is_own(&self, path: &Path, time: u64) -> bool {
        self.shifts.iter().any(|shift| shift.explains(path, time))
    }

    async fn by_content(&self, dependency: &Dependency, left: &str) -> Freshness {
        match dependency {
            Dependency::Head(root) | Dependency::Base(root, _) if self.has_only_own_work_on(root, left).await => {
                Freshness::Same
            }
            _ => Freshness::of(self.lens.state(dependency).await.map(|now| now == left)),
        }
    }

    /// Whether HEAD is `commit`, or differs from it only in files that have the work of the run's worktrees.
    async fn has_only_own_work_on(&self, root: &Path, commit: &str) -> bool {
        let is_own = |files: Vec<PathBuf>| !files.is_empty() && files.iter().all(|it| self.arrived.contains(it));
        repository::head(root).await.is_some_and(|head| head == commit)
            || repository::committed_since(root, commit).await.is_some_and(is_own)
    }

    /// Each that the dependency covers must be as the run left it, or as applying the run's work did.
    async fn awaited_files(&self, dependency: &Dependency) -> Freshness {
        let is_of_git = matches!(dependency, Dependency::Head(_) | Dependency::Base(..) | Dependency::Refs(_));
        if is_of_git || self.lens.awaited.is_empty() {
            return Freshness::Same;
        }
        let (lens, path) = (self.lens.clone(), dependency.path().to_owned());
        let scope = blocking(move || real(&path)).await;
        let suspects: Vec<_> = bulk(move || {
            let suspects = lens.awaited_in(&scope).filter(|file| !lens.awaited[*file].contains(&content(file)));
            suspects.map(|file| (file.clone(), last_change(file))).collect()
        })
        .await;
        let is_explained = |(file, time): &(PathBuf, u64)| time <= self.lifetime.end() || self.is_own(file, *time);
        Freshness::of(Some(suspects.iter().all(is_explained)))
    }
}

/// Of the file, or else of the folder that it is missing from. Blocks.
fn last_change(file: &Path) -> u64 {
    let found = file.ancestors().find_map(|path| path.symlink_metadata().ok());
    found.and_then(|found| changed_at(&found).ok()).map_or(u64::MAX, millis)
}
