// What the host is told about the parent with each request that acts for it.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Caller, Parent } from "../wire.ts";
import { seenIn } from "./history.ts";
import { outline, snapshot } from "./parent.ts";

function withSession(parent: Parent, ctx: ExtensionContext): Caller {
  const { sessionManager: session } = ctx;
  return { parent, seen: seenIn(ctx), entry: session.getLeafId(), isSaved: Boolean(session.getSessionFile()) };
}

export async function callerOf(pi: ExtensionAPI, ctx: ExtensionContext): Promise<Caller> {
  return withSession(await snapshot(pi, ctx), ctx);
}

/** For a request that starts no child. */
export const quickCallerOf = (pi: ExtensionAPI, ctx: ExtensionContext): Caller => withSession(outline(pi, ctx), ctx);
