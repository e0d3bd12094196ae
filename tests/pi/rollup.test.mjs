// `rollup()` with a real Pi as every child. `tests/cli/rollup.rs` has its other branches.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createWorld } from "../support/index.mjs";

test("a rollup packs for a window that only a child can tell, and shows every finding once", async (t) => {
  const world = await createWorld(t, { config: { workflowConcurrency: 1, handoffBytes: 200_000 } });
  const findings = (name, count) => Array.from({ length: count }, (_, n) => `- ${name} ${n}: ${"detail ".repeat(14)}.`);
  const answers = { long: findings("long", 600), short: findings("short", 3) };
  world.script({ child: ({ task }) => answers[task]?.join("\n") ?? "merged" });
  const script = `const scans = [await agent("long"), await agent("short")];
    return await rollup(scans, "merge", { model: "mock/small", tools: [] });`;

  const { result, agents } = JSON.parse(
    (await world.cli(["workflow", world.write("flow.js", script), "--json"])).stdout,
  );
  assert.deepEqual(result.coverage, { leaves: 2, included: 2, partial: 0, omitted: 0, failed: 0 });
  assert.deepEqual(
    agents.slice(2).map(({ label, handoff }) => `${label} ${handoff.source}`),
    ["rollup:1.1 window", "rollup:1.2 window", "rollup window"],
  );
  const { requests } = world.model;
  const shown = requests.flatMap(({ task }) => task.split("\n").filter((line) => line.startsWith("- ")));
  assert.deepEqual(shown.sort(), [...answers.long, ...answers.short].sort());
  assert.equal(requests.length, agents.length);
});
