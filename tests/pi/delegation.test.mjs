// One delegation, and what each parameter does to it.

import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import {
  addExtension,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  bytes,
  childFiles,
  coreScene,
  echoResult,
  metadataOf,
  numbered,
  scene,
  sceneOnEachPi,
  sharedScene,
  steps,
  subagent,
  tool,
} from "../support/index.mjs";

coreScene("a child works in its own context, and the parent's model gets only the receipt", async (world) => {
  world.write("notes.txt", "the tool's output");
  const child = steps({ thinking: "private thoughts", tools: [tool("read", { path: "notes.txt" })] }, "the answer");
  const { text, session, children, pi } = await world.delegate({ task: "Read the notes", label: "notes" }, child);

  assert.equal(text, `[label=notes status=done session=${session}]\nthe answer\n[Did: read 1 file.]`);
  assert.equal(dirname(dirname(session)), join(world.agentDir, "sessions", "subagent-lite"));
  assert.deepEqual(children[0].users, ["Read the notes"]);
  assert.deepEqual(children[1].results, ["the tool's output"]);
  assert.deepEqual(world.model.parents[1].results, [text]);
  assert.doesNotMatch(pi.stdout, /private thoughts|the tool's output/);
  assert.equal(pi.code, 0);
  assert.equal(pi.stderr, "");
  assert.deepEqual(world.processes(), []);
});

sharedScene("a task reaches the model as literal text, whatever it starts with", async (world, pi) => {
  world.write(join(world.agentDir, "prompts", "review.md"), "The template's text");
  addExtension(world, "command", `pi.registerCommand("deploy", { handler() {} });`);
  const tasks = [
    "--help",
    "@notes.txt",
    "/review this",
    "/deploy",
    "!touch marker",
    `  spaces, a line end\n& % ^ " $(x) 汉字 🙂 \u2028 and invisible ends \u2063\n\u2063`,
    numbered(6000),
  ];
  const { results, children } = await pi.call(tasks.map((task) => subagent({ task })));

  for (const result of results) assertDone(result, "the answer");
  assert.deepEqual(children.map((request) => request.task).sort(), tasks.toSorted());
});

sharedScene("a task is never on a command line", async (world, pi) => {
  const seen = [];
  await pi.delegate({ task: "a secret task" }, () => {
    seen.push(...world.processes().flatMap(({ args }) => args));
    return "ok";
  });
  assertIncludes(seen.join(" "), "serve");
  assert.doesNotMatch(seen.join(" "), /secret/);
});

sharedScene("blank optional fields mean absent ones", async (_world, pi) => {
  const fields = ["label", "model", "thinking", "tools", "cwd", "timeoutMs", "resume", "agent", "background"];
  const all = (value) => Object.fromEntries(fields.map((field) => [field, value]));
  const { results, children } = await pi.call([
    subagent({ task: "go" }),
    subagent({ task: "go", ...all(null) }),
    subagent({ task: "go", ...all("") }),
    subagent({ task: "go", timeoutMs: 0 }),
  ]);

  for (const result of results)
    assert.equal(result.text, `[status=done session=${result.session}]\nthe answer\n[Did: no tool call.]`);
  for (const request of children) assert.deepEqual(request.body, children[0].body);
});

sharedScene("a label keeps to safe characters and 64 of them, so it cannot forge a status", async (_world, pi) => {
  const { results } = await pi.call([
    subagent({ task: "go", label: "a b]\nstatus=failed/v1.2_x:y" }),
    subagent({ task: "go", label: "x".repeat(100) }),
  ]);
  assert.deepEqual(
    results.map(({ label, status }) => [label, status]),
    [
      ["a-b--status-failed-v1.2_x:y", "done"],
      ["x".repeat(64), "done"],
    ],
  );
});

sceneOnEachPi("a child has the parent's model and thinking level, not the default in settings.json", async (world) => {
  const pi = world.rpc();
  await pi.send("set_model", { provider: "mock", modelId: "thinker" });
  await pi.send("set_thinking_level", { level: "high" });
  world.settings({ defaultModel: "other", defaultThinkingLevel: "low" });
  const { children } = await pi.delegate({ task: "go" });
  assert.deepEqual([children[0].model, children[0].thinking], ["thinker", "high"]);
});

sharedScene(
  "model and thinking choose the child's, and a pattern is saved as the model that it matched",
  async (world, pi) => {
    const { results, children } = await pi.call([
      subagent({ task: "exact", model: "mock/thinker", thinking: "low" }),
      subagent({ task: "pattern", model: "othe" }),
      subagent({ task: "suffix", model: "thinker:high" }),
    ]);
    assert.deepEqual(Object.fromEntries(children.map(({ task, model, thinking }) => [task, [model, thinking]])), {
      exact: ["thinker", "low"],
      pattern: ["other", undefined],
      suffix: ["thinker", "high"],
    });
    assert.equal(metadataOf(world, results[1].session).model, "mock/other");
  },
);

sharedScene("a model that Pi does not know is an error that names it", async (_world, pi) => {
  const { isError, text, children } = await pi.delegate({ task: "go", model: "nowhere/nothing" });
  assert.ok(isError);
  assertIncludes(text, "nowhere/nothing");
  assert.deepEqual(children, []);
});

sharedScene("cwd may be relative or start with ~, and brings that folder's instructions", async (world, pi) => {
  const inner = dirname(world.write("inner folder/AGENTS.md", "The inner folder's rules"));
  const elsewhere = dirname(world.write(join(world.home, "elsewhere", "file"), ""));
  const { results, children } = await pi.call(
    [undefined, "inner folder", "~/elsewhere"].map((cwd) => subagent({ task: `in ${cwd}`, cwd })),
    steps(bash("pwd"), echoResult),
  );
  assert.deepEqual(
    results.map(({ body }) => body.trim()),
    [world.project, inner, elsewhere],
  );
  for (const { task, system } of children) assert.equal(system.includes("folder's rules"), task === "in inner folder");
});

scene("a bad parameter is refused with its cause, and nothing starts", async (world) => {
  world.write("file.txt", "");
  const resume = join(world.home, "x.jsonl");
  const cases = [
    [{}, /task/],
    [{ task: " \n\t" }, /task/],
    [{ task: "x".repeat(8 * 1024 * 1024 + 1) }, /8 MiB|8388608/],
    [{ task: "go", thinking: "hard" }, /thinking/],
    [{ task: "go", cwd: "missing" }, /missing/],
    [{ task: "go", cwd: "file.txt" }, /file\.txt/],
    [{ task: "go", tools: ["read", "+grep"] }, /tools/],
    [{ task: "go", timeoutMs: -5 }, /timeoutMs/],
    [{ task: "go", resume: "relative.jsonl" }, /absolute/],
    [{ task: "go", resume, model: "mock/other" }, /model/],
    [{ task: "go", resume, thinking: "low" }, /thinking/],
    [{ task: "go", resume, tools: ["read"] }, /tools/],
    [{ task: "go", resume, cwd: "." }, /cwd/],
  ];
  const pi = world.rpc({ args: ["--no-session"] });
  await pi.send("set_auto_compaction", { enabled: false });
  const { results, children } = await pi.call(cases.map(([args]) => subagent(args)));
  await pi.quit();

  for (const [index, [, cause]] of cases.entries()) assertRefused(results[index], cause);
  assert.deepEqual(children, []);
  assert.deepEqual(childFiles(world), []);
});

scene("a child's system prompt is Pi's own and a sentence or two", async (world) => {
  const { children } = await world.delegate({ task: "go" });
  world.settings({ packages: [] });
  await world.json();
  const added = bytes(children[0].system) - bytes(world.model.parents.at(-1).system);
  assert.ok(added > 0 && added < 400, `${added} bytes were added`);
});

scene("delegating leaves the user's settings as they were", async (world) => {
  const settings = world.settings();
  const before = world.read(settings);
  assertDone(await world.delegate({ task: "go", model: "mock/thinker", thinking: "high", tools: ["read"] }));
  assert.equal(world.read(settings), before);
});
