//! Drives QuickJS: compiles the script, installs the prelude, and feeds it the host's answers.

use std::rc::Rc;

use rquickjs::context::EvalOptions;
use rquickjs::convert::Coerced;
use rquickjs::{Context, Ctx, Function, Module, Object, Promise, Runtime, Value};

use super::{Message, source};
use crate::text::one_line;

const HEAP_MIB: usize = 128;
const SCRIPT_STACK_BYTES: usize = 8 << 20;
/// Well above the script's stack, so that QuickJS reports an overflow before the thread has one.
pub const THREAD_STACK_BYTES: usize = 2 * SCRIPT_STACK_BYTES;
const ERROR_BYTES: usize = 400;
const PRELUDE: &str = include_str!("prelude.js");
/// What the prelude imports, each after those that it imports itself.
const MODULES: &[(&str, &str)] = &[("rollup.js", include_str!("rollup.js"))];

/// Lines to and from the host.
pub trait Link: 'static {
    fn send(&self, line: &str);
    /// Blocks until the host has something to say.
    fn receive(&self) -> String;
}

/// Returns when the script has. The error is the reason why it never will.
pub fn run(link: impl Link) -> Result<(), String> {
    let broken = |error: rquickjs::Error| format!("Could not start the JavaScript engine: {error}.");
    let runtime = Runtime::new().map_err(broken)?;
    runtime.set_memory_limit(HEAP_MIB << 20);
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    Context::full(&runtime).map_err(broken)?.with(|ctx| {
        let command: serde_json::Value = serde_json::from_str(&link.receive()).unwrap_or_default();
        let script = command["script"].as_str().unwrap_or_default();
        let body = source::compile(script, |source| evaluate(&ctx, source).map_err(|_| caught(&ctx)))
            .map_err(|error| format!("The script does not parse. {}", error.explain(script)))?;
        link.send(&Message::Compiled.to_line());

        match drive(&ctx, body, Rc::new(link)) {
            Ok(()) => Ok(()),
            Err(rquickjs::Error::WouldBlock) => Err("The script awaits a promise that can never settle: no agent \
                is running, and nothing else can wake it."
                .to_owned()),
            Err(_) => Err(format!("The script failed. {}", caught(&ctx).explain(script))),
        }
    })
}

fn evaluate<'js>(ctx: &Ctx<'js>, source: String) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(source::FILE_NAME.to_owned());
    ctx.eval_with_options(source, options)
}

fn drive<'js>(ctx: &Ctx<'js>, body: Value<'js>, link: Rc<impl Link>) -> rquickjs::Result<()> {
    for &(name, source) in MODULES {
        Module::declare(ctx.clone(), name, source)?;
    }
    let (prelude, loaded) = Module::declare(ctx.clone(), "prelude", PRELUDE)?.eval()?;
    loaded.finish::<()>()?;
    let start = link.receive();
    let sender = Rc::clone(&link);
    let send = Function::new(ctx.clone(), move |line: String| sender.send(&line))?;
    let byte_length = Function::new(ctx.clone(), |text: rquickjs::String| text.to_cstring().map(|text| text.len()))?;
    let run: Object = prelude.get::<_, Function>("start")?.call((body, start, send, byte_length, out_of_memory()))?;
    let (done, is_waiting, settle): (Promise, Function, Function) =
        (run.get("done")?, run.get("isWaiting")?, run.get("settle")?);
    loop {
        match done.finish() {
            Err(rquickjs::Error::WouldBlock) if is_waiting.call(())? => settle.call::<_, ()>((link.receive(),))?,
            ending => return ending,
        }
    }
}

fn out_of_memory() -> String {
    format!("Out of memory: a script has {HEAP_MIB} MiB of heap. Pass results on with `inputs` instead of copying them")
}

/// Takes the pending exception.
fn caught(ctx: &Ctx<'_>) -> source::Thrown {
    let value = ctx.catch();
    let text = |value: Value| value.get::<Coerced<rquickjs::String>>().and_then(|text| text.to_string_lossy()).ok();
    let stack = value.as_object().and_then(|error| error.get("stack").ok()).and_then(text).unwrap_or_default();
    let shown = match value.as_object() {
        Some(_) if !value.is_error() => ctx.json_stringify(&value).ok().flatten().map(Value::from),
        // QuickJS throws `null` when it has no room left for an error.
        _ => Some(value).filter(|value| !value.is_null()),
    };
    let message = shown.and_then(text).filter(|message| message != "InternalError: out of memory");
    source::Thrown { message: message.map_or_else(out_of_memory, |message| one_line(&message, ERROR_BYTES)), stack }
}

#[cfg(test)]
mod rollup_tests;
#[cfg(test)]
mod tests;
