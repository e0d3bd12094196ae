// Follows each shell call to its processes, so that the host can tell whether they work. It ends them gently, where Pi
// would kill them at once: git then removes its lock, and a script's trap runs.

import { AsyncLocalStorage } from "node:async_hooks";
import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Around, surround } from "../pi-internals/execution.ts";
import type { Child } from "./child.ts";

/** Within `ABORT_PATIENCE` of src/child/conversation/mod.rs. */
const GRACE_MS = 900;
const POLL_MS = 20;

const onSpawn = new AsyncLocalStorage<(started: ChildProcess) => void>();
// A runtime that does not publish this leaves commands unmeasured, and to Pi's own kill.
subscribe("child_process", (message) => onSpawn.getStore()?.((message as { process: ChildProcess }).process));

/** Whether anything got it. A negative id is a process group. */
function signal(id: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(id, name);
  } catch {
    return false;
  }
}

class RunningCommand {
  readonly started: number[] = [];
  readonly kill = new AbortController();
  reason?: string;
  ending?: Promise<void>;

  /** `members` are all its processes, where the host can see them. Some may have left its group. */
  end(members: number[] = []): void {
    this.ending ??= this.#end(members.length > 0 ? members : this.started.map((pid) => -pid));
  }

  async #end(ids: number[]): Promise<void> {
    let left = process.platform === "win32" ? [] : ids.filter((id) => signal(id, "SIGTERM"));
    for (let waited = 0; left.length > 0 && waited < GRACE_MS; waited += POLL_MS) {
      await sleep(POLL_MS);
      left = left.filter((id) => signal(id, 0));
    }
    for (const id of left) signal(id, "SIGKILL");
    this.kill.abort();
  }
}

/** What a call that we ended has printed, be it a result or an error. */
function outputOf(outcome: unknown): string {
  const { message, content } = Object(outcome);
  return String(message ?? content?.[0]?.text ?? "").replace(/(^|\n\n)Command (aborted|exited with code \d+)$/, "");
}

export class Commands {
  readonly #running = new Map<string, RunningCommand>();

  constructor(child: Child) {
    child.onOrder("endCommand", ([call, members, reason]: [string, number[], string]) => {
      const command = this.#running.get(call);
      if (command) Object.assign(command, { reason }).end(members);
    });
  }

  follow(shell: string, ctx: ExtensionContext): void {
    try {
      surround(ctx, shell, this.#around);
    } catch {
      // The command runs as it would in any Pi, and `doctor` names the cause.
    }
  }

  readonly #around: Around = async ({ id, signal, onUpdate }, execute) => {
    if (signal?.aborted) return execute();
    const command = new RunningCommand();
    const end = (): void => command.end();
    const note = (started: ChildProcess): void => {
      started.once("spawn", () => {
        command.started.push(Number(started.pid));
        onUpdate?.({ content: [], details: { startedProcesses: command.started } });
      });
    };
    this.#running.set(id, command);
    signal?.addEventListener("abort", end);
    const outcome = onSpawn.run(note, () => execute(command.kill.signal));
    const settled = await outcome.catch((error) => error);
    signal?.removeEventListener("abort", end);
    this.#running.delete(id);
    if (!command.ending) return outcome;
    await command.ending;
    throw new Error(`${outputOf(settled)}\n\n${command.reason ?? "Command aborted"}`.trimStart());
  };
}
