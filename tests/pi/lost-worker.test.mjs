// What becomes of children whose shared worker dies or freezes.

import assert from "node:assert/strict";
import {
  allEnd,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  childPis,
  forever,
  kill,
  sharedScene,
  sleepers,
  steps,
  subagent,
  until,
} from "../support/index.mjs";

const siblings = (...tasks) => tasks.map((task) => subagent({ task }));

for (const signal of ["SIGKILL", "SIGTERM", "SIGSTOP"]) {
  sharedScene(
    `after ${signal} to a worker, children go on by themselves unless a tool call was open`,
    async (world, pi) => {
      const held = new Set();
      const holdOnce = (answer) => (request) => {
        const key = request.users[0];
        return held.has(key) ? answer : held.add(key) && { text: "never said", hold: forever };
      };
      const scripts = {
        first: holdOnce("first answer"),
        later: steps(bash("echo once >> later.txt"), holdOnce("later answer")),
        busy: bash("echo once >> busy.txt; sleep 300"),
      };
      const child = (request) => (request.users.length > 1 ? "later answer" : byTask(scripts)(request));
      const called = pi.call(siblings("first", "later", "busy"), child);
      const tree = await sleepers(world, 1);
      await until(() => held.size === 2);
      kill(childPis(world)[0].pid, signal);

      const { results, children } = await called;
      assert.deepEqual(
        results.map(({ status }) => status),
        ["done", "done", "failed"],
      );
      assert.match(results[0].body, /^first answer\n+\[Note: The process that this child shared was lost/);
      assert.match(results[1].body, /^later answer\n/);
      assertIncludes(results[2].text, "during a bash call");
      assert.deepEqual([world.read("later.txt"), world.read("busy.txt")], ["once\n", "once\n"]);
      const [lost, repeated] = children.filter(({ task }) => task === "first");
      assert.deepEqual(repeated.body, lost.body);
      await allEnd(tree);
      if (signal === "SIGKILL") assertDone(await pi.delegate({ task: "go on", resume: results[2].session }, "resumed"));
    },
  );
}
