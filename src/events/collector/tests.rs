use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

impl TextStore for Vec<u8> {
    fn append(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
    }

    fn len(&self) -> u64 {
        Vec::len(self) as u64
    }

    fn truncate(&mut self, bytes: u64) {
        Vec::truncate(self, bytes as usize);
    }
}

fn collect(lines: &[String], chunk: usize) -> Collector<Vec<u8>> {
    let mut collector = Collector::default();
    collector.begin(1, 16);
    format!("{}\n", lines.join("\n")).as_bytes().chunks(chunk).for_each(|piece| collector.feed(piece));
    collector
}

fn text_of(lines: &[String]) -> String {
    let mut collector = collect(lines, 7);
    let draft = collector.take_draft();
    String::from_utf8(if draft.is_empty() { last_reply(&mut collector).text } else { draft }).unwrap()
}

fn last_reply(collector: &mut Collector<Vec<u8>>) -> ModelReply<Vec<u8>> {
    match collector.signals.pop_back() {
        Some(Signal::Replied(reply)) => reply,
        other => panic!("{other:?}"),
    }
}

fn delta(kind: &str, block: u32, escaped: &str) -> String {
    format!(
        r#"{{"type":"message_update","usage":{{}},"assistantMessageEvent":{{"type":"{kind}","contentIndex":{block},"delta":"{escaped}"}}}}"#
    )
}

fn message_end(role: &str, content: Value, stop: &str) -> String {
    let message = json!({ "role": role, "content": content, "usage": { "input": 3 }, "stopReason": stop });
    json!({ "type": "message_end", "message": message }).to_string()
}

#[test]
fn every_text_block_is_kept_and_thinking_is_not() {
    let content =
        json!([{ "text": "one" }, { "thinking": "secret" }, { "arguments": { "text": "no" } }, { "text": "two" }]);
    assert_eq!(text_of(&[message_end("assistant", content, "stop")]), "one\ntwo");
}

#[test]
fn deltas_stand_in_for_a_message_that_never_ended() {
    let lines = [
        message_end("assistant", json!([{ "text": "earlier" }]), "toolUse"),
        delta("text_delta", 0, r"a\ud83d"),
        delta("text_delta", 0, r"\ude00"),
        delta("thinking_delta", 1, "secret"),
        delta("text_delta", 2, "b"),
    ];
    assert_eq!(text_of(&lines), "a😀\nb");
}

#[test]
fn any_piece_of_a_reply_shows_that_the_model_is_answering() {
    assert!(!collect(&[r#"{"type":"turn_start"}"#.to_owned()], 7).activity.has_streamed);
    for kind in ["text_delta", "thinking_delta", "toolcall_delta"] {
        assert!(collect(&[delta(kind, 0, "a")], 7).activity.has_streamed, "{kind}");
    }
}

#[test]
fn key_order_and_stray_output_change_nothing() {
    let lines = [
        "an extension printed this {".to_owned(),
        r#"{"assistantMessageEvent":{"type":"text_delta","delta":"x","contentIndex":0},"type":"message_update"}"#
            .to_owned(),
        r#"{"message":{"content":[{"text":"tool output"}],"role":"toolResult"},"type":"message_end"}"#.to_owned(),
    ];
    assert_eq!(text_of(&lines), "x");
}

#[test]
fn spending_is_summed_over_messages_tools_compactions_and_entries() {
    let lines = [
        message_end("assistant", json!([]), "toolUse"),
        message_end("toolResult", json!([{ "text": "x" }]), "stop"),
        json!({ "type": "compaction_end", "result": { "summary": "s", "usage": { "input": 10 } } }).to_string(),
        json!({ "type": "entry_appended", "entry": { "type": "usage", "usage": { "input": 100 } } }).to_string(),
    ];
    assert_eq!(collect(&lines, 64).activity.usage.input, 116);
}

#[test]
fn commentary_is_no_part_of_the_answer_and_alone_is_unfinished() {
    let block = |text, phase| json!({ "text": text, "textSignature": json!({ "v": 1, "phase": phase }).to_string() });
    let mixed =
        json!([block("I will look.", "commentary"), block("Found.", "final_answer"), block("Bye.", "commentary")]);
    assert_eq!(text_of(&[message_end("assistant", mixed, "stop")]), "Found.");
    let alone = message_end("assistant", json!([block("I will look.", "commentary")]), "stop");
    assert_eq!(last_reply(&mut collect(&[alone], 5)).stop, StopReason::Unfinished);
}

#[test]
fn a_turns_fingerprint_covers_arguments_and_results_and_not_ids() {
    let of = |id: &str, path: &str, result: &str, chunk| {
        let lines = [
            message_end("assistant", json!([{ "id": id, "arguments": { "path": path } }]), "toolUse"),
            message_end("toolResult", json!([{ "text": result }]), "stop"),
            json!({ "type": "turn_start" }).to_string(),
        ];
        match collect(&lines, chunk).signals.pop_back() {
            Some(Signal::TurnStarted { calls, .. }) => calls.unwrap(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(of("1", "a", "x", 3), of("2", "a", "x", 1000));
    assert!(of("1", "a", "x", 3) != of("1", "b", "x", 3) && of("1", "a", "x", 3) != of("1", "a", "y", 3));
}

#[test]
fn an_odd_response_is_read_or_refused_and_never_dropped() {
    let response = |data: Value| {
        let line = json!({ "id": "1", "type": "response", "success": true, "data": data }).to_string();
        match collect(&[line], 64).signals.pop_back() {
            Some(Signal::Response(response)) => response,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(
        response(json!({ "model": { "contextWindow": 8192.5 } })).data.model.unwrap().context_window,
        Some(8192)
    );
    assert!(response(json!({ "thinkingLevel": "huge" })).error.unwrap().contains("could not be read"));
}

proptest! {
    #![proptest_config(crate::budget::seeded())]

    #[test]
    fn an_answer_over_the_event_limit_keeps_its_text_status_and_usage(
        piece in r#"[a"\\\n漢😀]{1,9}"#,
        chunk in 1..3000_usize,
    ) {
        let answer = piece.repeat(5000);
        let mut collector = collect(&[message_end("assistant", json!([{ "text": answer }]), "length")], chunk);
        let reply = last_reply(&mut collector);
        prop_assert_eq!(reply.text, answer.as_bytes());
        prop_assert_eq!((reply.stop, collector.activity.usage.input), (StopReason::Length, 3));
        prop_assert_eq!(collector.activity.head, &answer.as_bytes()[..16]);
    }
}
