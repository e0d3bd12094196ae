// What a shared child costs its worker: processor time while it runs, and memory after it has gone.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { childPis, kill, until } from "../../tests/support/index.mjs";
import { processorMsOf, proportionalResident } from "../support/proc.mjs";
import { atMost, figure, interleave, MB } from "../support/report.mjs";
import { OURS, withContender } from "./contenders.mjs";
import { AGENTS, fanOutMessage, startedParent, timeCalls } from "./speed.mjs";
import { row } from "./table.mjs";

const CHILDREN = 16;
const WORKFLOWS = 10;
/** Compiled code and V8's own tables still grow a little. */
const SAME = 1.1;
const REST_MS = 500;
const PROBE = new URL("heap-probe.mjs", import.meta.url).href;

const onlyOurs = (contenders) => contenders.filter((contender) => contender === OURS);

export async function processorTime(contenders, rounds = 3) {
  const medians = await interleave(onlyOurs(contenders), rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      const used = () => sleep(REST_MS).then(() => processorMsOf(world));
      const parent = await startedParent(world);
      const start = await used();
      await timeCalls(world, parent, [contender.delegate(1)], { children: 1 });
      const before = await used();
      await timeCalls(world, parent, [contender.delegate(CHILDREN)], { children: CHILDREN });
      const child = ((await used()) - before) / CHILDREN;
      return { start, child, share: child / start };
    }),
  );
  const judge = () => atMost(0.1, medians.get(OURS).share, "of a start");
  return [
    row("Processor time of Pi's start", medians, "start", "ms"),
    row(`Processor time of all processes, for each of ${CHILDREN} children`, medians, "child", "ms", { judge }),
  ];
}

export async function endurance(contenders, rounds = 1) {
  const medians = await interleave(onlyOurs(contenders), rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      const file = world.write("../heaps.txt", "");
      const parent = await startedParent(world, { env: { NODE_OPTIONS: `--import=${PROBE}`, HEAP_FILE: file } });
      const fanOut = () => timeCalls(world, parent, [fanOutMessage], { children: AGENTS });
      await fanOut();
      const pid = Math.min(...childPis(world).map((worker) => worker.pid));
      async function measure(line) {
        const resident = proportionalResident(pid) / MB;
        assert.ok(kill(pid, "SIGUSR2"), "The first worker has lasted");
        return [Number(await until(() => world.read(file).split("\n")[line])) / MB, resident];
      }
      const [early, earlyResident] = await measure(0);
      for (let done = 1; done < WORKFLOWS; done++) await fanOut();
      const [late, lateResident] = await measure(1);
      return { early, late, earlyResident, lateResident, workers: childPis(world).length };
    }),
  );
  const judge = (late) => atMost(SAME, late / medians.get(OURS).early, "times");
  return [
    row(`A worker's live memory after ${AGENTS} children`, medians, "early", "MB"),
    row(`The same after ${figure(WORKFLOWS * AGENTS)}`, medians, "late", "MB", { judge }),
    row(`Its resident memory after ${AGENTS}`, medians, "earlyResident", "MB"),
    row(`The same after ${figure(WORKFLOWS * AGENTS)}`, medians, "lateResident", "MB"),
    row("Workers by then", medians, "workers"),
  ];
}
