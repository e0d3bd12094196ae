// The live view above the editor: a heading with the totals, and a few rows however much is running.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Box } from "@earendil-works/pi-tui";
import type { Live, WorkflowView } from "../wire.ts";
import { dollars, plural, stateOf, tally, tokens } from "./format.ts";
import { drawing, joined, type Pen, type Span } from "./layout.ts";
import { childRow, isActive, phaseRow, WORK_COLUMNS, workflowName, workflowRow, workflowSpent } from "./rows.ts";
import { isScreenOpen } from "./screen.ts";

const WIDGET_KEY = "pi-subagent-host";
/** Below the heading, and counting the line that says what was left out. */
const MAX_ROWS = 6;

interface Entry {
  state: string;
  row: Span[];
}

export function showLive(ctx: ExtensionContext, live: Live): void {
  if (ctx.mode !== "tui") return;
  if (live.children.length + live.workflows.length === 0) {
    ctx.ui.setWidget(WIDGET_KEY, undefined);
    return;
  }
  ctx.ui.setWidget(WIDGET_KEY, (_tui, theme) => {
    const box = new Box(1, 0);
    box.addChild(drawing(theme, (pen) => [heading(pen, live), ...rows(pen, live)]));
    // An open screen shows the same work in full, and needs the room.
    return { render: (width) => (isScreenOpen() ? [] : box.render(width)), invalidate: () => box.invalidate() };
  });
}

function heading(pen: Pen, { children, workflows }: Live): string {
  const spent = [...children.map((child) => child.stats), ...workflows.map(workflowSpent)];
  const total = (key: "tokens" | "cost") => spent.reduce((sum, each) => sum + each[key], 0);
  const counts: Span[] = [
    ["title", plural(children.length, "subagent")],
    ["title", plural(workflows.length, "workflow")],
  ];
  return pen.fitting(joined(counts), [
    ["muted", tokens(total("tokens"))],
    ["muted", dollars(total("cost"))],
    ["dim", children.length ? "/subagents" : ""],
    ["dim", workflows.length ? "/workflows" : ""],
  ]);
}

function rows(pen: Pen, { children, workflows }: Live): string[] {
  // A phase stands for many children, so phases come first. Whatever only waits comes last.
  const entries = [
    ...workflows.flatMap(workflowEntries),
    ...children.map((child) => ({ state: stateOf(child.stats), row: childRow(child) })),
  ].toSorted((a, b) => Number(a.state === "queued") - Number(b.state === "queued"));
  const hidden = entries.length > MAX_ROWS ? entries.splice(MAX_ROWS - 1) : [];
  const lines = pen.table(
    WORK_COLUMNS,
    entries.map(({ row }) => row),
  );
  if (hidden.length) lines.push(pen.line(["dim", `… and ${tally(hidden.map(({ state }) => state))}`]));
  return lines;
}

function workflowEntries(run: WorkflowView): Entry[] {
  const active = run.phases.filter(isActive);
  if (active.length === 0) return [{ state: run.status, row: workflowRow(run) }];
  return active.map((phase) => ({
    state: phase.running ? "running" : "queued",
    row: phaseRow(phase, [workflowName(run), phase.title].filter(Boolean).join(" › ")),
  }));
}
