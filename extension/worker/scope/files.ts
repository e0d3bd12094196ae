// Makes a relative path mean the session's folder, and keeps a read that blocks from holding up the others.

import fs from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { endSession } from "./endings.ts";
import { type Scope, scopes } from "./scope.ts";
import { STALL_MS } from "./stalls.ts";
import { type Around, type Call, wrap } from "./wrap.ts";

const WITH_ONE_PATH = `access appendFile chmod chown exists lchmod lchown lstat lutimes mkdir mkdtemp mkdtempDisposable
  open opendir readdir readFile readlink realpath rm rmdir stat statfs truncate unlink utimes writeFile`.split(/\s+/);
/** Which arguments are paths. A link's target is relative to the link. */
const PATH_ARGUMENTS: [string, number[]][] = [
  ...WITH_ONE_PATH.map((name): [string, number[]] => [name, [0]]),
  ...["copyFile", "cp", "link", "rename"].map((name): [string, number[]] => [name, [0, 1]]),
  ["symlink", [1]],
];
/** These take a path, and no thread until they are used. */
const OPENERS = ["createReadStream", "createWriteStream", "openAsBlob", "watch", "watchFile", "unwatchFile"];
/** Half of the threads that the host gives a worker. Each call that blocks keeps one. */
const MAX_OPEN_CALLS = 128;
const LAST_CALLS_MS = 300;
const POLL_MS = 5;

let openCalls = 0;

function located(path: unknown, cwd: string): unknown {
  if (Buffer.isBuffer(path)) return isAbsolute(path.toString()) ? path : Buffer.concat([Buffer.from(`${cwd}/`), path]);
  if (typeof path !== "string" || path === "" || isAbsolute(path)) return path;
  // To tidy `link/..` away would change its meaning.
  return process.platform === "win32" ? resolve(cwd, path) : `${cwd}/${path}`;
}

function locating(indexes: number[]): Around {
  return (original, args) => {
    const scope = scopes.getStore();
    if (scope) for (const index of indexes) args[index] = located(args[index], scope.cwd);
    return original(...args);
  };
}

const counting: Around = (original, args) => {
  const scope = scopes.getStore();
  if (!scope) return original(...args);
  const finish = (): void => void (scope.fileCalls.delete(args) && openCalls--);
  const callback = args.at(-1);
  if (typeof callback === "function") {
    args[args.length - 1] = (...results: unknown[]) => {
      finish();
      callback(...results);
    };
  }
  scope.fileCalls.add(args);
  if (++openCalls === MAX_OPEN_CALLS) void spendIfStuck(scope);
  try {
    const result = original(...args);
    return result instanceof Promise ? result.finally(finish) : result;
  } catch (error) {
    finish();
    throw error;
  }
};

/** Nothing but the end of the process frees a thread that waits for a pipe or a dead mount. */
export async function spendIfStuck(scope: Scope): Promise<void> {
  const { fileCalls, witness } = scope;
  const calls = [...fileCalls];
  for (let waited = 0; calls.some((call) => fileCalls.has(call)); waited += POLL_MS) {
    if (waited >= LAST_CALLS_MS) return witness?.spend();
    await sleep(POLL_MS);
  }
}

/** A pipe that nobody writes to would stop the whole worker, so the wait for it has an end. */
function readPipe(path: string): Buffer {
  const pipe = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  const chunks: Buffer[] = [];
  try {
    for (const deadline = performance.now() + STALL_MS; performance.now() < deadline; ) {
      const chunk = readSome(pipe);
      if (chunk?.length) chunks.push(chunk);
      else if (chunk && chunks.length > 0) return Buffer.concat(chunks);
      else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, POLL_MS);
    }
  } finally {
    fs.closeSync(pipe);
  }
  const cause = "blocks its process to read a pipe";
  scopes.getStore()?.witness?.afterStall(cause);
  endSession(cause);
}

/** Empty when the pipe has no writer, and absent when its writer is silent. */
function readSome(pipe: number): Buffer | undefined {
  const buffer = Buffer.allocUnsafe(65_536);
  try {
    return buffer.subarray(0, fs.readSync(pipe, buffer));
  } catch (error) {
    if (Object(error).code !== "EAGAIN") throw error;
  }
}

function isPipe(path: unknown): path is string {
  try {
    return typeof path === "string" && Boolean(fs.statSync(path, { throwIfNoEntry: false })?.isFIFO());
  } catch {
    return false;
  }
}

function readFileSync(original: Call, [path, options]: Parameters<Call>): unknown {
  if (!scopes.getStore() || !isPipe(path)) return original(path, options);
  const encoding = typeof options === "string" ? options : options?.encoding;
  return encoding ? readPipe(path).toString(encoding) : readPipe(path);
}

export function scopeFiles(): void {
  wrap(fs, "readFileSync", readFileSync);
  for (const [name, indexes] of PATH_ARGUMENTS) {
    for (const owner of [fs, fs.promises]) {
      wrap(owner, name, locating(indexes));
      wrap(owner, name, counting);
    }
    wrap(fs, `${name}Sync`, locating(indexes));
  }
  for (const name of OPENERS) wrap(fs, name, locating([0]));
  wrap(fs.promises, "watch", locating([0]));
}
