// Which package a file belongs to, and what follows from that.

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";

interface Manifest {
  name?: string;
  version?: string;
  pi?: unknown;
  peerDependencies?: object;
  optionalDependencies?: object;
}

const INSTALLED = /^.*[\\/]node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;
const PI = /\/pi-coding-agent$/;
/** To evaluate this much code for each session costs next to nothing. */
const SMALL_BYTES = 32 * 1024;

const verdicts = new Map<string, boolean>();

/** The folder of the installed package that has this file. */
const installedAt = (file: string): string | undefined => INSTALLED.exec(file)?.[0];

function manifestIn(folder: string): Manifest | undefined {
  try {
    return Object(JSON.parse(readFileSync(join(folder, "package.json"), "utf8").trim()));
  } catch {
    return undefined;
  }
}

function manifestAbove(path: string): Manifest {
  const folder = dirname(path);
  return manifestIn(folder) ?? (folder === path ? {} : manifestAbove(folder));
}

export const isOurs = (file: string): boolean => manifestIn(dirname(dirname(file)))?.name === "pi-subagent-host";

/** A library is loaded once for the worker. It is a large installed package of JavaScript that is not made for Pi. */
export function isLibrary(file: string, importer: string): boolean {
  const folder = installedAt(file);
  if (!folder || folder === installedAt(importer) || /\.[cm]?tsx?$/.test(file)) return false;
  if (!verdicts.has(folder)) verdicts.set(folder, !isMadeForPi(folder) && isLarge(folder));
  return Boolean(verdicts.get(folder));
}

function isMadeForPi(folder: string): boolean {
  const { pi, peerDependencies } = manifestIn(folder) ?? {};
  return Boolean(pi) || Object.keys(peerDependencies ?? {}).some((name) => PI.test(name));
}

/** Native code counts as large, since it cannot be loaded again. */
function isLarge(root: string): boolean {
  const folders = [root];
  let bytes = 0;
  for (const folder of folders) {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (entry.isDirectory() && entry.name !== "node_modules") folders.push(path);
      if (entry.isFile() && /\.[cm]?js$/.test(path)) bytes += statSync(path).size;
      if (bytes > SMALL_BYTES || /\.(node|wasm)$/.test(path)) return true;
    }
  }
  // Such a package is the front of one that has the native code.
  return manifestIn(root)?.optionalDependencies !== undefined;
}

/** An installed package changes with its version. Any other may be edited. */
export function versionOfExtension(file: string): string {
  const folder = installedAt(file);
  const { version = "" } = (folder && manifestIn(folder)) || manifestAbove(file);
  if (folder && version) return version;
  return createHash("sha256").update(version).update(readFileSync(file)).digest("hex").slice(0, 12);
}
