// The extension that runs inside every child, and does what RPC has no command for.
//
// The binary carries this folder and installs it in the agent folder. So its files may import only those that
// build.rs lists, Pi's and Node's modules, and types.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../wire.ts";
import { calls } from "./calls.ts";
import type { AssignmentStep, Feature } from "./child.ts";
import type { Commands } from "./commands.ts";
import { ending } from "./ending.ts";
import { FORK_MARKER, openEnvelopes, runSteps } from "./envelope.ts";
import type { Observer } from "./files/observer.ts";
import { pacing } from "./pacing.ts";
import { prompt } from "./prompt.ts";
import { provenance } from "./provenance.ts";
import { provider } from "./provider.ts";
import { tools } from "./tools.ts";

const PERMISSION_SERVICE = Symbol.for("@gotgenes/pi-permission-system:service");

let lastLoad: Promise<unknown> = Promise.resolve();

/** Loads once, and after all earlier loads, since Pi's loader would hand a second one a half-loaded module. */
function lazily<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => {
    if (!loading) {
      loading = lastLoad.then(load);
      lastLoad = loading.catch(() => {});
    }
    return loading;
  };
}

/**
 * A feature that loads with the first task that needs it. Each file adds to a child's start, and most children need
 * none of these.
 */
function onDemand(
  isNeeded: (task: Assignment, ctx: ExtensionContext) => unknown,
  load: () => Promise<Feature>,
): Feature {
  const loaded = lazily(load);
  return (pi, child) => {
    let steps: AssignmentStep[] | undefined;
    child.onAssignment(async (assignment, ctx) => {
      if (!steps && isNeeded(assignment, ctx)) {
        const feature = await loaded();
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
const instructions = onDemand(
  (task) => task.worktrees.length > 0,
  async () => (await import("./worktree.ts")).instructions,
);

const hasPermissionSystem = (): boolean => Boolean(Reflect.get(globalThis, PERMISSION_SERVICE));
const permissions = onDemand(
  (task) => task.permissionRules || hasPermissionSystem(),
  async () => {
    const loaded = await import("./permissions.ts");
    return (pi, child) => loaded.permissions(pi, child, hasPermissionSystem);
  },
);

const loadObserver = lazily(() => import("./files/observer.ts"));

/** Loads with the first tool call, so that it does not delay the first request. */
const files: Feature = (pi, child) => {
  let observer: Observer | undefined;
  pi.on("tool_call", async (call, ctx) => {
    const loaded = await loadObserver();
    observer ??= new loaded.Observer(pi, child, ctx);
    return observer.beforeCall(call, ctx);
  });
  pi.on("tool_result", ({ toolCallId }) => observer?.afterCall(toolCallId));
};

const loadCommands = lazily(() => import("./commands.ts"));

const commands: Feature = (pi, child) => {
  let followed: Commands | undefined;
  pi.on("tool_call", async ({ toolName }, ctx) => {
    if (toolName !== "bash" && toolName !== "powershell") return;
    const loaded = await loadCommands();
    followed ??= new loaded.Commands(child);
    followed.follow(toolName, ctx);
  });
};

const loadCompaction = lazily(() => import("./compaction.ts"));

/** Not before there is a need: Pi copies the whole conversation for it at every request. */
const compaction: Feature = (pi, child) => {
  let isOn = false;
  async function turnOn(): Promise<void> {
    if (isOn) return;
    isOn = true;
    (await loadCompaction()).keepTask(pi, child);
  }
  pi.on("session_compact", turnOn);
  child.onAssignment(async (_task, { sessionManager }) => {
    if (sessionManager.getBranch().some(({ type }) => type === "compaction")) await turnOn();
  });
};

/** Hooks run in this order. `calls` sees a call before any guard. A feature that registers a tool comes before `tools`, which activates it. */
const FEATURES: Feature[] = [
  calls,
  provider,
  provenance,
  fork,
  structured,
  gitView,
  permissions,
  tools,
  instructions,
  prompt,
  pacing,
  ending,
  files,
  commands,
  compaction,
];

export default function helper(pi: ExtensionAPI): void {
  const child = openEnvelopes(pi);
  for (const feature of FEATURES) feature(pi, child);
  child.onOrder("probe", async (_details, ctx) => {
    child.report({ lacks: await (await import("../pi-internals/all.ts")).lacks(ctx, pi) });
  });
}
