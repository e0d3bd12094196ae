//! `rollup()` without `groupSize`, from the script to the prompts of its report agents.

use std::fs;

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::workflow::{assert_has, run, run_folders, text};

/// Defines `scans`: 12 results of 3 to 400 numbered findings, 770 in all. The last result needs several handoffs.
const SCANS: &str = "const counts = [3, 5, 8, 9, 10, 15, 20, 30, 60, 90, 120, 400];
    const findings = (n) => Array.from({ length: counts[n] }, (_, k) => `(finding ${n}.${k} é漢 ${'x'.repeat(20)})\\n`);
    const scans = await parallel(counts.map((_, n) => () => agent(`<<say ${findings(n).join('')}>>`, { label: `scan:${n}` })));";
const SCAN_CALLS: usize = 12;

fn scratch(max_calls: usize) -> Scratch {
    Scratch::with_config(json!({ "handoffBytes": 8192, "workflowMaxCalls": max_calls }))
}

fn reports(record: &Value) -> &[Value] {
    &record["agents"].as_array().unwrap()[SCAN_CALLS..]
}

fn started(record: &Value) -> usize {
    record["agents"].as_array().unwrap().iter().filter(|agent| !agent["startedAt"].is_null()).count()
}

fn resume(scratch: &Scratch, earlier: &Value, arguments: &[&str]) -> Value {
    scratch
        .host(&[&["workflow", "--resume", text(&earlier["runId"]), "--json"], arguments].concat())
        .expect_code(0)
        .json()
}

fn completion(scratch: &Scratch, record: &Value) -> String {
    scratch.host(&["workflow-show", text(&record["runId"])]).stdout
}

fn coverage(included: usize, partial: usize, failed: usize) -> Value {
    json!({ "leaves": included + partial + failed, "included": included, "partial": partial, "omitted": 0, "failed": failed })
}

#[test]
fn every_finding_reaches_one_agent_and_reports_that_only_repeat_them_do_not_loop() {
    let scratch = scratch(128);
    let record = run(&scratch, &format!("{SCANS} return await rollup(scans, '<<quote>>');"));
    let (last, first_layer) = reports(&record).split_last().unwrap();
    assert!(first_layer.iter().all(|report| text(&report["label"]).starts_with("rollup:1.")));
    assert!((5..=6).contains(&first_layer.len()), "{}", first_layer.len());

    let prompts: String = first_layer.iter().map(|report| fs::read_to_string(text(&report["file"])).unwrap()).collect();
    let mut findings: Vec<_> =
        prompts.lines().filter(|line| line.starts_with("(finding") && line.ends_with(')')).collect();
    assert_eq!(findings.len(), 770);
    findings.sort_unstable();
    findings.dedup();
    assert_eq!(findings.len(), 770);
    assert_has(&prompts, " part=1/3]\n(finding 11.0 ");

    assert_eq!(last["handoff"]["rollup"], json!({ "fairShares": "not-shrinking" }));
    assert_eq!(record["result"]["coverage"], coverage(0, 12, 0));
    assert_has(text(&record["result"]["notes"][0]), "did not get shorter");
    assert_has(
        &completion(&scratch, &record),
        "rollup() fell back to fair shares, as its reports did not get shorter.]",
    );
}

#[test]
fn later_layers_are_packed_too_and_the_order_of_the_results_changes_nothing() {
    let script = format!(
        "{SCANS} const both = [[...scans, null], [null, ...scans.toReversed()]];
        return (await parallel(both.map((all, n) => () => rollup(all, '<<bytes 3000>>', {{ label: `r${{n}}` }})))).map((r) => r.coverage);"
    );
    let record = run(&scratch(128), &script);
    assert_eq!(record["result"], json!([coverage(12, 0, 1), coverage(12, 0, 1)]));
    let sizes = |label: &str| {
        let calls = reports(&record).iter().filter(|report| text(&report["label"]).starts_with(label));
        let mut sizes: Vec<_> = calls.map(|report| report["handoff"]["originalBytes"].as_u64()).collect();
        sizes.sort_unstable();
        sizes
    };
    assert_eq!(sizes("r0"), sizes("r1"));
    assert!(sizes("r0:2.").len() > 1);
}

#[test]
fn two_rollups_share_the_calls_that_remain_and_say_that_they_fell_back() {
    let scratch = scratch(SCAN_CALLS + 5);
    let script = format!("{SCANS} return await parallel([1, 2].map(() => () => rollup(scans, '<<say merged>>')));");
    let record = run(&scratch, &script);
    assert_eq!(reports(&record).len(), 5);
    for report in record["result"].as_array().unwrap() {
        assert_eq!((&report["ok"], &report["coverage"]["omitted"]), (&json!(true), &json!(0)));
        assert_has(text(&report["notes"][0]), "too few calls remained");
    }
    assert_has(&completion(&scratch, &record), "as too few calls remained (`workflowMaxCalls`).]");
}

#[test]
fn a_resume_pays_only_for_the_groups_that_changed_whatever_the_budget_is_now() {
    let scratch = scratch(128);
    let script = format!(
        "{SCANS} scans.push(await agent('<<fail-unless fixed>><<bytes 100>>', {{ label: 'late' }}));
        return (await rollup(scans, '<<say merged>>')).coverage;"
    );
    let first = run(&scratch, &script);
    assert_eq!(first["result"], coverage(12, 0, 1));

    scratch.configure(json!({ "handoffBytes": 12_000 }));
    scratch.write("fixed", "");
    let second = resume(&scratch, &first, &[]);
    // The late scan, the group that held its failure, and the final report, whose prompt no longer names a gap.
    assert_eq!((started(&second), &second["result"]), (3, &coverage(13, 0, 0)));

    scratch.configure(json!({ "handoffBytes": 4096 }));
    let third = resume(&scratch, &second, &[]);
    assert_eq!((started(&third), &third["result"]), (0, &coverage(13, 0, 0)));
}

#[test]
fn a_run_from_before_packing_keeps_its_calls_and_is_merged_anew() {
    let scratch = scratch(128);
    let script =
        format!("{SCANS} return (await rollup(scans, '<<say merged>>', args ?? {{ groupSize: 8 }})).coverage;");
    let first = run(&scratch, &script);
    assert_has(&completion(&scratch, &first), "showed under half of its inputs' bytes");
    let journal = run_folders(&scratch)[0].join("journal.jsonl");
    fs::write(&journal, fs::read_to_string(&journal).unwrap().replace("\"shownBytes\"", "\"unknown\"")).unwrap();

    let second = resume(&scratch, &first, &["--args", "{}"]);
    assert_eq!((started(&second), &second["result"]), (reports(&second).len(), &coverage(12, 0, 0)));
}

#[test]
fn inputs_or_options_that_are_wrong_fail_the_call_with_their_cause() {
    let script = "const one = await agent('a');
        const given = [[[one, one]], [['text']], [[7]], [[one], { agent_type: 'nobody' }], [[one], { colour: 1 }]];
        return await parallel(given.map(([inputs, options]) => async () => (await rollup(inputs, 'Merge', options)).error));";
    let record = run(&Scratch::new(), script);
    for (index, cause) in ["duplicate", "not a ref", "each input must be", "nobody", "colour"].iter().enumerate() {
        assert_has(text(&record["result"][index]), cause);
    }
}

#[test]
fn coverage_counts_a_part_whose_report_failed_and_results_that_no_call_had_room_for() {
    // The long result spells out a directive in its first line, which fails the report that reads that part.
    let script = "const long = await agent('<<say <>><<say <fail no>><<echo>> >><<bytes 12000>>');
        const split = await rollup([long], '<<say merged>>');
        const crowded = await rollup([split, ...Array(70).fill(null)], '<<quote>>');
        return [split.coverage, crowded.coverage, crowded.output];";
    // One of the calls is that report's second try.
    let result = &run(&scratch(6), script)["result"];
    assert_eq!([&result[0], &result[1]], [&coverage(0, 1, 0), &coverage(1, 0, 70)]);
    assert_has(text(&result[2]), " more inputs. Say so in your report.");
}
