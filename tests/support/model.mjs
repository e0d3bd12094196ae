// A scripted OpenAI chat-completions server on loopback.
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
//   { status: 400, error: "message" }
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const PARENT = "PARENT";
export const USAGE = { input: 100, output: 10 };
/** Dollars for a million tokens, the same for every model. */
export const PRICES = { input: 2, output: 10, cacheRead: 0, cacheWrite: 0 };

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

/** The text of a message's content, in the provider's form or in Pi's. */
export const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("");

export async function startModel() {
  const server = createServer(async (incoming, response) => {
    const body = await json(incoming).catch(() => undefined);
    if (!body) return response.destroy(); // The client was killed while it wrote.
    const request = describe(body, incoming.headers);
    response.on("close", () => {
      request.closed = true;
    });
    model.requests.push(request);
    await respond(response, normalize(await play(model.script, request)), `call_${model.requests.indexOf(request)}`);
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

function describe(body, headers) {
  const { messages } = body;
  const texts = (list, ...roles) => list.filter((m) => roles.includes(m.role)).map((m) => textOf(m.content));
  const sinceLast = (role) => messages.slice(messages.findLastIndex((m) => m.role === role) + 1);
  const users = texts(messages, "user");
  return {
    isParent: users.some((text) => text.startsWith(PARENT)),
    model: body.model,
    thinking: body.reasoning_effort,
    system: texts(messages, "system", "developer").join("\n"),
    task: users.at(-1),
    users,
    tools: (body.tools ?? []).map((declared) => declared.function.name),
    results: texts(sinceLast("assistant"), "tool"),
    step: texts(sinceLast("user"), "assistant").length,
    body,
    headers,
    closed: false,
  };
}

function normalize(reply) {
  if (typeof reply === "string") return normalize({ text: reply });
  if (Array.isArray(reply)) return normalize({ tools: reply });
  if (reply.name) return normalize({ tools: [reply] });
  const { thinking, text, tools = [] } = reply;
  return { parts: [...(thinking ? [{ thinking }] : []), ...(text ? [{ text }] : []), ...tools], ...reply };
}

async function respond(response, { parts, streamMs, hold, finish, usage = USAGE, status, error }, idPrefix) {
  if (status) {
    response.writeHead(status, { "content-type": "application/json" });
    return response.end(JSON.stringify({ error: { message: error ?? "scripted error" } }));
  }
  response.writeHead(200, { "content-type": "text/event-stream" });
  const send = (chunk) => response.write(`data: ${JSON.stringify({ id: "scripted", ...chunk })}\n\n`);
  const delta = (fields) => send({ choices: [{ index: 0, delta: fields }] });
  const stream = async (text, wrap) => {
    if (!streamMs) return delta(wrap(text));
    const size = Math.ceil(text.length / SLOW_PIECES);
    for (let start = 0; start < text.length; start += size) {
      const piece = text.slice(start, start + size);
      await sleep((streamMs * piece.length) / text.length / parts.length);
      delta(wrap(piece));
    }
  };

  delta({ role: "assistant" });
  let calls = 0;
  for (const part of parts) {
    if (part.wait) await part.wait;
    else if (part.thinking) await stream(part.thinking, (piece) => ({ reasoning_content: piece }));
    else if (part.name) {
      const index = calls++;
      const opening = { index, id: `${idPrefix}_${index}`, type: "function", function: { name: part.name } };
      delta({ tool_calls: [opening] });
      await stream(JSON.stringify(part.args), (piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] }));
    } else await stream(part.text, (piece) => ({ content: piece }));
  }
  await hold;
  send({ choices: [{ index: 0, delta: {}, finish_reason: finish ?? (calls ? "tool_calls" : "stop") }] });
  send({ choices: [], usage: { prompt_tokens: usage.input, completion_tokens: usage.output } });
  response.end("data: [DONE]\n\n");
}
