// Tells the person of results that wait for another session of this project.

import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { hostCommand } from "./binary.ts";
import { tell } from "./notify.ts";

const PATIENCE_MS = 10_000;

/** The binary is asked only if some other session is owed anything. */
export async function tellOfWaitingResults(ctx: ExtensionContext, ledgers: string): Promise<void> {
  const session = ctx.sessionManager.getSessionId();
  const others = (await readdir(ledgers)).filter((name) => name !== session);
  const pending = await Promise.all(others.map((name) => readdir(join(ledgers, name, "pending")).catch(() => [])));
  if (!pending.flat().some((file) => file.endsWith(".json"))) return;
  const { program, options } = hostCommand();
  const { stdout } = await promisify(execFile)(program, ["waiting", "--", ctx.cwd, session], {
    ...options,
    timeout: PATIENCE_MS,
  });
  if (stdout.trim()) tell(ctx, stdout.trim());
}
