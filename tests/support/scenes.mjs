// Scenes and assertions that several test files need.
//
//   scene(name, async (world) => .., options?)     // a test with its own world; `options` are createWorld's
//   sceneOnEachPi(name, async (world) => .., options?)                // on each of PIS: the oldest only in the release check
//   coreScene(name, async (world) => .., options?)                    // on the oldest Pi in every check; keep these few
//   sceneInEachHosting(name, async (world) => .., options?)           // children in a shared Pi, and in their own
//
//   subagent(args), control(action, id?, message?), bash(command)     // tool calls
//   await callWorkflow(world, args, child?, { parent }?)              // a result with { record, value }
//   byTask({ [task]: script })                     // a child's script, chosen by its last user message
//   echoResult                                     // a child's script: it answers with its last tool result
//   numbered(count, tag?)                          // a text of that many distinct lines
//   bytes(text), savedForms(json)
//
//   addExtension(world, name, body)                // a user's extension; `body` sees `pi`, `fs` and `isChild`
//   addAgent(world, name, text), metadataOf(world, session), childFiles(world)
//   fixture(path), addSession(world, name, folder?), addAllowlist(world, content), addReloadCommand(world)
//   hostOf(world), childPis(world), othersThan(world, ...programs)    // processes
//   await sleepers(world, count)                   // waits for that many `sleep` processes
//   await allEnd(processes)                        // however long that takes
//   await allEndInTime(processes), await nothingIsLeft(world)         // within the promised 3 s
//
//   assertDone(receipt, body?), assertRefused(result, ...patterns), assertIncludes(text, ...parts)
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { only } from "./drivers.mjs";
import { play, tool } from "./model.mjs";
import { OLD_PI, PI, PIS, ROOT } from "./paths.mjs";
import { isAlive, PROMISED_END_MS, until } from "./processes.mjs";
import { createWorld } from "./world.mjs";

export const scene = (name, body, options) => test(name, async (t) => body(await createWorld(t, options), t));

const sceneOn = (pis) => (name, body, options) => {
  for (const pi of pis) scene(`${name} (Pi ${pi.version})`, body, { ...options, pi });
};

export const sceneOnEachPi = sceneOn(PIS);
export const coreScene = sceneOn([PI, OLD_PI]);

export function sceneInEachHosting(name, body, options) {
  scene(`${name} (shared)`, body, { ...options, baseConfig: { shareProcesses: true } });
  scene(`${name} (own process)`, body, { ...options, baseConfig: { shareProcesses: false } });
}

export const subagent = (args) => tool("subagent", args);
export const control = (action, id, message) => tool("subagent_control", { action, id, message });
export const bash = (command) => tool("bash", { command });

/** The result of one call of `workflow`, with the run's record and return value. Without a `parent`, a new Pi calls. */
export async function callWorkflow(world, args, child, { parent = world, ...options } = {}) {
  const result = only(await parent.call(tool("workflow", args), child, options));
  const dir = /^\[status=.* dir=(.*)\]$/m.exec(result.text)?.[1];
  const read = (name) => dir && world.exists(join(dir, name)) && JSON.parse(world.read(join(dir, name)));
  return { ...result, record: read("workflow.json"), value: read("result.json") };
}

export const byTask = (scripts) => (request) => play(scripts[request.task] ?? "an unscripted task", request);
export const echoResult = (request) => request.results.at(-1);

export const numbered = (count, tag = "line") =>
  Array.from({ length: count }, (_, index) => `${tag} ${index + 1} ${"-".repeat(40)}`).join("\n");

/** The same JSON as editors and PowerShell save it. */
export function savedForms(text) {
  const utf16 = Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");
  return [`\ufeff${text}`, utf16, `// A comment\n${text.replace(/\s*}\s*$/, ", /* another */ }")}`];
}

export const bytes = (text) => Buffer.byteLength(text);

export function addExtension(world, name, body) {
  return world.write(
    join(world.agentDir, "extensions", `${name}.js`),
    `import fs from "node:fs";
     process.env.TEST_FIRST_PI ??= String(process.pid);
     const isChild = process.env.TEST_FIRST_PI !== String(process.pid);
     export default function (pi) { ${body} }`,
  );
}

export const fixture = (path) => readFileSync(join(ROOT, "fixtures", path), "utf8");

/** Copies a session of fixtures/sessions, with its metadata, to `<agent-dir>/sessions/<folder>`, and returns its path. */
export function addSession(world, name, folder = join("subagent", name)) {
  const copy = (file) =>
    world.write(
      join(world.agentDir, "sessions", folder, file),
      fixture(join("sessions", name, file)).replaceAll("/home/me/project", JSON.stringify(world.project).slice(1, -1)),
    );
  copy("child.jsonl.subagent.json");
  return copy("child.jsonl");
}

/** Gives the parent `/reload-now`, since RPC has no command that reloads. */
export const addReloadCommand = (world) =>
  addExtension(world, "reload", `pi.registerCommand("reload-now", { handler: (_args, ctx) => ctx.reload() });`);

export const addAllowlist = (world, content) =>
  world.write(join(world.agentDir, "pi-subagent", "models-allowlist.json"), content);
export const addAgent = (world, name, text) => world.write(join(world.agentDir, "agents", `${name}.md`), text);
export const metadataOf = (world, session) => JSON.parse(world.read(`${session}.subagent.json`));
export const childFiles = (world) => world.files(join(world.agentDir, "sessions", "subagent-lite"));

export const hostOf = (world) => world.processes().find(({ args }) => args[0] === world.bin && args[1] === "serve");

/** Pi retitles its process, so a child is known by having been started by a keeper. */
export function childPis(world) {
  const all = world.processes();
  const ours = all.filter(({ args }) => args[1] === "keep").map(({ pid }) => pid);
  return all.filter(
    ({ ppid, args }) => ours.includes(ppid) && (/^pi(-rpc)?$/.test(args[0]) || args[1] === world.pi.cli),
  );
}

export const othersThan = (world, ...programs) =>
  world.processes().filter(({ pid }) => !programs.some((program) => program.pid === pid));

export function sleepers(world, count) {
  return until(() => {
    const found = world.processes().filter(({ args }) => args[0] === "sleep");
    return found.length === count && found;
  }, `${count} sleep processes`);
}

export function allEnd(processes, deadlineMs) {
  assert.ok(processes.length > 0, "No process was found whose end could be awaited");
  return until(() => !processes.some(({ pid }) => isAlive(pid)), `the end of ${JSON.stringify(processes)}`, deadlineMs);
}

export const allEndInTime = (processes) => allEnd(processes, PROMISED_END_MS);

export const nothingIsLeft = (world) =>
  until(() => world.processes().length === 0, "every process to end", PROMISED_END_MS);

export function assertIncludes(text, ...parts) {
  for (const part of parts) {
    if (part instanceof RegExp) assert.match(text, part);
    else assert.ok(text.includes(part), `${JSON.stringify(part)} is not in ${JSON.stringify(text.slice(0, 2000))}`);
  }
}

export function assertDone(receipt, body) {
  assert.equal(receipt.status, "done", receipt.text);
  assert.ok(!receipt.isError);
  if (body !== undefined) assert.equal(receipt.body, body);
}

/** A refusal is a tool error without a receipt, since nothing ran. */
export function assertRefused(result, ...parts) {
  assert.ok(result.isError && !result.status, `Not a refusal: ${result.text}`);
  assertIncludes(result.text, ...parts);
}
