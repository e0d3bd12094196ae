// Makes docs/inspector.svg: a capture of the real terminal UI, with the scripted model playing every part. Needs tmux.
//
//   node scripts/picture.mjs

import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createWorld, forever, queue, ROOT, steps, tool } from "../tests/support/index.mjs";
import { openTerminal } from "../tests/support/tmux.mjs";
import { terminalSvg } from "./terminal-svg.mjs";
import { buildDebug, installPackages } from "./toolchain.mjs";

const COLUMNS = 124;
const ROWS = 36;
const REQUEST = "Find out why checkout charges twice, fix it, and audit the handlers while you are at it.";
const HANDLERS = ["cart", "coupons", "invoices", "orders", "refunds", "shipping", "tax", "users", "webhooks"];

const AUDIT = `export const meta = { name: "audit" };
phase("Scan");
const scan = (name) => () => agent("Audit " + name, { label: "api/" + name + ".ts" });
const found = await parallel(${JSON.stringify(HANDLERS)}.map(scan), { concurrency: 3 });
phase("Report");
return agent("report", { inputs: found });`;

const CLIENT = `export function charge(order: Order) {
  return post("/charges", order, { retries: 2 });
}
`;

const used = (input) => ({ usage: { input, output: input / 20 } });
const calls = (name, args, text) => ({ text, tools: [tool(name, args)], ...used(14_000) });

const parent = queue(
  tool("subagent", { label: "trace", task: "Trace every path that retries a charge" }),
  [
    tool("subagent", { label: "fix", task: "Remove the client's retry of a charge.", background: true }),
    tool("workflow", { script: AUDIT }),
  ],
  "The client's retry is the cause. A fix and the audit are running.",
);

const fix = steps(
  calls("bash", { command: "grep -n retries client.ts" }),
  calls(
    "edit",
    { path: "client.ts", edits: [{ oldText: "retries: 2", newText: "retries: 0" }] },
    "Only the queue sends an **idempotency key**, so this retry is the unsafe one.",
  ),
  { text: "The client no longer retries. Next, a test that fails `charge` once", hold: forever },
);

function child(request) {
  const { task } = request;
  if (task.startsWith("Remove")) return fix(request);
  if (task.endsWith("invoices")) return { status: 400, error: "context too long" };
  if (/shipping|tax|users/.test(task)) return steps(calls("bash", { command: "npm test" }))(request);
  return { text: "Done.", ...used(9000 + 700 * task.length) };
}

installPackages();
buildDebug();
const world = await createWorld(null, { settings: { theme: "dark" } });
try {
  world.model.script = (request) => (request.users.includes(REQUEST) ? parent : child)(request);
  const cwd = dirname(world.write(join(world.home, "shop", "client.ts"), CLIENT));
  world.write(join(cwd, "package.json"), { scripts: { test: "sleep 600" } });
  const terminal = await openTerminal(world, { columns: COLUMNS, rows: ROWS, cwd });
  await terminal.submit(REQUEST);
  await terminal.shows(/audit are running/);
  await terminal.submit("/subagents");
  await terminal.shows(/users\.ts .*npm test[\s\S]*fails charge once/);
  terminal.press("Enter");
  terminal.type("Cover the timeout case too");
  await terminal.shows(/> Cover the timeout case too/);
  const svg = terminalSvg(terminal.screen({ colours: true }), COLUMNS);
  writeFileSync(join(ROOT, "docs", "inspector.svg"), svg);
} finally {
  await world.close();
}
