// What Linux knows about a process. Memory is in bytes, and each figure is 0 once the process has gone.

import { setTimeout as sleep } from "node:timers/promises";
import { proc } from "../../tests/support/index.mjs";

const SAMPLE_MS = 50;

const field = (pid, file, name) => Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(proc(pid, file))?.[1] ?? 0);

/** The kernel's own high-water mark of resident memory, which misses no spike. */
export const peakResident = (pid) => field(pid, "status", "VmHWM") * 1024;

/** Resident memory with each shared page divided among its users, so that a sum counts it once. */
export const proportionalResident = (pid) => field(pid, "smaps_rollup", "Pss") * 1024;

export const memoryOf = (world) => world.processes().reduce((total, { pid }) => total + proportionalResident(pid), 0);

/** Of all the world's processes, and of those that they have waited for. Linux counts it in hundredths of a second. */
export function processorMsOf(world) {
  const ticks = world.processes().flatMap(({ pid }) => proc(pid, "stat").split(") ").at(-1).split(" ").slice(11, 15));
  return ticks.reduce((total, count) => total + 10 * count, 0);
}

/** To files and pipes, by the process and by the descendants that have been waited for. */
export const written = (pid) => field(pid, "io", "wchar");

/** The highest value that `read` gives until `work` settles. */
export async function highestDuring(work, read) {
  const ended = work.then(() => true);
  let highest = read();
  while (!(await Promise.race([ended, sleep(SAMPLE_MS)]))) highest = Math.max(highest, read());
  return highest;
}
