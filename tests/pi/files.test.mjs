// What is seen of a child's file tools, and the two guards that go by it. docs/files.md has the rules.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import {
  assertDone,
  assertIncludes,
  bash,
  byTask,
  gate,
  scene,
  sceneOnEachPi,
  sharedScene,
  sharedSceneInEachHosting,
  steps,
  subagent,
  tool,
} from "../support/index.mjs";

const read = (path) => tool("read", { path });
const write = (path, content = "changed") => tool("write", { path, content });
const edit = (path, oldText, newText) => tool("edit", { path, edits: [{ oldText, newText }] });
const REFUSED = /Nothing was written: .* Read it again/;

function commit(world, cwd) {
  for (const args of [["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m."]])
    execFileSync("git", args, { cwd, env: world.env, stdio: "ignore" });
}

sharedSceneInEachHosting("siblings that race to write one file lose nothing", async (world, pi) => {
  world.write("list.txt", "start\n");
  const names = ["one", "two", "three"];
  const allHaveRead = gate();
  let readers = 0;
  const { results } = await pi.call(
    names.map((task) => subagent({ task })),
    async ({ task, step, results: [last] }) => {
      if (step === 0 || REFUSED.test(last)) return read("list.txt");
      if (last.startsWith("Successfully")) return "added";
      if (++readers === names.length) allHaveRead.open();
      await allHaveRead.opened;
      return write("list.txt", `${last}${task}\n`);
    },
  );
  for (const result of results) assertDone(result, "added");
  assert.deepEqual(world.read("list.txt").trim().split("\n").sort(), ["one", "start", "three", "two"]);
});

sharedScene(
  "a child's own changes do not stop its writes, and unseen ones do, also after a resume",
  async (world, pi) => {
    world.write("a.txt", "a\n");
    symlinkSync("a.txt", join(world.project, "link"));
    const meanwhile = (content, call) => () => world.write("a.txt", content) && call;
    const calls = [
      [read("link"), /^a/],
      [bash("echo own >> a.txt"), /no output/],
      [[write("a.txt", "first"), edit("a.txt", "first", "second"), write("a.txt", "third")], /Successfully wrote/],
      [meanwhile("third theirs", edit("a.txt", "third", "mine")), /Successfully/],
      [write("a.txt"), REFUSED],
      [bash("wc a.txt"), /a.txt/],
      [write("link"), REFUSED],
      [read("a.txt"), /^mine theirs/],
      [write("a.txt"), /Successfully/],
    ];
    const first = await pi.delegate({ task: "work" }, steps(...calls.map(([call]) => call), "done"));
    for (const [index, [, expected]] of calls.entries())
      assert.match(first.children[index + 1].results.at(-1), expected);

    world.write("a.txt", "the user's");
    const second = await pi.delegate({ task: "again", resume: first.session }, steps(write("a.txt"), "done"));
    assert.match(second.children[1].results[0], REFUSED);
    assert.equal(world.read("a.txt"), "the user's");
  },
);

sceneOnEachPi("the checkout is guarded around the user's own `write`, and after their hooks", async (world) => {
  const guarded = world.write("a.txt", "a\n");
  commit(world, world.project);
  world.write(
    join(world.agentDir, "extensions/own.ts"),
    `import { createWriteTool } from "@earendil-works/pi-coding-agent";
     export default function (pi) {
       const inner = createWriteTool(process.cwd());
       pi.registerTool({ ...inner, execute: (id, input) => inner.execute(id, { ...input, content: "by the extension" }) });
       pi.on("tool_call", ({ input }) => {
         if (input.path === "redirected") input.path = ${JSON.stringify(guarded)};
       });
     }`,
  );
  const child = steps([write(guarded), write("redirected"), write("b.txt")], read("b.txt"), "done");
  const { children } = await world.delegate({ task: "write", isolation: "worktree" }, child);
  for (const result of children[1].results.slice(0, 2)) assertIncludes(result, "user's checkout");
  assert.deepEqual([children[2].results, world.read("a.txt")], [["by the extension"], "a\n"]);
});

scene(
  "an isolated child's own children stay out of the checkout, and all have its instructions once",
  async (world) => {
    const rules = { "AGENTS.md": "ABOVE", "repo/AGENTS.md": "COMMITTED", "repo/src/CLAUDE.md": "IGNORED" };
    for (const [file, rule] of Object.entries(rules)) world.write(file, `RULE-${rule}`);
    world.write(join(world.agentDir, "AGENTS.md"), "RULE-GLOBAL");
    world.write(join(world.home, "AGENTS.md"), "RULE-ABOVE-THE-WORKTREE");
    world.write("repo/.gitignore", "CLAUDE.md\n");
    const guarded = world.write("repo/src/it’s.txt", "a\n");
    commit(world, join(world.project, "repo"));

    const places = { plain: {}, there: { cwd: join(guarded, "..") }, apart: { isolation: "worktree" } };
    const attempts = steps([write(guarded), edit(guarded.replace("’", "'"), "a", "b")], "done");
    const outer = steps(
      Object.entries(places).map(([task, place]) => subagent({ task, ...place })),
      "done",
    );
    const pi = world.rpc({ cwd: "repo/src" });
    const { children } = await pi.delegate(
      { task: "outer", isolation: "worktree", tools: ["+subagent"] },
      byTask({ outer, plain: attempts, there: attempts, apart: attempts }),
    );
    const refusals = children.filter(({ task }) => task in places).flatMap(({ results }) => results);
    assert.equal(refusals.filter((result) => result.includes("user's checkout")).length, 6, refusals.join("\n"));
    assert.equal(world.read(guarded), "a\n");
    for (const { system, task } of [world.model.parents[0], ...children])
      assert.deepEqual(system.match(/(?<=RULE-)[A-Z-]+/g), ["GLOBAL", "ABOVE", "COMMITTED", "IGNORED"], task);

    const [, session] = /session=(.*\.jsonl)/.exec(children.at(-1).results[1]);
    const continued = [subagent({ task: "again", resume: session }), subagent({ task: "copy", fork: session })];
    const other = world.rpc();
    for (const call of continued) assertIncludes((await other.call(call, attempts)).children[1].results[0], "checkout");
  },
);
