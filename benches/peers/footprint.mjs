// What a contender costs the parent, and what it leaves behind. These are counts, so one round is enough.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { bash, bytes, numbered, queue, sleepers, steps, tool } from "../../tests/support/index.mjs";
import { atMost, interleave, sum } from "../support/report.mjs";
import { NO_PACKAGE, OURS, withContender } from "./contenders.mjs";
import { limited, row, variantRow } from "./table.mjs";

/** The time in which the product promises to end a tree. */
const GRACE_MS = 3000;
const TWO_TOOLS = ["--tools", "read,subagent,subagent_models"];

const BIG_FILE = numbered(960);
export const BIG_ANSWER = numbered(19_500, "fact");

/** The script of a child with ten tool outputs of 48 KB and an answer of 1 MB. */
export function bigChild(world) {
  world.write("big.txt", BIG_FILE);
  return steps(Array(10).fill(tool("read", { path: "big.txt" })), BIG_ANSWER);
}

/** The growth of the whole request, so that prompt text and skills count too. */
export async function declarations(contenders, rounds = 1) {
  const requestBytes = (contender, args) =>
    withContender(contender, {}, async (world) => {
      await world.json({ args });
      return bytes(JSON.stringify(world.model.parents[0].body));
    });
  const added = async (contender, args) =>
    (await requestBytes(contender, args)) - (await requestBytes(NO_PACKAGE, args));
  const medians = await interleave(contenders, rounds, async (contender) => ({ added: await added(contender) }));
  if (medians.has(OURS)) medians.set(TWO_TOOLS, { added: await added(OURS, TWO_TOOLS) });
  return [
    limited("Added to every request of the parent", medians, "added", "B", 2200),
    variantRow("The same, `subagent` and `subagent_models` alone", TWO_TOOLS, medians, "added", "B", {
      judge: () => atMost(1400, medians.get(TWO_TOOLS).added, "B"),
    }),
  ];
}

export async function growth(contenders, rounds = 1) {
  const medians = await interleave(contenders, rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      const parent = world.rpc();
      await parent.prompt();
      const file = await parent.sessionFile();
      const before = statSync(file).size;
      const { children } = await parent.call(contender.delegate(1), bigChild(world));
      assert.ok(sum(children[1].results.map(bytes)) >= 10 * bytes(BIG_FILE), "The child has read the file ten times");
      const { results } = world.model.parents.at(-1);
      assert.match(results[0], /fact \d+ -/);
      const entries = world.read(file).split("\n");
      return {
        context: sum(results.map(bytes)) / 1000,
        result: sum(entries.filter((entry) => entry.includes('"role":"toolResult"')).map(bytes)) / 1000,
        turn: (statSync(file).size - before) / 1000,
      };
    }),
  );
  return [
    limited("Ten 48 KB tool outputs and a 1 MB answer: the parent's context", medians, "context", "KB", 9),
    limited("The same, the result in its session file", medians, "result", "KB", 10.5),
    row("The same, with the turn's other messages", medians, "turn", "KB"),
  ];
}

export async function leftovers(contenders, rounds = 1) {
  const medians = await interleave(contenders, rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      const child = bash("setsid sleep 300 >/dev/null 2>&1 & sleep 300; true");
      world.script({ parent: queue(contender.delegate(1)), child });
      const parent = world.rpc();
      await parent.start();
      await sleepers(world, 2);
      parent.kill();
      await sleep(GRACE_MS);
      return { left: world.processes().length };
    }),
  );
  return [limited("Processes left 3 s after SIGKILL to the parent", medians, "left", "", 0)];
}
