// Runs inside every child. It opens the envelope that the host wraps around a task (see
// src/backend/helper.rs), and does what RPC has no command for.
//
// The host copies this one file into the agent folder, so it may import only types and Pi's own modules.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { TSchema } from "typebox";
import type { Assignment } from "../wire.ts";

const SEAL = "\u2063";
const REPORT = "pi-subagent-host";
const STRUCTURED_TOOL = "structured_output";
const MCP_PREFIX = "mcp__";
const MCP_PATIENCE_MS = 10_000;
const MCP_POLL_MS = 25;

/** Where `--api-key` puts a key. Pi offers extensions no public way there. */
interface KeyHolder {
  runtime: { setRuntimeApiKey(provider: string, key: string): unknown };
}

function matches(pattern: string, name: string): boolean {
  return pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : pattern === name;
}

/**
 * Has Pi's client for this model load and run once, which is most of what makes a first request slow.
 * Only Pi's own clients that send everything through the given `fetch`, so nothing leaves the process.
 */
async function rehearse({ model }: ExtensionContext): Promise<void> {
  const ai = await import("@earendil-works/pi-ai/compat");
  const clients: Record<string, typeof ai.openAICompletionsApi | undefined> = {
    "anthropic-messages": ai.anthropicMessagesApi,
    "openai-completions": ai.openAICompletionsApi,
    "openai-responses": ai.openAIResponsesApi,
  };
  const client = model && clients[model.api]?.();
  if (!client) return;
  const context = ai.normalizeContext({ messages: [{ role: "user", content: "-", timestamp: 0 }] });
  const options = { apiKey: "-", maxRetries: 0, fetch: () => fetch("data:text/event-stream,data:%20{}%0A%0A") };
  await client.streamSimple(model, context, options).result();
}

export default function helper(pi: ExtensionAPI): void {
  let assigned: Assignment | undefined;

  function allows(name: string): boolean {
    if (!assigned) return true;
    if (assigned.deniedTools.some((denied) => matches(denied.toLowerCase(), name.toLowerCase()))) return false;
    return assigned.tools.includes(name) || assigned.indirectTools.some((pattern) => matches(pattern, name));
  }

  function lacking(names: string[]): string[] {
    const present = new Set(pi.getAllTools().map((tool) => tool.name));
    return names.filter((name) => !present.has(name));
  }

  /** Whether any was lacking. */
  function reportLacking(names: string[]): boolean {
    const missingTools = lacking(names);
    if (missingTools.length > 0) pi.appendEntry(REPORT, { missingTools });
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

  function offerStructuredTool(schema: TSchema): void {
    pi.registerTool({
      name: STRUCTURED_TOOL,
      label: "Structured output",
      description: "Submit your final answer. Call it once, last.",
      parameters: schema,
      execute: async (_id, value) => ({
        content: [{ type: "text", text: "Submitted." }],
        details: { submitted: JSON.stringify(value) },
        terminate: true,
      }),
    });
  }

  /** Whether the task may start. */
  async function accept(assignment: Assignment, ctx: ExtensionContext): Promise<boolean> {
    assigned = assignment;
    for (const [provider, key] of Object.entries(assignment.apiKeys)) {
      await (ctx.modelRegistry as unknown as KeyHolder).runtime.setRuntimeApiKey(provider, key);
    }
    if (assignment.outputSchema) offerStructuredTool(assignment.outputSchema as TSchema);
    await awaitMcpTools(assignment);
    // Pi keeps the order of tools that were active before, and the order is part of the request.
    pi.setActiveTools([]);
    pi.setActiveTools(assignment.tools.filter(allows));
    return !reportLacking(assignment.requiredTools);
  }

  /** Registering any tool, as a late MCP server does, activates all that `--tools` lets through. */
  function narrowAgain(): void {
    const active = pi.getActiveTools();
    if (!active.every(allows)) pi.setActiveTools(active.filter(allows));
  }

  pi.on("input", async ({ text, source }, ctx) => {
    if (source === "extension" || !text.startsWith(SEAL)) return { action: "continue" };
    if (text === SEAL) {
      await rehearse(ctx).catch(() => {});
      return { action: "handled" };
    }
    // Pi carries on after a handler that throws, and would send the envelope to the model.
    try {
      const headEnd = text.indexOf("\n");
      const assignment: Assignment | null = JSON.parse(text.slice(SEAL.length, headEnd));
      if (assignment && !(await accept(assignment, ctx))) return { action: "handled" };
      const task = text.slice(headEnd + 1, -SEAL.length);
      // A leading slash would name a template or a skill. The seal stays on until Pi has looked.
      return { action: "transform", text: task.startsWith("/") ? SEAL + task : task };
    } catch (error) {
      pi.appendEntry(REPORT, { failure: String(error) });
      return { action: "handled" };
    }
  });

  pi.on("message_end", ({ message }) => {
    if (message.role !== "user" || typeof message.content === "string") return;
    const [first, ...rest] = message.content;
    if (first?.type !== "text" || !first.text.startsWith(`${SEAL}/`)) return;
    return { message: { ...message, content: [{ ...first, text: first.text.slice(SEAL.length) }, ...rest] } };
  });

  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    narrowAgain();
    options.appendSystemPrompt = [options.appendSystemPrompt, assigned?.systemPrompt].filter(Boolean).join("\n\n");
  });

  // By now Pi has waited for its MCP servers. A retry starts the agent again, and finds the list empty.
  pi.on("agent_start", () => void reportLacking(assigned?.expectedTools.splice(0) ?? []));

  pi.on("turn_end", narrowAgain);

  // Codemode can call a tool that is not active.
  pi.on("tool_call", ({ toolName }) => {
    if (!allows(toolName)) return { block: true, reason: `The tool ${toolName} is not available for this task.` };
  });

  // A child that waits to be reused must not spend money on its finished conversation.
  pi.on("cache_warming_decision", (_event, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
}
