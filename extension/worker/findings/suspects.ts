// Works out which of a session's extensions has done something.

import { AsyncLocalStorage } from "node:async_hooks";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Instance } from "../modules/instances.ts";
import { type Scope, scopes } from "../scope/scope.ts";
import { watchingForStall } from "../scope/stalls.ts";
import type { Call } from "../scope/wrap.ts";

/** The extension that has set the running work off. It is for errors whose stack shows none. */
const authors = new AsyncLocalStorage<string>();

export class Suspects {
  #extensions: string[] = [];
  #modules: () => Instance[] = () => [];

  /** `extensions` are the user's. */
  set(extensions: string[], modules: () => Instance[]): void {
    this.#extensions = extensions;
    this.#modules = () => modules().filter(({ extension }) => extensions.includes(extension));
  }

  get isEmpty(): boolean {
    return this.#extensions.length === 0;
  }

  has(extension: string): boolean {
    return this.#extensions.includes(extension);
  }

  running(error: unknown = new Error()): string | undefined {
    const frames = String(Object(error).stack).split("\n");
    const modules = this.#modules();
    const inStack = frames.flatMap((frame) => modules.find(({ code }) => frame.includes(`${code.file}:`)) ?? []);
    return inStack[0]?.extension ?? authors.getStore();
  }

  withCode(traces: string[]): string | undefined {
    const modules = this.#modules();
    return traces.flatMap((trace) => modules.find(({ code }) => code.code.includes(trace)) ?? [])[0]?.extension;
  }
}

export function runAs<Result>(extension: string, work: () => Result): Result {
  return authors.run(extension, work);
}

/** Pi's API for `extension`. Its hooks and tools run in its name and in its session's scope, whoever calls them. */
export function signed(pi: ExtensionAPI, extension: string, scope: Scope): ExtensionAPI {
  const sign =
    (handler: Call): Call =>
    (...args) =>
      scopes.run(scope, () => runAs(extension, () => watchingForStall(() => handler(...args))));
  const on: Call = pi.on;
  const registerTool: Call = pi.registerTool;
  return Object.assign(pi, {
    on: (event: string, handler: Call) => on(event, sign(handler)),
    registerTool(tool: { execute?: Call }) {
      const execute = Object.getPrototypeOf(tool) === Object.getPrototypeOf({}) && tool.execute?.bind(tool);
      registerTool(execute ? { ...tool, execute: sign(execute) } : tool);
    },
  });
}
