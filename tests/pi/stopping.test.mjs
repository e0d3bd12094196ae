// Every way of stopping ends the child's whole tree, and nothing else.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import {
  addExtension,
  allEndInTime,
  assertDone,
  bash,
  byTask,
  childFiles,
  childPis,
  coreScene,
  forever,
  hostOf,
  isAlive,
  kill,
  nothingIsLeft,
  queue,
  scene,
  sceneInEachHosting,
  sharedScene,
  sharedSceneInEachHosting,
  sleepers,
  steps,
  subagent,
  until,
} from "../support/index.mjs";

/** A child that leaves a daemon and a nohup job behind, and then blocks in a command. */
const BUSY = steps(bash("setsid sleep 301 >/dev/null 2>&1 & nohup sleep 302 >/dev/null 2>&1 &"), {
  text: "Work so far",
  tools: [bash("sleep 303")],
});
const DAEMON = steps(bash("setsid sleep 301 >/dev/null 2>&1 &"), "started");

const OWN_PROCESS = { shareProcesses: false, earlyStart: false };

/** `tree` is what must end with the child. A Pi that it shares with others is no part of that. */
async function busyParent(world) {
  world.script({ parent: queue(subagent({ task: "go" })), child: BUSY });
  const pi = world.rpc();
  await pi.start();
  const commands = await sleepers(world, 3);
  const config = join(world.agentDir, "pi-subagent-host", "config.json");
  const hasOwnPi = world.exists(config) && JSON.parse(world.read(config)).shareProcesses === false;
  return { pi, tree: hasOwnPi ? [...commands, ...childPis(world)] : commands };
}

async function cancelAndResume(world) {
  const { pi, tree } = await busyParent(world);
  await pi.abort();
  const [{ status, body, session }] = pi.results;
  assert.deepEqual([status, body], ["aborted", "Work so far"]);
  await allEndInTime(tree);

  const resumed = await pi.delegate({ task: "carry on", resume: session }, "finished");
  assertDone(resumed, "finished");
  assert.deepEqual(resumed.children[0].users, ["go", "carry on"]);
}

coreScene("cancelling ends the tree, returns the text so far, and the session resumes", cancelAndResume, {
  baseConfig: OWN_PROCESS,
});
scene("cancelling does the same for a child that shares its Pi", cancelAndResume);

sharedSceneInEachHosting(
  "a timeout ends the tree, returns the text so far, and the session resumes",
  async (world, pi) => {
    const child = steps(bash("setsid sleep 301 >/dev/null 2>&1 &"), { text: "Half an ans", hold: forever });
    const [{ status, body, session }, daemon] = await Promise.all([
      pi.delegate({ task: "go", timeoutMs: 4000 }, child),
      sleepers(world, 1),
    ]);
    assert.deepEqual([status, body], ["timeout", "Half an ans"]);
    await allEndInTime(daemon);
    assertDone(await pi.delegate({ task: "carry on", resume: session }, "finished"), "finished");
  },
);

sceneInEachHosting(
  "nothing is left after the parent gets SIGKILL, and an unrelated process lives",
  async (world, t) => {
    const unrelated = spawn("sleep", ["300"]);
    t.after(() => unrelated.kill());
    const { pi } = await busyParent(world);
    pi.kill();
    await nothingIsLeft(world);
    assert.ok(isAlive(unrelated.pid));
  },
);

for (const signal of ["SIGHUP", "SIGTERM", "SIGINT"]) {
  scene(`nothing is left after the parent gets ${signal}`, async (world) => {
    const { pi } = await busyParent(world);
    pi.kill(signal);
    await nothingIsLeft(world);
  });
}

sceneInEachHosting("a parent that quits waits until the tree has ended", async (world) => {
  const { pi, tree } = await busyParent(world);
  await pi.quit();
  assert.deepEqual(
    tree.filter(({ pid }) => isAlive(pid)),
    [],
  );
});

scene("switching the parent's session ends the tree, and the new session can delegate", async (world) => {
  const { pi, tree } = await busyParent(world);
  await pi.send("new_session");
  await allEndInTime(tree);
  assertDone(await pi.delegate({ task: "go" }, "fresh"), "fresh");
});

sceneInEachHosting(
  "killing the host ends the tree and fails the call, and the next call gets a new host",
  async (world) => {
    const { pi, tree } = await busyParent(world);
    kill(hostOf(world).pid);
    await pi.event("agent_settled");
    await allEndInTime(tree);
    assert.ok(pi.results[0].isError);

    const resume = childFiles(world).find((file) => file.endsWith(".jsonl"));
    assertDone(await pi.delegate({ task: "carry on", resume }, "finished"), "finished");
  },
);

sceneInEachHosting("killing the child ends what it started", async (world) => {
  const { pi, tree } = await busyParent(world);
  kill(childPis(world)[0].pid);
  await pi.event("agent_settled");
  assert.equal(pi.results[0].status, "failed");
  await allEndInTime(tree);
});

scene("a grandchild's tree ends with the parent too", async (world) => {
  const outer = subagent({ task: "outer", tools: ["bash", "subagent"] });
  world.script({ parent: queue(outer), child: byTask({ outer: subagent({ task: "inner" }), inner: BUSY }) });
  const pi = world.startJson();
  await sleepers(world, 3);
  pi.kill();
  await nothingIsLeft(world);
});

sceneInEachHosting("one sibling's timeout leaves the other's processes alone", async (world) => {
  const child = byTask({
    slow: bash("env -i setsid sleep 301 >/dev/null 2>&1 & echo $! > slow; sleep 302"),
    other: bash("echo $$ > other; exec sleep 300"),
  });
  world.script({ parent: queue([subagent({ task: "slow", timeoutMs: 4000 }), subagent({ task: "other" })]), child });
  const pi = world.rpc();
  await pi.start();
  const pidIn = (file) => until(() => world.exists(file) && Number(world.read(file)));
  const [detached, other] = [await pidIn("slow"), await pidIn("other")];
  await pi.event("tool_execution_end");
  await allEndInTime([{ pid: detached }]);
  assert.ok(isAlive(other));
});

scene(
  "cancelling keeps finished answers, ends a child that ignores signals, and starts no queued call",
  async (world) => {
    // A blocked event loop hears neither an abort, nor the end of its input, nor SIGTERM.
    addExtension(
      world,
      "stuck",
      `pi.on("tool_call", () => {
         if (!isChild) return;
         fs.writeFileSync("stuck", "");
         Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
       });`,
    );
    const tasks = ["quick", "stuck", "queued", "queued too"];
    const child = byTask({ quick: "kept", stuck: bash("true") });
    world.script({ parent: queue(tasks.map((task) => subagent({ task }))), child });
    const pi = world.rpc();
    await pi.start();
    await until(() => world.exists("stuck"));
    await pi.abort();

    assertDone(pi.results[0], "kept");
    assert.deepEqual(
      pi.results.slice(1).map(({ status, session }) => [status, Boolean(session)]),
      [
        ["aborted", true],
        ["aborted", false],
        ["aborted", false],
      ],
    );
    await until(() => childPis(world).length === 0);
    assert.deepEqual(
      world.model.children.map(({ task }) => task),
      ["quick", "stuck"],
    );
  },
  { config: { maxChildren: 1, ...OWN_PROCESS } },
);

sceneInEachHosting("a daemon outlives a normal finish, and the receipt names it", async (world) => {
  const result = await world.delegate({ task: "go" }, DAEMON);
  const [daemon] = await sleepers(world, 1);
  assertDone(result, `started\n[Left running: ${daemon.pid} sleep]`);
  await until(() => world.processes().length === 1, "all but the daemon to end");
  assert.ok(isAlive(daemon.pid));
});

sharedScene(
  "killLeftovers ends that daemon",
  async (world, pi) => {
    assertDone(await pi.delegate({ task: "go" }, DAEMON), "started");
    await sleepers(world, 0);
  },
  { config: { killLeftovers: true } },
);

scene("a process that the child's Pi started for itself is no leftover, even when it holds stdout", async (world) => {
  addExtension(
    world,
    "server",
    `if (isChild) pi.on("agent_start", async () => {
       const { spawn } = await import("node:child_process");
       spawn("sh", ["-c", "while echo noise >&2; do sleep 0.1; done"], { stdio: ["ignore", "inherit", "inherit"] });
     });`,
  );
  assertDone(await world.delegate({ task: "go" }), "the answer");
  await nothingIsLeft(world);
});
