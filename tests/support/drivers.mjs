// Running programs. A world starts them: see world.mjs.
//
// Any program:
//   program.pid, program.stdout, program.stderr    // the text so far
//   program.kill(signal = "SIGKILL")
//   await program.ended()                          // the program, now with `code` and `signal`
//
// A Pi, in JSON or RPC mode, also has:
//   pi.events, pi.ofType(type)
//   await pi.event(type, test?)                    // the first such event, past or future
//   pi.results                                     // a `receipt` for each tool result, in the order of the calls
//   pi.messages(role)                              // the finished messages, such as "assistant" or "custom"
//
// A Pi in RPC mode also has:
//   await pi.send("get_state", fields?)            // the response's data; throws when it failed
//   await pi.start(message?)                       // sends a prompt, or a slash command
//   await pi.prompt(message?)                      // the same, and waits until the run has settled
//   await pi.idle(), pi.abort(), pi.quit()
//   await pi.call(tools, child?), pi.delegate(args, child?)     // as a world's, in this parent
//   pi.dialogs, await pi.dialog(index = 0), pi.answer(dialog, { confirmed | value | cancelled })
//   pi.notices                                     // the texts of its notifications
//   await pi.entries(), pi.sessionFile()
//
// receipt(text) is { text, status, label, session, id, body }, and for a tool result also { toolName, isError, details, usage }.
import { spawn } from "node:child_process";
import { PARENT, queue, textOf, tool } from "./model.mjs";
import { until } from "./processes.mjs";

export const PROMPT = `${PARENT} go`;

const DIALOGS = ["select", "confirm", "input", "editor"];

export function receipt(text) {
  const DID = /\n\[Did: (.*)\.\]/;
  const [, fields = "", session, body] =
    /^\[((?:\S+ )?status=.*?)(?: session=(.*))?\](?:\n|$)([\s\S]*)/.exec(text.replace(DID, "")) ?? [];
  const field = (name) => new RegExp(`(?:^| )${name}=(\\S+)`).exec(fields)?.[1];
  return {
    text,
    status: field("status"),
    label: field("label"),
    id: field("id"),
    session,
    body,
    did: DID.exec(text)?.[1],
  };
}

export class Program {
  stdout = "";
  stderr = "";
  #closed = false;

  /** With `input` undefined, stdin stays open. */
  constructor(program, args, { input, ...options }) {
    this.process = spawn(program, args, options);
    this.pid = this.process.pid;
    for (const name of ["stdout", "stderr"]) {
      this.process[name].setEncoding("utf8").on("data", (text) => {
        this[name] += text;
      });
    }
    this.process.on("close", (code, signal) => {
      Object.assign(this, { code, signal });
      this.#closed = true;
    });
    this.process.stdin.on("error", () => {}); // A program may end without reading its input.
    if (input !== undefined) this.process.stdin.end(input);
  }

  kill(signal = "SIGKILL") {
    this.process.kill(signal);
  }

  async ended() {
    await this.until(() => this.#closed, "the program to end");
    return this;
  }

  /** Like the plain `until`, but gives up when the program ends, and shows its stderr. */
  async until(condition, what = String(condition)) {
    try {
      return await until(async () => {
        const wasClosed = this.#closed;
        const value = await condition();
        if (!value && wasClosed) throw new Error(`Ended (${this.signal ?? this.code}) before ${what}`);
        return value;
      }, what);
    } catch (cause) {
      throw new Error(`${cause.message}\nstderr: ${this.stderr}`, { cause });
    }
  }
}

export class Pi extends Program {
  events = [];

  constructor(...args) {
    super(...args);
    let pending = "";
    this.process.stdout.on("data", (text) => {
      const lines = text.split("\n");
      lines[0] = pending + lines[0];
      pending = lines.pop();
      for (const line of lines) if (line.startsWith("{")) this.events.push(JSON.parse(line));
    });
  }

  ofType(type) {
    return this.events.filter((event) => event.type === type);
  }

  event(type, test = () => true) {
    return this.until(() => this.ofType(type).find(test), `a ${type} event`);
  }

  messages(role) {
    return this.ofType("message_end")
      .map((event) => event.message)
      .filter((message) => message.role === role);
  }

  get results() {
    return this.messages("toolResult").map((message) => ({ ...message, ...receipt(textOf(message.content)) }));
  }
}

export class RpcPi extends Pi {
  #world;
  #commands = 0;

  constructor(world, ...args) {
    super(...args);
    this.#world = world;
  }

  #write(line) {
    this.process.stdin.write(`${JSON.stringify(line)}\n`);
  }

  async send(type, fields) {
    const id = `command-${++this.#commands}`;
    this.#write({ id, type, ...fields });
    const response = await this.event("response", (event) => event.id === id);
    if (!response.success) throw new Error(`${type} failed: ${response.error}`);
    return response.data;
  }

  start(message = PROMPT) {
    return this.send("prompt", { message });
  }

  async prompt(message) {
    const settled = this.ofType("agent_settled").length;
    const { disposition } = await this.start(message);
    if (disposition !== "handled") await this.until(() => this.ofType("agent_settled")[settled], "the run to settle");
  }

  idle() {
    return this.until(async () => !(await this.send("get_state")).isStreaming, "an idle parent");
  }

  abort() {
    return this.send("abort");
  }

  quit() {
    this.process.stdin.end();
    return this.ended();
  }

  async call(tools, child) {
    const [results, children] = [this.results.length, this.#world.model.children.length];
    this.#world.script({ parent: queue(tools), child });
    await this.prompt();
    return { results: this.results.slice(results), children: this.#world.model.children.slice(children), pi: this };
  }

  async delegate(args, child) {
    return only(await this.call(tool("subagent", args), child));
  }

  get dialogs() {
    return this.ofType("extension_ui_request").filter((event) => DIALOGS.includes(event.method));
  }

  dialog(index = 0) {
    return this.until(() => this.dialogs[index], "a dialog");
  }

  answer(dialog, fields) {
    this.#write({ type: "extension_ui_response", id: dialog.id, ...fields });
  }

  get notices() {
    return this.ofType("extension_ui_request")
      .filter((event) => event.method === "notify")
      .map((event) => event.message);
  }

  async entries() {
    return (await this.send("get_entries")).entries;
  }

  async sessionFile() {
    return (await this.send("get_state")).sessionFile;
  }
}

/** The one result of a `call`, with the rest of what the call gave. */
export function only({ results, children, pi }) {
  if (results.length !== 1) throw new Error(`Expected one tool result, got ${results.length}\nstderr: ${pi.stderr}`);
  return { ...results[0], children, pi };
}
