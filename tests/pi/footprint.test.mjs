// What the package costs the parent: bytes in each request, in its context and in its session file.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { assertDone, bytes, numbered, scene, sceneOnEachPi, steps, tool } from "../support/index.mjs";

const requestBytes = (request) => bytes(JSON.stringify(request.body));

/** The growth of the whole request, so that prompt text, skills and the provider's own framing all count. */
async function addedBytes(world, tools) {
  const args = ["--tools", ["read", ...tools].join()];
  await world.json({ args });
  world.settings({ packages: [] });
  await world.json({ args });
  const [withUs, without] = world.model.parents;
  assert.deepEqual(withUs.tools.toSorted(), [...without.tools, ...tools].sort());
  return requestBytes(withUs) - requestBytes(without);
}

for (const [tools, limit] of [
  [["subagent", "subagent_models"], 1400],
  [["subagent", "subagent_models", "subagent_control", "workflow"], 2200],
]) {
  sceneOnEachPi(`${tools.join(", ")} add at most ${limit} bytes to a request`, async (world, t) => {
    const added = await addedBytes(world, tools);
    t.diagnostic(`${added} bytes`);
    assert.ok(added <= limit, `${added} bytes`);
  });
}

/** Delegates to a child that reads a 48 KB file that many times. */
async function afterReads(world, pi, reads, answer) {
  world.write("big.txt", numbered(1000));
  await pi.prompt();
  const file = await pi.sessionFile();
  const before = statSync(file).size;
  // No two calls are alike, or the child would be stopped as one that loops.
  const calls = Array.from({ length: reads }, (_, index) => tool("read", { path: "big.txt", limit: 2000 + index }));
  const child = steps(calls, answer);
  const result = await pi.delegate({ task: "go" }, child);
  assertDone(result);
  assert.ok(result.children[1].results.every((text) => bytes(text) > 48_000));
  const entry = world
    .read(file)
    .split("\n")
    .find((line) => line.includes('"role":"toolResult"'));
  return { ...result, entry, growth: statSync(file).size - before };
}

sceneOnEachPi(
  "ten 48 KB tool outputs and a 1 MB answer cost 9 KB of context and 10.5 KB of session",
  async (world, t) => {
    const { text, details, entry, growth } = await afterReads(world, world.rpc(), 10, numbered(20_000, "fact"));
    t.diagnostic(`context ${bytes(text)}, result entry ${bytes(entry)}, whole turn ${growth} bytes`);
    assert.ok(bytes(text) <= 9000);
    assert.ok(bytes(entry) <= 10_500);
    assert.ok(bytes(JSON.stringify(details)) <= 600);
    assert.equal(entry.split("fact 20000 ").length - 1, 1, "The answer is stored once");
  },
);

scene(
  "the parent's session grows as much for 200 reads as for 2",
  async (world) => {
    const pi = world.rpc();
    const [few, many] = [await afterReads(world, pi, 2, "ok"), await afterReads(world, pi, 200, "ok")];
    // Counts and durations differ by a few digits.
    assert.ok(Math.abs(many.growth - few.growth) < 40, `${few.growth} and ${many.growth} bytes`);
  },
  { settings: { compaction: { enabled: false } } },
);
