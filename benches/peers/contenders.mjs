// The packages that are compared, and how to ask each for the same work.
//
// A contender has `install(world)`, which gives its part of Pi's settings, and `delegate(count)`, which gives the tool calls of one parent message that run
// that many general-purpose children at once and wait for them.

import { join } from "node:path";
import { addAgent, PI, ROOT, subagent, tool } from "../../tests/support/index.mjs";
import { inWorld } from "../support/command.mjs";
import { folderOf, install } from "./packages.mjs";

export const TASK = "Do the work.";

const EXAMPLES = join(PI.cli, "../../../examples/extensions");

const times = (count, item) => Array(count).fill(item);

const fromNpm = (name, version) => ({
  name: `${name} ${version}`,
  pin: { name, version },
  install: () => ({ packages: [folderOf({ name })] }),
});

export const OURS = {
  name: "pi-subagent-host",
  install: () => ({ packages: [ROOT] }),
  delegate: (count) => times(count, subagent({ task: TASK })),
};

export const EXAMPLE = {
  name: "Pi's example",
  install(world) {
    // Its own agent files name a provider's models.
    addAgent(world, "worker", "---\nname: worker\ndescription: Does any task\n---\nYou are a worker agent.\n");
    return { packages: [], extensions: [join(EXAMPLES, "subagent", "index.ts")] };
  },
  delegate: (count) => times(count, subagent({ agent: "worker", task: TASK })),
};

export const TINTINWEB = {
  ...fromNpm("@tintinweb/pi-subagents", "0.19.0"),
  delegate(count) {
    const args = { subagent_type: "general-purpose", description: "Work", prompt: TASK, run_in_background: false };
    return times(count, tool("Agent", args));
  },
};

const PI_SUBAGENTS = {
  ...fromNpm("pi-subagents", "0.88.1"),
  /** It refuses sibling calls, so several children go through its parallel form. */
  delegate(count) {
    const child = { agent: "delegate", task: TASK };
    const args = count === 1 ? child : { workflow: "parallel", args: { tasks: times(count, child) } };
    return [subagent({ ...args, async: false })];
  },
};

export const NO_PACKAGE = { name: "no package", install: () => ({ packages: [] }) };

export const CONTENDERS = { host: OURS, example: EXAMPLE, tintinweb: TINTINWEB, "pi-subagents": PI_SUBAGENTS };

/** The user of a whole run. Every contender gets the same extensions. A ratio is to `@tintinweb/pi-subagents`. */
export const USERS = {
  popular: {
    pins: [
      { name: "@gotgenes/pi-permission-system", version: "20.7.3" },
      { name: "pi-mcp-adapter", version: "2.36.0" },
      { name: "pi-web-access", version: "0.48.0" },
    ],
    targets: { call: 3, siblings: 1.25, siblingsMemory: 2, fanout: 2, crowdMb: 600 },
  },
  plain: { pins: [], targets: { call: 1.2, siblings: 1.05, siblingsMemory: 2, fanout: 1.25, crowdMb: 400 } },
};

/** Without it, that package asks before every tool call. */
const PERMISSIONS = { permission: { "*": "allow", bash: { "*": "allow", "rm -rf *": "deny" } } };
/** More variables for every Pi of the run, as JSON. */
const env = JSON.parse(process.env.BENCH_ENV ?? "{}");

export let user;

export function prepare(chosen, contenders) {
  user = chosen;
  install([...user.pins, ...contenders.flatMap(({ pin }) => pin ?? [])]);
}

/** `config` is for this package, and the others run with their defaults. */
export const withContender = (contender, config, body) =>
  inWorld({ env }, (world) => {
    const settings = contender.install(world);
    world.settings({ ...settings, packages: [...settings.packages, ...user.pins.map(folderOf)] });
    if (user.pins.length > 0)
      world.write(join(world.agentDir, "extensions/pi-permission-system/config.json"), PERMISSIONS);
    // An empty config file would make Pi start the host.
    if (Object.keys(config).length > 0) world.config(config);
    return body(world);
  });
