// Pi's real terminal UI, in a tmux server of its own that ends with the world.
//
//   const terminal = await openTerminal(world, { columns, rows, args, cwd });    // all optional; resolves when Pi takes input
//   await terminal.submit(text)              // types it and presses Enter
//   terminal.type(text), terminal.press("Escape", "C-o")                    // tmux's names for keys
//   terminal.screen(), terminal.screen({ colours: true })
//   await terminal.shows(pattern)            // the screen, once it matches; terminal.hides(pattern)
//   terminal.resize(columns, rows), terminal.clipboard()
//
// A test that uses it passes NEEDS_TMUX as its options.
import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { NODE } from "./paths.mjs";
import { until } from "./processes.mjs";

export const NEEDS_TMUX = { skip: spawnSync("tmux", ["-V"]).status !== 0 && "install tmux to test the terminal UI" };

const CONFIG = `
set -g status off
set -g default-terminal tmux-256color
set -g escape-time 0
set -g extended-keys on
set -g set-clipboard on
set -g remain-on-exit on
`;

export async function openTerminal(world, options = {}) {
  const terminal = new Terminal(world);
  await terminal.start(options);
  return terminal;
}

class Terminal {
  #world;
  #socket;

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
    // Pi draws its editor before it has bound the extensions, and loses what is submitted in between.
    const ready = join(world.root, "ready");
    const signal = world.write(
      join(world.root, "ready.js"),
      `import { writeFileSync } from "node:fs";
       export default (pi) => pi.on("session_start", () => writeFileSync(${JSON.stringify(ready)}, ""));`,
    );
    this.#tmux("new-session", "-d", "-c", cwd, "-x", columns, "-y", rows, NODE, world.pi.cli, "-e", signal, ...args);
    await this.#until(() => world.exists(ready), "Pi to start");
  }

  async #until(condition, what) {
    try {
      return await until(condition, what);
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
