// The host's memory while a fake child floods it, and through a workflow of a thousand calls.
//
//   node benches/memory.mjs [floods] [rollup] [--rounds N]
//
// The host is `serve` under a real parent Pi. Both are new for each sample.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { assertDone, hostOf, othersThan, until } from "../tests/support/index.mjs";
import { choose, FAKE_CHILD, inWorld, readArguments, setUp } from "./support/command.mjs";
import { highestDuring, peakResident, written } from "./support/proc.mjs";
import { atMost, figure, interleave, MB, printMachine, printTable, sum } from "./support/report.mjs";
import { workflow } from "./support/scripts.mjs";

const FLOOD_LIMIT_MB = 16;
const ROLLUP_LIMIT_MB = 64;
/** How far a figure may rise at ten times the size, and still count as the same. */
const SAME = 1.1;
const LEAVES = 880;
const FAILING_EVERY = 20;

/** Each gives the fake child's directives at a scale, and the answer's size that they lead to. */
const FLOODS = {
  "A 20 MB answer": (scale) => ({ answerBytes: 20 * MB * scale }),
  "500 MB of events": (scale) => ({ noise: `<<events ${500 * MB * scale}>>` }),
  "200 MB of stderr and a 100 MB line": (scale) => ({
    noise: `<<stderr ${200 * MB * scale}>> <<line ${100 * MB * scale}>>`,
  }),
};

const withFakeChild = (body) => inWorld({ config: { piCommand: [FAKE_CHILD], workflowMaxCalls: 1024 } }, body);

const peaks = (world, parent) => ({
  host: peakResident(hostOf(world).pid) / MB,
  parent: peakResident(parent.pid) / MB,
});

function flood({ noise = "", answerBytes = 64 }) {
  return withFakeChild(async (world) => {
    const parent = world.rpc();
    const receipt = await parent.delegate({ task: `${noise} <<bytes ${answerBytes}>>` });
    assertDone(receipt);
    const file = /\[Exact answer: (.*) \(/.exec(receipt.body)?.[1];
    assert.equal(file ? statSync(file).size : receipt.body.length, answerBytes);
    return peaks(world, parent);
  });
}

async function floods(rounds) {
  const quiet = { name: "A 64-byte answer" };
  const pairs = Object.entries(FLOODS).map(([name, at]) => [
    { name, ...at(1) },
    { name: `${name}, a tenth`, ...at(0.1) },
  ]);
  const medians = await interleave([quiet, ...pairs.flat()], rounds, flood);
  const cells = (subject) => [medians.get(subject).host, medians.get(subject).parent].map((mb) => figure(mb, "MB"));
  const rows = pairs.map(([full, tenth]) => {
    const [host, smaller] = [full, tenth].map((subject) => medians.get(subject).host);
    const targets = [atMost(FLOOD_LIMIT_MB, host, "MB"), atMost(SAME, host / smaller, "times")];
    return [full.name, ...cells(full), ...cells(tenth), ...targets];
  });
  printTable(
    ["Peak memory", "Host", "Parent", "Host at a tenth", "Parent at a tenth", "Host's limit", "Against a tenth"],
    [[quiet.name, ...cells(quiet), "", "", "", ""], ...rows],
  );
}

async function fanOutAndRollUp({ leaves, answerBytes, failingEvery }) {
  const answer = `<<bytes ${answerBytes}>>`;
  const leaf = (_, index) => () => agent(index % failingEvery === 0 ? "<<fail no luck>>" : answer);
  const report = await rollup(await parallel(Array.from({ length: leaves }, leaf)), answer);
  return report.coverage;
}

function rollUp({ leaves, answerBytes }) {
  return withFakeChild(async (world) => {
    const parent = world.rpc();
    const call = parent.call(workflow(fanOutAndRollUp, { leaves, answerBytes, failingEvery: FAILING_EVERY }));
    const sandboxes = () => world.processes().filter(({ args }) => args[1] === "sandbox");
    const sandbox = await highestDuring(call, () => sum(sandboxes().map(({ pid }) => peakResident(pid))));
    const [{ text }] = (await call).results;
    const folder = /^\[status=done .* dir=(.*)\]/.exec(text)?.[1] ?? assert.fail(text);
    const [coverage, record] = ["result", "workflow"].map((name) => JSON.parse(world.read(`${folder}/${name}.json`)));
    assert.ok(sandbox > 0, "The sandbox was seen");
    const host = hostOf(world);
    const failed = Math.ceil(leaves / FAILING_EVERY);
    assert.deepEqual([coverage.included + coverage.partial, coverage.failed], [leaves - failed, failed]);

    await until(() => othersThan(world, parent, host).length === 0, "the children to end");
    const calls = record.agents.length;
    return {
      ...peaks(world, parent),
      sandbox: sandbox / MB,
      calls,
      seconds: (record.endedAt - record.startedAt) / 1000,
      writtenPerCall: written(host.pid) / calls,
    };
  });
}

/** Short answers are run too, since long ones would hide bookkeeping that grows faster than the calls. */
async function layers(rounds) {
  const pairs = Object.entries({ "1 MB": MB, "64-byte": 64 }).map(([size, answerBytes]) =>
    [LEAVES / 10, LEAVES].map((leaves) => ({ name: `${leaves} leaves, ${size} answers`, leaves, answerBytes })),
  );
  const medians = await interleave(pairs.flat(), rounds, rollUp);
  const row = (subject, ...targets) => {
    const { calls, seconds, host, sandbox, parent, writtenPerCall } = medians.get(subject);
    const memory = [host, sandbox, parent].map((mb) => figure(mb, "MB"));
    return [
      subject.name,
      figure(calls),
      figure(seconds, "s"),
      ...memory,
      figure(writtenPerCall / 1000, "KB"),
      ...targets,
    ];
  };
  const rows = pairs.flatMap(([tenth, full]) => {
    const growth = medians.get(full).writtenPerCall / medians.get(tenth).writtenPerCall;
    return [
      row(tenth, "", ""),
      row(full, atMost(ROLLUP_LIMIT_MB, medians.get(full).host, "MB"), atMost(SAME, growth, "times")),
    ];
  });
  printTable(
    [
      "Rollup",
      "Calls",
      "Time",
      "Host",
      "Sandbox",
      "Parent",
      "Written a call",
      "Host's limit",
      "Written, against a tenth",
    ],
    rows,
  );
}

const { words, rounds } = readArguments("node benches/memory.mjs [PART...] [--rounds N]", { rounds: 3 });
const [parts] = choose(words, { floods, rollup: layers });
setUp();
for (const part of parts) await part(rounds);
printMachine();
