//! Taking an apply back, and going on after a process died in the middle of either.

use std::path::PathBuf;

use super::*;
use crate::worktree::users::User;

const WORK: &str = "echo 21 >> a; rm -r src; echo file > src; rm b; mkdir -p b/deep; touch b/deep/new empty/new
    ln -s a link; touch \"$(printf 'not utf-8 \\377')\"";

async fn project_with_work() -> (Project, Worktree) {
    let project = Project::new("mkdir empty; sed -i 1s/1/mine/ a; chmod 640 a b");
    let worktree = project.child(Isolation::Worktree, &format!("mkdir empty; {WORK}")).await;
    (project, worktree)
}

async fn undone(worktree: &Worktree) -> String {
    undo(worktree, &never()).await.unwrap_or_else(|error| error.to_string())
}

#[tokio::test]
async fn each_undo_takes_back_one_apply_and_the_work_is_unapplied_again() {
    let (project, worktree) = project_with_work().await;
    let before = project.state();
    applied(&worktree).await;
    let after_first = project.state();
    sh(&worktree.path, "echo 22 >> a");
    applied(&worktree).await;
    assert_has(&applied(&worktree).await, &["Nothing new"]);
    assert_eq!(project.states().await, ["applied"]);

    assert_has(&undone(&worktree).await, &["(1 file): a.", "unapplied again"]);
    assert_eq!((project.state(), project.states().await), (after_first, vec!["unapplied".to_owned()]));
    assert_has(&undone(&worktree).await, &["Removed: b/deep/new, empty/new, link"]);
    assert_eq!((project.state(), project.sh("find a b -perm 640")), (before, "a\nb".to_owned()));
    assert_has(&undone(&worktree).await, &["no apply"]);
    applied(&worktree).await;
    assert_eq!(project.sh("tail -n 2 a"), "21\n22");
}

#[tokio::test]
async fn an_undo_names_the_files_that_were_edited_since_and_changes_nothing() {
    for (edit, named) in [("echo more >> a", "a"), ("touch b/mine", "b"), ("echo x > empty/new", "empty/new")] {
        let (project, worktree) = project_with_work().await;
        applied(&worktree).await;
        project.sh(edit);
        let before = project.state();
        assert_has(&undone(&worktree).await, &["Nothing was undone", &format!("since the apply: {named}.")]);
        assert_eq!(project.state(), before);
    }
}

#[tokio::test]
async fn an_apply_can_be_undone_after_a_discard() {
    let (project, worktree) = project_with_work().await;
    let before = project.state();
    applied(&worktree).await;
    discard(&worktree, &never()).await.unwrap();
    assert!(!is_work_lost(&worktree.path));
    assert_has(&undone(&worktree).await, &["To get it back: git branch"]);
    assert_eq!((project.state(), is_work_lost(&worktree.path)), (before, true));
}

/// Leaves things as a process does that dies in `direction`, when it has written all but what `unwritten` puts back.
async fn cut_short(project: &Project, worktree: &Worktree, direction: &str, unwritten: &str) {
    applied(worktree).await;
    project.sh(unwritten);
    let marker = serde_json::json!({ "worktree": worktree, "direction": direction, "number": 1 });
    std::fs::write(worktree.home().join("applying"), marker.to_string()).unwrap();
}

#[tokio::test]
async fn the_next_command_finishes_what_a_dead_process_began() {
    const HALF: &str = "sed -i '$d' a; rm link; echo half > .pi-subagent-draft";
    let (project, worktree) = project_with_work().await;
    let before = project.state();
    cut_short(&project, &worktree, "undo", HALF).await;
    assert_has(&undone(&worktree).await, &["An undo", "now finished"]);
    assert_eq!(project.state(), before);

    cut_short(&project, &worktree, "apply", HALF).await;
    assert_has(&list(&project.agent_dir, &never()).await.unwrap().0.unwrap(), &["An apply", "now finished"]);
    assert_eq!(project.sh("tail -n 1 link; test ! -e .pi-subagent-draft"), "21");
    undone(&worktree).await;

    cut_short(&project, &worktree, "apply", "sed -i '$d; 2s/2/later/' a").await;
    assert_has(&applied(&worktree).await, &["edited meanwhile: a", "(1 file): a."]);
    assert_eq!(project.sh("sed -n '1,2p; $p' a"), "mine\nlater\n21");
}

/// A project with an applied worktree, as the fixtures have it.
struct Stored {
    project: Project,
    path: PathBuf,
    base: String,
}

impl Stored {
    fn new() -> Self {
        let project =
            Project::new("echo old > a.txt; echo x > gone.txt; git add .; git commit -qm Second; chmod 644 *.txt");
        let path = project.agent_dir.own().join("worktrees/0818ae93cb6e");
        let branch = "pi-subagent/fix-0818ae93cb6e";
        let base = project.sh(&format!("git worktree add -q -b {branch} '{}'; git rev-parse HEAD", path.display()));
        for folder in [&path, &project.top] {
            sh(folder, "umask 022; echo new > a.txt; rm gone.txt; mkdir d; echo n > d/n.txt");
        }
        sh(&fixtures(), &format!("cp -R worktree-1-applied/applies '{}.applies'", path.display()));
        let stored = Self { project, path, base };
        stored.put("worktree-1-applied/record.json", &stored.path.with_extension("json"));
        stored
    }

    fn put(&self, fixture: &str, file: &Path) {
        let text = (std::fs::read_to_string(fixtures().join(fixture)).unwrap())
            .replace(&"a".repeat(40), &self.base)
            .replace("/home/me/project", self.project.top.to_str().unwrap())
            .replace("/home/me/.pi/agent/pi-subagent-host", self.project.agent_dir.own().to_str().unwrap());
        std::fs::write(file, text).unwrap();
    }
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

#[tokio::test]
async fn a_stored_apply_can_be_undone() {
    let Stored { project, path, .. } = Stored::new();
    let record = WorktreeRecord::read(&path).unwrap().unwrap();
    assert_eq!(record.whose().as_deref(), Some("fix"));
    undo(&record.worktree.unwrap(), &never()).await.unwrap();
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[tokio::test]
async fn what_a_crash_has_stored_is_finished() {
    let stored = Stored::new();
    let (project, home) = (&stored.project, stored.path.parent().unwrap());
    stored.put("worktree-1-cut-short/applying.json", &home.join("applying"));
    assert_has(&list(&project.agent_dir, &never()).await.unwrap().0.unwrap(), &["An undo", "now finished"]);
    assert_eq!(project.sh("git status --porcelain"), "");

    stored.put("worktree-1-cut-short/undo.json", &stored.path.with_extension("undo"));
    finish_abandoned(home.to_owned()).await;
    assert_eq!((stored.path.exists(), project.sh("git branch --list 'pi-subagent/*'")), (false, String::new()));

    let users = std::fs::read_to_string(fixtures().join("worktree-1-cut-short/users.jsonl")).unwrap();
    for line in users.lines() {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<User>(line).unwrap()).unwrap(), line);
    }
}
