// A real Pi delegates a task to a child Pi, then resumes that child. The receipts are printed as the parent's model saw them.
//
//   node scripts/demo.mjs                 a scripted model, in a scratch home
//   node scripts/demo.mjs PROVIDER/ID     that model from your own Pi set-up
//
// This checkout is loaded for the one run with `-e`, so no settings change.

import { parseArgs } from "node:util";
import { binary, createWorld, NODE, PARENT, PI, Pi, queue, ROOT, receipt, tool } from "../tests/support/index.mjs";
import { buildDebug, installPackages } from "./toolchain.mjs";

const USAGE = "Usage: node scripts/demo.mjs [PROVIDER/ID]";
const TASK = { task: "Read Cargo.toml and say in one sentence what this project is.", label: "demo", tools: ["read"] };
const FOLLOW_UP = "From what you have already read: which licence does it have?";
const PROMPT = `Call subagent with ${JSON.stringify(TASK)}. Then call subagent again with only "resume" set to the session \
path in its receipt, and "task" set to "${FOLLOW_UP}". Then reply "done".`;

async function withOwnModel(model) {
  console.log(`Model: ${model}, from your own Pi set-up. The child's session stays in your Pi sessions folder.`);
  const env = { ...process.env, PI_SUBAGENT_HOST_BIN: binary("debug") };
  const args = [PI.cli, "--mode", "json", "--no-session", "-e", ROOT, "--model", model];
  // A real model may think for longer than the drivers wait.
  const pi = new Pi(NODE, args, { cwd: ROOT, env, input: PROMPT });
  await new Promise((ended) => pi.process.on("close", ended));
  return pi;
}

async function withScriptedModel() {
  console.log("Model: a scripted one on loopback, in a scratch home. Pass PROVIDER/ID to use one of your own.");
  const world = await createWorld(null, { prefix: "pi-demo-" });
  // The child's answers come from what its `read` tool really returned, in this call or the one before.
  const field = (request, key) => {
    const manifest = request.body.messages.find((message) => message.role === "tool").content;
    return new RegExp(`^${key} = "(.*)"`, "m").exec(manifest)[1];
  };
  world.script({
    parent: queue(tool("subagent", TASK), ({ results }) =>
      tool("subagent", { task: FOLLOW_UP, resume: receipt(results[0]).session }),
    ),
    child: queue(
      tool("read", { path: "Cargo.toml" }),
      (request) => `${field(request, "name")}: ${field(request, "description")}.`,
      (request) => `${field(request, "license")}.`,
    ),
  });
  try {
    return await world.json({ cwd: ROOT, prompt: `${PARENT} ${PROMPT}` });
  } finally {
    await world.close();
  }
}

const { positionals, values } = parseArgs({ strict: false, options: { model: { type: "string" } } });
const { model = positionals.shift(), ...others } = values;
if (model === true || positionals.length > 0 || Object.keys(others).length > 0) {
  console.error(USAGE);
  process.exit(2);
}

installPackages();
buildDebug();
console.log(`\nPi ${PI.version}`);
const pi = await (model ? withOwnModel(model) : withScriptedModel());

const results = pi.results.filter((result) => result.toolName === "subagent");
for (const result of results) {
  const { args } = pi.ofType("tool_execution_start").find((event) => event.toolCallId === result.toolCallId);
  console.log(`\n> subagent(${JSON.stringify(args)})\n${result.text}`);
}
const sessions = results.filter((result) => result.status === "done").map((result) => result.session);
if (new Set(sessions).size === sessions.length) {
  const cause = pi.messages("assistant").at(-1)?.errorMessage ?? pi.stderr;
  console.error(`\nThe run did not end with a delegation and its resume.\n${cause}`);
  process.exitCode = 1;
}
