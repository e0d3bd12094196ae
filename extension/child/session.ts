// The way from an extension to its session, for the two things that the extension API lacks: a fork's last word on
// its requests, and a tool call that no model made.

import { AgentSession, type ExtensionContext } from "@earendil-works/pi-coding-agent";

/** `ctx.getContextUsage` calls the session's method of that name, so a stand-in sees the session as `this`. */
export function sessionOf(ctx: ExtensionContext): AgentSession {
  const { prototype } = AgentSession;
  const original = prototype.getContextUsage;
  let session: AgentSession | undefined;
  prototype.getContextUsage = function () {
    session = this;
    return undefined;
  };
  try {
    ctx.getContextUsage();
  } finally {
    prototype.getContextUsage = original;
  }
  if (!session) throw new Error("This version of Pi does not support forks and gates. Update pi-subagent-host.");
  return session;
}
