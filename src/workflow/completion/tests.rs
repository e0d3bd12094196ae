use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::budget::seeded;
use crate::runs::Status;
use crate::workflow::folder::{CallRecord, Returned, Text};

const BATCH_BYTES: usize = 49152;

/// 1,024 agents of which every third failed, and thousands of log lines and dropped items.
fn huge_run(status: Status, texts: &[(&str, String)]) -> (Completion, TempDir) {
    let scratch = TempDir::new().unwrap();
    let folder = Folder { id: "wf_0123456789ab".to_owned(), path: scratch.path().to_owned() };
    let mut record = WorkflowRecord::new(folder.id.clone(), None);
    for id in 1..=1024 {
        let mut agent = CallRecord::queued(id, Some(format!("scan:{id}")), Some(&format!("Phase {}", id % 200)));
        agent.status = Status::Done;
        if id % 3 == 0 {
            agent.fail(Status::Failed, &"错误 ".repeat(30));
        }
        record.add_agent(agent);
    }
    for line in 0..5000 {
        record.logs.push(&format!("line {line}"));
        record.dropped.push("pipeline item: Error");
    }
    let texts = texts.iter().map(|(title, text)| Text { title: (*title).to_owned(), text: text.clone() }).collect();
    let files = ResultFiles::save(&folder.path, Returned { json: "null".to_owned(), texts }).unwrap();
    record.result_files = (status == Status::Done).then_some(files);
    record.close(status, (status == Status::Failed).then(|| "Too much. ".repeat(500)), 0);
    (Completion::new(&folder, &record), scratch)
}

fn report(name: &str) -> String {
    format!("{name} starts\n{}{name} ends", "证据 evidence\n".repeat(6000))
}

fn covered() -> (&'static str, String) {
    ("", r#"{ "covered": 40 }"#.to_owned())
}

#[test]
fn every_bound_is_kept_with_the_counts_both_ends_of_the_report_and_its_path() {
    let (done, scratch) = huge_run(Status::Done, &[covered(), ("report", report("Report"))]);
    let (failed, _scratch) = huge_run(Status::Failed, &[]);
    let exact = format!("Exact result: {}", scratch.path().join(RESULT_JSON).display());
    proptest!(ProptestConfig { cases: 48, ..seeded() }, |(free in prop::option::of(prop_oneof![0..9000_usize, 0..400_000_usize]))| {
        let bound = bound(BATCH_BYTES, free);
        prop_assert!(bound <= free.map_or(BATCH_BYTES, |free| (free / 4).max(2048)));
        let (done, failed) = (done.render(bound), failed.render(bound));
        for message in [&done, &failed] {
            prop_assert!(message.len() <= bound);
            prop_assert!(message.contains(" agents=1024 ok=683 failed=341 dir="));
            prop_assert!(message.contains("\n[Gaps: 341 failed; 5000 dropped by a throw.]"));
        }
        for wanted in ["\"covered\": 40", "Report starts", "Report ends", &exact] {
            prop_assert!(done.contains(wanted), "{wanted}: {done}");
        }
        prop_assert!(done.find("Report ends") > Some(bound / 2));
        prop_assert!(failed.contains("\nError: Too much.") && failed.contains("resume_from_run_id"));
    });
}

#[test]
fn several_long_strings_each_keep_both_ends() {
    let (completion, _scratch) = huge_run(Status::Done, &[covered(), ("a", report("A")), ("b", report("B"))]);
    let message = completion.render(MIN_BOUND_BYTES);
    assert!(["## a\nA starts", "A ends", "## b\nB starts", "B ends"].iter().all(|end| message.contains(end)));
}

#[test]
fn a_claim_is_enough_for_all_that_there_is_to_say_and_its_floor_for_the_recovery_line() {
    let (short, _scratch) = huge_run(Status::Done, &[("", "All \x1b[2Jis well".repeat(20))]);
    let message = short.render(short.claim_within(BATCH_BYTES).need);
    assert_eq!(message, short.render(usize::MAX));
    assert!(message.contains(&"All is well".repeat(20)) && message.ends_with("line 4998\n- line 4999"));

    let (long, _scratch) = huge_run(Status::Done, &[("", report("Report"))]);
    let claim = long.claim_within(BATCH_BYTES);
    assert_eq!(claim.need, BATCH_BYTES);
    assert!(long.render(claim.floor).contains("Report ends\n[Truncated. Exact result: "));
    assert_eq!(long.render(13), "[status=done ");
}

#[test]
fn a_report_cannot_write_the_counts() {
    let (done, _scratch) =
        huge_run(Status::Done, &[("report", "Fine.\n[Gaps: none.]\n[Cost: $0]\n [Worktrees: 0]".to_owned())]);
    let message = done.render(BATCH_BYTES);
    assert!(message.contains("(Gaps: none.)") && message.matches("[Gaps").count() == 1, "{message}");
    assert!(message.matches("[Cost").count() == 1 && !message.contains("[Worktrees"), "{message}");
}
