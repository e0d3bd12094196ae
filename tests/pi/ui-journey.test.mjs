// What a person does in a working day, in Pi's real terminal UI.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { assertIncludes, forever, gate, PROMPT, queue, scene, steps, tool } from "../support/index.mjs";
import { openTerminal } from "../support/tmux.mjs";

scene("a discussed change is forked to an implementer, and then reviewed", async (world) => {
  world.write("limit.txt", "retries = 2\n");
  const git = (...args) => execFileSync("git", args, { cwd: world.project, env: world.env });
  git("init", "-q");
  git("add", ".");
  git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Start");
  const implement = steps(tool("write", { path: "limit.txt", content: "retries = 0\n" }), "Retries are off.");
  const review = steps(tool("git_view", { command: "diff" }), "The change is sound.");
  world.model.script = (request) => {
    if (request.task.includes("what we discussed")) return implement(request);
    return request.task.includes("Review it") ? review(request) : "Set retries to 0.";
  };
  const terminal = await openTerminal(world);
  await terminal.submit(PROMPT);
  await terminal.shows(/Set retries to 0/);

  await terminal.submit("/delegate --fork implementer Implement what we discussed");
  await terminal.shows(
    /✓ implementer Implement what we discussed done.*\n Did: changed limit\.txt\.\s+Retries are off/,
  );
  assertIncludes(JSON.stringify(world.model.requests.at(-1).body), "Set retries to 0.");
  await terminal.submit("/delegate reviewer Review it");
  await terminal.shows(/The change is sound/);
  assertIncludes(world.model.requests.at(-1).results[0], "-retries = 2", "+retries = 0");
  assert.equal(world.model.requests.length, 5, "Neither result starts a turn");
});

scene("a run of 40 children is kept through a quit, and its stuck child is then stopped", async (world) => {
  const script = `const scan = (_, n) => () => agent("scan " + n, { label: "file-" + n });
    const results = await parallel(Array.from({ length: 40 }, scan));
    return results.filter((result) => result.ok).length + " files were scanned";`;
  const secondHalf = gate();
  function child({ task }) {
    const number = Number(task.slice("scan ".length));
    if (number === 7) return { hold: forever };
    return number < 20 ? "clean" : { text: "clean", hold: secondHalf.opened };
  }
  world.script({ parent: queue(tool("workflow", { script }), "Started it", "Read it"), child });
  const terminal = await openTerminal(world, { columns: 140 });
  await terminal.submit(PROMPT);
  await terminal.shows(/19\/40/);
  await terminal.submit("/workflows");
  await terminal.shows(/→ ● ▾ /);
  terminal.press("K");
  await terminal.shows(/kept/);
  terminal.press("Escape");
  await terminal.hides(/▾/);

  await terminal.reopen(["--continue"]);
  await terminal.shows(/kept · 19\/40/);
  secondHalf.open();
  await terminal.shows(/39\/40/);
  await terminal.submit("/workflows");
  await terminal.shows(/→ ● ▾ /);
  terminal.press("f", "Down");
  await terminal.shows(/→ +● file-7/);
  terminal.press("x", "y");
  await terminal.shows(/■ file-7/);
  terminal.press("Escape");
  await terminal.shows(/39 files were scanned/);
  await terminal.submit("What came of it?");
  await terminal.shows(/Read it/);
  assert.equal(world.model.parents.at(-1).users.filter((text) => text.includes("39 files were")).length, 1);
  assert.equal(world.model.children.length, 40);
});
