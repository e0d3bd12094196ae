// The packages that are compared, and how to ask each for the same work.
//
// A contender has `install(world)`, and `delegate(count)`, which gives the tool calls of one parent message that run
// that many general-purpose children at once and wait for them.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { addAgent, PI, ROOT, subagent, tool } from "../../tests/support/index.mjs";
import { inWorld } from "../support/command.mjs";

export const TASK = "Do the work.";

const EXAMPLES = join(PI.cli, "../../../examples/extensions");

const times = (count, item) => Array(count).fill(item);

/** In the scratch folder, so that a peer finds no second copy of Pi's modules above it. */
const peersFolder = () => join(process.env.TMPDIR, "peers");

/** With the flags that `pi install` uses, and no install scripts. */
export function installPeers(contenders) {
  const packages = contenders.flatMap(({ pin }) => pin ?? []);
  if (packages.length === 0) return;
  const flags = ["--legacy-peer-deps", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  const args = ["install", "--prefix", peersFolder(), "--loglevel=error", ...flags, ...packages];
  execFileSync("npm", args, { stdio: ["ignore", "ignore", "inherit"] });
}

const fromNpm = (name, version) => ({
  name: `${name} ${version}`,
  pin: `${name}@${version}`,
  install: (world) => world.settings({ packages: [join(peersFolder(), "node_modules", name)] }),
});

export const OURS = {
  name: "pi-subagent-host",
  install: (world) => world.settings({ packages: [ROOT] }),
  delegate: (count) => times(count, subagent({ task: TASK })),
};

export const EXAMPLE = {
  name: "Pi's example",
  install(world) {
    world.settings({ packages: [], extensions: [join(EXAMPLES, "subagent", "index.ts")] });
    // Its own agent files name a provider's models.
    addAgent(world, "worker", "---\nname: worker\ndescription: Does any task\n---\nYou are a worker agent.\n");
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

export const NO_PACKAGE = { name: "no package", install: (world) => world.settings({ packages: [] }) };

export const CONTENDERS = { host: OURS, example: EXAMPLE, tintinweb: TINTINWEB, "pi-subagents": PI_SUBAGENTS };

/** From Pi's examples: two guards, and a tool that keeps state. */
const EXTENSIONS = ["permission-gate.ts", "protected-paths.ts", "todo.ts"];

/** The user of a whole run. Every contender gets the same extensions. */
export const USERS = {
  plain: { extensions: [], config: {} },
  extensions: { extensions: EXTENSIONS, config: {} },
  "extensions-shared": { extensions: EXTENSIONS, config: { shareProcesses: true } },
};

let user = USERS.plain;

export function chooseUser(chosen) {
  user = chosen;
}

/** `config` is for this package, and the others run with their defaults. */
export const withContender = (contender, config, body) =>
  inWorld({}, (world) => {
    contender.install(world);
    for (const name of user.extensions) {
      world.write(join(world.agentDir, "extensions", name), readFileSync(join(EXAMPLES, name)));
    }
    // An empty config file would make Pi start the host.
    const ours = { ...user.config, ...config };
    if (Object.keys(ours).length > 0) world.config(ours);
    return body(world);
  });
