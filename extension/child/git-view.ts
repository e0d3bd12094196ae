// A read-only view of git, for a child with no shell. The model chooses no flag, since some write files or run programs.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { cp, mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { devNull, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { ExtensionAPI, ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import type { TSchema } from "typebox";
import type { Child } from "./child.ts";

const NAME = "git_view";
const PAGE_BYTES = 48 * 1024;
const ERROR_BYTES = 2048;
/** Without these, git would refresh the index, or run a program that the repository's config names. */
const CAUTIONS = [
  "--no-pager",
  "--no-optional-locks",
  ...["core.fsmonitor=false", "diff.autoRefreshIndex=false", "log.showSignature=false"].flatMap((it) => ["-c", it]),
  ...["core.quotePath=false", "core.splitIndex=false", `core.hooksPath=${devNull}`].flatMap((it) => ["-c", it]),
];
const FILE_TOOLS = ["read", "edit", "write", "grep", "find", "ls", "bash", "powershell"];
const PLAIN_PATCH = ["--no-color", "--no-ext-diff", "--no-textconv"];
const COMMANDS: Record<string, string[]> = {
  status: ["status", "--porcelain", "--branch", "--untracked-files=all"],
  diff: ["diff", ...PLAIN_PATCH],
  log: ["log", ...PLAIN_PATCH, "--max-count=100", "--format=%h %as %an: %s"],
  show: ["show", ...PLAIN_PATCH],
};

interface View {
  command: string;
  revision?: string;
  paths?: string[];
  staged?: boolean;
  stat?: boolean;
  offset?: number;
}

interface Place {
  cwd: string;
  signal?: AbortSignal;
  env?: NodeJS.ProcessEnv;
}

const PARAMETERS = {
  type: "object",
  properties: {
    command: { type: "string", enum: Object.keys(COMMANDS) },
    revision: { type: "string", description: "Such as HEAD~2, main...HEAD, or HEAD:path for show" },
    paths: { type: "array", items: { type: "string" } },
    staged: { type: "boolean", description: "diff only what is staged" },
    stat: { type: "boolean", description: "File names and sizes instead of the patch" },
    offset: { type: "number", description: "Bytes to skip, to read on" },
  },
  required: ["command"],
};

function argumentsOf({ command, revision = "", paths = [], staged, stat }: View, start: string): string[] {
  const revisions = revision.split(/\s+/).filter(Boolean);
  if (revisions.some((name) => name.startsWith("-"))) throw new Error("`revision` takes revisions, not flags.");
  const where = ["--", ...paths.filter(Boolean)];
  if (command === "status") return [...COMMANDS.status, ...where];
  if (command === "diff" && revisions.length === 0 && !staged) revisions.push(start);
  const flags = [...(stat ? ["--stat=200"] : []), ...(staged && command === "diff" ? ["--cached"] : [])];
  return [...COMMANDS[command], ...flags, ...revisions, ...where];
}

/** Holds one page, however much git has to say. */
async function page(args: string[], place: Place, offset = 0): Promise<string> {
  const git = spawn("git", [...CAUTIONS, ...args], { ...place, windowsHide: true });
  const closed = once(git, "close");
  // It is awaited only if git gets to the end, and may fail before that.
  closed.catch(() => {});
  git.stdin.end();
  let complaint = "";
  git.stderr.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(0, ERROR_BYTES);
  });

  const start = Math.max(Math.floor(offset), 0);
  let position = 0;
  let kept = Buffer.alloc(0);
  for await (const chunk of git.stdout as AsyncIterable<Buffer>) {
    kept = Buffer.concat([kept, chunk.subarray(Math.max(start - position, 0))]);
    position += chunk.length;
    if (kept.length <= PAGE_BYTES) continue;
    git.kill();
    const end = kept.lastIndexOf("\n", PAGE_BYTES) + 1 || PAGE_BYTES;
    return `${kept.toString("utf8", 0, end)}\n[There is more. Read on with offset ${start + end}.]`;
  }
  const [code] = await closed;
  if (code !== 0) throw new Error(complaint.trim() || `git ended with code ${code}.`);
  return kept.toString("utf8") || "(nothing)";
}

/** Git compares only the files that its index lists. So the new ones are entered in a copy of the index. */
async function pageWithNewFiles(args: string[], place: Place, offset?: number): Promise<string> {
  const index = resolve(place.cwd, (await page(["rev-parse", "--git-path", "index"], place)).trimEnd());
  const folder = await mkdtemp(join(tmpdir(), "pi-git-view-"));
  try {
    const env = { ...process.env, GIT_INDEX_FILE: join(folder, "index") };
    await cp(index, env.GIT_INDEX_FILE, { preserveTimestamps: true });
    const lacking = await page(["add", "--intent-to-add", "--ignore-errors", "--", ":/"], { ...place, env }).then(
      () => "",
      (error: Error) => `[Some new files are not shown. ${error.message}]\n`,
    );
    return lacking + (await page(args, { ...place, env }, offset));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/**
 * Whether the child's file tools see the folder that git would. An extension may have replaced them to work on another
 * machine, or only to draw them differently. So a replaced `read` is asked for a file that has just been put here.
 */
async function filesAreHere(pi: ExtensionAPI, ctx: ExtensionToolContext): Promise<boolean> {
  const active = pi.getActiveTools();
  const fileTools = pi.getAllTools().filter(({ name }) => FILE_TOOLS.includes(name) && active.includes(name));
  const replaced = fileTools.filter(({ sourceInfo }) => sourceInfo.source !== "builtin").map(({ name }) => name);
  if (!active.includes("read")) return replaced.length === 0;
  if (!replaced.includes("read")) return true;

  const hasGitFolder = (await stat(join(ctx.cwd, ".git")).catch(() => undefined))?.isDirectory();
  const [path, token] = [join(hasGitFolder ? ".git" : "", `.git-view-${crypto.randomUUID()}`), crypto.randomUUID()];
  await writeFile(join(ctx.cwd, path), token);
  try {
    const { result } = await ctx.executeTool("read", { path });
    return JSON.stringify(result.content).includes(token);
  } finally {
    await rm(join(ctx.cwd, path), { force: true });
  }
}

export function gitView(pi: ExtensionAPI, child: Child): void {
  let areFilesHere: Promise<boolean> | undefined;

  async function show(view: View, ctx: ExtensionToolContext, signal?: AbortSignal): Promise<string> {
    areFilesHere ??= filesAreHere(pi, ctx);
    if (!(await areFilesHere)) {
      throw new Error(`${NAME} runs git on this machine, and your file tools work elsewhere. Use those instead.`);
    }
    const start = child.assignment?.worktreeStart;
    const read = start && view.command === "diff" && !view.staged ? pageWithNewFiles : page;
    return read(argumentsOf(view, start ?? "HEAD"), { cwd: ctx.cwd, signal }, view.offset);
  }

  child.onAssignment(({ tools, worktreeStart }) => {
    areFilesHere = undefined;
    if (!tools.includes(NAME) || pi.getAllTools().some(({ name }) => name === NAME)) return;
    const bareDiff = worktreeStart
      ? "all the work in this worktree, committed or not, with new files"
      : "all uncommitted changes; only status lists new files";
    pi.registerTool({
      name: NAME,
      label: "Git",
      description: `Read git's status, diff, log or show. A bare diff is ${bareDiff}.`,
      parameters: PARAMETERS as TSchema,
      execute: async (_id, view, signal, _onUpdate, ctx) => ({
        content: [{ type: "text", text: await show(view as View, ctx, signal) }],
        details: undefined,
      }),
    });
  });
}
