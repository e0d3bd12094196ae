// Named agents, from Markdown files and built in.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import {
  addAgent,
  addAllowlist,
  assertDone,
  assertIncludes,
  assertRefused,
  fixture,
  scene,
  sceneOnEachPi,
  subagent,
  tool,
} from "../support/index.mjs";

const AUDITOR = fixture("agents/auditor.md");
const READ_ONLY = ["find", "grep", "ls", "read"];

const settingsOf = ({ model, thinking, tools }) => [model, thinking, tools.toSorted()];
const requestFor = (children, task) => children.find((request) => request.task === task);

sceneOnEachPi(
  "a file gives the prompt, model, thinking and tools, and a resume keeps them without it",
  async (world) => {
    const file = addAgent(world, "any-file-name", AUDITOR);
    world.write(join(world.agentDir, "APPEND_SYSTEM.md"), "The user's own addition.");
    const pi = world.rpc();
    const first = await pi.delegate({ task: "go", agent: "auditor" });
    rmSync(file);
    const second = await pi.delegate({ task: "more", resume: first.session });

    for (const [request] of [first.children, second.children]) {
      assert.deepEqual(settingsOf(request), ["thinker", "low", ["grep", "read"]]);
      assertIncludes(request.system, "You audit the books.\nReport every gap.", "The user's own addition.");
      assert.doesNotMatch(request.system, /color: green/);
    }
    assert.doesNotMatch(JSON.stringify(world.model.parents[0].body), /auditor/);
  },
);

scene("a call's parameters win over the file, but not over its deny list in any spelling", async (world) => {
  addAgent(world, "auditor", AUDITOR);
  const spellings = ["excludeTools", "disallowed_tools", "disallowedTools"];
  for (const key of spellings) addAgent(world, key, `---\n${key}: bash, write\n---\nBe careful.`);
  const { children } = await world.call([
    subagent({ task: "own", agent: "auditor", model: "mock/other", thinking: "off", tools: ["ls", "bash"] }),
    ...spellings.map((agent) => subagent({ task: agent, agent })),
  ]);
  assert.deepEqual(settingsOf(requestFor(children, "own")), ["other", undefined, ["ls"]]);
  for (const key of spellings) assert.deepEqual(requestFor(children, key).tools.toSorted(), ["edit", "read"]);
});

scene("the policy applies to a file's model", async (world) => {
  addAgent(world, "auditor", AUDITOR);
  addAllowlist(world, { allowed: ["mock/main"] });
  assertRefused(await world.delegate({ task: "go", agent: "auditor" }), "mock/thinker");
});

scene("four agents are built in, and a file can replace one", async (world) => {
  const pi = world.rpc();
  const names = ["explorer", "reviewer", "advisor", "implementer"];
  const { children } = await pi.call(names.map((agent) => subagent({ task: agent, agent })));
  assert.deepEqual(
    names.map((name) => requestFor(children, name).tools.toSorted()),
    [READ_ONLY, READ_ONLY, READ_ONLY, ["bash", "edit", "read", "write"]],
  );
  assert.equal(new Set(children.map(({ system }) => system)).size, names.length);

  addAgent(world, "reviewer", "Review it my way.");
  assertIncludes((await pi.delegate({ task: "go", agent: "reviewer" })).children[0].system, "Review it my way.");
});

sceneOnEachPi("a project's agent wins only when the project is trusted", async (world) => {
  addAgent(world, "helper", "The user's helper.");
  world.write(".pi/agents/helper.md", "The project's helper.");
  world.write(".pi/settings.json", {});
  const promptWith = async (flag) =>
    (await world.delegate({ task: "go", agent: "helper" }, "ok", { args: [flag] })).children[0].system;
  assertIncludes(await promptWith("--approve"), "The project's helper.");
  assertIncludes(await promptWith("--no-approve"), "The user's helper.");
});

scene("an unknown name lists the known ones, and a broken file breaks only itself", async (world) => {
  addAgent(world, "auditor", AUDITOR);
  const file = addAgent(world, "broken", "---\ntools: [read\n---\nNever used.");
  const calls = ["nobody", "broken", "auditor"].map((agent) => subagent({ task: "go", agent }));
  const [unknown, broken, good, list] = (await world.call([...calls, tool("subagent_models")])).results;

  assertRefused(unknown, "nobody", "auditor", "explorer");
  assertRefused(broken, file);
  assertDone(good);
  assertIncludes(list.text, /auditor.*Checks the books \(审计\)/, "implementer", "broken.md");
});

scene("a broken file does not fall back on the built-in agent that it replaces", async (world) => {
  const file = addAgent(world, "implementer", "---\ndisallowedTools: [bash\n---\nNever use a shell.");
  assertRefused(await world.delegate({ task: "go", agent: "implementer" }), file);
});

scene("a file reads the same with a BOM, with CRLF or CR, and in UTF-16", async (world) => {
  const crlf = AUDITOR.replaceAll("\n", "\r\n");
  const pi = world.rpc();
  const bodies = [];
  for (const form of [
    AUDITOR,
    AUDITOR.replaceAll("\n", "\r"),
    `\ufeff${crlf}`,
    Buffer.from(`\ufeff${crlf}`, "utf16le"),
  ]) {
    addAgent(world, "auditor", form);
    bodies.push((await pi.delegate({ task: "go", agent: "auditor" })).children[0].body);
  }
  for (const body of bodies.slice(1)) assert.deepEqual(body, bodies[0]);
});
