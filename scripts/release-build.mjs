// The release build that a git install and the tarball share.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));

/** Builds the binary where the extension looks for it, and returns its path. */
export function buildRelease() {
  const target = join(ROOT, "target");
  // Pi deletes a git package's untracked files at each update. With the compiled dependencies kept
  // outside the clone, an update compiles this crate alone.
  const intermediate =
    process.env.CARGO_TARGET_DIR || "{cargo-cache-home}/build/pi-subagent-host/{workspace-path-hash}";
  execFileSync("cargo", ["build", "--release", "--locked", "--target-dir", target], {
    cwd: ROOT,
    env: { CARGO_BUILD_BUILD_DIR: intermediate, ...process.env },
    stdio: "inherit",
  });
  return join(target, "release", process.platform === "win32" ? "pi-subagent-host.exe" : "pi-subagent-host");
}
