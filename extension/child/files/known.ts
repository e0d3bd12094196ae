// The version of each file that a child knows, so that its `write` does not replace what it has never seen.

import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import { lastMark } from "./writers.ts";

/** A larger file is told by its size and time. */
const HASHED_BYTES = 4 << 20;
const VERSION_DIGITS = 16;
const ABSENT = "absent";

export async function versionOf(path: string): Promise<string> {
  try {
    const found = await stat(path);
    if (!found.isFile() || found.size > HASHED_BYTES) return `${found.size}@${found.mtimeMs}`;
    const content = await readFile(path);
    return createHash("sha256").update(content).digest("hex").slice(0, VERSION_DIGITS);
  } catch {
    return ABSENT;
  }
}

/** All paths are real ones. */
export class KnownFiles {
  readonly #versions = new Map<string, string>();

  learn(path: string, version: string): void {
    this.#versions.set(path, version);
  }

  forget(path: string): void {
    this.#versions.delete(path);
  }

  /** Whether the file holds something else than the child last read or wrote. */
  async isOutdated(path: string): Promise<boolean> {
    const known = this.#versions.get(path);
    return known !== undefined && ![known, ABSENT].includes(await versionOf(path));
  }

  /**
   * For before a shell command of the child's. The function that it gives is for afterwards, and takes the changes to
   * files that the command names as the child's own, unless another child's tool has been at them meanwhile.
   */
  async followCommand(command: string): Promise<() => Promise<void>> {
    const marks = new Map<string, string>();
    for (const path of [...this.#versions.keys()].filter((known) => command.includes(basename(known)))) {
      const mark = await lastMark(path);
      if (!(await this.isOutdated(path))) marks.set(path, mark);
    }
    return async () => {
      for (const [path, mark] of marks) {
        const version = await versionOf(path);
        if (mark === (await lastMark(path))) this.learn(path, version);
      }
    };
  }
}
