// What the host is told about the parent with each request that acts for it.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { seenIn } from "./history.ts";
import { snapshot } from "./parent.ts";
import type { Caller } from "./wire.ts";

export async function callerOf(pi: ExtensionAPI, ctx: ExtensionContext): Promise<Caller> {
  return {
    parent: await snapshot(pi, ctx),
    seen: seenIn(ctx),
    entry: ctx.sessionManager.getLeafId(),
    isSaved: Boolean(ctx.sessionManager.getSessionFile()),
  };
}
