//! The lifecycle, names and delivery, with in-memory children and a paused clock.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::child::testing::Scene;
use crate::error::Result;
use crate::pi::fake::{self, seconds};
use crate::runs::Waiter;

/// A parent session whose children answer with their last message, after as many seconds as their task's first word.
struct Session {
    scene: Scene,
    tools: Arc<Tools>,
    caller: Caller,
}

impl Session {
    fn new() -> Self {
        let scene = Scene::new(|request| {
            let takes = request.task().split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(0);
            fake::Reply::text(format!("did: {}", request.messages.last().unwrap())).taking(seconds(takes))
        });
        let config = scene.situation.host.agent_dir.own().join("config.json");
        fs::create_dir_all(config.parent().unwrap()).unwrap();
        fs::write(config, r#"{"piCommand": ["fake"], "keepRunningHours": 1}"#).unwrap();
        let parent = scene.situation.parent.clone();
        let caller = Caller { parent, entry: Some("asked".into()), is_saved: true, ..Caller::default() };
        Self { tools: tools_of(&scene, "parent"), scene, caller }
    }

    fn invocation(&self) -> Invocation {
        Invocation { caller: self.caller.clone(), siblings: Some(vec!["subagent".into()]), ..Invocation::default() }
    }

    async fn subagent(&self, args: Value) -> Result<ToolReply> {
        self.tools.end_turn();
        self.tools.subagent(args, &self.invocation()).await
    }

    /// Returns the run's id.
    async fn start(&self, task: &str, label: &str) -> String {
        self.subagent(json!({ "task": task, "label": label, "background": true }))
            .await
            .unwrap()
            .details
            .started_id
            .unwrap()
    }

    async fn control(&self, action: &str, id: &str) -> Result<ToolReply> {
        self.tools.end_turn();
        self.tools.control(json!({ "action": action, "id": id }), &self.invocation()).await
    }

    async fn act(&self, id: &str, action: Action) -> Result<String> {
        self.tools.act(id, action, &self.caller, &CancellationToken::new()).await
    }

    async fn delivery_after(&self, wait: u64) -> Delivery {
        sleep(seconds(wait)).await;
        self.tools.delivery(&self.caller).await.unwrap()
    }
}

fn tools_of(scene: &Scene, session_id: &str) -> Arc<Tools> {
    Tools::new(Arc::clone(&scene.situation.host), session_id.to_owned(), mpsc::channel(1).0)
}

fn text(delivery: &Delivery) -> String {
    delivery.message.as_ref().map(|message| message.texts.join("\n")).unwrap_or_default()
}

fn refusal(result: Result<impl std::fmt::Debug>) -> String {
    result.unwrap_err().to_string()
}

#[tokio::test(start_paused = true)]
async fn a_result_is_offered_until_the_session_holds_it_and_its_spending_is_told_once() {
    let mut session = Session::new();
    let id = session.start("5 a", "a").await;
    assert_eq!(text(&session.delivery_after(1).await), "");
    for wait in [9, 0] {
        let delivery = session.delivery_after(wait).await;
        assert!(text(&delivery).contains("did: 5 a") && delivery.spending.is_empty());
    }
    session.caller.seen.messages.insert(id);
    let [arrived, later] = [session.delivery_after(0).await, session.delivery_after(0).await];
    assert_eq!((text(&arrived), arrived.spending.len(), later.spending.len()), (String::new(), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn only_a_script_is_sent_the_answer_as_a_value() {
    let session = Session::new();
    assert_eq!(session.subagent(json!({ "task": "a" })).await.unwrap().for_script, None);
    let from_script = Invocation { siblings: None, ..session.invocation() };
    let reply = session.tools.subagent(json!({ "task": "a" }), &from_script).await.unwrap();
    assert_eq!(reply.for_script.unwrap()["output"], "did: a");
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_marked_holds_back_no_other() {
    let mut session = Session::new();
    let stuck = session.start("1 a", "a").await;
    session.start("9 b", "b").await;
    session.delivery_after(2).await;
    let ledger = session.scene.situation.host.agent_dir.deliveries().join("parent");
    fs::create_dir_all(ledger.join(format!("delivered/{stuck}.json/in the way"))).unwrap();
    session.caller.seen.messages.insert(stuck);
    let delivery = session.delivery_after(9).await;
    assert!(text(&delivery).contains("did: 9 b") && !text(&delivery).contains("did: 1 a"));
    assert_eq!((delivery.spending.len(), session.delivery_after(0).await.spending.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn only_what_the_model_asked_for_and_the_person_did_not_stop_may_start_a_turn() {
    let mut session = Session::new();
    session.caller.parent.mode = crate::parent::Mode::Tui;
    session.start("1 a", "a").await;
    session.start("100 b", "b").await;
    session.tools.command(SlashCommand::Delegate, "3 c".into(), &session.caller, &Default::default()).await.unwrap();
    sleep(seconds(2)).await;
    session.act("b", Action::Stop).await.unwrap();
    let delivery = session.delivery_after(9).await;
    assert_eq!(delivery.message.unwrap().details.delivery_ids.unwrap().len(), 3);
    assert_eq!(delivery.wakes_branches_with, Some(vec!["asked".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_hold_lasts_until_the_first_result() {
    let session = Session::new();
    session.start("60 a", "a").await;
    session.start("600 b", "b").await;
    let since = Instant::now();
    for _ in 0..2 {
        session.tools.hold(&session.caller).await.unwrap();
        assert_eq!(since.elapsed().as_secs(), 60);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_sent_to_the_background_goes_on_with_the_same_child() {
    let session = Session::new();
    let send = async {
        sleep(seconds(5)).await;
        session.act("a", Action::Background).await.unwrap();
    };
    let (reply, ()) = tokio::join!(session.subagent(json!({ "task": "60 a", "label": "a" })), send);
    assert!(reply.unwrap().texts[0].starts_with("[label=a status=running id="));
    assert!(session.control("wait", "a").await.unwrap().texts[0].contains("did: 60 a"));
    assert_eq!(session.scene.fake.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pi_that_goes_interrupts_its_runs_but_a_kept_one_lasts_until_its_limit() {
    let session = Session::new();
    session.start("99999 a", "a").await;
    session.start("99999 b", "b").await;
    session.act("b", Action::Keep).await.unwrap();
    assert_eq!(session.tools.leaving_question(&session.caller).unwrap(), "Leaving this session ends 1 run: a");
    sleep(seconds(1)).await;
    session.tools.pi_has_gone().await;
    assert_eq!(session.tools.runs_of(Waiter::Kept).len(), 1);

    let next = tools_of(&session.scene, "parent");
    let first = next.delivery(&session.caller).await.unwrap();
    assert!(
        text(&first).contains("label=a status=interrupted") && !text(&first).contains("label=b") && first.ask_again
    );
    sleep(seconds(3700)).await;
    let second = text(&next.delivery(&session.caller).await.unwrap());
    assert!(second.contains("label=b status=timeout") && second.contains("keepRunningHours"), "{second}");
}

#[tokio::test(start_paused = true)]
async fn a_session_that_cannot_be_opened_again_keeps_nothing() {
    let mut session = Session::new();
    session.caller.is_saved = false;
    session.start("60 a", "a").await;
    assert!(refusal(session.act("a", Action::Keep).await).contains("cannot be opened again"));
}

#[tokio::test(start_paused = true)]
async fn a_label_means_the_latest_run_of_one_child_of_this_session() {
    let session = Session::new();
    let first = session.start("one", "impl").await;
    session.control("wait", "impl").await.unwrap();
    let again = session.subagent(json!({ "task": "two", "resume": "impl", "background": true })).await.unwrap();
    assert!(again.details.started_id.unwrap().starts_with(&format!("{first}-")));
    assert!(session.control("wait", "impl").await.unwrap().texts[0].contains("did: two"));
    assert!(session.control("wait", &first).await.unwrap().texts[0].contains("did: one"));

    assert!(refusal(tools_of(&session.scene, "other").resolve("impl").await).contains("no run or child"));
    let second = session.start("9 three", "impl").await;
    let ambiguous = refusal(session.control("stop", "impl").await);
    assert!(ambiguous.contains(&first) && ambiguous.contains(&second), "{ambiguous}");
}

#[tokio::test(start_paused = true)]
async fn the_person_resumes_a_finished_child_in_the_background() {
    let session = Session::new();
    session.subagent(json!({ "task": "one", "label": "a" })).await.unwrap();
    assert!(refusal(session.act("a", Action::Steer { message: "more".into() }).await).contains("resume"));
    session.act("a", Action::Resume { message: "more".into() }).await.unwrap();
    assert!(text(&session.delivery_after(1).await).contains("did: more"));
}

#[tokio::test(start_paused = true)]
async fn a_fork_hears_of_its_inherited_runs_and_takes_none_of_them() {
    let session = Session::new();
    let ids = vec![session.start("1 a", "a").await, session.start("600 b", "b").await, "gone".to_owned()];
    sleep(seconds(2)).await;
    session.tools.ledger().unwrap().release_results();
    let told = tools_of(&session.scene, "fork").inherited(&session.caller, ids.clone()).await.unwrap().unwrap();
    let all = told.texts.concat();
    assert!(all.contains("did: 1 a") && all.contains("goes on for that session") && all.contains("run gone"), "{all}");
    assert!(text(&session.delivery_after(0).await).contains("did: 1 a"));
    assert!(session.tools.inherited(&session.caller, ids[..2].to_vec()).await.unwrap().is_none());
}

#[test]
fn the_extension_names_the_built_in_agents_as_the_host_would() {
    let Session { scene, caller, .. } = Session::new();
    let agents = models::Declarations::load(&scene.situation.host.agent_dir, &caller.parent).agents;
    assert!(include_str!("../../extension/parent/tools.ts").contains(&format!("text(\"{agents}\")")), "{agents}");
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_its_limit_or_at_a_message_and_gives_what_has_ended() {
    let (session, start) = (Session::new(), Instant::now());
    let slow = session.start("1000", "slow").await;
    session.start("1", "quick").await;
    let limited = json!({ "action": "wait", "timeoutMs": 5000 });
    let text = session.tools.control(limited, &session.invocation()).await.unwrap().texts.concat();
    assert!(text.contains("did: 1") && text.contains(&format!("id={slow} label=slow status=running")), "{text}");

    session.tools.end_turn();
    let invocation = session.invocation();
    invocation.spoken_to.cancel();
    let text =
        session.tools.control(json!({ "action": "wait", "id": "slow" }), &invocation).await.unwrap().texts.concat();
    assert!(text.starts_with("The wait ended because you have a message") && start.elapsed() < seconds(10), "{text}");
    assert!(session.tools.reminder().unwrap().contains(&format!("\"slow\" (id {slow})")));
}
