// The globals of a workflow script. `protocol.rs` describes the lines that pass to and from the host.
//
// The host decides everything about a call. What is here either needs the script's own values and
// functions, or keeps a large value from reaching the host at all.

import { rollup } from "rollup.js";

const MIB = 1024 * 1024;
const PROMPT_MIB = 8;
const OPTIONS_MIB = 1;
const RETURN_MIB = 16;
/** Calls beyond this much unsettled text wait here, in the bounded heap, and not in the host. */
const IN_FLIGHT_CHARS = 16 * MIB;
/** No log line, label or title is of use beyond this. */
const LINE_CHARS = 2000;
/** A longer string in a return value is shown as text, not as JSON. */
const LONG_TEXT_CHARS = 400;
const NO_RETURN =
  "(The script returned nothing. To get a result, add `return` at its top level, such as `return await main()`, " +
  "and resume this run.)";

/** JSON that Rust accepts: `stringify` escapes a surrogate only when it is a lone one. */
function toJson(value, replacer, indent) {
  const json = JSON.stringify(value, replacer, indent) ?? "null";
  if (!json.includes("\\ud")) return json;
  return json.replace(/\\\\|\\ud[89a-f]../g, (match) => (match === "\\\\" ? match : "\ufffd"));
}

/** A replacer for the values that JSON would silently turn into `{}`. */
function asData(_key, value) {
  if (value instanceof Map || value instanceof Set) return [...value];
  return value instanceof Error ? String(value) : value;
}

function toLine(value) {
  try {
    const isData = typeof value === "object" && !(value instanceof Error);
    return (isData ? JSON.stringify(value, asData) : String(value)).slice(0, LINE_CHARS);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

const optionalLine = (value) => (value == null || value === "" ? undefined : toLine(value));

/** The engine's count of a string's bytes in UTF-8. */
let byteLength;

function checkSize(what, text, mib) {
  // A string that is too long already need not be encoded, which could exhaust the heap.
  if (text.length > mib * MIB || byteLength(text) > mib * MIB) {
    throw new RangeError(`${what} is over the limit of ${mib} MiB.`);
  }
}

/** A return value as exact JSON, and as an outline followed by its long strings. */
function takeApart(value) {
  checkSize("The return value", typeof value === "string" ? value : toJson(value, asData), RETURN_MIB);
  const json = toJson(value, asData, 2);
  if (value === undefined) return { json, texts: [{ title: "", text: NO_RETURN }] };
  if (typeof value === "string") return { json, texts: [{ title: "", text: value }] };
  const texts = [];
  const paths = new Map();
  function lift(key, given) {
    const item = asData(key, given);
    const path = paths.get(this) ? `${paths.get(this)}.${key}` : key;
    if (typeof item === "object") paths.set(item, path);
    if (typeof item !== "string" || item.length <= LONG_TEXT_CHARS) return item;
    texts.push({ title: toLine(path), text: item });
    return "(text below)";
  }
  const outline = JSON.stringify(value, lift, 2);
  return { json, texts: texts.length > 0 ? [{ title: "", text: outline }, ...texts] : [] };
}

/** `parallel` and `pipeline`. Work that throws becomes `null`, and `drop` hears of it. */
function combinators(drop) {
  async function attempt(what, work) {
    try {
      return await work();
    } catch (error) {
      drop(what, error);
      return null;
    }
  }

  async function parallel(thunks, options) {
    if (!Array.isArray(thunks)) throw new TypeError("parallel() takes an array of functions");
    const concurrency = options?.concurrency ?? Infinity;
    if (!(concurrency >= 1)) throw new RangeError("The concurrency of parallel() must be at least 1");
    const results = new Array(thunks.length);
    let next = 0;
    async function work() {
      while (next < results.length) {
        const index = next++;
        const thunk = thunks[index];
        results[index] = await attempt(`parallel item ${index}`, typeof thunk === "function" ? thunk : () => thunk);
      }
    }
    await Promise.all(Array.from({ length: Math.min(concurrency, thunks.length) }, work));
    return results;
  }

  async function pipeline(items, ...stages) {
    if (!Array.isArray(items) || stages.some((stage) => typeof stage !== "function")) {
      throw new TypeError("pipeline() takes an array, then one function for each stage");
    }
    async function pass(item, index) {
      let previous = item;
      for (const stage of stages) previous = await stage(previous, item, index);
      return previous;
    }
    return Promise.all(items.map((item, index) => attempt(`pipeline item ${index}`, () => pass(item, index))));
  }

  return { parallel, pipeline };
}

/** The calls that have not settled. They reach the host in the order in which they were made. */
class Calls {
  made = 0;
  sent = 0;
  inFlightChars = 0;
  unsettled = new Map();
  /** The call behind each result, which lets the graph show an edge from one that has no ref. */
  ids = new WeakMap();

  constructor(send) {
    this.send = send;
  }

  make(prompt, options, currentPhase) {
    const call = { id: ++this.made, phase: currentPhase };
    try {
      if (typeof (options ?? {}) !== "object") throw new TypeError("The options of agent() must be an object.");
      const { label, phase, inputs, ...rest } = options ?? {};
      Object.assign(call, { label: optionalLine(label), phase: optionalLine(phase) ?? currentPhase });
      if (typeof prompt !== "string" || !prompt.trim()) throw new TypeError("The prompt must be a string, not blank.");
      checkSize("The prompt", prompt, PROMPT_MIB);
      const json = toJson({ ...rest, inputs: Array.isArray(inputs) ? inputs.map(this.#brief, this) : inputs });
      checkSize("The options object", json, OPTIONS_MIB);
      Object.assign(call, { prompt, options: json });
    } catch (error) {
      call.refusal = toLine(error?.message ?? error);
    }
    const chars = call.refusal === undefined ? call.prompt.length + call.options.length : 0;
    const result = new Promise((resolve) => this.unsettled.set(call.id, { call, chars, resolve }));
    this.#flush();
    return result;
  }

  settle(id, result) {
    const { chars, resolve } = this.unsettled.get(id);
    this.unsettled.delete(id);
    this.inFlightChars -= chars;
    this.ids.set(result, id);
    resolve(result);
    this.#flush();
  }

  /** Reports the calls that were still held back, without their text. */
  abandon() {
    while (this.sent < this.made) {
      const { id, label, phase } = this.unsettled.get(++this.sent).call;
      this.send({ agent: { id, label, phase, refusal: "The script returned before this call started." } });
    }
  }

  #flush() {
    while (this.sent < this.made && this.inFlightChars < IN_FLIGHT_CHARS) {
      const entry = this.unsettled.get(++this.sent);
      this.inFlightChars += entry.chars;
      this.send({ agent: entry.call });
      entry.call = undefined;
    }
  }

  /** The host has the answer behind a ref, so a whole result need not travel back. */
  #brief(input) {
    if (input?.ok === false) {
      return { id: this.ids.get(input), label: optionalLine(input.label), error: toLine(input.error ?? "It failed.") };
    }
    if (input == null) return { error: "The item was dropped before it gave a result." };
    return typeof input === "string" ? input : (input.ref ?? false);
  }
}

export function start(body, startLine, sendLine, countBytes, outOfMemory) {
  byteLength = countBytes;
  const { args, limits } = JSON.parse(startLine);
  const send = (message) => sendLine(toJson(message));
  const calls = new Calls(send);
  let currentPhase;
  let spent = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0, cost: { total: 0 } };

  const agent = (prompt, options) => calls.make(prompt, options, currentPhase);
  const log = (...values) => send({ log: toLine(values.map(toLine).join(" ")) });
  function phase(title) {
    currentPhase = optionalLine(title);
    if (currentPhase) send({ phase: currentPhase });
  }
  function usage() {
    const { totalTokens, cost, ...tokens } = spent;
    const callsUsed = Math.min(calls.made, limits.maxAgentCalls);
    const callsRemaining = limits.maxAgentCalls - callsUsed;
    const counts = { agents: callsUsed, limits: { ...limits, callsUsed, callsRemaining } };
    return { ...tokens, total: totalTokens, cost: cost.total, ...counts };
  }
  function drop(what, error) {
    const isOutOfMemory = error === null || error?.message === "out of memory";
    send({ dropped: `${what}: ${isOutOfMemory ? outOfMemory : toLine(error)}` });
  }
  const exports = {
    set meta(meta) {
      const line = (value) => optionalLine(value) ?? "";
      const listed = Array.isArray(meta?.phases) ? meta.phases : [];
      const phases = listed.map((entry) => ({ title: line(entry?.title ?? entry), text: line(entry?.detail) }));
      send({ meta: { name: line(meta?.name), description: line(meta?.description), phases } });
    },
  };

  Object.assign(
    globalThis,
    combinators(drop),
    { agent, log, phase, usage },
    {
      args: JSON.parse(args) ?? undefined,
      console: { log, info: log, warn: log, error: log, debug: log },
      rollup: (results, prompt, settings) => rollup(agent, results, prompt, settings),
    },
  );
  return {
    done: body(exports).then((value) => {
      calls.abandon();
      send({ returned: takeApart(value) });
    }),
    isWaiting: () => calls.unsettled.size > 0,
    settle(line) {
      const { id, result, usage } = JSON.parse(line);
      spent = usage;
      calls.settle(id, result);
    },
  };
}
