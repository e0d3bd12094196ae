// The README's demo command.

import assert from "node:assert/strict";
import { homedir } from "node:os";
import { join } from "node:path";
import { assertIncludes, NODE, queue, ROOT, receipt, scene, subagent } from "../support/index.mjs";

/** The demo builds the binary, so it needs the real toolchain although its home is a scratch one. */
const TOOLCHAIN = {
  CARGO_HOME: join(homedir(), ".cargo"),
  RUSTUP_HOME: join(homedir(), ".rustup"),
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(CARGO|RUST)/.test(name))),
};

const demo = (world, ...args) =>
  world.start(NODE, [join(ROOT, "scripts", "demo.mjs"), ...args], { env: TOOLCHAIN }).ended();

scene("the demo delegates and resumes with the scripted model, and says so", async (world) => {
  const { code, stdout, stderr } = await demo(world);
  assert.equal(code, 0, stderr);
  assertIncludes(stdout, "scripted", /\[label=demo status=done (session=.*)\]\npi-subagent-host: [\s\S]*\1\]\nMIT\./);
  assert.deepEqual(world.model.requests, []);
});

scene("the demo uses a model of the user's own Pi, and leaves their settings alone", async (world) => {
  const settings = world.settings({ packages: [] });
  const before = world.read(settings);
  world.model.script = queue(
    subagent({ task: "first" }),
    "One.",
    ({ results }) => subagent({ task: "second", resume: receipt(results[0]).session }),
    "Two.",
  );
  const { code, stdout, stderr } = await demo(world, "mock/other");
  assert.equal(code, 0, stderr);
  assertIncludes(stdout, "mock/other", "One.", "Two.");
  assert.ok(world.model.requests.every(({ model }) => model === "other"));
  assert.equal(world.read(settings), before);
});

scene("the demo fails with Pi's reason when the model is unknown", async (world) => {
  const { code, stderr } = await demo(world, "nowhere/nothing");
  assert.equal(code, 1);
  assertIncludes(stderr, "nowhere/nothing");
});
