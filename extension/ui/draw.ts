// Draws tool calls, their results and delivered results in the transcript.
//
// A result is drawn from its text alone, and statistics are an extra. So receipts that the old packages left in a
// session draw too, and text without a status line is shown as it is. This file loads with the terminal UI: keep it lean.

import { stripVTControlCharacters } from "node:util";
import { keyText, type Theme } from "@earendil-works/pi-coding-agent";
import { Box, type Component } from "@earendil-works/pi-tui";
import type { Stats } from "../wire.ts";
import { drawAnswer } from "./answer.ts";
import { activity, dollars, figures, mark, mishaps, modelOf, plural, stateOf, stateWord, tally } from "./format.ts";
import { type Column, clipName, drawing, joined, oneLine, type Pen, printable, type Span } from "./layout.ts";
import { parts } from "./notes.ts";

/** A tool result or a custom message, as a session holds it. */
interface Shown {
  content: string | readonly { type: string; text?: string }[];
  details?: unknown;
}

interface Receipt {
  /** Empty for plain text, such as a refusal or the guide. */
  state: string;
  name: string;
  /** A workflow's. */
  agents: Span;
  cost: number;
  path: string;
  body: string;
  evidence: string[];
  notes: string[];
  stats?: Stats;
}

const PREVIEW_LINES = 3;
const ERROR_PREVIEW_LINES = 8;
/** A preview is drawn for each update of each child, so it lays out no more than this. */
const PREVIEW_CHARS = 2048;
const PREVIEW_RECEIPTS = 8;
/** A name may take this much of a status line, or half of a wider one. */
const NAME_COLUMNS = 14;
/** A task may be megabytes long, and is drawn again for each piece that streams in. */
const EXPANDED_CALL_CHARS = 16_384;

const STATUS_LINE = /^\[(?:label=(.*?) )?status=(\w+)(.*?)(?: (?:session|dir)=(.*))?\](?:\r?\n|$)/;
/** Ends a workflow's result. Results that arrive together have no other figures. */
const COST_LINE = /\n\[Cost: \$([\d.]+),.*/;
const SCRIPT_NAME = /\bmeta\s*=\s*\{\s*name\s*:\s*["'`]([^"'`\n]*)/;
const RECEIPT_COLUMNS: Column[] = [
  {},
  { min: 14, max: 32, isName: true },
  { dropRank: 1 },
  { right: true, dropRank: 3 },
  { min: 12, dropRank: 2 },
];

export function drawCall(toolName: string, args: unknown, theme: Theme, expanded = false): Component {
  // While a call streams, and when the model errs, any argument may be missing or of any type.
  const given: Record<string, unknown> = Object(args);
  const text = (name: string) => (typeof given[name] === "string" ? given[name] : "");
  const tags = [
    text("action"),
    text("id"),
    text("agent"),
    text("name"),
    SCRIPT_NAME.exec(text("script").slice(0, EXPANDED_CALL_CHARS))?.[1] ?? "",
    text("model"),
    text("resume") || text("resume_from_run_id") ? "resume" : "",
    text("fork") && "fork",
    text("isolation"),
  ];
  const title = joined([["title", toolName], ...tags.map((tag): Span => ["accent", tag])], " ");
  const words = text("task") || text("message");
  return drawing(theme, (pen) => {
    if (!expanded) return [pen.line(...title, ["muted", words && `  ${words}`])];
    const full = words || text("script");
    const shown = full.length > EXPANDED_CALL_CHARS ? `${full.slice(0, EXPANDED_CALL_CHARS)}…` : full;
    return [pen.line(...title), ...pen.wrapped("muted", shown)];
  });
}

export function drawResult(
  result: Shown,
  { expanded, isPartial }: { expanded: boolean; isPartial: boolean },
  theme: Theme,
  isError: boolean,
): Component {
  const receipts = receiptsOf(result);
  // A call that has returned while its run goes on has left it in the background.
  const note = ({ state }: Receipt) => (state === "running" && !isPartial ? "in the background" : "");
  return drawing(theme, (pen) => {
    if (receipts.length > 1 && !expanded) return overview(pen, receipts);
    return receipts.flatMap((receipt, index) => {
      const gap = index || expanded ? [""] : [];
      if (!receipt.state) return [...gap, ...plain(pen, receipt.body, isError, expanded)];
      const body = expanded ? whole(pen, receipt) : brief(pen, receipt);
      const evidence = receipt.evidence.flatMap((text) => pen.wrapped("dim", text));
      return [...gap, statusLine(pen, receipt, note(receipt)), ...evidence, ...body];
    });
  });
}

export function drawDelivery(
  message: Shown,
  { expanded, outputPad = 1 }: { expanded: boolean; outputPad?: number },
  theme: Theme,
): Component {
  // The first block introduces the others to the model.
  const receipts = {
    ...message,
    content: typeof message.content === "string" ? message.content : message.content.slice(1),
  };
  const count = receiptsOf(receipts).length;
  const title = count > 1 ? `${count} background results` : "background result";
  const box = new Box(outputPad, 1, (line) => theme.bg("customMessageBg", line));
  box.addChild(drawing(theme, (pen) => [theme.bold(pen.line(["customMessageLabel", title]))]));
  box.addChild(drawResult(receipts, { expanded, isPartial: false }, theme, false));
  return box;
}

function receiptsOf({ content, details }: Shown): Receipt[] {
  const texts = typeof content === "string" ? [content] : content.flatMap((block) => block.text ?? []);
  return texts.map((text) => parse(printable(text), texts.length === 1 ? details : undefined));
}

/** The old packages kept other things in `details`. */
function statsOf(details: unknown): Stats | undefined {
  const { stats } = Object(details);
  const isOurs = ["elapsedMs", "toolCalls", "tokens", "cost"].every((key) => typeof stats?.[key] === "number");
  return isOurs ? stats : undefined;
}

function parse(text: string, details: unknown): Receipt {
  const stats = statsOf(details);
  const { name } = Object(details);
  const [line = "", label, status = "", fields = "", path = ""] = STATUS_LINE.exec(text) ?? [];
  const field = (name: string) => new RegExp(` ${name}=(\\S+)`).exec(fields)?.[1];
  const count = (name: string) => Number(field(name) ?? 0);
  const trouble = mishaps(count("failed") - count("stopped"), count("stopped"));
  const {
    text: body,
    evidence,
    notes,
  } = line ? parts(text.slice(line.length)) : { text: text.trimEnd(), evidence: [], notes: [] };
  return {
    state: stats && status === "running" ? stateOf(stats) : status,
    name: typeof name === "string" ? name : (label ?? field("workflow") ?? field("id") ?? ""),
    agents: [trouble ? "warning" : "muted", [plural(count("agents"), "agent"), trouble].filter(Boolean).join(", ")],
    cost: stats?.cost ?? Number(COST_LINE.exec(text)?.[1]),
    path,
    body,
    evidence,
    notes,
    stats,
  };
}

function statusLine(pen: Pen, { state, name, agents, cost, stats }: Receipt, note: string): string {
  const [tone, word] = stateWord(state);
  const shortName = clipName(oneLine(name), Math.max(Math.floor(pen.width / 2), NAME_COLUMNS));
  const head = joined([mark(state), ["accent", stats?.agent ?? ""], ["text", shortName], [tone, note || word]], " ");
  if (note) return pen.fitting(head, [agents]);
  if (!stats) return pen.fitting(head, [agents, ["muted", dollars(cost)]]);
  const doing = activity(stats);
  // Why a child waits matters more than what it has used.
  return stats.retry ? pen.line(...head, ["dim", " · "], doing) : pen.fitting(head, [agents, ...figures(stats), doing]);
}

function more(pen: Pen, what: string): string {
  const key = keyText("app.tools.expand");
  return pen.fitting([["dim", `… ${what}`]], [["dim", key && `${key} to expand`]]);
}

/** The first `limit` rows that are not blank. */
function preview(pen: Pen, text: string, limit: number, draw: (pen: Pen, text: string) => string[]): string[] {
  const start = text.slice(0, PREVIEW_CHARS).toWellFormed();
  const rows = draw(pen, start).filter((row) => stripVTControlCharacters(row).trim());
  return rows.length > limit || text.length > PREVIEW_CHARS ? [...rows.slice(0, limit), more(pen, "more")] : rows;
}

/** Notes get what room the answer leaves. */
function brief(pen: Pen, { body, notes }: Receipt): string[] {
  const rows = preview(pen, body, PREVIEW_LINES, drawAnswer);
  const isCut = rows.length > PREVIEW_LINES;
  return isCut
    ? rows
    : [...rows, ...preview(pen, notes.join("\n"), PREVIEW_LINES, (pen, text) => pen.wrapped("dim", text))];
}

function plain(pen: Pen, text: string, isError: boolean, expanded: boolean): string[] {
  const draw = (pen: Pen, text: string) => pen.wrapped(isError ? "error" : "toolOutput", text);
  return expanded ? draw(pen, text) : preview(pen, text, isError ? ERROR_PREVIEW_LINES : PREVIEW_LINES, draw);
}

function whole(pen: Pen, { body, notes, stats, path }: Receipt): string[] {
  const rows = drawAnswer(pen, body);
  const footer = [
    ...notes.flatMap((note) => pen.wrapped("muted", note)),
    ...pen.wrapped("dim", stats ? modelOf(stats) : ""),
    ...pen.wrapped("dim", path),
  ];
  return [...rows, ...(rows.length && footer.length ? [""] : []), ...footer];
}

/** A line for each receipt, with those that went wrong first so that the limit never hides them. */
function overview(pen: Pen, receipts: Receipt[]): string[] {
  const sorted = receipts.toSorted((a, b) => Number(a.state === "done") - Number(b.state === "done"));
  const rows = sorted
    .slice(0, PREVIEW_RECEIPTS)
    .map(({ state, name, cost, body, notes }): Span[] => [
      mark(state),
      ["text", name],
      stateWord(state),
      ["dim", dollars(cost)],
      ["toolOutput", body || notes.join(" ")],
    ]);
  const rest = sorted.slice(PREVIEW_RECEIPTS).map(({ state }) => state);
  return [...pen.table(RECEIPT_COLUMNS, rows), more(pen, rest.length ? `and ${tally(rest)}` : "more")];
}
