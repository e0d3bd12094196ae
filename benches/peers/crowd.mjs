// Many children at once: what they take of the machine's memory, and of the parent's attention.

import assert from "node:assert/strict";
import { gate, kill, numbered, queue, steps, tool, until } from "../../tests/support/index.mjs";
import { highestDuring, memoryOf } from "../support/proc.mjs";
import { atMost, interleave, MB } from "../support/report.mjs";
import { OURS, TINTINWEB, user, withContender } from "./contenders.mjs";
import { ANSWER, startedParent, timeCalls } from "./speed.mjs";
import { limited, row } from "./table.mjs";

const CROWD = 64;
const STREAMERS = 16;
/** Long enough for several samples of memory. */
const TOGETHER_MS = 500;
const PROBE = new URL("stall-probe.mjs", import.meta.url).href;

/** The others start a process for each child, or run only a few at a time. */
const canCrowd = (contender) => [OURS, TINTINWEB].includes(contender);

export async function crowd(contenders, rounds = 3) {
  const medians = await interleave(contenders.filter(canCrowd), rounds, (contender) =>
    withContender(contender, { maxChildren: CROWD }, async (world) => {
      const all = gate();
      const child = () => {
        if (world.model.children.length === CROWD) setTimeout(all.open, TOGETHER_MS);
        return all.opened.then(() => ANSWER);
      };
      const calls = timeCalls(world, await startedParent(world), [contender.delegate(CROWD)], {
        children: CROWD,
        child,
      });
      return { memory: (await highestDuring(calls, () => memoryOf(world))) / MB };
    }),
  );
  return [
    limited(`${CROWD} children at once, peak memory of all processes`, medians, "memory", "MB", user.targets.crowdMb),
  ];
}

/** Each child streams 500 KB of text, reads 48 KB ten times, and answers briefly. */
export async function stall(contenders, rounds = 3) {
  const medians = await interleave(contenders, rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      world.write("big.txt", numbered(960));
      const file = world.write("../stalls.txt", "");
      const parent = await startedParent(world, { env: { NODE_OPTIONS: `--import=${PROBE}`, STALL_FILE: file } });
      const longestStall = async (line) => {
        kill(parent.pid, "SIGUSR2");
        return Number(await until(() => world.read(file).split("\n")[line]));
      };
      await timeCalls(world, parent, [contender.delegate(1)], { children: 1 });
      await longestStall(0);

      const work = { text: numbered(9750), tools: Array(10).fill(tool("read", { path: "big.txt" })) };
      world.script({ parent: queue(contender.delegate(STREAMERS)), child: steps(work, ANSWER) });
      await parent.prompt();
      assert.equal(world.model.children.filter(({ results }) => results.length === 10).length, STREAMERS);
      return { ms: await longestStall(1) };
    }),
  );
  const title = `Longest stall of the parent while ${STREAMERS} children stream large outputs`;
  return [row(title, medians, "ms", "ms", { against: TINTINWEB, judge: (ratio) => atMost(1, ratio, "of theirs") })];
}
