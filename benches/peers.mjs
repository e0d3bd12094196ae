// This package beside Pi's example extension and two packages from npm, under a real Pi with a scripted model.
//
//   node benches/peers.mjs [PART...] [CONTENDER...] [USER] [--rounds N]
//   node benches/peers.mjs latency host example --rounds 3
//   node benches/peers.mjs siblings host tintinweb plain

import { collector } from "./peers/collector.mjs";
import { CONTENDERS, prepare, USERS } from "./peers/contenders.mjs";
import { crowd, stall } from "./peers/crowd.mjs";
import { endurance, processorTime } from "./peers/endurance.mjs";
import { declarations, growth, leftovers } from "./peers/footprint.mjs";
import { fanout, firstCall, firstSiblings, idle, latency, laterFanout, siblings, warmUp } from "./peers/speed.mjs";
import { printRows } from "./peers/table.mjs";
import { choose, readArguments, setUp } from "./support/command.mjs";
import { printMachine } from "./support/report.mjs";

const USAGE = "node benches/peers.mjs [PART...] [CONTENDER...] [USER] [--rounds N]";
/** Each takes the contenders and a number of rounds, for which it has a default, and gives rows of the table. */
const PARTS = {
  declarations,
  growth,
  leftovers,
  idle,
  collector,
  latency,
  firstCall,
  firstSiblings,
  siblings,
  fanout,
  laterFanout,
  crowd,
  stall,
  processorTime,
  endurance,
};

const { words, rounds } = readArguments(USAGE, { rounds: undefined });
const [parts, contenders, [user]] = choose(words, PARTS, CONTENDERS, USERS);
setUp();
prepare(user, contenders);
for (const contender of contenders) await warmUp(contender);

const rows = [];
for (const part of parts) {
  console.error(part.name);
  rows.push(...(await part(contenders, rounds)));
}
printRows(contenders, rows);
printMachine();
