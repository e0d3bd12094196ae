//! All that is particular to the journals of releases that recorded no [`Basis`], and spelled keys another way.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::key::Key;
use super::repository::fingerprint;
use super::state::Lens;
use crate::store::AgentDir;
use crate::workflow::folder::{Awaited, Basis, Dependency, Digest, JournalLine, ReplayVerdict, WorkflowRecord};
use crate::workflow::options::{ChildOptions, IsolationOption};
use crate::worktree::is_untouched_since;

/// Gives each successful line that lacks a basis its whole repository, judged as its own release would.
pub async fn presume_bases(lines: &mut [JournalLine], record: &WorkflowRecord, agent_dir: &AgentDir) {
    let lacks_basis = |line: &JournalLine| line.basis.is_none() && line.stored.is_some();
    let seen = lines.iter().filter(|line| lacks_basis(line)).flat_map(|line| &line.repository);
    let last_seen: HashMap<_, _> =
        seen.chain(&record.repositories).map(|seen| (seen.root.clone(), seen.fingerprint.clone())).collect();
    let mut has_changed = HashMap::new();
    for (root, fingerprint) in last_seen {
        let is_same = is_as_left(&root, fingerprint, record, agent_dir).await;
        has_changed.insert(root, !is_same);
    }
    for line in lines.iter_mut().filter(|line| lacks_basis(line)) {
        let root = line.repository.as_ref().map(|repository| &repository.root);
        line.basis = Some(Basis {
            dependencies: root.into_iter().flat_map(|root| Dependency::repository(root)).collect(),
            is_partial: root.is_none(),
            is_stale: line.call.replay == Some(ReplayVerdict::ReplayedStale)
                || root.is_some_and(|root| has_changed[root]),
            is_presumed: true,
            ..Basis::default()
        });
    }
}

/// A run that took no fingerprint as it ended is judged by time.
async fn is_as_left(root: &Path, last_seen: Option<Digest>, record: &WorkflowRecord, agent_dir: &AgentDir) -> bool {
    let own = Lens::new(agent_dir, Awaited::new()).await.own_folder(root).map(Path::to_owned);
    let is_own = |path: &Path| own.as_ref().is_some_and(|own| path.starts_with(own));
    if last_seen.is_some() && last_seen == fingerprint(root, &is_own).await {
        return true;
    }
    let is_final = record.repositories.iter().any(|seen| seen.root == root && seen.fingerprint.is_some());
    let ended_at = UNIX_EPOCH + Duration::from_millis(record.ended_at.unwrap_or_default());
    !is_final && is_untouched_since(root, ended_at, own).await.unwrap_or(false)
}

/// A journal has only the digest of a key, so an old one can be matched only once the same call is made again.
#[derive(Default)]
pub struct OldKeys {
    /// By today's digest, for the calls that continue these.
    spelled: HashMap<Digest, Digest>,
}

impl OldKeys {
    /// The digest that those releases gave to `key`.
    pub fn of(&mut self, key: &Key) -> Digest {
        let ChildOptions { model, thinking, tools, cwd, agent, isolation, fork } = &key.setup;
        let isolate = match isolation {
            None | Some(IsolationOption::Worktree) => json!(isolation.is_some()),
            Some(other) => json!(other),
        };
        let mut setup = json!({
            "model": model, "thinking": thinking, "tools": tools, "cwd": cwd, "agent": agent, "isolate": isolate,
        });
        if let Some(fork) = fork {
            setup["fork"] = json!(fork);
        }
        let plain = Digest::of(&(key.prompt, setup, &key.agent, key.contract, &key.inputs));
        let after = key.after.map(|(session, before)| (session, self.spelled.get(before).unwrap_or(before)));
        let old = match (key.gate, after, key.forked_parent) {
            (None, None, None) => plain,
            more => Digest::of(&(plain, more)),
        };
        self.spelled.insert(Digest::of(key), old.clone());
        old
    }
}
