// Children in git worktrees. The many cases of making and merging are in src/worktree/tests.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import {
  addAgent,
  allEndInTime,
  assertDone,
  assertIncludes,
  assertRefused,
  bash,
  byTask,
  childFiles,
  control,
  echoResult,
  hostOf,
  kill,
  NODE,
  nothingIsLeft,
  only,
  queue,
  scene,
  sharedScene,
  sleepers,
  steps,
  subagent,
  tool,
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

sharedScene(
  "six writers at once: all work is kept and named, and the main checkout is untouched",
  async (world, pi) => {
    const git = repository(world);
    const head = git("rev-parse", "HEAD");
    const work = {
      commits: ["committed.txt", "echo commits > committed.txt && git add . && git commit -qm Work"],
      edits: ["src/tracked.txt", "echo edits > src/tracked.txt"],
      untracked: ["新 file.txt", "echo untracked > '新 file.txt'"],
      ignored: ["findings.log", "echo ignored > findings.log"],
      stopped: ["partial.txt", "echo stopped > partial.txt && sleep 300"],
    };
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
  },
);

sharedScene(
  "three writers' work comes home to a checkout with uncommitted work, and its tests pass",
  async (world, pi) => {
    const git = repository(world);
    const names = ["add", "double", "negate"];
    const library = (bodies) => names.map((name, index) => `exports.${name} = ${bodies[index]};\n`).join("\n//\n\n");
    const bodies = ["(a) => a + 1", "(a) => a * 2", "(a) => -a"];
    world.write("lib.js", library(["null", "null", "null"]));
    world.write(".gitignore", "*.log\nnode_modules/\nmade.json\n");
    world.write(".worktreeinclude", "node_modules/\n");
    git("add", ".");
    git("commit", "--quiet", "-m", "Stubs");
    // The tests need an uncommitted file, an ignored one, and one that the setup command makes.
    world.write("node_modules/wanted/index.js", "module.exports = { add: 4, double: 6, negate: -3 };");
    world.write("made.json", "3");
    world.write("debug.log", "");
    world.write(
      "test.js",
      `for (const name of process.argv.slice(2))
       require("assert").equal(require("./lib.js")[name](require("./made.json")), require("wanted")[name]);
     console.log("tests pass");`,
    );
    world.write("src/tracked.txt", "staged\n");
    git("add", "src");
    world.config({ worktreeSetup: "echo 3 > made.json" });
    const users = () => [git("rev-parse", "HEAD"), git("diff", "--cached")];
    const before = users();

    const implement = ({ task }) =>
      tool("edit", {
        path: "lib.js",
        edits: [{ oldText: `${task} = null`, newText: `${task} = ${bodies[names.indexOf(task)]}` }],
      });
    const { results, children } = await pi.call(
      names.map((name) => subagent({ task: name, label: name, isolation: "snapshot" })),
      steps(implement, ({ task }) => bash(`node test.js ${task}`), echoResult),
    );
    for (const { body } of results) assertIncludes(body, /^tests pass/, "changed: lib.js; 1 file, +1 -1; take it with");
    assertIncludes(children[0].system, `git worktree of ${world.project}`, "missing from it: debug.log.");

    const ids = results.map(({ text }) => /, id (\S+)\]/.exec(text)[1]);
    // All in one message, where a `discard` must not overtake its `apply`.
    const actions = names.map((name, n) => [control("diff", name), control("apply", ids[n]), control("discard", name)]);
    const taken = await pi.call(actions.flat());
    for (const [n, name] of names.entries()) {
      const [diff, applied, discarded] = taken.results.slice(3 * n);
      assertIncludes(diff.text, `+exports.${name} = ${bodies[n]};`);
      assertIncludes(applied.text, "Applied", "lib.js");
      assertIncludes(discarded.text, "To get it back: git branch");
    }
    assert.equal(world.read("lib.js"), library(bodies));
    assert.equal((await world.start(NODE, ["test.js", ...names]).ended()).stdout, "tests pass\n");
    assert.deepEqual(users(), before);
    assert.deepEqual([worktrees(git), git("branch", "--list", "pi-subagent*")], [[], ""]);
  },
);

sharedScene(
  "a child cannot write to the checkout, its untouched worktree goes, and a resume makes it again",
  async (world, pi) => {
    const git = repository(world);
    const tracked = world.write("src/tracked.txt", "uncommitted\n");
    symlinkSync(join(world.project, "src/new/file"), join(world.home, "link"));
    const write = (path) => tool("write", { path, content: "changed" });
    const edit = tool("edit", { path: tracked, edits: [{ oldText: "uncommitted", newText: "changed" }] });
    const outside = [write(tracked), write(pathToFileURL(tracked).href), write("~/link"), edit];

    const child = steps([...outside, write("~/elsewhere")], bash("pwd"), echoResult);
    const first = await pi.delegate({ task: "look", agent: "writer", cwd: "src" }, child);
    const [folder] = first.body.split("\n");
    for (const result of first.children[1].results.slice(0, -1))
      assertIncludes(result, "user's checkout", `Use ${folder}/`);
    assert.equal(world.read(join(world.home, "elsewhere")), "changed");
    assertIncludes(first.text, "without the uncommitted changes to src/tracked.txt", "untouched");
    assert.equal(basename(folder), "src");
    assert.ok(!world.exists(folder));
    assert.deepEqual(worktrees(git), []);

    const resume = first.session;
    assertDone(await pi.delegate({ task: "write", resume }, steps([write("new.txt"), write(tracked)], "written")));
    assert.equal(world.read(join(folder, "new.txt")), "changed");
    const third = await pi.delegate({ task: "read", resume }, steps(bash("cat new.txt"), echoResult));
    assertIncludes(third.body, /^changed\n/, "new.txt");
    assert.deepEqual([git("status", "--porcelain"), world.read(tracked)], ["M src/tracked.txt", "uncommitted\n"]);
  },
);

sharedScene(
  "a worktree child's own child cannot apply work to the checkout, even when it works there",
  async (world, pi) => {
    const git = repository(world);
    assertDone(await pi.delegate({ task: "go", agent: "writer" }, steps(bash("echo x > new.txt"), "Written.")));
    const [{ path }] = worktrees(git);
    const tools = ["subagent", "subagent_control"];
    const scripts = {
      outer: steps(subagent({ task: "inner", cwd: world.project, tools }), echoResult),
      inner: steps(control("apply", path), echoResult),
    };
    const result = await pi.delegate({ task: "outer", agent: "writer", tools }, byTask(scripts));
    assertIncludes(result.text, "it is for the user to take");
    assert.equal(git("status", "--porcelain"), "");
  },
);

scene("work survives the death of the parent and prune, and the command line applies it", async (world) => {
  const git = repository(world);
  world.script({ parent: queue(writer("go")), child: bash("echo kept > partial.txt && sleep 300") });
  const pi = world.startJson();
  await sleepers(world, 1);
  const session = childFiles(world).find((file) => file.endsWith(".jsonl"));
  assert.notEqual((await world.cli(["discard", session])).code, 0, "the child is still running");
  pi.kill();
  await nothingIsLeft(world);
  assertIncludes((await world.cli(["apply", session])).stdout, "Applied", "partial.txt");
  assert.equal(world.read("partial.txt"), "kept\n");
  assert.equal((await world.cli(["prune", "--older-than", "0s", "--yes"])).code, 0);
  assert.equal(world.read(join(worktrees(git)[0].path, "partial.txt")), "kept\n");
});

scene("a worktree that is refused, cancelled or cut short by a death leaves nothing", async (world) => {
  addWriter(world);
  const pi = world.rpc();
  const refused = await pi.delegate({ task: "go", agent: "writer" });
  assertRefused(refused, /git/, world.project);

  const git = repository(world);
  world.write(".git/hooks/post-checkout", "#!/bin/sh\nsetsid sleep 300 &\nsleep 300\n", { mode: 0o755 });
  const assertNoWorktree = () => assert.deepEqual([worktrees(git), git("branch", "--list", "pi-subagent*")], [[], ""]);
  const interrupt = async (how) => {
    const call = pi.call(writer("go"));
    const hook = await sleepers(world, 2);
    await Promise.all([how(), allEndInTime(hook)]);
    return (await call).results[0];
  };
  assert.equal((await interrupt(() => pi.abort())).status, "aborted");
  assertNoWorktree();

  assert.ok((await interrupt(() => kill(hostOf(world).pid))).isError);
  // The next host clears away what that one left.
  world.script({ parent: queue(writer("go")) });
  await pi.start();
  await sleepers(world, 2);
  pi.kill();
  await nothingIsLeft(world);
  assertNoWorktree();
  assert.deepEqual(world.model.children, []);
});

scene("a reviewer reads a writer's work, which the person then applies, undoes and cleans away", async (world) => {
  const git = repository(world);
  world.write(".hooks/pre-commit", "#!/bin/sh\necho refused by the hook; exit 1\n", { mode: 0o755 });
  git("config", "core.hooksPath", ".hooks");
  const pi = world.rpc();
  const work = "echo fixed > src/tracked.txt; git stash -q; git stash list; git stash pop -q; git commit -qam x";
  const first = await pi.delegate({ task: "fix", label: "fix", agent: "writer" }, steps(bash(work), echoResult));
  assertIncludes(first.body, "stash@{0}", "refused by the hook");

  const review = await pi.delegate(
    { task: "review", label: "review", agent: "reviewer", cwd: "fix" },
    steps(tool("git_view", { command: "diff" }), echoResult),
  );
  assertIncludes(review.body, "+fixed", "[Worktree: that of fix; this child changed nothing in it]");
  assertRefused(only(await pi.call(control("discard", "review"))), "that of fix");

  const typed = async (text) => {
    await pi.prompt(text);
    return pi.notices.at(-1);
  };
  const [{ branch, path }] = worktrees(git);
  assertIncludes(await typed(`/subagents apply ${branch}`), "Applied");
  assertIncludes(await typed("/subagents worktrees"), /^\w{12} {2}fix {2}applied +1 file, \+1 -1 +\d+[sm] /);
  assertIncludes(only(await pi.call(control("undo", "fix"))).text, "Undid");
  assert.equal(world.read("src/tracked.txt"), "original\n");
  assertIncludes(await typed("/subagents worktrees --clean"), "0 discarded");
  assertIncludes((await world.cli(["apply", path])).stdout, "Applied");
  assertIncludes((await world.cli(["worktrees", "--clean"])).stdout, "1 discarded");
  assert.deepEqual([world.read("src/tracked.txt"), worktrees(git)], ["fixed\n", []]);

  const asking = pi.prompt("/delegate reviwer look");
  const question = await pi.dialog();
  pi.answer(question, { value: question.options[0] });
  await asking;
  assertIncludes(`${question.title} ${pi.notices.at(-1)}`, "Did you mean reviewer?", "Started reviewer");
});
