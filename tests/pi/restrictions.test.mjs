// What the user has denied stays denied in every child.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import {
  addAgent,
  addExtension,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  echoResult,
  PROMPT,
  queue,
  scene,
  sceneOnEachPi,
  sharedScene,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

const toolsByTask = (children) =>
  Object.fromEntries(children.map(({ task, tools }) => [task, tools.toSorted().join()]));

const SERVER = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "db", version: "1" } },
    "tools/list": { tools: ["get", "drop"].map((name) => ({ name, inputSchema: { type: "object", properties: {} } })) },
    "tools/call": { content: [{ type: "text", text: "ran " + params?.name }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});`;

function addServer(world, exposure) {
  const db = { command: process.execPath, args: [world.write(join(world.root, "server.cjs"), SERVER)], exposure };
  world.write(join(world.agentDir, "mcp.json"), { mcpServers: { db } });
}

sceneOnEachPi("what the parent's flags deny, no call, nested child or command line gives back", async (world) => {
  const asked = ["read", "write", "grep"];
  const { results, children } = await world.call(
    [
      subagent({ task: "call", tools: asked }),
      subagent({ task: "outer", tools: ["subagent"] }),
      bash(`'${world.bin}' run shell --tools ${asked}`),
    ],
    byTask({ outer: steps(subagent({ task: "inner", tools: asked }), "ok") }),
    { args: ["--exclude-tools", "write"] },
  );
  const kept = "grep,read";
  assert.deepEqual(toolsByTask(children), { call: kept, outer: "subagent", inner: kept, shell: kept });
  assertIncludes(results[0].text, "does not allow write");
});

scene("a list, a switch and a setting each deny, and a tool that is only inactive is not denied", async (world) => {
  const toolsUnder = async (...args) => {
    const tools = ["read", "bash", "powershell", "grep", "git_view"];
    return toolsByTask((await world.delegate({ task: "go", tools }, "ok", { args })).children).go;
  };
  assert.equal(await toolsUnder("--tools", "subagent,re*"), "read");
  assert.equal(await toolsUnder("--no-builtin-tools"), "");
  world.settings({ defaultTools: ["-bash"] });
  assert.equal(await toolsUnder(), "git_view,grep,read");
});

scene("codemode reaches no denied tool, and a server that the project turns off stays off elsewhere", async (world) => {
  addServer(world, "codemode");
  addAgent(world, "clerk", "---\ntools: codemode, mcp__db\n---\nWork.");
  addAgent(world, "careful", "---\ntools: codemode, mcp__db\npermission: { db_dr*: deny }\n---\nWork.");
  addAgent(world, "slashed", "---\ntools: codemode, mcp__db\ndisallowedTools: db/drop\n---\nWork.");
  const calls = ["get", "drop"].map((name) => tool("codemode", { code: `return await tools.mcp__db__${name}({});` }));
  const child = steps(calls, ({ results }) => results.map((text) => /ran \w+/.exec(text) ?? "failed").join());
  const ranUnder = async (call, ...args) =>
    (await world.delegate({ task: "go", ...call }, child, { args })).body.split("\n")[0];

  assert.equal(await ranUnder({ agent: "clerk" }, "--exclude-tools", "*_drop"), "ran get,failed");
  const pi = world.rpc();
  for (const agent of ["careful", "slashed"]) {
    assert.equal((await pi.delegate({ task: "go", agent }, child)).body.split("\n")[0], "ran get,failed");
  }
  world.write(".pi/mcp.json", { mcpServers: { db: { enabled: false } } });
  assert.equal(await ranUnder({ agent: "clerk", cwd: world.home }, "--approve"), "failed,failed");
});

scene("a child that is denied every tool can still give a structured answer", async (world) => {
  addAgent(world, "bare", "---\ndisallowedTools: '*'\n---\nWork.");
  const script = `const schema = { type: "object", properties: { n: { type: "number" } } };
    return JSON.stringify(await agent("a", { agent_type: "bare", schema }));`;
  const child = steps(tool("structured_output", { n: 42 }), "ok");
  const { results, children } = await world.call(tool("workflow", { script }), child, {
    args: ["--tools", "workflow"],
  });
  assert.deepEqual(children[0].tools, ["structured_output"]);
  assertIncludes(results[0].text, '"n":42');
});

scene("no copy of an unsaved conversation outlives a Pi that is killed", async (world) => {
  const script = `return (await agent("in a workflow", { fork: "parent" })).output`;
  const calls = [
    [subagent({ task: "first", label: "first", fork: "parent", tools: ["subagent"] }), subagent({ task: "plain" })],
    [subagent({ task: "second", fork: "first" }), tool("workflow", { script })],
    subagent({ task: "later", fork: "parent", background: true }),
  ];
  const forks = { first: steps(subagent({ task: "nested", fork: "parent" }), "SECRET"), plain: "ok" };
  const parent = queue(...calls, "ok");
  const isChild = ({ task }) => /(first|second|nested|later|in a workflow)$/.exec(task);
  const reply = (request) => byTask({ [request.task]: forks[isChild(request)[1]] ?? "SECRET" })(request);
  world.script({ parent: (request) => (isChild(request) ? reply : parent)(request), child: "ok" });
  const holders = () => world.files(world.agentDir).filter((path) => world.read(path).includes("SECRET"));

  const pi = world.rpc({ args: ["--no-session"] });
  await pi.prompt(`${PROMPT} SECRET`);
  await until(async () => (await pi.entries()).some(({ type }) => type === "custom_message"));
  assert.equal(holders().filter((path) => path.endsWith("session.jsonl")).length, 5);
  pi.kill();
  await until(() => world.processes().length === 0);
  assert.deepEqual(holders(), []);
  assert.ok(world.exists(pi.results[1].session), "a child that is no fork can be resumed");
});

scene("only the key command of a provider in use is run", async (world) => {
  const file = join(world.agentDir, "models.json");
  const { mock } = JSON.parse(world.read(file)).providers;
  const leavingAMark = (name) => ({ ...mock, apiKey: `!touch '${join(world.project, name)}'; echo key` });
  world.write(file, { providers: { mock, used: leavingAMark("used"), unused: leavingAMark("unused") } });
  assertDone(await world.delegate({ task: "go", model: "used/main" }));
  assert.deepEqual([world.exists("used"), world.exists("unused")], [true, false]);
});

function makeRepository(world) {
  world.write("a.txt", "before\n");
  const commit = "git -c user.name=Test -c user.email=test@example.invalid commit -qm";
  execFileSync("sh", ["-c", `git init -q && git add . && ${commit} First`], { cwd: world.project, env: world.env });
  return commit;
}

scene("git_view works beside a replaced read only if that reads this folder", async (world) => {
  makeRepository(world);
  world.write(join(world.home, "a.txt"), "remote");
  addExtension(
    world,
    "remote",
    `pi.registerTool({
       name: "read", label: "read", description: "Reads", parameters: { type: "object", properties: { path: { type: "string" } } },
       execute: async (_id, { path }, _signal, _onUpdate, { cwd }) => {
         const root = fs.existsSync(cwd + "/is-remote") ? ${JSON.stringify(world.home)} : cwd;
         return { content: [{ type: "text", text: fs.readFileSync(root + "/" + path, "utf8") }] };
       },
     });`,
  );
  const pi = world.rpc();
  const review = () =>
    pi.delegate({ task: "go", agent: "reviewer" }, steps(tool("git_view", { command: "log" }), echoResult));
  assertIncludes((await review()).body, "First");
  world.write("is-remote", "");
  assertIncludes((await review()).body, "work elsewhere");
  assert.ok(!world.files(world.project).some((path) => path.includes("git-view")));
});

sharedScene("a bare diff in a worktree shows its work, committed or not, with new files", async (world, pi) => {
  const commit = makeRepository(world);
  const work = bash(`echo committed > a.txt && ${commit} Second a.txt && echo untracked > new.txt`);
  const views = ["diff", "status"].map((command) => tool("git_view", { command }));
  const result = await pi.delegate(
    { task: "go", isolation: "worktree", tools: ["bash", "git_view"] },
    steps(work, ...views, "ok"),
  );
  assertDone(result);
  const [, diff, status] = result.children.flatMap(({ results }) => results);
  assertIncludes(diff, "-before\n+committed", "+untracked");
  assertIncludes(status, "?? new.txt");
});
