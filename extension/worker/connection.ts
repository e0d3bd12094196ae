// One session of a worker, and the part of Pi's RPC protocol that the host speaks to it.

import type { Socket } from "node:net";
import type {
  AgentSession,
  AgentSessionEvent,
  AgentSessionRuntime,
  ExtensionUIContext,
} from "@earendil-works/pi-coding-agent";
import { NO_UI_FLAG } from "../child/inherit.ts";
import { prompt } from "../pi-internals/sdk.ts";
import { type DialogAnswer, Dialogs } from "./dialogs.ts";
import { restrainHeap } from "./heap.ts";
import type { Models } from "./models.ts";
import { openSession } from "./sessions.ts";
import { type Opening, Tenancy } from "./tenancy.ts";

type Command = { id: string } & (
  | Opening
  | { type: "prompt"; message: string; streamingBehavior?: "steer" }
  | ({ type: "extension_ui_response" } & DialogAnswer)
  | { type: "get_state" | "abort" | "close" }
);

/** These only repeat messages, which can be large. The host takes each from its `message_end`. */
const REPEATING_EVENTS = new Set(["message_start", "turn_end", "agent_end"]);

/** An order for the helper, as envelope.ts reads it. */
const REHEARSAL = '\u2063!["rehearse",null]';

/** For a session whose host has gone, or has given up on it. */
const LAST_PATIENCE_MS = 1000;

export class Connection {
  readonly closed: Promise<unknown>;
  readonly #socket: Socket;
  readonly #models: Promise<Models>;
  readonly #ui: ExtensionUIContext;
  readonly #dialogs = new Dialogs((request) => this.#send(request));
  /** Ends the wait for a tool or a hook that does not return, as the end of a process would. */
  readonly #cutShort = Promise.withResolvers<void>();
  #tenancy: Tenancy | undefined;
  /** A Pi of its own would have ended, and said no more. */
  #hasEnded = false;
  #runtime: AgentSessionRuntime | undefined;
  #opening: Promise<unknown> | undefined;
  #closing: Promise<void> | undefined;
  #written: Promise<unknown> | undefined;

  constructor(socket: Socket, models: Promise<Models>, workersUi: ExtensionUIContext) {
    this.#socket = socket;
    this.#models = models;
    this.#ui = this.#dialogs.over(workersUi);
    this.closed = new Promise((resolve) => socket.on("close", resolve)).then(() => this.close());
    socket.on("end", () => setTimeout(this.#cutShort.resolve, LAST_PATIENCE_MS).unref());
    // An error is followed by "close".
    socket.on("error", () => {});
    readLines(socket, (line) => void this.#inScope(() => this.#answer(JSON.parse(line))));
  }

  /** Ends the run and the session. Its last line tells the host that the file is no longer written. */
  close(): Promise<void> {
    this.#closing ??= this.#inScope(async () => {
      this.#dialogs.end();
      await Promise.race([this.#shutDown().catch(console.error), this.#cutShort.promise]);
      // Whatever still runs can no longer reach the session or its file.
      this.#runtime?.session.dispose();
      await this.#tenancy?.close().catch(console.error);
      this.#send({ id: "closed", type: "response", success: true });
      this.#socket.end();
    });
    return this.#closing;
  }

  async #shutDown(): Promise<void> {
    await this.#opening?.catch(() => {});
    if (!this.#hasEnded) await this.#runtime?.dispose();
  }

  /** For a worker that is ending. The host hears nothing of the abort, and so can have the session go on elsewhere. */
  abandon(): Promise<void> {
    this.#socket.destroy();
    return this.close();
  }

  #inScope<Result>(work: () => Result): Result {
    return this.#tenancy ? this.#tenancy.run(work) : work();
  }

  #end(cause: string, extension: string | undefined): void {
    if (this.#closing) return;
    this.#hasEnded = true;
    this.#send({ type: "session_ended", cause, extension });
    // At once, so that no tool runs after it.
    this.#runtime?.session.agent.abort();
    this.#cutShort.resolve();
    void this.close();
  }

  get #session(): AgentSession {
    if (!this.#runtime || this.#closing) throw new Error("The session is not open.");
    return this.#runtime.session;
  }

  async #answer(command: Command): Promise<void> {
    if (command.type === "extension_ui_response") return this.#dialogs.answer(command);
    if (command.type === "close") return this.close();
    let isAnswered = false;
    const respond = (response: object): void => {
      if (!isAnswered) this.#send({ id: command.id, type: "response", command: command.type, ...response });
      isAnswered = true;
    };
    try {
      respond({ success: true, data: await this.#carryOut(command, (data) => respond({ success: true, data })) });
    } catch (error) {
      respond({ success: false, error: error instanceof Error ? error.message : String(error) });
    }
  }

  /** A prompt is answered once Pi has accepted it, long before its run ends. */
  async #carryOut(command: Command, accept: (data: object) => void): Promise<object | undefined> {
    switch (command.type) {
      case "open":
      case "warm": {
        const tenancy = new Tenancy(command, {
          send: (message) => this.#send(message),
          end: (cause, extension) => this.#end(cause, extension),
        });
        this.#tenancy = tenancy;
        this.#opening = tenancy.run(() => this.#open(command.args, tenancy));
        await this.#opening;
        return this.#state();
      }
      case "prompt": {
        const { message, streamingBehavior } = command;
        return void (await prompt(this.#session, message, streamingBehavior, (disposition) => accept({ disposition })));
      }
      case "abort":
        return void (await this.#session.abort());
      case "get_state":
        return this.#state();
      default:
        throw new Error(`Unknown command: ${command.type}`);
    }
  }

  #state(): object {
    const { model, thinkingLevel, isStreaming, isCompacting, pendingMessageCount } = this.#session;
    return { model, thinkingLevel, isStreaming, isCompacting, pendingMessageCount };
  }

  async #open(args: string[], tenancy: Tenancy): Promise<void> {
    const runtime = await openSession(args, tenancy, await this.#models);
    this.#runtime = runtime;
    if (this.#hasEnded || tenancy.scope.isClosed) return runtime.session.dispose();
    const bind = (): Promise<void> => this.#bind(runtime, args.includes(`--${NO_UI_FLAG}`) ? undefined : this.#ui);
    runtime.setRebindSession(bind);
    await bind();
    if (tenancy.isRehearsal) await runtime.session.prompt(REHEARSAL);
    tenancy.findings.lookForPatches();
    tenancy.findings.begin();
    this.#dialogs.begin();
    if (!tenancy.isRehearsal) restrainHeap();
  }

  async #bind(runtime: AgentSessionRuntime, uiContext: ExtensionUIContext | undefined): Promise<void> {
    const { session } = runtime;
    session.subscribe((event) => {
      if (!this.#hasEnded && !REPEATING_EVENTS.has(event.type)) this.#send(onTheWire(event));
    });
    // The agent pauses while the host does not read. And no tool runs that the host would not know of if we died.
    session.agent.subscribe(async ({ type }) => {
      if (this.#socket.writableNeedDrain || type === "tool_execution_start") await this.#written;
    });
    await session.bindExtensions({
      uiContext,
      mode: "rpc",
      commandContextActions: {
        waitForIdle: () => session.waitForIdle(),
        newSession: (options) => runtime.newSession(options),
        fork: (entryId, options) => runtime.fork(entryId, options),
        navigateTree: (targetId, options) => session.navigateTree(targetId, options),
        switchSession: (path, options) => runtime.switchSession(path, options),
        reload: () => session.reload(),
      },
      shutdownHandler: () => void session.waitForIdle().then(() => setImmediate(() => this.close())),
      onError: ({ extensionPath, event, error }) =>
        this.#send({ type: "extension_error", extensionPath, event, error }),
    });
  }

  #send(message: object): void {
    if (!this.#socket.writable) return;
    // One write for all that a turn of the event loop has to say.
    if (!this.#socket.writableCorked) {
      this.#socket.cork();
      setImmediate(() => this.#socket.uncork());
    }
    this.#written = new Promise((resolve) => this.#socket.write(`${JSON.stringify(message)}\n`, resolve));
  }
}

/** Pi's wire leaves the message so far out of each update, which would make a long answer quadratic. */
function onTheWire(event: AgentSessionEvent): object {
  if (event.type !== "message_update") return event;
  const assistantMessageEvent = { ...event.assistantMessageEvent, partial: undefined };
  return { type: event.type, usage: Object(event.message).usage, assistantMessageEvent };
}

/** Node's `readline` would also split at U+2028, which JSON does not escape. */
function readLines(socket: Socket, onLine: (line: string) => void): void {
  let unfinished = "";
  socket.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) onLine(line);
  });
}
