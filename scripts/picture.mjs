// Makes docs/live-view.svg: a capture of the real terminal UI, with the scripted model playing every part. Needs tmux.
//
//   node scripts/picture.mjs

import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createWorld, forever, queue, ROOT, steps, tool } from "../tests/support/index.mjs";
import { openTerminal } from "../tests/support/tmux.mjs";
import { terminalSvg } from "./terminal-svg.mjs";
import { buildDebug, installPackages } from "./toolchain.mjs";

const COLUMNS = 100;
const REQUEST = "Find out why checkout retries twice, and audit the handlers while you are at it.";

const AUDIT = `export const meta = { name: "audit" };
phase("Scan");
const found = await parallel(Array.from({ length: 8 }, (_, n) => () => agent("handler " + n)), { concurrency: 2 });
phase("Report");
return agent("report", { inputs: found });`;

const FINDING = `Both the HTTP client and the job queue retry a failed charge: \`client.ts:88\` and \`charge.ts:31\`.
Only the queue sends an idempotency key, so the client's retry can charge twice.`;

const used = (input) => ({ usage: { input, output: input / 20 } });
const runs = (command, input) => ({ tools: [tool("bash", { command })], ...used(input) });

const parent = queue(
  tool("subagent", { label: "trace", agent: "explorer", task: "Trace every path that retries a charge" }),
  [
    tool("subagent", { label: "fix", task: "Remove the client's retry, and add a test", background: true }),
    tool("workflow", { script: AUDIT }),
  ],
  "The client's retry is the cause. A fix and the audit are running; I will report when they end.",
);

function child(request) {
  if (request.task.startsWith("Trace")) {
    const read = { tools: [tool("read", { path: "client.ts" })], ...used(9000) };
    return steps(read, read, { text: FINDING, ...used(14_000) })(request);
  }
  if (request.task.startsWith("Remove")) return runs("sleep 600", 12_000);
  return /handler [0-4]/.test(request.task) ? { text: "Clean.", ...used(6000) } : { hold: forever };
}

installPackages();
buildDebug();
const world = await createWorld(null, { settings: { theme: "dark", tuiMode: "regular" } });
try {
  world.model.script = (request) => (request.users.includes(REQUEST) ? parent : child)(request);
  const cwd = dirname(world.write(join(world.home, "shop", "client.ts"), "export {};\n"));
  const terminal = await openTerminal(world, { columns: COLUMNS, rows: 70, cwd });
  await terminal.submit(REQUEST);
  await terminal.shows(/when they end[\s\S]*Scan .* 5\/\d.*\n.* fix .*bash/);
  const plain = terminal.screen().trimEnd().split("\n");
  const rows = { from: plain.findIndex((line) => line.includes(REQUEST)) - 1, to: plain.length };
  writeFileSync(join(ROOT, "docs", "live-view.svg"), terminalSvg(terminal.screen({ colours: true }), COLUMNS, rows));
} finally {
  await world.close();
}
