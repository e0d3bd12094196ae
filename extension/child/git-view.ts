// A read-only view of git, for a child with no shell. The model chooses no flag, since some write files or run programs.

import { spawn } from "node:child_process";
import { once } from "node:events";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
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
  ...["-c", "core.quotePath=false"],
];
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

function argumentsOf({ command, revision = "", paths = [], staged, stat }: View): string[] {
  const revisions = revision.split(/\s+/).filter(Boolean);
  if (revisions.some((name) => name.startsWith("-"))) throw new Error("`revision` takes revisions, not flags.");
  const where = ["--", ...paths.filter(Boolean)];
  if (command === "status") return [...COMMANDS.status, ...where];
  if (command === "diff" && revisions.length === 0 && !staged) revisions.push("HEAD");
  const flags = [...(stat ? ["--stat=200"] : []), ...(staged && command === "diff" ? ["--cached"] : [])];
  return [...COMMANDS[command], ...flags, ...revisions, ...where];
}

/** Holds one page, however much git has to say. */
async function page(view: View, cwd: string, signal: AbortSignal | undefined): Promise<string> {
  const git = spawn("git", [...CAUTIONS, ...argumentsOf(view)], { cwd, signal, windowsHide: true });
  const closed = once(git, "close");
  // It is awaited only if git gets to the end, and may fail before that.
  closed.catch(() => {});
  git.stdin.end();
  let complaint = "";
  git.stderr.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(0, ERROR_BYTES);
  });

  const start = Math.max(Math.floor(view.offset ?? 0), 0);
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

export function gitView(pi: ExtensionAPI, child: Child): void {
  child.onAssignment(({ tools }) => {
    if (!tools.includes(NAME) || pi.getAllTools().some(({ name }) => name === NAME)) return;
    pi.registerTool({
      name: NAME,
      label: "Git",
      description:
        "Read git's status, diff, log or show. A bare diff is all uncommitted changes; only status lists new files.",
      parameters: PARAMETERS as TSchema,
      execute: async (_id, view, signal, _onUpdate, ctx) => ({
        content: [{ type: "text", text: await page(view as View, ctx.cwd, signal) }],
        details: undefined,
      }),
    });
  });
}
