// Draws a child's answer or a workflow's result as Markdown, also where that is wrapped in JSON.

import { getMarkdownTheme } from "@earendil-works/pi-coding-agent";
import { Markdown } from "@earendil-works/pi-tui";
import { type Pen, printable } from "./layout.ts";

/** Indented JSON, with which a workflow's result may open. */
const LEADING_JSON = /^[{[]\n[\s\S]*?(?:\n[}\]]|$)/;
/** Indented JSON has one value to a line, so it can be read even when the budget has cut it short. */
const JSON_LINE = /^\s*(?:"([^"\\]*)": )?(.*?),?$/;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
/** The lists that end a workflow's result have no blank line between them, so Markdown would run them together. */
const ITEM_BEFORE_LIST = /^- .*\n(?=[A-Z].*:\n- )/gm;

export function drawAnswer(pen: Pen, text: string): string[] {
  const json = LEADING_JSON.exec(text)?.[0] ?? "";
  const rest = text.slice(json.length).replace(ITEM_BEFORE_LIST, "$&\n");
  const holdsReport = unescaped(json).split("\n").length > json.split("\n").length;
  if (holdsReport) return drawMarkdown(pen, `${json.split("\n").map(asMarkdown).join("")}\n${rest}`.trim());
  // Markdown would eat the backslashes of plain data.
  return [...pen.wrapped("toolOutput", json), ...drawMarkdown(pen, rest)];
}

export function drawMarkdown(pen: Pen, text: string): string[] {
  const style = { color: (words: string) => pen.theme.fg("toolOutput", words) };
  return pen.component(() => new Markdown(printable(text), 0, 0, getMarkdownTheme(), style), text);
}

const unescaped = (text: string): string => text.replace(ESCAPE, (sequence) => JSON.parse(`"${sequence}"`));

function asMarkdown(line: string): string {
  const [, key, value = line] = JSON_LINE.exec(line) ?? [];
  const heading = key ? `\n**${key}**\n\n` : "\n";
  if (/^[[\]{}]$/.test(value)) return heading;
  const text = unescaped(value.replace(/^"|"$/g, ""));
  return text.includes("\n") ? `${heading}${text}\n\n` : `- ${key ? `${key}: ` : ""}${text}\n`;
}
