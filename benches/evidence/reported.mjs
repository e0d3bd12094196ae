// The figures of a real model: how many planted findings are in each method's final report.
//
// The children use your own agent folder, for its models and logins. The host has a folder of its own under target/,
// which keeps the last benchmark's transcripts.

import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { binary, bytes, NODE, PI } from "../../tests/support/index.mjs";
import { atLeast, figure, printTable, sum } from "../support/report.mjs";
import { scriptOf } from "../support/scripts.mjs";
import { plantFindings, score, scoreEntries } from "./logs.mjs";
import { scanAndReport } from "./script.mjs";
import { agentsOf, finishedRun, promptOf } from "./transcripts.mjs";

const HOST = binary("debug");
const FOLDER = resolve(HOST, "../../evidence");
/** Below this share of the findings, found with all the text in view, the model cannot rank the methods. */
const CALIBRATION_PERCENT = 80;
/** Pi's own prompt is about coding, and would be most of each request. The agents' prompts replace the rest of it. */
const BARE_PROMPT = ["--no-context-files", "--no-skills"];
const AGENTS = {
  copier: "You copy logs exactly, line by line, and add nothing.",
  reporter: 'You extract all pump numbers from logs. Begin your answer with "The pump numbers are".',
};
const scanPrompt = (text) => `Here is a log.\n\n${text}\n\nCopy every line of the log, word for word.`;
const REPORT_PROMPT = "List all the pump numbers in the logs below.";

function write(path, text) {
  const file = join(FOLDER, path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
  return file;
}

/** Gives the script's path. */
function prepareFolder(budget) {
  rmSync(FOLDER, { recursive: true, force: true });
  const yours = resolve(process.env.PI_CODING_AGENT_DIR ?? join(homedir(), ".pi", "agent"));
  const piCommand = ["env", `PI_CODING_AGENT_DIR=${yours}`, NODE, PI.cli, ...BARE_PROMPT];
  // One at a time, so that the times compare the methods' work, on a local model too.
  write("pi-subagent-host/config.json", JSON.stringify({ piCommand, handoffBytes: budget, workflowConcurrency: 1 }));
  for (const [name, prompt] of Object.entries(AGENTS)) {
    write(`agents/${name}.md`, `---\nname: ${name}\nprompt_mode: replace\n---\n${prompt}\n`);
  }
  return write("script.js", scriptOf(scanAndReport));
}

function stage(agents, { output, isList }, planted) {
  const total = (read) => sum(agents.map(({ usage }) => read(usage)));
  const ms = Math.max(...agents.map(({ endedAt }) => endedAt)) - Math.min(...agents.map(({ startedAt }) => startedAt));
  const scores = { joined: 0, ...score(output, planted), ...(isList && scoreEntries(output.split("\n"), planted)) };
  const { found, omissions, duplicates, joined, invented } = scores;
  return {
    "Shown to some agent": score(agents.map(promptOf).join("\n"), planted).found,
    "In the output": found,
    "Bytes of the output": bytes(output),
    Omissions: omissions,
    Duplicates: duplicates,
    "Joined with another finding": joined,
    Inventions: invented,
    Calls: agents.length,
    "Tokens in": total(({ input, cacheRead, cacheWrite }) => input + cacheRead + cacheWrite),
    "Tokens out": total(({ output }) => output),
    Seconds: ms / 1000,
    Dollars: total(({ cost }) => cost.total),
  };
}

/** Gives the figures of each stage, by its name. */
function runSeed(script, model, sizes, seed) {
  const { texts, planted } = plantFindings(sizes, seed);
  // The system prompt names the folder, and a very small model may copy a long path in place of its log.
  const options = (name) => ({ model, tools: [], agent_type: name, cwd: "/" });
  const scans = { prompts: texts.map(scanPrompt), options: options("copier") };
  const report = { prompt: REPORT_PROMPT, options: options("reporter") };
  const args = JSON.stringify({ scans, report, budget: sizes.budget, calibrate: true });
  const { stdout } = spawnSync(HOST, ["workflow", script, "--json", "--args", args], {
    cwd: FOLDER,
    env: { ...process.env, PI_CODING_AGENT_DIR: FOLDER },
    stdio: ["ignore", "pipe", "inherit"],
    maxBuffer: Infinity,
  });
  const run = finishedRun(stdout);
  const { joined, reports } = run.result;
  console.log(
    `Seed ${seed}: the children wrote ${figure(bytes(joined))} bytes, for a budget of ${figure(sizes.budget)}.`,
  );
  const stages = [{ method: "Children", output: joined }, ...reports];
  return Object.fromEntries(stages.map((it) => [it.method, stage(agentsOf(run, it.method), it, planted)]));
}

export function measureReports(model, sizes) {
  const script = prepareFolder(sizes.budget);
  const runs = Array.from({ length: sizes.seeds }, (_, n) => runSeed(script, model, sizes, sizes["first-seed"] + n));
  const stages = Object.keys(runs[0]);
  const each = (name, title) => runs.map((run) => run[name][title]);
  const totals = (title) => [title, ...stages.map((name) => figure(sum(each(name, title))))];
  const bySeed = ["In the output, by seed", ...stages.map((name) => each(name, "In the output").join(", "))];
  printTable(["", ...stages], [...Object.keys(runs[0].Children).map(totals), bySeed]);

  const [found, shown] = ["In the output", "Shown to some agent"].map((title) => sum(each("Sees it all", title)));
  console.log(`\n${model}. Totals over ${sizes.seeds} seeds of ${sizes.findings} findings. Transcripts: ${FOLDER}`);
  console.log(`Calibration: ${atLeast(CALIBRATION_PERCENT, (100 * found) / Math.max(shown, 1), "%")}.`);
}
