// Children in git worktrees, through an agent file.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { basename, join } from "node:path";
import {
  addAgent,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  echoResult,
  queue,
  scene,
  sceneOnEachPi,
  sleepers,
  steps,
  subagent,
  until,
} from "../support/index.mjs";

const writer = (task) => subagent({ task, agent: "writer" });
const addWriter = (world) => addAgent(world, "writer", "---\nisolation: worktree\n---\nYou write files.");

/** Makes the project a repository with one commit, and returns a function that runs git in it. */
function repository(world) {
  const git = (...args) => execFileSync("git", args, { cwd: world.project, env: world.env, encoding: "utf8" }).trim();
  addWriter(world);
  world.write(join(world.home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
  world.write("src/tracked.txt", "original\n");
  world.write(".gitignore", "*.log\n");
  git("init", "--quiet");
  git("add", ".");
  git("commit", "--quiet", "-m", "Start");
  return git;
}

const worktrees = (git) =>
  [...git("worktree", "list", "--porcelain").matchAll(/^worktree (.*)\nHEAD .*\nbranch refs\/heads\/(.*)/gm)]
    .slice(1)
    .map(([, path, branch]) => ({ path, branch }));

scene("six writers at once: all work is kept and named, and the main checkout is untouched", async (world) => {
  const git = repository(world);
  const head = git("rev-parse", "HEAD");
  const work = {
    commits: ["committed.txt", "echo commits > committed.txt && git add . && git commit -qm Work"],
    edits: ["src/tracked.txt", "echo edits > src/tracked.txt"],
    untracked: ["新 file.txt", "echo untracked > '新 file.txt'"],
    ignored: ["findings.log", "echo ignored > findings.log"],
    stopped: ["partial.txt", "echo stopped > partial.txt && sleep 300"],
  };
  const pi = world.rpc();
  const call = pi.call(
    [...Object.keys(work), "idle"].map(writer),
    steps(({ task }) => bash(work[task]?.[1] ?? "true"), "finished"),
  );
  await sleepers(world, 1);
  await pi.until(() => pi.ofType("tool_execution_end").length === 5);
  await pi.abort();
  const { results } = await call;

  assert.equal(worktrees(git).length, 5);
  for (const [index, [task, [file]]] of Object.entries(work).entries()) {
    const { status, text } = results[index];
    const { path, branch } = worktrees(git).find((tree) => text.includes(tree.path)) ?? assert.fail(text);
    assert.equal(status, task === "stopped" ? "aborted" : "done");
    assertIncludes(text, branch, file);
    assert.equal(world.read(join(path, file)), `${task}\n`);
  }
  assert.deepEqual([git("status", "--porcelain", "--ignored"), git("rev-parse", "HEAD")], ["", head]);
});

sceneOnEachPi(
  "an untouched worktree is removed, and a resume makes it again and then finds its work",
  async (world) => {
    const git = repository(world);
    const pi = world.rpc();
    const first = await pi.delegate({ task: "look", agent: "writer", cwd: "src" }, steps(bash("pwd"), echoResult));
    const [folder] = first.body.split("\n");
    assert.equal(basename(folder), "src");
    assert.ok(!world.exists(folder));
    assert.deepEqual(worktrees(git), []);

    const resume = first.session;
    assertDone(await pi.delegate({ task: "write", resume }, steps(bash("echo later > new.txt"), "written")));
    assert.equal(world.read(join(folder, "new.txt")), "later\n");
    const third = await pi.delegate({ task: "read", resume }, steps(bash("cat new.txt"), echoResult));
    assertIncludes(third.body, /^later\n/, "new.txt");
    assert.equal(git("status", "--porcelain"), "");
  },
);

scene("work in a worktree survives the death of the parent, and prune", async (world) => {
  const git = repository(world);
  world.script({ parent: queue(writer("go")), child: bash("echo kept > partial.txt && sleep 300") });
  const pi = world.startJson();
  await sleepers(world, 1);
  pi.kill();
  await until(() => world.processes().length === 0);
  assert.equal((await world.cli(["prune", "--older-than", "0s", "--yes"])).code, 0);
  assert.equal(world.read(join(worktrees(git)[0].path, "partial.txt")), "kept\n");
});

scene("outside a repository the call is refused, and never runs unisolated", async (world) => {
  addWriter(world);
  const result = await world.delegate({ task: "go", agent: "writer" });
  assertRefused(result, /git/, world.project);
  assert.deepEqual(result.children, []);
});
