// What the person starts without the model, and the short names that reach a child.

import assert from "node:assert/strict";
import { join } from "node:path";
import {
  addAgent,
  assertDone,
  assertIncludes,
  assertRefused,
  gate,
  only,
  queue,
  scene,
  sceneOnEachPi,
  sharedScene,
  subagent,
  textOf,
  tool,
  until,
} from "../support/index.mjs";

const shown = (pi, part) => pi.event("message_end", ({ message }) => textOf(message.content).includes(part));

sceneOnEachPi("/delegate and /workflows run add their results without a turn of the model", async (world) => {
  world.write(join(world.agentDir, "workflows", "greet.js"), 'return (await agent("greet " + args.who)).output;');
  world.script({ child: ({ task }) => `did: ${task}` });
  const pi = world.rpc();
  await pi.prompt();

  await pi.prompt("/delegate explorer find the config");
  const { message } = await shown(pi, "did: find the config");
  assertIncludes(textOf(message.content), "The user started this child: find the config");
  assert.ok(message.display && !world.model.children[0].tools.includes("write"));

  await pi.prompt('/workflows run greet {"who": "them"}');
  await shown(pi, "did: greet them");
  for (const typed of ["/subagents help", "/delegate --frok go", "/workflows run nothing"]) await pi.prompt(typed);
  assertIncludes(pi.notices.join("\n"), "Started explorer", "/delegate [FLAGS]", "no flag --frok", "nothing");
  assert.equal(world.model.parents.length, 1);
  assertIncludes(only(await pi.call(tool("subagent_models", {}))).text, "greet");
  assertIncludes(only(await pi.call(tool("workflow", { name: "greet", args: { who: "you" } }))).text, "did: greet you");
});

scene("/delegate in print mode waits for its child", async (world) => {
  const { code, stderr } = await world.runPi(["-p", "/delegate count the files"], { input: "" });
  assert.deepEqual([code, world.model.parents.length], [0, 0]);
  assertIncludes(stderr, "status=done", "the answer");
});

sharedScene(
  "/subagents background makes the waiting calls return, and their results come as messages",
  async (world, pi) => {
    const finish = gate();
    const calls = [subagent({ task: "alone" }), tool("workflow", { script: 'return (await agent("part")).output;' })];
    world.script({ parent: queue(calls), child: ({ task }) => ({ text: `did: ${task}`, hold: finish.opened }) });
    const turn = pi.prompt();
    await until(() => world.model.children.length === 2);
    await pi.prompt("/subagents background");
    await turn;
    assert.deepEqual(
      pi.results.map(({ status }) => status),
      ["running", "running"],
    );
    assertIncludes(pi.results[0].text, "The user sent");
    finish.open();
    await until(() =>
      ["did: alone", "did: part"].every((part) => world.model.parents.at(-1).users.join().includes(part)),
    );
  },
);

scene("a label or an id reaches a child, also after a restart and from a shell", async (world) => {
  const first = world.rpc();
  const { session } = await first.delegate({ task: "one", label: "impl" });
  const args = ["--session", await first.sessionFile()];
  await first.quit();

  const pi = world.rpc({ args });
  assert.equal((await pi.delegate({ task: "two", resume: "impl" }, "second")).session, session);
  assert.equal((await world.cli(["show", "impl"])).stdout, "second");
  const id = session.split(/[\\/]/).at(-2);
  assert.equal((await world.cli(["run", "three", "--resume", id])).code, 0);
  assert.deepEqual(world.model.children.at(-1).users, ["one", "two", "three"]);

  assertDone(await pi.delegate({ task: "another", label: "impl" }));
  assertRefused(await pi.delegate({ task: "four", resume: "impl" }), "2 children", id);
});

scene("the first request names the user's agents, and the declarations then stay the same", async (world) => {
  addAgent(world, "auditor", "---\ndescription: Audits\n---\nAudit.");
  const pi = world.rpc();
  await pi.prompt();
  addAgent(world, "latecomer", "---\ndescription: Late\n---\nHurry.");
  await pi.prompt();
  const [first, second] = world.model.parents.map(({ body }) => JSON.stringify(body.tools));
  assertIncludes(first, "auditor", "explorer");
  assert.equal(first, second);
});

scene("what a wrapper script prints on the host's stdout does no harm", async (world) => {
  const script = `#!/bin/sh\necho "Now using node"; echo null; printf "no line end"\nexec "${world.bin}" "$@"\n`;
  const env = { PI_SUBAGENT_HOST_BIN: world.write("wrapper", script, { mode: 0o755 }) };
  assertDone(await world.delegate({ task: "go" }, "fine", { env }), "fine");
});
