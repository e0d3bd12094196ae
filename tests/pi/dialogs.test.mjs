// Dialogs that a user's extension opens in a child.

import assert from "node:assert/strict";
import {
  addExtension,
  assertDone,
  assertIncludes,
  bash,
  echoResult,
  sceneInEachHosting,
  sharedScene,
  sharedSceneInEachHosting,
  steps,
  subagent,
  until,
} from "../support/index.mjs";

const GATED = steps(bash("echo it ran"), echoResult);

const addGate = (world, ask = `ctx.ui.confirm("Run this?", event.input.command)`) =>
  addExtension(
    world,
    "gate",
    `if (isChild) pi.on("tool_call", async (event, ctx) => {
       const answer = await ${ask};
       if (answer !== true) return { block: true, reason: "The answer was " + encodeURI(answer) };
     });`,
  );

sharedSceneInEachHosting(
  "dialogs reach the person at the parent with the child's label, one at a time",
  async (world, pi) => {
    addGate(world);
    const call = pi.call(
      ["yes", "no"].map((label) => subagent({ task: "go", label: `say-${label}` })),
      GATED,
    );
    await until(() => world.model.children.filter(({ closed }) => closed).length === 2);
    for (const index of [0, 1]) {
      const dialog = await pi.dialog(index);
      await pi.send("get_state");
      assert.equal(pi.dialogs.length, index + 1);
      assertIncludes(dialog.title, /say-(yes|no)/, "Run this?");
      assert.equal(dialog.message, "echo it ran");
      pi.answer(dialog, { confirmed: dialog.title.includes("say-yes") });
    }
    assert.deepEqual(
      (await call).results.map(({ body }) => body.trim()),
      ["it ran", "The answer was false"],
    );
  },
);

for (const [method, ask] of [
  ["select", `ctx.ui.select("Which\\x1b[2J?", ["red", "\\x1b[32mgreen"])`],
  ["input", `ctx.ui.input("Which\\x1b[2J?")`],
  ["editor", `ctx.ui.editor("Which\\x1b[2J?", "a draft")`],
]) {
  sharedScene(`the answer to ${method} goes back to the child, and no control sequence comes up`, async (world, pi) => {
    addGate(world, ask);
    const call = pi.delegate({ task: "go" }, GATED);
    const dialog = await pi.dialog();
    assert.equal(dialog.method, method);
    assert.doesNotMatch(JSON.stringify(dialog), /\\u001b/);
    pi.answer(dialog, { value: dialog.options?.[1] ?? "green" });
    // An extension compares the choice with the option as it wrote it.
    assertDone(await call, `The answer was ${method === "select" ? "%1B%5B32m" : ""}green`);
  });
}

sceneInEachHosting("with no person there, a dialog is cancelled", async (world) => {
  addGate(world);
  assertDone(await world.delegate({ task: "go" }, GATED), "The answer was false");
});

sharedSceneInEachHosting(
  "cancelling a call whose dialog is open ends it, and later dialogs still come",
  async (world, pi) => {
    addGate(world);
    const first = pi.delegate({ task: "go" }, GATED);
    await pi.dialog();
    await pi.abort();
    assert.equal((await first).status, "aborted");

    const second = pi.delegate({ task: "go" }, GATED);
    pi.answer(await pi.dialog(1), { confirmed: true });
    assertIncludes((await second).body, "it ran");
  },
);

for (const [name, before] of [
  ["a dialog", ""],
  ["a dialog and a live timer", "setInterval(() => {}, 1000);"],
]) {
  sharedScene(`a child whose extension has ${name} while it starts still answers`, async (world, pi) => {
    addExtension(
      world,
      "greeting",
      `if (isChild) pi.on("session_start", async (_event, ctx) => { ${before} await ctx.ui.confirm("Hello", "Ready?"); });`,
    );
    const result = await pi.delegate({ task: " /go \n", tools: ["read"] });
    assertDone(result, "the answer");
    assert.deepEqual(
      result.children.map(({ task, tools }) => [task, tools]),
      [[" /go \n", ["read"]]],
    );
  });
}
