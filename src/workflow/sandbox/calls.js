// Passes the calls of `agent()` to the host, and keeps large values from reaching it at all.

import { checkSize, MIB, optionalLine, toJson, toLine } from "values.js";

const PROMPT_MIB = 8;
const OPTIONS_MIB = 1;
/** Calls beyond this much unsettled text wait here, in the bounded heap, and not in the host. */
const IN_FLIGHT_CHARS = 16 * MIB;

/** The calls that have not settled. They reach the host in the order in which they were made. */
export class Calls {
  made = 0;
  sent = 0;
  inFlightChars = 0;
  unsettled = new Map();
  /** The call behind each result, which lets the graph show an edge from one that has no ref. */
  ids = new WeakMap();

  constructor(send) {
    this.send = send;
  }

  /**
   * `scope` has the `dialect` and the current `phase` of the calling script, and its `phaseTitle` function.
   * A call with a `refusal` fails with that.
   */
  make(prompt, options, scope, refusal) {
    const call = { id: ++this.made, phase: scope.phase, dialect: scope.dialect };
    try {
      if (typeof (options ?? {}) !== "object") throw new TypeError("The options of agent() must be an object.");
      const { label, phase, inputs, ...rest } = options ?? {};
      Object.assign(call, { label: optionalLine(label), phase: scope.phaseTitle(phase) ?? scope.phase });
      if (refusal) throw new Error(refusal);
      if (typeof prompt !== "string" || !prompt.trim()) throw new TypeError("The prompt must be a string, not blank.");
      checkSize("The prompt", prompt, PROMPT_MIB);
      const json = toJson({ ...rest, inputs: Array.isArray(inputs) ? inputs.map(this.brief, this) : inputs });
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
      const waiting = this.unsettled.get(++this.sent);
      this.inFlightChars += waiting.chars;
      this.send({ agent: waiting.call });
      waiting.call = undefined;
    }
  }

  /** The host has the answer behind a ref, so a whole result need not travel back. */
  brief(input) {
    if (typeof input === "string") return input;
    if (input?.ok === false && !input.partial) {
      return { id: this.ids.get(input), label: optionalLine(input.label), error: toLine(input.error ?? "It failed.") };
    }
    if (input == null) return { error: "The item was dropped before it gave a result." };
    return input.ref ?? false;
  }
}
