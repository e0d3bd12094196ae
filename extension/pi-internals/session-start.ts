// Changes what extensions are told when one of Pi's own sessions starts. Every child in a process of its own loads this.

import { AgentSession, type ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { Internal } from "./internal.ts";

/** It is on the process, since each session loads this file afresh and Pi must be patched only once. */
const SEEN = Symbol.for("pi-subagent-host.sessionStart");

/** What the patch found as the last session started. */
interface Seen {
  hasRun?: boolean;
  hasReason?: boolean;
}

export const SESSION_BINDING: Internal = {
  name: "how it hands extensions their UI",
  without: { turnsOff: "telling a child's extensions that nobody can be asked (their questions are declined)" },
  probe: () => seen()?.hasRun,
};

export const START_REASON: Internal = {
  name: "where it keeps the reason for a session's start",
  without: { turnsOff: "starting a child's process early, and reusing it" },
  probe: canHideSwitch,
};

const seen = (): Seen | undefined => Reflect.get(globalThis, SEEN);

/** A process that waited gets its session by a switch. To the child it is the start, and a guard may set up only then. */
export function canHideSwitch(): boolean {
  return seen()?.hasReason ?? false;
}

export function adjustSessionStart(ui: "present" | "absent"): void {
  if (seen()) return;
  const found: Seen = {};
  Reflect.set(globalThis, SEEN, found);
  const { bindExtensions } = AgentSession.prototype;
  AgentSession.prototype.bindExtensions = async function (bindings) {
    if (bindings.mode !== "rpc") return bindExtensions.call(this, bindings);
    const reason: unknown = Object(this)._sessionStartEvent?.reason;
    Object.assign(found, { hasRun: true, hasReason: typeof reason === "string" });
    if (reason === "resume") Object.assign(this, { _sessionStartEvent: { type: "session_start", reason: "startup" } });
    // In RPC mode Pi always says that someone can be asked.
    const pis = ui === "present" ? bindings.uiContext : undefined;
    let hasStarted = false;
    await bindExtensions.call(this, { ...bindings, uiContext: pis && decliningUntil(() => hasStarted, pis) });
    hasStarted = true;
  };
}

/** Pi reads no answer before its session has started, so a question at the start would wait for ever. */
function decliningUntil(hasStarted: () => boolean, ui: ExtensionUIContext): ExtensionUIContext {
  const { select, confirm, input, editor } = ui;
  return Object.assign(ui, {
    select: async (...question) => (hasStarted() ? select(...question) : undefined),
    confirm: async (...question) => hasStarted() && confirm(...question),
    input: async (...question) => (hasStarted() ? input(...question) : undefined),
    editor: async (...question) => (hasStarted() ? editor(...question) : undefined),
  } satisfies Partial<ExtensionUIContext>);
}
