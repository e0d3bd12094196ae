// Loaded into a parent Pi with `--import`, and not as an extension, which would change where children run.
// Each SIGUSR2 adds a line to the file that STALL_FILE names: the longest stall since the last one, in milliseconds.

import { appendFileSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";

delete process.env.NODE_OPTIONS;
const delays = monitorEventLoopDelay({ resolution: 2 });
delays.enable();
process.on("SIGUSR2", () => {
  appendFileSync(process.env.STALL_FILE, `${delays.max / 1e6}\n`);
  delays.reset();
});
