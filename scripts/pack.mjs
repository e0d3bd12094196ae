// Builds the npm tarball, and prints its path.
//
//   node scripts/pack.mjs [--binaries DIR] [--out DIR]
//
// Without --binaries it builds and packs this machine's binary. DIR holds one folder for each
// platform, named as Node names it (linux-x64, darwin-arm64, win32-x64), with the binary inside.

import { execSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { buildRelease, ROOT } from "./release-build.mjs";

const LAUNCHER = "bin/launcher.mjs";

const { values } = parseArgs({ options: { binaries: { type: "string" }, out: { type: "string" } } });
const out = resolve(values.out ?? join(ROOT, "target"));

/** Pairs of a platform and its binary. */
function binaries() {
  if (!values.binaries) return [[`${process.platform}-${process.arch}`, buildRelease()]];
  const platforms = readdirSync(values.binaries);
  if (platforms.length === 0) throw new Error(`${values.binaries} has no platform folder.`);
  return platforms.map((platform) => {
    const program = platform.startsWith("win32-") ? "pi-subagent-host.exe" : "pi-subagent-host";
    return [platform, join(values.binaries, platform, program)];
  });
}

// The tarball has its own manifest, so that nothing in it runs or downloads at install time.
const { scripts, devDependencies, ...manifest } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const stage = mkdtempSync(join(tmpdir(), "pi-subagent-host-pack-"));
try {
  writeFileSync(join(stage, "package.json"), JSON.stringify({ ...manifest, bin: LAUNCHER }, null, 2));
  for (const name of [...manifest.files.filter((name) => name !== "bin"), "LICENSE", "README.md"]) {
    cpSync(join(ROOT, name), join(stage, name), { recursive: true });
  }
  cpSync(join(ROOT, "scripts", "launcher.mjs"), join(stage, LAUNCHER));
  for (const [platform, binary] of binaries()) {
    const packed = join(stage, "bin", platform, basename(binary));
    cpSync(binary, packed);
    // A CI artifact arrives without its mode.
    chmodSync(packed, 0o755);
  }
  mkdirSync(out, { recursive: true });
  // npm is a batch file on Windows, so it needs a shell, and the folder stays off the command line.
  const env = { ...process.env, npm_config_pack_destination: out };
  const [{ filename }] = JSON.parse(execSync("npm pack --json", { cwd: stage, env }));
  console.log(join(out, filename));
} finally {
  rmSync(stage, { recursive: true });
}
