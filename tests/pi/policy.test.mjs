// The model policy in both of its formats, and `subagent_models`.

import assert from "node:assert/strict";
import {
  addAllowlist,
  addSession,
  assertDone,
  assertIncludes,
  assertRefused,
  bytes,
  childFiles,
  fixture,
  savedForms,
  scene,
  sceneOnEachPi,
  sharedScene,
  subagent,
  tool,
} from "../support/index.mjs";

const SETTINGS = JSON.parse(fixture("policy/settings.json"));
const ALLOWLIST = fixture("policy/models-allowlist.json");
const FORMATS = {
  "models-allowlist.json": (world) => addAllowlist(world, ALLOWLIST),
  "settings.json": (world) => world.settings(SETTINGS),
};
const LIST = tool("subagent_models");

const choices = (children) =>
  Object.fromEntries(children.map(({ task, model, thinking }) => [task, [model, thinking]]));

for (const [format, addPolicy] of Object.entries(FORMATS)) {
  sceneOnEachPi(`${format} gives the defaults, allows what it lists, and refuses the rest`, async (world) => {
    const file = addPolicy(world);
    const before = world.read(file);
    const { results, children } = await world.call([
      subagent({ task: "unlisted", model: "mock/main" }),
      subagent({ task: "withdrawn", model: "mock/small" }),
      subagent({ task: "pattern", model: "thinker" }),
      subagent({ task: "level", thinking: "medium" }),
      LIST,
      subagent({ task: "defaults" }),
      subagent({ task: "low", thinking: "low" }),
      subagent({ task: "other", model: "mock/other" }),
    ]);
    const [unlisted, withdrawn, pattern, level, list] = results;

    assertRefused(unlisted, "mock/main", /mock\/other|subagent_models/);
    assertRefused(withdrawn, "mock/small");
    assertRefused(pattern, "thinker");
    assertRefused(level, "medium", "low", "high");
    assertIncludes(
      list.text,
      /default.*mock\/thinker/i,
      "mock/other",
      /mock\/thinker.*low.*high.*For hard problems \(难题\)/,
    );
    assert.doesNotMatch(list.text, /71\.5|someBenchmark|mock\/main|mock\/small/);
    assert.deepEqual(choices(children), {
      defaults: ["thinker", "high"],
      low: ["thinker", "low"],
      other: ["other", undefined],
    });
    assert.equal(world.read(file), before);
  });
}

scene("settings.json wins over the allowlist, and a trusted project's settings merge into it", async (world) => {
  addAllowlist(world, "not even JSON");
  world.settings(SETTINGS);
  world.write(".pi/settings.json", { subagent: { models: { "mock/other": null, "mock/main": {} } } });
  const calls = ["other", "main"].map((id) => subagent({ task: "go", model: `mock/${id}` }));
  const { results } = await world.call(calls, "ok", { args: ["--approve"] });
  assertRefused(results[0], "mock/other");
  assertDone(results[1]);
});

sharedScene("with no level given: the only one allowed, or an error that lists them", async (world, pi) => {
  const allow = (levels) => addAllowlist(world, { default: "mock/thinker", allowed: [{ id: "mock/thinker", levels }] });
  allow({ minimal: {} });
  assert.equal((await pi.delegate({ task: "go" })).children[0].thinking, "minimal");
  allow({ minimal: {}, high: {} });
  assertRefused(await pi.delegate({ task: "go" }), "minimal", "high");
  allow({});
  assert.equal((await pi.delegate({ task: "go", thinking: "medium" })).children[0].thinking, "medium");
});

sharedScene("a broken policy refuses every call until it is mended or turned off", async (world, pi) => {
  for (const broken of [
    '{"allowed": ["mock/main"',
    "[]",
    { allowed: [] },
    { allowed: "mock/main" },
    { enabled: "no", allowed: ["mock/other"] },
    { default: "mock/other", allowed: ["mock/main"] },
  ]) {
    addAllowlist(world, broken);
    assertRefused(await pi.delegate({ task: "go", model: "mock/main" }), "models-allowlist.json");
  }
  assertIncludes((await pi.call(LIST)).results[0].text, "mock/other");
  assert.deepEqual(world.model.children, []);

  addAllowlist(world, { enabled: false, allowed: ["mock/other"] });
  assertDone(await pi.delegate({ task: "go", model: "mock/main" }));
});

scene("a broken policy in settings.json does not fall back on the allowlist", async (world) => {
  addAllowlist(world, { allowed: ["mock/main"] });
  world.settings({ subagent: { models: { "mock/main": null } } });
  assertRefused(await world.delegate({ task: "go", model: "mock/main" }), "settings.json");
});

sharedScene("a bad entry blocks only the calls that choose it, and is listed as a problem", async (world, pi) => {
  addAllowlist(world, { allowed: ["mock/main", "mock/retired", { id: "mock/other", levels: { high: {} } }] });
  const calls = ["main", "retired", "other"].map((id) => subagent({ task: "go", model: `mock/${id}` }));
  const [good, unknown, unsupported, list] = (await pi.call([...calls, LIST])).results;
  assertDone(good);
  assertRefused(unknown, "mock/retired");
  assertRefused(unsupported, "mock/other", "high");
  assertIncludes(list.text, /problem[\s\S]*mock\/retired/i);
});

sharedScene(
  "a resume is refused once the policy withdraws its model or level, even if its metadata names none",
  async (world, pi) => {
    for (const name of ["feather", "pi-subagent"]) {
      const resume = addSession(world, name);
      addAllowlist(world, { default: "mock/other", allowed: ["mock/other"] });
      assertRefused(await pi.delegate({ task: "go", resume }), "mock/thinker");
      addAllowlist(world, { allowed: [{ id: "mock/thinker", levels: { high: {} } }] });
      assertRefused(await pi.delegate({ task: "go", resume }), "low");
    }
    assert.deepEqual(world.model.children, []);
  },
);

sharedScene("an allowlist reads the same however it was saved", async (world, pi) => {
  const listed = async (content) => {
    addAllowlist(world, content);
    return (await pi.call(LIST)).results[0].text;
  };
  const clean = await listed(ALLOWLIST);
  assertIncludes(clean, "难题");
  for (const form of savedForms(ALLOWLIST)) assert.equal(await listed(form), clean);
});

sceneOnEachPi(
  "with no policy, subagent_models says so and lists models with credentials, within resultBytes",
  async (world) => {
    const pi = world.rpc({ env: { OPENROUTER_API_KEY: "unused" } });
    world.config({ resultBytes: 1500 });
    const [{ text }] = (await pi.call(LIST)).results;
    assertIncludes(text, /no .*policy/i, /(mock|openrouter)\//);
    assert.doesNotMatch(text, /amazon-bedrock/);
    assert.ok(bytes(text) <= 1500, `${bytes(text)} bytes`);
    assert.deepEqual(childFiles(world), []);
  },
);
