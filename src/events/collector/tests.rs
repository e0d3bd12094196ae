use proptest::prelude::*;
use serde_json::json;

use super::*;

impl TextStore for Vec<u8> {
    fn append(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
    }

    fn is_empty(&self) -> bool {
        Vec::is_empty(self)
    }
}

fn collect(lines: &[String], chunk: usize) -> Collector<Vec<u8>> {
    let mut collector = Collector::default();
    collector.begin(1, 16, false);
    format!("{}\n", lines.join("\n")).as_bytes().chunks(chunk).for_each(|piece| collector.feed(piece));
    collector
}

fn text_of(lines: &[String]) -> String {
    String::from_utf8(collect(lines, 7).take_reply().text).unwrap()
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

proptest! {
    #![proptest_config(crate::budget::seeded())]

    #[test]
    fn an_answer_over_the_event_limit_keeps_its_text_status_and_usage(
        piece in r#"[a"\\\n漢😀]{1,9}"#,
        chunk in 1..3000_usize,
    ) {
        let answer = piece.repeat(5000);
        let mut collector = collect(&[message_end("assistant", json!([{ "text": answer }]), "length")], chunk);
        let reply = collector.take_reply();
        prop_assert_eq!(reply.text, answer.as_bytes());
        prop_assert_eq!((reply.stop, collector.activity.usage.input), (Some(StopReason::Length), 3));
        prop_assert_eq!(collector.activity.head, &answer.as_bytes()[..16]);
    }
}
