//! Several children and processes in one worktree.

use super::*;
use crate::tree::Process;

async fn not_discarded(worktree: &Worktree) -> String {
    discard(worktree, &never()).await.unwrap_err().to_string()
}

#[tokio::test]
async fn the_last_to_leave_removes_an_untouched_worktree() {
    let project = Project::new("");
    let worktree = project.plan(Isolation::Worktree).await;
    let (owner, fork) = (project.make(&worktree).await.unwrap(), project.enter(&worktree, "fork", true).await.unwrap());
    assert_eq!(leave(owner).await.users, ["fork"]);
    assert_has(&not_discarded(&worktree).await, &["in use by fork"]);
    assert_has(&not_applied(&worktree).await, &["fork is still at work"]);
    assert_has(&clean(&project.agent_dir, &never()).await.unwrap(), &["in use by fork", "0 discarded"]);
    assert!(leave(fork).await.work.removed);
    assert_eq!(sh(worktree.home(), "ls"), "lock");
}

#[tokio::test]
async fn the_work_is_that_of_the_children_that_changed_it() {
    let project = Project::new("");
    let worktree = project.child(Isolation::Worktree, "echo work > b").await;
    let reader = project.enter(&worktree, "reader", false).await.unwrap();
    applied(&worktree).await;
    leave(reader).await;
    for (name, script) in [("looker", "git status; git diff"), ("fixer", "echo fixed > b")] {
        let stay = project.enter(&worktree, name, true).await.unwrap();
        sh(&worktree.path, script);
        assert_eq!(leave(stay).await.record.is_work_of(name.as_ref()), name == "fixer");
    }
    assert_has(&discard(&worktree, &never()).await.unwrap(), &["the worktree of writer, fixer"]);
}

#[tokio::test]
async fn a_process_keeps_a_worktree_until_it_ends() {
    let project = Project::new("");
    for is_inside in [true, false] {
        let worktree = project.plan(Isolation::Worktree).await;
        let stay = project.make(&worktree).await.unwrap();
        let folder = if is_inside { &worktree.path } else { &project.top };
        let mut sleeper = Command::new("sleep").arg("60").current_dir(folder).spawn().unwrap();
        let left_running = (!is_inside).then(|| Process { pid: sleeper.id(), name: "sleep".to_owned() });
        assert!(!stay.leave(Vec::from_iter(left_running), &never()).await.unwrap().work.removed);
        assert_has(&not_discarded(&worktree).await, &[&format!("process {} (sleep)", sleeper.id())]);
        sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
        assert_has(&clean(&project.agent_dir, &never()).await.unwrap(), &["empty", "1 discarded"]);
    }
}

#[tokio::test]
async fn a_worktree_stays_while_one_that_was_made_from_it_does() {
    let project = Project::new("");
    let outer = project.child(Isolation::Worktree, "").await;
    let (inner, _) = plan_worktree(&outer.path, &project.agent_dir, None, Isolation::Worktree).await.unwrap();
    project.enter(&inner, "inner", true).await.unwrap();
    sh(&inner.path, "touch new");
    assert!(!project.finish(&outer).await.removed);
    applied(&inner).await;
    discard(&inner, &never()).await.unwrap();
    assert_eq!(project.finish(&outer).await.changed, ["new"]);
}

#[tokio::test]
async fn clean_discards_only_those_with_nothing_left_unapplied() {
    let project = Project::new("");
    let mut kept = Vec::new();
    let scenes = [
        ("touch one", "", false),
        ("touch two", "touch later", true),
        ("touch three x.log", "", true),
        ("", "", false),
    ];
    for (first, after_apply, is_kept) in scenes {
        let worktree = project.child(Isolation::Worktree, first).await;
        applied(&worktree).await;
        sh(&worktree.path, after_apply);
        kept.push((worktree, is_kept));
    }
    assert_eq!(project.states().await, ["empty", "unapplied", "unapplied", "applied"]);
    assert_has(&clean(&project.agent_dir, &never()).await.unwrap(), &["2 discarded. 2 with unapplied work"]);
    for (worktree, is_kept) in kept {
        assert_eq!(worktree.path.exists(), is_kept);
    }
}

#[tokio::test]
async fn a_worktree_is_found_by_its_id_its_branch_or_a_path() {
    let project = Project::new("");
    let worktree = project.child(Isolation::Worktree, "").await;
    let find =
        |name: &str, cwd| Worktree::named(&project.agent_dir, name, cwd).map(|(found, owner)| (found.path, owner.name));
    for name in [&worktree.id(), &worktree.branch, worktree.path.join("src").to_str().unwrap(), "."] {
        assert_eq!(find(name, &worktree.path), Some((worktree.path.clone(), "writer".to_owned())), "{name}");
    }
    for name in ["writer", "wf_1/src", "src", "pi-subagent/other", project.top.to_str().unwrap()] {
        assert_eq!(find(name, &worktree.path), None, "{name}");
    }
}

#[tokio::test]
async fn a_worktree_that_is_made_again_starts_from_the_project_as_it_is() {
    for (isolation, change) in
        [(Isolation::Worktree, "echo new > b; git commit -qam new"), (Isolation::Snapshot, "echo new > b")]
    {
        let project = Project::new("");
        let worktree = project.child(isolation, "").await;
        assert!(project.finish(&worktree).await.removed);
        project.sh(change);
        let stay = project.make(&worktree).await.unwrap();
        assert!(stay.made.as_ref().unwrap().afresh_from.is_some());
        assert_eq!(sh(&worktree.path, "cat b; touch own"), "new");
        assert_eq!(leave(stay).await.work.changed, ["own"]);
    }
}
