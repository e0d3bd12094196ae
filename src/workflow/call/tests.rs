use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::*;
use crate::child::Situation;
use crate::child::testing::Scene;
use crate::pi::fake::{self, Fake, seconds};
use crate::runs::{Actor, Describe, Detail, Handle, Kind, NewRun, Run, RunRecord, Stop, Waiter};
use crate::settings::config::Config;
use crate::store::Lock;
use crate::workflow::context::{FindWorktree, Prepared};
use crate::workflow::folder::{Folder, WorkflowRecord};
use crate::workflow::monitor::Monitor;
use crate::workflow::replay::Earlier;

const NO_QUOTA: &str = "429 You exceeded your current quota (insufficient_quota)";

thread_local! {
    /// When the provider of the task `limited` serves again. A paused clock starts at about the real time.
    static RESET: Instant = Instant::now() + seconds(4 * 3600);
}

/// A run whose calls the test makes, in the place of a script.
struct Stage {
    context: RunContext,
    fake: Arc<Fake>,
    run: Run,
    lock: Lock,
    scratch: TempDir,
}

/// Says `ok` for $0.25. A task that is a number takes that many seconds, and other words have their own effects.
fn model(request: &fake::Request) -> fake::Reply {
    let latest = request.messages.last().unwrap();
    match request.task() {
        "no quota" => fake::Reply::error(NO_QUOTA),
        "limited" if request.turn == 0 => fake::Reply::command("send", seconds(1)),
        "limited" if request.at < RESET.with(|at| *at) => fake::Reply::error("429 Try again in 5 hours"),
        "broken" => fake::Reply::error("400 Bad request"),
        "busy" if request.messages.len() == 1 => {
            fake::Reply::command(format!("step {}", request.turn), seconds(10)).costing(0.25)
        }
        "busy" => fake::Reply::text(latest),
        task => fake::Reply::text("ok").taking(seconds(task.parse().unwrap_or(0))).costing(0.25),
    }
}

impl Stage {
    async fn new(configure: impl FnOnce(&mut Config)) -> Self {
        let Scene { fake, mut situation, folder } = Scene::new(model);
        configure(&mut situation.config);
        Self::start(Arc::new(situation), fake, folder, None).await
    }

    async fn start(situation: Arc<Situation>, fake: Arc<Fake>, scratch: TempDir, earlier: Option<Earlier>) -> Self {
        let folder = Folder::new(&situation.host.agent_dir);
        let record = WorkflowRecord::new(folder.id.clone(), None);
        let (lock, journal) = folder.create("", "null", &record).unwrap();
        let monitor = Monitor::new(folder.path.clone(), record);
        let (id, kind) = (folder.id.clone(), Kind::Workflow(Arc::new(monitor.clone())));
        let new = NewRun { id, kind, label: None, name: String::new(), parent: None, waiter: Waiter::Foreground };
        let run = situation.host.runs.register(new);
        let find_worktree: FindWorktree =
            Box::new(|name| Box::pin(async move { refuse!(NotFound, "There is no {name}.") }));
        let context = RunContext::new(
            Prepared { situation, model: None, find_worktree, folder, journal, monitor, earlier },
            run.handle(),
        );
        // Asked now, since the paused clock would run on while git works.
        context.repository_around(scratch.path()).await;
        Self { context, fake, run, lock, scratch }
    }

    /// As after a crash: the run's record is never closed.
    async fn resumed(self) -> Self {
        let Self { context: RunContext { situation, folder, .. }, fake, lock, scratch, .. } = self;
        drop(lock);
        let record = folder.record().unwrap();
        let earlier = Earlier::load(folder, record, &situation.host.agent_dir).await.unwrap();
        Self::start(situation, fake, scratch, Some(earlier)).await
    }

    async fn agent(&self, prompt: &str, mut options: Value) -> Value {
        let label = options.as_object_mut().unwrap().remove("label").map(|label| label.as_str().unwrap().to_owned());
        let call = {
            let record = &mut self.context.monitor.live().record;
            record.add_agent(CallRecord::queued(record.agents.len() + 1, label.clone(), None));
            record.agents.last().unwrap().clone()
        };
        let request = json!({ "id": call.id, "label": label, "prompt": prompt, "options": options.to_string() });
        json!(Box::pin(perform(&self.context, call, serde_json::from_value(request).unwrap())).await.unwrap())
    }

    async fn fan_out(&self, prompts: &[&str]) -> Vec<Value> {
        join_all(prompts.iter().map(|prompt| self.agent(prompt, json!({})))).await
    }

    fn child(&self, number: usize) -> Handle {
        self.context.situation.host.runs.find_running(&format!("{}/{number}", self.run.id())).unwrap()
    }

    fn statuses(&self) -> Vec<String> {
        self.record().calls().iter().map(RunRecord::state).collect()
    }

    fn record(&self) -> RunRecord {
        self.context.monitor.describe(Detail::WithCalls)
    }
}

#[track_caller]
fn assert_fails_with(result: &Value, expected: &str) {
    assert!(result["ok"] == false && result["error"].as_str().unwrap().contains(expected), "{result}");
}

#[tokio::test(start_paused = true)]
async fn calls_share_the_runs_slots_and_time_in_the_queue_is_not_charged_to_a_timeout() {
    let stage = Stage::new(|config| config.workflow_concurrency = 2).await;
    let began = Instant::now();
    join_all(["100", "100", "20", "20"].map(|prompt| stage.agent(prompt, json!({ "timeoutMs": 30_000 })))).await;
    assert_eq!(stage.statuses(), ["timeout", "timeout", "done", "done"]);
    assert_eq!(began.elapsed().as_secs(), 50);
}

#[tokio::test(start_paused = true)]
async fn one_child_is_stopped_while_at_work_one_while_queued_and_one_is_steered() {
    let stage = Stage::new(|config| config.workflow_concurrency = 2).await;
    let (results, ()) = tokio::join!(stage.fan_out(&["busy", "busy", "never", "1"]), async {
        sleep(seconds(5)).await;
        assert_eq!(stage.statuses(), ["running", "running", "queued", "queued"]);
        stage.child(3).stop(Stop::Model);
        stage.child(1).stop(Stop::Person);
        stage.child(2).steer("Turn left".to_owned(), Actor::Model).unwrap();
    });
    assert_fails_with(&results[0], "The user stopped this child");
    assert_fails_with(&results[2], "subagent_control");
    assert_eq!([&results[1]["output"], &results[3]["output"]], ["Turn left", "ok"]);
    assert!(stage.fake.requests().iter().all(|request| request.task() != "never"));
    let phase = stage.record().tally();
    assert_eq!((phase.ok, phase.failed, phase.stopped), (2, 0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_started_again_keeps_its_number_its_slot_and_its_cost() {
    let stage = Stage::new(|config| config.workflow_concurrency = 1).await;
    let (results, ()) = tokio::join!(stage.fan_out(&["busy", "1"]), async {
        sleep(seconds(5)).await;
        stage.child(1).stop(Stop::Restart);
        sleep(seconds(5)).await;
        assert_eq!(stage.record().cost, 0.5);
        stage.child(1).steer("Enough".to_owned(), Actor::Model).unwrap();
    });
    assert_eq!(results[0]["output"], "Enough");
    let asked: Vec<_> = stage.fake.requests().iter().map(|request| (request.task().to_owned(), request.turn)).collect();
    assert_eq!(json!(asked), json!([["busy", 0], ["busy", 0], ["busy", 1], ["1", 0]]));
    let record = stage.context.monitor.record();
    assert_eq!(record.usage.cost.total, 0.75);
    assert_ne!(record.unfinished[0].session, record.agents[0].session);
}

#[tokio::test(start_paused = true)]
async fn a_paused_run_lets_its_children_finish_and_starts_no_more() {
    let stage = Stage::new(|config| config.workflow_concurrency = 1).await;
    tokio::join!(stage.fan_out(&["10", "10"]), async {
        sleep(seconds(5)).await;
        stage.run.pause();
        sleep(seconds(600)).await;
        assert_eq!(stage.statuses(), ["done", "queued"]);
        stage.run.unpause();
    });
    assert_eq!(stage.statuses(), ["done", "done"]);
}

#[tokio::test(start_paused = true)]
async fn three_lockouts_in_a_row_close_the_run_and_anything_else_starts_the_count_again() {
    let stage = Stage::new(|config| config.workflow_concurrency = 1).await;
    stage.fan_out(&["no quota", "no quota", "1", "no quota", "no quota", "broken"]).await;
    assert_eq!(stage.context.fatal_error.get(), None);
    stage.fan_out(&["no quota"; 20]).await;
    assert_eq!(stage.fake.requests().len(), 6 + 3);
    let error = stage.context.fatal_error.get().unwrap();
    assert!(error.contains("insufficient_quota") && error.contains(stage.run.id()), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_call_has_its_own_limits_on_turns_and_cost() {
    let stage = Stage::new(|_| {}).await;
    assert_fails_with(&stage.agent("busy", json!({ "maxTurns": 3 })).await, "3 turns (maxTurns)");
    assert_fails_with(&stage.agent("busy", json!({ "maxCost": 0.5 })).await, "$0.5 (maxCost)");
    assert_eq!(stage.context.monitor.record().usage.cost.total, 0.75 + 0.5);
}

#[tokio::test(start_paused = true)]
async fn the_runs_cost_limit_stops_running_children_and_starts_no_more() {
    let stage = Stage::new(|config| {
        config.workflow_concurrency = 2;
        config.workflow_max_cost = Some(1.0);
    })
    .await;
    for result in stage.fan_out(&["busy", "busy", "never"]).await {
        assert_fails_with(&result, "workflowMaxCost");
    }
    assert_eq!(stage.context.monitor.record().usage.cost.total, 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_failed_its_gate_is_continued_by_its_label() {
    let stage = Stage::new(|_| {}).await;
    let (first, second) = tokio::join!(
        stage.agent("10", json!({ "label": "fix a/b", "gate": "make" })),
        stage.agent("again", json!({ "label": "retry", "resume": "fix a/b", "gate": "true" }))
    );
    assert_fails_with(&first, "make said no");
    assert_eq!([&second["ok"], &second["session"]], [&json!(true), &first["session"]]);
    assert_eq!(stage.agent("more", json!({ "resume": "retry" })).await["session"], first["session"]);
    assert_eq!(stage.record().calls()[0].name, "fix a/b");

    assert_fails_with(&stage.agent("a", json!({ "resume": "nobody" })).await, "none has the label \"nobody\"");
    assert_fails_with(&stage.agent("a", json!({ "resume": "retry", "tools": ["read"] })).await, "keeps the `tools`");
    stage.agent("a", json!({ "label": "refused", "cwd": "absent" })).await;
    assert_fails_with(&stage.agent("a", json!({ "resume": "refused" })).await, "left no session");
}

#[tokio::test(start_paused = true)]
async fn a_continued_call_is_replayed_only_after_the_call_that_it_continued() {
    let play = async |stage: &Stage, first: &str| {
        let before = stage.fake.requests().len();
        stage.agent(first, json!({ "label": "a", "replay": true })).await;
        stage.agent("second", json!({ "resume": "a", "replay": true })).await;
        stage.fake.requests().len() - before
    };
    let stage = Stage::new(|_| {}).await;
    assert_eq!(play(&stage, "first").await, 2);
    let stage = stage.resumed().await;
    assert_eq!(play(&stage, "first").await, 0);
    assert_eq!(play(&stage.resumed().await, "changed").await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_gate_is_part_of_a_calls_key_and_the_spelling_of_an_option_is_not() {
    let stage = Stage::new(|_| {}).await;
    stage.agent("a", json!({ "agentType": "explorer" })).await;
    stage.agent("b", json!({})).await;
    let stage = stage.resumed().await;
    stage.agent("a", json!({ "agent_type": "explorer", "maxTurns": 9, "replay": true })).await;
    stage.agent("b", json!({ "gate": "true", "replay": true })).await;
    let verdicts: Vec<_> = stage.context.monitor.record().agents.iter().map(|call| call.replay).collect();
    assert_eq!(verdicts, [Some(ReplayVerdict::Replayed), Some(ReplayVerdict::Unmatched)]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_hours_away_pauses_a_kept_run_and_ends_one_that_is_waited_for() {
    let stage = Stage::new(|_| {}).await;
    assert_eq!(stage.agent("limited", json!({})).await["ok"], false);
    assert!(stage.context.fatal_error.get().unwrap().contains("(in 5h 0m). After that, pass resume_from_run_id"));

    let (stage, start) = (Stage::new(|_| {}).await, Instant::now());
    stage.run.set_waiter(Waiter::Kept);
    let later = async {
        sleep(seconds(3600)).await;
        assert!(stage.run.record().doing.unwrap().contains("serves again at"));
        stage.agent("0", json!({})).await
    };
    let both = async { tokio::join!(stage.agent("limited", json!({ "timeoutMs": 60_000 })), later) };
    let (first, second) =
        tokio::select! { both = both => both, never = stage.run.go_on_after_resets() => match never {} };
    assert_eq!((&first["ok"], &second["ok"], stage.fake.commands_run().len()), (&json!(true), &json!(true), 1));
    assert_eq!(stage.fake.requests().iter().filter(|request| request.at < start + seconds(5 * 3600)).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_report_at_a_limit_is_passed_on_as_partial_and_is_not_replayed() {
    let stage = Stage::new(|_| {}).await;
    let stopped = stage.agent("busy", json!({ "maxTurns": 1 })).await;
    assert_eq!(
        (&stopped["ok"], &stopped["partial"], &stopped["did"]),
        (&json!(false), &json!(true), &json!("1 command, `step 0` exit 0"))
    );
    let report = stage.agent("merge", json!({ "inputs": [stopped["ref"]] })).await;
    assert_eq!(report["handoff"]["refs"][0]["status"], "partial");
    assert!(stage.fake.requests()[2].task().contains("stopped at a limit]\nStop here"));
    let stage = stage.resumed().await;
    stage.agent("busy", json!({ "maxTurns": 1 })).await;
    assert_eq!(stage.fake.requests().len(), 5);
}
