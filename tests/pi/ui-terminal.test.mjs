// Pi's real terminal UI, driven in tmux.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { createWorld, forever, gate, OLD_PI, PI, PIS, PROMPT, queue, steps, tool, until } from "../support/index.mjs";
import { openTerminal } from "../support/tmux.mjs";

const inBackground = (label) => tool("subagent", { label, task: `Task of ${label}`, background: true });

/** Starts Pi and sends the prompt. */
async function begin(t, { parent, child, columns, ...options }) {
  const world = await createWorld(t, options);
  world.script({ parent, child });
  const terminal = await openTerminal(world, { columns });
  await terminal.submit(PROMPT);
  return { world, terminal };
}

/** How often the parent's model finds `text` in its conversation, after one more turn. */
async function timesTold(world, terminal, text) {
  const question = `Question ${world.model.parents.length}`;
  world.script({ parent: `Reply to ${question}` });
  await terminal.submit(question);
  await terminal.shows(new RegExp(`Reply to ${question}`));
  return world.model.parents.at(-1).users.filter((message) => message.includes(text)).length;
}

async function reload(terminal) {
  await terminal.submit("/reload");
  return terminal.shows(/Reloaded/);
}

for (const [pi, columns] of [
  [PI, 40],
  [OLD_PI, 160],
]) {
  test(`64 children with CJK names take a few aligned lines at ${columns} columns`, async (t) => {
    const calls = Array.from({ length: 64 }, (_, n) => inBackground(n % 2 ? `scan:${n}` : `审查认证模块:${n}`));
    const child = { text: "正在\x1b[2J阅读", hold: forever };
    const { terminal } = await begin(t, { pi, columns, parent: queue(calls), child, config: { maxChildren: 2 } });
    const screen = await terminal.shows(/ 64 subagents.*\n( ● .* \d+s.*\n){2}( ○ .*\n){3} … and 59 queued\n─/);
    const running = screen.slice(screen.indexOf("64 subagents")).split("\n").slice(1, 3);
    const timeEnds = running.map((row) => row.replace(/\p{Script=Han}/gu, "..").search(/(?<= \d+s)/));
    assert.equal(timeEnds[0], timeEnds[1]);

    await terminal.submit("/subagents");
    assert.doesNotMatch(await terminal.shows(/→ ● 审查认证模块:0/), /64 subagents/);
    terminal.press("Enter");
    await terminal.shows(/正在阅读/);
    terminal.resize(20, 24);
    await terminal.shows(/^─{20}\n ● 审查认证模块:0[\s\S]*正在阅读/m);
  });
}

test("/subagents watches, steers and stops a child, and copies its path", async (t) => {
  const thought = gate();
  const child = (request) =>
    request.task.includes("只看 auth")
      ? { text: "Only auth now.", hold: forever }
      : { tools: [tool("ls")], hold: thought.opened };
  const { world, terminal } = await begin(t, { parent: queue(inBackground("scout")), child });
  await until(() => world.model.children.length);
  await terminal.submit("/subagents");
  await terminal.shows(/→ ● scout/);
  terminal.press("Enter");
  await terminal.shows(/escape back/);
  terminal.press("s");
  await terminal.submit("只看 auth");
  await terminal.shows(/\S.*\n s steer/);
  thought.open();
  await terminal.shows(/› ls[\s\S]*Only auth now\./);

  terminal.press("x");
  await terminal.shows(/Stop scout\?/);
  terminal.press("y");
  await terminal.shows(/■ scout aborted.*\n\n › ls/);
  terminal.press("c");
  await terminal.shows(/Copied/);
  assert.match(world.read(terminal.clipboard()), /Task of scout/);
});

test("/workflows shows a run's phases and handoff coverage, and stops it", async (t) => {
  const script = `export const meta = { name: "audit" };
    phase("Scan");
    const found = await parallel(["good", "bad"].map((name) => () => agent(name, { label: name })));
    phase("Report");
    await agent("merge", { label: "merge", inputs: found });
    return agent("polish", { label: "polish" });`;
  const replies = { good: "fine", bad: { status: 400, error: "no such file" }, polish: { hold: forever } };
  const child = ({ task }) => replies[task] ?? "merged";
  const { world, terminal } = await begin(t, { parent: queue(tool("workflow", { script })), child });
  await until(() => world.model.children.length === 4);
  await terminal.shows(/1 workflow.*\n ● audit › Report/);
  await terminal.submit("/workflows");
  await terminal.shows(/→ ● audit .* 3\/4, 1 failed/);
  terminal.press("Enter");
  await terminal.shows(/✓ Scan .*\n +● Report .*\n +1 handoff: 1 included, 1 failed\n\n → ✓ good.*\n +✗ bad .*no such/);
  terminal.press("p");
  await terminal.shows(/→ ✗ bad.*\n +✓ merge .*1 included, 1 failed\n\n/);
  terminal.press("x", "y");
  await terminal.shows(/■ audit aborted/);
  await terminal.hides(/Stopping/);
});

test("a workflow goes to the background, and its result wakes the parent", async (t) => {
  const answer = gate();
  const parent = queue(tool("workflow", { script: 'return (await agent("look")).output' }), "Started it", "Read it");
  const { world, terminal } = await begin(t, { parent, child: { text: "the **finding**", hold: answer.opened } });
  await terminal.shows(/in the background\s+Started it\s+1 workflow.*\n.*\n─+\n/);
  answer.open();
  await terminal.shows(/background result\s+✓ wf_\w+ done · 1 agent\s+the finding\s+Read it/);
  await terminal.hides(/1 workflow/);
  assert.match(world.model.parents.at(-1).task, /the \*\*finding/);
});

test("a waited call shows its progress, then its result, also in a reloaded or reopened session", async (t) => {
  const answer = gate();
  const child = steps(tool("ls"), { text: "## 结论\n\n- one\n- two\n- three", hold: answer.opened });
  const parent = queue(tool("subagent", { label: "scout", task: "Look" }), "Read it");
  const { world, terminal } = await begin(t, { parent, child });
  await terminal.shows(/● scout running · .*1 tool call.*\n 结论\n - one\n - two\n … more/);
  answer.open();
  await terminal.shows(/Read it/);

  const collapsed = /subagent {2}Look\n ✓ scout done · .*\n 结论\n - one\n - two\n … more · ctrl\+o to expand/;
  assert.match(await reload(terminal), collapsed);
  await terminal.submit("/clone");
  assert.match(await terminal.shows(/Cloned/), collapsed);
  await terminal.reopen(["--continue"]);
  await terminal.shows(collapsed);
  terminal.press("C-o");
  await terminal.shows(/- three\n\n mock\/main.*\n .*session\.jsonl/);
  assert.equal(world.model.children.length, 2);
});

for (const pi of PIS) {
  test(`Pi ${pi.version}: a result that an old package left in a session is drawn`, async (t) => {
    const world = await createWorld(t, { pi });
    const session = SessionManager.create(world.project, world.root);
    const call = { type: "toolCall", id: "old", name: "subagent", arguments: { task: "Look" } };
    const usage = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2, cost: { total: 0 } };
    session.appendMessage({ role: "user", content: PROMPT });
    session.appendMessage({ role: "assistant", content: [call], usage, stopReason: "toolUse" });
    session.appendMessage({
      role: "toolResult",
      toolCallId: call.id,
      toolName: call.name,
      content: [{ type: "text", text: "[label=scout status=timeout model=p/m session=/s/x.jsonl]\nso far" }],
      details: { results: [{ messages: [] }] },
    });
    const terminal = await openTerminal(world, { args: ["--session", session.getSessionFile()] });
    await terminal.shows(/subagent {2}Look\n ■ scout timeout\n so far/);
  });

  test(`Pi ${pi.version}: a background result survives Escape and /reload, and arrives once`, async (t) => {
    const answer = gate();
    const parent = queue(inBackground("scout"), { text: "Still busy", hold: forever });
    const { world, terminal } = await begin(t, { pi, parent, child: { text: "the finding", hold: answer.opened } });
    await terminal.shows(/Still busy[\s\S]*1 subagent/);
    answer.open();
    await terminal.hides(/1 subagent/);
    terminal.press("Escape");
    await terminal.shows(/background result\s+✓ scout done.*\s+the finding/);
    assert.equal(world.model.parents.length, 2, "the result must not start a turn after Escape");
    assert.match(await reload(terminal), /background result\s+✓ scout done/);
    assert.equal(await timesTold(world, terminal, "the finding"), 1);
  });

  test(`Pi ${pi.version}: /reload in mid-run is reported once, as an interruption`, async (t) => {
    const parent = queue(inBackground("scout"), "Started it");
    const { world, terminal } = await begin(t, { pi, parent, child: { text: "so far", hold: forever } });
    await terminal.shows(/Started it/);
    await until(() => world.model.children.length);
    await reload(terminal);
    await terminal.shows(/■ scout interrupted/);
    await terminal.hides(/1 subagent/);
    assert.equal(await timesTold(world, terminal, "status=interrupted"), 1);
  });

  test(`Pi ${pi.version}: a child's dialog takes the place of an open screen, and gives it back`, async (t) => {
    const world = await createWorld(t, { pi });
    world.write(
      join(world.agentDir, "extensions", "gate.js"),
      `export default (pi) => pi.on("tool_call", async ({ toolName }, ctx) => {
         if (toolName !== "ls") return;
         return { block: true, reason: "chose " + (await ctx.ui.select("List the \\x1b[2Jfolder?", ["允许", "拒绝"])) };
       });`,
    );
    const thought = gate();
    const child = steps({ tools: [tool("ls")], hold: thought.opened }, ({ results }) => results[0]);
    world.script({
      parent: queue(tool("subagent", { label: "scout", task: "List", tools: ["ls"], background: true })),
      child,
    });
    const terminal = await openTerminal(world);
    await terminal.submit(PROMPT);
    await until(() => world.model.children.length);
    await terminal.submit("/subagents");
    await terminal.shows(/→ ● scout/);
    terminal.press("Enter");
    await terminal.shows(/escape back/);
    thought.open();
    await terminal.shows(/\[scout\] List the folder\?/);
    terminal.press("Down", "Enter");
    await terminal.shows(/─\n ✓ scout done[\s\S]*chose 拒绝[\s\S]*escape back/);
  });
}
