//! What all worktrees of a repository share, so that a child which changes it has not kept to its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::files::{bulk, fields, name_of};
use super::identity::entries;
use super::stamp::stamp;
use crate::error::{FileContext, Result};

/// Within the git folder.
const RULE_FILES: [&str; 2] = ["info/exclude", "info/attributes"];
/// Git adds such settings with each new branch that has an upstream, and they touch no other branch.
const OF_A_BRANCH: &str = "config branch.";

/// Each setting's values and each file's stamp, under the name that a receipt gives it.
pub struct SharedSettings(BTreeMap<String, Vec<u8>>);

impl SharedSettings {
    pub async fn read(checkout: &Path, cancel: &CancellationToken) -> Result<Self> {
        let git = Git::at_top(checkout, cancel);
        let (settings, folder) = tokio::try_join!(
            git.run(&["config", "--local", "--includes", "--list", "-z"]),
            git.path(&["rev-parse", "--git-common-dir"]),
        )?;
        let mut shared = BTreeMap::<_, Vec<u8>>::new();
        // Each is a key, and on a line of its own the value.
        for setting in fields(&settings) {
            let key = String::from_utf8_lossy(setting.split(|byte| *byte == b'\n').next().unwrap_or_default());
            shared.entry(format!("config {key}")).or_default().extend(setting);
        }
        let cancel = cancel.clone();
        bulk(move || {
            for file in entries(&folder.join("hooks")).into_iter().chain(RULE_FILES.map(|name| folder.join(name))) {
                let name = name_of(file.strip_prefix(&folder).unwrap_or(&file));
                shared.insert(name, stamp(&file, &cancel).during("read", &file)?.into_bytes());
            }
            Ok(Self(shared))
        })
        .await
    }

    /// Names only: a value may be a secret.
    pub fn changes(&self, later: &Self) -> Vec<String> {
        let names: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let counts = |name: &&String| match (self.0.get(*name), later.0.get(*name)) {
            (None, _) | (_, None) if name.starts_with(OF_A_BRANCH) => false,
            (before, after) => before != after,
        };
        names.into_iter().filter(counts).cloned().collect()
    }
}
