//! Drives QuickJS: compiles the script, installs the prelude, and feeds it the host's answers.

use std::rc::Rc;

use rquickjs::context::EvalOptions;
use rquickjs::convert::Coerced;
use rquickjs::function::Func;
use rquickjs::{Context, Ctx, Exception, Function, Module, Object, Promise, Runtime, Value};

use super::{FromSandbox, source};
use crate::text::one_line;

const HEAP_MIB: usize = 128;
const SCRIPT_STACK_BYTES: usize = 8 << 20;
/// Well above the script's stack, so that QuickJS reports an overflow before the thread has one.
pub const THREAD_STACK_BYTES: usize = 2 * SCRIPT_STACK_BYTES;
const ERROR_BYTES: usize = 400;
const PRELUDE: &str = include_str!("prelude.js");
/// What the prelude imports, each after those that it imports itself.
const MODULES: &[(&str, &str)] = &[
    ("values.js", include_str!("values.js")),
    ("calls.js", include_str!("calls.js")),
    ("combinators.js", include_str!("combinators.js")),
    ("dialects.js", include_str!("dialects.js")),
    ("findings.js", include_str!("findings.js")),
    ("rollup.js", include_str!("rollup.js")),
];
/// How stack traces tell the run's own script from those that it calls.
const MAIN_FILE: &str = "script.js";
const NESTED_FILE: &str = "nested.js";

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
        let script = command["code"].as_str().unwrap_or_default();
        let body = compile(&ctx, script, MAIN_FILE)?;
        link.send(&FromSandbox::Compiled.to_line());

        match drive(&ctx, body, script, Rc::new(link)) {
            Ok(()) => Ok(()),
            Err(rquickjs::Error::WouldBlock) => Err("The script awaits a promise that can never settle: no agent \
                is running, and nothing else can wake it."
                .to_owned()),
            Err(_) => Err(format!("The script failed. {}", thrown(&ctx, ctx.catch()).explain(script, MAIN_FILE))),
        }
    })
}

fn compile<'js>(ctx: &Ctx<'js>, script: &str, file_name: &str) -> Result<Value<'js>, String> {
    let evaluate = |source: String| {
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(file_name.to_owned());
        ctx.eval_with_options(source, options).map_err(|_| thrown(ctx, ctx.catch()))
    };
    source::compile(script, evaluate)
        .map_err(|error| format!("The script does not parse. {}", error.explain(script, file_name)))
}

/// What the prelude needs that JavaScript cannot do. Scripts never see it.
fn natives<'js>(ctx: &Ctx<'js>, script: &str, link: Rc<impl Link>) -> rquickjs::Result<Object<'js>> {
    let script = script.to_owned();
    let explain = move |ctx: Ctx<'js>, error: Value<'js>, nested: Option<String>| match nested {
        Some(nested) => thrown(&ctx, error).explain(&nested, NESTED_FILE),
        None => thrown(&ctx, error).explain(&script, MAIN_FILE),
    };
    let compile_nested = |ctx: Ctx<'js>, script: String| {
        compile(&ctx, &script, NESTED_FILE).map_err(|reason| Exception::throw_message(&ctx, &reason))
    };
    let natives = Object::new(ctx.clone())?;
    natives.set("sendLine", Func::from(move |line: String| link.send(&line)))?;
    natives.set("byteLength", Func::from(|text: rquickjs::String| text.to_cstring().map(|text| text.len())))?;
    natives.set("explain", Func::from(explain))?;
    natives.set("compileNested", Func::from(compile_nested))?;
    natives.set("outOfMemory", out_of_memory())?;
    Ok(natives)
}

fn drive<'js>(ctx: &Ctx<'js>, body: Value<'js>, script: &str, link: Rc<impl Link>) -> rquickjs::Result<()> {
    for &(name, source) in MODULES {
        Module::declare(ctx.clone(), name, source)?;
    }
    let (prelude, loaded) = Module::declare(ctx.clone(), "prelude", PRELUDE)?.eval()?;
    loaded.finish::<()>()?;
    let natives = natives(ctx, script, Rc::clone(&link))?;
    let run: Object = prelude.get::<_, Function>("start")?.call((body, link.receive(), natives))?;
    let done: Promise = run.get("done")?;
    let is_waiting: Function = run.get("isWaiting")?;
    let hear: Function = run.get("hear")?;
    loop {
        match done.finish() {
            Err(rquickjs::Error::WouldBlock) if is_waiting.call(())? => hear.call::<_, ()>((link.receive(),))?,
            ending => return ending,
        }
    }
}

fn out_of_memory() -> String {
    format!("Out of memory: a script has {HEAP_MIB} MiB of heap. Pass results on with `inputs` instead of copying them")
}

fn thrown<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> source::Thrown {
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
mod dialect_tests;
#[cfg(test)]
mod rollup_tests;
#[cfg(test)]
mod tests;
