//! Whether a child changed the check that it is judged by.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::store::open_file;

const MAX_WORDS: usize = 64;
/// A larger file is compared by its start and its length.
const COMPARED_BYTES: u64 = 8 << 20;
/// Programs that take what to run from a file.
const RUNNERS: [(&[&str], &[&str]); 3] = [
    (&["npm", "pnpm", "yarn", "bun"], &["package.json"]),
    (&["make"], &["Makefile", "makefile", "GNUmakefile"]),
    (&["just"], &["justfile"]),
];

/// The files that a gate's command names, as they were before the child had its task.
#[derive(Clone)]
pub struct GateFiles {
    /// Has no link in it.
    cwd: PathBuf,
    before: BTreeMap<PathBuf, Option<Vec<u8>>>,
}

impl GateFiles {
    /// Every word may be a path, so no shell's rules need be known. Blocks.
    pub fn named_by(command: &str, cwd: &Path) -> Self {
        let bare = command.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=,:".contains(c));
        let quoted = ['"', '\''].into_iter().flat_map(|quote| command.split(quote).skip(1).step_by(2));
        let mut words: Vec<_> = bare.chain(quoted).filter(|word| !word.is_empty()).take(MAX_WORDS).collect();
        let read = RUNNERS.iter().filter(|(programs, _)| programs.iter().any(|program| words.contains(program)));
        words.extend(read.flat_map(|(_, files)| files.iter()).collect::<Vec<_>>());
        // As after `cd`.
        let folders = words.iter().map(|word| cwd.join(word)).filter(|path| path.is_dir()).chain([cwd.to_owned()]);
        let paths = folders
            .flat_map(|folder| words.iter().map(move |word| folder.join(word).components().collect::<PathBuf>()));
        Self { cwd: cwd.to_owned(), before: paths.map(|path| (path.clone(), contents(&path))).collect() }
    }

    /// `written` are the files of the child's writes and edits, which may lie in a named folder or match a pattern. Blocks.
    pub fn changed(&self, written: &BTreeSet<PathBuf>) -> BTreeSet<String> {
        let differing = self.before.iter().filter(|(path, before)| contents(path) != **before).map(|(path, _)| path);
        let covers = |named: &PathBuf, file: &Path| {
            let is_in_folder = file.parent().is_some_and(|it| it.starts_with(named)) && !self.cwd.starts_with(named);
            is_in_folder || file != named && WildMatch::new(&named.to_string_lossy()).matches(&file.to_string_lossy())
        };
        let covered = written.iter().filter(|file| self.before.keys().any(|named| covers(named, file)));
        // As paths first, since Windows has two spellings of each.
        let changed: BTreeSet<_> = differing.chain(covered).collect();
        changed.into_iter().map(|path| path.strip_prefix(&self.cwd).unwrap_or(path).display().to_string()).collect()
    }
}

fn contents(path: &Path) -> Option<Vec<u8>> {
    let length = path.metadata().ok().filter(|it| it.is_file())?.len();
    let mut digest = Sha256::new_with_prefix(length.to_le_bytes());
    io::copy(&mut io::Read::take(open_file(path).ok()?, COMPARED_BYTES), &mut digest).ok()?;
    Some(digest.finalize().to_vec())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_change_counts_however_the_command_names_the_file() {
        for (command, file, is_named) in [
            ("./check.sh", "check.sh", true),
            ("sh 'my check.sh' --fast", "my check.sh", true),
            ("cd sub && sh check.sh", "sub/check.sh", true),
            ("lint --config=rules.json .", "rules.json", true),
            ("pytest sub/test_a.py::one", "sub/test_a.py", true),
            ("pytest sub", "sub/test_a.py", true),
            ("node --test *.test.js", "a.test.js", true),
            ("npm test", "package.json", true),
            ("sh check.sh", "a.js", false),
            ("tsc -p .", "sub/a.ts", false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(file);
            fs::create_dir(folder.path().join("sub")).unwrap();
            fs::write(&path, "exit 1").unwrap();
            let named = GateFiles::named_by(command, folder.path());
            assert!(named.changed(&BTreeSet::new()).is_empty(), "{command}");
            fs::write(&path, "exit 0").unwrap();
            let changed = named.changed(&[path].into());
            assert_eq!(changed.iter().map(Path::new).eq([Path::new(file)]), is_named, "{command}: {changed:?}");
        }
    }
}
