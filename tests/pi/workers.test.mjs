// Children that share a worker. Nothing but speed and memory may tell them from those with a process each.

import assert from "node:assert/strict";
import { readdirSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  addAgent,
  addExtension,
  addSession,
  allEnd,
  allEndInTime,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  childPis,
  control,
  coreScene,
  fixture,
  forever,
  gate,
  hostOf,
  isAlive,
  kill,
  metadataOf,
  queue,
  scene,
  sceneInEachHosting,
  sceneOnEachPi,
  sharedScene,
  sharedSceneInEachHosting,
  sleepers,
  steps,
  subagent,
  until,
} from "../support/index.mjs";

/** A child's script: it answers with the pid of the Pi that runs its commands. */
const sayPid = steps(bash("echo $PPID"), (request) => request.results.at(-1).trim());
const siblings = (...tasks) => tasks.map((task) => subagent({ task }));
const bodies = ({ results }) => results.map(({ body, text }) => body ?? text);

coreScene("a shared child's request and metadata equal a cold one's, and one worker has them all", async (world) => {
  addAgent(world, "auditor", fixture("agents/auditor.md"));
  world.write("AGENTS.md", "The project's rules.");
  world.write("inner/AGENTS.md", "The inner rules.");
  world.write(".pi/APPEND_SYSTEM.md", "The trusted rule.");
  world.write("../other/.pi/APPEND_SYSTEM.md", "The rule that nobody trusted.");
  world.write(".pi/skills/poems/SKILL.md", "---\nname: poems\ndescription: Writes poems\n---\n");
  const pi = world.rpc({ args: ["--approve", "--model", "mock/thinker", "--thinking", "high"] });
  const variants = () => [
    {},
    { model: "mock/other", tools: ["read", "codemode"], cwd: "inner" },
    { thinking: "minimal", tools: ["+grep", "+subagent"], cwd: "../other" },
    { agent: "auditor" },
    { resume: addSession(world, "feather") },
  ];
  const observe = async () => {
    const calls = variants().map((options, index) => subagent({ task: `task ${index}`, ...options }));
    const { results, children } = await pi.call(calls);
    return results.map((result, index) => {
      assertDone(result);
      return [children.find(({ task }) => task === `task ${index}`).body, metadataOf(world, result.session)];
    });
  };

  const all = gate();
  const during = [];
  world.script({
    child: () => {
      if (world.model.children.length === variants().length) all.open(during.push(...childPis(world)));
      return { text: "the answer", hold: all.opened };
    },
  });
  const shared = await observe();
  assert.equal(during.length, 1);
  world.config({ shareProcesses: false, earlyStart: false });
  assert.deepEqual(shared, await observe());
});

// Tracking sees a process that clears its environment only if a reading falls in the time before it is an orphan.
for (const [way, env, hide] of [
  ["tagged", {}, (seconds) => `(env -i PI_TEST_WORLD="$PI_TEST_WORLD" setsid sleep ${seconds} >/dev/null 2>&1 &)`],
  [
    "tracked",
    { PI_SUBAGENT_FORCE_TRACKING: "1" },
    (seconds) =>
      `env -i PI_TEST_WORLD="$PI_TEST_WORLD" setsid sleep ${seconds} >/dev/null 2>&1 & timeout 4 tail -f /dev/null; true`,
  ],
]) {
  scene(
    `stopping a shared child ends all of its ${way} processes and none of a sibling's, whose daemon stays`,
    async (world) => {
      const finish = gate();
      const child = byTask({
        stopped: steps(bash(hide(301)), bash("trap '' TERM; sleep 302")),
        spared: steps(bash(hide(303)), { text: "finished", hold: finish.opened }),
      });
      const pi = world.rpc();
      const { results } = await pi.call(
        ["stopped", "spared"].map((task) => subagent({ task, label: task, background: true })),
        child,
      );
      const all = await sleepers(world, 3);
      const daemon = all.find(({ args }) => args[1] === "303");
      assert.equal(childPis(world).length, 1, JSON.stringify(results));

      await pi.call(control("stop", results[0].id));
      await allEndInTime(all.filter((process) => process !== daemon));
      assert.ok(isAlive(daemon.pid));

      const waited = pi.call(control("wait", results[1].id));
      finish.open();
      await waited;
      await until(() => JSON.stringify(world.model.parents.at(-1).body).includes(`Left running: ${daemon.pid} sleep`));
      const worker = childPis(world);
      await pi.quit();
      await allEnd(worker);
      await until(() => world.processes().length === 1);
      assert.ok(isAlive(daemon.pid));
    },
    { env },
  );
}

sceneOnEachPi("children share with extensions by default, and each has its own instance of them", async (world) => {
  const counting = (name) => `let calls = 0;
    export default (pi) => pi.on("tool_result", ({ toolName, content }, ctx) => toolName !== "bash" ? undefined : (
      { content: [{ type: "text", text: content[0].text.trim() + " ${name}" + ++calls + " " + ctx.hasUI }] }));`;
  world.write(join(world.agentDir, "extensions/a.ts"), counting("a"));
  world.write("counting.mjs", counting("b"));
  world.settings({ extensions: [join(world.project, "counting.mjs")] });
  const pids = (texts) => new Set(texts.map((text) => text.split(" ")[0])).size;

  const together = bodies(await world.call(siblings("one", "two", "three"), sayPid));
  assert.equal(pids(together), 1);
  world.config({ shareProcesses: false });
  const apart = bodies(await world.call(siblings("one", "two"), sayPid));
  assert.equal(pids(apart), 2);
  for (const text of [...apart, ...together]) assert.match(text, /^\d+ [ab]1 false [ab]1 false$/);
});

sharedScene("a worker sees changed files and keys, and an extension that was added meanwhile", async (world, pi) => {
  const first = await pi.delegate({ task: "go" }, sayPid);

  const file = join(world.agentDir, "models.json");
  const models = world.read(file);
  world.write(file, models.replace('"scripted"', '"changed"'));
  world.write("AGENTS.md", "A new rule.");
  const second = await pi.delegate({ task: "go" }, sayPid);
  assertDone(second, first.body);
  assertIncludes(second.children[0].system, "A new rule.");
  assert.equal(second.children[0].headers.authorization, "Bearer changed");

  addExtension(world, "late", `pi.on("before_agent_start", () => ({ systemPrompt: "A late extension." }));`);
  const third = await pi.delegate({ task: "go" }, sayPid);
  assertDone(third, first.body);
  assertIncludes(third.children[0].system, "A late extension.");
  world.write(file, models);
});

sceneInEachHosting("a child knows that it is one, and where it works", async (world) => {
  world.write("inner/file", "");
  addExtension(
    world,
    "says",
    `pi.on("before_agent_start", () => ({ systemPrompt: process.env.PI_SUBAGENT_CHILD + " in " + process.env.PWD }));`,
  );
  const { children } = await world.delegate({ task: "go", cwd: "inner" }, "ok", { env: { PWD: world.project } });
  assertIncludes(children[0].system, `1 in ${join(world.project, "inner")}`);
});

sharedSceneInEachHosting(
  "the warnings and errors of a child's extensions are in its receipt, within bounds",
  async (world, pi) => {
    addExtension(
      world,
      "warns",
      `if (!isChild) return;
     pi.on("session_start", (_event, { ui }) => ["warning", "warning", "info"].forEach((kind) => ui.notify("early " + kind, kind)));
     pi.on("agent_start", () => { throw new Error("a broken hook"); });
     pi.on("turn_start", (_event, { ui }) => { for (let n = 0; n < 500; n++) ui.notify("late\\x1b[2J] " + n, "error"); });`,
    );
    const result = await pi.delegate({ task: "go" });
    assertDone(result);
    const notes = result.body.split("\n").filter((line) => line.startsWith("["));
    assert.equal(notes[0], "[An extension warned: early warning]");
    assert.match(notes[1], /warns\.js failed: a broken hook]$/);
    assert.match(notes[2], /^\[An extension showed an error: late\) 0]$/);
    assert.equal(notes.at(-1), "[The child's extensions showed more than fits here.]");
    assert.ok(notes.length < 10);
  },
);

scene("a worker's folder is empty, and goes even if the worker and the host are killed together", async (world) => {
  world.script({ parent: queue(subagent({ task: "go" })), child: { hold: forever } });
  world.startJson();
  await until(() => world.model.children.length === 1);
  const [{ pid }] = childPis(world);
  const cwd = readlinkSync(`/proc/${pid}/cwd`);
  assert.deepEqual(readdirSync(cwd), []);
  kill(hostOf(world).pid);
  kill(pid);
  await until(() => !world.exists(dirname(cwd)));
});
