// Gives the child the tools of its assignment, and no others.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../wire.ts";
import type { Child } from "./child.ts";

/** No restriction takes it away, since a child needs it to answer. */
export const STRUCTURED_TOOL = "structured_output";
const MCP_PREFIX = "mcp__";
const MCP_PATIENCE_MS = 10_000;
const MCP_POLL_MS = 25;

let loadingGate: Promise<typeof import("./gate.ts")> | undefined;

function matches(pattern: string, name: string): boolean {
  const [first, ...rest] = pattern.split("*").map((part) => part.replace(/[^\w?]/g, "\\$&").replaceAll("?", "."));
  const last = rest.pop();
  // Each part is taken at its first place and never tried again, so many stars cost no more than one.
  const middle = rest.map((part, at) => `(?=(?<p${at}>.*?${part}))\\k<p${at}>`).join("");
  return new RegExp(`^${first}${middle}${last === undefined ? "" : `.*${last}`}$`).test(name);
}

/** Also by other programs' spellings, as `is_meant_by` in src/settings/agents/patterns.rs. */
function isMeantBy(patterns: string[], tool: string): boolean {
  const levelled = (text: string): string => text.toLowerCase().replace(/[-./:]/g, "_");
  const name = levelled(tool);
  const spellings = [name, name.replaceAll("_", ""), name.replaceAll("__", "_"), name.replace(/^mcp__(.*?)__/, "$1_")];
  return patterns.some((pattern) => spellings.some((spelling) => matches(levelled(pattern), spelling)));
}

export function tools(pi: ExtensionAPI, child: Child): void {
  const shutdown = new AbortController();
  let gateCallId: string | undefined;

  function allows(name: string): boolean {
    const { assignment } = child;
    if (!assignment) return true;
    if (name !== STRUCTURED_TOOL && isMeantBy(assignment.deniedTools, name)) return false;
    return assignment.tools.includes(name) || assignment.indirectTools.some((pattern) => matches(pattern, name));
  }

  function lacking(names: string[]): string[] {
    const present = new Set(pi.getAllTools().map((tool) => tool.name));
    return names.filter((name) => !present.has(name));
  }

  /** Whether any was lacking. */
  function reportLacking(names: string[]): boolean {
    const missingTools = lacking(names);
    if (missingTools.length > 0) child.report({ missingTools });
    return missingTools.length > 0;
  }

  /**
   * MCP servers connect in the background. Only 1.x says which are still connecting, and only of those whose
   * tools are not `direct`. Pi waits for the direct ones itself, but too late to refuse the task.
   */
  async function awaitMcpTools({ requiredTools, expectedTools }: Assignment): Promise<void> {
    const deadline = Date.now() + MCP_PATIENCE_MS;
    const lacksMcp = (names: string[]): boolean => lacking(names).some((name) => name.startsWith(MCP_PREFIX));
    const isConnecting = (): boolean => (pi.getPendingNamespaces?.().length ?? 1) > 0;
    while (Date.now() < deadline && (lacksMcp(requiredTools) || (lacksMcp(expectedTools) && isConnecting()))) {
      await new Promise((resolve) => setTimeout(resolve, MCP_POLL_MS));
    }
  }

  /** Registering any tool, as a late MCP server does, activates all that `--tools` lets through. */
  function narrowAgain(): void {
    const active = pi.getActiveTools();
    if (!active.every(allows)) pi.setActiveTools(active.filter(allows));
  }

  child.onAssignment(async (assignment) => {
    await awaitMcpTools(assignment);
    // Pi keeps the order of tools that were active before, and the order is part of the request.
    pi.setActiveTools([]);
    pi.setActiveTools(assignment.tools.filter(allows));
    if (reportLacking(assignment.requiredTools)) return "refuse";
  });

  pi.on("before_agent_start", narrowAgain);
  pi.on("turn_end", narrowAgain);

  // By now Pi has waited for its MCP servers. A retry starts the agent again, and finds the list empty.
  pi.on("agent_start", () => void reportLacking(child.assignment?.expectedTools.splice(0) ?? []));

  // Codemode can call a tool that is not active.
  pi.on("tool_call", ({ toolName, toolCallId }) => {
    if (allows(toolName) || toolCallId === gateCallId) return;
    return { block: true, reason: `The tool ${toolName} is not available for this task.` };
  });

  // A gate is the caller's command and not the child's, so it runs also where the child may use no shell.
  child.onOrder("gate", async (command: string, ctx) => {
    loadingGate ??= import("./gate.ts");
    const { runGate } = await loadingGate;
    gateCallId = `gate_${crypto.randomUUID()}`;
    child.report({ gate: await runGate({ id: gateCallId, command, signal: shutdown.signal }, ctx) });
  });
  pi.on("session_shutdown", () => shutdown.abort());
}
