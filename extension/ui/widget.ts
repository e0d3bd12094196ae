// The live view above the editor: a heading with the totals, and a few rows however much is running.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Box } from "@earendil-works/pi-tui";
import type { Live, Row } from "../wire.ts";
import { dollars, plural, tally, tokens } from "./format.ts";
import { drawing, joined, type Pen, type Span } from "./layout.ts";
import { isActive, namesApart, phaseState, progress, remark, WORK_COLUMNS, withKept, workRow } from "./rows.ts";

const WIDGET_KEY = "pi-subagent-host";
/** Below the heading, and counting the line that says what was left out. */
const MAX_ROWS = 6;

interface Line {
  state: string;
  cells: Span[];
}

/** Without `live`, the host has gone. */
export function showLive(ctx: ExtensionContext, live: Live | undefined): void {
  if (ctx.mode !== "tui") return;
  if (!live?.runs.length) {
    ctx.ui.setWidget(WIDGET_KEY, undefined);
    return;
  }
  ctx.ui.setWidget(WIDGET_KEY, (_tui, theme) => {
    const box = new Box(1, 0);
    box.addChild(drawing(theme, (pen) => [heading(pen, live.runs), ...table(pen, live.runs)]));
    return box;
  });
}

function heading(pen: Pen, runs: Row[]): string {
  const total = (key: "tokens" | "cost") => runs.reduce((sum, run) => sum + run[key], 0);
  const workflows = runs.filter(({ phases }) => phases).length;
  const counts: Span[] = [
    ["title", plural(runs.length - workflows, "subagent")],
    ["title", plural(workflows, "workflow")],
  ];
  return pen.fitting(joined(counts), [
    ["muted", tokens(total("tokens"))],
    ["muted", dollars(total("cost"))],
    ["dim", workflows === runs.length ? "/workflows" : "/subagents"],
    ["dim", runs.some(({ waiter }) => waiter === "foreground") ? "ctrl+alt+b to background" : ""],
  ]);
}

function table(pen: Pen, runs: Row[]): string[] {
  // A phase stands for many children, so workflows come first. Whatever only waits comes last.
  const names = namesApart(runs.map(({ name }) => name));
  const lines = runs
    .map((run, at) => ({ ...run, name: names[at] }))
    .toSorted((a, b) => Number(!a.phases) - Number(!b.phases))
    .flatMap(linesOf)
    .toSorted((a, b) => Number(a.state === "queued") - Number(b.state === "queued"));
  const hidden = lines.length > MAX_ROWS ? lines.splice(MAX_ROWS - 1) : [];
  const drawn = pen.table(
    WORK_COLUMNS,
    lines.map(({ cells }) => cells),
  );
  if (hidden.length) drawn.push(pen.line(["dim", `… and ${tally(hidden.map(({ state }) => state))}`]));
  return drawn;
}

function linesOf(run: Row): Line[] {
  const active = run.phases?.filter(isActive) ?? [];
  if (active.length === 0) {
    return [{ state: run.state, cells: workRow(run.name, run.state, run, withKept(run, remark(run))) }];
  }
  return active.map((phase) => {
    const state = run.state === "running" ? phaseState(phase) : run.state;
    const [tone, calls] = progress([phase]);
    const doing = [calls, run.doing ?? phase.tool].filter(Boolean).join(" · ");
    return { state, cells: workRow(`${run.name} › ${phase.title}`, state, phase, withKept(run, [tone, doing])) };
  });
}
