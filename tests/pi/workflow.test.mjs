// The `workflow` tool, with a real Pi as the parent and as every child.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import {
  addExtension,
  assertIncludes,
  bash,
  callWorkflow,
  control,
  cost,
  forever,
  kill,
  only,
  queue,
  ROOT,
  scene,
  sceneOnEachPi,
  sharedScene,
  steps,
  tool,
  USAGE,
  until,
} from "../support/index.mjs";

const BATCH_BYTES = 49152;
const HANDOFF_BYTES = 49152;
/** Few children at once keep the tests quick on a small machine. */
const CONFIG = { workflowConcurrency: 2 };

const inOnePi = (name, body, config = CONFIG) => scene(name, body, { config });
const inEachPi = (name, body) => sceneOnEachPi(name, body, { config: CONFIG });
const withSharedParent = (name, body, config = CONFIG) => sharedScene(name, body, { config });

const handoffOf = (request) => request.task.slice(request.task.indexOf("\n\n[handoff "));
const submit = (value) => tool("structured_output", value);
const filler = (lines) => "a line of no interest\n".repeat(lines);

withSharedParent("the guide is the skill's text, and its examples run", async (world, parent) => {
  const guide = await callWorkflow(world, { script: "" }, undefined, { parent });
  const skill = readFileSync(join(ROOT, "extension/skills/workflow/SKILL.md"), "utf8");
  assert.ok(guide.text.startsWith(skill.slice(skill.indexOf("# Writing a workflow")).trim()));
  assert.match(guide.text.split("```").at(-1), /audit.*best-of.*review/s);
  assert.doesNotMatch(JSON.stringify(world.model.parents[0].body), /Writing a workflow|SKILL\.md/);

  const modules = Array.from({ length: 10 }, (_, n) => `src/m${n}.js`);
  const child = ({ task, tools }) => {
    if (tools.includes("structured_output")) return submit({ value: modules });
    return /^Find bugs in src\/m3|only security/.test(task) ? { status: 400 } : "a finding";
  };
  const values = [];
  for (const [, script] of guide.text.matchAll(/```js\n(.*?)```/gs)) {
    values.push((await callWorkflow(world, { script, args: '{"question":"Ship it?"}' }, child, { parent })).value);
  }
  const coverage = { leaves: 10, included: 9, partial: 0, omitted: 0, failed: 1 };
  const sources = modules.filter((path) => path !== "src/m3.js").map((path) => `verify:${path.replace("/", "-")}`);
  const findings = [{ text: "a finding", sources, severity: null, duplicates: [] }];
  assert.deepEqual(values, [
    { coverage, dropped: ["src/m3.js"], skipped: [], findings },
    { dropped: ["security"], verdict: "a finding" },
  ]);
});

withSharedParent(
  "a handoff shows both ends of every input, within a budget that a small window narrows",
  async (world, parent) => {
    const script = `
    const scan = (n) => () => agent("scan " + n, { label: "scan:" + n });
    const inputs = await parallel(Array.from({ length: 16 }, (_, n) => scan(n)));
    await agent("report", { inputs, tools: [] });
    await agent("report", { inputs, tools: [], model: "small", provider: "mock" });`;
    const answer = (name) => `HEAD ${name}.\n${filler(name.endsWith("0") ? 1 : 2000)}TAIL ${name}.`;
    const child = ({ task }) => answer(task.slice(0, 7));
    const { children, record, usage } = await callWorkflow(world, { script }, child, { parent });

    const reports = record.agents.slice(16).map((agent) => agent.handoff);
    assert.deepEqual(
      reports.map((report) => report.source),
      ["static", "window"],
    );
    assert.ok(reports[0].budgetBytes === HANDOFF_BYTES && reports[1].budgetBytes < HANDOFF_BYTES);
    for (const [index, report] of reports.entries()) {
      const handoff = handoffOf(children[16 + index]);
      assert.equal(Buffer.byteLength(handoff), report.projectedBytes);
      assert.ok(report.projectedBytes <= report.budgetBytes && report.projectedBytes > report.budgetBytes * 0.9);
      assert.doesNotMatch(handoff, /file=|workflows/);
      for (let n = 0; n < 16; n++) {
        const heading = `label=scan:${n} status=${n % 10 === 0 ? "included" : "partial"} `;
        assert.match(handoff, new RegExp(`${heading}.*\nHEAD scan ${n}\\.[^]*TAIL scan ${n}\\.`));
      }
    }
    assert.ok(children.every((request) => !request.tools.some((name) => /subagent|workflow/.test(name))));
    assert.equal(usage.cost.total.toFixed(9), (18 * cost(USAGE)).toFixed(9));
  },
);

withSharedParent("a report agent that has read recovers a fact from the omitted middle", async (world, parent) => {
  const script = `return (await agent("report", { inputs: [await agent("scan")], tools: ["read"] })).output`;
  const open = ({ task }) => {
    const path = join(/file in (.*)/.exec(task)[1], /file=([^\s\]]+)/.exec(task)[1]);
    return tool("read", { path, offset: 3001, limit: 1 });
  };
  const report = steps(open, ({ results }) => results[0].split("\n")[0]);
  const scan = `${filler(3000)}The code is 7391\n${filler(3000)}`;
  const child = (request) => (request.task === "scan" ? scan : report(request));
  const { value, children } = await callWorkflow(world, { script }, child, { parent });
  assert.doesNotMatch(children[1].task, /code is/);
  assert.equal(value, "The code is 7391");
});

withSharedParent(
  "a worker that never matches its schema is capped, and the report and the parent hear of it",
  async (world, parent) => {
    const script = `
    const schema = { type: "object", properties: { bugs: { type: "integer" } }, required: ["bugs"] };
    const inputs = await parallel(["good", "wrong", "silent"].map((label) => () => agent(label, { label, schema })));
    await agent("report", { inputs });
    return inputs[0].structured;`;
    const replies = { good: submit({ bugs: 2 }), wrong: submit({ bugs: "many" }) };
    // A fourth request may be on its way when the child is stopped. Were it needed, the run would never end.
    const child = ({ users, step }) => (step < 3 ? (replies[users[0]] ?? "words") : { hold: forever });
    const { value, children, text } = await callWorkflow(world, { script }, child, { parent });
    const requests = (label) => children.filter(({ users, step }) => users[0] === label && step < 3).length;
    assert.deepEqual(value, { bugs: 2 });
    assert.deepEqual(["good", "wrong", "silent"].map(requests), [1, 3, 2]);
    assert.match(children.at(-1).task, /"bugs": 2.*label=wrong status=failed.*label=silent status=failed/s);
    assert.match(text, /\[Gaps: 2 failed\.\].*- wrong: /s);
  },
);

withSharedParent("an operator remembers its conversation, and subagent can resume it", async (world, parent) => {
  const script = `const turn = (task) => agent(task, { operator: "dev" });
    return (await Promise.all([turn("one"), turn("two")]))[1].session;`;
  const { value } = await callWorkflow(world, { script }, undefined, { parent });
  const { children } = await parent.delegate({ task: "three", resume: value });
  assert.deepEqual(children[0].users, ["one", "two", "three"]);
});

inEachPi("a workflow's shared child sends the provider what a cold one does", async (world) => {
  world.write("AGENTS.md", "Rules of the project");
  world.write("sub/AGENTS.md", "Rules of the folder");
  const starts = join(world.root, "starts");
  world.write(
    join(world.agentDir, "extensions/count.js"),
    `import { appendFileSync } from "node:fs";
    export default () => appendFileSync(${JSON.stringify(starts)}, process.pid + "\\n");`,
  );
  const script = `
    const variants = [{}, { model: "mock/thinker", effort: "high" }, { tools: ["read"] }, { schema: { type: "object" } },
      { agent_type: "explorer" }, { agent_type: "reviewer" }, { cwd: "sub" }, { tools: [] }];
    for (const index of args) await agent("task " + index, variants[index]);`;
  // Only a shared child could be marked by those before it.
  const withRepeats = [0, 0, 1, 2, 2, 3, 0, 4, 5, 6, 7, 0];
  const child = ({ tools }) => (tools.includes("structured_output") ? submit({}) : "done");
  const [parent, runs] = [world.rpc(), []];
  await parent.idle();
  for (const reuseChildren of [false, true]) {
    world.config({ reuseChildren });
    world.write(starts, "");
    const args = JSON.stringify(reuseChildren ? withRepeats : [...new Set(withRepeats)]);
    const { children } = await callWorkflow(world, { script, args }, child, { parent });
    const processes = new Set(world.read(starts).trim().split("\n")).size;
    runs.push({ processes, bodies: children.map((request) => request.body) });
  }
  const [cold, shared] = runs;
  assert.deepEqual([cold.processes, cold.bodies.length], [8, 8]);
  assert.equal(shared.processes, 1);
  assert.deepEqual(
    shared.bodies,
    withRepeats.map((index) => cold.bodies[index]),
  );
});

inOnePi("a new parent resumes the run of a killed host, and only unfinished calls run", async (world) => {
  const script = `const inputs = [await agent("one"), await agent("two")];
    return (await agent("three", { inputs })).output;`;
  world.script({ parent: queue(tool("workflow", { script })), child: queue("1", "2", { hold: forever }) });
  const parent = world.startJson();
  await parent.until(() => world.model.children.length === 3);
  kill(world.processes().find(({ args }) => args.includes("serve")).pid);
  await parent.ended();
  await until(() => world.processes().length === 0, "the sandbox and the children to end");

  const [id] = /wf_[0-9a-f]{12}/.exec(world.files(join(world.agentDir, "pi-subagent-host/workflows"))[0]);
  const otherModel = { args: ["--model", "mock/other"] };
  const { value, children, text } = await callWorkflow(world, { resume_from_run_id: id }, "3", otherModel);
  assert.deepEqual([value, children.length], ["3", 1]);
  assert.match(text, /Replayed 2 of 3 calls/);
});

inOnePi(
  "cancelling the call stops every child",
  async (world) => {
    const script = `await parallel(Array(6).fill(() => agent("work")))`;
    world.script({ parent: queue(tool("workflow", { script })), child: { hold: forever } });
    const parent = world.rpc();
    await parent.start();
    await parent.until(() => world.model.children.length === 2);
    await parent.abort();
    await parent.until(() => parent.results.length === 1);
    assert.match(parent.results[0].text, /^\[status=aborted workflow=\S+ agents=6 ok=0 failed=6 /);
    await until(() => world.processes().length === 2, "only the parent and the host to be left");
    assert.equal(world.model.children.length, 2);
  },
  { ...CONFIG, shareProcesses: false, earlyStart: false },
);

inOnePi("the completion narrows for a nearly full parent, and keeps both ends of the report", async (world) => {
  world.settings({ compaction: { enabled: false } });
  const script = `for (let n = 0; n < 3000; n++) log("line " + n);
    return { covered: 40, report: "FIRST\\n" + "some evidence\\n".repeat(8000) + "LAST" };`;
  const parent = world.rpc();
  for (const [input, bound] of [
    [100, BATCH_BYTES],
    [999_500, 2048],
  ]) {
    const reply = { tools: [tool("workflow", { script })], usage: { input, output: 10 } };
    const { text } = only(await parent.call(reply));
    assert.ok(text.length <= bound && text.length > bound * 0.8, `${text.length} of ${bound} bytes`);
    assert.match(text, /"covered": 40.*\nFIRST\n.*\nLAST\n/s);
    assert.equal(JSON.parse(world.read(/Exact result: (.*?result\.json)/.exec(text)[1])).report.length, 112_010);
  }
});

inEachPi("a review script in each dialect runs by name, with a gate that the user's guards see", async (world) => {
  addExtension(
    world,
    "guard",
    `pi.on("tool_call", (e) => (e.input.command?.includes("touch") ? { block: true, reason: "GUARDED" } : undefined));`,
  );
  world.write(
    ".claude/workflows/review.js",
    `export const meta = { name: "review", description: "Finds faults" };
    const schema = { type: "object", properties: { faults: { type: "array" } } };
    const found = await agent("scan " + args.path, { label: "scan", agentType: "Explore", model: "haiku", schema });
    const why = await agent("why", { resume: "scan" });
    return { faults: found.faults.length, why: why.trim(), lost: await agent("fails"), total: budget.total };`,
  );
  world.write(
    ".pi/workflows/checked.js",
    `const gates = ["test -f .pi/workflows/checked.js", "echo BROKEN; false", "touch made"];
    const fixes = await parallel(gates.map((gate) => () => agent("fix", { gate, tools: ["read"] })));
    return [fixes.map((fix) => fix.ok || fix.error), await workflow("review", args)];`,
  );
  const child = ({ task }) => ({ "scan src": submit({ faults: [1] }), fails: { status: 400 } })[task] ?? "because";
  const call = { name: "checked", args: '{"path":"src"}' };
  const parent = world.rpc({ args: ["--approve"] });
  const { value, children, text } = await callWorkflow(world, call, child, { parent });

  const [[passed, failed, guarded], review] = value;
  assert.deepEqual(review, { faults: 1, why: "because", lost: null, total: null });
  assert.deepEqual(children.find(({ task }) => task === "why").users, ["scan src", "why"]);
  assert.deepEqual([passed, world.exists("made")], [true, false]);
  assertIncludes(failed, "BROKEN");
  assertIncludes(guarded, "GUARDED");
  assertIncludes(text, /^\[status=done .* ok=3 failed=3 /, /\[Cost: \$0\.\d+, \d+ tokens\.\]/);
  assertIncludes((await callWorkflow(world, {}, child, { parent })).text, "- review: Finds faults");
});

withSharedParent("a script that does not parse is a tool error with its position", async (world, parent) => {
  const script = 'await agent("a");\nlet b = ;';
  const { isError, text, children } = await callWorkflow(world, { script }, undefined, { parent });
  assert.deepEqual([isError, children.length], [true, 0]);
  assert.match(text, /line 2, column 9/);
});

withSharedParent(
  "six writers in worktrees lose nothing, and leave the main checkout alone",
  async (world, parent) => {
    const git = (...args) => execFileSync("git", args, { cwd: world.project, env: world.env, encoding: "utf8" });
    world.write(join(world.home, ".gitconfig"), "[user]\nname = test\nemail = test@example.com\n");
    world.write("a.txt", "original\n");
    for (const args of [
      ["init", "-q"],
      ["add", "."],
      ["commit", "-qm", "Start"],
    ])
      git(...args);
    const commands = {
      commits: "echo committed > b.txt && git add . && git commit -qm Work",
      untracked: "echo untracked > c.txt",
      edits: "echo edited > a.txt",
      deletes: "rm a.txt",
      idle: "true",
      stopped: "echo partial > d.txt",
    };
    const script = `
    const calls = args.map((label) => agent(label, { label, isolation: "worktree" }));
    return (await Promise.all(calls.slice(0, 5))).map((result) => result.worktree.changed);`;
    const child = async ({ task, step }) => {
      if (step === 0) return tool("bash", { command: commands[task] });
      await until(() => world.model.children.some((request) => request.task === "stopped" && request.step === 1));
      return task === "stopped" ? { hold: forever } : "done";
    };
    const args = JSON.stringify(Object.keys(commands));
    const { value, record, text } = await callWorkflow(world, { script, args }, child, { parent });

    const work = Object.fromEntries(record.agents.map((agent) => [agent.label, agent.worktree]));
    assert.deepEqual(value, [["b.txt"], ["c.txt"], ["a.txt"], ["a.txt"], []]);
    assert.equal(git("show", `${work.commits.branch}:b.txt`), "committed\n");
    assert.equal(world.read(join(work.untracked.path, "c.txt")), "untracked\n");
    assert.equal(world.read(join(work.stopped.path, "d.txt")), "partial\n");
    assert.ok(text.includes(work.stopped.branch) && !world.exists(work.idle.path));
    assert.deepEqual([git("status", "--porcelain"), git("rev-list", "--count", "HEAD")], ["", "1\n"]);
  },
  { workflowConcurrency: 6 },
);

inOnePi("one child is stopped by its number and one is steered by its label, and the run goes on", async (world) => {
  const script = `const results = await Promise.all([agent("stuck"), agent("work", { label: "src/b.js" })]);
    return results.map((result) => result.ok && result.output);`;
  const reach = async ({ results }) => {
    await until(() => world.model.children.length === 2, "both children to be at work");
    const [id] = /wf_[0-9a-f]{12}/.exec(results[0]);
    return { tools: [control("steer", `${id}/src/b.js`, "Turn left"), control("stop", `${id}/1`)] };
  };
  const release = () => {
    world.write("go", "");
    return "waiting";
  };
  const replies = { stuck: { hold: forever }, work: bash("until [ -f go ]; do sleep 0.1; done") };
  const child = ({ task }) => replies[task] ?? task;
  world.script({ parent: queue(tool("workflow", { script, wait: false }), reach, release, "noted"), child });
  await world.startJson().ended();
  const result = world
    .files(join(world.agentDir, "pi-subagent-host/workflows"))
    .find((path) => path.endsWith("result.json"));
  assert.deepEqual(JSON.parse(world.read(result)), [false, "Turn left"]);
});
