//! Children that switch branch, reset, rebase, merge or stop tracking a file.

use super::*;

/// `release` lacks the user's `feature` and their change to `a`. `upstream` has a commit that they lack.
const BRANCHES: &str = "git branch release; git checkout -qb upstream; echo up > up; git rm -q src/c; git add .
    git commit -qm up; git checkout -q main; echo week > feature; sed -i 1s/1/one/ a; git add .; git commit -qm feature";
const FIX: &str = "sed -i 20s/20/fixed/ a; echo fix > fix";

#[tokio::test]
async fn only_the_childs_own_edits_come_home() {
    let ways = [
        "git checkout -qb x release; FIX",
        "git checkout -q --detach release; FIX; git add .; git commit -qm fix",
        "git reset -q --hard release; FIX; git add .; git commit -qm fix",
        "git reset -q --soft release; FIX",
        "git reset -q release; FIX; git add .; git commit -qm squashed",
        "FIX; git add .; git commit -q --amend -m more",
        "FIX; git add .; git commit -qm fix; git rebase -q --onto release HEAD~",
        "FIX; git add .; git commit -qm fix; git rebase -q upstream",
        "FIX; git add .; git commit -qm fix; git merge -q --no-edit upstream",
        "git pull -q --no-rebase --no-edit . upstream; FIX",
        "git checkout -q --detach release; git checkout -q -; FIX",
        "git commit -q --allow-empty -m one; FIX; git add .; git commit -qm two; git reset -q --soft HEAD~2",
        "git rm -q --cached feature; echo feature > .git-ignored; git config core.excludesFile .git-ignored; FIX
         git commit -qm untrack; git config --unset core.excludesFile; rm .git-ignored",
    ];
    for logs in ["true", "false"] {
        let project = Project::new(&format!("git config core.logAllRefUpdates {logs}; {BRANCHES}"));
        for way in ways.iter().take(if logs == "true" { ways.len() } else { 3 }) {
            let worktree = project.child(Isolation::Worktree, &way.replace("FIX", FIX)).await;
            assert_eq!(project.finish(&worktree).await.changed, ["a", "fix"], "{way}");
            applied(&worktree).await;
            let found = project.sh("git status --porcelain; sed -n '1p; $p' a; git checkout -q .; rm fix");
            assert_eq!(found, " M a\n?? fix\none\nfixed", "{way}");
        }
    }
}

#[tokio::test]
async fn what_only_a_new_base_changed_is_named() {
    let project = Project::new(BRANCHES);
    for (way, named) in
        [("git checkout -q upstream", "a, feature, src/c, up"), ("git switch -q --orphan x", "empty branch")]
    {
        let worktree = project.child(Isolation::Worktree, &format!("{way}; touch own")).await;
        assert_has(
            &applied(&worktree).await,
            &["(1 file): own.", "Not applied. The child moved to other commits", named],
        );
        assert_eq!(project.sh("git status --porcelain; rm own"), "?? own");
    }
}

#[tokio::test]
async fn edits_that_cannot_be_told_from_a_change_of_base_change_nothing() {
    let project = Project::new(BRANCHES);
    let before = project.state();
    let worktree =
        project.child(Isolation::Worktree, "git reset -q --hard release; git reset -q --soft main; touch own").await;
    assert_has(&not_applied(&worktree).await, &["cannot be told from that change of base: a, feature."]);
    let worktree = project.child(Isolation::Worktree, "git checkout -q release; sed -i 1s/1/uno/ a").await;
    assert_has(&not_applied(&worktree).await, &["conflicts with the checkout in: a.", "on another commit"]);
    assert_eq!(project.state(), before);
}

#[tokio::test]
async fn a_rebase_between_two_applies_takes_nothing_back() {
    let project = Project::new(BRANCHES);
    let worktree = project.child(Isolation::Worktree, &format!("{FIX}; git add .; git commit -qm fix")).await;
    applied(&worktree).await;
    sh(&worktree.path, "git rebase -q --onto release HEAD~; touch late");
    assert_has(&applied(&worktree).await, &["(1 file): late."]);
    assert_eq!(project.sh("sed -n '1p; $p' a; cat feature"), "one\nfixed\nweek");
}

#[tokio::test]
async fn a_file_is_neither_deleted_nor_new_for_what_git_ignores() {
    let mut project = Project::new("echo KEY > local.env");
    project.setup = Some("touch set-up.log");
    let worktree =
        project.child(Isolation::Snapshot, "echo local.env > .gitignore; git rm -q --cached local.env").await;
    assert_has(&applied(&worktree).await, &["(1 file): .gitignore."]);
    assert_eq!(project.sh("cat local.env; test ! -e set-up.log"), "KEY");
}
