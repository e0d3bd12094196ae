// The set-up that the check and the demo share. It needs only Rust and Node 20, and no Unix shell.

import { execFileSync, execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { NODE, ROOT } from "../tests/support/paths.mjs";

const IN_CHECKOUT = { cwd: ROOT, stdio: "inherit" };

const manifest = (...folder) => JSON.parse(readFileSync(join(ROOT, ...folder, "package.json"), "utf8"));

/** Every development dependency is pinned, so a pin ends with the version that it installs. */
function isInstalled([name, pin]) {
  const isThere = existsSync(join(ROOT, "node_modules", name, "package.json"));
  return isThere && manifest("node_modules", name).version === pin.split("@").at(-1);
}

/** Installs both versions of Pi, the Node that they need, and the linters, unless they are there. */
export function installPackages() {
  if (existsSync(NODE) && Object.entries(manifest().devDependencies).every(isInstalled)) return;
  console.log("Installing Pi and the development tools into node_modules");
  // On Windows npm is npm.cmd, which only a shell starts. Of all install scripts only one is needed:
  // the `node` package fetches its program in it. Pi's warning about this older Node does not apply.
  execSync("npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error", IN_CHECKOUT);
  execSync("npm rebuild node --ignore-scripts=false --loglevel=error", IN_CHECKOUT);
}

export function buildDebug() {
  try {
    execFileSync("cargo", ["build", "--locked"], IN_CHECKOUT);
  } catch (error) {
    console.error(error.code === "ENOENT" ? "cargo is not on PATH. Rust is at https://rustup.rs" : "The build failed.");
    process.exit(1);
  }
}
