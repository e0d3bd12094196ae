// Keeps the end of a task cheap: no summary after the answer, and no tool call after a limit.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";
import { STRUCTURED_TOOL } from "./tools.ts";

export function ending(pi: ExtensionAPI, child: Child): void {
  let isRunOver = false;
  let isWrappingUp = false;

  pi.on("agent_start", () => {
    isRunOver = false;
  });
  pi.on("agent_end", () => {
    isRunOver = true;
  });

  // Pi checks again before any further request, so a child that goes on is still compacted.
  pi.on("session_before_compact", ({ reason, willRetry }, ctx) => {
    if (isRunOver && reason !== "manual" && !willRetry && !ctx.hasPendingMessages()) return { cancel: true };
  });
  pi.on("agent_settled", () => {
    isRunOver = false;
  });

  child.onOrder("wrapUp", () => {
    isWrappingUp = true;
  });
  pi.on("tool_call", ({ toolName }) => {
    if (isWrappingUp && toolName !== STRUCTURED_TOOL)
      return { block: true, reason: "A limit was reached, so this call was not made." };
  });
}
