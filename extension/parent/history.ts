// What the parent's session says about runs, and whether the ledger holds any for it.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionContext, getAgentDir, type SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Details, Seen } from "../wire.ts";
import { NAME } from "./notify.ts";

export const USAGE_KIND = "subagent";
const TOOLS_WITH_RUNS = ["subagent", "subagent_control", "workflow", "subagent_workflow"];

function detailsOf(entry: SessionEntry): Details {
  if (entry.type === "custom_message" && entry.customType === NAME) return Object(entry.details);
  const message = entry.type === "message" ? entry.message : undefined;
  return message?.role === "toolResult" && TOOLS_WITH_RUNS.includes(message.toolName) ? Object(message.details) : {};
}

export function seenIn({ sessionManager }: ExtensionContext): Seen {
  const seen: Seen = { messages: [], results: [] };
  for (const entry of sessionManager.getEntries()) {
    (entry.type === "custom_message" ? seen.messages : seen.results).push(...(detailsOf(entry).deliveryIds ?? []));
  }
  return seen;
}

export function hasCounted({ sessionManager }: ExtensionContext, runId: string): boolean {
  return sessionManager.getEntries().some((it) => it.type === "usage" && it.kind === USAGE_KIND && it.note === runId);
}

/** The runs that a forked session's history started, and whose end it does not hold. */
export function unfinishedInFork({ sessionManager }: ExtensionContext): string[] {
  const header = sessionManager.getHeader();
  // A child that is a fork has only its task to do.
  if (!header?.parentSession || "inheritedBytes" in header) return [];
  const details = sessionManager.getBranch().map(detailsOf);
  const told = new Set(details.flatMap(({ deliveryIds = [], inheritedIds = [] }) => [...deliveryIds, ...inheritedIds]));
  return details.flatMap(({ startedId }) => (startedId && !told.has(startedId) ? [startedId] : []));
}

/** The tools of the message that made this call, or null when a script made it. */
export function siblingsOf(callId: string, { sessionManager }: ExtensionContext): string[] | null {
  const entry = sessionManager.getBranch().findLast((it) => it.type === "message" && it.message.role === "assistant");
  const message = entry?.type === "message" ? entry.message : undefined;
  const calls = message?.role === "assistant" ? message.content.filter((part) => part.type === "toolCall") : [];
  return calls.some((call) => call.id === callId) ? calls.map(({ name }) => name) : null;
}

export const ledgersFolder = (): string => join(getAgentDir(), NAME, "deliveries");

/** Whether a background run of this session is going on, or its result has yet to arrive. */
export function isOwedResults({ sessionManager }: ExtensionContext): boolean {
  try {
    const pending = join(ledgersFolder(), sessionManager.getSessionId(), "pending");
    return readdirSync(pending).some((file) => file.endsWith(".json"));
  } catch (error) {
    // A folder that cannot be read may well hold a result.
    return !["ENOENT", "ENOTDIR"].includes(Object(error).code);
  }
}
