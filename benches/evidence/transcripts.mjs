// What agents were shown is read from their transcripts, and not from the host's own account of a handoff.

import { readFileSync } from "node:fs";
import { textOf } from "../../tests/support/index.mjs";
import { refuse } from "../support/command.mjs";

/** The record that `workflow --json` printed. */
export function finishedRun(stdout) {
  if (stdout.length === 0) refuse("The workflow did not start.");
  const run = JSON.parse(stdout);
  if (run.status !== "done") refuse(`The workflow did not finish: ${run.error ?? run.status}`);
  return run;
}

export const agentsOf = (run, method) => run.agents.filter(({ phase }) => phase === method);

export function promptOf({ session }) {
  const entries = readFileSync(session, "utf8").trim().split("\n");
  const first = entries.map((line) => JSON.parse(line)).find((entry) => entry.message?.role === "user");
  return textOf(first.message.content);
}
