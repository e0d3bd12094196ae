use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::thread;

use serde_json::{Value, json};

use super::{Link, THREAD_STACK_BYTES, run};
use crate::workflow::folder::DialectRule;
use crate::workflow::script::Script;

/// Answers each call in turn with its prompt. A prompt that starts with `fail` fails, and so does a
/// label that ends in `.2`. Of a call's inputs, the fourth is omitted and the third is partial.
/// The model `says:TEXT` answers with that text. With a schema the prompt is also the value, and the name of a saved script is its text.
struct Host {
    commands: RefCell<VecDeque<Value>>,
    heard: Sender<Value>,
}

impl Link for Host {
    fn send(&self, line: &str) {
        let message: Value = serde_json::from_str(line).unwrap();
        if let Some(call) = message.get("agent") {
            let options: Value = serde_json::from_str(call["options"].as_str().unwrap_or("{}")).unwrap();
            let share = |(index, input): (usize, &Value)| match index {
                _ if !input.is_string() => json!({ "status": "failed" }),
                2 => json!({ "status": "partial" }),
                3 => json!({ "status": "omitted" }),
                _ => json!({ "status": "included" }),
            };
            let refs: Vec<_> = options["inputs"].as_array().into_iter().flatten().enumerate().map(share).collect();
            let (prompt, label) = (call["prompt"].as_str().unwrap_or("fail"), call["label"].as_str().unwrap_or(""));
            let ok = !prompt.starts_with("fail") && !label.ends_with(".2");
            let output = if ok { crate::budget::prefix(prompt, 200) } else { "" };
            let output = options["model"].as_str().and_then(|it| it.strip_prefix("says:")).unwrap_or(output);
            let mut result = json!({ "ok": ok, "output": output, "ref": "r", "error": call["refusal"], "handoff": { "refs": refs } });
            if ok && options["schema"].is_object() {
                result["structured"] = serde_json::from_str(prompt).unwrap();
            }
            let usage = crate::usage::Usage { output: 7, ..Default::default() };
            self.commands.borrow_mut().push_back(json!({ "id": call["id"], "result": result, "usage": usage }));
        }
        if let Some(load) = message.get("load") {
            let answer = match load["name"].as_str().unwrap() {
                "absent" => json!({ "error": "There is none." }),
                text => json!(Script::new(text, None, DialectRule::Saved).unwrap()),
            };
            self.commands.borrow_mut().push_back(json!({ "question": load["question"], "answer": answer }));
        }
        if let Some(lookup) = message.get("lookUp") {
            self.commands
                .borrow_mut()
                .push_back(json!({ "question": lookup["question"], "answer": { "value": 2000 } }));
        }
        if let Some(layer) = message.get("planLayer") {
            self.commands.borrow_mut().push_back(json!({ "question": layer["question"], "answer": {} }));
        }
        self.heard.send(message).unwrap();
    }

    fn receive(&self) -> String {
        self.heard.send(json!("waits")).unwrap();
        self.commands.borrow_mut().pop_front().unwrap().to_string()
    }
}

pub(super) fn play(script: &str) -> Result<Vec<Value>, String> {
    play_by(script, DialectRule::Inline)
}

pub(super) fn play_by(script: &str, rule: DialectRule) -> Result<Vec<Value>, String> {
    let Script { code, dialect, is_certain, .. } = Script::new(script, None, rule).unwrap();
    let limits = json!({ "concurrency": 8, "maxAgentCalls": 100 });
    let start = json!({ "args": "{\"n\":2}", "limits": limits, "dialect": dialect, "isCertain": is_certain });
    let (heard, messages) = mpsc::channel();
    let host = Host { commands: RefCell::new([json!({ "code": code }), start].into()), heard };
    thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn(|| run(host)).unwrap().join().unwrap()?;
    Ok(messages.into_iter().collect())
}

pub(super) fn said(messages: &[Value], kind: &str) -> Vec<Value> {
    messages.iter().filter_map(|message| message.get(kind).cloned()).collect()
}

pub(super) fn returned(script: &str) -> Value {
    serde_json::from_str(said(&play(script).unwrap(), "returned")[0]["json"].as_str().unwrap()).unwrap()
}

#[track_caller]
pub(super) fn assert_fails(script: &str, expected: &str) {
    let error = play(script).unwrap_err();
    assert!(error.contains(expected), "{script}\n{error}");
}

#[test]
fn errors_name_the_line_and_column_of_the_script_itself() {
    assert_fails("let a = ;", "at line 1, column 9: let a = ;");
    assert_fails("export const meta = {}; let a = ;", "at line 1, column 33");
    assert_fails("export\u{a0}const\tmeta = {}; let a = ;", "at line 1, column 33");
    assert_fails("export\r\nconst meta = {};\nlet a = ;", "at line 3, column 9");
    assert_fails("log(1);\r\nlog('漢字'); let a = ;", "at line 2, column 20");
    assert_fails("if (args) {\n  log(1);\n", "at line 2, column 10, where the script ends");
    assert_fails("await agent('a');\n\nmissing();", "ReferenceError: missing is not defined, at line 3, column 1");
    assert_fails("\nawait parallel(3);", "takes an array of functions, at line 2");
    assert_fails("throw { code: 7 };", r#"The script failed. {"code":7}."#);
}

#[test]
fn only_the_real_meta_is_rewritten() {
    let script = "// export const meta\nconst text = `\nexport const meta = 1`;\n\
        export const meta = { name: 'n', phases: [{ title: 'a', detail: 'd' }, 'b'] };\nreturn [text, meta.name];";
    assert_eq!(returned(script), json!(["\nexport const meta = 1", "n"]));
    let phases = json!([{ "title": "a", "text": "d" }, { "title": "b", "text": "" }]);
    assert_eq!(said(&play(script).unwrap(), "meta"), [json!({ "name": "n", "description": "", "phases": phases })]);
    assert_eq!(returned("export   const  meta = { name: 'spaced' }; return meta.name"), "spaced");
}

#[test]
fn a_script_can_reach_nothing_outside() {
    let names = "['require', 'process', 'fetch', 'std', 'os', 'setTimeout'].filter((name) => name in globalThis)";
    assert_eq!(returned(&format!("return {names}")), json!([]));
    assert_fails("await import('fs')", "fs");
}

#[test]
fn each_limit_is_named_when_it_is_broken() {
    assert_fails("const all = []; for (;;) all.push(new Array(1e5).fill(1));", "128 MiB");
    assert_fails("let list; for (;;) list = { list };", "128 MiB");
    assert_fails("await agent('a'); const all = []; for (;;) all.push(new Uint8Array(1e7));", "128 MiB");
    assert_fails("const dive = () => dive() + 1; dive();", "call stack");
    assert_fails("await agent('a'); await new Promise(() => {});", "can never settle");
    assert_fails("return 'x'.repeat(16 * 2 ** 20 + 1)", "The return value is over the limit of 16 MiB");
    assert_fails("const loop = {}; loop.loop = loop; return loop", "circular");
    let error = returned("return (await agent('漢'.repeat(2 ** 23 / 3 + 1))).error");
    assert_eq!(error, "The prompt is over the limit of 8 MiB.");
}

#[test]
fn agent_never_rejects() {
    let script = "const loop = {}; loop.loop = loop;
        const calls = [agent(), agent(' '), agent('a', 'label'), agent('a', { schema: loop }), agent('a', { tools: 1n })];
        return (await Promise.all(calls)).map((result) => result.ok || typeof result.error);";
    assert_eq!(returned(script), json!(vec!["string"; 5]));
}

#[test]
fn lone_surrogates_are_repaired_and_their_look_alikes_are_not() {
    let script = r"log('\ud83d'); return { ['\udc00']: (await agent('a\ud83d \\ud83d 😀')).output };";
    assert_eq!(returned(script), json!({ "\u{fffd}": "a\u{fffd} \\ud83d 😀" }));
}

#[test]
fn large_prompts_wait_in_the_sandbox_and_keep_their_order() {
    let messages =
        play("const big = 'x'.repeat(2 ** 23); await Promise.all([big, big, 'a', 'b'].map((p) => agent(p)))");
    let messages = messages.unwrap();
    let ids: Vec<_> = messages.iter().map(|message| message["agent"]["id"].as_u64().unwrap_or(0)).collect();
    assert!(ids.windows(5).any(|run| run == [1, 2, 0, 3, 4]), "{ids:?}");
}

#[test]
fn parallel_keeps_order_limits_concurrency_and_turns_a_throw_into_null() {
    let script = "let now = 0, most = 0;
        const thunk = (n) => async () => {
          most = Math.max(most, ++now);
          for (let left = 5 - n; left > 0; left--) await agent('a');
          now--;
          if (n === 1) throw new Error('no');
          return n;
        };
        return [await parallel([0, 1, 2, 3].map(thunk), { concurrency: args.n }), most];";
    assert_eq!(returned(script), json!([[0, null, 2, 3], 2]));
    assert_eq!(said(&play(script).unwrap(), "dropped"), ["parallel item 1: Error: no"]);
}

#[test]
fn a_pipeline_has_no_barrier_and_a_throw_skips_later_stages() {
    let script = "const order = [];
        const first = async (previous, item) => { if (item === 'slow') await agent('a'); return item.length + previous; };
        const second = (previous, item, index) => { if (item === 'bad') throw 'no'; return `${previous}@${index}`; };
        return [await pipeline(['slow', 'bad', 'ok'], first, second, (last) => order.push(last) && last), order];";
    assert_eq!(returned(script), json!([["4slow@0", null, "2ok@2"], ["2ok@2", "4slow@0"]]));
}

#[test]
fn long_strings_of_a_return_value_become_text() {
    let messages = play("return { covered: 40, parts: [{ report: 'a\\n'.repeat(300) }] }").unwrap();
    let texts = &said(&messages, "returned")[0]["texts"];
    let outline: Value = serde_json::from_str(texts[0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(outline, json!({ "covered": 40, "parts": [{ "report": "(text below)" }] }));
    assert_eq!(texts[1], json!({ "title": "parts.0.report", "text": "a\n".repeat(300) }));
}

#[test]
fn a_code_fence_is_ignored_and_moves_no_position() {
    assert_eq!(
        returned("```js\nexport const meta = { name: 'n' };\nreturn [meta.name, '```'];\n```"),
        json!(["n", "```"])
    );
    assert_eq!(returned("\r\n```\r\nreturn 1;\r\n```\r\n"), 1);
    assert_fails("\n```javascript\nlet a = ;\n```\n", "at line 3, column 9: let a = ;");
}

#[test]
fn a_module_is_told_what_a_script_is() {
    assert_fails("export const meta = {};\nexport default async function () {}", "not a module");
    assert_fails("import { agent } from 'workflow';", "not a module");
    assert!(!play("export const meta = { name: };").unwrap_err().contains("not a module"));
}

#[test]
fn sets_maps_and_errors_keep_their_content() {
    let value = "{ seen: new Set(['a']), by: new Map([['k', 'x'.repeat(500)]]), why: new Error('no') }";
    let long = "x".repeat(500);
    let expected = json!({ "seen": ["a"], "by": [["k", long]], "why": "Error: no" });
    assert_eq!(returned(&format!("return {value}")), expected);
    let messages = play(&format!("log(new Set([1])); return {value}")).unwrap();
    assert_eq!(said(&messages, "log"), ["[1]"]);
    assert_eq!(said(&messages, "returned")[0]["texts"][1], json!({ "title": "by.0.1", "text": long }));
}

#[test]
fn a_missing_return_is_pointed_out() {
    let ending = |script| said(&play(script).unwrap(), "returned").remove(0);
    let forgotten = ending("async function main() { return agent('a'); }\nawait main();");
    assert_eq!(forgotten["json"], "null");
    assert!(forgotten["texts"][0]["text"].as_str().unwrap().contains("add `return` at its top level"));
    assert_eq!(ending("return null")["texts"], json!([]));
}
