//! One run: obeys the directives of a task, and emits Pi's events for them.

use std::io::{self, Write};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{env, mem, process};

use serde_json::{Value, json};

use crate::session::Session;
use crate::{IS_STUBBORN, STEERING, emit, print, processes};

/// The host puts this around a prompt.
const FRAME: char = '\u{2063}';
const DELTA_BYTES: usize = 4096;
const FLOOD_CHUNK_BYTES: usize = 16 * 1024;
const LINE: &str = "0123456789 abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXY\n";

struct Stop {
    reason: &'static str,
    error: Option<String>,
}

fn stop(reason: &'static str, error: Option<&str>) -> Stop {
    Stop { reason, error: error.map(str::to_owned) }
}

struct Run<'a> {
    session: &'a Session,
    helper: Value,
    /// The task, less its directives.
    prose: String,
    aborted: Receiver<()>,
    text: Option<String>,
    agent_end_bytes: usize,
}

pub fn run(session: &Session, prompt: &str, aborted: Receiver<()>) {
    let framed = prompt.strip_prefix(FRAME).and_then(|rest| rest.strip_suffix(FRAME)?.split_once('\n'));
    let (helper, task) = framed.unwrap_or(("null", prompt));
    let (prose, directives) = parse(task.rsplit_once("\n\nYour task, again:\n").map_or(task, |(first, _)| first));
    let helper = serde_json::from_str::<Value>(helper).expect("the helper's line is JSON")["assignment"].clone();
    let mut run = Run { session, helper, prose, aborted, text: None, agent_end_bytes: 0 };

    emit(json!({ "type": "agent_start" }));
    emit(json!({ "type": "turn_start" }));
    run.end_message(json!({ "role": "user", "content": [{ "type": "text", "text": task }] }));
    let stopped = directives.into_iter().try_for_each(|(name, argument)| run.obey(name, argument)).break_value();
    if stopped.is_none() && run.text.is_none() {
        run.say("ok");
    }
    run.end_answer(stopped.unwrap_or(stop("stop", None)));
    print_long_event("agent_end", run.agent_end_bytes);
    emit(json!({ "type": "agent_settled" }));
}

fn parse(mut task: &str) -> (String, Vec<(&str, &str)>) {
    let (mut prose, mut directives) = (String::new(), Vec::new());
    while let Some((before, rest)) = task.split_once("<<")
        && let Some((directive, after)) = rest.split_once(">>")
    {
        prose.push_str(before);
        directives.push(directive.split_once(' ').unwrap_or((directive, "")));
        task = after;
    }
    (prose + task, directives)
}

impl Run<'_> {
    fn obey(&mut self, name: &str, argument: &str) -> ControlFlow<Stop> {
        let number = || argument.parse::<usize>().unwrap_or_else(|_| reject(name, argument));
        match name {
            "say" => self.say(argument),
            "bytes" => self.say(&LINE.repeat(number().div_ceil(LINE.len()))[..number()]),
            "echo" => self.say(&self.prose.clone()),
            "quote" => self.say(&self.prose.replace("\n[", "\n> [")),
            "state" => self.say(&self.state().to_string()),
            #[cfg(windows)]
            "has-console-window" => self.say(&processes::has_console_window().to_string()),
            "steered" => {
                self.wait_until(|| !STEERING.lock().unwrap().is_empty())?;
                self.say(&STEERING.lock().unwrap().remove(0));
            }
            "tool" => self.call_tool(argument, json!({}), false),
            "submit" if argument.is_empty() => self.call_tool("structured_output", json!({}), true),
            "submit" => self.call_tool("structured_output", json!({ "submitted": argument }), false),
            "fail" => return Break(stop("error", Some(argument))),
            "fail-unless" if Path::new(argument).exists() => {}
            "fail-unless" => return Break(stop("error", Some(&format!("{argument} is missing")))),
            "length" => return Break(stop("length", None)),
            "exit" => {
                self.start_tool("bash");
                process::exit(number() as i32);
            }
            "sleep" => {
                let end = Instant::now() + Duration::from_millis(number() as u64);
                self.wait_until(|| Instant::now() >= end)?;
            }
            "wait" => self.wait_until(|| Path::new(argument).exists())?,
            "hang" => self.wait_until(|| false)?,
            "events" => flood_events(number()),
            "stderr" => flood_stderr(number()),
            "line" => print_long_event("message_end", number()),
            "agent-end" => self.agent_end_bytes = number(),
            "stubborn" => {
                IS_STUBBORN.store(true, Ordering::SeqCst);
                processes::survive_sigterm(argument);
            }
            "mark" => processes::mark(argument),
            "run" => {
                processes::run(serde_json::from_str(argument).unwrap_or_else(|_| reject(name, argument)));
                self.call_tool("bash", json!({}), false);
            }
            "spawn" => {
                let (kind, path) = argument.split_once(' ').unwrap_or_else(|| reject(name, argument));
                processes::spawn(kind, path);
                self.wait_until(|| Path::new(path).metadata().is_ok_and(|file| file.len() > 0))?;
                self.call_tool("bash", json!({}), false);
            }
            _ => reject(name, argument),
        }
        Continue(())
    }

    fn wait_until(&self, is_over: impl Fn() -> bool) -> ControlFlow<Stop> {
        while !is_over() {
            if self.aborted.recv_timeout(processes::TICK).is_ok() {
                return Break(stop("aborted", Some("Request was aborted")));
            }
        }
        Continue(())
    }

    fn state(&self) -> Value {
        json!({
            "pid": process::id(),
            "cwd": env::current_dir().unwrap(),
            "arguments": env::args().skip(1).collect::<Vec<_>>(),
            "model": self.session.model,
            "thinking": self.session.thinking,
            "session": self.session.path,
            "tasks": self.session.tasks,
            "helper": self.helper,
        })
    }

    fn say(&mut self, mut text: &str) {
        self.text.get_or_insert_default().push_str(text);
        while !text.is_empty() {
            let delta;
            (delta, text) = text.split_at(text.ceil_char_boundary(DELTA_BYTES));
            let inner = json!({ "type": "text_delta", "contentIndex": 0, "delta": delta });
            emit(json!({ "type": "message_update", "usage": {}, "assistantMessageEvent": inner }));
        }
    }

    fn end_message(&self, message: Value) {
        self.session.append(&message);
        emit(json!({ "type": "message_end", "message": message }));
    }

    fn end_answer(&mut self, stop: Stop) {
        let blocks = Vec::from_iter(mem::take(&mut self.text).map(|text| json!({ "type": "text", "text": text })));
        let usage = json!({ "input": 10, "output": 5, "totalTokens": 15, "cost": { "output": 0.25, "total": 0.25 } });
        let mut message = json!({ "role": "assistant", "content": blocks, "usage": usage, "stopReason": stop.reason });
        if let Some(error) = stop.error {
            message["errorMessage"] = error.into();
        }
        self.end_message(message);
    }

    fn start_tool(&mut self, name: &str) {
        self.end_answer(stop("toolUse", None));
        emit(json!({ "type": "tool_execution_start", "toolCallId": "call", "toolName": name, "args": {} }));
    }

    fn call_tool(&mut self, name: &str, details: Value, is_error: bool) {
        self.start_tool(name);
        let result = json!({ "content": [], "details": details });
        emit(json!({ "type": "tool_execution_end", "toolName": name, "result": result, "isError": is_error }));
        emit(json!({ "type": "turn_start" }));
    }
}

fn reject(name: &str, argument: &str) -> ! {
    eprintln!("The fake child does not understand <<{name} {argument}>>");
    process::exit(2)
}

fn flood_events(bytes: usize) {
    let result = json!({ "content": [{ "type": "text", "text": LINE.repeat(FLOOD_CHUNK_BYTES / LINE.len()) }] });
    let line = format!("{}\n", json!({ "type": "tool_execution_update", "toolName": "bash", "partialResult": result }));
    (0..bytes.div_ceil(line.len())).for_each(|_| print(line.as_bytes()));
}

fn flood_stderr(bytes: usize) {
    let chunk = LINE.repeat(FLOOD_CHUNK_BYTES / LINE.len());
    (0..bytes.div_ceil(chunk.len())).for_each(|_| io::stderr().write_all(chunk.as_bytes()).unwrap());
    eprintln!("last words");
}

/// Never holds the line, so that the child's own memory stays small.
fn print_long_event(kind: &str, bytes: usize) {
    let _whole_line = io::stdout().lock();
    print(format!(r#"{{"type":"{kind}","message":{{"role":"toolResult","content":""#).as_bytes());
    (0..bytes.div_ceil(FLOOD_CHUNK_BYTES)).for_each(|_| print(&[b'x'; FLOOD_CHUNK_BYTES]));
    print(b"\"}}\n");
}
