// Result cards and the widget alone, with seeded hostile input. ui-terminal.test.mjs drives the real terminal UI.
import assert from "node:assert/strict";
import { test } from "node:test";
import { askPerson } from "../../extension/ui/dialog.ts";
import { drawCall, drawDelivery, drawResult } from "../../extension/ui/draw.ts";
import { showLive } from "../../extension/ui/widget.ts";
import {
  assertSafe,
  BLINK,
  below,
  child,
  figure,
  many,
  maybe,
  pick,
  plain,
  STATUSES,
  stats,
  text,
  theme,
  widths,
  workflow,
} from "../support/drawing.mjs";

const block = (text) => ({ type: "text", text });
const receipt = () =>
  block(below(4) ? `[label=${text()} status=${pick(STATUSES)} session=/${text()}]\n${text()}` : text());

const collapsed = (result) => plain(drawResult(result, { expanded: false, isPartial: false }, theme, false));

function widget(runs) {
  let component;
  showLive({ mode: "tui", ui: { setWidget: (_key, make) => (component = make?.({}, theme)) } }, { runs });
  return component;
}

test("calls, results and deliveries fit their width and pass no control sequence on", () => {
  for (let round = 0; round < 120; round++) {
    const value = () => pick([text, text, figure, () => null, () => [text()], () => ({})])();
    const names = ["task", "agent", "model", "resume", "action", "id", "message", "script"];
    const args = below(8) ? Object.fromEntries(names.map((name) => [name, maybe(value)])) : value();
    const result = {
      content: many(pick([0, 1, 1, 1, 3, 12]), receipt),
      details: pick([{ name: value(), stats: stats() }, value()]),
    };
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
    const component = widget([...many(pick([1, 6, 7, 64]), child), ...many(below(3), workflow)]);
    for (const width of widths()) assert.ok(assertSafe(component, width).length <= 7);
  }
  assert.equal(widget([]), undefined);
});

test("a collapsed result is its status, its figures and the start of the answer", () => {
  const content = [block("[label=scan status=done session=/a b/c.jsonl]\none\n\ntwo\nthree\nfour")];
  const stats = { status: "done", elapsedMs: 65_000, toolCalls: 1, tokens: 12_340, cost: 0.042 };
  assert.deepEqual(collapsed({ content, details: { stats } }), [
    "✓ scan done · 1m05s · $0.04 · 1 tool call · 12.3k tok",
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
  const content = [block(`[status=done workflow=wf_1 agents=4 ok=1 failed=3 stopped=2]\n${body}`)];
  const lines = plain(drawResult({ content }, { expanded: true, isPartial: false }, theme, false)).filter(Boolean);
  assert.deepEqual(lines, ["✓ wf_1 done · 4 agents, 1 failed, 2 stopped", ...body.split("\n")]);
});

test("a report inside a workflow's JSON is drawn as Markdown, also when the JSON is cut short", () => {
  const json = JSON.stringify({ count: 2, report: '## Found\n\n- a "**leak**"\n- a race' }, null, 2);
  for (const body of [json, json.slice(0, -3)]) {
    const result = { content: [block(`[status=done workflow=wf_1 agents=4]\n${body}`)] };
    result.details = { name: "audit", stats: { elapsedMs: 2000, toolCalls: 0, tokens: 0, cost: 1.5 } };
    assert.deepEqual(plain(drawResult(result, { expanded: true }, theme, false)).filter(Boolean), [
      "✓ audit done · 4 agents · 2s · $1.50",
      ...["Found", '- a "leak"', "- a race", "{", '  "count": 2,'],
      ...(body === json ? ["}"] : []),
    ]);
  }
});

test("merged findings come before the JSON that holds them", () => {
  const findings = ["A leak", "A race"].map((text) => ({ text, sources: ["scan"] }));
  for (const value of [{ findings }, findings]) {
    const content = [block(`[status=done workflow=wf_1 agents=4]\n${JSON.stringify(value, null, 2)}`)];
    const lines = plain(drawResult({ content }, { expanded: false }, theme, false));
    assert.deepEqual(lines.slice(1, 3), ["- A leak", "- A race"]);
  }
});

test("a name that is cut keeps its number or its file", () => {
  const names = [
    "审查认证模块的每一个文件:9",
    "审查认证模块的每一个文件:10",
    "review:src/auth/login.ts",
    "a/the-longest-file-name.ts",
  ];
  const runs = names.map((name) => ({ name, state: "queued" }));
  assert.deepEqual(plain(widget(runs), 20).slice(1), [
    ...[" ○ 审查认证模块的…9", " ○ 审查认证模块…10"],
    ...[" ○ review…/login.ts", " ○ …st-file-name.ts"],
  ]);
});

test("the widget says what is kept, what waits for a provider, and that a stopped call is not complete", () => {
  const phases = [{ title: "Scan", queued: 0, running: 1, ok: 2, failed: 0, stopped: 3 }];
  const runs = [
    { name: "fix", state: "retrying", doing: "rate limit", waiter: "kept" },
    { name: "audit", state: "paused", phases, waiter: "background" },
  ];
  assert.deepEqual(plain(widget(runs)).slice(1), [
    " ‖ audit › Scan  paused    2/6, 3 stopped",
    " ↻ fix           retrying  kept · rate limit",
  ]);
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
