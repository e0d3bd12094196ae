// What children in any process share about the files that they write: whose turn it is, and who wrote last.

import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, rmdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getAgentDir } from "@earendil-works/pi-coding-agent";

/** Files share 4,096 slots, so the folder never needs clearing. Two that share one only wait for each other. */
const SLOT_DIGITS = 3;
/** A turn that is older belongs to a child that was killed. */
const ABANDONED_MS = 10_000;
const POLL_MS = 5;

function slotOf(realPath: string): string {
  const name = createHash("sha256").update(realPath.toLowerCase()).digest("hex").slice(0, SLOT_DIGITS);
  return join(getAgentDir(), "pi-subagent-host", "writers", name);
}

/** Waits until no other child is writing the file. Gives the function that ends the turn. */
export async function takeTurn(realPath: string): Promise<() => Promise<void>> {
  const lock = `${slotOf(realPath)}.lock`;
  const release = (): Promise<void> => rmdir(lock).catch(() => {});
  await mkdir(dirname(lock), { recursive: true, mode: 0o700 });
  for (;;) {
    try {
      await mkdir(lock);
      return release;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
    const held = await stat(lock).catch(() => undefined);
    if (held && Math.abs(Date.now() - held.mtimeMs) > ABANDONED_MS) await release();
    await sleep(POLL_MS);
  }
}

/** For a child that has the turn, before it writes. */
export const markWrite = (realPath: string): Promise<void> => writeFile(slotOf(realPath), randomUUID());

/** Differs once any child's `write` or `edit` has been at the file. */
export const lastMark = (realPath: string): Promise<string> => readFile(slotOf(realPath), "utf8").catch(() => "");
