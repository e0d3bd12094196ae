// How many planted facts survive from a fan-out to its report, with a real model.
//
//   node benches/evidence.mjs PROVIDER/MODEL [--documents N] [--budget BYTES] [--seed N]
//
// The children use your own agent folder, for its models and logins. The host has a folder of its own under target/,
// which keeps the last run's transcripts.

import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { buildDebug, installPackages } from "../scripts/toolchain.mjs";
import { binary, bytes, NODE, PI, textOf } from "../tests/support/index.mjs";
import { plantFacts } from "./evidence/documents.mjs";
import { score } from "./evidence/score.mjs";
import { scanAndReport } from "./evidence/script.mjs";
import { readArguments, refuse } from "./support/command.mjs";
import { figure, printMachine, printTable, sum } from "./support/report.mjs";
import { scriptOf } from "./support/scripts.mjs";

const USAGE = "node benches/evidence.mjs PROVIDER/MODEL [--documents N] [--budget BYTES] [--seed N]";
const DOCUMENTS = { least: 16, most: 64 };
/** The time goes to the model, so the build's profile does not matter. */
const HOST = binary("debug");
const FOLDER = resolve(HOST, "../../evidence");
/** Pi's own prompt is about coding, and would be most of each request. */
const SYSTEM_PROMPT = "You read logs and list the pumps in them, with the place and serial number of each.";
const BARE_PROMPT = ["--system-prompt", SYSTEM_PROMPT, "--no-context-files", "--no-skills"];

function write(path, text) {
  const file = join(FOLDER, path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
  return file;
}

/** Gives the run's record. */
function runWorkflow(args) {
  rmSync(FOLDER, { recursive: true, force: true });
  const yours = resolve(process.env.PI_CODING_AGENT_DIR ?? join(homedir(), ".pi", "agent"));
  const piCommand = ["env", `PI_CODING_AGENT_DIR=${yours}`, NODE, PI.cli, ...BARE_PROMPT];
  write("pi-subagent-host/config.json", JSON.stringify({ piCommand, handoffBytes: args.budget }));
  const script = write("script.js", scriptOf(scanAndReport));
  const { stdout } = spawnSync(HOST, ["workflow", script, "--json", "--args", JSON.stringify(args)], {
    cwd: FOLDER,
    env: { ...process.env, PI_CODING_AGENT_DIR: FOLDER },
    stdio: ["ignore", "pipe", "inherit"],
    maxBuffer: Infinity,
  });
  if (stdout.length === 0) refuse("The workflow did not start.");
  const run = JSON.parse(stdout);
  if (run.status !== "done") refuse(`The workflow did not finish: ${run.error ?? run.status}`);
  return run;
}

/** From the transcript, and not from the host's own account of the handoff. */
function promptIn(session) {
  const entries = readFileSync(session, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  return textOf(entries.find((entry) => entry.message?.role === "user").message.content);
}

function spending(agents) {
  const total = (read) => sum(agents.map(({ usage }) => read(usage)));
  const ms = Math.max(...agents.map(({ endedAt }) => endedAt)) - Math.min(...agents.map(({ startedAt }) => startedAt));
  return {
    Calls: figure(agents.length),
    "Tokens in": figure(total(({ input, cacheRead, cacheWrite }) => input + cacheRead + cacheWrite)),
    "Tokens out": figure(total(({ output }) => output)),
    "Wall time": figure(ms / 1000, "s"),
    Cost: `$${figure(total(({ cost }) => cost.total))}`,
  };
}

/** `seen` is all that a stage's agents were shown. `prompt` is that of its last agent, if it has one. */
function column(documents, { seen, prompt, output }) {
  const written = score(output, documents);
  const facts = ({ facts, documents }) => `${facts} (${documents})`;
  return {
    "Facts shown to any agent": facts(score(seen, documents)),
    "Facts shown to the last agent": prompt === undefined ? "" : facts(score(prompt, documents)),
    "Facts in the output": facts(written),
    Omissions: figure(written.omissions),
    Duplicates: figure(written.duplicates),
    Invented: figure(written.invented),
  };
}

const { words, documents: count, budget, seed } = readArguments(USAGE, { documents: 16, budget: 4096, seed: 1 });
if (words.length !== 1) refuse(`Name one model. \`pi --list-models\` lists them.\nUsage: ${USAGE}`);
if (count < DOCUMENTS.least || count > DOCUMENTS.most) {
  refuse(`--documents must be from ${DOCUMENTS.least} to ${DOCUMENTS.most}.`);
}
installPackages();
buildDebug();

const documents = plantFacts(count, seed);
const texts = documents.map(({ text }) => text);
const run = runWorkflow({ texts, model: words[0], budget });
const { joined, reports } = run.result;
const stages = [
  { method: "Children", output: joined },
  ...reports.map((report) => ({ ...report, prompt: promptIn(report.session) })),
];
const columns = stages.map((stage) => {
  const agents = run.agents.filter(({ phase }) => phase === stage.method);
  const seen = agents.map(({ session }) => promptIn(session)).join("\n");
  return { ...column(documents, { ...stage, seen }), ...spending(agents) };
});
printTable(
  ["", ...stages.map(({ method }) => method)],
  Object.keys(columns[0]).map((title) => [title, ...columns.map((cells) => cells[title])]),
);
const pressure = `The children wrote ${figure(bytes(joined))} bytes, for a budget of ${figure(budget)}`;
console.log(
  `\nIn brackets: the documents that the facts are from.\n${words[0]}, seed ${seed}. ${pressure}. The transcripts are in ${FOLDER}.`,
);
if (bytes(joined) <= budget)
  console.log("That fits, so the baseline cut nothing. Lower --budget, or raise --documents.");
for (const { method, notes } of reports) for (const note of notes ?? []) console.log(`${method}: ${note}`);
printMachine();
