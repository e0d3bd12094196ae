// Which package a file belongs to, and what follows from that.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

interface Manifest {
  name?: string;
  version?: string;
  pi?: unknown;
  peerDependencies?: object;
}

const INSTALLED = /^.*[\\/]node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;
const PI = /\/pi-coding-agent$/;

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

/** A library is loaded once for the worker. It is an installed package of JavaScript that is not made for Pi. */
export function isLibrary(file: string, importer: string): boolean {
  const folder = installedAt(file);
  if (!folder || folder === installedAt(importer) || /\.[cm]?tsx?$/.test(file)) return false;
  const { pi, peerDependencies } = manifestIn(folder) ?? {};
  return !pi && !Object.keys(peerDependencies ?? {}).some((name) => PI.test(name));
}

/** An installed package changes with its version. Any other may be edited. */
export function versionOfExtension(file: string): string {
  const folder = installedAt(file);
  const { version = "" } = (folder && manifestIn(folder)) || manifestAbove(file);
  if (folder && version) return version;
  return createHash("sha256").update(version).update(readFileSync(file)).digest("hex").slice(0, 12);
}
