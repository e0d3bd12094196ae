// The figures that need no real model: how many findings each method shows to some agent, at the default budget.

import { bytes, createWorld } from "../../tests/support/index.mjs";
import { figure, printTable, sum } from "../support/report.mjs";
import { scriptOf } from "../support/scripts.mjs";
import { scanAndReport } from "./script.mjs";
import { agentsOf, finishedRun, promptOf } from "./transcripts.mjs";

const DEFAULT_BUDGET = 48 * 1024;
/** For each result. Drawn from a log-normal distribution, so that a few results hold most of them. */
const FINDINGS = [
  14, 26, 22, 4, 4, 9, 8, 25, 47, 10, 3, 5, 29, 21, 7, 34, 9, 17, 107, 7, 28, 34, 11, 6, 58, 51, 45, 25, 17, 43, 11, 4,
  10, 8, 4, 5, 41, 10, 2, 9,
];
const DETAIL = "detail ".repeat(40);

const pad = (number, digits) => String(number).padStart(digits, "0");
const result = (index) =>
  Array.from({ length: FINDINGS[index] }, (_, line) => `- FACT-${pad(index, 2)}-${pad(line, 3)} ${DETAIL}\n`).join("");

function column(agents) {
  const prompts = agents.map(promptOf);
  const matches = (pattern) => new Set(prompts.flatMap((prompt) => prompt.match(new RegExp(pattern, "g")) ?? []));
  const whole = matches(`FACT-\\d+-\\d+(?= ${DETAIL.trimEnd()})`);
  return {
    "Findings shown whole": whole.size,
    "Findings shown in part": matches("FACT-\\d+-\\d+").size - whole.size,
    "Results that those are from": new Set([...whole].map((finding) => finding.split("-")[1])).size,
    "Report calls": agents.length,
    "Bytes of their prompts": sum(prompts.map(bytes)),
  };
}

export async function measureShown() {
  const world = await createWorld(null);
  try {
    world.script({ child: ({ task }) => (task.startsWith("scan ") ? result(Number(task.slice(5))) : "merged") });
    const options = { tools: [] };
    const scans = { prompts: FINDINGS.map((_, index) => `scan ${index}`), options };
    const args = { scans, report: { prompt: "merge", options }, budget: DEFAULT_BUDGET };
    const script = world.write("script.js", scriptOf(scanAndReport));
    const run = finishedRun((await world.cli(["workflow", script, "--json", "--args", JSON.stringify(args)])).stdout);
    const methods = run.result.reports.map(({ method }) => method);
    const columns = methods.map((method) => column(agentsOf(run, method)));
    const row = (title) => [title, ...columns.map((cells) => figure(cells[title]))];
    printTable(["", ...methods], Object.keys(columns[0]).map(row));
    const total = sum(FINDINGS.map((_, index) => bytes(result(index))));
    console.log(`\n${FINDINGS.length} results, ${sum(FINDINGS)} findings, ${figure(total)} bytes.`);
  } finally {
    await world.close();
  }
}
