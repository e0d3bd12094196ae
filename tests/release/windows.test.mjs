// Pi for Windows with the Windows build of the host, under Wine. `scripts/platforms.sh pi` installs both and runs this.
//
// The model and the assertions stay on Linux, where each Windows process is a process too.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Pi, PROMPT } from "../support/drivers.mjs";
import {
  addExtension,
  allEnd,
  assertDone,
  assertIncludes,
  byTask,
  control,
  echoResult,
  gate,
  kill,
  queue,
  ROOT,
  scene,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

const { WINDOWS_NODE, WINDOWS_HOST, WINEPREFIX, WINEDEBUG, WINEDLLOVERRIDES } = process.env;
assert.ok(WINDOWS_NODE && WINDOWS_HOST, "Run this with: scripts/platforms.sh pi");

/** Wine fails a connection that sets TCP keep-alive. */
const NO_KEEP_ALIVE = `require("node:net").Socket.prototype.setKeepAlive = function () { return this; };
  process.binding("tcp_wrap").TCP.prototype.setKeepAlive = () => 0;`;
/** Node cannot use a pipe that Wine has taken over from Linux, so Pi gets files. */
const THROUGH_FILES = 'wine "$@" </dev/null >../stdout 2>../stderr; cat ../stdout; cat ../stderr >&2';
/** There is no shell for Pi here. `linger` starts a process and a detached one, and never returns. */
const TOOLS = `
  const parameters = { type: "object", properties: { name: { type: "string" } } };
  const add = (name, run) => pi.registerTool({ name, label: name, description: name, parameters,
    execute: async (_id, args) => ({ content: [{ type: "text", text: String(await run(args)) }] }) });
  let count = 0;
  add("whoami", () => JSON.stringify({ pid: process.pid, platform: process.platform, cwd: process.cwd(), count: ++count }));
  add("linger", async ({ name }) => {
    const { spawn } = await import("node:child_process");
    const args = ["-e", "setInterval(() => {}, 1000)", "linger-" + name];
    for (const detached of [false, true]) spawn(process.execPath, args, { detached, stdio: "ignore" }).unref();
    await new Promise(() => {});
  });`;

const onWindows = (path) => `Z:${path.replaceAll("/", "\\")}`;

function startPi(world, { parent, child }) {
  world.settings({ packages: [onWindows(ROOT)] });
  addExtension(world, "tools", TOOLS);
  world.script({ parent, child });
  const env = {
    ...world.env,
    WINEPREFIX,
    WINEDEBUG,
    WINEDLLOVERRIDES,
    PI_CODING_AGENT_DIR: onWindows(world.agentDir),
    PI_SUBAGENT_HOST_BIN: onWindows(WINDOWS_HOST),
    NODE_OPTIONS: `--no-deprecation --require ${JSON.stringify(onWindows(world.write("../wine.cjs", NO_KEEP_ALIVE)))}`,
  };
  const args = ["-c", THROUGH_FILES, "sh", WINDOWS_NODE, onWindows(world.pi.cli), "--mode", "json", PROMPT];
  return new Pi("sh", args, { cwd: world.project, env, input: "" });
}

async function runPi(world, scripts) {
  const pi = await startPi(world, scripts).ended();
  assert.equal(pi.code, 0, pi.stderr);
  await nothingStays(world);
  return pi;
}

/** Wine starts a desktop for the first program that has a console, and keeps it for a while. */
const isWines = ({ args }) => args[0]?.endsWith("explorer.exe");
const nothingStays = (world) => until(() => world.processes().every(isWines), "every process to end", 10_000);
/** In a shared worker, each also has a parent that puts it in its session's job. */
const lingering = (world, name) =>
  world
    .processes()
    .filter(({ args }) => args.includes(`linger-${name}`) && !args.includes("join"))
    .map(({ pid }) => ({ pid }));
const bothLinger = (world, name) =>
  until(() => lingering(world, name).length === 2 && lingering(world, name), `the processes of ${name}`);
const linger = (name) => tool("linger", { name });
const whoami = steps(tool("whoami", {}), echoResult);

scene("a child reads and answers, and another Pi resumes it by its path", async (world) => {
  world.write("some folder/é.txt", "the text");
  const child = steps(tool("read", { path: "some folder\\é.txt" }), echoResult);
  const [first] = (await runPi(world, { parent: queue(subagent({ task: "first" })), child })).results;
  assertDone(first, "the text");
  assert.equal(first.did, "read 1 file");
  assert.ok(first.session.startsWith(onWindows(world.agentDir)), first.session);

  const parent = queue(subagent({ task: "second", resume: first.session }));
  assertDone((await runPi(world, { parent, child: ({ users }) => users.join() })).results[0], "first,second");
});

scene("siblings share a worker, each with its own folder and extensions", async (world) => {
  world.write("inner/file", "");
  const parent = queue([subagent({ task: "a" }), subagent({ task: "b", cwd: "inner" })], tool("whoami", {}));
  const { results } = await runPi(world, { parent, child: whoami });
  const [a, b, own] = results.map(({ body, text }) => JSON.parse(body ?? text));
  assert.deepEqual(a, { pid: b.pid, platform: "win32", cwd: onWindows(world.project), count: 1 });
  assert.deepEqual([b.cwd, b.count], [onWindows(join(world.project, "inner")), 1]);
  assert.notEqual(a.pid, own.pid);
});

scene("a workflow fans out, hands on, and replays in another Pi", async (world) => {
  const script = `const scans = await parallel(["a", "b", "c"].map((name) => () => agent("scan " + name)));
    return (await agent("report", { inputs: scans })).output;`;
  const child = ({ task }) => (task.startsWith("scan") ? `found ${task.at(-1)}` : task.match(/found \w/g).join());
  const [first] = (await runPi(world, { parent: queue(tool("workflow", { script })), child })).results;
  assertIncludes(first.text, /^\[status=done .*agents=4 ok=4/, "found a,found b,found c");

  const parent = queue(tool("workflow", { resume_from_run_id: /wf_\w+/.exec(first.text)[0] }));
  assertIncludes((await runPi(world, { parent, child })).results[0].text, "Replayed 4 of 4", "found a,found b,found c");
  assert.equal(world.model.children.length, 4);
});

scene("a background child is steered, and its result comes as a message", async (world) => {
  const [asked, steered] = [gate(), gate()];
  const parent = queue(
    subagent({ task: "work", label: "job", background: true }),
    () => asked.opened.then(() => control("steer", "job", "turn left")),
    () => steered.open() ?? "ok",
  );
  const child = byTask({
    work: () => asked.open() ?? steered.opened.then(() => tool("whoami", {})),
    "turn left": "turned",
  });
  const pi = await runPi(world, { parent, child });
  assert.equal(pi.results[0].status, "running");
  assert.match(world.model.parents.at(-1).task, /label=job status=done.*\nturned/);
});

for (const [hosting, config] of Object.entries({ shared: {}, "own process": { shareProcesses: false } })) {
  const inHosting = (name, body) => scene(`${name} (${hosting})`, body, { config });

  inHosting("a timeout and a stop each end one child's processes, and no sibling's", async (world) => {
    const seen = {};
    const parent = queue(
      subagent({ task: "stopped", label: "stopped", background: true }),
      async () => {
        seen.stopped = await bothLinger(world, "stopped");
        seen.late = bothLinger(world, "late");
        return subagent({ task: "late", timeoutMs: 6000 });
      },
      async () => {
        await allEnd(await seen.late);
        seen.survivors = lingering(world, "stopped");
        return control("stop", "stopped");
      },
      () => allEnd(seen.stopped).then(() => "ok"),
    );
    const { results } = await runPi(world, { parent, child: ({ task }) => linger(task) });
    assert.deepEqual(
      results.map(({ status }) => status),
      ["running", "timeout", "aborted"],
    );
    assert.deepEqual(seen.survivors, seen.stopped);
  });

  inHosting("a killed parent leaves no process", async (world) => {
    const pi = startPi(world, { parent: queue(subagent({ task: "a" })), child: linger("a") });
    await bothLinger(world, "a");
    kill(world.processes().find(({ ppid }) => ppid === pi.pid).pid);
    await nothingStays(world);
  });
}
