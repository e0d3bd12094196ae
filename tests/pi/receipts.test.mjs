// What a receipt says about each way that a run can end, and what it costs.

import assert from "node:assert/strict";
import {
  addExtension,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  cost,
  gate,
  numbered,
  queue,
  SMALL_WINDOW,
  sceneOnEachPi,
  sharedScene,
  steps,
  subagent,
  tool,
  USAGE,
} from "../support/index.mjs";

const assertCost = (actual, expected) => assert.ok(Math.abs(actual - expected) < 1e-12, `${actual} is not ${expected}`);

function assertFailed(result, ...parts) {
  assert.equal(result.status, "failed", result.text);
  assert.ok(result.isError);
  assertIncludes(result.body, /^Error: /, ...parts);
}

sharedScene(
  "the answer is every text block of the last message, and is continued when it is cut off",
  async (_world, pi) => {
    const scripts = {
      blocks: steps(
        { text: "An earlier remark.", tools: [bash("true")] },
        { parts: [{ text: "First text." }, { thinking: "A thought." }, { text: "Second text." }] },
      ),
      empty: { thinking: "Only a thought." },
      length: { text: "It stops in the mid", finish: "length" },
    };
    const calls = Object.keys(scripts).map((task) => subagent({ task }));
    const child = (request) => (request.task in scripts ? byTask(scripts)(request) : "dle.");
    const [blocks, empty, length] = (await pi.call(calls, child)).results;

    assert.match(blocks.body, /^First text\.\s*Second text\.$/);
    assertDone(empty, "(no output)");
    assertDone(length, "It stops in the middle.");
  },
);

sharedScene("a provider's permanent error is a failure with its message", async (world, pi) => {
  const result = await pi.delegate({ task: "go" }, { status: 400, error: "the request is malformed" });
  assertFailed(result, "the request is malformed");
  assert.ok(world.exists(result.session));
});

sharedScene("a retried error and a failed tool call do not spoil a good answer", async (_world, pi) => {
  const child = queue({ status: 503, error: "overloaded" }, bash("exit 3"), "the good answer");
  assertDone(await pi.delegate({ task: "go" }, child), "the good answer");
});

sharedScene(
  "a child whose answer fills its window is not compacted",
  async (world, pi) => {
    const full = { input: SMALL_WINDOW - 1000, output: 10 };
    const child = queue({ text: numbered(20), tools: [bash("true")] }, { text: "the answer", usage: full });
    const result = await pi.delegate({ task: "go", model: "mock/small" }, child);

    assertDone(result, "the answer");
    assert.doesNotMatch(world.read(result.session), /"type":"compaction"/);
    assert.deepEqual([result.children.length, result.usage.input], [2, full.input + USAGE.input]);
  },
  { settings: { compaction: { keepRecentTokens: 1 } } },
);

sharedScene("a child that exits or is killed in the middle of a tool call fails with that cause", async (world, pi) => {
  addExtension(world, "exit", `pi.on("tool_call", (event) => { if (event.toolName === "read") process.exit(0); });`);
  const child = byTask({
    exit: { text: "Partial text", tools: [tool("read", { path: "x" })] },
    kill: bash("kill -9 $PPID"),
  });
  // One after the other, since the kill takes the whole worker.
  const exited = await pi.delegate({ task: "exit" }, child);
  const killed = await pi.delegate({ task: "kill" }, child);
  assertFailed(exited, /exit.*\b0\b/i, "Partial text");
  assertFailed(killed, /SIGKILL|signal 9/);
});

sharedScene("a child that cannot start fails with the tail of its stderr, and names no session", async (world, pi) => {
  addExtension(world, "broken", `if (isChild) throw new Error("this extension is broken");`);
  const result = await pi.delegate({ task: "go" });
  assertFailed(result, "this extension is broken");
  assert.equal(result.session, undefined);
  assert.doesNotMatch(JSON.stringify(result.details), /is broken/);
});

sharedScene("a task that an extension swallows fails, and does not wait for ever", async (world, pi) => {
  addExtension(world, "swallow", `if (isChild) pi.on("input", () => ({ action: "handled" }));`);
  const result = await pi.delegate({ task: "go" });
  assertFailed(result);
  assert.deepEqual(result.children, []);
});

sceneOnEachPi(
  "an extension that keeps a timer and writes to stdout does not hold up or spoil the answer",
  async (world) => {
    addExtension(
      world,
      "noisy",
      `if (!isChild) return;
     pi.on("agent_start", () => { fs.writeSync(1, "not JSON\\n"); setInterval(() => {}, 1000); });
     pi.on("session_shutdown", (event) => event.reason === "quit" ? new Promise(() => {}) : undefined);`,
    );
    assertDone(await world.delegate({ task: "go" }), "the answer");
    assert.deepEqual(world.processes(), []);
  },
);

sharedScene("half of a surrogate pair in the answer becomes a replacement character", async (_world, pi) => {
  const child = { parts: [{ text: "whole \ud83d" }, { text: "\ude42, half \ud83d." }] };
  assertDone(await pi.delegate({ task: "go" }, child), "whole 🙂, half \ufffd.");
});

sharedScene("the parent's totals rise by exactly what a success, a failure and a resume spent", async (world, pi) => {
  const spent = [1000, 20_000, 300_000].map((input) => ({ input, output: input / 10 }));
  const before = await pi.send("get_session_stats");
  const success = await pi.delegate({ task: "go" }, { text: "ok", usage: spent[0] });
  const failure = await pi.delegate({ task: "go" }, steps({ tools: [bash("true")], usage: spent[1] }, { status: 400 }));
  const resumed = await pi.delegate({ task: "more", resume: success.session }, { text: "ok", usage: spent[2] });

  assertFailed(failure);
  for (const [index, { usage }] of [success, failure, resumed].entries()) {
    assert.deepEqual({ input: usage.input, output: usage.output }, spent[index]);
    assertCost(usage.cost.total, cost(spent[index]));
  }
  const all = [...spent, ...world.model.parents.map(() => USAGE)];
  assertCost(
    (await pi.send("get_session_stats")).cost - before.cost,
    all.reduce((sum, usage) => sum + cost(usage), 0),
  );
});

const progressOf = (pi) => pi.ofType("tool_execution_update").map((event) => JSON.stringify(event.partialResult));

sharedScene(
  "progress shows the head of the text and the current tool's name, also when the child then goes quiet",
  async (world, pi) => {
    const child = { text: numbered(500), tools: [bash("sleep 300 # an argument")] };
    world.script({ parent: queue(subagent({ task: "go" })), child });
    await pi.start();
    await pi.until(() => /bash/.test(progressOf(pi).at(-1)) && /line 1 /.test(progressOf(pi).at(-1)));
    for (const update of progressOf(pi)) assert.doesNotMatch(update, /line 20 |an argument/);
    await pi.abort();
  },
  { config: { progressBytes: 500 } },
);

sharedScene("progress comes at most once in 100 ms", async (_world, pi) => {
  const parts = numbered(300)
    .split("\n")
    .map((text) => ({ text }));
  const started = performance.now();
  await pi.delegate({ task: "go" }, { parts, streamMs: 3000 });
  const updates = progressOf(pi).length;
  assert.ok(updates > 1 && updates <= (performance.now() - started) / 100 + 1, `${updates} updates`);
});

sharedScene(
  "under a rate limit the wait shows in progress, and each call is done",
  async (world, pi) => {
    const limited = gate();
    let places = 2;
    const child = () => (places-- > 0 ? { text: "ok", hold: limited.opened } : { status: 429, error: "rate limit" });
    world.script({ parent: queue(["a", "b", "c"].map((task) => subagent({ task }))), child });
    const run = pi.prompt();
    await pi.until(() => progressOf(pi).some((update) => /retry/i.test(update)));
    places = 1;
    limited.open();
    await run;

    assert.deepEqual(
      pi.results.map(({ status }) => status),
      ["done", "done", "done"],
    );
  },
  { settings: { retry: { baseDelayMs: 1500, maxRetries: 1 } } },
);
