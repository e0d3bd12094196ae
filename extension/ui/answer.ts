// Draws a child's answer or a workflow's result as Markdown, also where that is wrapped in JSON.

import { getMarkdownTheme } from "@earendil-works/pi-coding-agent";
import { Markdown } from "@earendil-works/pi-tui";
import { type Pen, printable } from "./layout.ts";

/** Indented JSON, with which a workflow's result may open. */
const LEADING_JSON = /^[{[]\n[\s\S]*?(?:\n[}\]]|$)/;
/** Indented JSON has one value to a line, so it can be read even when the budget has cut it short. */
const JSON_LINE = /^\s*(?:"([^"\\]*)": )?(.*?),?$/;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
const REPORT_FIELD = /^ {2}"(?:report|summary|output|answer|verdict|text)": "/;
/** As `mergeFindings` gives them, with or without its coverage. */
const FINDING_FIELD = /^ {4,6}"text": "/;
/** The lists that end a workflow's result have no blank line between them, so Markdown would run them together. */
const ITEM_BEFORE_LIST = /^- .*\n(?=[A-Z].*:\n- )/gm;
const ONLY_LISTS = /^[A-Z].*:\n- /;

export function drawAnswer(pen: Pen, text: string): string[] {
  const json = LEADING_JSON.exec(text)?.[0] ?? "";
  const after = text.slice(json.length).replace(ITEM_BEFORE_LIST, "$&\n").trim();
  const [rest, lists] = json && ONLY_LISTS.test(after) ? ["", after] : [after, ""];
  const lines = json.split("\n").filter((line) => !line.includes(`"(text below)"`));
  const isReport = (line: string): boolean => unescaped(line).includes("\n") || REPORT_FIELD.test(line);
  const findings = lines
    .filter((line) => FINDING_FIELD.test(line) && !isReport(line))
    .map((line) => `- ${textOf(line)}`);
  const reports = [
    ...lines.filter(isReport).map(textOf),
    findings.join("\n"),
    json ? rest.replace(/^## .*\n/, "") : rest,
  ].filter(Boolean);
  const data = lines.filter((line) => !isReport(line)).join("\n");
  // Markdown would eat the backslashes of plain data.
  const hasData = reports.length === 0 || /[^\s[\]{}]/.test(data);
  return [
    ...drawMarkdown(pen, reports.join("\n\n")),
    ...(hasData ? pen.wrapped(reports.length ? "dim" : "toolOutput", data) : []),
    ...drawMarkdown(pen, lists),
  ];
}

export function drawMarkdown(pen: Pen, text: string): string[] {
  const style = { color: (words: string) => pen.theme.fg("toolOutput", words) };
  return pen.component(() => new Markdown(printable(text), 0, 0, getMarkdownTheme(), style), text);
}

const unescaped = (text: string): string => text.replace(ESCAPE, (sequence) => JSON.parse(`"${sequence}"`));

function textOf(line: string): string {
  const [, , value = line] = JSON_LINE.exec(line) ?? [];
  return unescaped(value.replace(/^"|"$/g, ""));
}
