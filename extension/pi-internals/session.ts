// The way from an extension to its session, and to the parts of it that the extension API lacks.

import { AgentSession, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { areFunctions, type Internal, need } from "./internal.ts";

type Agent = AgentSession["agent"];
type Transform = NonNullable<Agent["transformContext"]>;
export type ToolHooks = Required<Pick<Agent, "beforeToolCall" | "afterToolCall">>;

export const SESSION: Internal = {
  name: "how an extension reaches its session",
  without: { refuses: "forks and gates" },
  probe: sessionOf,
};

export const REQUEST_HOOK: Internal = {
  name: "the last hook before a request",
  without: { refuses: "forks" },
  probe: (ctx) => requestHookOf(sessionOf(ctx)),
};

export const CACHE_KEY: Internal = {
  name: "where a request's cache key comes from",
  without: { turnsOff: "a fork's use of its parent's cache key" },
  probe: (ctx) => hasCacheKey(sessionOf(ctx)),
};

export const TOOL_HOOKS: Internal = {
  name: "the hooks around a tool call",
  without: { refuses: "gates" },
  probe: (ctx) => toolHooksOf(sessionOf(ctx)),
};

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
  need(SESSION, session);
  return session;
}

function requestHookOf({ agent }: AgentSession): Transform {
  need(REQUEST_HOOK, agent.transformContext);
  return agent.transformContext;
}

/** Goes around the hooks of all extensions, and around Pi's own last changes to a request's messages. */
export function wrapRequests(session: AgentSession, wrap: (inner: Transform) => Transform): void {
  session.agent.transformContext = wrap(requestHookOf(session));
}

const hasCacheKey = ({ agent }: AgentSession): boolean => typeof agent.sessionId === "string";

/** Providers take the cache key, and the headers that route to a cache, from this. */
export function setCacheKey(session: AgentSession, key: string): void {
  if (hasCacheKey(session)) session.agent.sessionId = key;
}

/** What runs the user's guards before a model's call, and lets them redact its result. */
export function toolHooksOf({ agent }: AgentSession): ToolHooks {
  need(TOOL_HOOKS, areFunctions(agent.beforeToolCall, agent.afterToolCall));
  return agent as ToolHooks;
}
