// Runs a `gate`: a shell command that passes the same hooks as a model's call, with no model request.

import type { AgentSession, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { sessionOf, toolHooksOf } from "../pi-internals/session.ts";

const SHELLS = ["bash", "powershell"];
const OUTPUT_CHARACTERS = 2000;

type Tool = AgentSession["agent"]["state"]["tools"][number];
type Result = Awaited<ReturnType<Tool["execute"]>>;

export interface GateCall {
  id: string;
  command: string;
  signal: AbortSignal;
}

const failure = (text: string): Result => ({ content: [{ type: "text", text }], details: {}, isError: true });
const thrown = (error: unknown): Result => failure(error instanceof Error ? error.message : String(error));

/** The steps that Pi takes for a model's call. */
async function callThroughHooks(
  session: AgentSession,
  shell: Tool,
  { id, command, signal }: GateCall,
): Promise<Result> {
  const hooks = toolHooksOf(session);
  const { messages, tools } = session.agent.state;
  const assistantMessage = messages.findLast((message) => message.role === "assistant");
  if (!assistantMessage) return failure("The child has not answered.");
  const args = { command };
  const toolCall = { type: "toolCall" as const, id, name: shell.name, arguments: { command } };
  const call = { assistantMessage, toolCall, args, context: { messages, tools } };

  const verdict = await hooks.beforeToolCall(call, signal);
  if (verdict?.block) return failure(`A guard blocked the command: ${verdict.reason ?? "it gave no reason"}`);
  const result = await shell.execute(id, args, signal).catch(thrown);
  const isError = result.isError === true;
  // A hook may redact the output.
  const changed = await hooks.afterToolCall({ ...call, result, isError }, signal);
  return { ...result, content: changed?.content ?? result.content, isError: changed?.isError ?? isError };
}

/** Uses the session's own shell tool, since an extension may have moved it to a sandbox or another machine. */
export async function runGate(call: GateCall, ctx: ExtensionContext): Promise<{ passed: boolean; output: string }> {
  const session = sessionOf(ctx);
  const active = session.getActiveToolNames();
  session.setActiveToolsByName([...active, ...SHELLS]);
  const shell = SHELLS.flatMap((name) => session.agent.state.tools.filter((tool) => tool.name === name))[0];
  const { content, isError } = shell
    ? await callThroughHooks(session, shell, call).catch(thrown)
    : failure("The child's Pi has no shell tool.");
  session.setActiveToolsByName(active);
  const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return { passed: !isError, output: text.slice(-OUTPUT_CHARACTERS).toWellFormed() };
}
