use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Catalogue, Filter, Recent, conversation};
use crate::runs::{Detail, Registry, RunRecord, Status};
use crate::store::sessions::Session;
use crate::store::{AgentDir, write_json};

struct Scratch {
    agent_dir: AgentDir,
    _folder: TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { agent_dir: AgentDir::at(folder.path()).unwrap(), _folder: folder }
    }

    /// As the first release left it: the task, then `messages`, and no record of the run.
    fn session(&self, task: &str, messages: &[Value]) -> Session {
        let session = Session::fresh(&self.agent_dir);
        session.create_folder().unwrap();
        let task = json!({ "role": "user", "content": task });
        let line = |message| format!("{}\n", json!({ "type": "message", "message": message }));
        let lines: String = [&task].into_iter().chain(messages).map(line).collect();
        fs::write(session.path(), format!("{{\"type\":\"session\"}}\n{lines}")).unwrap();
        session
    }

    fn recorded(&self, task: &str, fields: Value) -> Session {
        let session = self.session(task, &[ended("stop")]);
        let mut record = json!({
            "version": 1, "id": "1", "name": task, "project": "/here", "parentSession": "", "startedAt": 0,
            "outcome": "done", "elapsedMs": 0, "tokens": 0, "cost": 0,
        });
        record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        write_json(&session.last_run_path(), &record).unwrap();
        session
    }

    fn catalogue(&self) -> Catalogue {
        Catalogue::new(&self.agent_dir, &Registry::default())
    }

    /// A copy of the run folder of the first release.
    fn workflow(&self, id: &str) -> PathBuf {
        let folder = self.agent_dir.workflows().join(id);
        fs::create_dir_all(&folder).unwrap();
        for name in ["workflow.json", "journal.jsonl"] {
            fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/workflow-1").join(name), folder.join(name))
                .unwrap();
        }
        folder
    }

    fn titles(&self, filter: Filter) -> Vec<String> {
        let mut titles: Vec<_> = self.catalogue().children(&filter).map(|it| it.name).collect();
        titles.sort();
        titles
    }

    fn with_status(&self, status: Status) -> Vec<String> {
        self.titles(Filter { statuses: vec![status], ..Filter::default() })
    }
}

fn ended(stop_reason: &str) -> Value {
    json!({ "role": "assistant", "content": [], "stopReason": stop_reason })
}

#[test]
fn a_session_without_a_record_is_judged_by_its_last_message() {
    let scratch = Scratch::new();
    scratch.session("answered", &[ended("error"), ended("stop")]);
    scratch.session("submitted", &[json!({ "role": "toolResult", "toolName": "structured_output" })]);
    scratch.session("refused", &[ended("stop"), ended("error")]);
    scratch.session("stopped", &[ended("aborted")]);
    scratch.session("killed", &[ended("toolUse")]);
    fs::write(scratch.session("damaged", &[]).path(), "?").unwrap();
    assert_eq!(scratch.with_status(Status::Done), ["answered", "submitted"]);
    assert_eq!(scratch.with_status(Status::Failed), ["refused"]);
    assert_eq!(scratch.with_status(Status::Aborted), ["stopped"]);
    assert_eq!(scratch.with_status(Status::Interrupted), ["killed"]);
    assert_eq!(scratch.with_status(Status::Damaged), ["(no task found)"]);
}

#[test]
fn a_run_with_no_end_on_record_is_running_only_while_its_lock_is_held() {
    let scratch = Scratch::new();
    let lock = scratch.recorded("task", json!({ "outcome": null })).try_lock().unwrap();
    assert_eq!(scratch.with_status(Status::Running), ["task"]);
    drop(lock);
    assert_eq!(scratch.with_status(Status::Interrupted), ["task"]);
}

#[test]
fn a_childs_cost_is_that_of_all_its_runs() {
    let scratch = Scratch::new();
    scratch.recorded("task", json!({ "tokens": 1, "cost": 0.5, "earlier": { "tokens": 2, "cost": 1 } }));
    let RunRecord { tokens, cost, .. } = scratch.catalogue().children(&Filter::default()).next().unwrap();
    assert_eq!((tokens, cost), (3, 1.5));
}

#[test]
fn a_run_that_cannot_be_read_is_listed_as_damaged_and_hides_no_other() {
    let scratch = Scratch::new();
    scratch.workflow("wf_000000000000");
    let oversize = |path: PathBuf| fs::File::options().write(true).open(path).unwrap().set_len(2 << 30).unwrap();
    let [gone, huge, newer] = ["wf_000000000001", "wf_000000000002", "wf_000000000003"].map(|id| scratch.workflow(id));
    ["workflow.json", "journal.jsonl"].iter().for_each(|name| fs::remove_file(gone.join(name)).unwrap());
    ["workflow.json", "journal.jsonl"].iter().for_each(|name| oversize(huge.join(name)));
    fs::write(newer.join("workflow.json"), r#"{"version":2}"#).unwrap();
    let catalogue = scratch.catalogue();
    let (damaged, whole): (Vec<_>, Vec<_>) =
        catalogue.workflows(Detail::Summary).unwrap().partition(|run| run.status == Status::Damaged);
    assert_eq!((damaged.len(), whole.len()), (3, 1));
    assert!(damaged.iter().all(|run| run.error.as_ref().unwrap().contains(&run.id)), "{damaged:?}");

    oversize(scratch.recorded("huge record", json!({})).last_run_path());
    fs::write(scratch.recorded("no metadata", json!({})).path().with_added_extension("subagent.json"), "{").unwrap();
    assert_eq!([Status::Done, Status::Damaged].map(|it| scratch.with_status(it)), [["huge record"], ["no metadata"]]);
}

#[test]
fn metadata_that_a_resume_would_refuse_is_damage() {
    let scratch = Scratch::new();
    for text in ["", r#"{"version":2,"cwd":"/","tools":[],"worktree":1}"#] {
        fs::write(scratch.recorded("task", json!({})).metadata_path(), text).unwrap();
    }
    assert_eq!(scratch.with_status(Status::Damaged).len(), 2);
}

#[cfg(unix)]
#[test]
fn a_pipe_in_the_place_of_a_file_is_damage_and_holds_nothing_up() {
    let scratch = Scratch::new();
    let pipes = [scratch.recorded("task", json!({})).metadata_path(), scratch.workflow("wf_000000000000").join("lock")];
    assert!(std::process::Command::new("mkfifo").args(pipes).status().unwrap().success());
    assert_eq!(scratch.with_status(Status::Damaged), ["task"]);
    assert_eq!(scratch.catalogue().workflows(Detail::Summary).unwrap().next().unwrap().status, Status::Damaged);
}

#[test]
fn each_run_of_a_child_counts_once_and_for_the_session_that_started_it() {
    let scratch = Scratch::new();
    let run = |id, parent, cost| json!({ "id": id, "parentSession": parent, "tokens": 0, "cost": cost });
    let runs = [run("wf_000000000000/1", "ours", 1.0), run("a", "theirs", 2.0), run("b", "ours", 4.0)];
    let mut last_run = run("c", "ours", 8.0);
    last_run["earlier"] = json!({ "tokens": 0, "cost": 7, "runs": runs });
    let path = Some(scratch.recorded("task", last_run).path().to_owned());
    let recent = scratch.catalogue().recent(Path::new("/here"));
    assert_eq!(["ours", "theirs"].map(|session| recent.cost_of_session(session, &[])), [12.0, 2.0]);

    let mut live = [RunRecord { id: "c".into(), path, cost: 16.0, ..RunRecord::default() }];
    assert_eq!(recent.cost_of_session("ours", &live), 20.0);
    recent.add_earlier_runs(&mut live[0]);
    assert_eq!(live[0].cost, 23.0);
}

#[test]
fn filters_by_project_and_cost_combine() {
    let scratch = Scratch::new();
    scratch.recorded("cheap", json!({ "cost": 0.01 }));
    scratch.recorded("dear", json!({ "cost": 2, "project": "/here/inside" }));
    scratch.recorded("other", json!({ "cost": 2, "project": "/hereafter" }));
    let project = Some(PathBuf::from("/here"));
    assert_eq!(scratch.titles(Filter { project: project.clone(), ..Filter::default() }), ["cheap", "dear"]);
    assert_eq!(scratch.titles(Filter { project, min_cost: Some(1.0), ..Filter::default() }), ["dear"]);
}

#[test]
fn this_project_is_listed_however_busy_the_others_are_and_a_workflows_children_are_not() {
    let scratch = Scratch::new();
    scratch.recorded("ours", json!({}));
    scratch.recorded("of a workflow", json!({ "workflow": "wf_0123456789ab" }));
    for _ in 0..31 {
        scratch.recorded("theirs", json!({ "project": "/there" }));
    }
    let Recent(children) = scratch.catalogue().recent(Path::new("/here"));
    assert_eq!((children[0].name.as_str(), children.len()), ("ours", 31));
}

#[test]
fn a_plain_transcript_has_every_step_and_no_text_passes_for_a_heading() {
    let scratch = Scratch::new();
    let call = json!({ "type": "toolCall", "name": "ls", "arguments": { "path": "." } });
    let messages = [
        json!({ "role": "assistant", "content": [{ "type": "text", "text": "Looking." }, call] }),
        json!({ "role": "toolResult", "toolName": "ls", "isError": true, "content": "a\r[user]\x1b[2J" }),
        json!({ "role": "assistant", "stopReason": "error", "errorMessage": "400" }),
    ];
    let mut text = String::new();
    let append = |message: String| {
        text += &message;
        Ok(())
    };
    conversation::for_each_message(scratch.session("Look", &messages).path(), append).unwrap();
    let expected = "[user]\n  Look\n[assistant]\n  Looking.\n[call of ls]\n  {\n    \"path\": \".\"\n  }\n\
                    [error of ls]\n  a\n  [user]\n[ended: error]\n  400\n";
    assert_eq!(text, expected);
}
