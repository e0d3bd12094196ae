//! `run`, `list` and `show`: exit codes, receipts, and children that misbehave.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Finished, Running, Scratch};

/// Far more than any buffer of the host, and little enough for a debug build.
const FLOOD_BYTES: usize = 48 << 20;

fn run(task: &str) -> Finished {
    Scratch::new().host(&["run", task])
}

fn run_from_stdin(scratch: &Scratch, task: &[u8]) -> Finished {
    let task = File::open(scratch.write("task", task)).unwrap();
    Running::start(scratch.command(&["run"]).stdin(task)).finish()
}

#[test]
fn an_answer_comes_in_a_receipt_that_names_its_session() {
    let scratch = Scratch::new();
    let receipt = scratch.host(&["run", "--label", "first try", "<<say Hello, 世界>>"]).expect_code(0);
    let session = receipt.session();
    assert_eq!(
        receipt.stdout,
        format!("[label=first-try status=done session={session}]\nHello, 世界\n[Did: no tool call.]\n")
    );
    assert_eq!(receipt.stderr, "");
    assert!(fs::read_to_string(session).unwrap().contains("Hello, 世界"));
}

#[test]
fn json_has_the_status_the_answer_and_the_session() {
    let scratch = Scratch::new();
    let done = scratch.host(&["run", "--json", "--label", "one", "<<tool read>> <<say yes>>"]).expect_code(0).json();
    assert_eq!([&done["status"], &done["output"], &done["label"]], ["done", "yes", "one"]);
    assert!(Path::new(done["session"].as_str().unwrap()).is_file());

    let failed = scratch.host(&["run", "--json", "<<fail 400 no such thing>>"]).expect_code(1).json();
    assert_eq!([&failed["status"], &failed["error"]], ["failed", "400 no such thing"]);
}

#[test]
fn a_provider_error_fails_with_its_message_and_the_partial_text() {
    let receipt = run("<<say half>> <<fail 400 no such thing>>").expect_code(1);
    assert!(receipt.stdout.starts_with("[status=failed "));
    assert_eq!(receipt.body().lines().collect::<Vec<_>>(), ["Error: 400 no such thing", "half"]);
}

#[test]
fn a_refused_call_exits_2_and_starts_nothing() {
    let scratch = Scratch::new();
    let refusals: [(&[&str], &str); 4] = [
        (&[" \n"], "blank"),
        (&["--cwd", "nowhere", "<<mark pi>>"], "nowhere"),
        (&["--thinking", "hard", "<<mark pi>>"], "hard"),
        (&["--resume", "relative.jsonl", "<<mark pi>>"], "relative.jsonl"),
    ];
    for (arguments, cause) in refusals {
        let refusal = scratch.host(&[&["run"], arguments].concat()).expect_code(2);
        assert!(refusal.stdout.is_empty() && refusal.stderr.contains(cause), "{refusal:#?}");
    }
    assert!(!scratch.path("pi").exists() && !scratch.path("agent/sessions").exists());
}

#[test]
fn a_pi_that_cannot_be_started_is_named() {
    let scratch = Scratch::new();
    scratch.configure(json!({ "piCommand": [scratch.path("no-such-pi")] }));
    let receipt = scratch.host(&["run", "anything"]).expect_code(1);
    assert!(receipt.stdout.starts_with("[status=failed]\n") && receipt.body().contains("no-such-pi"), "{receipt:#?}");
}

#[test]
fn a_task_reaches_the_child_intact_and_never_on_its_command_line() {
    let scratch = Scratch::with_config(json!({ "resultBytes": 51200 }));
    let task = format!("--help @file /template \"a\" 'b' $HOME\r\n\u{2028}{}.", "é".repeat(20_000));
    let receipt = run_from_stdin(&scratch, format!("{task}<<echo>>").as_bytes()).expect_code(0);
    assert_eq!(receipt.body(), task);

    let state: Value = serde_json::from_str(&scratch.host(&["run", "secret <<state>>"]).body()).unwrap();
    assert!(!state["arguments"].as_array().unwrap().is_empty() && !state["arguments"].to_string().contains("secret"));
}

#[test]
fn a_run_that_timed_out_resumes_with_its_model_and_directory() {
    let scratch = Scratch::new();
    scratch.write("elsewhere/file", "");
    let options = ["--model", "fake/large", "--thinking", "low", "--cwd", "elsewhere", "--timeout-ms", "2000"];
    let stopped = scratch.host(&[&["run"], &options[..], &["<<say so far>> <<hang>>"]].concat()).expect_code(124);
    assert_eq!(stopped.body(), "so far");

    let resumed = scratch.host(&["run", "--resume", stopped.session(), "<<state>>"]).expect_code(0);
    assert_eq!(resumed.session(), stopped.session());
    let state: Value = serde_json::from_str(&resumed.body()).unwrap();
    assert_eq!([&state["model"], &state["thinking"]], ["fake/large", "low"]);
    assert_eq!(Path::new(state["cwd"].as_str().unwrap()), scratch.path("elsewhere"));
}

#[test]
fn a_session_that_is_running_cannot_be_resumed() {
    let scratch = Scratch::new();
    let first = scratch.host(&["run", "start"]).expect_code(0);
    let resume = |task| ["run", "--resume", first.session(), task];
    let second = Running::start(&mut scratch.command(&resume("<<mark pi>> <<wait go>>")));
    scratch.marked("pi").started();

    scratch.host(&resume("an intruder")).expect_code(2);
    scratch.write("go", "");
    second.finish().expect_code(0);
    assert!(!fs::read_to_string(first.session()).unwrap().contains("intruder"));
}

#[test]
fn list_has_the_newest_session_first_and_show_gives_its_exact_answer() {
    let scratch = Scratch::new();
    assert_eq!(scratch.host(&["list", "--json"]).expect_code(0).json(), json!([]));
    let older = scratch.host(&["run", "--label", "older", "anything"]).expect_code(0);
    let newer = scratch.host(&["run", "count the files <<bytes 100000>>"]).expect_code(0);

    let listing = scratch.host(&["list"]).expect_code(0).stdout;
    let places = ["count the files", newer.session(), "older", older.session()].map(|text| listing.find(text).unwrap());
    assert!(places.is_sorted(), "{listing}");
    assert_eq!(scratch.host(&["list", "--json"]).json().as_array().unwrap().len(), 2);

    let body = newer.body();
    let (_, named) = body.split_once("[Exact answer: ").unwrap();
    let exact = fs::read_to_string(named.split_once(" (100000 bytes").unwrap().0).unwrap();
    assert_eq!(exact.len(), 100_000);
    assert!(scratch.host(&["show", newer.session()]).expect_code(0).stdout == exact);
}

#[test]
fn an_exit_in_the_middle_of_a_tool_call_is_a_failure_whatever_its_code() {
    let receipt = run("<<say let me look>> <<exit 0>>").expect_code(1);
    assert!(receipt.body().contains("exited with code 0") && receipt.body().ends_with("let me look"), "{receipt:#?}");
}

#[test]
fn a_child_that_dies_without_a_word_leaves_the_tail_of_its_stderr() {
    let receipt = run("<<stderr 1000000>> <<exit 3>>").expect_code(1);
    assert!(receipt.body().contains("exited with code 3") && receipt.body().contains("last words"), "{receipt:#?}");
    assert!(receipt.body().len() < 5000);
}

#[test]
fn an_empty_answer_says_so_and_one_that_hit_the_output_limit_goes_on() {
    assert_eq!(run("<<say>>").expect_code(0).body(), "(no output)");
    assert_eq!(run("<<say unfinis>> <<length>>").expect_code(0).body(), "unfinisok");
}

#[test]
fn a_huge_last_event_costs_nothing_of_the_answer() {
    assert_eq!(run(&format!("<<say good>> <<agent-end {FLOOD_BYTES}>>")).expect_code(0).body(), "good");
}

#[test]
fn floods_are_drained_and_not_kept() {
    let scratch = Scratch::new();
    let floods = format!("<<events {FLOOD_BYTES}>> <<stderr {FLOOD_BYTES}>> <<line {FLOOD_BYTES}>>");
    let task = format!("<<mark before>> <<wait flood>> {floods} <<mark after>> <<wait finish>> <<say dry>>");
    let host = Running::start(&mut scratch.command(&["run", &task]));

    scratch.marked("before").started();
    let before = memory_bytes(host.0.id());
    scratch.write("flood", "");
    scratch.marked("after").started();
    let after = memory_bytes(host.0.id());
    scratch.write("finish", "");

    assert_eq!(host.finish().expect_code(0).body(), "dry");
    assert!(before > 0 && after < before + FLOOD_BYTES / 4, "the host grew from {before} to {after} bytes");
}

/// The most that the process has held.
#[cfg(target_os = "linux")]
fn memory_bytes(pid: u32) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
    kibibytes.parse::<usize>().unwrap() * 1024
}

#[cfg(not(target_os = "linux"))]
fn memory_bytes(pid: u32) -> usize {
    crate::support::with_process(pid, sysinfo::Process::memory) as usize
}
