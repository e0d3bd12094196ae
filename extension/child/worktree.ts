// What is different for a child that works in a worktree, or whose delegator does.

import { existsSync } from "node:fs";
import { isAbsolute, join, relative, sep } from "node:path";
import { type ExtensionAPI, getAgentDir, loadProjectContextFiles, parseArgs } from "@earendil-works/pi-coding-agent";
import type { WorktreeBounds } from "../wire.ts";
import type { Child } from "./child.ts";
import { realPath } from "./files/target.ts";

/** The part of `path` below `folder`, if it lies there. */
function within(folder: string, path: string): string | undefined {
  const rest = relative(realPath(folder), path);
  return rest.split(sep)[0] === ".." || isAbsolute(rest) ? undefined : rest;
}

/** The same place in `to`, if `path` lies in `from`. */
function moved(path: string, from: string, to: string): string {
  const rest = within(from, path);
  return rest === undefined ? path : join(realPath(to), rest);
}

/** The worktrees that lie between `folder` and the user's own files, outermost first, and the same folder in those. */
function traceBack(worktrees: WorktreeBounds[], folder: string): { through: WorktreeBounds[]; original: string } {
  const through: WorktreeBounds[] = [];
  let original = folder;
  for (const worktree of worktrees.toReversed()) {
    if (within(worktree.path, original) === undefined) continue;
    through.unshift(worktree);
    original = moved(original, worktree.path, worktree.checkout);
  }
  return { through, original };
}

/** Throws unless the child may write at `target`, which is a real path, or absent if that is not known. */
export function guardCheckout(worktrees: WorktreeBounds[], target: string | undefined): void {
  const own = worktrees.at(-1);
  if (!own) return;
  if (!target) throw new Error("This call has no usable `path`, so it could change the user's checkout.");
  // The worktree itself lies in the checkout when the agent folder does.
  if (within(own.path, target) !== undefined) return;
  const rest = worktrees.map(({ checkout }) => within(checkout, target)).findLast((it) => it !== undefined);
  if (rest === undefined) return;
  const copy = join(own.path, rest);
  const remedy = realPath(copy) === target ? "Your worktree only links to it." : `Use ${copy} in your worktree.`;
  throw new Error(`${target} is in the user's checkout, which you may not change. ${remedy}`);
}

/** Pi would look for AGENTS.md above the worktree, and the worktree lacks one that is ignored or not committed. */
export function instructions(pi: ExtensionAPI, child: Child): void {
  let files: ReturnType<typeof loadProjectContextFiles> | undefined;

  child.onAssignment(({ worktrees, hidesContextFiles }, ctx) => {
    const { through, original } = traceBack(worktrees, realPath(ctx.cwd));
    files = undefined;
    if (through.length === 0 || hidesContextFiles || parseArgs(process.argv.slice(2)).noContextFiles) return;
    files = loadProjectContextFiles({ cwd: original, agentDir: getAgentDir() }).map(({ path, content }) => {
      const copy = through.reduce((place, worktree) => moved(place, worktree.checkout, worktree.path), path);
      return { path: existsSync(copy) ? copy : path, content };
    });
  });

  pi.on("before_agent_start", ({ systemPromptOptions }) => {
    if (files) systemPromptOptions.contextFiles = [...files];
  });
}
