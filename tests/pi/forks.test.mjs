// A child that starts from a copy of its parent's conversation, or of another child's.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import {
  APIS,
  addAgent,
  addExtension,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  OLD_PI,
  PI,
  play,
  queue,
  receipt,
  SMALL_WINDOW,
  scene,
  speak,
  steps,
  subagent,
  tool,
  USAGE,
} from "../support/index.mjs";

/** A fork's request holds its parent's prompt, so the scripted model takes it for a parent's. */
const isFork = ({ users }) => users.some((text) => text.includes("forked from the conversation above"));
const forksOf = (world) => world.model.requests.filter(isFork);
const sessionIn = ({ results }) => receipt(results[0]).session;

function scriptForks(world, parent, fork) {
  world.script({ parent: (request) => play(isFork(request) ? fork : parent, request) });
}

/** All that a provider's cache looks at. Anthropic's mark for the end of the cached part moves with each request. */
function cachedPart({ body, headers }, messageCount) {
  const { messages, input, contents, ...settings } = body;
  const routing = Object.entries(headers).filter(([name]) => /session|request-id/.test(name));
  const part = { settings, routing, messages: (messages ?? input ?? contents).slice(0, messageCount) };
  return JSON.stringify(part, (key, value) => (key === "cache_control" ? undefined : value));
}

function assertBeginsWith(request, earlier) {
  const { messages, input, contents } = earlier.body;
  const count = (messages ?? input ?? contents).length;
  assert.equal(cachedPart(request, count), cachedPart(earlier, count));
}

const REPLACES_PROMPT = `pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + " Process " + process.pid }));`;
/** As the built-in Codex models have it. */
const TOOLS_IN_INPUT = { compat: { supportsMidConvoSystemMessages: true, supportsAdditionalTools: true } };

for (const { api, pi = PI, extension, args, provider } of [
  { api: APIS.completions, pi: OLD_PI, extension: REPLACES_PROMPT },
  { api: APIS.anthropic, extension: REPLACES_PROMPT },
  { api: APIS.responses, pi: OLD_PI },
  { api: APIS.codex, provider: TOOLS_IN_INPUT },
  { api: APIS.gemini, args: ["--no-session"] },
]) {
  scene(
    `a fork repeats its parent's last request, also when it is resumed (${api}, Pi ${pi.version})`,
    async (world) => {
      speak(world, api, provider);
      if (extension) addExtension(world, "prompt", extension);
      addAgent(world, "reader", "---\ndescription: Reads\ntools: read\n---\nTHE AGENT'S PROMPT");
      scriptForks(
        world,
        queue(
          { thinking: "hm", text: "The parent's words", tools: [bash("echo discussed")] },
          subagent({ task: "Do it", fork: "parent", agent: "reader" }),
          (request) => subagent({ task: "Go on", resume: sessionIn(request) }),
        ),
        queue(tool("write", { path: "made", content: "" }), ({ results }) => results[0], "Went on"),
      );
      const [, forked, resumed] = (await world.json({ args })).results;

      const [first, second, third] = forksOf(world);
      assertBeginsWith(first, world.model.requests[1]);
      assertBeginsWith(second, first);
      assertBeginsWith(third, second);
      assertIncludes(first.task, "THE AGENT'S PROMPT", "you may use: read.", /Do it$/);
      if (api.includes("responses")) {
        assert.ok(first.body.prompt_cache_key);
        assert.equal(first.declared.subagent.strict, false);
      }

      assertDone(forked, "The tool write is not available for this task.");
      assert.ok(!world.exists("made"));
      assert.equal(forked.usage.input, 2 * USAGE.input);
      assertDone(resumed, "Went on");
    },
    { pi },
  );
}

scene(
  "a fork gets tools that its parent lacks when it needs them, and can answer a schema without one",
  async (world) => {
    world.write("a.txt", "");
    const script = `const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
    const ask = async (task) => (await agent(task, { fork: "parent", schema })).structured.n;
    return "got " + [await ask("As text"), await ask("Wrong")];`;
    scriptForks(
      world,
      queue(subagent({ task: "List", fork: "parent", tools: ["ls"] }), tool("workflow", { script })),
      queue(
        bash("ls"),
        tool("ls"),
        ({ results }) => results[0],
        '```json\n{"n": 1}\n```',
        '{"n": "two"}',
        tool("structured_output", { n: 2 }),
      ),
    );
    const [listed, workflow] = (await world.json()).results;

    const [asked, refused, , asText, wrong, corrected] = forksOf(world);
    assertBeginsWith(asked, world.model.requests[0]);
    assert.deepEqual(refused.tools, [...asked.tools, "ls"]);
    assertDone(listed, "a.txt");
    assertIncludes(workflow.text, "got 1,2");
    assert.deepEqual([asText.tools, wrong.tools], [asked.tools, asked.tools]);
    assertIncludes(asText.task, '"required":["n"]');
    assertIncludes(corrected.task, "/n", "integer");
    assert.deepEqual(corrected.tools, [...asked.tools, "structured_output"]);
  },
);

scene("a fork of a child moves to another model, tools and folder, unless it does not fit", async (world) => {
  world.write("sub/here.txt", "found");
  const large = { input: SMALL_WINDOW, output: 1 };
  let source;
  let before;
  world.script({
    parent: queue(
      subagent({ task: "first" }),
      (request) => {
        source = sessionIn(request);
        before = world.read(source);
        return subagent({ task: "second", fork: source, model: "mock/other", tools: ["read"], cwd: "sub" });
      },
      () => ({ tools: [subagent({ task: "too large", fork: source, model: "mock/small" })], usage: large }),
      { tools: [subagent({ task: "too large", fork: "parent", model: "mock/small" })], usage: large },
    ),
    child: (request) =>
      request.task === "first"
        ? { text: "The first answer", usage: large }
        : play(
            steps(tool("read", { path: "here.txt" }), ({ results }) => results[0]),
            request,
          ),
  });
  const [, moved, largeChild, largeParent] = (await world.json()).results;

  assertDone(moved, "found");
  assert.notEqual(moved.session, source);
  assert.equal(world.read(source), before);
  const { model, tools, users } = world.model.children.at(-1);
  assert.deepEqual({ model, tools, users }, { model: "other", tools: ["read"], users: ["first", "second"] });

  assert.ok(largeChild.isError);
  assertIncludes(largeChild.text, "does not fit the context window of mock/small");
  assertRefused(largeParent, "does not fit the context window of mock/small");
  assert.ok(world.model.requests.every((request) => request.model !== "small"));
});

scene("a person forks an idle, compacted conversation, and the fork forks again", async (world) => {
  world.settings({ compaction: { keepRecentTokens: 1 } });
  addAgent(world, "lead", "---\ndescription: Leads\ntools: read, subagent\n---\nLead.");
  const isSummary = ({ tools }) => tools.length === 0;
  scriptForks(
    world,
    "Agreed",
    queue(subagent({ task: "Inner", fork: "parent" }), "From within", ({ results }) => results[0]),
  );
  world.script({ child: (request) => (isSummary(request) ? "THE SUMMARY" : "unexpected") });
  const parent = world.rpc();
  await parent.prompt();
  await parent.prompt();
  await parent.send("compact");
  await parent.prompt();
  const last = world.model.requests.at(-1);
  await parent.start("/delegate --fork lead Outer");
  await parent.until(() => parent.messages("custom").length > 0);

  const [outer, inner] = forksOf(world);
  assertIncludes(outer.users[0], "THE SUMMARY");
  assertBeginsWith(outer, last);
  assertBeginsWith(inner, outer);
  assertIncludes(JSON.stringify(parent.messages("custom")), "From within");
});

scene("forks of a child begin as it did, and one goes ahead to fill the cache", async (world) => {
  speak(world, APIS.responses);
  const order = [];
  const again = subagent({ task: "Again", fork: "source" });
  scriptForks(world, queue(subagent({ task: "First", fork: "parent", label: "source" }), [again, again]), async () => {
    order.push("asked");
    await sleep(300);
    order.push("answered");
    return "done";
  });
  await world.json();

  const [source, ...forks] = forksOf(world);
  assert.deepEqual(order, Array(3).fill(["asked", "answered"]).flat());
  for (const fork of forks) assertBeginsWith(fork, source);
});
