// Pi's real terminal UI, in a tmux server of its own that ends with the world.
//
//   const terminal = await openTerminal(world, { columns, rows, args, cwd });    // all optional; resolves when Pi takes input
//   await terminal.submit(text)              // types it and presses Enter
//   terminal.type(text), terminal.press("Escape", "C-o")                    // tmux's names for keys
//   terminal.screen(), terminal.screen({ colours: true })
//   await terminal.shows(pattern)            // the screen, once it matches; terminal.hides(pattern)
//   await terminal.reopen(["--continue"])    // quits Pi, and starts another with these arguments
//   terminal.resize(columns, rows), terminal.clipboard()
import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { NODE } from "./paths.mjs";
import { until } from "./processes.mjs";

const LOOK_MS = 80;

const CONFIG = `
set -g status off
set -g default-terminal tmux-256color
set -g escape-time 0
set -g extended-keys on
set -g set-clipboard on
set -g remain-on-exit on
`;

export async function openTerminal(world, options = {}) {
  if (spawnSync("tmux", ["-V"]).error) throw new Error("The terminal UI is tested in tmux. Install it, and try again.");
  const terminal = new Terminal(world);
  await terminal.start(options);
  return terminal;
}

class Terminal {
  #world;
  #socket;
  #starts = 0;

  constructor(world) {
    this.#world = world;
    this.#socket = join(world.root, "tmux");
  }

  #tmux(...args) {
    return execFileSync("tmux", ["-u", "-S", this.#socket, ...args], { env: this.#world.env, encoding: "utf8" });
  }

  async start({ columns = 100, rows = 40, args = [], cwd = this.#world.project }) {
    const world = this.#world;
    const config = world.write(join(world.root, "tmux.conf"), CONFIG);
    world.start("tmux", ["-u", "-D", "-S", this.#socket, "-f", config], { env: { COLORTERM: "truecolor" } });
    await until(() => world.exists(this.#socket), "tmux to listen");
    await this.#runPi(["new-session", "-d", "-c", cwd, "-x", columns, "-y", rows], args);
  }

  async reopen(args) {
    this.press("C-d");
    // tmux does not always print its notice of a dead pane.
    await this.#until(() => this.#tmux("display-message", "-p", "#{pane_dead}").trim() === "1", "Pi to quit");
    await this.#runPi(["respawn-pane"], args);
  }

  async #runPi(command, args) {
    const world = this.#world;
    // Pi draws its editor before it has bound the extensions, and loses what is submitted in between.
    const ready = join(world.root, `ready-${this.#starts++}`);
    const signal = world.write(
      join(world.root, "ready.js"),
      `import { writeFileSync } from "node:fs";
       export default (pi) => pi.on("resources_discover", () => writeFileSync(${JSON.stringify(ready)}, ""));`,
    );
    this.#tmux(...command, NODE, world.pi.cli, "-e", signal, ...args);
    await this.#until(() => world.exists(ready), "Pi to start");
  }

  async #until(condition, what) {
    try {
      // Each look at the screen is a process.
      return await until(async () => condition() || sleep(LOOK_MS, false), what);
    } catch (error) {
      throw new Error(`${error.message}. The screen:\n${this.screen()}`);
    }
  }

  screen({ colours = false } = {}) {
    return this.#tmux("capture-pane", "-p", ...(colours ? ["-e", "-N"] : []));
  }

  shows(pattern) {
    return this.#until(() => [this.screen()].find((screen) => pattern.test(screen)), `the screen to show ${pattern}`);
  }

  hides(pattern) {
    return this.#until(() => !pattern.test(this.screen()), `the screen to lose ${pattern}`);
  }

  type(text) {
    this.#tmux("send-keys", "-l", "--", text);
  }

  press(...keys) {
    this.#tmux("send-keys", ...keys);
  }

  async submit(text) {
    this.type(text);
    await this.#until(() => this.screen().includes(text), `the screen to show ${text}`);
    this.press("Enter");
  }

  resize(columns, rows) {
    this.#tmux("resize-window", "-x", columns, "-y", rows);
  }

  clipboard() {
    return this.#tmux("show-buffer");
  }
}
