// The entry point. Every Pi loads it, children too, so it only declares tools and listens.
// All else loads when first needed, and no host starts until there is work for one.

import { existsSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { answerRequests } from "./parent/bus.ts";
import { isOwedResults, ledgersFolder, unfinishedInFork } from "./parent/history.ts";
import type { Relay } from "./parent/relay.ts";
import { parkedHosts } from "./parent/reload.ts";
import { declareTools, drawHistory } from "./parent/tools.ts";
import type { SlashCommand } from "./wire.ts";

const COMMANDS: [SlashCommand, string][] = [
  ["delegate", "Start a child in the background: [FLAGS] [AGENT] TASK"],
  ["subagents", "Read, steer, stop or keep children. Also: agents, worktrees, doctor, help"],
  ["workflows", "Inspect workflow runs, start one with run NAME [ARGS], or resume one"],
];

/** A command line that the model starts there must know what this Pi denies. */
const SHELLS = ["bash", "powershell"];

function hasUnfinishedRuns(ctx: ExtensionContext): boolean {
  return isOwedResults(ctx) || parkedHosts().has(ctx.sessionManager.getSessionId()) || unfinishedInFork(ctx).length > 0;
}

export default async function subagentHost(pi: ExtensionAPI): Promise<void> {
  let loading: Promise<Relay> | undefined;
  let session: ExtensionContext | undefined;

  function relay(ctx: ExtensionContext): Promise<Relay> {
    loading ??= import("./parent/relay.ts").then(({ Relay }) => new Relay(pi, session ?? ctx));
    return loading;
  }

  /** Not at load: there, a second extension with one of these names would stop Pi from starting. */
  async function open(_event: unknown, ctx: ExtensionContext): Promise<void> {
    if (session) return;
    session = ctx;
    await declareTools(pi, ctx, async (invocation) => (await relay(invocation.ctx)).call(invocation));
    answerRequests(pi, async () => (await relay(ctx)).envoy);
    if (hasUnfinishedRuns(ctx)) await (await relay(ctx)).catchUp();
    if (ctx.hasUI && !process.env.PI_SUBAGENT_CHILD && existsSync(ledgersFolder())) {
      import("./parent/waiting.ts").then((it) => it.tellOfWaitingResults(ctx, ledgersFolder())).catch(() => {});
    }
  }

  pi.on("session_start", open);
  // A program that embeds Pi need not start its sessions.
  pi.on("before_agent_start", open);
  pi.on("session_shutdown", async (event) => (await loading)?.close(event));
  pi.on("before_provider_request", async (event, ctx) =>
    (await import("./parent/conversation.ts")).beforeRequest(event, ctx),
  );

  pi.on("tool_call", async ({ toolName }, ctx) => {
    if (SHELLS.includes(toolName)) (await import("./parent/tool-limits.ts")).publishToolLimits(pi, ctx);
  });

  pi.on("message_update", ({ assistantMessageEvent: event }, ctx) => {
    if (event.type !== "toolcall_start") return;
    const call = event.partial.content[event.contentIndex];
    if (call?.type === "toolCall" && call.name === "subagent") void relay(ctx).then((it) => it.prestart(ctx));
  });

  for (const [name, description] of COMMANDS) {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions: async (typed) =>
        session ? (await relay(session)).commands.suggest(name, typed, session) : null,
      handler: async (text, ctx) => (await relay(ctx)).commands.run(name, text, ctx),
    });
  }
  pi.registerShortcut("ctrl+alt+b", {
    description: "Send running subagents and workflows to the background",
    handler: async (ctx) => (await relay(ctx)).commands.run("subagents", "background", ctx),
  });
  await drawHistory(pi);
}
