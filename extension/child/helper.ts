// The extension that runs inside every child, and does what RPC has no command for.
//
// The binary carries this folder and installs it in the agent folder (src/backend/helper.rs lists the files).
// So its files may import only each other, Pi's and Node's modules, and types.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child, Feature } from "./child.ts";
import { ending } from "./ending.ts";
import { openEnvelopes } from "./envelope.ts";
import { gitView } from "./git-view.ts";
import { pacing } from "./pacing.ts";
import { prompt } from "./prompt.ts";
import { provider } from "./provider.ts";
import { structured } from "./structured.ts";
import { tools } from "./tools.ts";
import { worktree } from "./worktree.ts";

/** The `customType` of the entry that src/subagent/fork.rs puts in a fork's session. */
const FORK_MARKER = "pi-subagent-host-fork";

/** Few children are forks, so the others do not load the code. */
function fork(pi: ExtensionAPI, child: Child): void {
  let hasLooked = false;
  child.onAssignment(async (_assignment, ctx) => {
    if (hasLooked) return;
    hasLooked = true;
    const branch = ctx.sessionManager.getBranch();
    if (!branch.some((entry) => entry.type === "custom" && entry.customType === FORK_MARKER)) return;
    (await import("./fork.ts")).beFork(pi, child, ctx, FORK_MARKER);
  });
}

/** Hooks run in this order. A feature that registers a tool comes before `tools`, which activates it. */
const FEATURES: Feature[] = [provider, fork, structured, gitView, tools, worktree, prompt, pacing, ending];

export default function helper(pi: ExtensionAPI): void {
  const child = openEnvelopes(pi);
  for (const feature of FEATURES) feature(pi, child);
}
