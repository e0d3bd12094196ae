//! What a child's commands find in a worktree: hooks, a stash, settings and search paths.

use std::collections::BTreeMap;

use super::*;

/// A child that is at work, with the variables that it is given.
struct AtWork {
    worktree: Worktree,
    stay: Stay,
    environment: Environment,
}

impl AtWork {
    async fn new(project: &Project, variables: &[(&str, String)]) -> Self {
        let mut parents = BTreeMap::from([("PATH".to_owned(), std::env::var("PATH").unwrap())]);
        parents.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
        let worktree = project.plan(Isolation::Worktree).await;
        let stay = project.make(&worktree).await.unwrap();
        let environment = Environment::of(&worktree, &stay.record, &parents, &never()).await.unwrap();
        Self { worktree, stay, environment }
    }

    fn sh(&self, script: &str) -> String {
        let export = |(name, value)| format!("export {name}='{value}'\n");
        sh(&self.worktree.path, &(self.environment.variables.iter().map(export).collect::<String>() + script))
    }
}

#[tokio::test]
async fn the_users_hooks_check_a_childs_commits_and_no_other_repositorys() {
    for folder in [".git/hooks", "build/_", "untracked", "../outside"] {
        let project = Project::new(&format!(
            "mkdir -p {folder}; printf '#!/bin/sh\\necho refused; exit 1' > {folder}/pre-commit; chmod +x {folder}/pre-commit
            test {folder} = .git/hooks || git config core.hooksPath {folder}"
        ));
        let child = AtWork::new(&project, &[]).await;
        let commits =
            "git commit -q --allow-empty -m x 2>&1 || true; git init -q own; git -C own commit -q --allow-empty -m x";
        assert_eq!(child.sh(commits), "refused", "{folder}");
    }
}

#[tokio::test]
async fn each_worktree_has_a_stash_of_its_own() {
    let project = Project::new("echo users > b; git stash -q");
    let (one, two) = (AtWork::new(&project, &[]).await, AtWork::new(&project, &[]).await);
    one.sh("echo one > b; touch new x.log; git stash -q -u; test ! -e new; test -e x.log; rm x.log");
    two.sh("echo two > b; git -c a.b=c -C src stash push -q; echo again > b; git stash -q");
    assert_eq!(
        one.sh("git stash pop -q 'stash@{0}'; cat b new; git stash list; git stash pop 2>&1 || true"),
        "one\nNo stash entries found."
    );
    assert_eq!(two.sh("cd src; git stash pop -q; cat ../b; git stash list | wc -l"), "again\n1");
    assert_eq!(one.sh(&format!("git -C '{}' stash list | wc -l", project.top.display())), "1");
    assert_eq!(project.sh("git stash pop -q; cat b; git stash list"), "users");

    let worktrees = [one.worktree, two.worktree];
    drop((one.stay, two.stay));
    assert!(!diff(&worktrees[0], &never()).await.unwrap().contains("stash"));
    assert_has(&diff(&worktrees[1], &never()).await.unwrap(), &["left in its stash"]);
    let report = discard(&worktrees[1], &never()).await.unwrap();
    assert_eq!(project.sh(&format!("git show {}^2:b", report.rsplit(' ').next().unwrap())), "two");
}

#[tokio::test]
async fn a_change_to_what_all_worktrees_share_is_named_and_keeps_the_worktree() {
    let changes: [(&str, &[&str]); 5] = [
        ("git config core.hooksPath \"$PWD/tools\"", &["config core.hookspath"]),
        ("touch \"$(git rev-parse --git-common-dir)/hooks/pre-push\"", &["hooks/pre-push"]),
        ("echo '*.c' >> \"$(git rev-parse --git-path info/exclude)\"", &["info/exclude"]),
        ("git remote set-url origin https://secret@example.com", &["config remote.origin.url"]),
        ("git branch -q -u main", &[]),
    ];
    for (script, named) in changes {
        let project = Project::new("git remote add origin elsewhere");
        let child = AtWork::new(&project, &[]).await;
        child.sh(script);
        let left = leave(child.stay).await;
        assert_eq!(
            (&left.shared_changes, left.work.removed),
            (&named.iter().map(|it| (*it).to_owned()).collect(), named.is_empty())
        );
    }
}

#[tokio::test]
async fn search_paths_and_links_lead_to_the_worktree_or_are_named() {
    let mut project = Project::new(
        "mkdir -p build/packages deps/@own .venv/bin; touch .venv/pyvenv.cfg; printf 'deps\n.venv\n' >> .git/info/exclude
        ln -s \"$PWD/src\" build/packages/linked; ln -s ../../src deps/@own/workspace; echo build/packages/ > .worktreeinclude",
    );
    project.setup = Some("ln -s \"$PI_SUBAGENT_CHECKOUT/deps\" deps");
    let top = project.top.display();
    let variables = [
        ("NODE_PATH", format!("/elsewhere:{top}/src")),
        ("PATH", format!("{top}/.venv/bin:{}", std::env::var("PATH").unwrap())),
        ("CLASSPATH", format!("{top}/.venv")),
        ("PWD", top.to_string()),
    ];
    let child = AtWork::new(&project, &variables).await;
    assert_eq!(child.environment.variables.keys().collect::<Vec<_>>(), ["NODE_PATH", "PATH"]);
    assert_eq!(child.sh("echo own > src/c; cat build/packages/linked/c \"${NODE_PATH#/elsewhere:}/c\""), "own\nown");
    assert_eq!(child.environment.leaks, ["CLASSPATH (.venv)", "deps/@own/workspace"]);
}

#[tokio::test]
async fn python_imports_the_worktrees_code_through_any_editable_install() {
    let project = Project::new(
        r#"mkdir mapped; echo 'where = "checkout"' | tee src/by_path.py mapped/by_finder.py; git add .; git commit -qm py
        python3 -m venv --without-pip ../venv; top=$PWD; cd ../venv/lib/*/site-packages
        printf '%s/src\nimport finder\n' "$top" > editable.pth
        cat > finder.py <<END
import sys, importlib.util
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, "$top/mapped/by_finder.py") if name == "by_finder" else None
sys.meta_path.append(Finder)
END"#,
    );
    let child = AtWork::new(&project, &[]).await;
    let python = format!("'{}/../venv/bin/python' -B -c", project.top.display());
    let script = format!(
        "sed -i s/checkout/worktree/ src/by_path.py mapped/by_finder.py
        {python} 'import by_path, by_finder; print(by_path.where, by_finder.where)'
        rm src/by_path.py; {python} 'import by_path' 2>&1 | tail -n 1"
    );
    assert_eq!(child.sh(&script), "worktree worktree\nModuleNotFoundError: No module named 'by_path'");
}
