// Sessions on disk, and resuming them: ours and the old packages'.

import assert from "node:assert/strict";
import { appendFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  addExtension,
  addSession,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  childFiles,
  echoResult,
  gate,
  metadataOf,
  queue,
  receipt,
  scene,
  sceneOnEachPi,
  sharedScene,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

sceneOnEachPi(
  "a new parent resumes a child with its history, label, model, thinking, tools and folder",
  async (world) => {
    const cwd = dirname(world.write("inner/file", ""));
    const settings = { label: "worker", cwd, model: "mock/thinker", thinking: "low", tools: ["bash"] };
    const first = await world.delegate({ task: "first", ...settings }, "the first answer");
    const { version, label, model, thinking, tools, cwd: savedCwd } = metadataOf(world, first.session);
    assert.deepEqual({ version, label, cwd: savedCwd, model, thinking, tools }, { version: 2, ...settings });

    const resume = first.session.replace(world.home, "~");
    const second = await world.delegate({ task: "second", resume }, steps(bash("pwd"), echoResult));
    assert.deepEqual([second.label, second.session], ["worker", first.session]);
    assert.equal(second.status, "done");
    assert.equal(second.body.trim(), cwd);
    const [request] = second.children;
    assert.deepEqual([request.model, request.thinking, request.tools], ["thinker", "low", ["bash"]]);
    assert.deepEqual(request.users, ["first", "second"]);
    assert.equal(request.system, first.children[0].system);
    assertIncludes(JSON.stringify(request.body), "the first answer");
  },
);

sharedScene(
  "a session is private, and all that a resume needs is on disk when the model gets the task",
  async (world, pi) => {
    let modes;
    const { session } = await pi.delegate({ task: "go" }, async () => {
      const files = childFiles(world);
      const look = () => Object.fromEntries(files.map((file) => [file, statSync(file).mode & 0o777]));
      await until(() => Object.values(look()).every((mode) => mode === 0o600));
      modes = look();
      return "ok";
    });
    assert.deepEqual([modes[session], modes[`${session}.subagent.json`]], [0o600, 0o600]);
    for (const folder of [dirname(session), dirname(dirname(session))])
      assert.equal(statSync(folder).mode & 0o777, 0o700);
  },
);

for (const [name, label] of [
  ["pi-subagent", undefined],
  ["feather", "code-word"],
]) {
  sharedScene(`a session saved by ${name} resumes on its own model`, async (world, pi) => {
    const resume = addSession(world, name);
    const before = world.read(resume);
    const result = await pi.delegate({ task: "Spell it", resume }, "h-e-r-o-n");
    const [request] = result.children;

    assertDone(result, "h-e-r-o-n");
    assert.deepEqual([result.label, result.session], [label, resume]);
    assert.deepEqual([request.model, request.thinking, request.tools], ["thinker", "low", ["read"]]);
    assertIncludes(JSON.stringify(request.body), "The code word is heron.");
    assert.ok(world.read(resume).startsWith(before));
  });
}

sharedScene("a stored fork shows only its own part, and still knows the file that it read", async (world, pi) => {
  const resume = addSession(world, "host-fork");
  const { stdout } = await world.cli(["show", resume, "--transcript"]);
  assertIncludes(stdout, "Read note.txt", "It is heron.");
  assert.doesNotMatch(stdout, /Find the code word/);

  world.write("note.txt", "edited since");
  const child = steps(tool("write", { path: "note.txt", content: "" }), echoResult);
  const { body, children } = await pi.delegate({ task: "Empty it", resume }, child);
  assertIncludes(body, "Nothing was written");
  assert.equal(children[0].users[0], "Find the code word.");
});

sharedScene("a resume that meets a permanent error fails, with none of the old answer", async (world, pi) => {
  const resume = addSession(world, "feather");
  const { status, text } = await pi.delegate({ task: "again", resume }, { status: 400, error: "context rejected" });
  assert.equal(status, "failed");
  assertIncludes(text, "context rejected");
  assert.doesNotMatch(text, /heron/);
});

sharedScene("a session with a torn last line resumes", async (world, pi) => {
  const resume = addSession(world, "feather");
  appendFileSync(resume, '{"type":"message","id":"torn","mess');
  const result = await pi.delegate({ task: "again", resume });
  assertDone(result);
  assertIncludes(JSON.stringify(result.children[0].body), "heron");
});

sharedScene("a resume that cannot be faithful is refused with the cause, and changes no file", async (world, pi) => {
  const edited = (changes) => (session) =>
    world.write(`${session}.subagent.json`, { ...metadataOf(world, session), ...changes });
  const cases = [
    [(session) => rmSync(session), /child\.jsonl/],
    [(session) => rmSync(`${session}.subagent.json`), /metadata|subagent\.json/],
    [(session) => world.write(`${session}.subagent.json`, '{"version": 2, "cwd'), /subagent\.json/],
    [edited({ version: 3 }), /version/],
    [edited({ tools: "read" }), /subagent\.json/],
    [edited({ cwd: join(world.root, "gone") }), /gone/],
  ];
  const calls = cases.map(([damage], index) => {
    const resume = addSession(world, "feather", join("subagent", `run-${index}`));
    damage(resume);
    return subagent({ task: "again", resume });
  });
  const files = world.files(join(world.agentDir, "sessions", "subagent"));
  const contents = () => files.map((file) => world.read(file));
  const before = contents();
  const { results, children } = await pi.call(calls);

  for (const [index, [, cause]] of cases.entries()) assertRefused(results[index], cause);
  assert.deepEqual(children, []);
  assert.deepEqual(contents(), before);
});

sharedScene(
  "a saved pattern resumes on the model that it matched then, and a full name on that very model",
  async (world, pi) => {
    const calls = ["t", "mock/think:low", "mock/other"].map((model, index) => {
      const resume = addSession(world, "feather", join("subagent", `run-${index}`));
      world.write(`${resume}.subagent.json`, { ...metadataOf(world, resume), model });
      return subagent({ task: "again", resume });
    });
    const { results } = await pi.call(calls, ({ model }) => model);
    assert.deepEqual(
      results.map(({ body }) => body),
      ["thinker", "thinker", "other"],
    );
  },
);

sharedScene("of two resumes in one message, one is refused and the session is not forked", async (world, pi) => {
  const resume = addSession(world, "feather");
  const { results, children } = await pi.call([subagent({ task: "a", resume }), subagent({ task: "b", resume })]);
  assertDone(results.find(({ isError }) => !isError));
  assertRefused(
    results.find(({ isError }) => isError),
    /running/,
  );
  assert.equal(children.length, 1);
});

sharedScene("a session that another parent is running is refused", async (world, pi) => {
  const resume = addSession(world, "feather");
  const finish = gate();
  const first = pi.delegate({ task: "a", resume }, { text: "from a", hold: finish.opened });
  await until(() => world.model.children.length === 1);
  assertRefused(await world.delegate({ task: "b", resume }), /running/);
  finish.open();
  assertDone(await first, "from a");
});

scene("a resume straight after the receipt waits for the child that is still exiting", async (world) => {
  addExtension(
    world,
    "slow",
    `if (isChild) pi.on("session_shutdown", () => new Promise((end) => setTimeout(end, 700)));`,
  );
  const again = ({ results }) => subagent({ task: "again", resume: receipt(results[0]).session });
  world.script({ parent: queue(subagent({ task: "go" }), again), child: ({ task }) => `did ${task}` });
  assertDone((await world.json()).results[1], "did again");
});
