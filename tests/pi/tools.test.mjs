// Which tools a child has.

import assert from "node:assert/strict";
import {
  addExtension,
  assertDone,
  assertIncludes,
  byTask,
  echoResult,
  receipt,
  scene,
  sharedScene,
  steps,
  subagent,
  tool,
  USAGE,
} from "../support/index.mjs";

const DEFAULT_TOOLS = ["bash", "edit", "read", "write"];

const toolsByTask = (children) => Object.fromEntries(children.map(({ task, tools }) => [task, tools.toSorted()]));

const registerTool = (name) => `pi.registerTool({
  name: "${name}", label: "${name}", description: "A user's tool", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "it ran" }] }),
});`;

sharedScene("tools are inherited, none, exactly those named, or changes to the inherited set", async (_world, pi) => {
  const { children } = await pi.call([
    subagent({ task: "inherited" }),
    subagent({ task: "none", tools: [] }),
    subagent({ task: "named", tools: ["read", "grep"] }),
    subagent({ task: "changed", tools: ["+ls", "-bash", "-write"] }),
  ]);
  assert.deepEqual(toolsByTask(children), {
    inherited: DEFAULT_TOOLS,
    none: [],
    named: ["grep", "read"],
    changed: ["edit", "ls", "read"],
  });
});

scene("a parent with few tools passes on only those", async (world) => {
  const { children } = await world.delegate({ task: "go" }, "ok", { args: ["--tools", "ls,subagent"] });
  assert.deepEqual(children[0].tools, ["ls"]);
});

sharedScene("a named tool that the child lacks is an error before any model request", async (_world, pi) => {
  const { results, children } = await pi.call([
    subagent({ task: "go", tools: ["read", "Bash"] }),
    subagent({ task: "go", tools: ["+web_search"] }),
  ]);
  assert.ok(results.every((result) => result.isError));
  assertIncludes(results[0].text, "Bash");
  assertIncludes(results[1].text, "web_search");
  assert.deepEqual(children, []);
});

scene("an extension's tool is inherited, and one that only the parent has is left out", async (world) => {
  addExtension(world, "tools", `${registerTool("shared")} if (!isChild) ${registerTool("parent_only")}`);
  const result = await world.delegate({ task: "go" }, steps(tool("shared"), echoResult));
  assertDone(result, "it ran");
  assertIncludes(world.model.parents[0].tools.join(), "parent_only");
  assert.deepEqual(result.children[0].tools.toSorted(), [...DEFAULT_TOOLS, "shared"].sort());
});

sharedScene("a child can delegate when subagent is named in its tools", async (_world, pi) => {
  const child = byTask({ outer: steps(subagent({ task: "inner" }), echoResult), inner: "from the grandchild" });
  const result = await pi.delegate({ task: "outer", tools: ["read", "subagent"] }, child);
  // The child repeats its own child's receipt, which must not pass for one of ours.
  assert.match(result.body, /^\(status=done session=.*\)\nfrom the grandchild\n\(Did: no tool call\.\)$/);
  assert.deepEqual(toolsByTask(result.children), { outer: ["read", "subagent"], inner: ["read"] });
  assert.equal(result.usage.input, 3 * USAGE.input);
});

sharedScene(
  "a model that always delegates twice stops at the depth limit, and is told not to retry",
  async (_world, pi) => {
    const again = subagent({ task: "again", tools: ["subagent"] });
    const { results, children } = await pi.call(again, steps([again, again], "finished"));

    assertDone(results[0], "finished");
    assert.equal(children.filter((request) => request.step === 0).length, 1 + 2);
    const refusals = children.flatMap((request) => request.results).filter((text) => !receipt(text).status);
    assert.equal(refusals.length, 4);
    for (const text of refusals) assertIncludes(text, /depth/i, /not (retry|try)/i);
  },
  { config: { maxDepth: 2 } },
);
