//! The steps that a child in a worktree takes before and after its task, and what it and its parent are told.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Once;

use tokio_util::sync::CancellationToken;

use super::plan::Plan;
use super::situation::Situation;
use crate::error::Result;
use crate::runs::Handle;
use crate::store::blocking;
use crate::store::sessions::Session;
use crate::text::one_line;
use crate::tree::Process;
use crate::worktree::{self, Child, Environment, Isolation, Left, Recipe, Stay, Work, Worktree, listed};

const NAME_BYTES: usize = 40;
const SHORT_COMMIT: usize = 12;

/// A child that is in its worktree.
pub struct Isolated {
    worktree: Worktree,
    stay: Stay,
    environment: Environment,
    /// Whether its parent works in the same worktree, and so answers for all that is done there.
    is_nested: bool,
}

#[derive(Default)]
pub struct Concluded {
    /// `None` unless the work is this child's.
    pub work: Option<Work>,
    /// Whole lines for the receipt.
    pub notes: Vec<String>,
}

impl Isolated {
    /// Makes the worktree unless it is there. A failure, or `cancel`, leaves nothing behind.
    pub async fn enter(
        situation: &Situation,
        plan: &Plan,
        worktree: &Worktree,
        run: &Handle,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        clear_away_once(situation, worktree);
        let (agent_dir, setup) = (&situation.host.agent_dir, situation.config.worktree_setup.as_deref());
        let child = Child { name: one_line(run.name(), NAME_BYTES), session: plan.session.path().to_owned() };
        let can_write = plan.tools.can_write() || plan.gate.is_some();
        let recipe = Recipe { worktree, cwd: &plan.cwd, agent_dir, setup };
        let stay = worktree::enter(&recipe, child, can_write, cancel).await?;

        let (parent_cwd, path) = (situation.parent.cwd.clone(), worktree.path.clone());
        let is_inside = move || {
            dunce::canonicalize(path)
                .is_ok_and(|top| dunce::canonicalize(parent_cwd).is_ok_and(|it| it.starts_with(top)))
        };
        let is_nested = situation.parent.depth() > 0 && blocking(is_inside).await;
        // A nested child inherits all of it.
        let environment = match can_write && !is_nested {
            true => Environment::of(worktree, &stay.record, &situation.parent.env, cancel).await,
            false => Ok(Environment::default()),
        };
        match environment {
            Ok(environment) => Ok(Self { worktree: worktree.clone(), stay, environment, is_nested }),
            Err(error) => stay.leave(Vec::new(), cancel).await.and(Err(error)),
        }
    }

    /// Those of the child's commands that differ from the parent's.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.environment.variables
    }

    /// The commit of the files that the worktree began with.
    pub fn start(&self) -> &str {
        self.stay.record.start()
    }

    /// For the child's system prompt: where it works, and what is missing there.
    pub fn briefing(&self) -> String {
        let (worktree, record) = (&self.worktree, &self.stay.record);
        let origin = match worktree.isolation {
            Isolation::Worktree => "It was made from the last commit, without any uncommitted changes.",
            Isolation::Snapshot => "It was made from the files as they were, uncommitted changes included.",
        };
        let whose = match record.owner().filter(|owner| owner.session != self.stay.child.session) {
            Some(owner) => format!("the git worktree in which the agent \"{}\" worked, made from", owner.name),
            None => "your own git worktree of".to_owned(),
        };
        let mut briefing = format!(
            "You work in {}, {whose} {}, on the branch {}. {origin} Change files only in your worktree: \
             where the task names a path in the original, use the same path in yours. You need not commit.",
            worktree.path.display(),
            worktree.repository.display(),
            record.branch(),
        );
        if !record.missing().is_empty() {
            briefing +=
                &format!(" These ignored files and submodules are missing from it: {}.", listed(record.missing()));
        }
        if self.afresh_from().is_some() {
            briefing += " The worktree that you knew was removed, and this one has been made again from the project as it \
                is now. Files may differ from what you saw earlier, and no change of yours is in them unless the user \
                took it. Read them again.";
        }
        if cfg!(windows) {
            briefing += " Do not use git stash: all worktrees share it.";
        }
        briefing
    }

    fn afresh_from(&self) -> Option<&str> {
        self.stay.made.as_ref()?.afresh_from.as_deref()
    }

    /// Removes the worktree if it is untouched and unused, and otherwise says how to take the work of the run `id`.
    /// `passed_gate` is the command of a gate that it passed.
    pub async fn conclude(
        self,
        id: &str,
        left_running: Vec<Process>,
        passed_gate: Option<&str>,
        cancel: &CancellationToken,
    ) -> Concluded {
        let about_making = self.making_notes();
        let about_gate = passed_gate.and_then(|command| self.gate_note(command));
        let session = self.stay.child.session.clone();
        let mut concluded = match self.stay.leave(left_running, cancel).await {
            _ if self.is_nested => Concluded::default(),
            Ok(left) => describe(left, &session, id),
            Err(_) if cancel.is_cancelled() => uninspected(&self.worktree, id, "not inspected").await,
            Err(error) => uninspected(&self.worktree, id, &format!("could not be inspected: {error}")).await,
        };
        concluded.notes.extend(about_making.into_iter().chain(about_gate));
        concluded
    }

    fn making_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(commit) = self.afresh_from() {
            let commit: String = commit.chars().take(SHORT_COMMIT).collect();
            notes.push(format!("[Worktree: made again from the project as it is now, at {commit}]"));
        }
        if let Some(made) = self.stay.made.as_ref().filter(|made| !made.left_out.is_empty()) {
            let names = listed(&made.left_out);
            notes.push(match self.worktree.isolation {
                Isolation::Worktree => {
                    format!(
                        "[Worktree: made without the uncommitted changes to {names}; isolation \"snapshot\" has them]"
                    )
                }
                Isolation::Snapshot => format!("[Worktree: made without these untracked repositories: {names}]"),
            });
        }
        notes
    }

    fn gate_note(&self, command: &str) -> Option<String> {
        let mut leaks = self.environment.leaks.clone();
        let elsewhere = command.replace(&*self.worktree.path.to_string_lossy(), "");
        let names_checkout = elsewhere.contains(&*self.worktree.repository.to_string_lossy());
        leaks.extend(names_checkout.then(|| "a path in the command".to_owned()));
        (!leaks.is_empty()).then(|| {
            format!(
                "[Worktree: the gate may have tested the checkout's code, since these lead there: {}]",
                listed(&leaks)
            )
        })
    }
}

/// A host that was killed may have left a worktree half made.
fn clear_away_once(situation: &Situation, worktree: &Worktree) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(situation.host.tasks.spawn(worktree::finish_abandoned(worktree.home().to_owned()))));
}

fn describe(Left { work, record, shared_changes, users }: Left, session: &Path, id: &str) -> Concluded {
    if !work.removed && !record.is_work_of(session) {
        let whose = record.whose().unwrap_or_default();
        return Concluded {
            work: None,
            notes: vec![format!("[Worktree: that of {whose}; this child changed nothing in it]")],
        };
    }
    let mut notes = vec![match &users[..] {
        [] => note(&work, "", id),
        users => format!("[Worktree: untouched, and kept at {} while {} uses it]", work.path.display(), listed(users)),
    }];
    if !shared_changes.is_empty() {
        let names = listed(&shared_changes);
        notes.push(format!("[Worktree: changed for the whole repository while this child worked: {names}]"));
    }
    Concluded { work: Some(work), notes }
}

async fn uninspected(worktree: &Worktree, id: &str, why: &str) -> Concluded {
    let work = Work::uninspected(worktree).await;
    Concluded { notes: vec![note(&work, &format!("; kept, and {why}"), id)], work: Some(work) }
}

fn note(work: &Work, trouble: &str, id: &str) -> String {
    let advice = match work.size {
        _ if work.removed => String::new(),
        Some(size) if size.files == 0 => {
            format!("; nothing to apply; subagent_control discard with id {id} removes it")
        }
        _ => format!("; take it with subagent_control apply (or diff, discard), id {id}"),
    };
    format!("[Worktree: {work}{trouble}{advice}]")
}

/// Describes the work of a child whose host died, if it has any. Nothing is removed.
pub async fn after_crash(session: &Path) -> Option<String> {
    let (own, id) = (Session::at(session), session.to_string_lossy());
    let worktree = blocking(move || {
        let worktree = own.metadata().ok()?.worktree::<Worktree>().ok()??;
        let record = worktree::WorktreeRecord::read(&worktree.path).ok().flatten();
        (worktree.path.is_dir() && record.is_none_or(|record| record.is_work_of(own.path()))).then_some(worktree)
    })
    .await?;
    match Work::inspect(&worktree, &CancellationToken::new()).await {
        Ok(work) => Some(note(&work, "", &id)),
        Err(error) => uninspected(&worktree, &id, &format!("could not be inspected: {error}")).await.notes.pop(),
    }
}
