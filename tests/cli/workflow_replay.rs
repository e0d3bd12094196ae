//! Resuming a run, and what git has to do with it.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Scratch, wait_until};
use crate::workflow::{assert_has, column, run, run_folders, run_id, start, stored, text};

/// Resumes the stored script.
#[track_caller]
fn resume(scratch: &Scratch, earlier: &Value) -> Value {
    scratch.host(&["workflow", "--resume", text(&earlier["runId"]), "--json"]).expect_code(0).json()
}

/// The labels of the calls that started a child.
fn started(record: &Value) -> Vec<&str> {
    let agents = record["agents"].as_array().unwrap().iter();
    agents.filter(|agent| !agent["startedAt"].is_null()).map(|agent| text(&agent["label"])).collect()
}

fn message(scratch: &Scratch, record: &Value) -> String {
    scratch.host(&["workflow-show", text(&record["runId"])]).stdout
}

#[cfg(unix)]
#[track_caller]
fn git(scratch: &Scratch, arguments: &[&str]) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    let mut command = scratch.command_of(std::path::Path::new("git"), &[&identity, arguments].concat());
    crate::support::Running::start(&mut command).finish().expect_code(0).stdout
}

#[test]
fn only_the_failed_call_and_its_dependants_run_again_whatever_the_order() {
    let scratch = Scratch::new();
    let script = "const items = Array.from({ length: 20 }, (_, n) => n).sort(() => Math.random() - 0.5);
        const task = (n) => `<<sleep ${n * 7 % 50}>>${n === 1 ? '<<fail-unless fixed>>' : ''}<<say ${n}>>`;
        const scan = (n) => agent(task(n), { label: `scan:${n}` });
        const check = (scan, n) => agent(`<<say checked ${n} ${scan.ok}>>`, { label: `check:${n}`, inputs: [scan] });
        const inputs = await pipeline(items, scan, check);
        await agent('report', { label: 'report', inputs });";
    let first = run(&scratch, script);
    scratch.write("fixed", "");
    let second = resume(&scratch, &first);
    assert_eq!(started(&second), ["scan:1", "check:1", "report"]);
    assert_eq!(second["usage"]["cost"]["total"], 0.75);
    let summary = message(&scratch, &second);
    assert_has(&summary, "Replayed 38 of 41 calls");
    assert_has(&summary, "extension's tool). Not replayed: 2 new, unfinished or with changed inputs; 1 failed before.");

    fs::remove_dir_all(text(&first["dir"])).unwrap();
    let third = resume(&scratch, &second);
    assert!(started(&third).is_empty());
    let report = &third["agents"][40];
    let label_of = |id: &Value| &third["agents"][id.as_u64().unwrap() as usize - 1]["label"];
    for (id, share) in report["inputs"].as_array().unwrap().iter().zip(report["handoff"]["refs"].as_array().unwrap()) {
        assert_eq!(&share["label"], label_of(id));
        assert_eq!(share["originalBytes"], text(&share["label"]).len() - "check:".len() + "checked  true".len());
    }
}

#[test]
fn each_line_is_used_once_and_some_calls_always_run() {
    let scratch = Scratch::new();
    let script = "await agent('a', { label: 'operator', operator: 'dev' });
        await agent('a', { label: 'declined', replay: false });
        await agent('a', { label: 'changed', effort: args > 5 ? 'high' : 'low' });
        await agent('b', { label: 'damaged' });
        return (await parallel(Array(args).fill(() => agent('<<state>>', { label: 'same' })))).map((r) => r.output);";
    let first = start(&scratch, script, &["--json", "--args", "5"]).finish().json();
    fs::write(text(&first["agents"][3]["file"]), "edited").unwrap();
    let second = start(&scratch, script, &["--json", "--args", "6", "--resume", text(&first["runId"])]).finish().json();
    assert_eq!(started(&second), ["operator", "declined", "changed", "damaged", "same"]);
    assert_eq!(second["result"].as_array().unwrap()[..5], first["result"].as_array().unwrap()[..]);
}

#[test]
fn a_resume_that_fails_early_does_not_lose_what_it_had_not_reached() {
    let scratch = Scratch::new();
    let script = "const outputs = [];
        while (outputs.length < args.calls) outputs.push((await agent('<<state>>')).output);
        if (args.slip) throw new Error('a slip');
        return outputs;";
    let again = |args, earlier: &Value| {
        start(&scratch, script, &["--json", "--args", args, "--resume", text(&earlier["runId"])]).finish().json()
    };
    let first = start(&scratch, script, &["--json", "--args", r#"{"calls":3}"#]).finish().json();
    let third = again(r#"{"calls":4}"#, &again(r#"{"calls":1,"slip":true}"#, &first));
    assert_eq!(started(&third), ["agent-4"]);
    assert_eq!(third["result"].as_array().unwrap()[..3], first["result"].as_array().unwrap()[..]);
}

#[test]
fn a_killed_host_reads_as_interrupted_and_only_its_unfinished_calls_run_again() {
    let scratch = Scratch::new();
    let script = "export const meta = { name: 'long' };
        await parallel(['a', 'b', 'c'].map((label) => () => agent(label, { label })));
        await agent('<<mark busy>><<wait go>>', { label: 'last' });";
    let host = start(&scratch, script, &[]);
    scratch.marked("busy").started();
    let id = run_id(&scratch);
    assert_eq!(stored(&scratch, &id)["status"], "running");
    assert_has(&scratch.host(&["workflow", "--resume", &id]).expect_code(2).stderr, "still in progress");

    drop(host);
    wait_until("the child has ended", || !scratch.marked("busy").lives());
    let journal = fs::File::options().append(true).open(run_folders(&scratch)[0].join("journal.jsonl"));
    journal.unwrap().write_all(b"{\"id\":4,\"label\":\"\xe6\xbc").unwrap();
    let record = stored(&scratch, &id);
    assert_eq!([&record["status"], &record["name"]], ["interrupted", "long"]);
    assert_eq!(column(&record, "label"), json!(["a", "b", "c"]));
    scratch.write("go", "");
    assert_eq!(started(&resume(&scratch, &record)), ["last"]);
}

#[test]
#[cfg(unix)]
fn writers_run_again_once_the_repository_has_changed() {
    let scratch = Scratch::new();
    git(&scratch, &["init"]);
    let script = "await agent('<<mark work>><<tool write>><<say done>>', { label: 'writer', tools: ['write'] });
        await agent('a', { label: 'reader', tools: ['read'] });
        await agent('b', { label: 'pinned', tools: ['write'], replay: true });";
    let first = run(&scratch, script);
    // The agent folder is inside the repository, and has grown since.
    assert_eq!(column(&resume(&scratch, &first), "replay"), json!(["replayed", "replayed", "replayed"]));

    scratch.write("work", "");
    let undone = resume(&scratch, &first);
    assert_eq!(column(&undone, "replay"), json!(["repository-changed", "replayed", "replayed"]));
    assert_has(&message(&scratch, &undone), "1 could write and the repository has changed");

    assert_eq!(column(&resume(&scratch, &undone), "replay"), json!(["replayed", "replayed", "replayed"]));
    git(&scratch, &["commit", "--allow-empty", "-m", "Move HEAD"]);
    assert_eq!(started(&resume(&scratch, &undone)), ["writer"]);
}

#[test]
fn a_damaged_record_does_not_block_an_intact_journal() {
    let scratch = Scratch::new();
    let first = start(&scratch, "return (await agent('<<say a>>')).trim()", &["--json", "--dialect", "answers"]);
    let first = first.finish().json();
    for damage in ["", "{ \"version\": 1, \"runId\"", "{ \"version\": 1 }"] {
        fs::write(std::path::Path::new(text(&first["dir"])).join("workflow.json"), damage).unwrap();
        assert_has(&message(&scratch, &first), "workflow.json is damaged");
        let second = resume(&scratch, &first);
        assert_eq!((started(&second).len(), text(&second["result"])), (0, "a"));
    }
}

/// The host is killed while a writer is half done, and another is at work in a worktree.
#[test]
#[cfg(unix)]
fn after_a_crash_worktrees_are_named_and_only_later_changes_count_as_someone_elses() {
    let scratch = Scratch::new();
    git(&scratch, &["init", "project"]);
    git(&scratch, &["-C", "project", "commit", "--allow-empty", "-m", "Start"]);
    let script = "const cwd = 'project', wait = `<<wait ${args}>>`;
        await agent('<<mark finished>><<tool write>><<say done>>', { label: 'finished', cwd });
        await Promise.all([agent(`<<mark half>>${wait}`, { label: 'half', cwd }),
          agent(`<<mark work>><<mark ${args}.busy>>${wait}`, { label: 'apart', cwd, isolation: 'worktree' })]);";
    let host = start(&scratch, script, &["--args", scratch.path("go").to_str().unwrap()]);
    for child in ["project/half", "go.busy"] {
        scratch.marked(child).started();
    }
    let lock = run_folders(&scratch)[0].join("lock");
    let last_sign = || lock.metadata().unwrap().modified().unwrap();
    drop(host);
    let killed_at = std::time::SystemTime::now();
    wait_until("the time of the crash is noted", || last_sign() > killed_at);

    let crashed = stored(&scratch, &run_id(&scratch));
    let apart = crashed["unfinished"].as_array().unwrap().iter().find(|child| child["label"] == "apart").unwrap();
    let worktree = text(&apart["worktree"]["path"]);
    assert!(std::path::Path::new(worktree).join("work").exists());
    assert_has(&message(&scratch, &crashed), &format!("- apart: {worktree}"));
    assert_has(
        &message(&scratch, &crashed),
        "[Gaps: 2 at work when the host died.]\n[Worktrees with unmerged work: 1.",
    );

    let resumed = start(&scratch, "return 1", &["--resume", text(&crashed["runId"])]).finish();
    assert_has(&resumed.stdout, &format!("Worktrees that the resumed run left:\n- {worktree}"));

    let first_verdict = || {
        let only_the_first = "await agent('<<mark finished>><<tool write>><<say done>>', { cwd: 'project' })";
        let arguments = ["--json", "--resume", text(&crashed["runId"])];
        start(&scratch, only_the_first, &arguments).finish().json()["agents"][0]["replay"].clone()
    };
    assert_eq!(first_verdict(), "replayed");
    fs::remove_file(scratch.path("project/finished")).unwrap();
    assert_eq!(first_verdict(), "repository-changed");
}

/// The calls of each fixture work in `/`, the one folder that every Unix has, since the folder is part of a key.
#[test]
#[cfg(unix)]
fn the_run_folder_of_each_release_opens_and_replays() {
    const ID: &str = "wf_000000000001";
    let all_done = json!(["done", "done", "done", "done"]);
    for (fixture, statuses, run_again) in [
        ("workflow-1", &json!(["done", "done", "failed", "done"]), &["broken"][..]),
        ("workflow-1-packed", &all_done, &[]),
        ("workflow-1-observed", &all_done, &[]),
    ] {
        let scratch = Scratch::new();
        let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(fixture);
        for folder in [".", "results"] {
            let files = fs::read_dir(fixture.join(folder)).unwrap().map(Result::unwrap);
            for file in files.filter(|file| file.path().is_file()) {
                let name = format!("agent/pi-subagent-host/workflows/{ID}/{folder}/{}", file.file_name().display());
                scratch.write(&name, fs::read(file.path()).unwrap());
            }
        }
        let first = stored(&scratch, ID);
        assert_eq!(&column(&first, "status"), statuses);
        let second = resume(&scratch, &first);
        assert_eq!(started(&second), run_again, "{}", fixture.display());
        assert_eq!(second["result"], first["result"]);
        assert_eq!(started(&resume(&scratch, &second)), run_again);

        scratch.write(&format!("agent/pi-subagent-host/workflows/{ID}/workflow.json"), r#"{ "version": 2 }"#);
        assert_has(&scratch.host(&["workflow-show", ID]).expect_code(2).stderr, "newer pi-subagent-host");
    }
}
