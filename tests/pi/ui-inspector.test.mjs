// The inspector over a host that is played here. ui-terminal.test.mjs has the real one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { getKeybindings } from "@earendil-works/pi-tui";
import { openInspector } from "../../extension/ui/inspector.ts";
import {
  assertSafe,
  below,
  child,
  ESC,
  figure,
  inputs,
  many,
  maybe,
  pick,
  plain,
  text,
  theme,
  widths,
  workflow,
} from "../support/drawing.mjs";

const KEYS = { enter: "\r", up: `${ESC}[A`, down: `${ESC}[B`, right: `${ESC}[C`, left: `${ESC}[D` };
const { enter, up, down } = KEYS;
const [pageUp, pageDown, home, end, search] = [`${ESC}[5~`, `${ESC}[6~`, `${ESC}[H`, `${ESC}[F`, "\x06"];
const POLL_MS = 60_000;

/** Serves `said` as a conversation, eight messages to a page. */
function conversation(said) {
  const at = (offset) => ({ offset, part: 0 });
  const message = (index) => ({ position: at(index), next: at(index + 1), share: index / said.length, ...said[index] });
  const side = ({ position: { offset }, direction }) =>
    direction === "later" ? [...said.keys()].slice(offset) : [...said.keys()].slice(0, offset).reverse();
  return {
    page(query) {
      const indexes = side(query)
        .slice(0, 8)
        .sort((a, b) => a - b);
      return { messages: indexes.map(message), hasMore: side(query).length > 8, draft: "" };
    },
    search(query) {
      const index = side(query).find((index) => said[index].text.includes(query.words));
      return index === undefined ? null : [at(index), at(index + 1)];
    },
  };
}

const assistant = (text, calls = []) => ({ text, role: { type: "assistant", thinking: "", calls } });
const result = (text, callId) => ({ text, role: { type: "toolResult", callId, tool: "bash" } });
const calm = (id) => ({ key: id, id, name: id, path: id, state: "running", actions: ["steer", "stop"], children: [] });
const only = (run) => () => ({ here: [run], elsewhere: [] });

/** `press` also lets a poll happen, and gives the screen. */
async function open(t, answers, { rows = 30, columns = 80, act } = {}) {
  t.mock.timers.reset();
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const tui = { terminal: { rows }, requestRender() {} };
  const link = { inspect: async (query) => answers[query.type](query), act };
  const screen = await new Promise((mounted) => {
    const custom = (make) => new Promise(() => mounted(make(tui, theme, getKeybindings(), () => {})));
    openInspector({ mode: "tui", hasUI: true, ui: { custom, notify() {} } }, link, "subagents");
  });
  screen.focused = true;
  async function press(...keys) {
    for (const key of keys.length ? keys : [undefined]) {
      if (key) screen.handleInput(key);
      for (const _frame of [1, 2]) {
        screen.render(columns);
        t.mock.timers.tick(POLL_MS);
        await settle();
      }
    }
    return plain(screen, columns).join("\n");
  }
  return { screen, press };
}

test("the inspector fills the terminal with safe lines, whatever is shown and pressed", async (t) => {
  const keys = [...Object.values(KEYS), enter, enter, pageUp, home, search, "\x0f", "\t", ESC, ..."jjGxywfda/"];
  const tools = ["bash", "read", "edit", "write", "grep", "find", "ls", "subagent", "constructor"];
  const args = () =>
    Object.fromEntries(["command", "path", "content", "pattern", "task", text()].map((key) => [key, text()]));
  const call = (id) => ({
    id: `${id}`,
    name: pick([...tools, text()]),
    arguments: pick([args, args, text, () => null])(),
  });
  const roles = [
    () => ({ type: "user" }),
    () => ({ type: "note", title: text() }),
    () => ({ type: "assistant", thinking: text(), calls: many(below(3), call), stopReason: "error", error: text() }),
    () => ({ type: "toolResult", callId: "0", tool: text(), images: below(2), details: { diff: text() } }),
  ];
  const act = async () => (below(2) ? text() : Promise.reject(new Error(text())));
  for (let round = 0; round < 10; round++) {
    const overview = { here: many(pick([0, 2, 64]), child), elsewhere: many(below(3), workflow) };
    const runPage = { description: text(), startedMs: figure(), args: text(), handoffs: below(2), inputs: inputs() };
    const answers = {
      ...conversation(many(12, () => ({ text: text(), role: pick(roles)(), isCut: !below(9) }))),
      overview: () => overview,
      runPage: () => ({ ...runPage, logs: many(2, text), report: maybe(text) }),
    };
    const rows = pick([10, 24, 60]);
    const { screen, press } = await open(t, answers, { rows, act });
    for (let step = 0; step < 10; step++) {
      await press(pick(keys));
      for (const width of widths()) assert.equal(assertSafe(screen, width, { hasCursor: true }).length, rows);
    }
  }
});

test("a key acts on the run that was selected, and typing never reaches one that took its place", async (t) => {
  let names = ["first", "second", "third"];
  const acted = [];
  const answers = { ...conversation([]), overview: () => ({ here: names.map(calm), elsewhere: [] }) };
  const { press } = await open(t, answers, { act: async (id, { type }) => void acted.push(`${type} ${id}`) });
  await press("j");
  names = ["second", "third"];
  await press("x", "n", "x", "y", enter, "a", enter);
  names = ["third"];
  assert.match(await press("x", "y", enter), /second ended/);
  assert.deepEqual(acted, ["stop second", "steer second"]);
});

test("a message that is refused stays in its line", async (t) => {
  const act = () => Promise.reject(new Error("It has ended."));
  const { press } = await open(t, { ...conversation([]), overview: only(calm("a")) }, { act });
  assert.match(await press(enter, "turn left", enter), /> turn left[\s\S]*It has ended\./);
});

test("paging shows every message in order, and keeps only those near the view", async (t) => {
  const said = many(150, (n) => assistant(`message ${n}.`));
  const { page } = conversation(said);
  const fetched = [];
  const counting = (query) => {
    const reply = page(query);
    fetched.push(...reply.messages.map(({ position }) => position.offset));
    return reply;
  };
  const { press } = await open(t, { page: counting, overview: only(calm("a")) }, { rows: 24 });
  const numbers = (screen) => [...screen.matchAll(/message (\d+)\./g)].map(([, number]) => Number(number));
  assert.equal(numbers(await press(enter)).at(-1), 149);
  assert.ok(fetched.length <= 24, `${fetched.length} messages were read to open it`);

  for (const key of [pageUp, pageDown]) {
    const seen = new Set(numbers(await press()));
    for (let turn = 0; turn < 26; turn++) {
      const shown = numbers(await press(key));
      assert.deepEqual(
        shown,
        many(shown.length, (n) => shown[0] + n),
      );
      for (const number of shown) seen.add(number);
    }
    assert.equal(seen.size, 150);
  }
  assert.equal(fetched.filter((offset) => offset === 149).length, 2, "the far end was forgotten, and read again");

  assert.equal(numbers(await press(home))[0], 0);
  said.push(assistant("message 150."));
  assert.equal(numbers(await press())[0], 0, "a view that was scrolled stays");
  await press(end);
  said.push(assistant("message 151."));
  assert.equal(numbers(await press()).at(-1), 151);
});

test("a search opens the output that holds the words, and visits each line once", async (t) => {
  const output = many(100, (n) => (n % 50 === 5 ? `needle ${n}` : "hay")).join("\n");
  const call = { id: "1", name: "bash", arguments: { command: "make" } };
  const filler = many(40, () => assistant("filler"));
  const said = [assistant("needle first"), ...filler, assistant("", [call]), result(output, "1"), ...filler];
  const { press } = await open(t, { ...conversation(said), overview: only(calm("a")) });
  await press("/", "needle");
  const found = async (key) => /needle (\w+)/.exec((await press(key)).split("Search")[0])?.[1];
  for (const [key, word] of [
    [enter, "55"],
    [up, "5"],
    [up, "first"],
    [down, "5"],
  ])
    assert.equal(await found(key), word);
  assert.match(await press("x", enter), /No message has "needlex"/);
});

test("a run's page shows its error, and a bar is full only when every call succeeded", async (t) => {
  const phase = (title, counts) => ({ title, queued: 0, running: 0, ok: 0, failed: 0, stopped: 0, ...counts });
  const phases = [phase("Scan", { ok: 2 }), phase("Check", { ok: 99, stopped: 1 }), phase("Report")];
  const run = { ...calm("wf_1"), state: "failed", error: "x is not defined", phases };
  const runPage = () => ({
    description: "",
    startedMs: 0,
    args: '{"a":1}',
    handoffs: 0,
    logs: [],
    report: JSON.stringify({ found: "**Bold**\n\nplain" }, null, 2),
  });
  const { press } = await open(t, { overview: only(run), runPage });
  const screen = await press(enter);
  assert.match(screen, /wf_1 · .*19(69|70).*\n args: \{"a":1\}\n\n x is not defined\n/);
  assert.match(
    screen,
    /✓ Scan +█{12} +2\/2\n ■ Check +█{11}░ +99\/100, 1 stopped\n ○ Report +░{12} +not begun\n\n Bold\n\n plain\n/,
  );
});
