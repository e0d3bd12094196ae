// The command line, with a real Pi on PATH as the child.

import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  addSession,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  fixture,
  forever,
  metadataOf,
  numbered,
  receipt,
  scene,
  sceneOnEachPi,
  sleepers,
  until,
} from "../support/index.mjs";

const DAY_S = 24 * 60 * 60;

async function run(world, args, options) {
  const { stdout, stderr, code } = await world.cli(["run", ...args], options);
  return { ...receipt(stdout.trimEnd()), stderr, code };
}

function age(world, session, days) {
  const then = Date.now() / 1000 - days * DAY_S;
  for (const path of [...world.files(dirname(session)), dirname(session)]) utimesSync(path, then, then);
  return session;
}

sceneOnEachPi("run delegates with its options, and resumes with a task from stdin", async (world) => {
  const cwd = dirname(world.write("inner/file", ""));
  const options = [
    "--label",
    "cli",
    "--model",
    "mock/thinker",
    "--thinking",
    "low",
    "--tools",
    "read,ls",
    "--cwd",
    "inner",
  ];
  const first = await run(world, ["first", ...options]);
  assert.deepEqual([first.code, first.stderr], [0, ""]);
  assert.equal(first.text, `[label=cli status=done session=${first.session}]\nthe answer\n[Did: no tool call.]`);

  assertDone(await run(world, ["--resume", first.session], { input: "--second\n汉字" }));
  const request = world.model.children[1];
  assert.deepEqual(request.users, ["first", "--second\n汉字"]);
  assert.deepEqual([request.model, request.thinking, request.tools.toSorted()], ["thinker", "low", ["ls", "read"]]);
  assertIncludes(request.system, cwd);
  assert.deepEqual(world.processes(), []);
});

scene("run uses Pi's default model and tools, and --json prints the same receipt as data", async (world) => {
  world.settings({ defaultModel: "other" });
  const options = { input: "go", env: { PI_SUBAGENT_LOG: "trace" } };
  const { stdout, stderr } = await world.cli(["run", "-", "--json", "--progress"], options);
  assertIncludes(stderr, /^\[starting\] \w{12} go: /m, /^\[done\] \w{12} go: .* tokens, \$/m);
  const { status, output, session } = JSON.parse(stdout);
  assert.deepEqual([status, output], ["done", "the answer"]);
  assert.equal(metadataOf(world, session).model, "mock/other");
  assert.deepEqual(world.model.children[0].tools.toSorted(), ["bash", "edit", "read", "write"]);
});

scene("run exits 1 for a failure, 2 for a refusal and 124 for a timeout", async (world) => {
  world.script({ child: byTask({ fail: { status: 400 }, hang: { hold: forever } }) });
  const [failed, refused, blank, late] = await Promise.all([
    run(world, ["fail"]),
    run(world, ["go", "--cwd", "missing"]),
    run(world, [], { input: " \n" }),
    run(world, ["hang", "--timeout-ms", "500"]),
  ]);
  assert.deepEqual([failed.code, failed.status], [1, "failed"]);
  assert.deepEqual([refused.code, refused.text, blank.code], [2, "", 2]);
  assertIncludes(refused.stderr, "missing");
  assert.deepEqual([late.code, late.status], [124, "timeout"]);
});

scene("Ctrl-C ends the tree, prints a receipt and exits 130", async (world) => {
  world.script({ child: { text: "So far", tools: [bash("sleep 300")] } });
  const cli = world.startCli(["run", "go"]);
  await sleepers(world, 1);
  cli.kill("SIGINT");
  const { code, stdout } = await cli.ended();
  assert.deepEqual([code, receipt(stdout).status, receipt(stdout).body], [130, "aborted", "So far\n"]);
  assert.deepEqual(world.processes(), []);
});

scene("run and models follow the policy in settings.json", async (world) => {
  world.settings(JSON.parse(fixture("policy/settings.json")));
  assert.equal((await run(world, ["go", "--model", "mock/main"])).code, 2);
  assertDone(await run(world, ["go"]));
  assert.deepEqual([world.model.children[0].model, world.model.children[0].thinking], ["thinker", "high"]);
  assertIncludes((await world.cli(["models"])).stdout, "mock/other", "For hard problems");
  assertIncludes(JSON.stringify(JSON.parse((await world.cli(["models", "--json"])).stdout)), "mock/thinker");
});

scene("show prints the exact last answer, however long", async (world) => {
  const answer = `${numbered(30_000, "行")}\n`;
  world.script({ child: answer });
  const { session } = await run(world, ["--resume", addSession(world, "feather"), "more"]);
  assert.ok((await world.cli(["show", session])).stdout === answer);

  const old = addSession(world, "pi-subagent");
  assertIncludes(JSON.stringify(JSON.parse((await world.cli(["show", old, "--json"])).stdout)), "is heron.");
  const missing = await world.cli(["show", join(world.home, "missing.jsonl")]);
  assert.notEqual(missing.code, 0);
  assertIncludes(missing.stderr, "missing.jsonl");
});

scene("list shows ours and the old packages' sessions, newest first, with no control sequence", async (world) => {
  const oldest = age(world, addSession(world, "pi-subagent"), 9);
  const older = age(world, addSession(world, "feather"), 3);
  const { session } = await run(world, ["Paint \x1b[31mit\x1b]0;title\x07 red"]);
  const { stdout } = await world.cli(["list"]);
  const entries = stdout.match(/[\s\S]*?\.jsonl\n/g);

  assert.equal(entries.length, 3);
  assertIncludes(entries[0], session, "mock/main", "Paint");
  assertIncludes(entries[1], older, "mock/thinker", "code-word");
  assertIncludes(entries[2], oldest, "Find the code word");
  assert.ok(!stdout.includes("\x1b") && !stdout.includes("\x07"));
  assert.equal(JSON.parse((await world.cli(["list", "--json"])).stdout).length, 3);
});

scene("prune deletes only with --yes, and never a recent or a running child", async (world) => {
  const old = age(world, addSession(world, "pi-subagent"), 40);
  const recent = age(world, addSession(world, "feather", join("subagent-lite", "recent")), 20);
  const running = addSession(world, "feather", join("subagent-lite", "running"));
  world.script({ child: { hold: forever } });
  world.startCli(["run", "go", "--resume", running]);
  await until(() => world.model.children.length === 1);
  age(world, running, 40);
  const present = () => [old, `${old}.subagent.json`, recent, running].map((file) => world.exists(file));

  assertIncludes((await world.cli(["prune", "--older-than", "30d"])).stdout, dirname(old), "--yes");
  assert.deepEqual(present(), [true, true, true, true]);
  assert.equal((await world.cli(["prune", "--older-than", "30d", "--yes"])).code, 0);
  assert.deepEqual(present(), [false, false, true, true]);
});

scene("completions name the commands", async (world) => {
  assertIncludes((await world.cli(["completions", "bash"])).stdout, "prune", "--timeout-ms");
});
