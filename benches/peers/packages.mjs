// The packages from npm that a run needs. They are kept from run to run.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

/** Outside the checkout, so that a package finds no second copy of Pi's modules above it. */
const FOLDER = join(homedir(), ".cache", "pi-subagent-host-benches");

export const folderOf = ({ name }) => join(FOLDER, "node_modules", name);

function isInstalled(pin) {
  const manifest = join(folderOf(pin), "package.json");
  return existsSync(manifest) && JSON.parse(readFileSync(manifest, "utf8")).version === pin.version;
}

/** Each is `{ name, version }`. With the flags that `pi install` uses, and no install scripts. */
export function install(pins) {
  const missing = pins.filter((pin) => !isInstalled(pin)).map(({ name, version }) => `${name}@${version}`);
  if (missing.length === 0) return;
  const flags = ["--legacy-peer-deps", "--ignore-scripts", "--save-exact", "--no-audit", "--no-fund"];
  const args = ["install", "--prefix", FOLDER, "--loglevel=error", ...flags, ...missing];
  execFileSync("npm", args, { stdio: ["ignore", "ignore", "inherit"] });
}
