// The collector against Node, on event streams that are recorded from a real Pi at each run.
// The mix of long and short lines decides the result, so there are two streams.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bytes, NODE, PI, steps, tool } from "../../tests/support/index.mjs";
import { HOST } from "../support/command.mjs";
import { atLeast, figure, interleave, MB } from "../support/report.mjs";
import { EXAMPLE, NO_PACKAGE, OURS, TASK, withContender } from "./contenders.mjs";
import { BIG_ANSWER, bigChild } from "./footprint.mjs";
import { row } from "./table.mjs";

const SAMPLE_BYTES = 200 * MB;
const PI_DOCS = join(PI.cli, "../../../docs");
const PAGES_READ = 20;
/** In words: before each tool call, and at the end. */
const LENGTHS = { thinking: 150, remark: 30, answer: 800 };

const READERS = new Map([
  [OURS, [HOST, "collect"]],
  [EXAMPLE, [NODE, fileURLToPath(new URL("parse-lines.mjs", import.meta.url))]],
]);

/** A child that reads Pi's documentation, and streams a word to a delta, as a provider does. */
function readingChild(world) {
  const words = world.read(join(PI_DOCS, "extensions.md")).match(/\s*\S+/g);
  const streamed = (kind, count) => words.slice(0, count).map((word) => ({ [kind]: word }));
  const pages = readdirSync(PI_DOCS).filter((name) => name.endsWith(".md"));
  const turns = pages.slice(0, PAGES_READ).map((page) => ({
    parts: [
      ...streamed("thinking", LENGTHS.thinking),
      ...streamed("text", LENGTHS.remark),
      tool("read", { path: join(PI_DOCS, page) }),
    ],
  }));
  const child = steps(...turns, { parts: streamed("text", LENGTHS.answer) });
  return { child, answer: words.slice(0, LENGTHS.answer).join("") };
}

const STREAMS = {
  [`${PAGES_READ} reads and word-sized deltas`]: readingChild,
  "ten 48 KB tool outputs and a 1 MB answer": (world) => ({ child: bigChild(world), answer: BIG_ANSWER }),
};

async function compare(world, title, { child, answer }, contenders, rounds) {
  world.script({ child });
  const pi = world.rpc();
  await pi.prompt(TASK);
  const { stdout: stream } = await pi.quit();
  const args = [world.write("events.jsonl", stream), "--rounds", String(Math.ceil(SAMPLE_BYTES / bytes(stream)))];
  const medians = await interleave(
    contenders.filter((each) => READERS.has(each)),
    rounds,
    async (contender) => {
      const [program, first] = READERS.get(contender);
      const { code, stdout, stderr } = await world.start(program, [first, ...args]).ended();
      assert.equal(code, 0, stderr);
      const figures = JSON.parse(stdout);
      assert.equal(figures.answerBytes, bytes(answer));
      return { speed: figures.bytes / figures.seconds / MB };
    },
  );
  return row(
    `Reading events: ${title} (${figure(bytes(stream) / MB, "MB")}, ${figure(pi.events.length)} lines)`,
    medians,
    "speed",
    "MB/s",
    { against: EXAMPLE, judge: (ratio) => atLeast(10, ratio, "times the example") },
  );
}

export async function collector(contenders, rounds = 7) {
  const rows = [];
  for (const [title, script] of Object.entries(STREAMS)) {
    rows.push(await withContender(NO_PACKAGE, {}, (world) => compare(world, title, script(world), contenders, rounds)));
  }
  return rows;
}
