// Sees which file each call of a file tool opens. It reports that as a `Touch`, and refuses two kinds of write:
// into the checkout of a child that works apart, and over a change that the child has not seen.

import type {
  ExtensionAPI,
  ExtensionContext,
  ToolCallEvent,
  ToolCallEventResult,
} from "@earendil-works/pi-coding-agent";
import { type Around, surround } from "../../pi-internals/execution.ts";
import type { Touch } from "../../wire.ts";
import type { Child } from "../child.ts";
import { REPORT_ENTRY } from "../envelope.ts";
import { guardCheckout } from "../worktree.ts";
import { KnownFiles, versionOf } from "./known.ts";
import { type FileTool, isFileTool, realPath, targetOf } from "./target.ts";
import { markWrite, takeTurn } from "./writers.ts";

const SHELLS = ["bash", "powershell"];
const LOOKS = { read: "read", ls: "listed", find: "searchedNames", grep: "searched" } as const;

/** A touch is saved in the session with the version of the file that the child knows, for when it is resumed. */
interface Report {
  touch: Touch;
  knows?: [realPath: string, version: string];
}

export class Observer {
  readonly #pi: ExtensionAPI;
  readonly #child: Child;
  readonly #known = new KnownFiles();
  readonly #reported = new Set<string>();
  readonly #afterCommands = new Map<string, () => Promise<void>>();
  /** Keeps the writes of one message in their order. */
  #lastInLine: Promise<unknown> = Promise.resolve();

  constructor(pi: ExtensionAPI, child: Child, ctx: ExtensionContext) {
    this.#pi = pi;
    this.#child = child;
    for (const entry of ctx.sessionManager.getBranch()) {
      const knows = entry.type === "custom" && entry.customType === REPORT_ENTRY && (entry.data as Report).knows;
      if (knows) this.#known.learn(...knows);
    }
  }

  async beforeCall(call: ToolCallEvent, ctx: ExtensionContext): Promise<ToolCallEventResult | undefined> {
    const { toolName: tool, toolCallId, input } = call;
    if (isFileTool(tool)) return this.#observe(tool, ctx);
    this.#reportOnce({ kind: "used", tool });
    if (!SHELLS.includes(tool)) return;
    this.#afterCommands.set(toolCallId, await this.#known.followCommand(String(Object(input).command)));
  }

  async afterCall(toolCallId: string): Promise<void> {
    await this.#afterCommands.get(toolCallId)?.();
    this.#afterCommands.delete(toolCallId);
  }

  #observe(tool: FileTool, ctx: ExtensionContext): ToolCallEventResult | undefined {
    const isWriter = tool === "write" || tool === "edit";
    const source = this.#pi.getAllTools().find(({ name }) => name === tool)?.sourceInfo.source;
    if (source !== "builtin") this.#reportOnce({ kind: "replaced", tool });
    try {
      surround(ctx, tool, isWriter ? this.#aroundWrite(tool, ctx.cwd) : this.#aroundLook(tool, ctx.cwd));
    } catch (error) {
      if (isWriter) return { block: true, reason: (error as Error).message };
      this.#reportOnce({ kind: "used", tool });
    }
  }

  #aroundLook(tool: keyof typeof LOOKS, cwd: string): Around {
    return async ({ input }, execute) => {
      const target = await targetOf(tool, input, cwd);
      if (!target) {
        this.#reportOnce({ kind: "used", tool });
        return execute();
      }
      const touch: Touch = { kind: target.exists ? LOOKS[tool] : "missed", path: target.path };
      // Taken first, so that a change during the read counts as unseen.
      const knows: Report["knows"] =
        tool === "read" ? [realPath(target.path), await versionOf(target.path)] : undefined;
      this.#report({ touch, knows });
      return execute();
    };
  }

  #aroundWrite(tool: "write" | "edit", cwd: string): Around {
    return async ({ id, input }, execute) => {
      const admitted = this.#lastInLine.then(() => this.#admit(tool, input, cwd));
      this.#lastInLine = admitted.catch(() => this.#child.report({ refused: id }));
      const turn = await admitted;
      if (!turn) return execute();
      const { path, end } = turn;
      try {
        // An edit keeps what others wrote, but does not show it to the child.
        const isOutdated = await this.#known.isOutdated(path);
        if (isOutdated && tool === "write") {
          this.#child.report({ refused: id });
          throw this.#unseenChange(path);
        }
        await markWrite(path);
        const result = await execute();
        const knows: Report["knows"] = isOutdated ? undefined : [path, await versionOf(path)];
        if (!Object(result).isError) this.#report({ touch: { kind: "wrote", path }, knows });
        return result;
      } finally {
        await end();
      }
    };
  }

  /** Nothing if the file is not known, and may be any. */
  async #admit(tool: FileTool, input: unknown, cwd: string) {
    const target = await targetOf(tool, input, cwd);
    const path = target && realPath(target.path);
    guardCheckout(this.#child.assignment?.worktrees ?? [], path);
    if (path) return { path, end: await takeTurn(path) };
    this.#reportOnce({ kind: "used", tool });
  }

  #unseenChange(path: string): Error {
    const canRead = this.#pi.getActiveTools().includes("read");
    // We would never see such a child look, so it is stopped only once.
    if (!canRead) this.#known.forget(path);
    const remedy = `${canRead ? "Read it again with `read`" : "Look at it again"}, and keep those changes.`;
    return new Error(`Nothing was written: ${path} has changed since you saw it, maybe by another agent. ${remedy}`);
  }

  #report(report: Report): void {
    if (report.knows) this.#known.learn(...report.knows);
    this.#child.report({ ...report });
  }

  #reportOnce(touch: Touch): void {
    const text = JSON.stringify(touch);
    if (!this.#reported.has(text)) this.#report({ touch });
    this.#reported.add(text);
  }
}
