// The main paths in the wire shape of each provider, with Pi's default settings and so with compaction on.
import assert from "node:assert/strict";
import {
  APIS,
  assertDone,
  assertIncludes,
  bash,
  cost,
  OLD_PI,
  PI,
  play,
  queue,
  scene,
  speak,
  steps,
  subagent,
  tool,
  USAGE,
} from "../support/index.mjs";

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
