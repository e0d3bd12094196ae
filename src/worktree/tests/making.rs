use std::time::SystemTime;

use super::*;
use crate::worktree::lock::{Removal, WorktreeLock};

#[tokio::test]
async fn what_a_hook_the_setup_and_the_includes_made_is_not_work() {
    let mut project = Project::new(&format!("{SUBMODULE}\necho secret > env.log; echo env.log > .worktreeinclude"));
    project.hook("echo \"$1 $3 ${GIT_DIR-none}\" > hooked; echo more >> b; mkdir build; touch build/out");
    project.setup = Some("cat hooked env.log vendor/lib/code \"$PI_SUBAGENT_CHECKOUT/b\" > set-up");
    let looking = "git status; git diff; git log; git -C vendor/lib status; touch gone; rm gone";
    let worktree = project.child(Isolation::Worktree, looking).await;
    assert_has(&sh(&worktree.path, "cat set-up"), &[&format!("{} 1 none\nsecret\n1\n", "0".repeat(40)), "20\nb"]);
    assert!(project.finish(&worktree).await.removed);
    project.assert_nothing_is_left();

    let worktree = project.child(Isolation::Worktree, "echo new > new; echo mine > env.log").await;
    assert_eq!(project.finish(&worktree).await.changed, ["env.log", "new"]);
}

#[tokio::test]
async fn a_worktree_is_kept_for_any_trace_that_git_status_does_not_show() {
    let project = Project::new(&format!("{SUBMODULE}\ngit submodule -q deinit --all; git config core.fileMode false"));
    let traces: [(&str, &[&str]); 9] = [
        ("echo work > vendor/lib/fix.c", &["vendor/lib"]),
        ("git update-index --assume-unchanged b; echo x > b", &["b"]),
        ("git update-index --skip-worktree b; echo x > b", &["b"]),
        ("git init -q inner; echo x > inner/file", &["inner/"]),
        ("chmod +x b", &["b"]),
        ("mkdir empty", &[]),
        ("git commit -q --allow-empty -m lost; git reset -q --soft HEAD~", &[]),
        ("echo x > staged; git add staged; rm staged", &[]),
        ("git worktree lock .", &[]),
    ];
    for (script, changed) in traces {
        let worktree = project.child(Isolation::Worktree, script).await;
        let work = project.finish(&worktree).await;
        assert!(!work.removed && worktree.path.is_dir(), "{script}");
        assert_eq!(work.changed, changed, "{script}");
    }
}

#[tokio::test]
async fn a_worktree_that_cannot_be_read_is_kept() {
    let project = Project::new("");
    let worktree = project.child(Isolation::Worktree, "").await;
    let stay = project.make(&worktree).await.unwrap();
    sh(project.root.path(), "git init -q");
    sh(&worktree.path, "rm .git");
    assert!(stay.leave(Vec::new(), &never()).await.is_err());
    assert!(discard(&worktree, &never()).await.is_err());
    assert!(worktree.path.join("a").exists());
}

#[tokio::test]
async fn a_worktree_that_could_not_be_made_leaves_nothing() {
    let mut project = Project::new("");
    project.setup = Some("touch litter; seq 50000; echo no such package; exit 3");
    let error = project.make(&project.plan(Isolation::Snapshot).await).await.err().unwrap();
    assert_has(&error.to_string(), &["worktreeSetup", "no such package"]);
    project.hook("echo refused >&2; exit 2");
    let error = project.make(&project.plan(Isolation::Worktree).await).await.err().unwrap();
    assert_has(&error.to_string(), &["post-checkout", "refused"]);
    project.sh("echo 'a filter=broken' > .git/info/attributes; git config filter.broken.required true");
    assert!(project.make(&project.plan(Isolation::Worktree).await).await.is_err());
    project.assert_nothing_is_left();
}

#[tokio::test]
async fn a_worktree_that_a_dead_process_left_half_made_is_cleared_away() {
    let project = Project::new("");
    let finished = project.child(Isolation::Worktree, "").await;
    let worktree = project.child(Isolation::Worktree, "rm a").await;
    let lock = WorktreeLock::take(&worktree, &never()).await.unwrap();
    lock.begin(&Removal { worktree: worktree.clone(), branch_tip: Some(worktree.base.clone()) }).await.unwrap();
    finish_abandoned(worktree.home().to_owned()).await;
    assert!(worktree.path.exists(), "its owner still lives");
    drop(lock);
    finish_abandoned(worktree.home().to_owned()).await;
    assert!(project.finish(&finished).await.removed);
    project.assert_nothing_is_left();
}

#[tokio::test]
async fn no_branch_of_the_users_is_in_the_way() {
    let project = Project::new("git branch pi-subagent");
    let worktree = project.child(Isolation::Worktree, "").await;
    assert!(project.finish(&worktree).await.removed);
    project.assert_nothing_is_left();
    project.make(&worktree).await.unwrap();
    sh(&worktree.path, "touch new");
    assert_eq!(project.finish(&worktree).await.branch, sh(&worktree.path, "git branch --show-current"));
}

#[tokio::test]
async fn a_snapshot_has_the_files_as_they_are_and_changes_nothing_of_the_users() {
    let mut project = Project::new(&format!(
        "{SUBMODULE}
        echo staged > b; git add b; echo later >> b; rm a; echo new > 'ne w'; echo dirty > vendor/lib/code
        git update-index --assume-unchanged src/c; echo hidden > src/c; touch x.log; git init -q inner; mkdir agent; touch agent/auth.json"
    ));
    project.agent_dir = AgentDir::at(&project.top.join("agent")).unwrap();
    let users = || project.sh("cksum .git/index .git/modules/vendor/lib/index; git rev-parse HEAD; git stash list");
    let before = users();
    let worktree = project.plan(Isolation::Snapshot).await;
    let (made, record) = project.make(&worktree).await.map(|stay| (stay.made, stay.record)).unwrap();
    assert_eq!([made.unwrap().left_out, record.missing], [["inner/"], ["x.log"]]);
    assert_eq!(
        sh(&worktree.path, "cat b 'ne w' src/c vendor/lib/code; ls"),
        "staged\nlater\nnew\nhidden\ndirty\nb\nne w\nsrc\nvendor"
    );
    assert!(project.finish(&worktree).await.removed);
    assert_eq!(users(), before);

    let made = project.make(&project.plan(Isolation::Worktree).await).await.unwrap().made.unwrap();
    assert_eq!(made.left_out, ["a", "b", "vendor/lib", "inner/", "ne w"]);
}

#[tokio::test]
async fn only_ignored_files_that_the_list_names_are_copied_however_it_was_saved() {
    let project = Project::new(
        "mkdir -p build/deep; echo x > build/deep/tool; chmod +x build/deep/tool; ln -s deep build/link
        touch env.log other.log untracked; echo changed > b",
    );
    let list = "# local files\nbuild/\n*.log\n!other.log\nuntracked\nb\n";
    let windows = format!("\u{feff}{}", list.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [list.as_bytes().to_vec(), windows.into_bytes(), utf16] {
        std::fs::write(project.top.join(".worktreeinclude"), saved).unwrap();
        let worktree = project.plan(Isolation::Worktree).await;
        assert_eq!(project.make(&worktree).await.unwrap().record.missing, ["other.log"]);
        let found = sh(&worktree.path, "test -x build/link/tool; readlink build/link; cat b; ls");
        assert_eq!(found, "deep\nb\na\nb\nbuild\nenv.log\nsrc");
    }
}

#[tokio::test]
async fn a_repository_is_untouched_until_a_file_or_head_changes() {
    let project = Project::new(&format!("{SUBMODULE}\nmkdir -p out/deep build agent; touch out/deep/f out/g build/x"));
    let steps = [
        ("git status; echo x > build/x; touch agent/session", true),
        ("echo x > src/c; touch -t 200001010000 src/c", false),
        ("rm out/deep/f", false),
        ("echo x > vendor/lib/code", false),
        ("git commit -q --allow-empty -m moved", false),
    ];
    for (script, is_untouched) in steps {
        let time = SystemTime::now();
        // File times come from a clock that lags by up to one tick.
        let tick = project.root.path().join("tick");
        while std::fs::write(&tick, "x").and_then(|()| tick.metadata()?.modified()).unwrap() <= time {}
        project.sh(script);
        let answer = is_untouched_since(&project.top, time, Some(project.top.join("agent"))).await.unwrap();
        assert_eq!(answer, is_untouched, "{script}");
    }
}
