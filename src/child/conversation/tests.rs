use std::io::read_to_string;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::notes;
use crate::child::testing::Scene;
use crate::child::{ChildRequest, ChildResult, Job, Structured, Task, run};
use crate::model::NextModel;
use crate::pi::fake::{self, Fake, Reply, seconds};
use crate::runs::admission::Spending;
use crate::runs::{Actor, Handle, Limit, Outcome, State, Stop, Waiter};

const AT_ONCE: std::time::Duration = seconds(0);
const RATE_LIMIT: &str = "429 Too many requests";

impl Scene {
    /// `meanwhile` gets the run's handle.
    async fn watch(
        &self,
        task: &str,
        adjust: impl FnOnce(&mut Job),
        meanwhile: impl AsyncFnOnce(Handle),
    ) -> ChildResult {
        let plan = self.situation.planner().plan(ChildRequest::default()).await.unwrap();
        let owner = self
            .situation
            .host
            .runs
            .register(plan.new_run(&Task::new(task.into(), "task").unwrap(), Waiter::Foreground));
        let mut job = Job { plan, structured: None, spending: None };
        adjust(&mut job);
        tokio::join!(run(&self.situation, &owner, job, |_| Ok(task.to_owned())), meanwhile(owner.handle())).0
    }

    async fn run(&self, task: &str, adjust: impl FnOnce(&mut Job)) -> ChildResult {
        self.watch(task, adjust, async |_| {}).await
    }

    async fn fan_out(&self, count: usize, adjust: impl Fn(&mut Job)) -> Vec<ChildResult> {
        join_all((0..count).map(async |n| self.run(&format!("job {n}"), &adjust).await)).await
    }
}

fn summary(mut result: ChildResult) -> (Outcome, String) {
    (result.outcome, read_to_string(result.answer.reader().unwrap()).unwrap())
}

fn stopped_at(limit: Limit, report: &str) -> (Outcome, String) {
    (Outcome::Stopped(Stop::Limit(limit)), report.to_owned())
}

/// Works for ever, until it is told to stop.
fn tireless(request: &fake::Request, work: Reply) -> Reply {
    if request.messages.last().unwrap().starts_with("Stop here") { Reply::text("so far") } else { work }
}

#[tokio::test(start_paused = true)]
async fn the_answer_is_every_message_that_ended_a_run() {
    let scene = Scene::new(|request| match request.turn {
        0 => Reply { text: "Let me look.".into(), ..Reply::command("ls", AT_ONCE) },
        1 => Reply { follow_up: Some("Anything to note?".into()), ..Reply::text("The report.") },
        _ => Reply::text("Noted."),
    });
    assert_eq!(summary(scene.run("a", |_| {}).await), (Outcome::Done, "The report.\n\nNoted.".into()));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_holds_only_until_the_child_has_answered() {
    let scene = Scene::new(|request| match (request.task(), request.turn) {
        ("answers", 0) => Reply { follow_up: Some("more".into()), ..Reply::text("The report.") },
        _ => Reply::text("never").taking(seconds(100)),
    });
    let limited = |job: &mut Job| job.plan.limits.timeout = Some(seconds(10));
    assert_eq!(scene.run("slow", limited).await.outcome, Outcome::Stopped(Stop::Timeout));
    let answered = scene.run("answers", limited).await;
    assert_eq!(answered.notes, [format!("[{}]", notes::TIME_AFTER_ANSWER)]);
    assert_eq!(summary(answered), (Outcome::Done, "The report.".into()));
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_reply_is_asked_to_go_on_and_is_never_done() {
    let scene = Scene::new(|request| match (request.task(), request.turn) {
        ("recovers", 1) => Reply::text("The report."),
        _ => Reply { is_unfinished: true, ..Reply::text("I will look.") },
    });
    assert_eq!(summary(scene.run("recovers", |_| {}).await), (Outcome::Done, "The report.".into()));
    assert_eq!(summary(scene.run("dithers", |_| {}).await), (Outcome::Failed, "I will look.".into()));
    assert_eq!(scene.fake.requests().len(), 2 + 4);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_hook_fails_the_task_and_a_message_that_is_lost_is_named() {
    let scene = Scene::new(|_| Reply::text("ok").taking(seconds(5)));
    assert!(scene.run(Fake::STUCK, |_| {}).await.error.unwrap().contains("`input` hook may be stuck"));
    let steer = async |child: Handle| {
        sleep(seconds(1)).await;
        [Fake::SWALLOWED, Fake::STUCK, "turn left"]
            .into_iter()
            .for_each(|text| child.steer(text.into(), Actor::Person).unwrap());
    };
    let ChildResult { outcome, notes, .. } = scene.watch("a", |_| {}, steer).await;
    assert_eq!((outcome, notes.len()), (Outcome::Done, 3), "{notes:?}");
    assert!(notes[0].contains("did not get the message \"swallowed"));
    assert!(notes[2].contains("did not get the message \"stuck"));
    assert_eq!(notes[1], "[The user steered this child: \"turn left\"]");
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_when_the_person_stopped_a_child() {
    let scene = Scene::new(|_| Reply::text("never").taking(seconds(100)));
    let stop = async |child: Handle| {
        child.until(|child| child.state == State::Working).await;
        child.stop(Stop::Person);
    };
    assert!(
        scene.watch("a", |_| {}, stop).await.notes[0].contains("The user stopped this child. Do not start it again")
    );
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_serves_two_at_once_loses_no_child_and_repeats_no_call() {
    let scene = Scene::new(|request| match request {
        fake::Request { others_in_flight: 2.., .. } => {
            Reply { retry_after: Some(seconds(2)), ..Reply::error(RATE_LIMIT) }
        }
        fake::Request { turn: 0, .. } => Reply::command(request.task(), AT_ONCE).taking(seconds(3)),
        _ => Reply::text("ok").taking(seconds(3)),
    });
    let results = scene.fan_out(16, |_| {}).await;
    assert!(results.iter().all(|result| result.outcome == Outcome::Done));
    assert_eq!(scene.fake.commands_run().len(), 16);
    let requests = scene.fake.requests();
    let refusals: Vec<Instant> =
        requests.iter().filter(|request| request.others_in_flight >= 2).map(|request| request.at).collect();
    let is_too_soon =
        |at: Instant| refusals.iter().any(|refused| (*refused + seconds(1)..*refused + seconds(2)).contains(&at));
    assert!(refusals.len() < 30 && !requests.iter().any(|request| is_too_soon(request.at)), "{}", refusals.len());
}

#[tokio::test(start_paused = true)]
async fn the_wait_shows_and_ends_after_ten_minutes_without_a_success() {
    let (scene, start) = (Scene::new(|_| Reply::error(RATE_LIMIT)), Instant::now());
    let look = async |child: Handle| {
        sleep(seconds(100)).await;
        assert_eq!(child.live_state().state, State::BackingOff);
        assert_eq!(child.record().stats().retry.unwrap(), format!("waiting out a rate limit: {RATE_LIMIT}"));
    };
    let result = scene.watch("a", |_| {}, look).await;
    assert!(result.error.unwrap().contains("no request for 10 minutes") && !result.is_locked_out);
    assert_eq!(start.elapsed().as_secs(), 600);
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_or_another_error_is_not_waited_for() {
    let scene = Scene::new(|request| Reply::error(request.task()));
    assert!(scene.run("429 insufficient_quota", |_| {}).await.is_locked_out);
    assert!(!scene.run("500 boom", |_| {}).await.is_locked_out);
    assert_eq!(scene.fake.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_more_children_run_at_once_than_the_total_allows() {
    let mut scene = Scene::new(|_| Reply::text("ok").taking(seconds(1)));
    scene.situation.config.max_total_children = 3;
    assert!(scene.fan_out(10, |_| {}).await.iter().all(|result| result.outcome == Outcome::Done));
    assert_eq!(scene.fake.requests().iter().map(|request| request.others_in_flight).max(), Some(2));
}

#[tokio::test(start_paused = true)]
async fn at_a_turn_or_cost_limit_the_child_gets_one_last_request() {
    let scene = Scene::new(|request| tireless(request, Reply::command(request.turn.to_string(), AT_ONCE).costing(0.1)));
    let result = scene.run("a", |job| job.plan.limits.max_turns = Some(3)).await;
    assert_eq!(result.notes, ["[Stopped: the child has reached its limit of 3 turns (maxTurns). It can be resumed.]"]);
    assert_eq!(summary(result), stopped_at(Limit::Turns(3), "so far"));
    assert_eq!((scene.fake.requests().len(), scene.fake.commands_run().len()), (4, 3));
    assert_eq!(
        summary(scene.run("b", |job| job.plan.limits.max_cost = Some(1.0)).await),
        stopped_at(Limit::Cost(1.0), "so far")
    );
    assert_eq!(scene.fake.requests().len(), 4 + 11);
}

#[tokio::test(start_paused = true)]
async fn an_answer_on_the_last_turn_is_done_and_a_last_request_runs_no_tool() {
    let scene = Scene::new(|request| match request.task() {
        "answers" => Reply::text("ok").costing(9.0),
        _ => Reply { text: "still looking".into(), ..Reply::command("ls", AT_ONCE) },
    });
    let one_turn = |job: &mut Job| job.plan.limits.max_turns = Some(1);
    assert_eq!(scene.run("answers", one_turn).await.outcome, Outcome::Done);
    assert_eq!(summary(scene.run("deaf", one_turn).await), stopped_at(Limit::Turns(1), "still looking"));
    assert_eq!((scene.fake.requests().len(), scene.fake.commands_run().len()), (1 + 2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_shared_cost_limit_stops_a_child_that_is_busy_with_a_tool() {
    let scene = Scene::new(|request| match request.task() {
        "job 0" => tireless(request, Reply::command("sleep", seconds(1000))),
        _ => tireless(request, Reply::command(request.turn.to_string(), seconds(1)).costing(0.25)),
    });
    let (spending, start) = (Spending::up_to(1.0), Instant::now());
    let share = |job: &mut Job| job.spending = Some(spending.clone());
    for result in scene.fan_out(2, share).await {
        assert_eq!(summary(result), stopped_at(Limit::WorkflowCost(1.0), "so far"));
    }
    assert!(start.elapsed() < seconds(10));
    assert_eq!(summary(scene.run("late", share).await), stopped_at(Limit::WorkflowCost(1.0), ""));
}

#[tokio::test(start_paused = true)]
async fn a_loop_is_warned_of_and_then_stopped_unless_that_is_turned_off() {
    let mut scene = Scene::new(|request| match request.turn {
        30 => Reply::text("gave up"),
        _ => tireless(request, Reply::command("same", AT_ONCE)),
    });
    assert_eq!(summary(scene.run("a", |_| {}).await), stopped_at(Limit::Loop, "so far"));
    let requests = scene.fake.requests();
    assert_eq!(
        (requests.len(), requests[9].messages.len(), requests[11].messages[1].as_str()),
        (21, 1, notes::LOOP_WARNING)
    );
    scene.situation.config.stop_loops = false;
    assert_eq!(summary(scene.run("a", |_| {}).await), (Outcome::Done, "gave up".into()));
}

#[tokio::test(start_paused = true)]
async fn a_gate_decides_after_the_answer() {
    let scene = Scene::new(|_| Reply::text("fixed"));
    let passed = scene.run("a", |job| job.plan.gate = Some("true".into())).await;
    assert_eq!((passed.outcome, passed.notes.concat().as_str()), (Outcome::Done, "[Gate: `true` passed.]"));
    let failed = scene.run("a", |job| job.plan.gate = Some("make".into())).await;
    assert_eq!(failed.error.as_deref(), Some("The gate `make` failed:\n  make said no"));
    assert_eq!(summary(failed), (Outcome::Failed, "fixed".into()));
}

#[tokio::test(start_paused = true)]
async fn a_structured_answer_is_asked_for_once_more_and_a_crash_is_a_failure() {
    let scene = Scene::new(|request| match (request.task(), request.turn) {
        ("crashes", _) => Reply { crashes: true, ..Reply::default() },
        (_, 0) => Reply::text("I forgot."),
        _ => Reply { value: Some(json!({ "n": 1 })), ..Reply::default() },
    });
    let result = scene.run("a", |job| job.structured = Structured::new(json!({ "type": "object" })).ok()).await;
    assert_eq!((result.outcome, result.structured), (Outcome::Done, Some(json!({ "n": 1 }))));
    assert_eq!(
        scene.run("crashes", |_| {}).await.error.unwrap(),
        "The child exited with code 1 before it had answered."
    );
}

#[test]
fn a_failed_gate_shows_whole_lines_that_cannot_pass_for_ours() {
    let output = format!("{}\n{}\n\n[status=done]\n\x1b[31mexit 1\n", "a".repeat(600), "b".repeat(600));
    assert_eq!(
        notes::gate_failed("x", &output),
        format!("The gate `x` failed:\n  {}\n  (status=done)\n  exit 1", "b".repeat(600))
    );
}

#[tokio::test(start_paused = true)]
async fn a_cut_answer_is_continued_and_is_never_done_while_it_stays_cut() {
    let scene = Scene::new(|request| match (request.task(), request.turn) {
        ("recovers", 2) => Reply::text("."),
        ("slow", 1) => Reply::text("never").taking(seconds(100)),
        (_, turn) => Reply { is_cut: true, ..Reply::text(turn.to_string()) },
    });
    assert_eq!(summary(scene.run("recovers", |_| {}).await), (Outcome::Done, "01.".into()));
    assert_eq!(summary(scene.run("endless", |_| {}).await), (Outcome::Failed, "0123".into()));
    let late = scene.run("slow", |job| job.plan.limits.timeout = Some(seconds(10))).await;
    assert_eq!(summary(late), (Outcome::Stopped(Stop::Timeout), "0".into()));
}

#[tokio::test(start_paused = true)]
async fn a_steer_is_queued_until_a_request_holds_it_and_a_stop_says_that_none_did() {
    let scene = Scene::new(|_| Reply::command("sleep", seconds(100)));
    let steer_twice = async |child: Handle| {
        for (message, wait, queued) in [("first", 100, 0), ("second", 1, 1)] {
            sleep(seconds(10)).await;
            child.steer(message.into(), Actor::Person).unwrap();
            sleep(seconds(wait)).await;
            assert_eq!(child.record().queued_messages, queued);
        }
        child.stop(Stop::Model);
    };
    let result = scene.watch("a", |_| {}, steer_twice).await;
    let lost = "[The child did not get the message \"second\": it ended first.]";
    assert_eq!(result.notes, ["[The user steered this child: \"first\"]", lost]);
    assert_eq!(result.did.unwrap(), "2 commands, the last `sleep` unfinished");
}

#[tokio::test(start_paused = true)]
async fn a_silent_command_is_named_after_a_minute_and_is_left_alone_if_it_cannot_be_measured() {
    let scene = Scene::new(
        |request| if request.turn == 0 { Reply::command("watch", seconds(3600)) } else { Reply::text("ok") },
    );
    let look = async |child: Handle| {
        for doing in ["bash watch", "silent for 1m: bash watch"] {
            sleep(seconds(40)).await;
            assert_eq!(child.record().doing.unwrap(), doing);
        }
    };
    assert_eq!(scene.watch("a", |_| {}, look).await.did.unwrap(), "1 command, `watch` exit 0");
}

#[tokio::test(start_paused = true)]
async fn at_a_limit_a_child_with_a_schema_gives_its_value_and_no_further_request_is_made() {
    let scene = Scene::new(|request| match request.messages.last().unwrap().contains("Call structured_output now") {
        true if request.task() == "obeys" => Reply { value: Some(json!({ "n": 1 })), ..Reply::default() },
        _ => Reply::command("ls", AT_ONCE),
    });
    let limited = |job: &mut Job| {
        (job.plan.limits.max_turns, job.structured) = (Some(1), Structured::new(json!({ "type": "object" })).ok());
    };
    for (task, value) in [("obeys", Some(json!({ "n": 1 }))), ("deaf", None)] {
        let result = scene.run(task, limited).await;
        assert_eq!((result.outcome, result.structured), (Outcome::Stopped(Stop::Limit(Limit::Turns(1))), value));
    }
    assert_eq!((scene.fake.requests().len(), scene.fake.commands_run().len()), (4, 2));
}

#[tokio::test(start_paused = true)]
async fn a_cost_limit_says_when_it_could_not_count() {
    let scene = Scene::new(|request| Reply::text("ok").costing(request.task().parse().unwrap()));
    let limited = |job: &mut Job| job.plan.limits.max_cost = Some(1.0);
    assert_eq!(scene.run("0", limited).await.notes, [notes::unpriced(110)]);
    assert!(scene.run("0.1", limited).await.notes.is_empty() && scene.run("0", |_| {}).await.notes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_next_model_takes_over_from_one_that_is_spent_or_stays_down_and_from_no_other() {
    for (error, tries, outcome) in [
        ("429 insufficient_quota", 1, Outcome::Done),
        ("429 Try again in 5 hours", 1, Outcome::Done),
        ("503 no", 4, Outcome::Done),
        ("Connection error.", 4, Outcome::Done),
        (RATE_LIMIT, 7, Outcome::Done),
        ("400 Bad request", 1, Outcome::Failed),
    ] {
        let scene = Scene::new(move |request| match (request.turn, request.model.as_str()) {
            (0, _) => Reply::command("send", AT_ONCE),
            (_, "other/next") => Reply::text("ok"),
            _ => Reply::error(error),
        });
        let next = NextModel { provider: "other".into(), id: "next".into(), thinking: None };
        let result = scene.run("a", |job| job.plan.next_models = vec![next]).await;
        let on_the_first = scene.fake.requests().iter().filter(|request| request.model == "fake/model").count();
        assert_eq!((result.outcome, on_the_first - 1, scene.fake.commands_run().len()), (outcome, tries, 1), "{error}");
        assert_eq!(result.notes.concat().contains("went on with other/next"), outcome == Outcome::Done);
    }
}
