// The entry point. Every Pi loads it, children too, so it only declares tools and listens.
// All else loads when first needed, and no process starts until there is work for one.

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { NAME } from "./notify.ts";
import type { Relay } from "./relay.ts";
import { declareTools, drawHistory } from "./tools.ts";

const CONFIG_FOLDERS = ["pi-subagent-feather", NAME];

function hasConfig(): boolean {
  return CONFIG_FOLDERS.some((folder) => existsSync(join(getAgentDir(), folder, "config.json")));
}

/** Whether a background run of this session is going on, or its result has yet to arrive. */
function isOwedResults(ctx: ExtensionContext): boolean {
  const pending = join(getAgentDir(), NAME, "deliveries", ctx.sessionManager.getSessionId(), "pending");
  return existsSync(pending) && readdirSync(pending).some((file) => file.endsWith(".json"));
}

export default async function subagentHost(pi: ExtensionAPI): Promise<void> {
  let loading: Promise<Relay> | undefined;
  let isOpen = false;

  function relay(ctx: ExtensionContext): Promise<Relay> {
    loading ??= import("./relay.ts").then(({ Relay }) => new Relay(pi, ctx, () => isOwedResults(ctx)));
    return loading;
  }

  /** Not at load: there, a second extension with one of these names would stop Pi from starting. */
  async function open(_event: unknown, ctx: ExtensionContext): Promise<void> {
    if (isOpen) return;
    isOpen = true;
    await declareTools(pi, ctx, relay, async () => !hasConfig() || (await relay(ctx)).allowsWorkflows());
    if (isOwedResults(ctx)) await (await relay(ctx)).courier.deliver();
  }

  pi.on("session_start", open);
  // A program that embeds Pi need not start its sessions.
  pi.on("before_agent_start", open);
  pi.on("session_shutdown", async () => (await loading)?.close());

  pi.on("message_update", ({ assistantMessageEvent: event }, ctx) => {
    if (event.type !== "toolcall_start") return;
    const call = event.partial.content[event.contentIndex];
    if (call?.type === "toolCall" && call.name === "subagent") void relay(ctx).then((it) => it.prestart(ctx));
  });

  pi.registerCommand("subagents", {
    description: "Watch, steer or stop children, or copy a session's path. With `doctor`, check the set-up",
    getArgumentCompletions: (typed) => ("doctor".startsWith(typed) ? [{ value: "doctor", label: "doctor" }] : null),
    handler: async (args, ctx) => (await relay(ctx)).showSubagents(args.trim(), ctx),
  });
  pi.registerCommand("workflows", {
    description: "See workflow runs, their agents and handoff coverage, or stop one",
    handler: async (_args, ctx) => (await relay(ctx)).showWorkflows(ctx),
  });
  await drawHistory(pi);
}
