// The drawing functions alone, with seeded hostile input. ui-terminal.test.mjs drives the real terminal UI.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { initTheme } from "@earendil-works/pi-coding-agent";
import { CURSOR_MARKER, getKeybindings, visibleWidth } from "@earendil-works/pi-tui";
import { askPerson } from "../../extension/ui/dialog.ts";
import { drawCall, drawDelivery, drawResult } from "../../extension/ui/draw.ts";
import { showSubagents } from "../../extension/ui/subagents.ts";
import { showLive } from "../../extension/ui/widget.ts";
import { showWorkflows } from "../../extension/ui/workflows.ts";

initTheme("dark");
const ESC = "\x1b";
const theme = {
  fg: (_tone, text) => `${ESC}[36m${text}${ESC}[39m`,
  bg: (_tone, text) => `${ESC}[44m${text}${ESC}[49m`,
  bold: (text) => `${ESC}[1m${text}${ESC}[22m`,
};

/** No theme blinks, so this colour can only have come from the input. */
const BLINK = `${ESC}[5m`;
const COLOURS = new RegExp(`${ESC}\\[[\\d;]*m`, "g");
const PIECES = [
  ...[
    "word",
    " ",
    "x".repeat(90),
    "审查认证模块",
    "ｆｕｌｌ",
    "한국어",
    "👩‍👩‍👧",
    "🇯🇵",
    "e\u0301",
    "\n",
    "\r",
    "\r\n",
    "\t",
  ],
  ...[BLINK, `${ESC}[2J`, `${ESC}]52;c;aGk=\x07`, `${ESC}]0;open`, `${ESC}c`, CURSOR_MARKER, "\x9b2J", "\b", "\0"],
  ...["\u202e", "\u2028", "\ud83d", "&#27;[5m", "**", "\n# ", "\n```\n", "\n> > > - ", "\n|a|b|c|d|\n|-|-|-|-|\n|"],
];
const STATUSES = ["running", "running", "running", "done", "failed", "timeout", "aborted", "interrupted"];

let seed = 1;
function below(limit) {
  seed = (seed * 48_271) % 0x7fff_ffff;
  return seed % limit;
}
const pick = (items) => items[below(items.length)];
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const text = () => many(below(12), () => pick(PIECES)).join("");
const figure = () => below(10 ** below(10));
const spent = () => ({ elapsedMs: figure(), tokens: figure(), cost: figure() / 1e5 });
const maybe = (make) => (below(2) ? make() : undefined);
const widths = () => [20, 21 + below(60), 200];

const stats = () => ({
  ...spent(),
  status: pick(STATUSES),
  queued: !below(4),
  toolCalls: figure(),
  ...Object.fromEntries(["model", "thinking", "tool", "retry"].map((key) => [key, maybe(text)])),
});
const child = (id) => ({
  id,
  label: text(),
  session: text(),
  stats: stats(),
  head: text(),
  steps: many(below(9), text),
});
const session = () => ({ path: text(), modifiedMs: figure(), bytes: figure(), model: text(), title: text() });
const counts = (...keys) => Object.fromEntries(keys.map((key) => [key, below(3) * below(500)]));
const phase = () => ({ ...spent(), ...counts("queued", "running", "ok", "failed"), title: text(), tool: text() });
const workflow = (id) => ({
  id: `wf_${id}`,
  name: text(),
  status: pick(STATUSES),
  dir: text(),
  elapsedMs: figure(),
  usage: { totalTokens: figure(), cost: { total: figure() } },
  phases: many(below(9), phase),
});
const agent = () => ({
  ...spent(),
  label: text(),
  phase: text(),
  status: pick(STATUSES),
  session: text(),
  error: maybe(text),
  handoff: maybe(() => counts("included", "partial", "omitted", "failed")),
});
const block = (text) => ({ type: "text", text });
const receipt = () =>
  block(below(4) ? `[label=${text()} status=${pick(STATUSES)} session=/${text()}]\n${text()}` : text());

function assertSafe(component, width) {
  const lines = component.render(width);
  for (const line of lines) {
    const shown = `${JSON.stringify(line)} at ${width} columns`;
    assert.ok(visibleWidth(line) <= width, `too wide: ${shown}`);
    assert.ok(!line.includes(BLINK), `a colour from the input: ${shown}`);
    assert.doesNotMatch(line.replace(COLOURS, ""), /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028]/u, shown);
  }
  return lines;
}

const plain = (component, width = 80) =>
  component.render(width).map((line) => stripVTControlCharacters(line).trimEnd());
const collapsed = (result) => plain(drawResult(result, { expanded: false, isPartial: false }, theme, false));

function widget(live) {
  let component;
  showLive({ mode: "tui", ui: { setWidget: (_key, make) => (component = make?.({}, theme)) } }, live);
  return component;
}

/** Opens a screen over a host that answers from `answers`, and gives its component. */
async function open(show, answers, rows = 40) {
  const tui = { terminal: { rows }, requestRender() {} };
  const host = { request: async (request) => answers[request.method](request) };
  const component = await new Promise((mounted, failed) => {
    const custom = (make) => new Promise((done) => mounted(make(tui, theme, getKeybindings(), done)));
    show({ mode: "tui", hasUI: true, ui: { custom, notify() {} } }, host).catch(failed);
  });
  const press = async (...keys) => {
    for (const key of keys) await settle(component.handleInput(key));
  };
  return { component, press };
}

test("calls, results and deliveries fit their width and pass no control sequence on", () => {
  for (let round = 0; round < 120; round++) {
    const value = () => pick([text, text, figure, () => null, () => [text()], () => ({})])();
    const names = ["task", "agent", "model", "resume", "action", "id", "message", "script"];
    const args = below(8) ? Object.fromEntries(names.map((name) => [name, maybe(value)])) : value();
    const result = { content: many(pick([0, 1, 1, 1, 3, 12]), receipt), details: pick([{ stats: stats() }, value()]) };
    const options = { expanded: !below(2), isPartial: !below(2) };
    for (const width of widths()) {
      assertSafe(drawCall("subagent", args, theme, options.expanded), width);
      assertSafe(drawResult(result, options, theme, !below(2)), width);
      assertSafe(drawDelivery(result, options, theme), width);
    }
  }
});

test("the widget keeps to seven safe lines however much runs, and goes when nothing does", () => {
  for (let round = 0; round < 60; round++) {
    const component = widget({ children: many(pick([1, 6, 7, 64]), child), workflows: many(below(3), workflow) });
    for (const width of widths()) assert.ok(assertSafe(component, width).length <= 7);
  }
  assert.equal(widget({ children: [], workflows: [] }), undefined);
});

test("the screens stay safe and within the terminal, whatever is pressed", async () => {
  const keys = ["\r", "\r", "j", "j", "k", "g", "G", `${ESC}[C`, `${ESC}[D`, "s", "x", "y", "p", ESC];
  const refuse = () => Promise.reject(new Error(text()));
  const answers = {
    sessions: () => ({ running: many(pick([0, 2, 64]), child), sessions: many(pick([0, 30]), session) }),
    child: ({ id }) => maybe(() => child(id)),
    workflows: () => many(below(30), workflow),
    workflowDetail: ({ id }) => ({ run: workflow(id), agents: many(pick([0, 3, 1024]), agent) }),
    steer: text,
    stop: refuse,
  };
  for (let round = 0; round < 24; round++) {
    const rows = pick([20, 24, 60]);
    const { component, press } = await open(round % 2 ? showSubagents : showWorkflows, answers, rows);
    for (let step = 0; step < 10; step++) {
      // Enter on a finished session would write to the real clipboard.
      const key = pick(keys);
      if (key !== "\r" || !/enter copy/.test(plain(component).at(-2))) await press(key);
      for (const width of widths()) assert.ok(assertSafe(component, width).length < rows);
    }
    component.dispose();
  }
});

test("a key acts on the child that was selected, even after the list has moved under it", async () => {
  const running = (label) => ({ ...child(label), label, stats: { ...spent(), status: "running" } });
  let labels = ["first", "second", "third"];
  const stopped = [];
  const { component, press } = await open(showSubagents, {
    sessions: () => ({ running: labels.map(running), sessions: [] }),
    child: ({ id }) => running(id),
    stop: ({ id }) => void stopped.push(id),
  });
  await press("j", "\r");
  labels = ["second", "third"];
  await press(ESC, "x", "n", "x", "y");
  assert.deepEqual(stopped, ["second"]);
  component.dispose();
});

test("a collapsed result is its status, its figures and the start of the answer", () => {
  const content = [block("[label=scan status=done session=/a b/c.jsonl]\none\n\ntwo\nthree\nfour")];
  const stats = { status: "done", elapsedMs: 65_000, toolCalls: 1, tokens: 12_340, cost: 0.042 };
  assert.deepEqual(collapsed({ content, details: { stats } }), [
    "✓ scan done · 1m05s · 1 tool call · 12.3k tok · $0.04",
    ...["one", "two", "three", "… more"],
  ]);
});

test("results of the old packages draw, whatever their details hold", () => {
  const content = [block("[label=old one status=timeout model=p/m session=/s/x.jsonl]\r\nso far")];
  for (const details of [undefined, null, "text", { results: [{}] }, { stats: { turns: 3 } }]) {
    assert.deepEqual(collapsed({ content, details }), ["■ old one timeout", "so far"]);
  }
  assert.deepEqual(collapsed({ content: [block("No status line.")] }), ["No status line."]);
});

test("a workflow's result keeps its JSON as it is, and its lists apart", () => {
  const json = ["{", '  "glob": "**/a\\\\*_b_"', "}"];
  const body = [...json, "Failed:", "- one", "Log:", "- two"].join("\n");
  const content = [block(`[status=done workflow=wf_1 agents=4 ok=3 failed=1]\n${body}`)];
  const lines = plain(drawResult({ content }, { expanded: true, isPartial: false }, theme, false)).filter(Boolean);
  assert.deepEqual(lines, ["✓ wf_1 done · 1 of 4 failed", ...body.split("\n")]);
});

test("a name that is cut keeps its number", () => {
  const stats = { status: "running", queued: true, elapsedMs: 0, tokens: 0, cost: 0 };
  const children = [9, 10].map((n) => ({ label: `审查认证模块的每一个文件:${n}`, stats }));
  const rows = plain(widget({ children, workflows: [] }), 20).slice(1);
  assert.deepEqual(rows, [" ○ 审查认证模块的…9", " ○ 审查认证模块…10"]);
});

test("a failure among 64 collapsed results is shown, and the rest are counted", () => {
  const content = many(64, (n) => block(`[label=n${n} status=${n === 50 ? "failed" : "done"}]\nanswer ${n}`));
  const lines = collapsed({ content });
  assert.deepEqual([lines[0], lines.at(-1)], ["✗ n50  failed  answer 50", "… and 56 done"]);
});

test("an answer that Markdown cannot lay out is still shown", () => {
  const content = [block(`[status=done]\n${"> ".repeat(4000)}the end`)];
  const lines = plain(drawResult({ content }, { expanded: true, isPartial: false }, theme, false));
  assert.match(lines.slice(-2).join(" "), /the\s+end$/);
});

test("a select gives the child its own option back, even when two look alike once cleaned", async () => {
  const options = ["allow", `${BLINK}allow`, ""];
  const select = (title, shown) => {
    assert.deepEqual([title, shown], ["[gate] Pick", ["1. allow", "2. allow", "3. "]]);
    return shown[1];
  };
  const dialog = { method: "select", title: `Pi${BLINK}ck`, text: "", options, timeout: null };
  const ctx = { mode: "rpc", hasUI: true, ui: { select } };
  assert.equal(await askPerson(ctx, "gate", dialog, new AbortController().signal), options[1]);
});
