// Which file a call of a file tool opens. Pi's own tool is asked: it runs with operations that note each path and
// open nothing. So no rule about spellings is copied here, where the next Pi would make it wrong.

import { readlinkSync, realpathSync } from "node:fs";
import { lstat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import {
  createEditTool,
  createFindTool,
  createGrepTool,
  createLsTool,
  createReadTool,
  createWriteTool,
} from "@earendil-works/pi-coding-agent";

/** Notes the path, and rejects: with `ENOENT` if nothing is there, so that the tool tries its next spelling. */
type Look = (path: string) => Promise<never>;

const exists = (look: Look) => (path: string) =>
  look(path).catch((error) => (error.code === "ENOENT" ? false : Promise.reject(error)));

const TOOLS = {
  read: (cwd, look) => createReadTool(cwd, { operations: { access: look, readFile: look } }),
  write: (cwd, look) => createWriteTool(cwd, { operations: { mkdir: async () => {}, writeFile: look } }),
  edit: (cwd, look) => createEditTool(cwd, { operations: { access: look, readFile: look, writeFile: look } }),
  ls: (cwd, look) => createLsTool(cwd, { operations: { exists: exists(look), stat: look, readdir: look } }),
  find: (cwd, look) => createFindTool(cwd, { operations: { exists: exists(look), glob: () => [] } }),
  grep: (cwd, look) => createGrepTool(cwd, { operations: { isDirectory: look } }),
} satisfies Record<string, (cwd: string, look: Look) => unknown>;

export type FileTool = keyof typeof TOOLS;

export const isFileTool = (name: string): name is FileTool => Object.hasOwn(TOOLS, name);

export interface Target {
  path: string;
  exists: boolean;
}

/** Nothing if the tool would not get as far as a path, or is an extension's that takes other arguments. */
export async function targetOf(tool: FileTool, input: unknown, cwd: string): Promise<Target | undefined> {
  let target: Target | undefined;
  const look: Look = async (path) => {
    target ??= { path, exists: false };
    await lstat(path);
    target = { path, exists: true };
    throw new Error("Found.");
  };
  const path = Object(input).path ?? Object(input).file_path;
  const trial = { path, pattern: "", content: "", edits: [{ oldText: "", newText: "" }] };
  await TOOLS[tool](cwd, look)
    .execute("", trial)
    .catch(() => {});
  return target;
}

/** Where a write would land, through any links, though the file and its folders may not exist yet. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT" || dirname(path) === path) return path;
  }
  const folder = realPath(dirname(path));
  try {
    return realPath(resolve(folder, readlinkSync(path)));
  } catch {
    return join(folder, basename(path));
  }
}
