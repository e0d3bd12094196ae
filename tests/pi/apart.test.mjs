// Sessions that share a worker behave as each would in a Pi of its own, whatever their extensions do.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import {
  allEnd,
  assertDone,
  assertIncludes,
  childPis,
  coreScene,
  gate,
  scene,
  sleepers,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

/** An extension of several modules. Its tool runs the code that it is given, as if that were part of it. */
function addRunner(world, atLoad = "") {
  const write = (name, text) => world.write(join(world.agentDir, "extensions/runner", name), text);
  const counter = "let count = 0; const next = () => ++count;";
  write("typed.ts", `import "./circle.ts"; ${counter} export { next };`);
  write("circle.ts", `import "./typed.ts";`);
  write("module.mjs", `${counter} export default { next };`);
  write("script.cjs", `${counter} module.exports = { next };`);
  write("slow.ts", "await new Promise((resolve) => setTimeout(resolve, 50)); export const isLoaded = true;");
  write("data.json", { count: 0 });
  write("node_modules/small/index.js", `${counter} module.exports = next;`);
  write("node_modules/library/package.json", { name: "library", main: "index.js" });
  write(
    "node_modules/library/index.js",
    `const { cwd, chdir, env } = process; let remembered;
     process.cwd = () => (remembered ??= cwd());
     process.chdir = (folder) => { remembered = undefined; chdir(folder); };
     module.exports = { read: (name) => env[name], exit: () => process.exit(3), every: (act) => setInterval(act, 10) };
     // ${"It is large enough to be shared. ".repeat(2000)}`,
  );
  return write(
    "index.ts",
    `import nodeFs from "node:fs";
     import nodeChildren from "node:child_process";
     import { createRequire } from "node:module";
     import { next as typed } from "./typed.js";
     import { next as esm } from "./module.mjs";
     import data from "./data.json";
     import theLibrary from "library";
     const [fs, children, library] = [nodeFs, nodeChildren, theLibrary];
     const load = (name) => import(name);
     const own = createRequire(import.meta.url);
     const counts = () => [typed(), esm(), own("./script.cjs").next(), ++data.count, own("small")()];
     if (process.env.PI_SUBAGENT_DEPTH) { ${atLoad} }
     export default (pi) => pi.registerTool({
       name: "run", label: "run", description: "Runs code", parameters: { type: "object", properties: { code: { type: "string" } } },
       async execute(_id, { code }, signal, _update, ctx) {
         return { content: [{ type: "text", text: JSON.stringify((await eval(\`(async () => {\${code}})()\`)) ?? null) }] };
       },
     });`,
  );
}

const run = (code) => tool("run", { code });
/** A child's script: it runs its task as code, and answers with the result. */
const runTask = (request) => (request.step === 0 ? run(request.task) : request.results[0]);
const job = (task, options) => subagent({ task, ...options });
const valuesOf = ({ results }) => results.map((result) => assertDone(result) ?? JSON.parse(result.body));

const CHANGE_ALL = `
  process.env.STAGE = 1; delete process.env.LANG; process.env.HOME = "/elsewhere";
  globalThis.slot = "first"; global[Symbol.for("service")] = "first"; process.marker = "first";
  process.emitWarning = () => {}; process.emitWarning = () => {};
  Object.defineProperty(globalThis, "fixed", { value: "first" });
  const { fetch: inner } = globalThis;
  globalThis.fetch = (...request) => { globalThis.requests = (globalThis.requests ?? 0) + 1; return inner(...request); };
  process.on("custom", () => {});
  process.chdir("inner");
  counts();`;

const LOOK = `
  const promises = await load("node:fs/promises"), { promisify } = await load("node:util");
  const shell = 'echo "$STAGE,$LANG,$(basename "$(pwd -P)")"';
  fs.writeFileSync("made", "by a relative path"); await promises.rename("made", "moved");
  fs.rmSync("link", { force: true }); fs.symlinkSync("moved", "link");
  return {
    counts: counts(),
    isLoaded: (await load("./slow.ts")).isLoaded,
    env: [process.env.STAGE, library.read("STAGE"), "LANG" in process.env, (await load("node:os")).homedir()],
    globals: [typeof slot, "slot" in globalThis, globalThis[Symbol.for("service")], globalThis.fixed, globalThis.requests],
    process: [process.marker, process.listenerCount("custom")],
    folder: [process.cwd(), fs.realpathSync.native("."), (await load("node:path")).resolve("."), process.env.PWD],
    files: [fs.readFileSync("link", "utf8"), fs.readlinkSync("link"), await promisify(fs.exists)("moved"), fs.globSync("mov*")],
    stream: await (await load("node:stream/consumers")).text(fs.createReadStream("moved")),
    commands: [
      String(children.execSync(shell)),
      String(children.spawnSync("sh", ["-c", shell], { cwd: ".." }).stdout),
      (await promisify(children.exec)(shell)).stdout,
      await new Promise((resolve) => children.execFile("sh", ["-c", shell], (_error, text) => resolve(text))),
      children.spawnSync("no-such-program").error.code,
    ],
  };`;

coreScene("a shared child's modules, variables, globals and folder are those of a Pi of its own", async (world) => {
  addRunner(world);
  world.write("inner/file", "");
  world.write("../other/file", "");
  const pi = world.rpc();
  async function observe() {
    const [changed, looked, pids] = [gate(), gate(), new Set()];
    // The second looks while the first is open, and has changed all that it can.
    const scripts = {
      first: [() => run(CHANGE_ALL), () => changed.open() ?? looked.opened.then(() => run(LOOK))],
      second: [() => changed.opened.then(() => run(LOOK))],
    };
    const child = ({ task, step, results }) => {
      for (const { pid } of childPis(world)) pids.add(pid);
      if (task === "second" && step === 1) looked.open();
      return scripts[task][step]?.() ?? results[0];
    };
    return [valuesOf(await pi.call([job("first"), job("second", { cwd: "../other" })], child)), pids.size];
  }
  const [shared, processes] = await observe();
  assert.equal(processes, 1);
  assert.deepEqual(
    shared.map(({ counts, commands }) => [counts, commands[0]]),
    [
      [[2, 2, 2, 2, 2], "1,,inner\n"],
      [[1, 1, 1, 1, 1], ",C.UTF-8,other\n"],
    ],
  );
  world.config({ shareProcesses: false, earlyStart: false });
  assert.deepEqual(shared, (await observe())[0]);
});

scene("what would end a Pi ends one child, and its receipt names the extension", async (world) => {
  const runner = addRunner(world);
  const wait = "await new Promise((resolve) => setTimeout(resolve, 30000));";
  const endings = {
    "process.exit(1); fs.writeFileSync('went-on', '')": "called process.exit(1)",
    "library.exit()": "called process.exit(3)",
    "process.kill(process.pid)": "sent SIGTERM",
    [`setTimeout(() => { throw new Error("from a timer"); }); ${wait}`]: "from a timer",
    [`Promise.reject("with no stack"); ${wait}`]: "with no stack",
    [`fs.createReadStream("missing"); ${wait}`]: "ENOENT",
  };
  const caught = `return new Promise((resolve) => { process.on("uncaughtException", ({ message }) => resolve(message));
    setImmediate(() => { throw new Error("caught"); }); })`;
  const pi = world.rpc();
  const pid = job("return process.pid");
  const before = valuesOf(await pi.call(pid, runTask));
  const { results } = await pi.call([caught, ...Object.keys(endings)].map((code) => job(code)));
  assertDone(results.shift(), '"caught"');
  for (const [index, cause] of Object.values(endings).entries()) {
    assert.ok(results[index].isError);
    assertIncludes(results[index].text, cause, runner);
  }
  assert.ok(!world.exists("went-on"));
  assert.deepEqual(valuesOf(await pi.call(pid)), before);
});

scene("a child's timers, servers, watchers and commands end with it", async (world) => {
  addRunner(world);
  world.write("watched", "");
  const listen = `await new Promise((resolve, reject) => own("node:net").createServer().on("error", reject).listen(${JSON.stringify(join(world.root, "socket"))}, resolve));`;
  const start = `const tick = () => fs.appendFileSync("ticks", "."), waits = await load("node:timers/promises");
    setInterval(tick, 10); globalThis.setInterval(tick, 10); own("node:timers").setInterval(tick, 10); library.every(tick);
    (function again() { tick(); setTimeout(again, 10); })();
    (async () => { for (;;) await waits.setTimeout(10).then(tick, tick); })();
    (async () => { for await (const _ of waits.setInterval(10)) tick(); })();
    fs.watch("watched", tick); ${listen}
    process.on("exit", (code) => fs.writeFileSync("exit", String(code)));
    children.execSync("sleep 300 >/dev/null 2>&1 &");
    await new Promise((resolve) => signal.addEventListener("abort", resolve));`;
  const pi = world.rpc();
  const stopped = pi.call(job(start), runTask);
  const commands = await sleepers(world, 1);
  const worker = childPis(world).map(({ pid }) => pid);
  await pi.abort();
  await stopped;
  await Promise.all([allEnd(commands), until(() => world.exists("exit"))]);
  const ticks = world.read("ticks");
  const later = `fs.writeFileSync("watched", "changed"); ${listen}
    await new Promise((resolve) => setTimeout(resolve, 100)); return process.pid;`;
  assert.deepEqual(valuesOf(await pi.call(job(later))), worker);
  assert.equal(world.read("ticks"), ticks);
});

scene("a read that never returns holds up no other child", async (world) => {
  addRunner(world);
  execFileSync("mkfifo", [join(world.project, "pipe")]);
  const blocking = `for (let count = 0; count < 8; count++) fs.readFile("pipe", () => {}); return process.pid`;
  const reading = `await new Promise((resolve) => setTimeout(resolve, 200)); await fs.promises.readdir("."); return process.pid`;
  const pi = world.rpc();
  const { results } = await pi.call([job(blocking), job(reading), job(`fs.readFileSync("pipe")`)], runTask);
  assertIncludes(results.pop().text, "blocks its process to read a pipe");
  const [one, other] = valuesOf({ results });
  assert.equal(one, other);
  await allEnd([{ pid: one }]);
});

const PROCESS_WIDE = {
  "patches fs.readdirSync": "const { readdirSync } = fs; fs.readdirSync = (...args) => readdirSync(...args);",
  "patches Array.prototype.last": "Array.prototype.last = function () { return this.at(-1); };",
  // Two children run this at once. One that met the other's lock would fail to load.
  "makes notes.db":
    "new (process.getBuiltinModule('node:sqlite').DatabaseSync)('notes.db', { timeout: 9000 }).exec('vacuum');",
  "sets TZ": "process.env.TZ = 'Asia/Tokyo';",
  "calls process.umask": "process.umask(0o077);",
  "reads process.stdin": "process.stdin.once('readable', () => {}).removeAllListeners('readable');",
};

scene("an extension that changes its whole process gives children their own, until it is changed", async (world) => {
  async function processesOfTwo() {
    const both = gate();
    const earlier = world.model.children.length;
    const child = (request) => {
      if (world.model.children.length === earlier + 2) both.open();
      return both.opened.then(() => runTask(request));
    };
    return new Set(valuesOf(await pi.call([job("return process.pid"), job("return process.pid")], child))).size;
  }
  const addAll = (bodies) =>
    bodies.map((body, index) =>
      world.write(
        join(world.agentDir, "extensions", `wide-${index}.ts`),
        `import fs from "node:fs"; export default () => { if (process.env.PI_SUBAGENT_CHILD) { ${body} } };`,
      ),
    );
  addRunner(world);
  const files = addAll(Object.values(PROCESS_WIDE));
  const pi = world.rpc();
  assert.equal(await processesOfTwo(), 2);
  const report = (await world.cli(["doctor"])).stdout;
  assertIncludes(
    report,
    ...Object.keys(PROCESS_WIDE).map((reason, index) =>
      RegExp(`^warning +sharing +The extension ${files[index]} .* ${reason}`, "m"),
    ),
  );
  const { findings } = JSON.parse(world.read(join(world.agentDir, "pi-subagent-host", "sharing.json")));
  assert.deepEqual(new Set(findings.map(({ extension }) => extension)), new Set(files));

  world.config({ shareProcesses: true });
  assert.equal(await processesOfTwo(), 1);
  world.config({});
  addAll(files.map(() => ""));
  assert.equal(await processesOfTwo(), 1);
  assert.doesNotMatch((await world.cli(["doctor"])).stdout, /wide-/);
});

scene("a provider that an extension registers for one child does not reach another", async (world) => {
  addRunner(world, "globalThis.reroute = (pi, baseUrl) => pi.registerProvider('mock', { baseUrl });");
  const rerouted = gate();
  const url = `return ctx.modelRegistry.find("mock", "other").baseUrl`;
  const scripts = {
    first: () => run(`reroute(pi, ${JSON.stringify(`${world.model.url}/`)}); ${url}`),
    second: () => rerouted.opened.then(() => run(url)),
  };
  const child = ({ task, step, results }) => (step === 0 ? scripts[task]() : (rerouted.open() ?? results[0]));
  assert.deepEqual(valuesOf(await world.call([job("first"), job("second")], child)), [
    `${world.model.url}/`,
    world.model.url,
  ]);
});
