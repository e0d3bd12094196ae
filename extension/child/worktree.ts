// Keeps the `write` and `edit` of a child that has a worktree out of the user's checkout.

import { readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

/** The spaces that Pi's file tools turn into plain ones. */
const UNICODE_SPACES = /[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g;
/** Git Bash's /c/, WSL's /mnt/c/ and Cygwin's /cygdrive/c/. */
const SHELL_DRIVE = /^\/(?:mnt\/|cygdrive\/)?([a-z])(?:\/|$)/i;
const HOME = process.platform === "win32" ? /^~(?=$|[/\\])/ : /^~(?=$|\/)/;

/** The path that Pi's file tools would open. Pi does not export its own function for this. */
function asPiReadsIt(given: string, cwd: string): string {
  let path = given.replace(UNICODE_SPACES, " ").replace(/^@/, "");
  if (process.platform === "win32") path = path.replace(SHELL_DRIVE, "$1:/");
  return resolve(cwd, path.startsWith("file://") ? fileURLToPath(path) : path.replace(HOME, homedir));
}

/** Where a write would land, through any links, though the file and its folders may not exist yet. */
function destination(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT" || dirname(path) === path) return path;
  }
  const folder = destination(dirname(path));
  try {
    return destination(resolve(folder, readlinkSync(path)));
  } catch {
    return join(folder, basename(path));
  }
}

/** The part of `path` below `folder`, if it lies there. */
function within(folder: string, path: string): string | undefined {
  const rest = relative(destination(folder), path);
  return rest.split(sep)[0] === ".." || isAbsolute(rest) ? undefined : rest;
}

export function worktree(pi: ExtensionAPI, child: Child): void {
  pi.on("tool_call", ({ toolName, input }, ctx) => {
    const bounds = child.assignment?.worktree;
    if (!bounds || (toolName !== "write" && toolName !== "edit")) return;
    const target = destination(asPiReadsIt(String((input as { path?: unknown }).path), ctx.cwd));
    // The worktree itself lies in the checkout when the agent folder does.
    const inCheckout = within(bounds.path, target) === undefined ? within(bounds.checkout, target) : undefined;
    if (inCheckout === undefined) return;
    const own = join(bounds.path, inCheckout);
    const remedy = destination(own) === target ? "Your worktree only links to it." : `Use ${own} in your worktree.`;
    return { block: true, reason: `${target} is in the user's checkout, which you may not change. ${remedy}` };
  });
}
