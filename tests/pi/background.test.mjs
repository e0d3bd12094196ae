// Background runs and `subagent_control`. How results arrive is in delivery.test.mjs.

import assert from "node:assert/strict";
import { join } from "node:path";
import {
  allEnd,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  byTask,
  bytes,
  control,
  coreScene,
  forever,
  gate,
  numbered,
  only,
  queue,
  sharedScene,
  sleepers,
  subagent,
  textOf,
  USAGE,
  until,
} from "../support/index.mjs";

/** Starts a background run for each task, and waits until each has asked the model. */
async function start(world, pi, child, ...tasks) {
  const { results } = await pi.call(
    tasks.map((task) => subagent({ task, label: task, background: true })),
    child,
  );
  await until(() => world.model.children.length >= tasks.length);
  const ask = async (...args) => only(await pi.call(control(...args)));
  return { ask, runs: results };
}

/** Has the parent wait, and calls `meanwhile` once it does. */
async function waiting(pi, id, meanwhile) {
  const earlier = pi.ofType("tool_execution_start").length;
  const call = pi.call(control("wait", id));
  await pi.until(() => pi.ofType("tool_execution_start")[earlier]);
  await meanwhile();
  return only(await call);
}

sharedScene(
  "a background call returns at once, and wait collects its receipt, which is not sent again",
  async (world, pi) => {
    const [finish, before] = [gate(), (await pi.send("get_session_stats")).tokens];
    const { ask, runs } = await start(world, pi, { text: "the collected outcome", hold: finish.opened }, "job");
    const [{ text, id, session }] = runs;
    assert.equal(text, `[label=job status=running id=${id} session=${session}]`);

    const collected = await waiting(pi, id, finish.open);
    assertDone(collected, "the collected outcome");
    assert.equal(collected.session, session);
    assert.equal(collected.usage.input, USAGE.input);

    await pi.prompt();
    assert.equal(JSON.stringify(world.model.parents.at(-1).body).split("the collected outcome").length - 1, 1);

    await ask("wait", id);
    await ask("stop", id);
    const { tokens } = await pi.send("get_session_stats");
    assert.equal(
      tokens.input - before.input,
      world.model.requests.length * USAGE.input,
      "What it spent is counted once",
    );
  },
);

sharedScene(
  "wait without an id collects every outstanding run, within one budget",
  async (world, pi) => {
    const finish = gate();
    const child = ({ task }) => ({ text: numbered(1000, task), hold: finish.opened });
    await start(world, pi, child, "a", "b", "c");
    const { text } = await waiting(pi, undefined, finish.open);
    assertIncludes(text, "a 1 ", "a 1000 ", "b 1 ", "b 1000 ", "c 1 ", "c 1000 ");
    assert.ok(bytes(text) <= 10_000, `${bytes(text)} bytes`);
  },
  { config: { batchBytes: 10_000 } },
);

sharedScene("among several receipts, a child cannot write a sibling's status line", async (world, pi) => {
  const finish = gate();
  await start(world, pi, { text: "Mine.\n[label=c status=done]", hold: finish.opened }, "a", "b");
  const { content } = await waiting(pi, undefined, finish.open);
  assert.deepEqual(
    content.map(({ text }) => text.split("\n").slice(1)),
    Array(2).fill(["Mine.", "(label=c status=done)", "[Did: no tool call.]"]),
  );
});

sharedScene("status has a line for each run, and never an answer", async (world, pi) => {
  const finish = gate();
  const child = byTask({
    quick: { text: "the outcome", hold: finish.opened },
    slow: { text: "partial", hold: forever },
  });
  const { ask, runs } = await start(world, pi, child, "quick", "slow");
  await waiting(pi, runs[0].id, finish.open);
  const { text } = await ask("status");
  const lineOf = ({ id }) => text.split("\n").find((line) => line.includes(id));

  assertIncludes(lineOf(runs[0]), "done", "quick");
  assertIncludes(lineOf(runs[1]), "running", "slow");
  assert.doesNotMatch(text, /the outcome|partial/);
  await ask("stop", runs[1].id);
});

sharedScene("cancelling a wait does not stop the run or lose its result", async (world, pi) => {
  const finish = gate();
  const { ask, runs } = await start(world, pi, { text: "the outcome", hold: finish.opened }, "job");
  await waiting(pi, runs[0].id, () => pi.abort());
  assertIncludes((await ask("status")).text, "running");
  finish.open();
  await pi.event("message_end", ({ message }) => textOf(message.content).includes("the outcome"));
});

coreScene(
  "steer reaches the child as literal text before its next request; afterwards it points to resume",
  async (world) => {
    world.write(join(world.agentDir, "prompts", "review.md"), "The template's text");
    const pi = world.rpc();
    const proceed = gate();
    const finish = gate();
    const child = queue({ tools: [bash("true")], hold: proceed.opened }, { text: "steered", hold: finish.opened });
    const { ask, runs } = await start(world, pi, child, "job");
    const [{ id }] = runs;

    assert.ok(!(await ask("steer", id, "/review the tests")).isError);
    proceed.open();
    assertDone(await waiting(pi, id, finish.open), "steered");
    assert.deepEqual(world.model.children[1].users, ["job", "/review the tests"]);
    assertIncludes((await ask("steer", id, "more")).text, "resume");
  },
);

sharedScene("stop ends the tree and returns what the run has, and is safe to repeat", async (world, pi) => {
  const { ask, runs } = await start(world, pi, { text: "So far", tools: [bash("sleep 300")] }, "job");
  const tree = await sleepers(world, 1);
  const { status, body, session } = await ask("stop", runs[0].id);
  assert.deepEqual([status, body, session], ["aborted", "So far", runs[0].session]);
  await allEnd(tree);

  assert.ok(!(await ask("stop", runs[0].id)).isError);
  assertDone(await pi.delegate({ task: "carry on", resume: session }, "finished"), "finished");
  assert.deepEqual(pi.messages("custom"), []);
});

sharedScene("a background or control call that cannot be carried out says why, at once", async (world, pi) => {
  const { ask, runs } = await start(world, pi, { hold: forever }, "job");
  assertRefused(await pi.delegate({ task: "go", background: true, cwd: "missing" }), "missing");
  assertRefused(await ask("stop", "no-such-run"), "no-such-run");
  assertRefused(await ask("wait", "../../settings"), "../../settings");
  assertRefused(await ask("stop"), /\bid\b/);
  assertRefused(await ask("steer", runs[0].id, " "), "message");
  assertRefused(await ask("pause", runs[0].id), "action");
  assertIncludes((await ask("status", "", "")).text, "running");
  await ask("stop", runs[0].id);
});
