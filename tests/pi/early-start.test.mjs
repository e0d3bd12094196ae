// A child starts while the parent's model is still writing the call. That must change nothing but the wait.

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
  byTask,
  childPis,
  echoResult,
  fixture,
  gate,
  kill,
  metadataOf,
  only,
  othersThan,
  scene,
  sceneOnEachPi,
  sleepers,
  startModel,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

/** Each child adds its pid to `started.txt` once Pi has loaded it. */
const watchStarts = (world) =>
  addExtension(
    world,
    "starts",
    `if (isChild) pi.on("session_start", () => fs.appendFileSync(${JSON.stringify(world.write("started.txt", ""))}, process.pid + "\\n"));`,
  );

const started = (world) => [...new Set(world.read("started.txt").split("\n").filter(Boolean))].map(Number);

/** A parent's reply that does not end its call until a child is up, and `meanwhile` has run. */
const afterEarlyStart = (world, args, meanwhile) => () => {
  const earlier = started(world).length;
  return { tools: [subagent(args)], hold: until(() => started(world).length > earlier).then(meanwhile) };
};

sceneOnEachPi("an early child's request equals a cold one's, whatever the arguments turn out to be", async (world) => {
  watchStarts(world);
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
    () => ({ tools: ["+grep", "+subagent"] }),
    () => ({ cwd: "inner" }),
    () => ({ agent: "auditor" }),
    () => ({ resume: addSession(world, "feather") }),
  ];
  const observe = (result) => [result.status, result.children[0].body, metadataOf(world, result.session)];

  world.config({ earlyStart: false });
  const cold = [];
  for (const options of variants) cold.push(observe(await pi.delegate({ task: "go", ...options() })));
  await until(() => childPis(world).length === 0);

  world.config({});
  for (const [index, options] of variants.entries()) {
    // It was started early, or kept after the call before.
    const hold = until(() => childPis(world).length === 1 && started(world).includes(childPis(world)[0].pid));
    const early = only(await pi.call({ tools: [subagent({ task: "go", ...options() })], hold }));
    assertDone(early);
    assert.deepEqual(observe(early), cold[index], String(options));
  }
});

scene("after a delegation one fresh process waits, is drained, and takes the next call", async (world) => {
  addExtension(
    world,
    "chatty",
    `if (isChild) pi.on("session_start", () => void setTimeout(() => process.stderr.write("x".repeat(1e6), () =>
       fs.appendFileSync("started.txt", process.pid + "\\n"))));`,
  );
  addExtension(
    world,
    "once",
    `let reason; pi.on("session_start", (event) => { reason = event.reason; });
     pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: systemPrompt + " Began by " + reason }));`,
  );
  world.write("started.txt", "");
  const sayPid = steps(bash("echo $PPID"), (request) => request.results[0].trim());
  const pi = world.rpc();
  const first = Number((await pi.delegate({ task: "go" }, sayPid)).body);
  const waiting = await until(() => started(world).find((pid) => pid !== first));
  await allEnd([{ pid: first }]);
  assert.deepEqual(
    childPis(world).map(({ pid }) => pid),
    [waiting],
  );

  world.write("AGENTS.md", "A rule that is newer than the process.");
  const second = await pi.delegate({ task: "go" }, sayPid);
  assertDone(second, String(waiting));
  assertIncludes(second.children[0].system, "A rule that is newer", "Began by startup");
});

scene(
  "a workflow's idle process has left its session, which can be resumed meanwhile",
  async (world) => {
    const slow = gate();
    const child = byTask({
      quick: steps(bash("echo $PPID > pid.txt; echo $PI_SESSION_FILE > session.txt"), "quick answer"),
      slow: { text: "slow answer", hold: slow.opened },
      again: "resumed",
      last: steps(bash("echo $PPID > last.txt"), "last answer"),
    });
    const script = `await parallel([() => agent("quick"), () => agent("slow")]); await agent("last");`;
    const called = world.rpc().call(tool("workflow", { script, wait: true }), child);
    await until(() => world.model.children.some(({ task, step, closed }) => task === "quick" && step && closed));

    const resume = ["run", "--resume", world.read("session.txt").trim(), "again"];
    await until(async () => (await world.cli(resume)).stdout.includes("resumed"));
    slow.open();
    await called;
    assert.equal(world.read("last.txt"), world.read("pid.txt"));
  },
  { config: { shareProcesses: false } },
);

scene("the child that started early is the one that works, and its tree ends on a timeout", async (world) => {
  watchStarts(world);
  const call = afterEarlyStart(world, { task: "go", timeoutMs: 3000 });
  const [{ results }, tree] = await Promise.all([
    world.rpc().call(call, bash("echo $PPID > worker.txt; setsid --wait sleep 300")),
    sleepers(world, 1),
  ]);
  assert.deepEqual(started(world), [Number(world.read("worker.txt"))]);
  assert.equal(results[0].status, "timeout");
  await allEnd(tree);
});

sceneOnEachPi(
  "an early child cannot use a tool outside its list, directly or through codemode",
  async (world) => {
    watchStarts(world);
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
  watchStarts(world);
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
  sceneOnEachPi(`an early child that warms up its ${api} client sends that provider nothing`, async (world, t) => {
    const provider = await startModel();
    t.after(() => provider.close());
    const file = join(world.agentDir, "models.json");
    const other = { api, baseUrl: provider.url, apiKey: "scripted", models: [{ id: "one" }] };
    world.write(file, { providers: { ...JSON.parse(world.read(file)).providers, other } });
    world.settings({ subagent: { defaultModel: "other/one", models: { "other/one": {} } } });
    // The warm-up is the only use of `fetch` by a child that has no task.
    addExtension(
      world,
      "spy",
      `const real = fetch;
       if (isChild) globalThis.fetch = (url, ...rest) => { fs.appendFileSync("fetched", url); return real(url, ...rest); };`,
    );
    const pi = world.rpc();
    const hold = until(() => world.exists("fetched") && world.read("fetched"));
    await pi.call({ tools: [subagent({ task: "go", cwd: "missing" })], hold });
    await pi.quit();
    assert.match(world.read("fetched"), /^data:[^:]*:[^:]*$/);
    assert.deepEqual(provider.requests, []);
  });
}

scene("a call whose early child has died gets a cold one", async (world) => {
  watchStarts(world);
  const killIt = () => {
    kill(started(world)[0]);
    return allEnd([{ pid: started(world)[0] }]);
  };
  assertDone(only(await world.call(afterEarlyStart(world, { task: "go" }, killIt))), "the answer");
});

for (const [name, end] of [
  ["is refused", (world, pi) => pi.call(afterEarlyStart(world, { task: "go", cwd: "missing" }))],
  ["is aborted", (world, pi) => pi.call(afterEarlyStart(world, { task: "go" }, () => pi.abort()))],
]) {
  scene(`the early child of a call that ${name} ends with the turn, and leaves no file`, async (world) => {
    watchStarts(world);
    await end(world, world.rpc());
    assert.equal(started(world).length, 1);
    await allEnd([{ pid: started(world)[0] }]);
    const folder = join(world.agentDir, "sessions", "subagent-lite");
    await until(() => !world.exists(folder) || readdirSync(folder).length === 0);
    assert.deepEqual(world.model.children, []);
  });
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
