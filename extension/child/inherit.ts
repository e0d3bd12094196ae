// Gives a child what Pi has no flag for, or had none for in older versions: the resources of a trusted project
// whose root is not the child's folder, a start without MCP, and no UI where the parent has none.
//
// src/pi/project.rs decides which project that is. Pi loads this file before any other extension. So a spare, which
// starts before its child is known, waits in here.

import { once } from "node:events";
import { type ExtensionAPI, main, parseArgs } from "@earendil-works/pi-coding-agent";
import type { Project } from "../pi-internals/project.ts";
import { adjustSessionStart } from "../pi-internals/session-start.ts";

const PROJECT_FLAG = "subagent-project";
/** The child's folder is a copy of the project, so its own resources would be the same ones again. */
const WORKTREE_FLAG = "subagent-worktree";
export const NO_MCP_FLAG = "no-mcp";
export const NO_UI_FLAG = "subagent-no-ui";
/** This flag and all that follows it are for the wait alone. */
const WAIT_FLAG = "--subagent-wait";
export const OWN_FLAGS = [PROJECT_FLAG, WORKTREE_FLAG, NO_MCP_FLAG, NO_UI_FLAG];

export function projectIn(flags: Map<string, string | boolean>): Project | undefined {
  const root = flags.get(PROJECT_FLAG);
  return typeof root === "string" ? { root, isWorktree: flags.has(WORKTREE_FLAG) } : undefined;
}

/** Waits for the host's line, and then has the folder and command line of a Pi that was started for the child. */
async function awaitChild(): Promise<void> {
  const { args, cwd }: { args: string[]; cwd: string } = JSON.parse(await firstLine());
  process.chdir(cwd);
  process.env.PWD = cwd;
  process.argv.splice(process.argv.indexOf(WAIT_FLAG), Infinity, ...args);
}

/** What follows it is left for Pi. */
async function firstLine(): Promise<string> {
  const { stdin } = process;
  let received = Buffer.alloc(0);
  const quit = (): never => process.exit();
  stdin.on("end", quit);
  while (!received.includes("\n")) {
    await once(stdin, "readable");
    received = Buffer.concat([received, stdin.read() ?? Buffer.alloc(0)]);
  }
  stdin.off("end", quit);
  const end = received.indexOf("\n");
  stdin.unshift(received.subarray(end + 1));
  return received.toString("utf8", 0, end);
}

export default async function inherit(pi: ExtensionAPI): Promise<void> {
  const isSpare = process.argv.includes(WAIT_FLAG);
  if (isSpare) await awaitChild();
  const flags = parseArgs(process.argv.slice(2)).unknownFlags;
  const project = projectIn(flags);
  adjustSessionStart(flags.has(NO_UI_FLAG) ? "absent" : "present");
  if (project) await (await import("../pi-internals/project.ts")).startWith(project);
  if (isSpare) {
    // Pi has read its flags already, so it must begin again.
    await main(process.argv.slice(2));
    process.exit();
  }
  for (const name of OWN_FLAGS.filter((own) => flags.has(own))) pi.registerFlag(name, { type: "boolean" });
  // A Pi that does not know the flag leaves its MCP extension out when another has this command.
  if (flags.has(NO_MCP_FLAG)) pi.registerCommand("mcp", { handler: async () => {} });
}
