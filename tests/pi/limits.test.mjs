// What bounds a child: the total of all children, a provider's rate limit, and its own turns, cost and repeats.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import {
  addAgent,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  cost,
  echoResult,
  sharedScene,
  sharedSceneInEachHosting,
  steps,
  subagent,
  tool,
  USAGE,
} from "../support/index.mjs";

const RATE_LIMIT = { status: 429, error: "Rate limit reached", headers: { "retry-after": "1" } };

/** Does `work` until it is told to stop, and then reports. */
const tireless = (work) => (request) => (request.task.startsWith("Stop here") ? "so far" : work(request));

sharedScene(
  "children that have used up Pi's retries wait together, go on in their sessions, and repeat no call",
  async (world, pi) => {
    const refused = [];
    const work = steps((request) => bash(`echo ran >> ${request.task}`), "ok");
    const child = (request) => {
      const tries = refused.filter(({ task }) => task === request.task).length;
      if (request.step === 0 || tries >= 2) return work(request);
      refused.push({ task: request.task, at: Date.now(), body: request.body });
      return RATE_LIMIT;
    };
    const { results, children } = await pi.call([subagent({ task: "a" }), subagent({ task: "b" })], child);

    for (const result of results) assertDone(result, "ok");
    assert.deepEqual([world.read("a"), world.read("b")], ["ran\n", "ran\n"]);
    const [first, second] = refused.filter(({ task }) => task === "a");
    assert.ok(second.at - first.at >= 1000, "Pi's own retry waits too");
    assert.deepEqual(children.findLast(({ task }) => task === "a").body.messages, first.body.messages);
    const shown = pi.ofType("tool_execution_update").map((update) => update.partialResult.details.stats.retry);
    assert.ok(shown.some((text) => text?.startsWith("waiting out a rate limit")));
  },
  { settings: { retry: { maxRetries: 1, baseDelayMs: 10 } } },
);

sharedScene(
  "with Pi's retries off, a rate limit is not waited for",
  async (_world, pi) => {
    const { status, children } = await pi.delegate({ task: "a" }, RATE_LIMIT);
    assert.deepEqual([status, children.length], ["failed", 1]);
  },
  { settings: { retry: { enabled: false } } },
);

sharedScene(
  "nested children share maxTotalChildren, and one that waits for its own does not starve them",
  async (_world, pi) => {
    let [serving, most] = [0, 0];
    const inner = async () => {
      most = Math.max(most, ++serving);
      await sleep(500);
      serving--;
      return "leaf";
    };
    const outer = steps([subagent({ task: "inner" }), subagent({ task: "inner" })], echoResult);
    const calls = [subagent({ task: "outer", tools: ["subagent"] }), subagent({ task: "inner" })];
    const { results } = await pi.call(calls, byTask({ outer, inner }));
    for (const result of results) assertIncludes(result.text, "status=done", "leaf");
    assert.equal(most, 1);
  },
  { config: { maxTotalChildren: 1 } },
);

sharedSceneInEachHosting(
  "at a turn, cost or loop limit the child reports what it has, and can be resumed",
  async (world, pi) => {
    addAgent(world, "brief", "---\nmax_turns: 3\n---\nWork.");
    addAgent(world, "cheap", `---\nmaxCost: ${cost(USAGE) * 1.5}\n---\nWork.`);
    const counting = tireless((request) => bash(`echo ${request.step}`));
    const looping = tireless(() => tool("read", { path: "absent" }));

    for (const [args, child, limit, requests] of [
      [{ agent: "brief" }, counting, "maxTurns", 3 + 1],
      [{ agent: "cheap" }, counting, "maxCost", 2 + 1],
      [{}, looping, "stopLoops", 20 + 1],
    ]) {
      const { status, body, children, session } = await pi.delegate({ task: "go", ...args }, child);
      assertIncludes(body, /^so far\n\[Stopped: /, limit);
      assert.deepEqual([status, children.length], ["aborted", requests]);
      const resumed = await pi.delegate({ task: "go on", resume: session }, steps(bash("echo again"), echoResult));
      assertDone(resumed, "again\n");
    }
  },
);

sharedScene("what a child's running children spend counts against its own limit", async (world, pi) => {
  addAgent(world, "cheap", `---\nmaxCost: ${cost(USAGE) * 2.5}\ntools: bash, subagent\n---\nWork.`);
  const child = tireless(({ task, step }) =>
    task === "outer" ? subagent({ task: "inner" }) : bash(step < 2 ? `echo ${step}` : "sleep 300"),
  );
  const { status, body } = await pi.delegate({ task: "outer", agent: "cheap" }, child);
  assert.equal(status, "aborted");
  assertIncludes(body, "so far", "maxCost");
});
