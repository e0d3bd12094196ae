use std::io::read_to_string;
use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::runs::Stats;

/// The same session's ledger as two hosts see it.
fn two_hosts() -> (TempDir, Ledger, Ledger) {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| Ledger::of(&AgentDir::at(folder.path()).unwrap(), "owner").unwrap());
    (folder, first, second)
}

fn begin(ledger: &Ledger, id: &str) {
    ledger.begin(id, Some(Ending::default()), Wakes::Always).unwrap();
}

fn finish(ledger: &Ledger, id: &str) {
    let done = Ending { stats: Stats { status: Status::Done, ..Stats::default() }, ..Ending::default() };
    ledger.finish_child(id, done, "yes".into(), Wakes::Always);
}

fn state(ledger: &Ledger, id: &str) -> (Stage, Status, String) {
    let record = ledger.get(id).unwrap();
    let answer = read_to_string(ledger.answer(id).unwrap().reader().unwrap()).unwrap();
    (record.stage, record.child.unwrap().stats.status, answer)
}

#[test]
fn a_result_is_pending_from_the_end_of_its_run_until_it_is_marked() {
    let (_folder, ledger, _) = two_hosts();
    begin(&ledger, "a");
    assert_eq!(state(&ledger, "a"), (Stage::Running, Status::Running, String::new()));
    finish(&ledger, "a");
    assert_eq!(state(&ledger, "a"), (Stage::Undelivered, Status::Done, "yes".into()));
    ledger.mark_delivered("a").unwrap();
    assert_eq!(state(&ledger, "a"), (Stage::Delivered, Status::Done, "yes".into()));
    assert_eq!(fs::read_dir(&ledger.pending).unwrap().count(), 0);
}

#[test]
fn a_result_belongs_to_the_host_that_started_the_run_and_then_to_the_first_that_looks() {
    let (_folder, first, second) = two_hosts();
    begin(&first, "a");
    finish(&first, "a");
    assert_eq!(second.get("a").unwrap().stage, Stage::Elsewhere);
    first.release_results();
    assert_eq!(state(&second, "a"), (Stage::Undelivered, Status::Done, "yes".into()));
    first.hold_results();
    assert_eq!(first.get("a").unwrap().stage, Stage::Elsewhere);
}

#[test]
fn a_host_with_no_pi_keeps_its_claim_only_while_the_run_lasts() {
    let (_folder, kept, next) = two_hosts();
    begin(&kept, "a");
    kept.release_results();
    assert_eq!(next.get("a").unwrap().stage, Stage::Elsewhere);
    finish(&kept, "a");
    assert_eq!(next.get("a").unwrap().stage, Stage::Undelivered);
}

#[test]
fn a_run_whose_host_is_gone_has_lost_it_and_a_damaged_one_has_failed() {
    let (_folder, dead, ledger) = two_hosts();
    begin(&dead, "a");
    drop(dead);
    assert!(ledger.get("a").unwrap().has_lost_its_host());
    fs::write(record_in(&ledger.pending, "a"), "{").unwrap();
    assert_eq!(state(&ledger, "a"), (Stage::Undelivered, Status::Failed, String::new()));
}

#[test]
fn a_lock_or_a_record_that_cannot_be_opened_is_no_ending() {
    for extension in ["lock", "json"] {
        let (_folder, dead, ledger) = two_hosts();
        begin(&dead, "a");
        drop(dead);
        let path = record_in(&ledger.pending, "a").with_extension(extension);
        fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
        assert!(matches!(ledger.get("a").unwrap().stage, Stage::Unknown(_)), "{extension}");
    }
}

#[test]
fn a_result_that_cannot_be_stored_is_still_done_and_says_so() {
    let (_folder, ledger, next) = two_hosts();
    begin(&ledger, "a");
    let answer_path = record_in(&ledger.pending, "a").with_extension("txt");
    fs::create_dir(&answer_path).unwrap();
    finish(&ledger, "a");
    assert_eq!(state(&ledger, "a"), (Stage::Undelivered, Status::Done, "yes".into()));
    drop(ledger);
    let ending = next.get("a").unwrap().child.unwrap();
    assert_eq!(ending.stats.status, Status::Done);
    assert!(ending.notes[0].contains("could not be stored"));
}

#[test]
fn an_id_cannot_lead_out_of_the_ledger() {
    let (folder, ledger, _) = two_hosts();
    begin(&ledger, "a");
    assert!(ledger.get("../pending/a").is_none());
    assert!(Ledger::of(&AgentDir::at(folder.path()).unwrap(), "..").is_err());
}

#[test]
fn format_1_still_opens() {
    let delivered = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/delivery-1");
    let ledger = Ledger { pending: delivered.join("none"), delivered, memory: Arc::default() };
    assert_eq!(state(&ledger, "0123456789ab"), (Stage::Delivered, Status::Done, "The answer.\n".into()));
    let LedgerEntry { child, wakes, .. } = ledger.get("0123456789ab").unwrap();
    let ending = child.unwrap();
    assert_eq!((ending.label.unwrap().to_string(), ending.usage.input), ("audit".to_owned(), 100));
    assert_eq!((ending.session.unwrap().ends_with("session.jsonl"), ending.notes.len()), (true, 1));
    assert_eq!(wakes, Wakes::Always);
    assert!(ledger.get("wf_0123456789ab").unwrap().child.is_none());
}
