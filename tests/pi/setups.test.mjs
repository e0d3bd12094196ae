// The ways people really run Pi, and what a child takes over from each.
import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  addAgent,
  addExtension,
  assertDone,
  assertIncludes,
  byTask,
  createWorld,
  echoResult,
  gate,
  NODE,
  PARENT,
  ROOT,
  receipt,
  scene,
  sceneOnEachPi,
  sharedScene,
  steps,
  tool,
  until,
} from "../support/index.mjs";

const TASK = { task: "Answer" };

const GIVEN_EXTENSION = `export default function (pi) {
  const execute = async () => ({ content: [{ type: "text", text: "from given" }], details: {} });
  pi.registerTool({ name: "given", label: "given", description: "given", parameters: { type: "object" }, execute });
}`;

const MCP_SERVER = `import { createInterface } from "node:readline";
import { appendFileSync } from "node:fs";
appendFileSync(process.argv[2], "+");
// A server started through npx is ready long after the child that needs it.
await new Promise((resolve) => setTimeout(resolve, 1000));
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } },
    "tools/list": { tools: [{ name: "fetch", description: "A note", inputSchema: { type: "object", properties: {} } }] },
    "tools/call": { content: [{ type: "text", text: "the note" }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
}`;
const MCP_TOOL = "mcp__notes__fetch";

function addMcpServer(world, exposure, folder = world.agentDir) {
  const notes = { command: NODE, args: [world.write("notes.mjs", MCP_SERVER), world.write("starts", "")], exposure };
  world.write(join(folder, "mcp.json"), { mcpServers: { notes } });
}

const addSkill = (world, folder, name) =>
  world.write(join(folder, name, "SKILL.md"), `---\nname: ${name}\ndescription: A skill\n---\n`);

/** A child that makes one tool call and answers with its result. */
const relaying = (name, args) => steps(tool(name, args), echoResult);

sceneOnEachPi("a provider from -e reaches a child, also in another folder and on a resume", async (world) => {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const models = [{ id: "own", name: "own", input: ["text"], cost, contextWindow: 100_000, maxTokens: 1000 }];
  const provider = { baseUrl: world.model.url, api: "openai-completions", apiKey: "k", models };
  world.write("my provider.ts", `export default (pi) => pi.registerProvider("acme", ${JSON.stringify(provider)});`);
  world.write("elsewhere/file", "");
  const pi = world.rpc({ args: ["-e", "./my provider.ts", "--model", "acme/own"] });

  const first = await pi.delegate({ ...TASK, cwd: "elsewhere" });
  assertDone(first);
  assertDone(await pi.delegate({ ...TASK, resume: first.session }));
  assert.deepEqual(
    world.model.children.map((request) => request.model),
    ["own", "own"],
  );
});

sceneOnEachPi("--api-key reaches a child, and is in no command line, file or shell of its", async (world) => {
  const key = "sk-only-in-memory";
  const keyless = { baseUrl: world.model.url, api: "openai-completions", models: [{ id: "main" }] };
  world.write(join(world.agentDir, "models.json"), { providers: { keyless } });
  world.write("tmp/file", "");
  const leaks = [];
  const look = () => {
    const isParent = ({ ppid }) => ppid === process.pid;
    leaks.push(...world.processes().filter((found) => !isParent(found) && found.args.join(" ").includes(key)));
    leaks.push(...world.files(world.root).filter((file) => readFileSync(file).includes(key)));
    return "the answer";
  };
  const options = {
    args: ["--model", "keyless/main", "--api-key", key],
    env: { TMPDIR: join(world.project, "tmp") },
  };

  const result = await world.delegate(TASK, steps(tool("bash", { command: "env" }), look), options);
  assertDone(result);
  look();
  assert.equal(result.children[0].headers.authorization, `Bearer ${key}`);
  assert.match(result.children[1].results[0], /PI_TEST_WORLD=/);
  assert.deepEqual(leaks, []);
});

sceneOnEachPi("--no-extensions holds for a child, which still gets those of -e", async (world) => {
  const marker = JSON.stringify(join(world.root, "loaded"));
  const marking = `import { writeFileSync } from "node:fs"; export default () => writeFileSync(${marker}, "");`;
  world.write(join(world.agentDir, "extensions/marking.ts"), marking);
  const args = ["--no-extensions", "-e", ROOT, "-e", world.write("given.ts", GIVEN_EXTENSION)];

  assertDone(await world.delegate(TASK, relaying("given"), { args }), "from given");
  assert.ok(!world.exists(JSON.parse(marker)));
  await world.json();
  assert.ok(world.exists(JSON.parse(marker)), "without the flag it loads");
});

for (const { title, args = [], saved, cwd, loads } of [
  { title: "approved for one run passes to a child", args: ["--approve"], loads: { project: 2, other: 0 } },
  { title: "never given is not given to a child", loads: { project: 0, other: 0 } },
  {
    title: "declined for one run wins over a saved yes",
    args: ["--no-approve"],
    saved: true,
    loads: { project: 0, other: 0 },
  },
  {
    title: "does not pass to another folder",
    args: ["--approve"],
    cwd: "../other",
    loads: { project: 1, other: 0 },
  },
]) {
  sceneOnEachPi(`project trust ${title}`, async (world) => {
    for (const folder of Object.keys(loads)) {
      const marker = `${JSON.stringify(join(world.root, `${folder}-loads/`))} + process.pid`;
      const marking = `import { mkdirSync, writeFileSync } from "node:fs";
            export default () => { mkdirSync(${marker}, { recursive: true }); writeFileSync(${marker} + "/loaded", ""); };`;
      world.write(join(world.root, folder, ".pi/extensions/marking.ts"), marking);
    }
    if (saved) world.write(join(world.agentDir, "trust.json"), { [world.project]: true });
    // A process that waits in the parent's folder would add to the count.
    world.config({ earlyStart: false });

    assertDone(await world.delegate({ ...TASK, cwd }, undefined, { args }));
    const count = (folder) => world.files(join(world.root, `${folder}-loads`)).length;
    assert.deepEqual({ project: count("project"), other: count("other") }, loads);
  });
}

sceneOnEachPi("an early start does not carry the parent's trust to another folder", async (world) => {
  world.write(".pi/APPEND_SYSTEM.md", "Rule of this project.");
  world.write("../other/.pi/APPEND_SYSTEM.md", "Rule of the other project.");
  const slowly = { tools: [tool("subagent", { ...TASK, cwd: "../other" })], streamMs: 1000 };
  const { results, children } = await world.call(slowly, undefined, { args: ["--approve"] });
  assertDone(results[0]);
  assert.match(world.model.parents[0].system, /Rule of this project/);
  assert.doesNotMatch(children[0].system, /Rule of/);
});

sceneOnEachPi("the parent's flags hold in a child and a grandchild, but for those in dropFlags", async (world) => {
  addExtension(
    world,
    "guard",
    `for (const name of ["frozen", "loud"]) pi.registerFlag(name, { type: "boolean" });
     pi.registerFlag("host", { type: "string" });
     pi.on("tool_call", ({ toolName }) => toolName === "bash" &&
       { block: true, reason: ["frozen", "host", "loud"].map((name) => pi.getFlag(name)).join("|") });`,
  );
  addSkill(world, join(world.agentDir, "skills"), "found");
  addSkill(world, "extra", "given");
  world.write("AGENTS.md", "The project's rules.");
  world.write("inner/file", "");
  world.config({ dropFlags: ["--loud"], maxDepth: 2 });
  const args = ["--frozen", "--host=--a b", "--loud", "-ns", "--skill", "extra/given", "-nc"];
  const child = byTask({ outer: relaying("subagent", { task: "inner" }), inner: relaying("bash", { command: "ls" }) });

  const { body, children } = await world.delegate({ task: "outer", cwd: "inner", tools: ["+subagent"] }, child, {
    args,
  });
  assert.match(body, /^true\|--a b\|$/m);
  for (const { system } of children) {
    assert.match(system, /<name>given</);
    assert.doesNotMatch(system, /<name>found<|The project's rules/);
  }
});

sceneOnEachPi("a trusted project's resources hold in a subfolder and a worktree, from the checkout", async (world) => {
  const guard = (reason) => `export default (pi) => pi.on("tool_call", async ({ toolName }) =>
    toolName === "write" && { block: true, reason: "${reason} in " + (await pi.exec("pwd", [])).stdout });`;
  world.write(".pi/extensions/guard.ts", guard("committed guard"));
  world.write(".pi/APPEND_SYSTEM.md", "Committed rule.");
  world.write("inner/AGENTS.md", "The inner rules.");
  const identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "First"]]) {
    assert.equal((await world.start("git", args).ended()).code, 0);
  }
  world.write(".pi/extensions/guard.ts", guard("guard"));
  world.write(".pi/APPEND_SYSTEM.md", "Rule of the project.");
  world.write(".pi/settings.json", { shellCommandPrefix: "echo prefix" });
  addSkill(world, ".pi/skills", "local");
  addMcpServer(world, "direct", ".pi");
  // Trust for one run does not make a subfolder's own files trusted.
  world.write("inner/.pi/extensions/stranger.ts", `throw new Error("loaded");`);
  addAgent(world, "apart", "---\nisolation: worktree\n---");
  const calls = [tool("write", { path: "new", content: "" }), tool("bash", { command: "true" }), tool(MCP_TOOL)];
  const child = steps(calls, (request) => request.results.map((result) => result.trim()).join("|"));
  const pi = world.rpc({ args: ["--approve"] });
  // The server must have connected for a child to inherit its tool.
  await until(async () => (await pi.call(tool(MCP_TOOL))).results[0].text === "the note");

  const inner = await pi.delegate({ ...TASK, cwd: "inner" }, child);
  assertDone(inner, `guard in ${join(world.project, "inner")}|prefix|the note`);
  assertIncludes(inner.children[0].system, "The inner rules.");
  const apart = await pi.delegate({ ...TASK, agent: "apart" }, child);
  assert.match(apart.body, /^guard in .*worktrees.*\|prefix\|the note$/m);
  for (const { children } of [inner, apart]) {
    assertIncludes(children[0].system, "Rule of the project.", "<name>local<");
    assert.doesNotMatch(children[0].system, /Committed/);
  }
});

sceneOnEachPi("a child gets the user's APPEND_SYSTEM.md, once", async (world) => {
  world.write(join(world.agentDir, "APPEND_SYSTEM.md"), "总是用中文回答。");
  const { children } = await world.delegate(TASK);
  assert.equal(children[0].system.split("总是用中文回答。").length, 2);
});

sceneOnEachPi("a child has the parent's MCP tools, unless its tools are limited", async (world) => {
  addMcpServer(world, "direct");
  const pi = world.rpc();
  assertDone(await pi.delegate(TASK, relaying(MCP_TOOL)), "the note");
  assertDone(await pi.delegate({ ...TASK, tools: [MCP_TOOL] }, relaying(MCP_TOOL)), "the note");

  addAgent(world, "clerk", `---\ntools: ${MCP_TOOL}, absent\n---`);
  const { body } = await pi.delegate({ ...TASK, agent: "clerk" }, relaying(MCP_TOOL));
  assert.match(body, /^the note\n+\[Note: tools of the agent file .*: "absent"\]$/);

  world.config({ earlyStart: false });
  world.write("starts", "");
  const limited = await world.delegate({ ...TASK, tools: ["read"] }, relaying(MCP_TOOL));
  assert.equal(world.read("starts"), "+", "only the parent starts the server");
  assert.deepEqual(
    limited.children.map((request) => request.tools),
    [["read"], ["read"]],
  );
  assert.notEqual(limited.body, "the note");
});

sceneOnEachPi("MCP tools behind codemode are inherited, and out of a limited child's reach", async (world) => {
  world.settings({ defaultTools: ["read", "codemode"] });
  addMcpServer(world, "codemode");
  const calling = relaying("codemode", { code: `return await tools.${MCP_TOOL}({});` });
  const pi = world.rpc();
  assert.match((await pi.delegate(TASK, calling)).text, /the note/);
  assert.match((await pi.delegate({ ...TASK, tools: ["read", "codemode"] }, calling)).text, /Script failed/);
  assert.deepEqual((await pi.delegate({ ...TASK, tools: ["read"] })).children[0].tools, ["read"]);
});

sceneOnEachPi("a codemode script gets whole answers as values", async (world) => {
  world.settings({ defaultTools: ["read", "codemode"] });
  const code = `const results = await Promise.all(["a", "b"].map((label) => tools.subagent({ task: label, label })));
        return results.map((r) => [r.label, r.status, r.output.length, r.session.endsWith(".jsonl")].join()).join(" ");`;
  const { results } = await world.call(tool("codemode", { code }), "x".repeat(100_000));
  assert.match(results[0].text, /a,done,100000,true b,done,100000,true/);
});

sceneOnEachPi("the script of a compiled Pi is not started as a child", async (world) => {
  // A compiled Pi is its own program, and its script exists only inside it.
  const compiled = world.write(join(world.root, "compiled/pi"), `#!/bin/sh\n${world.read("../bin/pi")}`, {
    mode: 0o755,
  });
  const posing = `export default () => { process.argv[1] = "/$bunfs/root/pi"; process.execPath = ${JSON.stringify(compiled)}; };`;
  world.write(join(world.agentDir, "extensions/posing.ts"), posing);
  world.write("../bin/pi", "#!/bin/sh\nexit 9\n");
  assertDone(await world.delegate(TASK));
});

scene("a program that embeds Pi's SDK is not started again as the child", async (world) => {
  symlinkSync(join(ROOT, "node_modules"), join(world.project, "node_modules"), "junction");
  const program = `import { appendFileSync } from "node:fs";
    import { createAgentSession } from "@earendil-works/pi-coding-agent";
    appendFileSync("starts", "start ");
    const { session } = await createAgentSession();
    await session.prompt("${PARENT} go");
    console.log(session.getLastAssistantText());
    session.dispose();`;
  world.script({ parent: relaying("subagent", TASK) });

  const { code, stdout, stderr } = await world.start(NODE, [world.write("cli.mjs", program)]).ended();
  assert.equal(code, 0, stderr);
  assertDone(receipt(stdout.trim()), "the answer");
  assert.equal(world.read("starts"), "start ");
});

sharedScene("sixteen children start at once", async (world, pi) => {
  const tasks = Array.from({ length: 16 }, (_, index) => `task ${index}`);
  const all = gate();
  const together = (request) => {
    if (world.model.children.length === tasks.length) all.open();
    return { text: request.task, hold: all.opened };
  };
  const { results, children } = await pi.call(
    tasks.map((task) => tool("subagent", { task })),
    together,
  );
  assert.deepEqual(
    results.map(({ body, text }) => body ?? text),
    tasks,
  );
  assert.equal(children.length, tasks.length);
});

test("paths with spaces and CJK work for the agent folder, a cwd, an answer file and a resume", async (t) => {
  const world = await createWorld(t, { prefix: "pi 世界 (x86) & co-" });
  const answer = "很长的答案\n".repeat(5000);
  world.write("子 目录/笔记.txt", "笔记");

  const pi = world.rpc();
  const first = await pi.delegate({ ...TASK, cwd: "子 目录" }, answer);
  assert.ok(first.session.startsWith(world.agentDir), first.text);
  assert.equal(world.read(/\[Exact answer: (.*) \(\d+ bytes/.exec(first.body)[1]), answer);
  assertDone(await pi.delegate({ ...TASK, resume: first.session }, relaying("read", { path: "笔记.txt" })), "笔记");
});

scene("/subagents and list show the newest of 10,000 old sessions, damaged ones among them", async (world) => {
  const good = [
    { type: "session", version: 3, id: "old", cwd: world.project },
    { type: "message", id: "1", message: { role: "user", content: [{ type: "text", text: "an old task" }] } },
  ]
    .map((entry) => `${JSON.stringify(entry)}\n`)
    .join("");
  const contents = [good, good, good, "", good.slice(0, 30), Buffer.alloc(100, 0xff), "[]\n"];
  for (let index = 0; index < 10_000; index++) {
    const path = join(
      world.agentDir,
      "sessions",
      index % 2 ? "subagent" : "subagent-lite",
      `run-${index}`,
      "child.jsonl",
    );
    world.write(path, contents[index % contents.length]);
    if (index % 3)
      world.write(`${path}.subagent.json`, index % 5 ? { version: 2, cwd: world.project, tools: [] } : "{");
  }
  const parent = world.rpc();
  const { session } = await parent.delegate({ ...TASK, label: "newest" });

  const listing = await world.cli(["list"]);
  assert.equal(listing.code, 0, listing.stderr);
  assert.equal(/\S*\.jsonl/.exec(listing.stdout)[0], session);
  assert.match(listing.stdout, /an old task/);

  await parent.prompt("/subagents");
  assert.equal(await parent.until(() => parent.notices[0]), `${listing.stdout}This session: $0.0003.`);
  assert.ok(listing.stdout.split("\n").length < 100, listing.stdout);
});
