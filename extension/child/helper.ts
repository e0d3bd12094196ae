// The extension that runs inside every child, and does what RPC has no command for.
//
// The binary carries this folder and installs it in the agent folder. So its files may import only those that
// build.rs lists, Pi's and Node's modules, and types.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../wire.ts";
import type { AssignmentStep, Feature } from "./child.ts";
import { ending } from "./ending.ts";
import { FORK_MARKER, openEnvelopes, runSteps } from "./envelope.ts";
import { pacing } from "./pacing.ts";
import { prompt } from "./prompt.ts";
import { provider } from "./provider.ts";
import { tools } from "./tools.ts";

/**
 * A feature that loads with the first task that needs it. Each file adds to a child's start, and most children need
 * none of these. Sessions share one load, since Pi's loader would hand a second one the half-loaded module.
 */
function onDemand(
  isNeeded: (task: Assignment, ctx: ExtensionContext) => unknown,
  load: () => Promise<Feature>,
): Feature {
  let loading: Promise<Feature> | undefined;
  return (pi, child) => {
    let steps: AssignmentStep[] | undefined;
    child.onAssignment(async (assignment, ctx) => {
      if (!steps && isNeeded(assignment, ctx)) {
        loading ??= load();
        const feature = await loading;
        steps = [];
        feature(pi, Object.assign(Object.create(child), { onAssignment: steps.push.bind(steps) }));
      }
      return runSteps(steps ?? [], assignment, ctx);
    });
  };
}

const fork = onDemand(
  (_task, ctx) =>
    ctx.sessionManager.getBranch().some((entry) => entry.type === "custom" && entry.customType === FORK_MARKER),
  async () => (await import("./fork.ts")).fork,
);
const structured = onDemand(
  (task) => task.outputSchema,
  async () => (await import("./structured.ts")).structured,
);
const gitView = onDemand(
  (task) => task.tools.includes("git_view"),
  async () => (await import("./git-view.ts")).gitView,
);
const worktree = onDemand(
  (task) => task.worktree,
  async () => (await import("./worktree.ts")).worktree,
);

/** Hooks run in this order. A feature that registers a tool comes before `tools`, which activates it. */
const FEATURES: Feature[] = [provider, fork, structured, gitView, tools, worktree, prompt, pacing, ending];

export default function helper(pi: ExtensionAPI): void {
  const child = openEnvelopes(pi);
  for (const feature of FEATURES) feature(pi, child);
  child.onOrder("probe", async (_details, ctx) => {
    child.report({ lacks: await (await import("../pi-internals/all.ts")).lacks(ctx, pi) });
  });
}
