use super::*;

#[tokio::test]
async fn every_kind_of_change_comes_home_and_nothing_is_staged() {
    let project = Project::new("echo untracked > notes");
    let work = r"git mv a moved; git commit -qm Move; echo 21 >> moved; chmod +x b; printf '\0\1\2' > image
        rm -r src; echo file > src; ln -s b link; echo more >> notes; echo x > '-新 [x]*'; echo found > run.log";
    let worktree = project.child(Isolation::Snapshot, work).await;
    project.sh("(echo 0; seq 20) > a; echo later > own");
    let index_and_head = || project.sh("cksum .git/index; git rev-parse HEAD");
    let before = index_and_head();

    assert_has(
        &project.finish(&worktree).await.to_string(),
        &["a, b, image, link, moved, notes, run.log", "8 files, +5 -1"],
    );
    assert_has(&diff(&worktree, &never()).await.unwrap(), &["rename to moved", "+more", "new mode 100755", "Binary"]);
    assert_has(&applied(&worktree).await, &["Applied", "(9 files)", "Deleted: a, src/c.", "Not applied", "run.log"]);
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
        assert_has(&not_applied(&worktree).await, &["Nothing was applied", named]);
        assert_eq!(project.state(), before, "{childs}");
    }
}

#[tokio::test]
async fn a_write_that_fails_half_way_is_taken_back() {
    let project = Project::new("echo mine >> a");
    let worktree =
        project.child(Isolation::Snapshot, "echo x >> a; rm b; mkdir new; touch new/file; echo x > src/c").await;
    project.sh("mkdir -p src/.pi-subagent-draft/in-the-way");
    let before = project.state();
    assert_has(&not_applied(&worktree).await, &["Nothing was applied", "src/c"]);
    assert_eq!(project.state(), before);
}

#[tokio::test]
async fn a_second_apply_brings_only_what_is_new_and_names_what_the_user_did() {
    let project = Project::new("");
    let worktree = project.child(Isolation::Worktree, "echo one > b; touch draft; echo C > src/c").await;
    applied(&worktree).await;
    assert_has(&applied(&worktree).await, &["Nothing new"]);

    sh(&worktree.path, "echo two > b; rm draft; git checkout src/c");
    assert_has(&applied(&worktree).await, &["(3 files): b, src/c. Deleted: draft."]);
    assert_eq!(project.sh("cat b; git status --porcelain; git checkout -q .; git gc -q --prune=now"), "two\n M b");
    assert_has(&applied(&worktree).await, &["Nothing new", "since taken out of the checkout, and left so: b"]);
    assert_eq!(project.sh("cat b; echo edited > b"), "b");
    sh(&worktree.path, "touch late");
    assert_has(&applied(&worktree).await, &["(1 file): late.", "since edited in the checkout, and left so: b"]);
    assert_eq!(project.sh("cat b late"), "edited");
}

#[tokio::test]
async fn no_byte_is_lost_to_a_filter_a_driver_or_line_ends() {
    let filter = "echo 'a filter=f' > .gitattributes; git config filter.f.clean 'sed /secret/d'";
    let driver = "echo 'a merge=mine' > .gitattributes; git config merge.mine.driver true";
    let [first, last] = ["sed -i 1s/1/first/ a", "sed -i 20s/20/last/ a"];
    // The set-up, the child's edit, the user's, and then the first, the tenth and the last line.
    let scenes = [
        (filter, last, "sed -i 10s/$/secret/ a", "1\n10secret\nlast\n"),
        (filter, "echo secret >> a", first, "first\n10\nsecret\n"),
        (driver, last, first, "first\n10\nlast\n"),
        ("echo 'a text=auto' > .gitattributes", last, r"sed -i 's/$/\r/' a", "1\r\n10\r\nlast\r\n"),
        ("git config core.autocrlf true", last, first, "first\n10\nlast\n"),
        ("git config core.autocrlf input", last, r"sed -i '10s/$/\r/' a", "1\n10\r\nlast\n"),
        ("echo 'a ident' > .gitattributes", last, "sed -i '10s/.*/$Id: mine $/' a", "1\n$Id: mine $\nlast\n"),
        ("echo 'a merge=union' > .gitattributes", "echo theirs >> a", "sed -i '10d; $ a mine' a", "1\n11\ntheirs\n"),
    ];
    for (setup, childs, users, lines) in scenes {
        let project = Project::new(&format!("{setup}; git add .; git commit -q --allow-empty -m rules"));
        let worktree = project.child(Isolation::Worktree, childs).await;
        project.sh(&format!("{users}; chmod 600 a"));
        assert_has(&applied(&worktree).await, &["(1 file): a."]);
        assert_eq!(project.sh("sed -n '1p; 10p; $p' a; find a -perm 600"), format!("{lines}a"), "{setup}");
    }
    let unmergeable = [
        (filter, "sed -i 1s/$/secret/ a"),
        (driver, "sed -i 1s/1/mine/ a"),
        ("echo 'a -merge' > .gitattributes", last),
    ];
    for (setup, users) in unmergeable {
        let project = Project::new(&format!("{setup}; git add .; git commit -qm rules"));
        let worktree = project.child(Isolation::Worktree, first).await;
        project.sh(users);
        assert_has(&not_applied(&worktree).await, &["conflicts with the checkout in: a."]);
    }
}

#[tokio::test]
async fn an_edit_follows_the_users_rename() {
    let project = Project::new("");
    let worktree = project.child(Isolation::Worktree, "echo 21 >> a").await;
    project.sh("git mv a numbers; git commit -qm Rename");
    assert_has(&applied(&worktree).await, &["(1 file): numbers."]);
    project.sh("seq 21 | cmp - numbers; test ! -e a");
}

#[tokio::test]
async fn a_change_to_the_submodules_is_named_and_no_half_of_it_is_applied() {
    let changes = [
        (
            "mkdir third; git mv vendor/lib third/lib || { mv vendor/lib third; sed -i s/vendor/third/ .gitmodules; }",
            "vendor/lib",
        ),
        ("rm -rf vendor/lib; git rm -q vendor/lib", "vendor/lib, .gitmodules"),
        (
            "git rm -q --cached vendor/lib; rm -rf vendor/lib/.git .gitmodules; echo own > vendor/lib/code",
            "vendor/lib, .gitmodules",
        ),
        ("git -C vendor/lib checkout -q HEAD~", "in the submodule vendor/lib"),
    ];
    for (childs, named) in changes {
        let project = Project::new(&format!(
            "{SUBMODULE}\n(cd vendor/lib; touch more; git add .; git commit -qm more); git commit -qam more"
        ));
        let worktree = project.child(Isolation::Worktree, &format!("{childs}; echo theirs > b")).await;
        assert_has(&applied(&worktree).await, &["(1 file): b.", "Not applied", named]);
        assert_eq!(project.sh("git status --porcelain"), " M b", "{childs}");
        assert_eq!(project.states().await, ["unapplied"]);
    }
}

#[tokio::test]
async fn work_in_a_submodule_is_applied_and_can_be_got_back() {
    let project = Project::new(&format!("{SUBMODULE}\necho 21 >> vendor/lib/code"));
    let work = "cd vendor/lib; (echo 0; seq 21) > code; git commit -qam Fix; touch new";
    let worktree = project.child(Isolation::Snapshot, work).await;
    assert_eq!(project.finish(&worktree).await.changed, ["vendor/lib/code", "vendor/lib/new"]);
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
    assert_has(&report, &["Kept for 7 days", "x.log"]);
    project.assert_nothing_is_left();
    assert_has(&not_applied(&worktree).await, &["no work left"]);

    project.sh(report.lines().find_map(|line| line.strip_prefix("To get it back: ")).unwrap());
    assert_eq!(project.sh(&format!("git show {0}^2:first {0}:b", worktree.branch)), "loose");
    applied(&worktree).await;
    assert_eq!(project.sh("cat b"), "loose");
}

#[tokio::test]
async fn discard_keeps_what_no_commit_holds_for_a_week() {
    let project = Project::new(
        "echo 'b filter=f' > .git/info/attributes; git config filter.f.clean 'sed /secret/d'
        touch given.log changed.log; echo '*.log' > .worktreeinclude",
    );
    let work = "mkdir build; echo out > build/out; echo more > changed.log; echo secret >> b
        git init -q inner; echo own > inner/file; echo staged > gone; git add gone; rm gone";
    let worktree = project.child(Isolation::Worktree, work).await;
    let report = discard(&worktree, &never()).await.unwrap();
    let kept = || sh(&project.agent_dir.own(), "cd discarded/*; ls; cat build/out changed.log b inner/file");
    assert_eq!(kept(), "b\nbuild\nchanged.log\ninner\nout\nmore\nb\nsecret\nown");
    let commit = report.lines().find(|line| line.starts_with("To get")).unwrap().rsplit(' ').next().unwrap();
    assert_eq!(project.sh(&format!("git show {commit}^2:gone")), "staged");
    assert_eq!((project.states().await, is_work_lost(&worktree.path)), (vec!["discarded".to_owned()], true));

    let expired_after = |days: u32| {
        sh(&project.agent_dir.own(), &format!("touch -d '{days} days ago' discarded/* worktrees/*.json"));
        expired(&project.agent_dir, std::time::Duration::ZERO).len()
    };
    assert_eq!([expired_after(6), expired_after(8)], [0, 2]);
}

#[tokio::test]
async fn a_worktree_of_the_second_release_goes_on_from_its_last_apply() {
    let project = Project::new("");
    let path = project.agent_dir.own().join("worktrees/0123456789ab");
    let branch = "pi-subagent/old-0123456789ab";
    let base = project.sh(&format!("git worktree add -q -b {branch} '{}'; git rev-parse HEAD", path.display()));
    let last_applied = sh(&path, "echo one > b; git commit -qam Work; git rev-parse HEAD; touch new");
    let record = include_str!("../../../fixtures/worktree-1.json");
    let record = record.replace(&"a".repeat(40), &base).replace(&"b".repeat(40), &last_applied);
    std::fs::write(path.with_extension("json"), record).unwrap();
    let worktree = serde_json::json!({ "repository": project.top, "path": path, "branch": branch, "base": base });
    let worktree: Worktree = serde_json::from_value(worktree).unwrap();

    assert_has(&applied(&worktree).await, &["(1 file): new.", "since taken out of the checkout, and left so: b"]);
    undo(&worktree, &never()).await.unwrap();
    assert_has(&undo(&worktree, &never()).await.unwrap_err().to_string(), &["earlier release"]);
    assert_eq!(project.sh("git status --porcelain"), "");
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
    assert_eq!(project.finish(&worktree).await.changed, ["b"]);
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
    assert!(!project.finish(&worktree).await.removed, "nothing proves it untouched");

    sh(&path, "echo old > b; git commit -qam Work; touch new");
    assert_eq!(project.finish(&worktree).await.changed, ["b", "new"]);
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
        assert!(project.finish(&project.child(Isolation::Worktree, "git status").await).await.removed, "{shape}");
        let work = "test ! -d outer || grep mine outer/inner/b; echo theirs >> b; mkdir -p src; echo new > src/new";
        let worktree = project.child(Isolation::Snapshot, work).await;
        assert_eq!(project.finish(&worktree).await.changed, ["b", "src/new"], "{shape}");
        applied(&worktree).await;
        assert_eq!(project.sh("cat b src/new | tr -d '\\r'"), "b\ntheirs\nnew", "{shape}");
    }
}
