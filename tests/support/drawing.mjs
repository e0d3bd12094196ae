// Seeded hostile input for the terminal UI's drawing, and the check that a line is safe.
import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { initTheme } from "@earendil-works/pi-coding-agent";
import { CURSOR_MARKER, visibleWidth } from "@earendil-works/pi-tui";

initTheme("dark");
export const ESC = "\x1b";
export const theme = {
  fg: (_tone, text) => `${ESC}[36m${text}${ESC}[39m`,
  bg: (_tone, text) => `${ESC}[44m${text}${ESC}[49m`,
  bold: (text) => `${ESC}[1m${text}${ESC}[22m`,
  inverse: (text) => `${ESC}[7m${text}${ESC}[27m`,
};

/** No theme blinks, so this colour can only have come from the input. */
export const BLINK = `${ESC}[5m`;
const COLOURS = new RegExp(`${ESC}\\[[\\d;]*m`, "g");
/** What Pi's input line marks its cursor with. */
const CURSOR = new RegExp(`${ESC}_pi:/?f?c\x07`, "g");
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
  ...[
    "\u202e",
    "\u2028",
    "\ud83d",
    "&#27;[5m",
    "[a](https://b)",
    "src/a/b.ts",
    "**",
    "\n# ",
    "\n```\n",
    "\n> > > - ",
    "\n|a|b|c|d|\n|-|-|-|-|\n|",
  ],
];
export const STATUSES = ["running", "running", "running", "done", "failed", "timeout", "aborted", "interrupted"];

let seed = 1;
export function below(limit) {
  seed = (seed * 48_271) % 0x7fff_ffff;
  return seed % limit;
}
export const pick = (items) => items[below(items.length)];
export const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const text = () => many(below(12), () => pick(PIECES)).join("");
export const figure = () => below(10 ** below(10));
const spent = () => ({ elapsedMs: figure(), tokens: figure(), cost: figure() / 1e5 });
export const maybe = (make) => (below(2) ? make() : undefined);
export const widths = () => [20, 21 + below(60), 200];

export const stats = () => ({
  ...spent(),
  status: pick(STATUSES),
  queued: !below(4),
  toolCalls: figure(),
  ...Object.fromEntries(["model", "thinking", "tool", "retry"].map((key) => [key, maybe(text)])),
});
const counts = (...keys) => Object.fromEntries(keys.map((key) => [key, below(3) * below(500)]));
const phase = () => ({
  ...spent(),
  ...counts("queued", "running", "ok", "failed", "stopped"),
  title: text(),
  tool: text(),
});
export const inputs = () => counts("included", "partial", "omitted", "failed");
export const child = (id) => ({
  ...spent(),
  ...Object.fromEntries(["doing", "error", "model", "project", "phase"].map((key) => [key, maybe(text)])),
  key: `${id}`,
  id: `${id}`,
  path: `/${id}/${text()}`,
  name: text(),
  state: pick([...STATUSES, "queued", "retrying", "paused"]),
  waiter: pick([null, "foreground", "background", "kept"]),
  activeMs: figure(),
  toolCalls: figure(),
  inputs: maybe(inputs),
  actions: [pick(["steer", "resume"]), "stop", "restart", "pause", "keep", "diff", "apply", "saveScript"],
  children: [],
});
export const workflow = (id) => ({
  ...child(`wf_${id}`),
  phases: many(below(9), phase),
  children: many(pick([0, 3, 100]), (number) => child(`wf_${id}/${number}`)),
});

export function assertSafe(component, width, { hasCursor = false } = {}) {
  const lines = component.render(width);
  for (const line of lines.map((line) => (hasCursor && line.includes("> ") ? line.replace(CURSOR, "") : line))) {
    const shown = `${JSON.stringify(line)} at ${width} columns`;
    assert.ok(visibleWidth(line) <= width, `too wide: ${shown}`);
    assert.ok(!line.includes(BLINK), `a colour from the input: ${shown}`);
    assert.doesNotMatch(line.replace(COLOURS, ""), /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028]/u, shown);
  }
  return lines;
}

export const plain = (component, width = 80) =>
  component.render(width).map((line) => stripVTControlCharacters(line).trimEnd());
