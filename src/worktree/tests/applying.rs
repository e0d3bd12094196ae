use super::*;

async fn applied(worktree: &Worktree) -> String {
    apply(worktree, &never()).await.unwrap()
}

#[tokio::test]
async fn every_kind_of_change_comes_home_and_nothing_is_staged() {
    let project = Project::new("echo untracked > notes");
    let work = r"git mv a moved; git commit -qm Move; echo 21 >> moved; chmod +x b; printf '\0\1\2' > image
        rm -r src; echo file > src; ln -s b link; echo more >> notes; echo x > '-新 [x]*'; echo found > run.log";
    let worktree = project.child(Isolation::Snapshot, work).await;
    project.sh("(echo 0; seq 20) > a; echo later > own");
    let index_and_head = || project.sh("cksum .git/index; git rev-parse HEAD");
    let before = index_and_head();

    assert_has(&finish(&worktree).await.to_string(), &["a, b, image, link, moved, notes, run.log", "8 files, +5 -1"]);
    assert_has(&diff(&worktree, &never()).await.unwrap(), &["rename to moved", "+more", "new mode 100755", "Binary"]);
    assert_has(&applied(&worktree).await, &["Applied", "8 files", "Not applied", "run.log"]);
    project.sh("test -x b; test ! -e a; test ! -e run.log; seq 0 21 | cmp - moved");
    assert_eq!(
        project.sh("cat image src notes own ./-新*; readlink link"),
        "\0\u{1}\u{2}file\nuntracked\nmore\nlater\nx\nb"
    );
    assert_eq!(index_and_head(), before);
}

#[tokio::test]
async fn a_conflict_changes_nothing_and_names_the_files() {
    let conflicts = [
        ("echo theirs > b", "echo mine > b", "in: b."),
        ("echo theirs > b", "git update-index --assume-unchanged b; echo mine > b", "in: b."),
        ("rm b", "echo mine > b", "in: b."),
        ("echo theirs > new", "echo mine > new", "in: new."),
        ("echo theirs > x.log; git add -f x.log", "echo mine > x.log", "in: x.log."),
        ("echo theirs > build", "mkdir build; echo mine > build/out", "in: build/out."),
        ("mkdir new; echo theirs > new/file", "ln -s src new", "in: new."),
    ];
    for (childs, users, named) in conflicts {
        let project = Project::new("");
        let worktree = project.child(Isolation::Worktree, &format!("echo fine >> a; {childs}")).await;
        project.sh(users);
        let before = project.state();
        assert_has(&apply(&worktree, &never()).await.unwrap_err().to_string(), &["Nothing was applied", named]);
        assert_eq!(project.state(), before, "{childs}");
    }
}

#[tokio::test]
async fn a_write_that_fails_half_way_is_taken_back() {
    let project = Project::new("echo mine >> a");
    let worktree = project.child(Isolation::Snapshot, "echo x >> a; rm b; mkdir new; touch new/file; echo x > z").await;
    project.sh("echo 'z filter=broken' > .git/info/attributes; git config filter.broken.required true
        git config filter.broken.clean cat; git config filter.broken.smudge false");
    let before = project.state();
    assert_has(&apply(&worktree, &never()).await.unwrap_err().to_string(), &["Nothing was applied", "broken"]);
    assert_eq!(project.state(), before);
}

#[tokio::test]
async fn a_second_apply_brings_what_the_checkout_lacks() {
    let project = Project::new("");
    let worktree = project.child(Isolation::Worktree, "echo one > b; touch draft").await;
    applied(&worktree).await;
    assert_has(&applied(&worktree).await, &["Nothing new"]);

    sh(&worktree.path, "echo two > b; rm draft");
    applied(&worktree).await;
    assert_eq!(project.sh("cat b; git status --porcelain; git checkout -q .; git gc -q --prune=now"), "two\n M b");
    applied(&worktree).await;
    assert_eq!(project.sh("cat b; echo edited > b"), "two");
    sh(&worktree.path, "touch late");
    applied(&worktree).await;
    assert_eq!(project.sh("cat b late"), "edited");
}

#[tokio::test]
async fn work_in_a_submodule_is_applied_and_can_be_got_back() {
    let project = Project::new(&format!("{SUBMODULE}\necho 21 >> vendor/lib/code"));
    let work = "cd vendor/lib; (echo 0; seq 21) > code; git commit -qam Fix; touch new";
    let worktree = project.child(Isolation::Snapshot, work).await;
    assert_eq!(finish(&worktree).await.changed, ["vendor/lib/code", "vendor/lib/new"]);
    assert_has(&diff(&worktree, &never()).await.unwrap(), &["+++ b/vendor/lib/code"]);
    applied(&worktree).await;
    project.sh("seq 0 21 | cmp - vendor/lib/code; test -f vendor/lib/new");

    let report = discard(&worktree, &never()).await.unwrap();
    let (_, recovery) = report.split_once("In the submodule vendor/lib: ").unwrap();
    assert_eq!(project.sh(&format!("cd vendor/lib; {recovery}; git log -1 --format=%s {}~", worktree.branch)), "Fix");
}

#[tokio::test]
async fn discard_removes_everything_and_its_command_brings_the_work_back() {
    let project = Project::new("");
    let work =
        "touch first; git add .; git commit -qm Work; git checkout -q --detach HEAD~; echo loose > b; touch x.log";
    let worktree = project.child(Isolation::Worktree, work).await;
    assert_has(&diff(&worktree, &never()).await.unwrap(), &["switched away from"]);
    let report = discard(&worktree, &never()).await.unwrap();
    assert_has(&report, &["for good", "x.log"]);
    project.assert_nothing_is_left();
    assert_has(&apply(&worktree, &never()).await.unwrap_err().to_string(), &["no work left"]);

    project.sh(report.lines().find_map(|line| line.strip_prefix("To get it back: ")).unwrap());
    assert_eq!(project.sh(&format!("git show {0}^2:first {0}:b", worktree.branch)), "loose");
    applied(&worktree).await;
    assert_eq!(project.sh("cat b"), "loose");
}

#[tokio::test]
async fn committed_work_outlives_its_folder() {
    let project = Project::new("echo mine >> a");
    let worktree = project.child(Isolation::Snapshot, "echo theirs > b; git commit -qam Work").await;
    std::fs::remove_dir_all(&worktree.path).unwrap();
    project.hook("exit 1");
    assert!(project.make(&worktree).await.is_err());
    project.hook("true");
    project.make(&worktree).await.unwrap();
    assert_eq!(finish(&worktree).await.changed, ["b"]);
}

#[tokio::test]
async fn a_worktree_of_the_first_release_resumes_and_applies() {
    let project = Project::new(SUBMODULE);
    let path = project.agent_dir.own().join("worktrees/0123456789ab");
    project.sh(&format!("git worktree add -q -b pi-subagent/old-0123456789ab '{}'", path.display()));
    let record = serde_json::json!({
        "repository": project.top, "path": path, "branch": "pi-subagent/old-0123456789ab", "base": project.sh("git rev-parse HEAD"),
    });
    let worktree: Worktree = serde_json::from_value(record).unwrap();
    project.make(&worktree).await.unwrap();
    assert!(!finish(&worktree).await.removed, "nothing proves it untouched");

    sh(&path, "echo old > b; git commit -qam Work; touch new");
    assert_eq!(finish(&worktree).await.changed, ["b", "new"]);
    applied(&worktree).await;
    assert_eq!(project.sh("git status --porcelain"), " M b\n?? new");
    discard(&worktree, &never()).await.unwrap();
    project.assert_nothing_is_left();
}

#[tokio::test]
async fn work_comes_home_to_checkouts_of_every_shape() {
    let add_submodule = "git -c protocol.file.allow=always submodule -q add";
    let shapes = [
        ("sparse", "git sparse-checkout set --sparse-index other".to_owned()),
        ("linked", "cd ..; mv 'the project' main; git -C main worktree add -q --detach '../the project'".to_owned()),
        ("sha256", "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm first".to_owned()),
        ("split index", "git config core.splitIndex true; git update-index --split-index; git add -N .".to_owned()),
        (
            "signing",
            "git config commit.gpgSign true; git config gpg.program false; git config diff.external false".to_owned(),
        ),
        (
            "line ends",
            "git config core.autocrlf true; git config core.safecrlf true; rm b; git checkout -q b".to_owned(),
        ),
        (
            "in a merge",
            "git checkout -qb x; echo x > a; git commit -qam x; git checkout -q main; echo y > a; git commit -qam y
            git merge x || true"
                .to_owned(),
        ),
        (
            "shallow and nested submodules",
            format!(
                "git clone -q . ../inner; git clone -q . ../outer
                (cd ../outer; {add_submodule} \"$PWD/../inner\"; git commit -qm inner)
                {add_submodule} --depth 1 \"file://$PWD/../outer\"; git commit -qm outer
                git -c protocol.file.allow=always submodule -q update --init --recursive; echo mine > outer/inner/b"
            ),
        ),
    ];
    for (shape, script) in shapes {
        let project = Project::new(&script);
        assert!(finish(&project.child(Isolation::Worktree, "git status").await).await.removed, "{shape}");
        let work = "test ! -d outer || grep mine outer/inner/b; echo theirs >> b; mkdir -p src; echo new > src/new";
        let worktree = project.child(Isolation::Snapshot, work).await;
        assert_eq!(finish(&worktree).await.changed, ["b", "src/new"], "{shape}");
        applied(&worktree).await;
        assert_eq!(project.sh("cat b src/new | tr -d '\\r'"), "b\ntheirs\nnew", "{shape}");
    }
}
