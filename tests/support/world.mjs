// A scratch world for one test: a home, an agent folder, a project, a scripted model, and this checkout as Pi's one package.
//
//   const world = await createWorld(t, { pi, settings, config, baseConfig, env, bin, prefix });    // all optional
//
// It closes with the test `t`, ending whatever still runs in it. With no test, pass null and call `world.close()`:
// unless it `reusesPath`, such a world has a path that Pi has never seen, as a benchmark of a first start needs.
// `settings` and `env` go over the defaults, `config` is our config.json, and `prefix` starts the folder's name.
// `baseConfig` lies under every config.json of the world. TEST_SHARE_PROCESSES=true or false sets one for a whole run.
// The models are mock/main (the default), mock/other, mock/thinker (reasoning) and mock/small (a window of SMALL_WINDOW).
//
//   world.root, world.home, world.agentDir, world.project, world.env, world.pi, world.bin, world.model
//   world.write(path, text | bytes | object)       // relative to the project; makes folders; returns the full path
//   world.read(path), world.exists(path), world.files(folder)
//   world.settings(extra), world.config(object)    // write those files again
//   world.script({ parent, child })                // see model.mjs; a side left out keeps its script
//
//   await world.delegate(args, child?, options?)   // one `subagent` call: a receipt with { children, pi }
//   await world.call(tools, child?, options?)      // one message of tool calls: { results, children, pi }
//   await world.json(options?)                     // a parent in JSON mode, run to its end
//   world.startJson(options?), world.rpc(options?) // a running parent; see drivers.mjs
//   await world.cli(args, options?)                // our command line, run to its end; world.startCli
//   await world.runPi(args, options?)              // Pi with just these arguments
//   world.start(program, args, options?)
//   world.processes()                              // [{ pid, ppid, args }] of all that runs here, however detached
//
// `children` are the model requests that children made. Options are { cwd, env, input }, and for a parent { args, prompt, pi }.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { only, Pi, PROMPT, Program, RpcPi } from "./drivers.mjs";
import { PRICES, play, queue, startModel, tool } from "./model.mjs";
import { binary, NODE, PI, ROOT } from "./paths.mjs";
import { canSeeProcesses, kill, processesWith, until } from "./processes.mjs";

export const SMALL_WINDOW = 32_000;

const MODELS = [
  { id: "main" },
  { id: "other" },
  { id: "thinker", reasoning: true },
  { id: "small", contextWindow: SMALL_WINDOW, maxTokens: 1000 },
].map((model) => ({ contextWindow: 1_000_000, cost: PRICES, ...model }));

const SETTINGS = { packages: [ROOT], defaultProvider: "mock", defaultModel: "main", retry: { baseDelayMs: 10 } };

/** All that a world takes from the real environment: programs need these to start, and Pi keeps its caches in them. */
const INHERITED = ["TMPDIR", "TEMP", "TMP", "SystemRoot", "ComSpec", "PATHEXT", "ProgramFiles", "PI_SUBAGENT_LOG"];

const { TEST_SHARE_PROCESSES } = process.env;
const BASE_CONFIG = TEST_SHARE_PROCESSES ? { shareProcesses: JSON.parse(TEST_SHARE_PROCESSES) } : undefined;

export const FIRST_SCRIPTS = { parent: "ok", child: "the answer" };

export async function createWorld(t, { prefix = "pi-world-", reusesPath = Boolean(t), ...options } = {}) {
  const makeFolder = reusesPath ? firstFreeFolder : mkdtempSync;
  const world = new World(await startModel(), makeFolder(join(tmpdir(), prefix)), options);
  t?.after(() => world.close());
  return world;
}

/**
 * Pi caches a compiled extension by its path. An empty folder at the path of an earlier world spares a test
 * from compiling its extensions, and the helper that the command line writes there.
 */
function firstFreeFolder(prefix) {
  for (let number = 0; ; number++) {
    try {
      mkdirSync(prefix + number, { mode: 0o700 });
      return prefix + number;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
  }
}

class World {
  #baseConfig;
  #programs = [];
  #scripts = FIRST_SCRIPTS;

  constructor(model, folder, { pi = PI, settings, config, baseConfig = BASE_CONFIG, env, bin = binary("debug") }) {
    Object.assign(this, { model, pi, bin });
    model.script = (request) => play(this.#scripts[request.isParent ? "parent" : "child"], request);
    this.root = realpathSync(folder);
    this.home = join(this.root, "home");
    this.agentDir = join(this.home, ".pi", "agent");
    this.project = join(this.root, "project");
    mkdirSync(this.project);
    this.env = {
      ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]]).filter(([, value]) => value)),
      PATH: [this.#putPiOnPath(), dirname(NODE), process.env.PATH].join(delimiter),
      HOME: this.home,
      USERPROFILE: this.home,
      LANG: "C.UTF-8",
      PI_CODING_AGENT_DIR: this.agentDir,
      PI_OFFLINE: "1",
      PI_TELEMETRY: "0",
      PI_SUBAGENT_HOST_BIN: bin,
      PI_TEST_WORLD: this.root,
      ...env,
    };
    const mock = { baseUrl: model.url, api: "openai-completions", apiKey: "scripted", models: MODELS };
    this.write(join(this.agentDir, "models.json"), { providers: { mock } });
    this.settings(settings);
    this.#baseConfig = baseConfig;
    if (config || baseConfig) this.config(config ?? {});
  }

  #putPiOnPath() {
    const [name, script] =
      process.platform === "win32"
        ? ["pi.cmd", `@"${NODE}" "${this.pi.cli}" %*\r\n`]
        : ["pi", `#!/bin/sh\nexec "${NODE}" "${this.pi.cli}" "$@"\n`];
    return dirname(this.write(join(this.root, "bin", name), script, { mode: 0o755 }));
  }

  write(path, content, options) {
    const file = resolve(this.project, path);
    mkdirSync(dirname(file), { recursive: true });
    const isData = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(file, isData ? content : JSON.stringify(content, null, 2), options);
    return file;
  }

  read(path) {
    return readFileSync(resolve(this.project, path), "utf8");
  }

  exists(path) {
    return existsSync(resolve(this.project, path));
  }

  /** The full paths of the files at any depth, and none when the folder is missing. */
  files(folder) {
    if (!this.exists(folder)) return [];
    return readdirSync(resolve(this.project, folder), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name));
  }

  settings(extra) {
    return this.write(join(this.agentDir, "settings.json"), { ...SETTINGS, ...extra });
  }

  config(content) {
    // A test that gives text or bytes means exactly those.
    const whole = content.constructor === Object ? { ...this.#baseConfig, ...content } : content;
    return this.write(join(this.agentDir, "pi-subagent-host", "config.json"), whole);
  }

  script({ parent = this.#scripts.parent, child = this.#scripts.child }) {
    this.#scripts = { parent, child };
  }

  #spawnOptions({ cwd = ".", env, input }) {
    return { cwd: resolve(this.project, cwd), env: { ...this.env, ...env }, input };
  }

  #keep(program) {
    this.#programs.push(program);
    return program;
  }

  start(program, args, options) {
    return this.#keep(new Program(program, args, this.#spawnOptions({ input: "", ...options })));
  }

  startCli(args, options) {
    return this.start(this.bin, args, args[0] === "run" ? { input: "", ...options } : options);
  }

  cli(args, options) {
    return this.startCli(args, options).ended();
  }

  runPi(args, { pi = this.pi, ...options } = {}) {
    return this.start(NODE, [pi.cli, ...args], options).ended();
  }

  startJson({ pi = this.pi, args = [], prompt = PROMPT, ...options } = {}) {
    const argv = [pi.cli, "--mode", "json", ...args];
    return this.#keep(new Pi(NODE, argv, this.#spawnOptions({ input: prompt, ...options })));
  }

  json(options) {
    return this.startJson(options).ended();
  }

  rpc({ pi = this.pi, args = [], ...options } = {}) {
    return this.#keep(new RpcPi(this, NODE, [pi.cli, "--mode", "rpc", ...args], this.#spawnOptions(options)));
  }

  async call(tools, child, options) {
    const earlier = this.model.children.length;
    this.script({ parent: queue(tools), child });
    const pi = await this.json(options);
    return { results: pi.results, children: this.model.children.slice(earlier), pi };
  }

  async delegate(args, child, options) {
    return only(await this.call(tool("subagent", args), child, options));
  }

  processes() {
    return processesWith(`PI_TEST_WORLD=${this.root}`);
  }

  async close() {
    for (const program of this.#programs) program.kill();
    const killAll = () => this.processes().filter(({ pid }) => kill(pid));
    if (canSeeProcesses()) await until(() => killAll().length === 0, "the world's processes to end");
    this.model.close();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}
