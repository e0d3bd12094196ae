// Changes the UI that extensions are given when one of Pi's own sessions starts. Every child that is alone loads this.

import { AgentSession, type ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { Internal } from "./internal.ts";

/** Whether the patch has run. It is on the process, since each start loads this file afresh and Pi is patched once. */
const HAS_RUN = Symbol.for("pi-subagent-host.sessionStart");

export const SESSION_BINDING: Internal = {
  name: "how it hands extensions their UI",
  without: { turnsOff: "declining a question at a child's start, and telling its extensions when nobody can be asked" },
  probe: () => Reflect.get(globalThis, HAS_RUN),
};

export function adjustSessionStart(ui: "present" | "absent"): void {
  if (HAS_RUN in globalThis) return;
  Reflect.set(globalThis, HAS_RUN, false);
  const { bindExtensions } = AgentSession.prototype;
  AgentSession.prototype.bindExtensions = async function (bindings) {
    if (bindings.mode !== "rpc") return bindExtensions.call(this, bindings);
    Reflect.set(globalThis, HAS_RUN, true);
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
