// Gives a child what Pi has no flag for, or had none for in older versions: the resources of a trusted project
// whose root is not the child's folder, a start without MCP, and no UI where the parent has none.
//
// src/pi/project.rs decides which project that is. Pi loads this file before any other extension.

import { type ExtensionAPI, parseArgs } from "@earendil-works/pi-coding-agent";
import type { Project } from "../pi-internals/project.ts";
import { adjustSessionStart, canHideSwitch } from "../pi-internals/session-start.ts";

const PROJECT_FLAG = "subagent-project";
/** The child's folder is a copy of the project, so its own resources would be the same ones again. */
const WORKTREE_FLAG = "subagent-worktree";
export const NO_MCP_FLAG = "no-mcp";
export const NO_UI_FLAG = "subagent-no-ui";
export const OWN_FLAGS = [PROJECT_FLAG, WORKTREE_FLAG, NO_MCP_FLAG, NO_UI_FLAG];

export function projectIn(flags: Map<string, string | boolean>): Project | undefined {
  const root = flags.get(PROJECT_FLAG);
  return typeof root === "string" ? { root, isWorktree: flags.has(WORKTREE_FLAG) } : undefined;
}

export default async function inherit(pi: ExtensionAPI): Promise<void> {
  const flags = parseArgs(process.argv.slice(2)).unknownFlags;
  const project = projectIn(flags);
  adjustSessionStart(flags.has(NO_UI_FLAG) ? "absent" : "present");
  if (project) await (await import("../pi-internals/project.ts")).startWith(project);
  // The host then starts a process for the child.
  pi.on("session_before_switch", () => (canHideSwitch() ? undefined : { cancel: true }));
  for (const name of OWN_FLAGS.filter((own) => flags.has(own))) pi.registerFlag(name, { type: "boolean" });
  // A Pi that does not know the flag leaves its MCP extension out when another has this command.
  if (flags.has(NO_MCP_FLAG)) pi.registerCommand("mcp", { handler: async () => {} });
}
