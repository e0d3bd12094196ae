// Starts a session's commands in its own folder, with its own variables, and in its own tree of processes.

import childProcess, { ChildProcess } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { basename, delimiter, resolve } from "node:path";
import { scopes } from "./scope.ts";
import { watchingForStall } from "./stalls.ts";
import { type Around, wrap } from "./wrap.ts";

const IS_WINDOWS = process.platform === "win32";

/** What Node makes of every way to start a process. */
interface Spawn {
  file: string;
  args: string[];
  cwd?: string;
  envPairs?: string[];
  stdio?: unknown;
  windowsVerbatimArguments?: boolean;
}

/** Node would take the worker's real folder and variables. The options are the second argument or the third. */
const withSurroundings: Around = (original, args) => {
  const scope = scopes.getStore();
  if (!scope) return original(...args);
  const hasList = Array.isArray(args[1]) || (args[1] == null && args[2] != null && typeof args[2] === "object");
  const at = hasList ? 2 : 1;
  const isCallback = typeof args[at] === "function";
  const options = isCallback ? {} : args[at];
  const cwd = options?.cwd instanceof URL ? options.cwd : resolve(scope.cwd, String(options?.cwd ?? ""));
  args.splice(at, isCallback ? 0 : 1, { ...options, cwd, env: options?.env ?? { ...scope.env } });
  return original(...args);
};

function prefixed(spawn: Spawn): Spawn {
  const [file, ...prefix] = scopes.getStore()?.commandPrefix ?? [];
  // On Windows the prefix passes on only the three standard streams.
  const needsMoreStreams = IS_WINDOWS && Array.isArray(spawn.stdio) && spawn.stdio.length > 3;
  // A missing program must fail as callers expect, with an error and not with an exit code.
  if (!file || needsMoreStreams || !isProgram(spawn)) return spawn;
  const word = (path: string): string => (IS_WINDOWS && spawn.windowsVerbatimArguments ? `"${path}"` : path);
  return { ...spawn, file, args: [word(file), ...prefix, word(spawn.file), ...spawn.args.slice(1)] };
}

function isProgram({ file, cwd = ".", envPairs = [] }: Spawn): boolean {
  const pair = envPairs.find((each) => (IS_WINDOWS ? /^PATH=/i : /^PATH=/).test(each));
  const path = (pair?.slice("PATH=".length) ?? "/usr/bin:/bin").split(delimiter);
  const folders = basename(file) !== file ? ["."] : IS_WINDOWS ? [".", ...path] : path;
  const names = IS_WINDOWS ? [file, `${file}.com`, `${file}.exe`].filter((name) => /\.(com|exe)$/i.test(name)) : [file];
  return folders.some((folder) => names.some((name) => mayRun(resolve(cwd, folder, name))));
}

function mayRun(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function scopeProcesses(): void {
  for (const name of ["spawn", "exec", "execFile", "fork", "spawnSync", "execSync", "execFileSync"]) {
    wrap(childProcess, name, withSurroundings);
  }
  // The prefix goes in below those, where a shell has been chosen and the caller's errors do not show it.
  wrap(ChildProcess.prototype, "spawn", (original, [spawn], child: ChildProcess) => {
    const result = original(prefixed(spawn));
    // The host has already ended this session's processes, and will not look again.
    if (scopes.getStore()?.isClosed) child.kill("SIGKILL");
    return result;
  });
  wrap(Object(process).binding("spawn_sync"), "spawn", (original, [spawn]) =>
    watchingForStall(() => original(prefixed(spawn))),
  );
}
