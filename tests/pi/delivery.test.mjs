// A background result reaches the session that asked for it exactly once, whatever happens in between.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import {
  addExtension,
  addReloadCommand,
  allEnd,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  bytes,
  childPis,
  control,
  forever,
  gate,
  hostOf,
  kill,
  numbered,
  only,
  PI,
  PROMPT,
  play,
  queue,
  receipt,
  scene,
  sceneOnEachPi,
  sharedScene,
  steps,
  subagent,
  textOf,
  tool,
  USAGE,
  until,
} from "../support/index.mjs";

const RESULT = "the background result";
const INTERRUPTED = "interrupted";
const BACKGROUND = subagent({ task: "go", background: true });
const WORKFLOW = tool("workflow", { script: 'await agent("first"); return await agent("go");', wait: false });

/** Pi 0.99 has no way to add what a message cost to its totals. */
const COUNTING_MESSAGES = { pis: [PI] };

const deliveries = async (pi) =>
  (await pi.entries()).filter(({ type }) => type === "custom_message").map(({ content }) => textOf(content));

const delivered = (pi) => pi.until(async () => (await deliveries(pi))[0], "a delivery");

const ledgers = (world) => join(world.agentDir, "pi-subagent-host", "deliveries");

/** Waits until that many results are on disk. */
function stored(world, count) {
  const records = () => world.files(ledgers(world)).filter((file) => file.endsWith(".json"));
  // A record that is delivered between the listing and the reading was done too.
  const isDone = (file) => !world.exists(file) || world.read(file).includes('"status": "done"');
  return until(() => records().filter(isDone).length >= count, "stored results");
}

/** A parent with one background run, whose child answers at `finish()`. That resolves once the result is stored. */
async function withRun(world, pi = world.rpc()) {
  const answer = gate();
  const [run] = (await pi.call(BACKGROUND, { text: RESULT, hold: answer.opened })).results;
  await until(() => world.model.children.length === 1);
  const finish = () => {
    answer.open();
    return stored(world, 1);
  };
  return { pi, run, finish };
}

/** A parent with one background workflow, whose first call has ended and whose second answers at `finish()`. */
async function withWorkflow(world, pi = world.rpc()) {
  const answer = gate();
  const { text } = only(await pi.call(WORKFLOW, queue("a start", { text: RESULT, hold: answer.opened })));
  const [, id] = /^\[status=running workflow=(\S+) dir=.+\]$/.exec(text);
  await until(() => world.model.children.length === 2);
  return { pi, id, finish: answer.open };
}

async function assertAllCounted(world, pi) {
  const { tokens } = await pi.send("get_session_stats");
  assert.equal(tokens.input, world.model.requests.length * USAGE.input);
}

/** Keeps the parent's model writing until the returned function is called. */
async function makeBusy(world, pi) {
  const release = gate();
  const requests = world.model.parents.length;
  world.script({ parent: queue({ text: "Busy", hold: release.opened }) });
  await pi.start();
  await until(() => world.model.parents.length > requests);
  return release.open;
}

/** What Escape does in the terminal UI. */
async function pressEscape(pi) {
  await pi.send("clear_queue");
  await pi.abort();
}

async function reopen(world, pi) {
  const file = await pi.sessionFile();
  await pi.quit();
  return world.rpc({ args: ["--session", file] });
}

/** Each later turn and each reopening is a chance to send it again. */
async function assertOnce(world, pi, ...parts) {
  assertIncludes(await delivered(pi), ...parts);
  await pi.idle();
  await pi.prompt();
  // This loads the extension and starts the host anew, as another Pi would.
  const sessionPath = await pi.sessionFile();
  await pi.send("new_session");
  await pi.send("switch_session", { sessionPath });
  await pi.prompt();
  assert.equal((await deliveries(pi)).length, 1);
  assert.equal(world.model.parents.at(-1).users.filter((text) => text.includes(parts[0])).length, 1);
}

/** Shares the parent, but gives it a session and a ledger of the scene's own. */
const inNewSession = (name, body, options) =>
  sharedScene(
    name,
    async (world, pi) => {
      await pi.send("new_session");
      rmSync(ledgers(world), { recursive: true, force: true });
      await body(world, pi);
    },
    options,
  );

sceneOnEachPi("an idle parent wakes up with the receipt", async (world) => {
  const { pi, run, finish } = await withRun(world);
  await finish();
  await until(() => world.model.parents.at(-1).task.includes(RESULT));
  await assertOnce(world, pi, RESULT, "status=done", run.session);
  await assertOnce(world, await reopen(world, pi), RESULT);
});

sceneOnEachPi(
  "a busy parent gets it after its current tool calls, and an abandoned branch is not woken",
  async (world) => {
    addExtension(
      world,
      "back",
      `const secondPrompt = (ctx) => ctx.sessionManager.getEntries().filter((it) => it.message?.role === "user")[1];
     pi.registerCommand("back", { handler: (_args, ctx) => ctx.navigateTree(secondPrompt(ctx).id, { summarize: false }) });`,
    );
    const { pi, finish } = await withRun(world);
    const step = gate();
    const requests = world.model.parents.length;
    world.script({ parent: queue({ tools: [bash("true")], hold: step.opened }, bash("true")) });
    const working = pi.prompt();
    await until(() => world.model.parents.length > requests);
    await finish();
    step.open();
    await working;
    const copies = ({ users }) => users.filter((text) => text.includes(RESULT)).length;
    assert.deepEqual(world.model.parents.slice(requests).map(copies), [0, 1, 1]);

    const late = gate();
    await pi.call(BACKGROUND, { text: "for the old branch", hold: late.opened });
    await pi.prompt("/back");
    const asked = world.model.parents.length;
    late.open();
    await until(async () => (await deliveries(pi))[1]?.includes("for the old branch"));
    await pi.idle();
    assert.equal(world.model.parents.length, asked);
  },
);

inNewSession("a parent that is writing its answer gets it after that", async (world, pi) => {
  const { finish } = await withRun(world, pi);
  const release = await makeBusy(world, pi);
  await finish();
  assert.deepEqual(await deliveries(pi), []);
  release();
  await until(() => world.model.parents.at(-1).task.includes(RESULT));
  await assertOnce(world, pi, RESULT);
});

for (const [name, interrupt] of [
  ["Escape", pressEscape],
  ["an abort that leaves Pi's queue alone", (pi) => pi.abort()],
]) {
  inNewSession(`after ${name} it is appended without starting a turn`, async (world, pi) => {
    const { finish } = await withRun(world, pi);
    await makeBusy(world, pi);
    await finish();
    const requests = world.model.parents.length;
    await interrupt(pi);
    await delivered(pi);
    await pi.idle();
    assert.equal(world.model.parents.length, requests);
    await assertOnce(world, pi, RESULT);
  });
}

inNewSession("Escape does not stop a background run", async (world, pi) => {
  const { finish } = await withRun(world, pi);
  await makeBusy(world, pi);
  await pressEscape(pi);
  await finish();
  await assertOnce(world, pi, RESULT);
});

sceneOnEachPi("a run survives a reload, and only its owner among two parents in one folder is woken", async (world) => {
  addReloadCommand(world);
  const { pi, run, finish } = await withRun(world);
  const other = world.rpc();
  await other.prompt();
  await pi.prompt("/reload-now");
  await other.prompt("/reload-now");
  assertIncludes(only(await pi.call(control("status"))).text, `id=${run.id} status=running`);
  await pi.prompt("/reload-now");
  await finish();

  await until(() => world.model.parents.at(-1).task.includes(RESULT));
  await assertOnce(world, pi, RESULT, "status=done", run.session);
  assert.equal(world.model.children.length, 1);
  assert.ok(!only(await other.call(control("status"))).text.includes(run.id));
  assert.deepEqual(await deliveries(other), []);
});

scene("a second Pi on the same session leaves a run and its result to the Pi that started it", async (world) => {
  const { pi, run, finish } = await withRun(world);
  const second = world.rpc({ args: ["--session", await pi.sessionFile()] });
  assertRefused(only(await second.call(control("stop", run.id))), "another Pi");
  const release = await makeBusy(world, pi);
  await finish();
  await second.prompt();
  release();
  assertIncludes(await delivered(pi), RESULT, "status=done");
  await pi.idle();
  await second.prompt();
  assert.deepEqual(await deliveries(second), []);
});

sceneOnEachPi("quitting stops the run, and the reopened session is told how to resume it", async (world) => {
  const { pi, run } = await withRun(world);
  const reopened = await reopen(world, pi);
  assert.deepEqual(childPis(world), []);
  await assertOnce(world, reopened, INTERRUPTED, run.session);
  assertDone(await reopened.delegate({ task: "carry on", resume: run.session }, "finished"), "finished");
});

inNewSession(
  "a new session is not told of the old one's run, and the old one is when it is open again",
  async (world, pi) => {
    const { run } = await withRun(world, pi);
    const sessionPath = await pi.sessionFile();
    await pi.send("new_session");
    await pi.prompt();
    assert.deepEqual(await deliveries(pi), []);
    await pi.send("switch_session", { sessionPath });
    await assertOnce(world, pi, INTERRUPTED, run.session);
  },
);

inNewSession("a run whose host is killed is reported as interrupted", async (world, pi) => {
  const { run } = await withRun(world, pi);
  const host = hostOf(world);
  kill(host.pid);
  await allEnd([host, ...childPis(world)]);
  await assertOnce(world, pi, INTERRUPTED, run.session);
});

inNewSession("a finished result survives the death of the host and Escape", async (world, pi) => {
  const { finish } = await withRun(world, pi);
  await makeBusy(world, pi);
  await finish();
  const host = hostOf(world);
  kill(host.pid);
  await allEnd([host]);
  await pressEscape(pi);
  await assertOnce(world, pi, RESULT, "status=done");
});

scene("a finished result survives the death of the parent", async (world) => {
  const { pi, finish } = await withRun(world);
  const file = await pi.sessionFile();
  await makeBusy(world, pi);
  await finish();
  pi.kill();
  await until(() => world.processes().length === 0);
  await assertOnce(world, world.rpc({ args: ["--session", file] }), RESULT, "status=done");
});

scene("a parent without a session file gets it once", async (world) => {
  const { pi, finish } = await withRun(world, world.rpc({ args: ["--no-session"] }));
  await finish();
  assertIncludes(await delivered(pi), RESULT);
  await pi.idle();
  await pi.prompt();
  await pi.prompt();
  assert.equal((await deliveries(pi)).length, 1);
});

inNewSession(
  "runs that end together share one budget",
  async (world, pi) => {
    const finish = gate();
    const calls = ["a", "b", "c"].map((task) => subagent({ task, background: true }));
    await pi.call(calls, ({ task }) => ({ text: numbered(1000, task), hold: finish.opened }));
    await until(() => world.model.children.length === 3);
    const release = await makeBusy(world, pi);
    finish.open();
    await stored(world, 3);
    release();

    const text = await until(async () => {
      const all = (await deliveries(pi)).join("");
      return ["a", "b", "c"].every((task) => all.includes(`${task} 1000 `)) && all;
    });
    assert.ok(bytes(text) <= 10_000, `${bytes(text)} bytes`);
  },
  { config: { batchBytes: 10_000 } },
);

for (const [mode, args] of [
  ["JSON", ["--mode", "json"]],
  ["print", ["-p"]],
]) {
  sceneOnEachPi(`a parent in ${mode} mode does not exit before it has had the result`, async (world) => {
    world.script({
      parent: queue(BACKGROUND, "Started.", ({ task }) => `Received: ${receipt(task.slice(task.indexOf("["))).body}`),
      child: () => ({ text: RESULT, hold: until(() => world.model.parents[1]?.closed) }),
    });
    const { code, stdout, stderr } = await world.runPi(args, { input: PROMPT });
    assert.deepEqual([code, stderr], [0, ""]);
    assertIncludes(stdout, `Received: ${RESULT}`);
    assert.equal(world.model.parents.length, 3);
    assert.deepEqual(world.processes(), []);
  });
}

sharedScene(
  "a child that starts a background run has its result before it answers",
  async (world, pi) => {
    const child = (request) => {
      if (request.users[0] === "go") return { text: RESULT, streamMs: 300 };
      return request.task === "outer" ? play(steps(BACKGROUND, "Started."), request) : `Received: ${request.task}`;
    };
    const result = await pi.delegate({ task: "outer", tools: ["subagent"] }, child);
    assertDone(result);
    assertIncludes(result.body, "Received: ", RESULT);
    assert.equal(result.usage.input, world.model.children.length * USAGE.input);
  },
  COUNTING_MESSAGES,
);

for (const [ending, reply] of [
  ["an answer", "Started."],
  ["a provider's error", { status: 400 }],
]) {
  sceneOnEachPi(`SIGTERM ends a parent that is holding for a run after ${ending}`, async (world) => {
    world.script({ parent: queue(BACKGROUND, reply), child: { hold: forever } });
    const pi = world.startJson();
    await pi.until(() => pi.messages("assistant").length === 2 && world.model.children.length === 1);
    pi.kill("SIGTERM");
    assert.deepEqual([(await pi.ended()).code, pi.stderr], [143, ""]);
    assert.equal(world.model.parents.length, 2);
    assert.deepEqual(world.processes(), []);
    assertIncludes(await delivered(world.rpc({ args: ["--continue"] })), INTERRUPTED);
  });
}

for (const [ending, reply] of [
  ["an answer", "Started."],
  ["a provider's error", { status: 400 }],
]) {
  scene(`an abort ends the wait of a child that is holding for a run after ${ending}`, async (world) => {
    world.script({ parent: queue(BACKGROUND, reply), child: { hold: forever } });
    const pi = world.rpc({ env: { PI_SUBAGENT_DEPTH: "1" } });
    await pi.start();
    await pi.until(() => pi.messages("assistant").length === 2 && world.model.children.length === 1);
    assert.deepEqual(pi.ofType("agent_settled"), []);
    await pi.abort();
    assert.equal(pi.ofType("agent_settled").length, 1);
  });
}

scene("a forked session is told once what became of the runs in its history", async (world) => {
  const { pi, run } = await withRun(world);
  await pi.send("clone");
  assertIncludes(await delivered(pi), "is a fork", INTERRUPTED, run.session);
  const reopened = await reopen(world, pi);
  await reopened.prompt();
  assert.equal((await deliveries(reopened)).length, 1);
});

scene("what a run spent is counted once when its result comes as a message", async (world) => {
  const { pi, run, finish } = await withRun(world);
  await finish();
  await delivered(pi);
  await pi.idle();
  await pi.call(control("wait", run.id));
  const reopened = await reopen(world, pi);
  await reopened.prompt();
  await assertAllCounted(world, reopened);
});

sceneOnEachPi(
  "a result that a codemode script waited for is counted, and not sent again",
  async (world) => {
    const code = `const { id } = await tools.subagent({ task: "go", background: true });
      return await tools.subagent_control({ action: "wait", id });`;
    const pi = world.rpc();
    assertIncludes(only(await pi.call(tool("codemode", { code }), RESULT)).text, RESULT);
    await pi.prompt();
    assert.deepEqual(await deliveries(pi), []);
    await assertAllCounted(world, pi);
  },
  { settings: { defaultTools: ["+codemode"] } },
);

inNewSession(
  "a background workflow is delivered and counted once",
  async (world, pi) => {
    const { id, finish } = await withWorkflow(world, pi);
    finish();
    await delivered(pi);
    await pi.idle();
    await assertAllCounted(world, pi);
    await assertOnce(world, pi, RESULT, `status=done workflow=${id}`);
  },
  COUNTING_MESSAGES,
);

inNewSession("a background workflow cannot be steered, and once stopped is not sent again", async (world, pi) => {
  // A worker would stay for the next child.
  world.config({ shareProcesses: false });
  const { id } = await withWorkflow(world, pi);
  assertIncludes(only(await pi.call(control("steer", id, "hurry"))).text, `${id}/<label or number>`);
  assert.equal(only(await pi.call(control("stop", id))).status, "aborted");
  await until(() => childPis(world).length === 0);
  await pi.prompt();
  assert.deepEqual(await deliveries(pi), []);
});

scene("quitting interrupts a background workflow, and the reopened session can resume it", async (world) => {
  const { pi, id } = await withWorkflow(world);
  const reopened = await reopen(world, pi);
  await assertOnce(world, reopened, `status=${INTERRUPTED} workflow=${id}`, "resume_from_run_id");
  const { text, children } = only(await reopened.call(tool("workflow", { resume_from_run_id: id }), "finished"));
  assertIncludes(text, "status=done", "finished");
  assert.equal(children.length, 1);
});

inNewSession("a background workflow whose host is killed is reported as interrupted", async (world, pi) => {
  const { id } = await withWorkflow(world, pi);
  kill(hostOf(world).pid);
  await assertOnce(world, pi, `status=${INTERRUPTED} workflow=${id}`, "resume_from_run_id");
});
