// The jobs that take one command: the shipped workflows, a resume, and the command line in CI.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import {
  addAgent,
  assertIncludes,
  bash,
  callWorkflow,
  forever,
  scene,
  textOf,
  tool,
  until,
} from "../support/index.mjs";
import { openTerminal } from "../support/tmux.mjs";

function commit(world, files) {
  for (const [name, text] of Object.entries(files)) world.write(name, text);
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@a.invalid", ...args], {
      cwd: world.project,
      env: world.env,
    });
  git("init", "-q");
  git("add", "-A");
  git("commit", "-qm", "Start");
}

const submit = (value) => tool("structured_output", { value });
const fault = (line, fault) => ({ file: "src/a.js", line, fault });

scene("review and audit each give one list, with what was refuted or not read", async (world) => {
  commit(world, { "src/a.js": "a", "src/b.js": "b", "src/logo.png": "p", ".gitignore": "*.log" });
  assertIncludes((await world.cli(["workflow", "review"])).stdout, "There is no change to review.");
  assertIncludes((await world.cli(["workflow", "review", "nowhere"])).stdout, "Nor is it a revision");
  world.write("src/debug.log", "ignored");
  const child = ({ task, step }) => {
    if (task.startsWith("Below are numbered")) return "high: 1";
    if (task.includes("try to refute"))
      return submit([{ number: 1, holds: task.includes("real"), reason: "I looked." }]);
    if (task.startsWith("Review")) return submit([fault(1, "real"), fault(2, "imagined")]);
    return step === 0 ? tool("read", { path: "src/a.js" }) : submit([fault(3, "slow")]);
  };
  world.script({ child });
  const parent = world.rpc();
  const inPi = async (name, args) => (await callWorkflow(world, { name, args }, undefined, { parent })).text;
  assertIncludes(
    await inPi("review", "HEAD"),
    "Findings: 1. Refuted by a second agent: 1. Files changed: 4.\n- src/a.js:1: real (high)",
  );
  assertIncludes(
    await inPi("audit", "src Is it slow?"),
    "Source files: 2.",
    "Not read (1): src/b.js\n- src/a.js:3: slow (high)",
  );

  // A model that takes two findings for one hides neither, and reading some other file counts for nothing.
  const careless = ({ task, step }) => {
    if (task.startsWith("Below are numbered")) return "same: 1 2";
    if (task.includes("try to refute")) {
      const claims = [...task.matchAll(/^(\d)\. (.*)/gm)];
      return submit(claims.map(([, at, claim]) => ({ number: +at, holds: claim.includes("real"), reason: "Seen." })));
    }
    const reads = ["./src/../src/b.js", ".gitignore"].map((path) => tool("read", { path }));
    return step === 0 ? reads : submit([fault(1, "real"), fault(2, "imagined at length")]);
  };
  world.script({ child: careless });
  world.write("src old/c.js", "c");
  assertIncludes((await world.cli(["workflow", "audit", "src old", "Why?"])).stdout, "Not read (1): src old/c.js");
  assert.ok(world.model.children.some(({ task }) => task.startsWith("Why?\n")));
  assertIncludes(
    await inPi("audit", "src"),
    "Not read (1): src/a.js\n- src/a.js:2: imagined at length\n  - Also: src/a.js:1: real",
  );
  assert.match(await inPi("review", "HEAD"), /changed: 4\.\n- src\/a.js:1: real\n\[/);
});

scene("a person starts three attempts, and one key takes the winner and drops the rest", async (world) => {
  commit(world, { "a.txt": "old\n" });
  let count = 0;
  const attempt = ({ step }) => (step === 0 ? bash(`echo ${++count === 1 ? "bad" : "good"} > a.txt`) : "Done.");
  const judge = ({ declared }) =>
    tool("structured_output", {
      winner: declared.structured_output.schema.properties.winner.enum[1],
      reason: "Neater.",
    });
  world.script({
    parent: "Noted.",
    child: (request) => (request.task.startsWith("Which attempt") ? judge(request) : attempt(request)),
  });
  const terminal = await openTerminal(world, { columns: 120, rows: 40 });
  await terminal.submit('/delegate --best-of 3 --gate "grep good a.txt" Make it good');
  const [, number] = /The best is attempt-(\d)\. Neater/.exec(await terminal.shows(/The best is/));
  assert.equal(world.read("a.txt"), "old\n");
  await terminal.submit("/workflows");
  await terminal.shows(/gate passed, \+1 -1, not applied/);
  terminal.press(...Array(Number(number)).fill("Down"));
  await terminal.shows(/t take/);
  terminal.press("t", "y");
  await terminal.shows(/-1, applied[\s\S]*discarded|discarded[\s\S]*-1, applied/);
  await terminal.shows(/Discarded the worktree/);
  assert.equal(world.read("a.txt"), "good\n");
  terminal.press("Escape");
  await terminal.hides(/esc close/);
  await terminal.submit("PARENT What now?");
  const { users } = await until(() => world.model.parents[0], "the parent's request");
  assertIncludes(users.join("\n"), `The user applied the work of attempt-${number}`, "The user discarded the work of");
});

scene("a person resumes a run on another model, expands a template, and hears what quitting ends", async (world) => {
  world.write(join(world.agentDir, "prompts/check.md"), "Check $1 closely.");
  world.write("two.js", 'return (await Promise.all([agent("one"), agent("two")])).map((it) => it.ok);');
  const child = ({ task, model }) =>
    task.startsWith("Check")
      ? { hold: forever }
      : task === "two" && model === "main"
        ? { status: 400, error: "No." }
        : "ok";
  world.script({ child });
  const pi = world.rpc();
  const results = () => pi.messages("custom").map(({ content }) => textOf(content));
  await pi.start("/workflows run two.js");
  await until(() => results()[0], "the first run");
  await pi.start("/workflows resume --model mock/other");
  assertIncludes(await until(() => results()[1], "the resume"), "Replayed 1 of 2", "ok=2");
  assertIncludes(pi.notices.join("\n"), "1 kept, 1 to run.");
  await pi.start("/delegate --label slow --model mock/other /check login.py");
  const { task, model } = await until(() => world.model.children[3], "the child");
  assert.deepEqual([task, model], ["Check login.py closely.", "other"]);
  await pi.quit();
  assertIncludes(pi.notices.join("\n"), "Ended with Pi: slow.");
  const next = world.rpc();
  assertIncludes(
    await until(() => next.notices[0], "a notice"),
    'A result waits in this project: "slow" (pi --session ',
  );
});

scene("the command line takes piped text, a schema and a label that it has used before", async (world) => {
  world.script({
    child: (request) => (request.tools.includes("structured_output") ? submit([request.task]) : request.users[0]),
  });
  const piped = await world.cli(["run", "Review", "--schema", '{"type":"array"}', "--json", "--label", "ci"], {
    input: "+a",
  });
  assert.deepEqual(JSON.parse(piped.stdout).structured, ["Review\n\n+a"]);
  const idle = await world.cli(["run", "Second", "--label", "ci"], { input: undefined });
  assertIncludes(idle.stderr, "so it was not read");
  assertIncludes((await world.cli(["run", "More", "--resume", "ci"])).stdout, "]\nSecond");
  assertIncludes((await world.cli(["list", "--since", "1h", "--limit", "1"])).stdout, "for 2, of which 1 are shown.");
});

scene("a resume without the trust that its run had pays for nothing, and names the flag", async (world) => {
  addAgent(world, "x", "Work.");
  world.write(".pi/agents/x.md", "---\nmodel: mock/other\n---\nWork here.");
  world.write(
    "s.js",
    'await agent("one", { agent_type: "x" }); return [(await agent("two", { agent_type: "x" })).ok];',
  );
  world.script({ child: ({ task }) => (task === "two" ? { status: 400, error: "No." } : "ok") });
  const first = await world.cli(["workflow", "s.js", "--approve", "--fail-on-gaps"]);
  const again = await world.cli(["workflow", "--resume", /wf_\w+/.exec(first.stdout)[0]]);
  assert.deepEqual([first.code, again.code, world.model.children.length], [1, 1, 2]);
  assertIncludes(again.stdout, "x.md was skipped", "--approve");
});
