#!/usr/bin/env node
// The command that `npm install --global` puts on PATH. A tarball has it in bin/, beside a folder
// for each platform. Pi's extension starts the binary itself.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const platform = `${process.platform}-${process.arch}`;
const binary = join(fileURLToPath(new URL(platform, import.meta.url)), "pi-subagent-host");
const host = spawn(binary, process.argv.slice(2), { stdio: "inherit" });

// The binary needs time to stop its children and print a receipt. A Windows console sends it
// Ctrl+C too, and `kill` there would end it outright.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => process.platform === "win32" || host.kill(signal));
}
host.on("error", (error) => {
  console.error(`This pi-subagent-host package has no usable binary for ${platform}: ${error.message}`);
  process.exit(1);
});
host.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
