//! A stand-in for `pi --mode rpc`, for what a real Pi cannot be made to do and where none can run.
//!
//! It obeys the directives in its task, in order. Each is written `<<name argument>>`, anywhere in
//! the text but where a handoff repeats the task. With none that speaks, the answer is `ok`. Paths are relative to its working directory.
//! Each assistant message costs 10 input tokens, 5 output tokens and $0.25.
//!
//! | Directive | What the child does |
//! |---|---|
//! | `say TEXT` | Adds the text to its answer, and streams it |
//! | `bytes N` | Says N bytes, in lines of 64 |
//! | `echo` | Says its task, less the directives |
//! | `quote` | The same, with `> ` before each line in brackets, so that it is no echo of a handoff |
//! | `state` | Says JSON: `pid`, `cwd`, `arguments`, `model`, `thinking`, `session`, `tasks` (so far), `helper` (the prompt's first line) |
//! | `has-console-window` | Says `true` or `false`, as the flag of that name prints. Windows only |
//! | `steered` | Waits for a `steer`, and says its message |
//! | `tool NAME` | Ends its message with a call of that tool, and starts a new answer |
//! | `submit JSON` | Calls the structured tool. With no argument, makes a call that Pi rejects |
//! | `fail MESSAGE` | Stops with a provider error |
//! | `fail-unless PATH` | The same, unless the file exists |
//! | `length` | Stops at the model's output limit |
//! | `exit CODE` | Exits in the middle of a tool call |
//! | `sleep MS`, `wait PATH`, `hang` | Waits that long, until the file exists, or until it is aborted |
//! | `events N`, `stderr N` | Prints at least N bytes of tool events, or of stderr that ends in `last words` |
//! | `line N` | Prints N bytes of one event before its line end |
//! | `agent-end N` | Will end the run with an `agent_end` of N bytes |
//! | `stubborn [PATH]` | From now on ignores `abort`, the end of input and SIGTERM. Adds a line to the file for each SIGTERM |
//! | `mark PATH` | Adds its pid to the file as a line, and holds a shared lock on `PATH.lock` while it lives |
//! | `run ["PROGRAM", ...]` | Calls `bash`, which runs a program to its end. In its arguments `[[` and `]]` stand for `<<` and `>>` |
//! | `spawn KIND PATH` | Calls `bash`, which starts a process that marks PATH, and waits until it has. `processes.rs` lists the kinds |

mod processes;
mod run;
mod session;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::{env, process};

use serde_json::{Value, json};

use session::Session;

const MODELS: [&str; 2] = ["fake/small", "fake/large"];
/// How a prompt begins that is an order for the helper. They are all taken, and none is carried out.
const ORDER: &str = "\u{2063}!";

static IS_STUBBORN: AtomicBool = AtomicBool::new(false);
static STEERING: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Nobody may be reading, and a stubborn child must outlive that.
fn print(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
}

fn emit(event: Value) {
    print(format!("{event}\n").as_bytes());
}

fn describe_model(name: &str) -> Value {
    let (provider, id) = name.split_once('/').unwrap_or(("fake", name));
    json!({ "provider": provider, "id": id, "contextWindow": 200_000, "reasoning": true })
}

/// A run, which a message on the channel aborts.
struct Running(mpsc::Sender<()>, JoinHandle<()>);

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--version"] => println!("1.10.0"),
        #[cfg(windows)]
        ["--has-console-window"] => println!("{}", processes::has_console_window()),
        [processes::SUBCOMMAND, kind, path] => processes::play(kind, path),
        _ => serve(&arguments),
    }
}

fn serve(arguments: &[String]) {
    let option = |name: &str| arguments.iter().skip_while(|argument| *argument != name).nth(1).cloned();
    let mut session = Session {
        path: None,
        model: option("--model").unwrap_or_else(|| MODELS[0].into()),
        thinking: option("--thinking").unwrap_or_else(|| "off".into()),
        tasks: 0,
    };
    option("--session").inspect(|path| session.open(path));

    let mut running = None;
    for line in io::stdin().lines().map_while(Result::ok) {
        let command: Value = serde_json::from_str(&line).expect("a command is JSON");
        let field = |name: &str| command[name].as_str().expect("the command has this field").to_owned();
        let respond = |data: Value| {
            emit(
                json!({ "id": command["id"], "type": "response", "command": command["type"], "success": true, "data": data }),
            );
        };
        let mut data = json!({});
        match field("type").as_str() {
            "get_state" => data = json!({ "model": describe_model(&session.model), "thinkingLevel": session.thinking }),
            "get_available_models" => data = json!({ "models": MODELS.map(describe_model) }),
            "steer" => STEERING.lock().unwrap().push(field("message")),
            "abort" if IS_STUBBORN.load(Ordering::SeqCst) => continue,
            "abort" => {
                if let Some(Running(abort, thread)) = running.take() {
                    let _ = abort.send(());
                    thread.join().unwrap();
                }
            }
            "prompt" if field("message").starts_with(ORDER) => data = json!({ "disposition": "handled" }),
            "prompt" => {
                respond(json!({ "disposition": "started" }));
                session.tasks += 1;
                let (session, message, (abort, aborted)) = (session.clone(), field("message"), mpsc::channel());
                running = Some(Running(abort, thread::spawn(move || run::run(&session, &message, aborted))));
                continue;
            }
            other => panic!("the fake child does not know the command {other}"),
        }
        respond(data);
    }
    if IS_STUBBORN.load(Ordering::SeqCst) {
        thread::sleep(processes::LIFETIME);
    }
    process::exit(0);
}
