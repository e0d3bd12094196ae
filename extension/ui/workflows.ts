// `/workflows`: the runs, and a page with one run's phases, its agents and how much evidence each was handed.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Host } from "../host.ts";
import type { AgentView, WorkflowView } from "../wire.ts";
import { counted, dollars, duration, mark, plural, stateWord, tally, tokens } from "./format.ts";
import { clipStart, joined, oneLine, type Pen, type Span } from "./layout.ts";
import { INDENT, List } from "./list.ts";
import { isActive, phaseRow, WORK_COLUMNS, workflowName, workflowRow, workflowSpent, workRow } from "./rows.ts";
import { type Action, copyAction, type Page, show, stopAction } from "./screen.ts";

type Coverage = NonNullable<AgentView["handoff"]>;
/** An agent and its place in the run, since labels may repeat. */
type Agent = AgentView & { call: number };

const NO_RUNS = "No workflow runs yet.";
const COVERAGE_KINDS = ["included", "partial", "omitted", "failed"] as const;

export function showWorkflows(ctx: ExtensionContext, host: Host): Promise<void> {
  const page = new RunsPage(host);
  return show(ctx, page, () => page.list.items.map(summary).join("\n") || NO_RUNS);
}

function summary(run: WorkflowView): string {
  const cells = workflowRow(run).map(([, text]) => text);
  return [...new Set([run.id, ...cells.slice(1), run.dir])].filter(Boolean).map(oneLine).join("  ");
}

function stopActions(host: Host, run: WorkflowView): Action[] {
  if (run.status !== "running") return [];
  return [stopAction(workflowName(run), () => host.request({ method: "stop", id: run.id }))];
}

class RunsPage implements Page {
  readonly #host: Host;
  readonly list = new List<WorkflowView>((run) => run.id);

  constructor(host: Host) {
    this.#host = host;
  }

  async refresh(): Promise<void> {
    this.list.items = await this.#host.request({ method: "workflows" });
  }

  heading(pen: Pen): string {
    return pen.fitting([["title", "Workflows"]], [["muted", tally(this.list.items.map((run) => run.status))]]);
  }

  body(pen: Pen, height: number): string[] {
    const { selected } = this.list;
    if (!selected) return pen.wrapped("muted", NO_RUNS);
    const rows = this.list.draw(pen, height - 2, (inner, runs) => inner.table(WORK_COLUMNS, runs.map(workflowRow)));
    return [...rows, "", pen.line(["dim", clipStart(selected.dir, pen.width)])];
  }

  actions(): Action[] {
    const run = this.list.selected;
    if (!run) return [];
    return [
      { key: "enter", label: "open", run: (screen) => screen.push(new RunPage(this.#host, run)) },
      ...stopActions(this.#host, run),
      ...copyAction(run.dir),
    ];
  }
}

class RunPage implements Page {
  readonly #host: Host;
  readonly list = new List<Agent>((agent) => String(agent.call));
  #run: WorkflowView;
  #agents: Agent[] = [];
  #onlyProblems = false;

  constructor(host: Host, run: WorkflowView) {
    this.#host = host;
    this.#run = run;
  }

  async refresh(): Promise<void> {
    const { run, agents } = await this.#host.request({ method: "workflowDetail", id: this.#run.id });
    this.#run = run;
    this.#agents = agents.map((agent, call) => ({ ...agent, call }));
    this.#filter(this.#onlyProblems);
  }

  #filter(onlyProblems: boolean): void {
    this.#onlyProblems = onlyProblems;
    this.list.items = onlyProblems ? this.#agents.filter(hasProblem) : this.#agents;
  }

  heading(pen: Pen): string {
    const { status } = this.#run;
    const spent = workflowSpent(this.#run);
    return pen.fitting(joined([mark(status), ["title", workflowName(this.#run)], stateWord(status)], " "), [
      ["muted", duration(spent.elapsedMs)],
      ["muted", plural(this.#agents.length, "agent")],
      ["dim", tokens(spent.tokens)],
      ["dim", dollars(spent.cost)],
    ]);
  }

  body(pen: Pen, height: number): string[] {
    const agent = this.list.selected;
    if (!agent) return pen.wrapped("muted", "No agents yet.");
    // On a short terminal the agents matter most, then the one that is selected, then the overview.
    const detail = height >= 6 ? ["", ...describe(pen, agent)] : [];
    const { phases, total } = this.#overview(pen, Math.floor((height - detail.length) / 2) - 1);
    const above = phases.length + total.length;
    // One table, so that the figures of phases and agents line up.
    let phaseLines: string[] = [];
    const rows = this.list.draw(pen, height - (above && above + 1) - detail.length, (inner, agents) => {
      const lines = inner.table(WORK_COLUMNS, [...phases, ...agents.map(agentRow)]);
      phaseLines = lines.splice(0, phases.length);
      return lines;
    });
    return [...phaseLines.map((line) => INDENT + line), ...total, ...(above ? [""] : []), ...rows, ...detail];
  }

  /** Up to `height` rows: the phases around the active one, and the coverage of all handoffs. */
  #overview(pen: Pen, height: number): { phases: Span[][]; total: string[] } {
    if (height < 1) return { phases: [], total: [] };
    const handoffs = this.#agents.flatMap(({ handoff }) => handoff ?? []);
    const total = handoffs.length
      ? [pen.line(["muted", `${INDENT}${plural(handoffs.length, "handoff")}: `], coverage(handoffs))]
      : [];
    const { phases } = this.#run;
    const room = height - total.length;
    const start = Math.max(Math.min(phases.findIndex(isActive), phases.length - room), 0);
    const rows = phases
      .slice(start, start + room)
      .map((phase) => phaseRow(phase).with(1, ["title", phase.title || "agents"]));
    return { phases: rows, total };
  }

  actions(): Action[] {
    const label = this.#onlyProblems ? "show all" : "problems only";
    const filter: Action = { key: "p", label, run: () => this.#filter(!this.#onlyProblems) };
    return [
      ...(this.#agents.some(hasProblem) ? [filter] : []),
      ...stopActions(this.#host, this.#run),
      ...copyAction(this.list.selected?.session),
    ];
  }
}

const hasGap = ({ omitted, failed }: Coverage): boolean => omitted + failed > 0;

const hasProblem = ({ error, handoff }: AgentView): boolean => Boolean(error || (handoff && hasGap(handoff)));

function coverage(handoffs: Coverage[]): Span {
  const sum = (kind: keyof Coverage) => handoffs.reduce((all, handoff) => all + handoff[kind], 0);
  const counts = COVERAGE_KINDS.map((kind) => counted(sum(kind), kind)).filter(Boolean);
  return [handoffs.some(hasGap) ? "warning" : "muted", counts.join(", ")];
}

function remark({ error, handoff, phase }: AgentView): Span {
  if (error) return ["error", error];
  return handoff ? coverage([handoff]) : ["dim", phase ?? ""];
}

const agentRow = (agent: AgentView): Span[] => workRow(agent.label, agent.status, agent, remark(agent));

/** Two lines, with what the selected agent's row may have had to cut. */
function describe(pen: Pen, agent: AgentView): string[] {
  const subject = agent.error ? "error" : agent.handoff ? "inputs" : agent.phase && "phase";
  return [
    pen.line(["dim", subject ? `${subject}: ` : ""], remark(agent)),
    pen.line(["dim", clipStart(agent.session ?? "", pen.width)]),
  ];
}
