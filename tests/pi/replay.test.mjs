// Which calls a resume replays, by what real children were seen to read and write.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { bash, byTask, callWorkflow, scene, sharedScene, steps, tool } from "../support/index.mjs";

const READ_ONLY = { tools: ["read", "ls", "find", "grep", "git_view"] };
const read = (path) => tool("read", { path });

function repository(world, files) {
  const identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"];
  const git = (...args) => execFileSync("git", [...identity, ...args], { cwd: world.project, env: world.env });
  for (const [name, text] of Object.entries(files)) world.write(name, text);
  git("init", "-q");
  git("add", ".");
  git("commit", "-qm", "Start");
  return git;
}

/**
 * Runs `calls`, each a tool call with its options, one after another. `again` resumes, and gives those that ran.
 * Without a `parent`, the command line does it.
 */
async function start(world, calls, parent) {
  // Pi asks for these before it searches. What they find is of no account here.
  for (const name of ["rg", "fd"]) world.write(join(world.root, "bin", name), "#!/bin/sh\n", { mode: 0o755 });
  const entries = Object.entries(calls);
  world.script({ child: byTask(Object.fromEntries(entries.map(([task, [call]]) => [task, steps(call, "done")]))) });
  const lines = entries.map(
    ([label, [, options]]) => `await agent("${label}", ${JSON.stringify({ label, ...options })});`,
  );
  const run = async (args, ...words) => {
    const record = parent
      ? (await callWorkflow(world, args, undefined, { parent })).record
      : JSON.parse((await world.cli(["workflow", "--json", ...words])).stdout);
    assert.deepEqual(new Set(record.agents.map(({ status }) => status)), new Set(["done"]), JSON.stringify(record));
    return record;
  };
  const script = lines.join("\n");
  let latest = await run({ script }, world.write(join(world.root, "script.js"), script));
  return {
    first: latest,
    async again() {
      latest = await run({ resume_from_run_id: latest.runId }, "--resume", latest.runId);
      return latest.agents.filter(({ startedAt }) => startedAt).map(({ label }) => label);
    },
  };
}

sharedScene("a read-only call runs again only when what it looked at has changed", async (world, pi) => {
  const git = repository(world, { "a.txt": "a", "src/b.txt": "b", "src/deep/c.txt": "c", ".gitignore": "out/\n" });
  world.write("out/log", "log");
  const { again } = await start(
    world,
    {
      file: [read("a.txt"), READ_ONLY],
      missing: [read("later.txt"), READ_ONLY],
      ignored: [tool("grep", { pattern: "x", path: "out" }), READ_ONLY],
      listing: [tool("ls", { path: "src" }), READ_ONLY],
      names: [tool("find", { pattern: "*", path: "src" }), READ_ONLY],
      contents: [tool("grep", { pattern: "x", path: "src" }), READ_ONLY],
      git: [tool("git_view", { command: "diff" }), READ_ONLY],
    },
    pi,
  );
  utimesSync(world.write("a.txt", "a"), 1, 1);
  world.write("src/out/built", "ignored");
  assert.deepEqual(await again(), ["listing"]);

  world.write("src/deep/c.txt", "edited");
  world.write("out/log", "more");
  assert.deepEqual(await again(), ["ignored", "contents", "git"]);

  world.write("src/deep/new.txt", "");
  world.write("later.txt", "");
  rmSync(join(world.project, "a.txt"));
  assert.deepEqual(await again(), ["file", "missing", "names", "contents", "git"]);

  git("branch", "other");
  assert.deepEqual(await again(), ["git"]);
});

scene("the run's own changes make nothing stale, and the user's during the run do", async (world) => {
  repository(world, { "a.txt": "a", "b.txt": "b", "c.txt": "c" });
  const { again } = await start(world, {
    written: [read("a.txt"), READ_ONLY],
    scripted: [read("b.txt"), READ_ONLY],
    shell: [bash("echo own > b.txt")],
    overtaken: [read("c.txt"), READ_ONLY],
    writer: [() => world.write("c.txt", "the user's") && tool("write", { path: "a.txt", content: "own" })],
  });
  assert.deepEqual(await again(), ["overtaken"]);
  assert.deepEqual(await again(), []);
  world.write("a.txt", "a");
  assert.deepEqual(await again(), ["written", "shell", "writer"]);
});

sharedScene(
  "applying and committing a worktree's work makes nothing stale, and another commit does",
  async (world, pi) => {
    const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n${last}\n`;
    const git = repository(world, { "a.txt": lines(1, 7), "b.txt": "b" });
    const { first, again } = await start(
      world,
      {
        reader: [read("a.txt"), READ_ONLY],
        search: [tool("grep", { pattern: "x" }), READ_ONLY],
        shell: [bash("true")],
        one: [bash("sed -i s/1/one/ a.txt; mkdir new; echo new > new/file"), { isolation: "worktree" }],
        two: [bash("sed -i s/7/two/ a.txt; echo two > b.txt"), { isolation: "snapshot" }],
        dropped: [bash("echo dropped > c.txt"), { isolation: "worktree" }],
      },
      pi,
    );
    const act = async (action, label) => {
      const { code, stderr } = await world.cli([action, first.agents.find((call) => call.label === label).session]);
      assert.equal(code, 0, stderr);
    };
    await act("apply", "one");
    await act("apply", "two");
    await act("discard", "one");
    await act("discard", "dropped");
    assert.deepEqual(await again(), ["dropped"]);

    git("add", ".");
    git("commit", "-qm", "Take the work");
    assert.deepEqual(await again(), []);

    world.write("a.txt", lines("the user's", 7));
    assert.deepEqual(await again(), ["reader", "search", "shell", "two"]);
    // The call whose work has not been applied changed this file too.
    world.write("c.txt", "the user's");
    git("add", "c.txt");
    git("commit", "-qm", "Something else");
    assert.deepEqual(await again(), ["search", "shell", "one", "two", "dropped"]);
  },
);
