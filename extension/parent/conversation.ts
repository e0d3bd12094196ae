// What a fork needs to know of this Pi's conversation.

import { existsSync } from "node:fs";
import type { BeforeProviderRequestEvent, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { loosen } from "../child/strict.ts";
import type { ParentConversation } from "../wire.ts";

/** A session with no file is sent along with every call, since any may turn out to be a fork. */
const MAX_UNSAVED_CHARACTERS = 8_000_000;

/** The system prompt of each session's last request. One that an extension replaced is in no transcript. */
const lastPrompts = new WeakMap<object, string>();

export function beforeRequest({ payload }: BeforeProviderRequestEvent, ctx: ExtensionContext): void {
  loosen(payload);
  lastPrompts.set(ctx.sessionManager, ctx.getSystemPrompt());
}

/** Leaves out a reply whose tool calls are still running, so that the branch ends where the last request did. */
function settledPart(branch: SessionEntry[]): SessionEntry[] {
  const messages = branch.map((entry) => (entry.type === "message" ? entry.message : undefined));
  const at = messages.findLastIndex((message) => message?.role === "assistant");
  const reply = messages[at];
  if (reply?.role !== "assistant" || reply.stopReason === "aborted" || reply.stopReason === "error") return branch;
  const calls = reply.content.filter(({ type }) => type === "toolCall");
  const results = messages.slice(at).filter((message) => message?.role === "toolResult");
  return results.length < calls.length ? branch.slice(0, at) : branch;
}

function unsaved(entries: unknown[]): ParentConversation["transcript"] | undefined {
  let lines = "";
  for (const entry of entries) {
    lines += `${JSON.stringify(entry)}\n`;
    if (lines.length > MAX_UNSAVED_CHARACTERS) return undefined;
  }
  return { lines };
}

export function conversationOf(ctx: ExtensionContext): ParentConversation | null {
  const { sessionManager: session } = ctx;
  const branch = settledPart(session.getBranch());
  const file = session.getSessionFile();
  const transcript =
    file && branch.length > 0 && existsSync(file) ? { file } : unsaved([session.getHeader(), ...branch]);
  if (!transcript) return null;
  return {
    transcript,
    isSaved: Boolean(file),
    leaf: branch.at(-1)?.id ?? null,
    tokens: ctx.getContextUsage()?.tokens ?? null,
    systemPrompt: lastPrompts.get(session) ?? null,
  };
}
