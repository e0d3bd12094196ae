// What the user is told when the installation is not sound.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createWorld, queue, ROOT, scene, sceneOnEachPi } from "../support/index.mjs";

const TASK = { task: "Answer" };

/** Like the old packages, it registers its tools while it loads. */
const OLD_EXTENSION = `export default function (pi) {
  const tool = { label: "old", description: "old", parameters: { type: "object" }, execute: async () => ({ content: [] }) };
  for (const name of ["subagent", "subagent_models"]) pi.registerTool({ ...tool, name });
}`;

for (const order of ["before", "after"]) {
  sceneOnEachPi(`Pi starts with an old package ${order} this one, and says which entry to remove`, async (world) => {
    const old = "npm:pi-subagent-feather";
    const folder = join(world.agentDir, "npm/node_modules/pi-subagent-feather");
    world.write(join(folder, "package.json"), {
      name: "pi-subagent-feather",
      version: "0.2.0",
      pi: { extensions: ["index.ts"] },
    });
    world.write(join(folder, "index.ts"), OLD_EXTENSION);
    world.settings({ packages: order === "before" ? [old, ROOT] : [ROOT, old] });

    const { pi: parent, isError } = await world.delegate(TASK);
    assert.deepEqual([parent.code, isError], [0, false], parent.stderr);
    assert.match(parent.stderr, /remove/i);
    assert.ok(parent.stderr.includes(old), parent.stderr);

    const withUi = world.rpc();
    await withUi.until(() => withUi.notices.some((notice) => notice.includes(old)));
    assert.equal((await world.cli(["switch"])).code, 0);
    const switched = await world.delegate(TASK);
    assert.equal(switched.body, "the answer", switched.text);
    assert.equal(switched.pi.stderr, "");
  });
}

test("a binary and an extension of different versions say so", async (t) => {
  const world = await createWorld(t, { settings: { packages: ["../../../project/package"] } });
  const manifest = JSON.parse(world.read(join(ROOT, "package.json")));
  world.write("package/package.json", { ...manifest, version: "0.0.1" });
  cpSync(join(ROOT, "extension"), join(world.project, "package/extension"), { recursive: true });

  const { isError, text, children } = await world.delegate(TASK);
  assert.deepEqual([isError, children], [true, []]);
  const { stdout } = await world.cli(["doctor"]);
  for (const version of ["0.0.1", manifest.version]) {
    assert.ok(text.includes(version), text);
    assert.ok(stdout.includes(version), stdout);
  }
});

scene("/subagents doctor checks the live Pi, also with a broken config, and tells the model nothing", async (world) => {
  const parent = world.rpc();
  const doctor = async () => {
    const earlier = parent.notices.length;
    await parent.prompt("/subagents doctor");
    return parent.until(() => parent.notices[earlier]);
  };
  const healthy = await doctor();
  assert.ok(healthy.includes(world.pi.version), healthy);
  assert.doesNotMatch(healthy, /^problem/m);

  world.config({ resultByte: 1 });
  world.write(join(world.agentDir, "pi-subagent/models-allowlist.json"), { allowed: ["mock/main", "mock/gone"] });
  const broken = await doctor();
  assert.match(broken, /^problem +config .*resultBytes/m);
  assert.match(broken, /^warning +policy .*mock\/gone/m);

  world.script({ parent: queue("ok") });
  await parent.prompt();
  assert.doesNotMatch(JSON.stringify(world.model.requests[0].body), /resultByte\b/);
});
