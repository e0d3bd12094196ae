// The extension that runs inside every child, and does what RPC has no command for.
//
// The binary carries this folder and installs it in the agent folder (src/backend/helper.rs lists the files).
// So its files may import only each other, Pi's and Node's modules, and types.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Feature } from "./child.ts";
import { ending } from "./ending.ts";
import { openEnvelopes } from "./envelope.ts";
import { gitView } from "./git-view.ts";
import { pacing } from "./pacing.ts";
import { prompt } from "./prompt.ts";
import { provider } from "./provider.ts";
import { structured } from "./structured.ts";
import { tools } from "./tools.ts";
import { worktree } from "./worktree.ts";

/** Hooks run in this order. A feature that registers a tool comes before `tools`, which activates it. */
const FEATURES: Feature[] = [provider, structured, gitView, tools, worktree, prompt, pacing, ending];

export default function helper(pi: ExtensionAPI): void {
  const child = openEnvelopes(pi);
  for (const feature of FEATURES) feature(pi, child);
}
