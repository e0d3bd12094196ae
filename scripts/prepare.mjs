// Builds the binary when Pi installs or updates this package from git. The package manager runs it.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildRelease, ROOT } from "./release-build.mjs";

// Pi leaves the development dependencies out, whichever package manager it uses. A contributor has
// them, and has no use for a release build.
if (!existsSync(join(ROOT, "node_modules", "typescript"))) {
  try {
    buildRelease();
  } catch (error) {
    // After a failing script Pi deletes the clone, and clones it again at every start.
    const cause = error.code === "ENOENT" ? "cargo is not on PATH (Rust is at https://rustup.rs)" : "the build failed";
    console.error(
      `pi-subagent-host has no binary yet: ${cause}. Its first tool call gives the command that builds it.`,
    );
  }
}
