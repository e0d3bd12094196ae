//! Scripts, handoffs, limits and the run folder. `workflow_replay.rs` has resumes and worktrees.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Finished, Running, Scratch};

/// Thousands of calls outlast the usual deadline under Wine on a busy machine.
const LONG_RUN: Duration = Duration::from_secs(600);

pub fn start(scratch: &Scratch, script: &str, arguments: &[&str]) -> Running {
    scratch.write("flow.js", script);
    Running::start(&mut scratch.command(&[&["workflow", "flow.js"], arguments].concat()))
}

/// The record of a run that must succeed, with its return value as `result`.
#[track_caller]
pub fn run(scratch: &Scratch, script: &str) -> Value {
    start(scratch, script, &["--json"]).finish().expect_code(0).json()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// One field of each of a record's agents.
pub fn column(record: &Value, field: &str) -> Value {
    record["agents"].as_array().unwrap().iter().map(|agent| agent[field].clone()).collect()
}

pub fn run_folders(scratch: &Scratch) -> Vec<PathBuf> {
    let entries = fs::read_dir(scratch.path("agent/pi-subagent-host/workflows")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The id of the only run.
pub fn run_id(scratch: &Scratch) -> String {
    let [folder] = &run_folders(scratch)[..] else { panic!("there is not exactly one run") };
    folder.file_name().unwrap().to_str().unwrap().to_owned()
}

pub fn stored(scratch: &Scratch, run_id: &str) -> Value {
    scratch.host(&["workflow-show", run_id, "--json"]).expect_code(0).json()
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}

#[test]
fn a_run_leaves_its_script_results_graph_and_coverage_in_its_folder() {
    let scratch = Scratch::new();
    let script = "export const meta = { name: 'demo', phases: [{ title: 'Scan \"all\"' }] };
        phase('Scan \"all\"');
        const big = await agent(`<<bytes ${args.bytes}>>`, { label: 'big' });
        const bad = await agent('<<fail quota>>', { label: 'bad' });
        const report = await agent('<<echo>>', { label: 'report', phase: 'Report', inputs: [big.ref, bad, null] });
        console.log('spent', usage());
        return { cut: big.truncated && big.output.length <= 65536, report: report.output };";
    let finished = start(&scratch, script, &["--args", r#"{"bytes": 200000}"#]).finish().expect_code(0);
    let (id, dir) = (run_id(&scratch), run_folders(&scratch).remove(0));
    let status = format!("[status=done workflow={id} agents=3 ok=2 failed=1 dir={}]\n", dir.display());
    assert!(finished.stdout.starts_with(&status), "{finished:#?}");
    for wanted in [
        "\"cut\": true",
        "## report\n",
        " label=big status=partial ",
        " label=bad status=failed shown=0 total=0]\nquota\n",
        "[Gaps: 1 failed.]\n[Handoff inputs: 0 included, 1 partial, 0 omitted, 2 failed.]",
        "- bad: quota",
        "- Scan \"all\": 1 of 2",
        "\n[Cost: $0.7500, 45 tokens.]\n",
        r#""total":45,"cost":0.75,"agents":3,"limits":{"concurrency":8,"maxAgentCalls":128,"callsUsed":3,"callsRemaining":125}"#,
    ] {
        assert_has(&finished.stdout, wanted);
    }

    let read = |name: &str| fs::read_to_string(dir.join(name)).unwrap();
    assert_eq!([read("script.js"), read("args.json")], [script, r#"{"bytes": 200000}"#]);
    assert_eq!(read("journal.jsonl").lines().count(), 3);
    let record: Value = serde_json::from_str(&read("workflow.json")).unwrap();
    assert_eq!(fs::read(text(&record["agents"][0]["file"])).unwrap().len(), 200_000);
    assert!(Path::new(text(&record["agents"][1]["session"])).is_file());
    assert_eq!(record["graph"]["edges"], json!([{ "from": 1, "to": 3 }, { "from": 2, "to": 3 }]));
    let share = json!({ "label": "big", "status": "partial", "originalBytes": 200_000, "budgetBytes": 16384 });
    assert_eq!(record["agents"][2]["handoff"]["refs"][0], share);
    assert_eq!(record["completion"]["projectedBytes"], finished.stdout.len() - 1);

    let graph = scratch.host(&["workflow-show", &id, "--graph"]).stdout;
    assert_has(&graph, "subgraph p0[\"Scan #34;all#34;\"]\n    a1[\"big\"]\n    a2[\"bad (failed)\"]\n  end");
    assert_has(&graph, "a2 --> a3");
    assert!(scratch.host(&["workflow-show", &id]).stdout.starts_with(&finished.stdout));
}

#[test]
fn sixty_four_results_of_any_size_get_the_same_shares_in_any_order() {
    let script = "const sizes = Array.from({ length: 64 }, (_, n) => Math.round(100 * 1000 ** ((n * 37 % 64) / 63)));
        const scans = await parallel(sizes.map((size, n) => () => agent(`<<bytes ${size}>>`, { label: `scan:${n}` })));
        const reports = await parallel([scans, scans.toReversed()].map((inputs) => () => agent('<<echo>>', { inputs })));
        return [reports[0].handoff.refs, reports[1].handoff.refs.reverse(), reports[0].output];";
    let result = &run(&Scratch::new(), script)["result"];
    assert_eq!(result[0], result[1]);
    assert!(text(&result[2]).len() <= 49152);
    for share in result[0].as_array().unwrap() {
        assert_has(text(&result[2]), &format!("label={} status={} ", text(&share["label"]), text(&share["status"])));
        assert!(share["status"] == "included" || share["budgetBytes"].as_u64() > Some(700), "{share}");
    }
}

#[test]
fn a_rollup_of_880_leaves_accounts_for_every_one() {
    let scratch = Scratch::with_config(json!({ "workflowMaxCalls": 1024 }));
    // Leaf 1 spells out a directive in its answer, which makes the local report that reads it fail.
    let script = "const task = (n) => n % 40 === 0 ? '<<fail broken>>' : n === 1 ? '<<say <>><<say <fail no>><<echo>> >>' : '<<bytes 300>>';
        const leaves = await parallel(Array.from({ length: 880 }, (_, n) => () => agent(task(n))));
        return (await rollup(leaves, '<<say merged>>', { groupSize: 8 })).coverage;";
    let record = start(&scratch, script, &["--json"]).finish_within(LONG_RUN).expect_code(0).json();
    assert_eq!(record["result"], json!({ "leaves": 880, "included": 851, "partial": 0, "omitted": 7, "failed": 22 }));
    assert_eq!(
        record["agents"].as_array().unwrap().len(),
        880 + 110 + 14 + 2 + 1 + 1,
        "the failed report has a second try"
    );
}

#[test]
fn a_bad_call_fails_alone_and_starts_no_child() {
    let scratch = Scratch::new();
    scratch
        .write("agent/pi-subagent/models-allowlist.json", r#"{ "default": "fake/small", "allowed": ["fake/small"] }"#);
    let foreign = run(&scratch, "return (await agent('a')).ref")["result"].to_string();
    let script = format!(
        "const one = await agent('a');
        const options = [{{ colour: 1 }}, {{ inputs: [one, one.ref] }}, {{ inputs: [{foreign}] }},
          {{ inputs: Array(65).fill(null) }}, {{ model: 'fake/large' }}, {{ schema: {{ type: 7 }} }},
          {{ agent_type: 'nobody' }}, {{ isolation: 'worktree' }}, {{ cwd: 'missing' }}];
        return parallel(options.map((bad) => async () => (await agent('<<mark started>>', bad)).error));"
    );
    let errors = &run(&scratch, &script)["result"];
    let causes = ["colour", "duplicate", "not a ref", "rollup()", "fake/large", "schema", "explorer", "git", "missing"];
    for (index, cause) in causes.into_iter().enumerate() {
        assert_has(text(&errors[index]), cause);
    }
    assert!(scratch.marked("started").pids().is_empty());
}

#[test]
fn a_schema_gives_a_checked_value_and_a_worker_that_never_matches_is_a_stated_gap() {
    let script = r#"const schema = { type: 'array', items: { type: 'integer' } };
        const good = await agent('<<say Looked.>><<submit {"value":[1,2]}>>', { label: 'good', schema });
        const bad = await agent('<<submit>><<submit>><<submit>><<hang>>', { label: 'bad', schema });
        const report = await agent('<<echo>>', { inputs: [good, bad] });
        return [good.structured, bad.ok, report.output];"#;
    let record = run(&Scratch::new(), script);
    assert_eq!([&record["result"][0], &record["result"][1]], [&json!([1, 2]), &json!(false)]);
    assert_has(text(&record["result"][2]), "[\n  1,\n  2\n]");
    assert_has(text(&record["result"][2]), "label=bad status=failed");
    assert_has(text(&record["agents"][1]["error"]), "3");
}

#[test]
fn only_accepted_work_is_ok() {
    let script = "const acceptance = { criteria: [{ id: 'tests', description: 'They pass' }] };
        const claim = (status) => `<<submit ${JSON.stringify({ answer: 'Done', acceptance: [{ id: 'tests', status, evidence: ['log'] }] })}>>`;
        const results = await parallel([claim('accepted'), claim('rejected'), 'nothing'].map((task) => () => agent(task, { acceptance })));
        return [results[0].output, ...results.map((result) => `${result.ok} ${result.acceptance.status} ${'ref' in result}`)];";
    let expected = json!(["Done", "true accepted true", "false rejected false", "false missing false"]);
    assert_eq!(run(&Scratch::new(), script)["result"], expected);
}

#[test]
fn an_operator_continues_one_session_in_call_order_and_keeps_its_setup() {
    let script = "const turn = (task, model) => agent(task, { operator: 'dev', model });
        await Promise.all([turn('<<sleep 200>>', 'fake/large'), turn('b', 'fake/small'), turn('c', 'fake/large'), turn('d')]);";
    let record = run(&Scratch::new(), script);
    let agents = &record["agents"];
    assert_eq!(column(&record, "status"), json!(["done", "failed", "done", "done"]));
    assert_has(text(&agents[1]["error"]), "keeps the `model`");
    for (earlier, later) in [(0, 2), (2, 3)] {
        assert_eq!(agents[earlier]["session"], agents[later]["session"]);
        assert!(agents[earlier]["endedAt"].as_u64() <= agents[later]["startedAt"].as_u64());
    }
}

#[test]
fn no_child_starts_past_the_limits_on_calls_and_cost() {
    let script = "return (await parallel(Array(4).fill(() => agent('a')))).map((result) => result.error ?? 'ok')";
    for (key, limit) in [("workflowMaxCalls", json!(2)), ("workflowMaxCost", json!(0.5))] {
        let record = run(&Scratch::with_config(json!({ key: limit, "workflowConcurrency": 1 })), script);
        let outcomes = record["result"].as_array().unwrap();
        assert_eq!(outcomes[..2], ["ok", "ok"]);
        outcomes[2..].iter().for_each(|error| assert_has(text(error), key));
        assert_eq!(record["usage"]["cost"]["total"], 0.5);
    }
    let scratch = Scratch::with_config(json!({ "workflowMaxCalls": 1 }));
    let stubborn = start(&scratch, "for (;;) await agent('a');", &[]).finish_within(LONG_RUN).expect_code(1);
    assert_has(&stubborn.stdout, "10000 refused past workflowMaxCalls");
}

#[test]
fn a_worker_for_one_serves_no_second_call() {
    let script =
        "const pid = async () => JSON.parse((await agent('<<state>>')).output).pid; return await pid() === await pid()";
    for reuse in [true, false] {
        assert_eq!(run(&Scratch::with_config(json!({ "reuseChildren": reuse })), script)["result"], false);
    }
}

/// One call has finished and one child is at work when the script reaches `ending`.
fn end_in_mid_run(ending: &str, interfere: impl FnOnce(&Running)) -> (Finished, Value) {
    let scratch = Scratch::new();
    let script = format!("agent('<<mark busy>><<hang>>'); await agent('<<wait busy>><<say kept>>'); {ending}");
    let running = start(&scratch, &script, &[]);
    scratch.marked("busy").started();
    let journal = run_folders(&scratch)[0].join("journal.jsonl");
    crate::support::wait_until("a call has settled", || journal.metadata().unwrap().len() > 0);
    interfere(&running);
    let finished = running.finish();
    assert!(!scratch.marked("busy").lives());
    let record = stored(&scratch, &run_id(&scratch));
    assert_eq!(record["agents"][0]["status"], "aborted");
    assert_eq!(fs::read_to_string(text(&record["agents"][1]["file"])).unwrap(), "kept");
    (finished, record)
}

#[test]
fn an_endless_loop_ends_the_run_even_inside_a_built_in() {
    let (finished, _) = end_in_mid_run("Array.prototype.indexOf.call({ length: 2 ** 53 - 1 }, 1);", |_| {});
    assert_has(&finished.expect_code(1).stdout, "more than 10 s");
}

#[test]
fn a_memory_bomb_ends_the_run() {
    let (finished, _) = end_in_mid_run("for (const all = [];;) all.push(new Array(1e5).fill(0));", |_| {});
    assert_has(&finished.expect_code(1).stdout, "128 MiB");
}

#[test]
fn calls_that_outlast_the_script_are_stopped_and_reported() {
    let (finished, _) = end_in_mid_run("return 1;", |_| {});
    assert_has(&finished.expect_code(0).stdout, "[Gaps: 1 stopped because the script returned without awaiting them.]");
}

#[cfg(unix)]
#[test]
fn cancelling_stops_every_child_and_says_how_to_go_on() {
    use rustix::process::{Pid, Signal, kill_process};
    let interrupt = |host: &Running| kill_process(Pid::from_child(&host.0), Signal::INT).unwrap();
    let (finished, record) = end_in_mid_run("await parallel(Array(20).fill(() => agent('<<hang>>')));", interrupt);
    assert_eq!(record["status"], "aborted");
    assert_has(&finished.expect_code(130).stdout, &format!("resume_from_run_id: {}", record["runId"]));
}

#[test]
fn a_promise_that_never_settles_ends_the_run() {
    let finished = start(&Scratch::new(), "await agent('a'); await new Promise(() => {});", &[]).finish();
    assert_has(&finished.stdout, " agents=1 ok=1 failed=0 ");
    assert_has(&finished.expect_code(1).stdout, "can never settle");
}

#[test]
fn a_refused_run_leaves_nothing() {
    let scratch = Scratch::new();
    for (script, arguments, cause) in [
        ("await agent('a');\nconst b = ;", &[][..], "line 2, column 11"),
        (&" ".repeat(512 << 10).replacen(' ', "1;", 1), &[], "512 KiB"),
        ("return 1", &["--resume", "../sessions"], "not a run id"),
        ("return 1", &["--resume", "wf_000000000000"], "no run wf_000000000000"),
    ] {
        assert_has(&start(&scratch, script, arguments).finish().expect_code(2).stderr, cause);
    }
    assert!(run_folders(&scratch).is_empty());
}

#[test]
fn args_that_are_not_json_stay_a_string() {
    let finished = start(&Scratch::new(), "return [args]", &["--json", "--args", "-fix {it}"]).finish();
    assert_eq!(finished.json()["result"], json!(["-fix {it}"]));
}

#[test]
fn a_final_state_that_cannot_be_written_fails_the_run_and_keeps_its_value() {
    let scratch = Scratch::new();
    let running = start(&scratch, "await agent('<<mark busy>><<wait go>>'); return 'the report'", &[]);
    scratch.marked("busy").started();
    let record = run_folders(&scratch)[0].join("workflow.json");
    fs::remove_file(&record).and_then(|()| fs::create_dir(&record)).unwrap();
    scratch.write("go", "");
    let finished = running.finish().expect_code(1);
    assert_has(&finished.stdout, "final state was not saved");
    assert_has(&finished.stdout, "\nthe report");
}

#[test]
fn a_run_in_which_no_call_succeeded_has_failed_and_keeps_its_value() {
    let script = "await agent('<<fail broken>>'); await agent('a', { colour: 1 }); return 'no faults'";
    let finished = start(&Scratch::new(), script, &[]).finish().expect_code(1);
    assert_has(&finished.stdout, "]\nError: No call succeeded. The first, agent-1: broken\nno faults\n");
    assert_eq!(run(&Scratch::new(), "return 'no calls'")["status"], "done");
}

#[test]
fn a_spent_quota_ends_the_run_early_and_it_can_be_resumed() {
    let scratch = Scratch::with_config(json!({ "workflowConcurrency": 1 }));
    let script = "await agent('a'); await parallel(Array(20).fill(() => agent('<<mark tried>>' + args)))";
    let finished = start(&scratch, script, &["--args", "<<fail insufficient_quota>>"]).finish().expect_code(1);
    assert_has(&finished.stdout, "Error: 3 children in a row failed on a spent quota");
    assert_eq!(scratch.marked("tried").pids().len(), 3);
    let resumed = scratch.host(&["workflow", "--resume", &run_id(&scratch), "--args", "mended"]).expect_code(0);
    assert_has(&resumed.stdout, "Replayed 1 of 21 calls");
}

const WITH_ANSWERS: &str = "export const meta = { name: 'shout', description: 'Says it loudly' };
    return (await agent(`<<say ${args}>>`)).toUpperCase();";

#[test]
fn a_saved_script_runs_by_name_or_from_another_and_a_file_from_elsewhere_keeps_results() {
    let scratch = Scratch::new();
    scratch.write("agent/workflows/shout.js", WITH_ANSWERS);
    for name in ["shout", "agent/workflows/shout.js"] {
        let record = scratch.host(&["workflow", name, "--args", "hi", "--json"]).expect_code(0).json();
        assert_eq!([&record["result"], &record["dialect"]], ["HI", "answers"]);
    }
    assert_has(&scratch.host(&["workflow", "whisper"]).expect_code(2).stderr, "Saved workflows: shout, audit");
    assert_has(&start(&scratch, WITH_ANSWERS, &[]).finish().expect_code(1).stdout, "used .toUpperCase on a result");

    let first = run(&scratch, "return [await workflow('shout', 'a'), (await agent('<<say b>>')).output]");
    assert_eq!([&first["result"], &column(&first, "phase")], [&json!(["A", "b"]), &json!(["shout", null])]);
    assert_has(&scratch.host(&["workflow", "--resume", text(&first["runId"])]).stdout, "Replayed 2 of 2 calls");
}

#[test]
fn a_wrong_dialect_fails_the_run_and_its_resume_pays_for_nothing_twice() {
    let scratch = Scratch::with_config(json!({ "workflowConcurrency": 2 }));
    let script = "const tasks = ['<<wait slow>><<say a>>', '<<mark slow>><<wait go>><<say b>>'];
        return pipeline(tasks, (task) => agent(task), (answer) => `${answer}!`);";
    let running = start(&scratch, script, &["--json"]);
    scratch.marked("slow").started();
    let journal = run_folders(&scratch)[0].join("journal.jsonl");
    crate::support::wait_until("a call has settled", || journal.metadata().unwrap().len() > 0);
    scratch.write("go", "");
    let failed = running.finish().expect_code(1).json();
    assert_has(text(&failed["error"]), "resume with dialect: \"answers\"");

    let mended =
        scratch.host(&["workflow", "--resume", text(&failed["runId"]), "--dialect", "answers", "--json"]).json();
    assert_eq!([&mended["result"], &column(&mended, "startedAt")], [&json!(["a!", "b!"]), &json!([null, null])]);
    let again = scratch.host(&["workflow", "--resume", text(&mended["runId"]), "--json"]).expect_code(0).json();
    assert_eq!(again["result"], mended["result"]);
}

#[test]
fn runs_are_listed_with_their_status_cost_and_project_and_filtered_by_them() {
    let scratch = Scratch::new();
    let done = run(&scratch, "export const meta = { name: 'audit' }; await agent('a')");
    start(&scratch, "throw 1", &[]).finish().expect_code(1);
    let list = |filter: &[&str]| scratch.host(&[&["workflow-list"], filter].concat()).expect_code(0).stdout;
    assert_eq!(list(&["--project"]).lines().count(), 2);
    for filter in [["--status", "done"], ["--min-cost", "0.1"]] {
        let line = list(&filter);
        let columns: Vec<_> = line.split_whitespace().skip(1).collect();
        assert_eq!(columns[..5], [text(&done["runId"]), "done", "1/1", "$0.2500", "audit"]);
        assert!(line.lines().count() == 1 && line.trim_end().ends_with(text(&done["project"])), "{line}");
    }
    assert_eq!(list(&["--project", "elsewhere", "--json"]).trim(), "[]");
}
