// A scripted model on loopback, in the wire shape of each of APIS. A world speaks chat completions until `speak`.
//
//   const model = await startModel();      // model.url, model.close()
//   model.script = (request) => reply;     // may be async; see `play` for the short forms
//   model.requests, model.parents, model.children   // every request so far, and those of each side
//
// A request is a parent's when one of its user messages starts with PARENT, as the drivers' default prompt does.
//
//   request.isParent
//   request.model, request.thinking        // "main"; "low" or undefined
//   request.system                         // all system text
//   request.task, request.users            // the last user message; all of them
//   request.tools                          // the names of the declared tools
//   request.declared                       // by name: each as sent, with its parameters as `schema`
//   request.results                        // the texts of the tool results since the last assistant message
//   request.step                           // assistant messages since the last user message: 0 for a fresh task
//   request.body, request.headers          // as sent
//   request.closed                         // true once the reply has ended or the client has gone
//
// A reply is a string, a `tool(name, args)`, an array of tools, or an object with any of:
//
//   { thinking, text, tools }              // streamed in that order
//   { parts: [{ text }, { thinking }, tool(..), { wait: promise }] }    // any order, with pauses
//   { streamMs }                           // spread the stream over this time
//   { hold: promise }                      // stream, then stay open until it settles (`forever`, `gate().opened`)
//   { finish: "length" }
//   { usage: { input, output } }           // default USAGE; `cost(usage)` is its price in dollars
//   { status: 400, error: "message", headers }
//   { parts: [{ text, phase: "commentary" }], endTurn: false }          // Responses and Codex only
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import zlib from "node:zlib";
import * as anthropic from "./shapes/anthropic.mjs";
import * as completions from "./shapes/completions.mjs";
import * as gemini from "./shapes/gemini.mjs";
import * as responses from "./shapes/responses.mjs";

export { textOf } from "./shapes/text.mjs";

export const PARENT = "PARENT";
export const USAGE = { input: 100, output: 10 };
/** Dollars for a million tokens, the same for every model. */
export const PRICES = { input: 2, output: 10, cacheRead: 0, cacheWrite: 0 };

/** Pi's names for the APIs. */
export const APIS = {
  completions: "openai-completions",
  anthropic: "anthropic-messages",
  responses: "openai-responses",
  codex: "openai-codex-responses",
  gemini: "google-generative-ai",
};

const SHAPES_BY_PATH = {
  "/completions": completions,
  "/messages": anthropic,
  "/responses": responses,
  "/models/": gemini,
};
/** Pi reads the account from a Codex key, so that one must look like a token. */
const CODEX_KEY = `made.${btoa(JSON.stringify({ "https://api.openai.com/auth": { chatgpt_account_id: "made-up" } }))}.up`;
const SLOW_PIECES = 10;

export const cost = ({ input, output }) => (input * PRICES.input + output * PRICES.output) / 1e6;

export const tool = (name, args = {}) => ({ name, args });

export const forever = new Promise(() => {});

/** A promise, `opened`, that a test settles with `open()`. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** The reply of a script, which is a function of the request or a fixed reply. */
export const play = (script, request) => (typeof script === "function" ? script(request) : script);

/** A script that plays these in turn for each task, and then repeats the last. */
export const steps =
  (...scripts) =>
  (request) =>
    play(scripts[Math.min(request.step, scripts.length - 1)], request);

/** A script that plays these in turn, whoever asks, and then says "ok". */
export const queue =
  (...scripts) =>
  (request) =>
    play(scripts.shift() ?? "ok", request);

/** Has a world's models speak one of APIS from the next Pi on. `fields` go over those of their provider. */
export function speak(world, api, fields) {
  const file = join(world.agentDir, "models.json");
  const { providers } = JSON.parse(world.read(file));
  const baseUrl = api === APIS.anthropic ? new URL(world.model.url).origin : world.model.url;
  const apiKey = api === APIS.codex ? CODEX_KEY : "scripted";
  world.write(file, { providers: { ...providers, mock: { ...providers.mock, api, baseUrl, apiKey, ...fields } } });
}

async function bodyOf(incoming) {
  const bytes = await buffer(incoming);
  return JSON.parse(incoming.headers["content-encoding"] === "zstd" ? zlib.zstdDecompressSync(bytes) : bytes);
}

export async function startModel() {
  let served = 0;
  const server = createServer(async (incoming, response) => {
    const body = await bodyOf(incoming).catch(() => undefined);
    // The client was killed while it wrote, or it is Codex trying a WebSocket first.
    if (!body) return response.destroy();
    const [, shape] = Object.entries(SHAPES_BY_PATH).find(([path]) => incoming.url.includes(path));
    const request = { ...describe(shape.read(body, incoming.url)), body, headers: incoming.headers, closed: false };
    response.on("close", () => {
      request.closed = true;
    });
    model.requests.push(request);
    const idPrefix = `call_${served++}`;
    const reply = normalize(await play(model.script, request));
    if (reply.status) return refuse(response, reply);
    response.writeHead(200, { "content-type": "text/event-stream" });
    await stream(
      shape.writer((data) => response.write(eventOf(data)), request),
      reply,
      idPrefix,
    );
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const model = {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    script: "ok",
    requests: [],
    get parents() {
      return this.requests.filter((request) => request.isParent);
    },
    get children() {
      return this.requests.filter((request) => !request.isParent);
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  return model;
}

function describe({ model, thinking, messages, declared }) {
  const texts = (list, role) => list.filter((m) => m.role === role).map((m) => m.text);
  const sinceLast = (role) => messages.slice(messages.findLastIndex((m) => m.role === role) + 1);
  const users = texts(messages, "user");
  return {
    isParent: users.some((text) => text.startsWith(PARENT)),
    model,
    thinking,
    system: texts(messages, "system").join("\n"),
    task: users.at(-1),
    users,
    tools: declared.map(({ name }) => name),
    declared: Object.fromEntries(declared.map((tool) => [tool.name, tool])),
    results: texts(sinceLast("assistant"), "tool"),
    step: texts(sinceLast("user"), "assistant").length,
  };
}

function normalize(reply) {
  if (typeof reply === "string") return normalize({ text: reply });
  if (Array.isArray(reply)) return normalize({ tools: reply });
  if (reply.name) return normalize({ tools: [reply] });
  const { thinking, text, tools = [] } = reply;
  return { parts: [...(thinking ? [{ thinking }] : []), ...(text ? [{ text }] : []), ...tools], ...reply };
}

function refuse(response, { status, error = "scripted error", headers }) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ error: { message: error } }));
}

function eventOf(data) {
  const name = data.type ? `event: ${data.type}\n` : "";
  return `${name}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
}

async function stream(writer, { parts, streamMs, hold, finish, endTurn, usage = USAGE }, idPrefix) {
  let calls = 0;
  for (const [at, given] of parts.entries()) {
    if (given.wait) {
      await given.wait;
      continue;
    }
    const part = { id: given.name ? `${idPrefix}_${calls++}` : `${idPrefix}_text_${at}`, ...given };
    const text = part.name ? JSON.stringify(part.args) : (part.thinking ?? part.text);
    const write = writer.open(part);
    const size = streamMs ? Math.ceil(text.length / SLOW_PIECES) : text.length;
    for (let start = 0; start < text.length; start += size) {
      const piece = text.slice(start, start + size);
      if (streamMs) await sleep((streamMs * piece.length) / text.length / parts.length);
      write(piece);
    }
    writer.close?.(part);
  }
  await hold;
  writer.end({ finish, endTurn, usage });
}
