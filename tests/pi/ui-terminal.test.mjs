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
    // A screen that is still being drawn has parts of both views.
    await terminal.hides(/64 subagents/);
    assert.doesNotMatch(await terminal.shows(/→ ● 审查认证模块:0/), /64 subagents/);
    terminal.press("Enter");
    await terminal.shows(/Task of 审查认证模块:0[\s\S]*正在阅读/);
    terminal.resize(20, 24);
    await terminal.shows(/^─{20}\n ● 审查.*0 running[\s\S]*正在阅读/m);
  });
}

for (const pi of PIS) {
  test(`Pi ${pi.version}: a child is read, steered, stopped and resumed, and a dialog of its comes first`, async (t) => {
    const world = await createWorld(t, { pi });
    world.write("notes.txt", "old line\n");
    world.write(
      join(world.agentDir, "extensions", "gate.js"),
      `export default (pi) => pi.on("tool_call", async ({ toolName }, ctx) => {
         if (toolName !== "read") return;
         return { block: true, reason: "chose " + (await ctx.ui.select("Read the \\x1b[2Jfile?", ["允许", "拒绝"])) };
       });`,
    );
    const thought = gate();
    const edit = tool("edit", { path: "notes.txt", edits: [{ oldText: "old line", newText: "new line" }] });
    const work = steps([tool("bash", { command: "echo PRIVATE-$((6*7))" }), edit], {
      tools: [tool("read", { path: "notes.txt" })],
      hold: thought.opened,
    });
    const replies = { "只看 auth": { text: "Only **auth** now.", hold: forever }, "Sum up": "All is well." };
    world.script({ parent: queue(inBackground("scout")), child: (request) => replies[request.task] ?? work(request) });
    const terminal = await openTerminal(world, { columns: 120, rows: 60 });
    await terminal.submit(PROMPT);
    await until(() => world.model.children.length === 2);
    await terminal.submit("/subagents");
    await terminal.shows(
      /→ ● scout[\s\S]*Task of scout[\s\S]*\$ echo[\s\S]*PRIVATE-42[\s\S]*-1 old line.*\n.*\+1 new line/,
    );
    terminal.press("Enter");
    await terminal.shows(/Type to steer it/);
    await terminal.submit("只看 auth");
    await terminal.hides(/> 只看 auth/);
    thought.open();
    await terminal.shows(/\[scout\] Read the file\?/);
    terminal.press("Down", "Enter");
    await terminal.shows(/chose 拒绝[\s\S]*只看 auth[\s\S]*Only auth now\.[\s\S]*Type to steer it/);

    terminal.press("C-x");
    await terminal.shows(/Stop scout\?/);
    terminal.press("y");
    await terminal.shows(/■ scout aborted.*\n.*stopped by you[\s\S]*Type to resume it/);
    await terminal.submit("Sum up");
    await terminal.shows(/✓ scout done[\s\S]*All is well\./);
    terminal.press("Tab", "c");
    await terminal.shows(/Copied/);
    assert.match(world.read(terminal.clipboard()), /Task of scout/);
    terminal.press("Escape");
    await terminal.hides(/Subagents and workflows/);
    assert.equal(await timesTold(world, terminal, "PRIVATE-42"), 0);
    assert.doesNotMatch(JSON.stringify(world.model.parents.at(-1).body), /PRIVATE-42/);
  });
}

test("a workflow's children sit under their run, where one is restarted and stopped and the run is paused", async (t) => {
  const script = `export const meta = { name: "audit", phases: [{ title: "Scan" }, { title: "Report" }] };
    phase("Scan");
    const found = await parallel(["src/good.ts", "bad", "stuck"].map((name) => () => agent(name, { label: name })));
    phase("Report");
    return { report: (await agent("merge", { label: "merge", inputs: found })).output };`;
  const replies = { "src/good.ts": "fine", bad: { status: 400, error: "no such file" }, stuck: { hold: forever } };
  const child = ({ task }) => replies[task] ?? "## Verdict\n\nAll **sound**.";
  const parent = queue(tool("workflow", { script, args: '{"depth":2}' }));
  const { world, terminal } = await begin(t, { parent, child, columns: 140 });
  await terminal.shows(/1 workflow.*\n ● audit › Scan .* 1\/3, 1 failed/);
  await terminal.submit("/workflows");
  await terminal.shows(/→ ● ▾ audit.*\n +✓ src\/good\.ts.*\n +✗ bad .*failed.*\n +● stuck/);
  await terminal.shows(/args: \{"depth":2\}[\s\S]*● Scan +█{4}░{8} .*\n.*○ Report +░{12} +not begun/);
  terminal.press("p");
  await terminal.shows(/‖ audit paused/);
  terminal.press("p");
  await terminal.shows(/● audit running/);

  terminal.press("f", "Down", "Down");
  await terminal.hides(/good\.ts/);
  assert.doesNotMatch(await terminal.shows(/→ +● stuck/), /good\.ts/);
  await until(() => world.model.children.length === 3);
  terminal.press("r", "y");
  await until(() => world.model.children.length === 4);
  terminal.press("x", "y");
  await terminal.shows(/✓ ▾ audit.*\n +✗ bad.*\n → +■ stuck.*\n +✓ merge .*1 include/);
  terminal.press("Home");
  await terminal.shows(/1 handoff: 1 included, 2 failed[\s\S]*│ Verdict[\s\S]*│ All sound\./);
  terminal.press("w");
  await terminal.submit("again");
  terminal.press("u");
  await terminal.shows(/Saved/);
  assert.match(world.read(join(world.agentDir, "workflows", "again.js")), /phase\("Scan"\)/);
  terminal.press("Escape");
  await terminal.shows(/background result\s+✓ audit done · .*\$0\.0[\s\S]*Verdict/);
});

test("a long transcript of an old package opens at its end, and is searched to its start", async (t) => {
  const world = await createWorld(t);
  const line = (role, text) =>
    `${JSON.stringify({ type: "message", message: { role, content: [{ type: "text", text }], stopReason: "stop" } })}\n`;
  const filler = line("assistant", "routine words ".repeat(70)).repeat(5000);
  world.write(
    join(world.agentDir, "sessions", "subagent", "old", "child.jsonl"),
    `{"type":"session"}\n${line("user", "Find the heron")}${filler}${line("assistant", "The last word.")}`,
  );
  const terminal = await openTerminal(world, { columns: 60 });
  await terminal.submit("/subagents");
  await terminal.shows(/Other projects\n → ✓ Find the heron .* done/);
  terminal.press("/");
  await terminal.shows(/The last word\./);
  await terminal.submit("HERON");
  await terminal.shows(/ {2}Find the heron\n[\s\S]*Search · at 0%/);
});

test("a workflow goes to the background, and its result wakes the parent", async (t) => {
  const answer = gate();
  const parent = queue(tool("workflow", { script: 'return (await agent("look")).output' }), "Started it", "Read it");
  const { world, terminal } = await begin(t, { parent, child: { text: "the **finding**", hold: answer.opened } });
  await terminal.shows(/in the background\s+Started it\s+1 workflow.*\n.*\n─+\n/);
  answer.open();
  await terminal.shows(/background result\s+✓ \w+ done · 1 agent.*\s+the finding\s+Read it/);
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

  const collapsed =
    /subagent {2}Look\n ✓ scout done · .*\n Did: .*\n 结论\n - one\n - two\n … more · ctrl\+o to expand/;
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

  test(`Pi ${pi.version}: a background result survives Escape and /reload, as does a run, and each arrives once`, async (t) => {
    const answers = { scout: gate(), slow: gate() };
    const parent = queue([inBackground("scout"), inBackground("slow")], { text: "Still busy", hold: forever });
    const child = ({ task }) => {
      const label = task.split(" ").at(-1);
      return { text: `the finding of ${label}`, hold: answers[label].opened };
    };
    const { world, terminal } = await begin(t, { pi, parent, child });
    await terminal.shows(/Still busy[\s\S]*2 subagents/);
    answers.scout.open();
    await terminal.shows(/1 subagent/);
    terminal.press("Escape");
    await terminal.shows(/background result\s+✓ scout done.*\n Did: no tool call\.\s+the finding/);
    assert.equal(world.model.parents.length, 2, "the result must not start a turn after Escape");
    assert.match(await reload(terminal), /background result\s+✓ scout done/);
    await terminal.shows(/1 subagent.*\n ● slow/);
    answers.slow.open();
    await terminal.shows(/✓ slow done/);
    await terminal.hides(/1 subagent/);
    for (const label of ["scout", "slow"]) assert.equal(await timesTold(world, terminal, `finding of ${label}`), 1);
  });
}
