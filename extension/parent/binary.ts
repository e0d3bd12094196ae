// Finds the host binary. Nothing here touches the disk until it is called, so a package whose
// binary is missing still loads, and the first tool call explains what to do.

import type { ProcessEnvOptions } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { getAgentDir } from "@earendil-works/pi-coding-agent";

const OVERRIDE = "PI_SUBAGENT_HOST_BIN";
const PLATFORM = `${process.platform}-${process.arch}`;
const PROGRAM = process.platform === "win32" ? "pi-subagent-host.exe" : "pi-subagent-host";

export function inPackage(...parts: string[]): string {
  return join(fileURLToPath(new URL("../..", import.meta.url)), ...parts);
}

/** The absolute path of the binary. Throws an error that says how to get one. */
export function findBinary(): string {
  const override = process.env[OVERRIDE];
  if (override) {
    if (existsSync(override)) return resolve(override);
    throw new Error(`${OVERRIDE} names ${override}, which does not exist. Correct that variable or unset it.`);
  }
  // A tarball carries the first. A checkout and a git install build the second.
  const found = [inPackage("bin", PLATFORM, PROGRAM), inPackage("target", "release", PROGRAM)].find(existsSync);
  if (found) return found;

  const manifest = inPackage("Cargo.toml");
  if (!existsSync(manifest)) {
    throw new Error(
      `This pi-subagent-host package has no binary for ${PLATFORM}. ` +
        `Build version ${extensionVersion()} from source with \`cargo build --release\`, and set ${OVERRIDE} to the result.`,
    );
  }
  // The explicit target folder wins over a CARGO_TARGET_DIR, which would put the binary out of reach.
  throw new Error(
    "The pi-subagent-host binary is not built. Run this (it needs Rust), then try again:\n" +
      `cargo build --release --manifest-path "${manifest}" --target-dir "${inPackage("target")}"`,
  );
}

/** How to start the binary. It works in its own folder, so that it holds none of the user's open. */
export function hostCommand(): { program: string; options: ProcessEnvOptions & { windowsHide: true } } {
  const program = findBinary();
  const env = { ...process.env, PI_CODING_AGENT_DIR: getAgentDir() };
  return { program, options: { cwd: dirname(program), env, windowsHide: true } };
}

/** The version that the binary must have too. */
export function extensionVersion(): string {
  return JSON.parse(readFileSync(inPackage("package.json"), "utf8")).version;
}
