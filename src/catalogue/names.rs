//! What a name means: a session's path, an id, a label, `<workflow id>/<label or number>`, or the child of a worktree.
//!
//! A child's id is the name of its session's folder. Its first run has that id too, and a later one adds a suffix.
//! So any run id that a receipt has shown leads to the session, long after the run.

use std::collections::HashSet;
use std::env;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Catalogue;
use crate::error::{Result, refusal, refuse};
use crate::runs::{Detail, Handle, RunRecord};
use crate::store::sessions::{self, Session};
use crate::store::{AgentDir, Metadata, expand_home, new_id, open_file};
use crate::text::{Label, one_line, some_of};
use crate::worktree::Worktree;

const NAME_IN_AN_ERROR: usize = 100;
const CANDIDATES_IN_AN_ERROR: usize = 10;
const WORKFLOW_PREFIX: &str = "wf_";
/// Between a child's id and the suffix of a later run.
const LATER_RUN: char = '-';
const ID_BYTES: usize = 12;
const HEADER_BYTES: u64 = 8192;

/// Whose labels count.
pub enum Scope {
    Session(String),
    /// Those of any child that works in this folder, or else of any child at all.
    Folder(PathBuf),
}

impl Scope {
    /// Pi tells its shell commands which session they belong to.
    pub fn command_line() -> Self {
        match env::var("PI_SESSION_ID") {
            Ok(id) if !id.is_empty() => Self::Session(id),
            _ => Self::Folder(env::current_dir().unwrap_or_default()),
        }
    }
}

/// A run that a registry or a ledger knows. Hosts of different versions send it to each other.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownRun {
    pub id: String,
    pub label: Option<Label>,
    pub session: Option<PathBuf>,
}

impl From<&Handle> for KnownRun {
    fn from(run: &Handle) -> Self {
        Self { id: run.id().to_owned(), label: run.label().cloned(), session: run.session() }
    }
}

/// At least one of the two is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its latest known run.
    pub run: Option<String>,
    pub session: Option<PathBuf>,
}

impl Target {
    pub fn into_session(self) -> Result<PathBuf> {
        match (self.session, self.run.unwrap_or_default()) {
            (Some(session), _) => Ok(session),
            (None, id) if id.starts_with(WORKFLOW_PREFIX) && !id.contains('/') => {
                refuse!(Invalid, "{id} is a workflow. Name one of its children, as {id}/<label or number>.")
            }
            (None, id) => refuse!(NotFound, "{id} has no session, since it has not had its task."),
        }
    }

    /// The shortest name that means this alone.
    fn id(&self) -> String {
        let path = || self.session.as_deref().map(|path| child_id(path).map_or(path.display().to_string(), Into::into));
        self.run.clone().or_else(path).unwrap_or_default()
    }
}

pub fn is_path(name: &str) -> bool {
    name.ends_with(".jsonl") || name.starts_with('~') || Path::new(name).is_absolute()
}

fn child_id(session: &Path) -> Option<&str> {
    let name = session.parent()?.file_name()?.to_str()?;
    (name.len() == ID_BYTES && name.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
}

pub fn id_of_first_run(session: &Path) -> String {
    child_id(session).map_or_else(new_id, str::to_owned)
}

pub fn id_of_later_run(session: &Path) -> String {
    child_id(session).map_or_else(new_id, |id| format!("{id}{LATER_RUN}{}", &new_id()[..6]))
}

fn child_id_of_run(run_id: &str) -> &str {
    run_id.split(LATER_RUN).next().unwrap_or(run_id)
}

impl Catalogue {
    /// The newest child with this label that works in `folder`, if there are several. A job that runs again reuses its labels.
    pub fn newest_of_several(&self, folder: &Path, label: &str) -> Option<PathBuf> {
        let label = Some(Label::from(label.to_owned()));
        let is_meant = |path: &PathBuf| {
            Session::at(path).metadata().is_ok_and(|it| it.label == label && checkout_of(&it) == folder)
        };
        let mut found = sessions::all(&self.agent_dir).into_iter().map(|found| found.path).filter(is_meant);
        found.next().filter(|_| found.next().is_some())
    }

    /// `others` are runs that a ledger or another host knows, the latest first.
    pub fn resolve(&self, scope: &Scope, others: Vec<KnownRun>, name: &str) -> Result<Target> {
        let known: Vec<_> = self.running.iter().map(KnownRun::from).chain(others).collect();
        let name = name.trim();
        let shown = one_line(name, NAME_IN_AN_ERROR);
        let of_its_owner = || Worktree::named(&self.agent_dir, name, Path::new("")).map(|(_, owner)| owner.session);
        let mut found = if is_path(name) {
            let session = if name.ends_with(".jsonl") { None } else { of_its_owner() };
            vec![of_session(&known, session.map_or_else(|| expand_home(Path::new(name)), Ok)?)]
        } else if let Some(run) = known.iter().find(|run| run.id == name) {
            vec![of_run(&known, run)]
        } else if name.starts_with(WORKFLOW_PREFIX)
            && let Some((run_id, child)) = name.split_once('/')
        {
            of_workflow_children(&known, &self.workflow(run_id, Detail::WithCalls)?, child)
        } else {
            by_id_or_label(&self.agent_dir, scope, &known, name)
        };
        if found.len() > 1 {
            let candidates = some_of(found.iter().map(Target::id), CANDIDATES_IN_AN_ERROR);
            refuse!(
                Invalid,
                "\"{shown}\" could mean {} children, newest first: {candidates}. Give one of these ids.",
                found.len()
            );
        }
        found.pop().or_else(|| Some(of_session(&known, of_its_owner()?))).ok_or_else(|| {
            refusal!(
                NotFound,
                "There is no run or child called \"{shown}\". Give a label, an id or the `session` path of a receipt."
            )
        })
    }
}

/// A run that is still queued has no session in the registry, but may have one in the ledger.
fn of_run(known: &[KnownRun], run: &KnownRun) -> Target {
    let session = known.iter().filter(|other| other.id == run.id).find_map(|other| other.session.clone());
    Target { run: Some(run.id.clone()), session }
}

fn of_session(known: &[KnownRun], session: PathBuf) -> Target {
    let is_its_run = |run: &&KnownRun| {
        run.session.as_ref() == Some(&session) || child_id(&session) == Some(child_id_of_run(&run.id))
    };
    Target { run: known.iter().find(is_its_run).map(|run| run.id.clone()), session: Some(session) }
}

/// The record on disk lags behind a run that another host carries out, so the children that it knows count too.
fn of_workflow_children(known: &[KnownRun], workflow: &RunRecord, child: &str) -> Vec<Target> {
    let of_call =
        |call: &RunRecord| KnownRun { id: call.id.clone(), label: call.label.clone(), session: call.path.clone() };
    let live = known.iter().filter(|run| run.id.split_once('/').is_some_and(|(of, _)| of == workflow.id));
    let children: Vec<_> = live.cloned().chain(workflow.calls().iter().rev().map(of_call)).collect();

    let (id, label) = (format!("{}/{child}", workflow.id), Some(Label::from(child.to_owned())));
    if let Some(run) = children.iter().find(|run| run.id == id) {
        return vec![of_run(&children, run)];
    }
    let mut ids = HashSet::new();
    let labelled = children.iter().filter(|run| run.label == label && ids.insert(&run.id));
    labelled.map(|run| of_run(&children, run)).collect()
}

fn by_id_or_label(agent_dir: &AgentDir, scope: &Scope, known: &[KnownRun], name: &str) -> Vec<Target> {
    let stored: Vec<PathBuf> = sessions::all(agent_dir).into_iter().map(|found| found.path).collect();
    let is_pi_id = uuid::Uuid::try_parse(name).is_ok();
    let has_id = |path: &&PathBuf| {
        path.parent().is_some_and(|folder| folder.ends_with(name))
            || child_id(path) == Some(child_id_of_run(name))
            || is_pi_id && pi_id(path).is_some_and(|id| id == name)
    };
    if let Some(path) = stored.iter().find(has_id) {
        return vec![of_session(known, path.clone())];
    }

    let label = Label::from(name.to_owned());
    let runs = known.iter().filter(|run| run.label.as_ref() == Some(&label) && !run.id.contains('/'));
    let of_runs = runs.map(|run| match of_run(known, run) {
        Target { session: Some(session), .. } => of_session(known, session),
        queued => queued,
    });
    let mut found = Vec::new();
    for target in of_runs.chain(labelled(stored, scope, &label).into_iter().map(|path| of_session(known, path))) {
        match found.iter_mut().find(|other: &&mut Target| other.id() == target.id()) {
            Some(other) => other.session = other.session.take().or(target.session),
            None => found.push(target),
        }
    }
    if found.is_empty() && name.starts_with(WORKFLOW_PREFIX) {
        found.push(Target { run: Some(one_line(name, NAME_IN_AN_ERROR)), session: None });
    }
    found
}

fn labelled(stored: Vec<PathBuf>, scope: &Scope, label: &Label) -> Vec<PathBuf> {
    let described = stored.into_iter().filter_map(|path| Some((Session::at(&path).metadata().ok()?, path)));
    let (in_scope, others): (Vec<_>, Vec<_>) =
        described.filter(|(child, _)| child.label.as_ref() == Some(label)).partition(|(child, _)| match scope {
            Scope::Session(id) => child.parent_session.as_ref() == Some(id),
            Scope::Folder(here) => checkout_of(child).starts_with(here),
        });
    let found = if in_scope.is_empty() && matches!(scope, Scope::Folder(_)) { others } else { in_scope };
    found.into_iter().map(|(_, path)| path).collect()
}

fn checkout_of(child: &Metadata) -> PathBuf {
    child.worktree::<Worktree>().ok().flatten().map_or_else(|| child.cwd.clone(), |tree| tree.repository)
}

/// The id that Pi itself gave a session, in its first line.
fn pi_id(session: &Path) -> Option<String> {
    let mut header = String::new();
    BufReader::new(open_file(session).ok()?.take(HEADER_BYTES)).read_line(&mut header).ok()?;
    serde_json::from_str::<serde_json::Value>(&header).ok()?["id"].as_str().map(str::to_owned)
}
