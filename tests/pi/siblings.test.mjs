// The calls of one parent message: they run together, queue for slots, and share one budget.

import assert from "node:assert/strict";
import {
  addExtension,
  assertDone,
  assertIncludes,
  byTask,
  bytes,
  gate,
  numbered,
  queue,
  receipt,
  SMALL_WINDOW,
  scene,
  sceneOnEachPi,
  sharedScene,
  subagent,
  textOf,
  tool,
  until,
} from "../support/index.mjs";

const total = (results) => results.reduce((sum, { text }) => sum + bytes(text), 0);
const calls = (...tasks) => tasks.map((task) => subagent({ task }));

sharedScene("siblings run at the same time, and each gets its own answer", async (world, pi) => {
  const { results } = await pi.call(calls("a", "b", "c"), async ({ task }) => {
    await until(() => world.model.children.length === 3);
    return `answer to ${task}`;
  });
  assert.deepEqual(
    results.map(({ body }) => body),
    ["answer to a", "answer to b", "answer to c"],
  );
  assert.equal(new Set(results.map(({ session }) => session)).size, 3);
});

sharedScene(
  "calls beyond maxChildren queue, and their timeouts do not count the wait",
  async (world, pi) => {
    // Each task takes a third of its timeout, so the last would be late if the queue counted.
    const timeoutMs = 4500;
    let most = 0;
    const { results } = await pi.call(
      ["a", "b", "c", "d"].map((task) => subagent({ task, timeoutMs })),
      () => {
        most = Math.max(most, world.model.children.filter((request) => !request.closed).length);
        return { text: "ok", streamMs: timeoutMs / 3 };
      },
    );
    for (const result of results) assertDone(result, "ok");
    assert.equal(most, 1);
  },
  { config: { maxChildren: 1 } },
);

sharedScene(
  "siblings share batchBytes: short answers stay whole, and long ones split what is left",
  async (_world, pi) => {
    const answers = { long: numbered(2000), short: "brief", longer: numbered(4000), small: numbered(5) };
    const { results } = await pi.call(calls(...Object.keys(answers)), byTask(answers));
    const [long, short, longer, small] = results;

    assertDone(short, answers.short);
    assertDone(small, answers.small);
    assertIncludes(long.body, "line 1 ", "line 2000 ", "[Exact answer: ");
    assertIncludes(longer.body, "line 1 ", "line 4000 ", "[Exact answer: ");
    assert.ok(total(results) <= 12_000 && total(results) > 11_000, `${total(results)} bytes`);
    assert.ok(Math.abs(bytes(long.text) - bytes(longer.text)) < 200);
  },
  { config: { batchBytes: 12_000 } },
);

sharedScene(
  "a short answer returns at once, while a long one waits for its share",
  async (world, pi) => {
    const slow = gate();
    const child = byTask({ short: "brief", long: numbered(2000), slow: { text: "late", hold: slow.opened } });
    world.script({ parent: queue(calls("short", "long", "slow")), child });
    const run = pi.prompt();
    await pi.event("tool_execution_end");
    await until(() => world.model.children.find(({ task }) => task === "long")?.closed);
    assert.deepEqual(
      pi.ofType("tool_execution_end").map((event) => receipt(textOf(event.result.content)).body),
      ["brief"],
    );
    slow.open();
    await run;
    assert.ok(bytes(pi.results[1].text) > 7500, "It took what the others left");
  },
  { config: { batchBytes: 9000 } },
);

scene(
  "a long answer does not wait for a sibling that Pi rejected or an extension blocked",
  async (world) => {
    addExtension(world, "gate", `pi.on("tool_call", ({ input }) => ({ block: input.task === "blocked" }));`);
    const { results } = await world.call([...calls("long", "blocked"), subagent({ label: "no-task" })], numbered(2000));
    assertDone(results[0]);
    assert.ok(results[1].isError && results[2].isError);
  },
  { config: { batchBytes: 9000 } },
);

scene(
  "a long answer does not wait for siblings that run after it in a sequential batch",
  async (world) => {
    addExtension(
      world,
      "sequential",
      `pi.registerTool({ name: "ask", label: "ask", description: "Asks", executionMode: "sequential",
         parameters: { type: "object", properties: {} }, execute: async () => ({ content: [] }) });`,
    );
    const { results } = await world.call([tool("ask"), ...calls("a", "b")], numbered(2000));
    for (const result of results.slice(1)) assertDone(result);
    assert.ok(total(results) <= 9000, `${total(results)} bytes`);
  },
  { config: { batchBytes: 9000 } },
);

async function withFreeTokens(world, free) {
  world.settings({ defaultModel: "small", compaction: { enabled: false } });
  const message = { tools: calls("a", "b"), usage: { input: SMALL_WINDOW - free, output: 0 } };
  return (await world.call(message, numbered(2000))).results;
}

sceneOnEachPi("the budget narrows to half of the parent's free context", async (world) => {
  const size = total(await withFreeTokens(world, 4000));
  assert.ok(size <= (4000 * 3) / 2 && size > 5000, `${size} bytes`);
});

scene("a parent that is full still gets each status, some answer and the way to the rest", async (world) => {
  const results = await withFreeTokens(world, 10);
  assert.equal(results.length, 2);
  for (const result of results) {
    assertDone(result);
    assertIncludes(result.body, "line 1 ", "[Truncated; ", "[Exact answer: ");
    assert.ok(bytes(result.text) < 1000, result.text);
  }
});
