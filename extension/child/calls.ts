// Sees which tool calls are kept from running, and keeps back a reply's endless repeats of one call.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function calls(pi: ExtensionAPI, child: Child): void {
  /** Calls that have reached the guards. Pi gives a result to the hooks only for one that it has run. */
  const unrun = new Set<string>();
  const counts = new Map<string, number>();

  pi.on("turn_start", () => counts.clear());

  pi.on("tool_call", ({ toolCallId, toolName, input, parentToolCallId }) => {
    unrun.add(toolCallId);
    const most = child.assignment?.maxSameCalls;
    // A script may well poll.
    if (!most || parentToolCallId) return;
    const call = JSON.stringify([toolName, input]);
    const count = (counts.get(call) ?? 0) + 1;
    counts.set(call, count);
    if (count > most) return { block: true, reason: `Not run: this reply has made the same call ${most} times.` };
  });

  pi.on("tool_result", ({ toolCallId }) => void unrun.delete(toolCallId));

  pi.on("tool_execution_end", ({ toolCallId }, { signal }) => {
    if (unrun.delete(toolCallId) && !signal?.aborted) child.report({ refused: toolCallId });
  });
}
