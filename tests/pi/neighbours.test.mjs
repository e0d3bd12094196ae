// Other packages in the same Pi, and other people's servers.
import assert from "node:assert/strict";
import { join } from "node:path";
import {
  addAgent,
  addAllowlist,
  addExtension,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  forever,
  NODE,
  queue,
  scene,
  sceneOnEachPi,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";

/** `/ask METHOD JSON` makes a request. Each reply and event becomes a line of the file `heard`. */
const CLIENT = `if (isChild) return;
  const note = (name) => (data) => fs.appendFileSync("heard", JSON.stringify({ name, ...data }) + "\\n");
  for (const name of ["ready", "created", "started", "completed", "failed"]) pi.events.on("subagents:" + name, note(name));
  let requestId = 0;
  pi.registerCommand("ask", { handler: async (text) => {
    const [, method, json] = /(\\w+) (.*)/.exec(text);
    pi.events.on("subagents:rpc:" + method + ":reply:" + ++requestId, note("reply"));
    pi.events.emit("subagents:rpc:" + method, { requestId, ...JSON.parse(json) });
  } });`;

function addClient(world) {
  addExtension(world, "client", CLIENT);
  world.write("heard", "");
  return () => world.read("heard").split("\n").slice(0, -1).map(JSON.parse);
}

sceneOnEachPi("another extension hears of children, and starts and stops them within the policy", async (world) => {
  const heard = addClient(world);
  addAllowlist(world, { allowed: ["mock/main", "mock/other"] });
  world.script({ child: byTask({ quick: "the answer", slow: { hold: forever } }) });
  const pi = world.rpc();
  /** The next `count` things that are heard. */
  async function ask(method, request, count = 1) {
    const before = heard().length;
    await pi.start(`/ask ${method} ${JSON.stringify(request)}`);
    return until(() => heard().length >= before + count && heard().slice(before), `the reply to ${method}`);
  }
  await until(() => heard()[0]?.name === "ready", "subagents:ready");
  assert.deepEqual(await ask("ping", {}), [{ name: "reply", success: true, data: { version: 2 } }]);

  const options = { description: "My task", isBackground: true, model: { provider: "mock", id: "other" } };
  const [reply, started, completed] = await ask("spawn", { type: "Explore", prompt: "quick", options }, 3);
  const subject = { id: reply.data.id, type: "Explore", description: "My task" };
  assert.deepEqual(started, { name: "started", ...subject });
  assert.partialDeepStrictEqual(completed, { name: "completed", ...subject, result: "the answer", toolUses: 0 });
  assert.equal(world.model.children[0].model, "other");

  const [slow] = await ask("spawn", { type: "general-purpose", prompt: "slow" }, 2);
  const stopped = await ask("stop", { agentId: slow.data.id }, 2);
  // The two come in either order.
  stopped.sort((a, b) => b.name.localeCompare(a.name));
  assert.partialDeepStrictEqual(stopped, [{ success: true }, { name: "failed", status: "stopped" }]);

  for (const [method, request, cause] of [
    ["spawn", { prompt: "quick", options: { model: "mock/small" } }, "does not allow"],
    ["spawn", { prompt: "quick", options: { isolated: true } }, "not supported"],
    ["spawn", { type: "Explore" }, "prompt"],
    ["stop", { agentId: "nobody" }, "Agent not found"],
  ]) {
    assertIncludes((await ask(method, request))[0].error, cause);
  }

  const before = heard().length;
  const { session } = await pi.delegate({ task: "quick", background: true });
  await until(() => heard().length === before + 3, "the model's own child");
  assert.deepEqual(
    heard()
      .slice(before)
      .map(({ name }) => name),
    ["created", "started", "completed"],
  );
  assert.equal(JSON.parse(world.read(session).split("\n")[0]).parentSession, await pi.sessionFile());
});

scene("the events are left to the package that defined them", async (world) => {
  const heard = addClient(world);
  addExtension(world, "peer", `globalThis[Symbol.for("pi-subagents:manager")] = {};`);
  assertDone(await world.delegate({ task: "go" }));
  assert.deepEqual(heard(), []);
});

scene("beside another workflow tool, ours has another name and the same restrictions", async (world) => {
  const theirs = { name: "workflow", label: "w", description: "w", parameters: { type: "object", properties: {} } };
  addExtension(
    world,
    "other",
    `pi.registerTool({ ...${JSON.stringify(theirs)}, execute: async () => ({ content: [] }) });`,
  );
  addAgent(world, "banned", "---\ndisallowedTools: workflow\n---\nWork.");
  const tools = ["read", "subagent_workflow"];
  const pi = world.rpc();
  const { results } = await pi.call([
    tool("subagent_workflow", { script: "return 6 * 7" }),
    subagent({ task: "free", tools }),
    subagent({ task: "banned", agent: "banned", tools }),
  ]);
  assertIncludes(results[0].text, "42");
  const toolsOf = (name) => world.model.children.find(({ task }) => task === name).tools;
  assert.deepEqual([toolsOf("free"), toolsOf("banned")], [tools, ["read"]]);
  await pi.start("/subagents doctor");
  await pi.until(() => pi.notices.some((text) => text.includes("ours is subagent_workflow")));

  for (const args of [
    ["--exclude-tools", "workflow"],
    ["--tools", "read,subagent_workflow", "--exclude-tools", "workflow"],
  ]) {
    await world.json({ args });
    assert.deepEqual(
      world.model.parents.at(-1).tools.filter((name) => name.includes("workflow")),
      [],
      args.join(" "),
    );
  }
});

const SERVER = `require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "get", description: "get", inputSchema: { type: "object", properties: {} } }] },
    "tools/call": { content: [{ type: "text", text: "row of " + process.argv[2] }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});`;

scene("an agent reaches the MCP server or tool that it lists, and no other", async (world) => {
  const server = (name) => ({ command: NODE, args: [world.write("server.cjs", SERVER), name] });
  world.write(join(world.agentDir, "mcp.json"), { mcpServers: { db: server("db"), web: server("web") } });
  addAgent(world, "server", '---\ntools:\n  - "*": false\n  - mcp__db\n---\nWork.');
  addAgent(world, "single", "---\ntools: mcp__db__get\n---\nWork.");
  const script = (call) => tool("codemode", { code: `return await tools.${call};` });
  const report = ({ results }) => results.join("\n");
  world.script({
    parent: queue(script("mcp__db__get({})"), bash("true"), [
      subagent({ task: "server", agent: "server" }),
      subagent({ task: "single", agent: "single" }),
    ]),
    child: byTask({
      server: steps(
        ["mcp__db__get({})", "mcp__web__get({})", "bash({ command: 'echo r$((1))n' })"].map(script),
        report,
      ),
      single: steps(tool("mcp__db__get"), report),
    }),
  });
  for (const { text } of (await world.json()).results.slice(2)) {
    assertIncludes(text, "row of db");
    assert.doesNotMatch(text, /row of web|r1n/);
  }
  assert.equal(world.model.children.length, 4);
});
