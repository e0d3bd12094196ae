// The main paths in the wire shape of each provider, with Pi's default settings and so with compaction on.
import assert from "node:assert/strict";
import { join } from "node:path";
import {
  APIS,
  assertDone,
  assertIncludes,
  bash,
  cost,
  gate,
  OLD_PI,
  PI,
  PROMPT,
  play,
  queue,
  ROOT,
  receipt,
  scene,
  speak,
  steps,
  subagent,
  tool,
  USAGE,
  until,
} from "../support/index.mjs";
import { openTerminal } from "../support/tmux.mjs";

const submit = (value) => tool("structured_output", value);

const SCHEMAS = {
  list: { type: "array", items: { $ref: "#/definitions/file" }, definitions: { file: { type: "string" } } },
  union: {
    type: "object",
    oneOf: [
      { properties: { bug: { type: "string" } }, required: ["bug"] },
      { properties: { clean: { type: "boolean" } }, required: ["clean"] },
    ],
  },
};
const SCRIPT = `return [
  (await agent("list", { schema: ${JSON.stringify(SCHEMAS.list)} })).structured,
  (await agent("union", { schema: ${JSON.stringify(SCHEMAS.union)} })).structured,
]`;

const returned = (world, { text }) => JSON.parse(world.read(`${/ dir=(.*)\]$/m.exec(text)[1]}/result.json`));

for (const [api, pi] of [
  [APIS.anthropic, OLD_PI],
  [APIS.responses, PI],
  [APIS.codex, PI],
  [APIS.gemini, PI],
]) {
  scene(
    `a child works, resumes and gives structured answers (${api}, Pi ${pi.version})`,
    async (world) => {
      speak(world, api);
      const scripts = {
        first: steps({ thinking: "private", tools: [bash("echo seen")] }, (r) => ({
          thinking: "private",
          text: r.results[0],
        })),
        second: (r) => r.users.join(" then "),
        // Pi would make a list of the prose, and false of the null.
        list: queue(submit({ value: "I found none" }), submit({ value: '["a.rs", "b.rs"]' })),
        union: queue(submit({ clean: null }), submit({ bug: "[1]" })),
      };
      world.script({
        parent: queue(
          subagent({ task: "first" }),
          (r) => subagent({ task: "second", resume: / session=(.*)\]/.exec(r.results[0])[1] }),
          tool("workflow", { script: SCRIPT }),
        ),
        child: (r) => play(scripts[r.task] ?? scripts[r.users[0]], r),
      });
      const [first, second, workflow] = (await world.json()).results;

      assertDone(first, "seen\n");
      assert.equal(first.usage.cost.total.toFixed(9), (2 * cost(USAGE)).toFixed(9));
      assertDone(second, "first then second");
      assert.deepEqual(returned(world, workflow), [["a.rs", "b.rs"], { bug: "[1]" }]);

      const [list, union] = ["list", "union"].map((task) => world.model.children.filter((r) => r.users[0] === task));
      assertIncludes([list[1].task, ...list[1].results].join(), /value.*array/s);
      assert.deepEqual(list[0].declared.structured_output.schema.properties.value.items, { type: "string" });
      const { schema, strict } = union[0].declared.structured_output;
      assert.deepEqual([Object.keys(schema.properties), schema.oneOf], [["bug", "clean"], undefined]);
      assertIncludes(union[0].system, JSON.stringify(SCHEMAS.union));
      if (api.includes("responses")) {
        assert.deepEqual([strict, world.model.parents[0].declared.subagent.strict], [false, false]);
      }
    },
    { pi },
  );
}

const OUR_NAMES = /^subagent(_models|_control|_workflow)?$/;
const RESPONSES_APIS = [APIS.responses, APIS.codex, "azure-openai-responses"];
const OTHER_APIS = [
  "mistral-conversations",
  "bedrock-converse-stream",
  "google-vertex",
  "google-interactions",
  "pi-messages",
];
const EVERY_API = [...new Set([...Object.values(APIS), ...RESPONSES_APIS, ...OTHER_APIS])];

/** Takes each request as it is after every extension, and ends it there. It has a tool called as one of ours is. */
const RECORDER = `pi.registerTool({ name: "workflow", label: "w", description: "w", parameters: { type: "object", properties: {} }, execute() {} });
  pi.on("before_provider_request", ({ payload }, ctx) => {
    fs.writeFileSync(ctx.model.api + ".json", JSON.stringify(payload).replaceAll(ctx.sessionManager.getSessionId(), "id"));
    ctx.abort();
  });`;

scene("in every API, the package adds its tools to a request and changes nothing else", async (world) => {
  speak(world, APIS.codex, { authHeader: true });
  const file = join(world.agentDir, "models.json");
  const { mock } = JSON.parse(world.read(file)).providers;
  world.write(file, { providers: { mock: { ...mock, models: EVERY_API.map((api) => ({ id: api, api })) } } });
  world.write("recorder/index.js", `import fs from "node:fs"; export default (pi) => { ${RECORDER} };`);
  const recorder = join(world.project, "recorder", "index.js");

  async function requests(packages) {
    world.settings({ packages: [...packages, recorder], defaultModel: EVERY_API[0], retry: { enabled: false } });
    const pi = world.rpc({
      env: { AWS_BEDROCK_SKIP_AUTH: "1", AWS_EC2_METADATA_DISABLED: "true", AWS_REGION: "us-east-1" },
    });
    for (const api of EVERY_API) {
      await pi.send("set_model", { provider: "mock", modelId: api });
      await pi.prompt();
    }
    await pi.quit();
    return EVERY_API.map((api) => world.read(`${api}.json`));
  }
  const [withUs, without] = [await requests([ROOT]), await requests([])];

  for (const [index, api] of EVERY_API.entries()) {
    const ours = [];
    const isOurs = (item) => OUR_NAMES.test((item?.function ?? item?.toolSpec ?? item)?.name) && ours.push(item);
    const rest = (key, value) => {
      if (["timestamp", "durationMs", "cache_control"].includes(key)) return undefined;
      return Array.isArray(value) ? value.filter((item) => !isOurs(item)) : value;
    };
    assert.deepEqual(JSON.parse(withUs[index], rest), JSON.parse(without[index], rest), api);
    const strict = RESPONSES_APIS.includes(api) ? false : undefined;
    assert.deepEqual(
      ours.map((tool) => tool.strict),
      Array(4).fill(strict),
      api,
    );
  }
});

scene("Copilot is told whether a model or a person wrote each message to a child", async (world) => {
  const file = join(world.agentDir, "models.json");
  world.write(file, { providers: { "github-copilot": JSON.parse(world.read(file)).providers.mock } });
  world.settings({ defaultProvider: "github-copilot" });
  const steered = gate();
  const child = queue({ text: "Begun", hold: steered.opened }, { text: "It is c", finish: "length" }, "ut.");
  world.script({ parent: queue(subagent({ task: "by the model", background: true })), child });
  const asked = (count) => until(() => world.model.children.length === count, `${count} requests`);
  const terminal = await openTerminal(world, { columns: 120, rows: 40 });
  await terminal.submit(PROMPT);
  await asked(1);
  await terminal.submit("/subagents");
  await terminal.shows(/Begun/);
  terminal.press("Enter");
  await terminal.submit("Turn left");
  await terminal.shows(/Queued for/);
  steered.open();
  const { task: message } = await until(() => world.model.parents[2], "the result");
  assertDone(receipt(message.slice(message.indexOf("[status="))));
  terminal.press("Escape");
  await terminal.shows(/esc close/);
  terminal.press("Escape");
  await terminal.hides(/esc close/);
  await terminal.submit("/delegate -- by the person");
  await asked(4);
  assert.deepEqual(
    world.model.children.map(({ headers }) => headers["x-initiator"]),
    ["agent", "user", "agent", "user"],
  );
});

scene("on Codex a fork of a child has its cache key, and leaves its WebSocket alone", async (world) => {
  speak(world, APIS.codex);
  const run = async (...args) => JSON.parse((await world.cli(["run", "go", "--json", ...args])).stdout).session;
  const source = await run();
  // The scripted model serves no WebSocket, and Pi notes each try in the session. A fork has its source's notes.
  const tries = (session) => world.read(session).split("provider_transport_failure").length - 1;
  assert.deepEqual([source, await run("--fork", source)].map(tries), [1, 1]);
  assert.equal(new Set(world.model.requests.map(({ body }) => body.prompt_cache_key)).size, 1);
});
