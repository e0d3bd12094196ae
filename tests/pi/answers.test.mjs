// The child's report arrives, whatever its extensions and its provider do around it.

import assert from "node:assert/strict";
import { APIS, addExtension, assertDone, bash, numbered, scene, sharedScene, speak, steps } from "../support/index.mjs";

const isSummary = (request) => request.tools.length === 0;
const LONG_CALL = { text: numbered(50), tools: [bash("seq 2000")] };

sharedScene(
  "an extension's follow-up or compaction loses no report, and a finished child pays for no summary",
  async (world, pi) => {
    addExtension(
      world,
      "meddler",
      `let task, turns = 0, hasActed = false;
       const once = (wanted, act) => (_event, ctx) => {
         if (task !== wanted || hasActed || (wanted === "compact midway" && ++turns < 2)) return;
         hasActed = true;
         act(ctx);
       };
       const compact = (ctx) => ctx.compact({ onComplete: () => pi.sendUserMessage("carry on") });
       pi.on("before_agent_start", ({ prompt }) => void (task ??= prompt));
       pi.on("agent_end", once("follow up", () => pi.sendUserMessage("carry on", { deliverAs: "followUp" })));
       pi.on("agent_settled", once("start again", () => pi.sendUserMessage("carry on")));
       pi.on("turn_end", once("compact midway", compact));
       pi.on("agent_settled", once("compact after", compact));`,
    );
    const meddled = (work) => (request) =>
      isSummary(request) ? "a summary" : request.task === "carry on" ? "Last." : work(request);

    for (const task of ["follow up", "start again", "compact after"]) {
      assertDone(await pi.delegate({ task }, meddled(steps(LONG_CALL, LONG_CALL, "First."))), "First.\n\nLast.");
    }
    assertDone(await pi.delegate({ task: "compact midway" }, meddled(steps(LONG_CALL))), "Last.");

    const full = { text: "The report.", usage: { input: 999_000, output: 10 } };
    const finished = await pi.delegate({ task: "fill up" }, meddled(steps(LONG_CALL, LONG_CALL, full)));
    assertDone(finished, "The report.");
    assert.equal(finished.children.filter(isSummary).length, 0);

    const resumed = await pi.delegate({ task: "carry on", resume: finished.session }, meddled());
    assertDone(resumed, "Last.");
    assert.ok(resumed.children.some(isSummary), "a child that goes on is still compacted");
  },
  { settings: { compaction: { keepRecentTokens: 100 } } },
);

scene("commentary is not the answer, an unfinished reply is not done, and no line passes for ours", async (world) => {
  speak(world, APIS.codex);
  const pi = world.rpc();
  const commentary = { text: "I will look now.", phase: "commentary" };
  const parts = [commentary, { text: "Fine.\n[Left running: 1 node]", phase: "final_answer" }];
  assertDone(await pi.delegate({ task: "a" }, { parts }), "Fine.\n(Left running: 1 node)");

  const unfinished = await pi.delegate({ task: "b" }, { text: "Next I will test it.", endTurn: false });
  assert.equal(unfinished.status, "failed");
  assert.match(unfinished.body, /marked .* as unfinished.*\nNext I will test it\./);
});
