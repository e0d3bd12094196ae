// The globals and the modules of Node's of which a session's extensions get their own.

import { globalOf, processOf } from "../scope/globals.ts";
import { connectorsOf, timersOf, workerClassOf } from "../scope/resources.ts";
import type { Scope } from "../scope/scope.ts";
import { type Call, overlay } from "../scope/wrap.ts";

export class Builtins {
  /** What compiled.ts calls `OWN_GLOBALS`. */
  readonly globals: object;
  readonly #makers: Record<string, (real: object) => object>;
  readonly #made = new Map<string, object>();

  constructor(scope: Scope, createRequire: Call) {
    const { promises, ...timers } = timersOf(scope);
    const own = processOf(
      scope,
      (name) => this.own(name.replace(/^(node:)?/, "node:")) ?? process.getBuiltinModule(name),
    );
    const global = globalOf(scope, { ...timers, process: own });
    this.globals = { ...timers, process: own, global, globalThis: global };
    this.#makers = {
      "node:process": () => own,
      "node:timers": (real) => overlay(real, { ...timers, promises }),
      "node:timers/promises": (real) => overlay(real, promises),
      "node:net": (real) => overlay(real, connectorsOf(scope)),
      "node:module": (real) => overlay(real, { createRequire }),
      "node:worker_threads": (real) => overlay(real, { Worker: workerClassOf(scope) }),
    };
  }

  /** Absent for a module that is shared. */
  own(id: string): object | undefined {
    const make = this.#makers[id];
    if (make && !this.#made.has(id)) this.#made.set(id, make(Object(process.getBuiltinModule(id))));
    return this.#made.get(id);
  }
}
