// Waiting on conditions, and looking at processes.
//
//   await until(() => value, "what is awaited")   // polls until truthy, and returns the value
//   isAlive(pid)                                   // a zombie is not
//   kill(pid, signal = "SIGKILL")                  // does nothing when it has gone
//   processesWith("NAME=value")                    // [{ pid, ppid, args }] by environment; throws where it cannot see them
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** Long enough for a machine that is busy with other work. Only a failing test waits it out. */
export const DEADLINE_MS = 90_000;
/** The product promises to end a tree within 3 s. The rest is for a busy machine to notice. */
export const PROMISED_END_MS = 3500;
const FIRST_POLL_MS = 20;
const SLOWEST_POLL_MS = 100;

export async function until(condition, what = String(condition), deadlineMs = DEADLINE_MS) {
  const end = Date.now() + deadlineMs;
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause + 2, SLOWEST_POLL_MS)) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > end) throw new Error(`Waited ${deadlineMs} ms for ${what}`);
    await sleep(pause);
  }
}

export function kill(pid, signal = "SIGKILL") {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
    return false;
  }
}

export const isAlive = (pid) => stat(pid)[0] !== "Z" && kill(pid, 0);

/** False without /proc, and where it hides environments or belongs to another pid namespace. */
export const canSeeProcesses = () =>
  proc("self", "stat").startsWith(`${process.pid} `) && proc("self", "environ") !== "";

const pids = () => readdirSync("/proc").filter((name) => /^\d+$/.test(name));

/** Older than any world, so not worth reading. */
let older = new Set(canSeeProcesses() ? pids() : []);

export function processesWith(variable) {
  if (!canSeeProcesses()) throw new Error("This test looks at processes, and needs Linux's /proc to see them");
  const running = pids();
  // The pid of one that has ended can be given out again.
  older = new Set(running.filter((pid) => older.has(pid)));
  return running
    .filter((pid) => !older.has(pid) && proc(pid, "environ").split("\0").includes(variable))
    .map((pid) => ({
      pid: Number(pid),
      ppid: Number(stat(pid)[1]),
      args: proc(pid, "cmdline").split("\0").filter(Boolean),
    }));
}

/** The fields after the program's name, which may hold spaces and brackets. */
const stat = (pid) => proc(pid, "stat").split(") ").at(-1).split(" ");

export function proc(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return ""; // It has gone, or is another user's.
  }
}
