use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{Running, Scratch, wait_until};

const FORTY_DAYS: Duration = Duration::from_secs(40 * 24 * 3600);

fn write_old(scratch: &Scratch, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch.write(&format!("agent/{relative}"), contents);
    File::options().write(true).open(&path).unwrap().set_modified(SystemTime::now() - FORTY_DAYS).unwrap();
    path
}

fn prune(scratch: &Scratch, age: &str) -> String {
    scratch.host(&["prune", "--older-than", age, "--yes"]).expect_code(0).stdout
}

#[track_caller]
fn assert_exist(paths: &[PathBuf], exist: bool) {
    for path in paths {
        assert_eq!(path.exists(), exist, "{}", path.display());
    }
}

#[test]
fn old_things_are_listed_and_go_only_with_yes() {
    let scratch = Scratch::new();
    let old = [
        "sessions/subagent/theirs/a.jsonl",
        "sessions/subagent-lite/ours/session.jsonl",
        "sessions/subagent-lite/ours/session.jsonl.subagent.json",
        "sessions/subagent-lite/ours/answer-1.txt",
        "pi-subagent-host/workflows/wf_000000000001/journal.jsonl",
        "pi-subagent-host/workflows/wf_000000000001/results/1.txt",
        "pi-subagent-host/deliveries/parent/delivered/1.json",
    ]
    .map(|path| write_old(&scratch, path, "x"));
    let kept = [
        "sessions/--project--/parent.jsonl",
        "sessions/subagent/resumed/first.jsonl",
        "sessions/subagent/checkout/a.jsonl",
        "sessions/subagent/checkout/tree/.git",
        "pi-subagent-host/workflows/mine.js",
        "pi-subagent-host/worktrees/1/work.txt",
    ]
    .map(|path| write_old(&scratch, path, "x"));
    scratch.write("agent/sessions/subagent/resumed/second.jsonl", "new");

    let listing = scratch.host(&["prune", "--older-than", "30d"]).expect_code(0).stdout;
    assert!(
        listing.contains("theirs") && listing.contains("Would delete 4") && !listing.contains("resumed"),
        "{listing}"
    );
    assert_eq!(fs::read_dir(old[0].parent().unwrap()).unwrap().count(), 1, "a listing creates nothing");
    prune(&scratch, "50d");
    assert_exist(&old, true);

    prune(&scratch, "30d");
    assert_exist(&old, false);
    assert_exist(&kept, true);
}

#[test]
fn a_session_stays_as_long_as_its_worktree() {
    let scratch = Scratch::new();
    let work = scratch.write("agent/pi-subagent-host/worktrees/1/work.txt", "x");
    let folder = work.parent().unwrap();
    let worktree = json!({ "repository": folder, "path": folder, "branch": "b", "base": "c" });
    let metadata = json!({ "version": 2, "cwd": folder, "tools": [], "worktree": worktree });
    let session = [("jsonl", String::new()), ("jsonl.subagent.json", metadata.to_string())]
        .map(|(ending, text)| write_old(&scratch, &format!("sessions/subagent-lite/1/session.{ending}"), text));

    assert!(prune(&scratch, "30d").contains("apply or discard"));
    assert_exist(&session, true);

    let owner = json!({ "name": "a", "session": session[0] });
    let record = json!({ "owner": owner });
    scratch.write("agent/pi-subagent-host/worktrees/1.json", record.to_string());
    write_old(&scratch, "sessions/subagent-lite/1/session.jsonl.subagent.json", "{");
    assert!(prune(&scratch, "30d").contains("apply or discard"), "also when only the worktree's record says so");
    assert_exist(&session, true);
    fs::remove_dir_all(folder).unwrap();
    prune(&scratch, "30d");
    assert_exist(&session, false);
}

#[test]
fn a_running_child_stays_until_it_ends() {
    let scratch = Scratch::new();
    let child = Running::start(&mut scratch.command(&["run", "<<mark started>> <<hang>>"]));
    scratch.marked("started").started();
    let sessions = || fs::read_dir(scratch.path("agent/sessions/subagent-lite")).unwrap().count();
    assert!(prune(&scratch, "0s").contains("it is running"));
    assert_eq!(sessions(), 1);

    drop(child);
    wait_until("the session is pruned", || prune(&scratch, "0s").contains("Deleted 1"));
    assert_eq!(sessions(), 0);
}

#[test]
fn a_running_workflow_and_an_undelivered_result_keep_what_they_name() {
    let scratch = Scratch::new();
    let naming = |path: &Path| json!({ "session": path }).to_string();
    let [a, b, c, unnamed] =
        ["a", "b", "c", "d"].map(|run| write_old(&scratch, &format!("sessions/subagent-lite/{run}/s.jsonl"), "x"));
    let running = write_old(&scratch, "pi-subagent-host/workflows/wf_000000000001/journal.jsonl", naming(&a));
    let lock = File::create(running.with_file_name("lock")).unwrap();
    lock.lock().unwrap();
    let undelivered = write_old(&scratch, "pi-subagent-host/workflows/wf_000000000002/workflow.json", naming(&b));
    let receipts = format!(r#"{{"text":"[status=done workflow=wf_000000000002]","torn":{}"#, naming(&c));
    let pending = write_old(&scratch, "pi-subagent-host/deliveries/parent/pending/1.json", receipts);

    prune(&scratch, "30d");
    assert_exist(&[a, b, c, running, undelivered, pending], true);
    assert!(!unnamed.exists());
}

#[cfg(unix)]
#[test]
fn no_link_is_followed() {
    let scratch = Scratch::new();
    let outside = ["outside/run/a.jsonl", "outside/wf_000000000001/a.txt", "outside/delivered/1.json"]
        .map(|path| write_old(&scratch, path, "x"));
    write_old(&scratch, "sessions/subagent-lite/own/a.jsonl", "x");
    for (link, target) in [
        ("sessions/subagent", "outside"),
        ("sessions/subagent-lite/linked", "outside/run"),
        ("sessions/subagent-lite/own/a.jsonl.lock", "outside/run/a.jsonl"),
        ("pi-subagent-host/workflows/wf_000000000001", "outside/wf_000000000001"),
        ("pi-subagent-host/deliveries/parent", "outside"),
    ] {
        let link = scratch.path(&format!("agent/{link}"));
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(scratch.path(&format!("agent/{target}")), link).unwrap();
    }
    prune(&scratch, "30d");
    assert_eq!(outside.map(|path| fs::read_to_string(path).unwrap()), ["x"; 3]);
}

#[test]
fn an_age_needs_a_unit() {
    let refused = Scratch::new().host(&["prune", "--older-than", "30", "--yes"]).expect_code(2);
    assert!(refused.stderr.contains("unit"), "{refused:?}");
}
