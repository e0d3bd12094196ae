// Notices a file in the worker's real folder. Native code has put it there, which knows nothing of a session's folder.

import { readdirSync } from "node:fs";
import type { Patch } from "./patches.ts";

const FOLDER = process.cwd();
const seen = new Set(readdirSync(FOLDER));

export function newStrays(): Patch[] {
  const names = readdirSync(FOLDER).filter((name) => !seen.has(name));
  for (const name of names) seen.add(name);
  return names.map((name) => ({ reason: `makes ${name} from native code, by a relative path`, traces: [name] }));
}
