// How long the parent waits. Every time is taken at the scripted model, which sees all contenders alike.

import assert from "node:assert/strict";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { othersThan, queue, until } from "../../tests/support/index.mjs";
import { highestDuring, memoryOf } from "../support/proc.mjs";
import { atMost, figure, interleave, MB, median } from "../support/report.mjs";
import { workflow } from "../support/scripts.mjs";
import { EXAMPLE, NO_PACKAGE, OURS, TASK, TINTINWEB, user, withContender } from "./contenders.mjs";
import { limited, row } from "./table.mjs";

export const ANSWER = "The work is done.";
const STREAM_MS = 2000;
/** The last piece of a streamed call is out by then, so the reply ends when `hold` does. */
const STREAM_MARGIN_MS = 100;
/** Lets a finished child exit, and a new parent finish starting, before the next measurement. */
const PAUSE_MS = 500;
const SIBLINGS = 16;
const REPLY_MS = 1000;
export const AGENTS = 128;
const CONCURRENCY = 8;
const CALLS_AT_ONCE = 5;
/** 128 cold starts can outlast the deadline of a test. */
const DEADLINE_MS = 15 * 60_000;

export async function startedParent(world, options) {
  const parent = world.rpc(options);
  await parent.prompt();
  return parent;
}

/**
 * Has the parent send `messages`, each a list of tool calls, and checks that `children` children answered.
 * Gives the milliseconds from the end of the first message to the request that follows the last.
 */
export async function timeCalls(world, parent, messages, { children, streamMs = 0, child = () => ANSWER }) {
  await sleep(PAUSE_MS);
  let [start, end, answers] = [0, 0, 0];
  const first = () => ({
    tools: messages[0],
    streamMs: Math.max(0, streamMs - STREAM_MARGIN_MS),
    hold: sleep(streamMs).then(() => {
      start = performance.now();
    }),
  });
  const last = ({ results }) => {
    end = performance.now();
    assert.ok(answers === children && results.every((text) => text.includes(ANSWER)), `${answers} answers: ${results}`);
    return "ok";
  };
  const counted = async () => {
    const answer = await child();
    answers++;
    return answer;
  };
  world.script({ parent: queue(first, ...messages.slice(1), last), child: counted });
  await parent.start();
  await until(() => end || "code" in parent, "the parent's last request", DEADLINE_MS);
  await parent.idle();
  return end - start;
}

/** Fills the caches of compiled code, as any earlier use would have. */
export const warmUp = (contender) =>
  withContender(contender, {}, (world) => timeCalls(world, world.rpc(), [contender.delegate(1)], { children: 1 }));

const ofExample = (limit) => ({ against: EXAMPLE, judge: (ratio) => atMost(limit, ratio, "of the example") });
const ofInProcess = (limit) => ({ against: TINTINWEB, judge: (ratio) => atMost(limit, ratio, "of theirs") });
const slowly = { children: SIBLINGS, child: () => sleep(REPLY_MS, ANSWER) };

export async function latency(contenders, rounds = 7) {
  const medians = await interleave(contenders, rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      const parent = await startedParent(world);
      const call = (streamMs) => timeCalls(world, parent, [contender.delegate(1)], { children: 1, streamMs });
      const streamed = { first: await call(STREAM_MS), second: await call(STREAM_MS) };
      const atOnce = [];
      while (atOnce.length < CALLS_AT_ONCE) atOnce.push(await call(0));
      return { ...streamed, third: atOnce[0], later: median(atOnce) };
    }),
  );
  return [
    row("Wait after a call streamed over 2 s, a session's first", medians, "first", "ms", ofExample(0.25)),
    row("The same, its second", medians, "second", "ms", ofExample(0.25)),
    row("Wait after a call sent at once, its third", medians, "third", "ms", ofInProcess(user.targets.call)),
    row(`The same, the median of ${CALLS_AT_ONCE} in a row`, medians, "later", "ms", ofInProcess(user.targets.call)),
  ];
}

const timeFirstUse = async (world, contender, options) =>
  timeCalls(world, await startedParent(world), [contender.delegate(options.children)], options);

/** Pi keeps what it has compiled in the temporary folder. With an empty one, this is the first call after an install. */
export async function firstCall(contenders, rounds = 3) {
  const time = (contender, hasCaches) =>
    withContender(contender, {}, (world) => {
      if (!hasCaches) world.env.TMPDIR = dirname(world.write("../tmp/empty", ""));
      return timeFirstUse(world, contender, { children: 1 });
    });
  const medians = await interleave(contenders, rounds, async (contender) => ({
    first: await time(contender, true),
    cold: await time(contender, false),
  }));
  return [
    row("First use in a new agent folder: a call sent at once", medians, "first", "ms", ofExample(1)),
    row("The same, with nothing compiled yet", medians, "cold", "ms", ofExample(1)),
  ];
}

export async function firstSiblings(contenders, rounds = 3) {
  const medians = await interleave(contenders, rounds, (contender) =>
    withContender(contender, {}, async (world) => ({ ms: await timeFirstUse(world, contender, slowly) })),
  );
  return [row(`First use in a new agent folder: ${SIBLINGS} children at once`, medians, "ms", "ms")];
}

export async function siblings(contenders, rounds = 3) {
  const run = (contender, observe) =>
    withContender(contender, {}, async (world) => {
      const parent = await startedParent(world);
      await timeCalls(world, parent, [contender.delegate(1)], { children: 1 });
      return observe(timeCalls(world, parent, [contender.delegate(SIBLINGS)], slowly), world);
    });
  // Sampling memory takes processor time, so it has a run of its own.
  const medians = await interleave(contenders, rounds, async (contender) => ({
    seconds: (await run(contender, (calls) => calls)) / 1000,
    memory: (await run(contender, (calls, world) => highestDuring(calls, () => memoryOf(world)))) / MB,
  }));
  return [
    row(
      `${SIBLINGS} children at once, each reply taking 1 s`,
      medians,
      "seconds",
      "s",
      ofInProcess(user.targets.siblings),
    ),
    row("The same, peak memory of all processes", medians, "memory", "MB", ofInProcess(user.targets.siblingsMemory)),
  ];
}

async function fanOut({ count, task }) {
  const results = await parallel(Array.from({ length: count }, () => () => agent(task)));
  return results.find((result) => !result.ok)?.error ?? results[0].output;
}

export const fanOutMessage = [workflow(fanOut, { count: AGENTS, task: TASK })];

const timeFanout = (contenders, rounds, { isFirstUse }) =>
  interleave(contenders, rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      const parent = await startedParent(world);
      if (!isFirstUse) await timeCalls(world, parent, [contender.delegate(1)], { children: 1 });
      const messages =
        contender === OURS ? [fanOutMessage] : Array(AGENTS / CONCURRENCY).fill(contender.delegate(CONCURRENCY));
      return { seconds: (await timeCalls(world, parent, messages, { children: AGENTS })) / 1000 };
    }),
  );

export async function fanout(contenders, rounds = 3) {
  const medians = await timeFanout(contenders, rounds, { isFirstUse: true });
  const title = `${AGENTS} children, ${CONCURRENCY} at a time, as the first use`;
  return [row(title, medians, "seconds", "s", ofInProcess(user.targets.fanout))];
}

export async function laterFanout(contenders, rounds = 3) {
  const medians = await timeFanout(contenders, rounds, { isFirstUse: false });
  const title = `${AGENTS} children, ${CONCURRENCY} at a time, after an earlier call`;
  return [row(title, medians, "seconds", "s", ofInProcess(user.targets.fanout))];
}

export async function idle(contenders, rounds = 41) {
  const medians = await interleave([...contenders, NO_PACKAGE], rounds, (contender) =>
    withContender(contender, {}, async (world) => {
      let sample;
      const start = performance.now();
      const parent = world.startJson();
      world.script({
        parent() {
          sample = { ms: performance.now() - start, processes: othersThan(world, parent).length };
          return "ok";
        },
      });
      await parent.ended();
      return sample;
    }),
  );
  const added = (contender) => 100 * (medians.get(contender).ms / medians.get(NO_PACKAGE).ms - 1);
  const bare = figure(medians.get(NO_PACKAGE).ms, "ms");
  return [
    row(`Pi's start to its first request (${bare} with no package)`, medians, "ms", "ms", {
      against: EXAMPLE,
      judge: () => atMost(added(EXAMPLE) + 2, added(OURS), "% added"),
    }),
    limited("Processes beside Pi by then", medians, "processes", "", 0),
  ];
}
