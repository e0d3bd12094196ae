// What a session has to itself in a process of its own, and must still have in a worker:
// its command line, and a tree of processes that can be ended without touching a sibling's.

import { AsyncLocalStorage } from "node:async_hooks";
import { ChildProcess } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";

export interface Scope {
  argv: string[];
  /** Goes in front of each command, and tags its processes as this session's. See src/tree/branch.rs. */
  commandPrefix: string[];
  isClosed: boolean;
}

/** What `spawn`, `exec` and `fork` all hand to `ChildProcess`. */
interface SpawnOptions {
  file: string;
  args: string[];
  cwd?: string;
  envPairs?: string[];
}

/** All work that a session sets off, however late, runs in its scope. */
export const scopes = new AsyncLocalStorage<Scope>();

export function keepSessionsApart(): void {
  const { argv } = process;
  Object.defineProperty(process, "argv", { get: () => scopes.getStore()?.argv ?? argv });

  const prototype = ChildProcess.prototype as unknown as { spawn(options: SpawnOptions): unknown };
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const scope = scopes.getStore();
    const [file, ...prefix] = scope?.commandPrefix ?? [];
    // A missing program must fail as callers expect, with an error and not with an exit code.
    if (!file || !isProgram(options)) return spawn.call(this, options);
    const args = [file, ...prefix, options.file, ...options.args.slice(1)];
    const result = spawn.call(this, { ...options, file, args });
    // The host has already ended this session's processes, and will not look again.
    if (scope?.isClosed) (this as unknown as ChildProcess).kill("SIGKILL");
    return result;
  };
}

function isProgram({ file, cwd = ".", envPairs = [] }: SpawnOptions): boolean {
  const path = envPairs.find((pair) => pair.startsWith("PATH="))?.slice("PATH=".length) ?? "/usr/bin:/bin";
  const folders = file.includes("/") ? ["."] : path.split(delimiter);
  return folders.some((folder) => existsSync(resolve(cwd, folder, file)));
}
