// The globals of a workflow script. `protocol.rs` describes the lines that pass to and from the host.
//
// The host decides everything about a call. What is here needs the script's own values and functions.

import { Calls } from "calls.js";
import { combinators } from "combinators.js";
import { asAnswer, asResult, REMEDIES } from "dialects.js";
import { mergeFindings } from "findings.js";
import { rollup } from "rollup.js";
import { countBytesWith, optionalLine, takeApart, toJson, toLine } from "values.js";

const MAX_NESTED_RUNS = 256;

/** What a script shares with the scripts that it calls: the host, the calls and their limits. */
class Run {
  spent = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0, cost: { total: 0 } };
  /** By number, the function that takes the host's answer. */
  questions = new Map();
  asked = 0;
  nestedRuns = 0;

  constructor(natives, limits) {
    this.natives = natives;
    this.limits = limits;
    this.calls = new Calls((message) => this.send(message));
  }

  send(message) {
    this.natives.sendLine(toJson(message));
  }

  ask(kind, details) {
    const question = ++this.asked;
    this.send({ [kind]: { question, ...details } });
    return new Promise((resolve) => this.questions.set(question, resolve));
  }

  hear(line) {
    const { question, answer, id, result, usage } = JSON.parse(line);
    if (question) {
      this.questions.get(question)(answer);
      this.questions.delete(question);
    } else {
      this.spent = usage;
      this.calls.settle(id, result);
    }
  }

  usage() {
    const { totalTokens, cost, ...tokens } = this.spent;
    const callsUsed = Math.min(this.calls.made, this.limits.maxAgentCalls);
    const callsRemaining = this.limits.maxAgentCalls - callsUsed;
    const counts = { agents: callsUsed, limits: { ...this.limits, callsUsed, callsRemaining } };
    return { ...tokens, total: totalTokens, cost: cost.total, ...counts };
  }

  planLayer(prompt, { label: _label, phase: _phase, ...options }, layer) {
    const inputs = layer.inputs.map((input) => this.calls.brief(input));
    const request = { ...layer, prompt, options: toJson(options), inputs };
    return this.ask("planLayer", { request: toJson(request) });
  }

  /** Something that only the host can see. `lookups.rs` has the kinds. */
  async lookUp(lookup) {
    const { value, error } = await this.ask("lookUp", { lookup });
    if (error) throw new Error(error);
    return value;
  }

  log = (...values) => this.send({ log: toLine(values.map(toLine).join(" ")) });

  drop = (what, error) => {
    const isOutOfMemory = error === null || error?.message === "out of memory";
    this.send({ dropped: `${what}: ${isOutOfMemory ? this.natives.outOfMemory : toLine(error)}` });
  };

  /** The globals that are the same for every script of the run. */
  globals() {
    const { log } = this;
    return {
      parallel: combinators(this.drop).parallel,
      files: (folder) => this.lookUp({ files: toLine(folder ?? ".") }),
      filesRead: async (result) => (result?.ref ? this.lookUp({ filesRead: toLine(result.ref) }) : []),
      changes: (name) => this.lookUp({ changes: toLine(name ?? "") }),
      log,
      console: { log, info: log, warn: log, error: log, debug: log },
      usage: () => this.usage(),
      budget: { total: null, remaining: () => Infinity, spent: () => this.spent.output },
    };
  }
}

/** One script of a run. Only a nested one has a `name` and its `code`. */
class Scope {
  constructor(run, { dialect, isCertain, name, code }) {
    Object.assign(this, { run, dialect, name, code, phase: name });
    this.guard = {
      isCertain,
      fail: (problem) => this.#fail(problem),
      doubt: (problem) => (isCertain ? undefined : this.#fail(problem)),
    };
  }

  globals(args) {
    return {
      args,
      agent: (prompt, options) => this.#agent(prompt, options),
      rollup: (results, prompt, settings) => this.#rollup(results, prompt, settings),
      mergeFindings: (results, settings) => mergeFindings(this.#host(), results, settings),
      pipeline: combinators(this.run.drop, this.dialect === "answers").pipeline,
      workflow: (name, args) => this.#workflow(name, args),
      phase: (title) => {
        this.phase = this.phaseTitle(title) ?? this.name;
        if (this.phase) this.run.send({ phase: this.phase });
      },
    };
  }

  phaseTitle(given) {
    const title = optionalLine(given);
    return title && this.name ? `${this.name}: ${title}` : title;
  }

  #agent(prompt, options) {
    const { calls } = this.run;
    if (calls.ids.has(prompt)) this.#fail("gave a result of agent() as a prompt");
    const schema = options?.schema;
    return calls.make(prompt, options, this).then((result) => {
      if (this.dialect === "answers") return asAnswer(result, schema, this.guard);
      const guarded = asResult(result, schema, this.guard);
      calls.ids.set(guarded, calls.ids.get(result));
      return guarded;
    });
  }

  /** What `rollup` and `mergeFindings` may do. */
  #host() {
    const { run } = this;
    // Their calls come after a wait, by which time the script may have gone on to another phase.
    const caller = { dialect: "results", phase: this.phase, phaseTitle: (title) => this.phaseTitle(title) };
    return {
      agent: (prompt, options) => run.calls.make(prompt, options, caller),
      refuse: (reason, options) => run.calls.make("", options, caller, reason),
      planLayer: (prompt, options, layer) => run.planLayer(prompt, options, layer),
      callsRemaining: () => run.usage().limits.callsRemaining,
      log: run.log,
      byteLength: run.natives.byteLength,
      isResult: (input) => run.calls.ids.has(input) || (this.dialect === "results" && typeof input?.ok === "boolean"),
      wholeText: (reference) => run.lookUp({ wholeText: reference }).catch(() => undefined),
      // A setup that cannot start fails the calls too, which say why.
      room: (prompt, { phase: _phase, ...options }) => run.lookUp({ room: [prompt, toJson(options)] }).catch(() => 0),
    };
  }

  async #rollup(results, prompt, settings) {
    if (this.dialect === "answers") this.#fail("called rollup(), which takes results");
    return asResult(await rollup(this.#host(), results, prompt, settings), settings?.schema, this.guard);
  }

  async #workflow(reference, args) {
    const { run } = this;
    const name = typeof reference === "string" ? reference : (reference?.scriptPath ?? reference?.name);
    if (typeof name !== "string") throw new TypeError("workflow() takes the name or the path of a saved script");
    if (this.name) throw new Error("workflow() goes one level deep, and this script was itself called by another");
    if (++run.nestedRuns > MAX_NESTED_RUNS) throw new RangeError(`A run calls at most ${MAX_NESTED_RUNS} workflows`);
    const script = await run.ask("load", { name: toLine(name) });
    if (script.error) throw new Error(script.error);
    const scope = new Scope(run, { ...script, name: toLine(name.replace(/^.*[\\/]|\.m?js$/g, "")) });
    try {
      return await run.natives.compileNested(script.code)(scope.globals(args))({});
    } catch (error) {
      throw new Error(`The workflow ${scope.name} failed. ${run.natives.explain(error, script.code)}`);
    }
  }

  #describe(problem) {
    const subject = this.name ? `The workflow ${this.name}` : "The script";
    const located = this.run.natives.explain(new Error(`${subject} ${problem}`), this.code);
    return `${located.replace("Error: ", "")}\n${REMEDIES[this.dialect]}`;
  }

  /** The host is told at once, since the script, or `parallel`, could catch the error and carry on. */
  #fail(problem) {
    const reason = this.#describe(problem);
    this.run.send({ wrongDialect: reason });
    throw new TypeError(reason);
  }
}

function describe(meta) {
  const line = (value) => optionalLine(value) ?? "";
  const listed = Array.isArray(meta?.phases) ? meta.phases : [];
  const phases = listed.map((phase) => ({ title: line(phase?.title ?? phase), text: line(phase?.detail) }));
  return { name: line(meta?.name), description: line(meta?.description), phases };
}

export function start(body, startLine, natives) {
  countBytesWith(natives.byteLength);
  const { args, limits, dialect, isCertain } = JSON.parse(startLine);
  const run = new Run(natives, limits);
  const globals = new Scope(run, { dialect, isCertain }).globals(JSON.parse(args) ?? undefined);
  Object.assign(globalThis, run.globals(), globals);
  const exports = {
    set meta(meta) {
      run.send({ meta: describe(meta) });
    },
  };
  return {
    done: body(globals)(exports).then((value) => {
      run.calls.abandon();
      run.send({ returned: takeApart(value) });
    }),
    isWaiting: () => run.calls.unsettled.size + run.questions.size > 0,
    hear: (line) => run.hear(line),
  };
}
