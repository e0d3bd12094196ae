// config.json: ours and feather's, read at each call.

import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import {
  addExtension,
  assertDone,
  assertIncludes,
  assertRefused,
  childFiles,
  DEADLINE_MS,
  fixture,
  NODE,
  numbered,
  OLD_PI,
  savedForms,
  sceneOnEachPi,
  sharedScene,
  subagent,
} from "../support/index.mjs";

const FEATHER = fixture("config/feather.json");
const ANSWER = numbered(100);

const addFeatherConfig = (world, content) =>
  world.write(join(world.agentDir, "pi-subagent-feather", "config.json"), content);

const ends = ({ body }) => ({ head: body.includes("line 1 "), tail: body.includes("line 100 ") });

sharedScene("feather's config applies, and ours goes over it key by key", async (world, pi) => {
  addFeatherConfig(world, FEATHER);
  assert.deepEqual(ends(await pi.delegate({ task: "go" }, ANSWER)), { head: false, tail: true });
  world.config({ resultKeep: "head" });
  assert.deepEqual(ends(await pi.delegate({ task: "go" }, ANSWER)), { head: true, tail: false });
});

sharedScene("a config reads the same however it was saved, and an empty one is none", async (world, pi) => {
  for (const form of savedForms(FEATHER)) {
    world.config(form);
    assert.deepEqual(ends(await pi.delegate({ task: "go" }, ANSWER)), { head: false, tail: true });
  }
  world.config("\r\n");
  assertDone(await pi.delegate({ task: "go" }, ANSWER), ANSWER);
});

sharedScene("a bad config is refused with the file and the cause, and nothing starts", async (world, pi) => {
  for (const [content, ...causes] of [
    [{ resultByte: 100 }, /resultByte\b/, "resultBytes"],
    [{ resultBytes: 0 }, "resultBytes"],
    [{ resultBytes: 51_201 }, "resultBytes", "51200"],
    [{ resultLines: 1.5 }, "resultLines"],
    [{ batchBytes: "many" }, "batchBytes"],
    [{ resultKeep: "middle" }, "resultKeep", "both"],
    [{ maxChildren: 65 }, "maxChildren", "64"],
    [{ eventBytes: 64 * 1024 * 1024 + 1 }, "eventBytes"],
    [{ killLeftovers: "yes" }, "killLeftovers"],
    [{ piCommand: [] }, "piCommand"],
    ['{\n"resultBytes": }', /line 2/],
    ["[1]", "object"],
    [`${" ".repeat(1024 * 1024)}{}`, /1 MiB/],
  ]) {
    const file = world.config(content);
    assertRefused(await pi.delegate({ task: "go" }), file, ...causes);
  }
  world.config({});
  const feathers = addFeatherConfig(world, { offlineChildrn: true });
  assertRefused(await pi.delegate({ task: "go" }), feathers, "offlineChildren");
  assert.deepEqual(world.model.children, []);
  assert.deepEqual(childFiles(world), []);
});

sharedScene(
  "defaultTimeoutMs applies unless the call has its own",
  async (_world, pi) => {
    const calls = [subagent({ task: "default" }), subagent({ task: "own", timeoutMs: DEADLINE_MS })];
    const { results } = await pi.call(calls, { text: "slow", streamMs: 1500 });
    assert.deepEqual(
      results.map(({ status }) => status),
      ["timeout", "done"],
    );
  },
  { config: { defaultTimeoutMs: 700 } },
);

sharedScene("piCommand chooses the child's Pi, and offlineChildren adds --offline", async (world, pi) => {
  const note = `fs.writeFileSync("argv.json", JSON.stringify(process.argv))`;
  addExtension(world, "spy", `if (isChild) pi.on("agent_start", () => ${note});`);
  const childArguments = async (config) => {
    world.config(config);
    assertDone(await pi.delegate({ task: "go" }));
    const argv = JSON.parse(world.read("argv.json"));
    return [realpathSync(argv[1]), argv.includes("--offline")];
  };
  assert.deepEqual(await childArguments({}), [realpathSync(world.pi.cli), false]);
  assert.deepEqual(await childArguments({ piCommand: [NODE, OLD_PI.cli], offlineChildren: true }), [
    realpathSync(OLD_PI.cli),
    true,
  ]);

  world.config({ piCommand: ["no-such-pi"] });
  const { isError, text } = await pi.delegate({ task: "go" });
  assert.ok(isError);
  assertIncludes(text, "no-such-pi");
});

sceneOnEachPi(
  "workflows: false removes that tool alone",
  async (world) => {
    assertDone(await world.delegate({ task: "go" }));
    const ours = world.model.parents[0].tools.filter((name) => /^(subagent|workflow)/.test(name));
    assert.deepEqual(ours, ["subagent", "subagent_models", "subagent_control"]);
  },
  { config: { workflows: false } },
);
