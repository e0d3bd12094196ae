// Keeps a worker's heap near what it uses. V8 sizes a heap by the machine's memory, and would take 150 MB more.

import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** With less room for young objects, V8 spends much longer collecting them. */
const YOUNG_BYTES = 32 * 2 ** 20;

/** Not before a session has opened: with other flags, V8 rejects the code that Node has cached. */
export function restrainHeap(): void {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")?.space_size ?? 0;
  setFlagsFromString(`--semi-space-growth-factor=${young < YOUNG_BYTES ? 2 : 1}`);
  setFlagsFromString("--heap-growing-percent=60");
}
