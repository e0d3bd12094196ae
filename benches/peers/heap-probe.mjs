// Loaded into every Pi with `--import`. Each SIGUSR2 adds a line to the file that HEAP_FILE names:
// the bytes that are live after a full collection, in the heap and outside it.

import { appendFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

process.on("SIGUSR2", () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  // The first frees the objects, and the second what they held outside the heap.
  collect();
  collect();
  const { heapUsed, external } = process.memoryUsage();
  appendFileSync(process.env.HEAP_FILE, `${heapUsed + external}\n`);
});
