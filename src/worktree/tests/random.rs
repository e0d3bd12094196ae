//! Random edits and git commands on both sides, with real git.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const FILES: [&str; 7] = ["a", "b", "src/c", "feature", "new", "deep/er/file", "x.log"];
const HISTORY: &str =
    "git branch old; git checkout -qb other; seq 5 > new; git rm -q b; git add .; git commit -qm other
    git checkout -q main; seq 30 > feature; sed -i 3s/3/three/ a; git add .; git commit -qm feature";
const COMMANDS: [&str; 14] = [
    "git add -A; git commit -qm work",
    "git commit -qa --amend -m again",
    "git checkout -q --detach old",
    "git checkout -q --detach other",
    "git checkout -q -",
    "git reset -q --hard old",
    "git reset -q --hard main",
    "git reset -q --soft old",
    "git reset -q HEAD~",
    "git reset -q --soft main",
    "git rebase -q other || git rebase --abort",
    "git merge -q --no-edit other || git merge --abort",
    "git rm -q --cached FILE",
    "git rm -q --cached FILE; echo FILE >> \"$(git rev-parse --git-path info/exclude)\"",
];
const EDITS: [&str; 5] = ["echo WORD >> FILE", "sed -i '1i WORD' FILE", "echo WORD > FILE", "rm FILE", "chmod +x FILE"];

/// Returns the files that it wrote. A step that git refuses is simply not taken.
fn act(random: &mut Rng, folder: &Path, steps: usize) -> BTreeSet<&'static str> {
    let (mut script, mut written) = (String::from("set +e; exec >/dev/null 2>&1\n"), BTreeSet::new());
    for _ in 0..steps {
        let (file, is_edit) = (random.choice(FILES).unwrap(), random.bool());
        let step = if is_edit { random.choice(EDITS) } else { random.choice(COMMANDS) }.unwrap();
        written.extend(is_edit.then_some(file));
        script += &format!(
            "mkdir -p src deep/er; {}\n",
            step.replace("FILE", file).replace("WORD", &random.u32(..).to_string())
        );
    }
    println!("in {}:\n{script}", folder.display());
    sh(folder, &(script + "true"));
    written
}

fn contents(project: &Project) -> BTreeMap<&'static str, Option<(Vec<u8>, std::fs::Permissions)>> {
    let read = |path: PathBuf| Some((std::fs::read(&path).ok()?, path.metadata().ok()?.permissions()));
    FILES.into_iter().map(|file| (file, read(project.top.join(file)))).collect()
}

/// `WORKTREE_SEEDS` runs more than the few that keep this quick.
#[tokio::test]
async fn a_path_that_the_child_never_wrote_is_unchanged_and_undo_gives_back_every_byte() {
    let seeds = std::env::var("WORKTREE_SEEDS").map_or(12, |count| count.parse().unwrap());
    let mut changed = 0;
    for seed in 0..seeds {
        let (mut random, project) = (Rng::with_seed(seed), Project::new(HISTORY));
        act(&mut random, &project.top, 1);
        let worktree = project.child(random.choice([Isolation::Worktree, Isolation::Snapshot]).unwrap(), "").await;
        let written = act(&mut random, &worktree.path, 6);
        act(&mut random, &project.top, 2);

        let before = contents(&project);
        let outcome = apply(&worktree, &never()).await;
        let after = contents(&project);
        for file in FILES.iter().filter(|file| outcome.is_err() || !written.contains(*file)) {
            assert_eq!(after[file], before[file], "seed {seed}: {file}: {outcome:?}");
        }
        assert!(
            outcome.as_ref().map_or_else(|error| error.to_string().starts_with("Nothing was applied"), |_| true),
            "seed {seed}: {outcome:?}"
        );
        if after != before {
            changed += 1;
            undo(&worktree, &never()).await.unwrap();
            assert_eq!(contents(&project), before, "seed {seed}");
        }
    }
    assert!(changed > seeds / 4, "only {changed} applies changed a file");
}
