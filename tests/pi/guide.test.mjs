// Every example of docs/guide.md, taken from the page itself and run in the order of the page.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createWorld, play, ROOT, steps, textOf, tool, until } from "../support/index.mjs";

const GUIDE = readFileSync(join(ROOT, "docs/guide.md"), "utf8");
const CLAUDE_AGENT = "---\nname: security-auditor\ntools: Read, Glob\nmodel: sonnet\n---\nYou audit security.\n";
const CLAUDE_SCRIPT = `export const meta = { name: "review" };\nreturn (await agent("Shout")).toUpperCase();`;

/** A file is one example, and so is each command. */
function examples() {
  const blocks = [...GUIDE.matchAll(/^```(\w+)\n([^`]|`(?!``))*```/gm)];
  return blocks.flatMap(([block, language]) => {
    const lines = block.split("\n").slice(1, -1);
    return language.startsWith("js") ? [lines.join("\n")] : lines;
  });
}

const relay = (call) => steps(call, ({ results }) => results[0]);
const writes = (path) => steps(tool("write", { path, content: "new\n" }), "Written.");
const COSTLY = { tools: [tool("ls", {})], usage: { input: 1_000_000, output: 0 } };

/** By a part of the task. */
const CHILDREN = {
  "Where are retries": (request) => `I have ${request.tools.join(" ")}.`,
  "what we discussed": (request) => `We discussed: ${request.users[0]}`,
  "uncommitted changes": relay(tool("git_view", { command: "diff" })),
  "the last commit": "Two faults.",
  "is the worst": (request) => `Asked before: ${request.users[0]}`,
  "Fix the parser": writes("src/parser.js"),
  "Update the changelog": writes("CHANGELOG.md"),
  "numbered findings": "high: 1",
  "error ignored": tool("structured_output", { value: [{ file: "src/a.js", line: 1, fault: "Ignored." }] }),
  "Find bugs": (request) => `Bug in ${/src\S+js/.exec(request.task)}`,
  "Spend a lot": steps(COSTLY, "So far, nothing."),
  "the login code": (request) => `${/You audit security/.exec(request.system)} with ${request.tools.join(" ")}.`,
  Shout: "hello",
};

test("every example in the guide does what the guide says", async (t) => {
  const world = await createWorld(t);
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], options);
  const options = { cwd: world.project, env: world.env };
  world.write("src/a.js", "old\n");
  world.write(".claude/workflows/review.js", CLAUDE_SCRIPT);
  world.write(join(world.home, ".claude/agents/security-auditor.md"), CLAUDE_AGENT);
  for (const command of ["init -q", "add .", "commit -qm first"]) git(...command.split(" "));
  world.write("src/a.js", "uncommitted\n");
  const replyTo = ({ users }) =>
    users.toReversed().flatMap((text) => Object.keys(CHILDREN).filter((key) => text.includes(key)));
  world.model.script = (request) => play(CHILDREN[replyTo(request)[0]] ?? "ok", request);

  const left = examples();
  const pi = await world.rpc({ args: ["--approve"] });
  const results = () => pi.messages("custom").map(({ content }) => textOf(content));
  async function run(command = left.shift()) {
    const before = results().length;
    await pi.start(command);
    return until(() => results()[before], `the result of ${command}`);
  }
  async function notice() {
    const before = pi.notices.length;
    await pi.start(left.shift());
    return until(() => pi.notices[before], "a notice");
  }
  async function shell(names = {}) {
    const [, ...words] = left.shift().match(/"[^"]*"|\S+/g);
    const { code, stdout, stderr } = await world.cli(words.map((word) => names[word] ?? word.replaceAll('"', "")));
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  }

  assert.match(await run(), /status=done.*\nI have read grep find ls\./);
  await pi.prompt();
  assert.match(await run(), /status=done.*\nWe discussed: /);
  assert.match(await notice(), /Where are retries/);

  assert.match(await run(), /^\+uncommitted$/m);
  assert.match(await shell(), /Two faults/);
  assert.match(await shell(), /Asked before: Review the last commit/);

  const [parser, changelog] = [await run(), await run()].map((receipt) => / id (\w+)\]/.exec(receipt)[1]);
  assert.match(await shell({ ID: parser }), /^\+new$/m);
  await shell({ ID: parser });
  assert.equal(String(git("status", "--short")), " M src/a.js\n?? src/parser.js\n");
  await shell({ ID: parser });
  assert.equal(String(git("status", "--short")), " M src/a.js\n");
  await shell({ ID: changelog });
  await world.cli(["apply", parser]);

  assert.match(await run(), /status=done.*- src\/a.js:1: Ignored. \(high\)/s);
  world.write(join(world.agentDir, "workflows/bugs.js"), left.shift());
  const audit = await run();
  assert.match(audit, /status=done.*Bug in src\/a.js.*Bug in src\/parser.js.*"included": 2/s);
  assert.match(await shell({ RUN: /wf_\w+/.exec(audit)[0] }), /Replayed 3 of 3 calls/);

  world.config(left.shift());
  assert.match(await run("/delegate explorer Spend a lot"), /status=aborted.*maxCost/s);
  assert.match(await shell(), /^.*Spend a lot.*\n$/);

  world.config(left.shift());
  assert.match(await notice(), /security-auditor/);
  assert.match(await run(), /You audit security with read find\.\n.*no model matches sonnet/s);
  assert.match(await run(), /status=done.*\nHELLO/);
  assert.deepEqual(left, []);
});
