// Goes around the execution of a tool. A `tool_call` hook is too early: later hooks may change the arguments, and
// all hooks of a message run before any of its tools. A tool of our own would displace the user's of that name.

import { type ExtensionContext, type ToolDefinition, wrapRegisteredTool } from "@earendil-works/pi-coding-agent";
import { areFunctions, type Internal, need } from "./internal.ts";
import { sessionOf } from "./session.ts";

type Execute = ToolDefinition["execute"];
type Update = Parameters<NonNullable<Parameters<Execute>[3]>>[0];

export interface Call {
  id: string;
  input: unknown;
  signal?: AbortSignal;
  onUpdate?(update: Update): void;
}

/** `execute` takes a signal to use in the place of the call's own. */
export type Around = <Result>(call: Call, execute: (signal?: AbortSignal) => Promise<Result>) => Promise<Result>;

export const TOOL_EXECUTION: Internal = {
  name: "how it executes a tool",
  without: { refuses: "a child's `write` and `edit`" },
  probe: (ctx) => areFunctions(sessionOf(ctx).getToolDefinition) && executesFromDefinitions(),
};

/** For each stand-in, what it does in which session. Sessions of one worker can share a library's definition. */
const standIns = new WeakMap<Execute, WeakMap<object, Around>>();

/** Whether Pi calls the `execute` that a definition has at that time, and not one that it kept. */
function executesFromDefinitions(): boolean {
  let isCalled = false;
  const definition = { name: "trial", execute: () => {} };
  const tool = wrapRegisteredTool({ definition } as never, { createToolContext: () => ({}) } as never);
  definition.execute = () => {
    isCalled = true;
  };
  void tool.execute("", {});
  return isCalled;
}

/** Puts `around` around the tool that has this name now, be it Pi's or an extension's, in place of an earlier one. */
export function surround(ctx: ExtensionContext, name: string, around: Around): void {
  const definition = sessionOf(ctx).getToolDefinition?.(name);
  need(TOOL_EXECUTION, definition && executesFromDefinitions());
  const bySession = standIns.get(definition.execute) ?? new WeakMap<object, Around>();
  bySession.set(ctx.sessionManager, around);
  if (standIns.has(definition.execute)) return;

  const inner = definition.execute.bind(definition);
  definition.execute = (...call) => {
    const [id, input, signal, onUpdate, caller] = call;
    const own = bySession.get(caller?.sessionManager);
    if (!own) return inner(...call);
    return own({ id, input, signal, onUpdate }, (other = signal) => inner(id, input, other, onUpdate, caller));
  };
  standIns.set(definition.execute, bySession);
}
