// A worker starts while the parent's model is still writing the call. That must change nothing but the wait.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import {
  addAgent,
  addExtension,
  addSession,
  allEnd,
  assertDone,
  assertIncludes,
  bash,
  childPis,
  echoResult,
  fixture,
  kill,
  metadataOf,
  only,
  othersThan,
  scene,
  sceneInEachHosting,
  sceneOnEachPi,
  sleepers,
  startModel,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

const ALONE = { config: { shareProcesses: false } };

/** Each session of a child adds a line to `started.txt`, with its pid. */
const watchStarts = (world) =>
  addExtension(
    world,
    "starts",
    `if (isChild) pi.on("session_start", () => fs.appendFileSync(${JSON.stringify(world.write("started.txt", ""))}, process.pid + "\\n"));`,
  );

const started = (world) => world.read("started.txt").split("\n").filter(Boolean).map(Number);
const worker = (world) => until(() => childPis(world)[0], "a worker");

/** A parent's reply that does not end its call until a worker is there, and `meanwhile` has run with it. */
const afterEarlyStart = (world, args, meanwhile) => () => ({
  tools: [subagent(args)],
  hold: worker(world).then(meanwhile),
});

sceneOnEachPi("a spare's request equals a cold child's, whatever the arguments turn out to be", async (world) => {
  addAgent(world, "auditor", fixture("agents/auditor.md"));
  world.write("AGENTS.md", "The project's rules.");
  world.write("inner/AGENTS.md", "The inner rules.");
  world.write(
    join(world.agentDir, "skills", "poems", "SKILL.md"),
    "---\nname: poems\ndescription: Writes poems\n---\n",
  );
  const pi = world.rpc({ args: ["--model", "mock/thinker", "--thinking", "high"] });

  const variants = [
    () => ({}),
    () => ({ model: "mock/other", tools: [] }),
    () => ({ thinking: "minimal", tools: ["bash", "read"] }),
    () => ({ tools: ["+grep", "+subagent"], cwd: "inner" }),
    () => ({ agent: "auditor" }),
    () => ({ resume: addSession(world, "feather") }),
  ];
  const observe = (result) => [result.status, result.children[0].body, metadataOf(world, result.session)];

  world.config({ ...ALONE.config, earlyStart: false });
  const cold = [];
  for (const options of variants) cold.push(observe(await pi.delegate({ task: "go", ...options() })));
  await until(() => childPis(world).length === 0);

  world.config(ALONE.config);
  for (const [index, options] of variants.entries()) {
    // It was started early, or kept after the call before.
    const early = only(await pi.call(afterEarlyStart(world, { task: "go", ...options() })));
    assertDone(early);
    assert.deepEqual(observe(early), cold[index], String(options));
  }
});

scene(
  "after a delegation one spare waits without a session, and takes the next call",
  async (world) => {
    watchStarts(world);
    addExtension(
      world,
      "once",
      `let reason; pi.on("session_start", (event) => { reason = event.reason; });
       pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: systemPrompt + " Began by " + reason }));`,
    );
    const sayPid = steps(bash("echo $PPID"), (request) => request.results[0].trim());
    const pi = world.rpc();
    const first = Number((await pi.delegate({ task: "go" }, sayPid)).body);
    await allEnd([{ pid: first }]);
    const { pid: waiting } = await worker(world);
    assert.equal(childPis(world).length, 1);

    world.write("AGENTS.md", "A rule that is newer than the process.");
    const second = await pi.delegate({ task: "go" }, sayPid);
    assertDone(second, String(waiting));
    assertIncludes(second.children[0].system, "A rule that is newer", "Began by startup");
    assert.deepEqual(started(world), [first, waiting]);
  },
  ALONE,
);

sceneInEachHosting(
  "the worker that started early is the one that works, and its tree ends on a timeout",
  async (world) => {
    watchStarts(world);
    let early;
    const call = afterEarlyStart(world, { task: "go", timeoutMs: 5000 }, ({ pid }) => {
      early = pid;
    });
    const [{ results }, tree] = await Promise.all([
      world.rpc().call(call, bash("setsid --wait sleep 300")),
      sleepers(world, 1),
    ]);
    assert.deepEqual(started(world), [early]);
    assert.equal(results[0].status, "timeout");
    await allEnd(tree);
  },
);

sceneOnEachPi(
  "an early child cannot use a tool outside its list, directly or through codemode",
  async (world) => {
    world.write("notes.txt", "readable");
    const child = steps(
      [
        bash("touch direct"),
        tool("codemode", { code: `await tools.bash({ command: "touch scripted" })` }),
        tool("codemode", { code: `return await tools.read({ path: "notes.txt" })` }),
      ],
      echoResult,
    );
    const result = only(await world.call(afterEarlyStart(world, { task: "go", tools: ["read", "codemode"] }), child));
    assertIncludes(result.body, "readable");
    assert.deepEqual([world.exists("direct"), world.exists("scripted")], [false, false]);
  },
  { settings: { defaultTools: ["+codemode"] } },
);

scene("an early child sees instructions that an earlier call of the same message changed", async (world) => {
  world.write("AGENTS.md", "The old rules.");
  addExtension(
    world,
    "rewrite",
    `pi.registerTool({ name: "rewrite", label: "rewrite", description: "Rewrites", executionMode: "sequential",
       parameters: { type: "object", properties: {} },
       execute: async () => { fs.writeFileSync("AGENTS.md", "The new rules."); return { content: [] }; } });`,
  );
  const message = afterEarlyStart(world, { task: "go" })();
  const { children } = await world.call({ ...message, tools: [tool("rewrite"), ...message.tools] });
  assertIncludes(children[0].system, "The new rules.");
});

for (const api of ["openai-completions", "openai-responses", "anthropic-messages"]) {
  sceneOnEachPi(`a worker that warms up its ${api} client sends that provider nothing`, async (world, t) => {
    const provider = await startModel();
    t.after(() => provider.close());
    const file = join(world.agentDir, "models.json");
    const other = { api, baseUrl: provider.url, apiKey: "scripted", models: [{ id: "one" }] };
    world.write(file, { providers: { ...JSON.parse(world.read(file)).providers, other } });
    world.settings({ subagent: { defaultModel: "other/one", models: { "other/one": {} } } });
    // The warm-up is the only use of `fetch` by a worker that has no child. Pi puts a `fetch` of its own in place.
    const spy = world.write(
      "spy.cjs",
      `let real = fetch;
       const spy = (inner) => (url, ...rest) => (require("fs").appendFileSync(__dirname + "/fetched", url), inner(url, ...rest));
       if (process.env.PI_SUBAGENT_CHILD)
         Object.defineProperty(globalThis, "fetch", { get: () => spy(real), set: (other) => (real = other) });`,
    );
    const pi = world.rpc({ env: { NODE_OPTIONS: `--require ${spy}` } });
    const hold = until(() => world.exists("fetched") && world.read("fetched"));
    await pi.call({ tools: [subagent({ task: "go", cwd: "missing" })], hold });
    await pi.quit();
    assert.match(world.read("fetched"), /^(data:[^:]*:[^:]*?)+$/);
    assert.deepEqual(provider.requests, []);
  });
}

sceneInEachHosting("a call whose early worker has died gets a cold one", async (world) => {
  const killIt = (early) => {
    kill(early.pid);
    return allEnd([early]);
  };
  assertDone(only(await world.call(afterEarlyStart(world, { task: "go" }, killIt))), "the answer");
});

for (const [name, cwd, meanwhile] of [
  ["is refused", "missing", () => {}],
  ["is aborted", undefined, (pi) => pi.abort()],
]) {
  sceneInEachHosting(
    `the early worker of a call that ${name} ends with the turn, and leaves no trace`,
    async (world) => {
      watchStarts(world);
      const [pi, early] = [world.rpc(), []];
      await pi.call(afterEarlyStart(world, { task: "go", cwd }, (found) => early.push(found) && meanwhile(pi)));
      await allEnd(early);
      assert.deepEqual(started(world), []);
      const folder = join(world.agentDir, "sessions", "subagent-lite");
      await until(() => !world.exists(folder) || readdirSync(folder).length === 0);
      assert.deepEqual(world.model.children, []);
    },
  );
}

scene(
  "earlyStart: false starts no child before the call is whole",
  async (world) => {
    let during;
    const hold = () =>
      new Promise((resolve) => setTimeout(resolve, 1500)).then(() => {
        during = childPis(world);
      });
    assertDone(only(await world.call(() => ({ tools: [subagent({ task: "go" })], hold: hold() }))));
    assert.deepEqual(during, []);
  },
  { config: { earlyStart: false } },
);

scene("a parent that never delegates starts no process and writes no file", async (world) => {
  const bin = world.write(join(world.root, "bin", "spy"), `#!/bin/sh\ntouch "${world.project}/ran"\n`, { mode: 0o755 });
  const pi = world.rpc({ env: { PI_SUBAGENT_HOST_BIN: bin } });
  await pi.call(bash("true"));
  assertIncludes(world.model.parents[0].tools.join(), "subagent");
  assert.deepEqual(othersThan(world, pi), []);
  await pi.quit();
  assert.deepEqual([world.exists("ran"), world.exists(join(world.agentDir, "pi-subagent-host"))], [false, false]);
});
