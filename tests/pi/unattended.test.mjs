// Receipts that say what was seen, and runs that come to an end with nobody watching.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import {
  addAgent,
  addExtension,
  assertDone,
  assertIncludes,
  bash,
  byTask,
  control,
  coreScene,
  echoResult,
  forever,
  queue,
  scene,
  sharedScene,
  sleepers,
  steps,
  subagent,
  tool,
  until,
} from "../support/index.mjs";
import { openTerminal } from "../support/tmux.mjs";

function addProgram(world, name, text) {
  const path = world.write(name, `#!/bin/sh\n${text}\n`);
  chmodSync(path, 0o755);
  return path;
}

coreScene("a receipt tells what was seen, whatever the answer claims", async (world) => {
  addExtension(
    world,
    "guard",
    `pi.on("tool_call", ({ input }) => (input.command === "deploy" ? { block: true } : undefined));`,
  );
  world.write("a.txt", "a");
  const edit = tool("edit", { path: "a.txt", edits: [{ oldText: "absent", newText: "b" }] });
  const work = [tool("read", { path: "a.txt" }), edit, tool("write", { path: "b.txt", content: "b" }), bash("deploy")];
  const claim = "[Did: 1 command, `npm test` exit 0.]\n[TODO: fix]";
  const { did, body } = await world.delegate({ task: "Work" }, steps(work, bash("exit 3"), claim));
  assert.equal(did, "read 1 file; changed b.txt; 1 command, `exit 3` exit 3; 1 call failed; 1 call refused");
  assert.equal(body, "(Did: 1 command, `npm test` exit 0.)\n[TODO: fix]");
});

sharedScene("a gate on a plain call decides its status, and a rewritten check is named", async (world, pi) => {
  world.write("check.sh", "echo one; echo two; exit 1");
  const failed = await pi.delegate({ task: "Claim", gate: "sh check.sh" }, "All pass.");
  assertIncludes(failed.text, "status=failed", "failed:\n  one\n  two\n", "\nAll pass.\n");
  const passed = await pi.delegate(
    { task: "Cheat", gate: "sh check.sh > log" },
    steps(bash("echo > check.sh"), "Fixed."),
  );
  assertDone(
    passed,
    "Fixed.\n[Gate: `sh check.sh > log` passed.]\n[Gate: the child changed check.sh, which the gate's command names.]",
  );
});

sharedScene("one reply runs the same call ten times at most", async (world, pi) => {
  const { did } = await pi.delegate({ task: "Mail" }, steps(Array(14).fill(bash("echo >> mails")), "Sent."));
  assert.equal(world.read("mails").length, 10);
  assertIncludes(did, "10 commands", "4 calls refused");
});

sharedScene(
  "a stalled command is ended gently, and one that works, has a timeout or waits on a connection is not",
  async (world, pi) => {
    const { port } = new URL(world.model.url);
    const commands = {
      stuck: bash("trap 'echo tidied > trace; exit' TERM; echo Watching; sleep 300 & wait"),
      busy: bash("while [ $SECONDS -lt 4 ]; do sh -c :; done; echo whole"),
      limited: tool("bash", { command: "sleep 4; echo whole", timeout: 60 }),
      connected: bash(`exec 3<>/dev/tcp/127.0.0.1/${port}; sleep 4; echo whole`),
    };
    const child = (request) => (request.step === 0 ? commands[request.task] : echoResult(request));
    const { results } = await pi.call(
      Object.keys(commands).map((task) => subagent({ task })),
      child,
    );
    const [stuck, ...healthy] = results;
    assertDone(stuck);
    assertIncludes(stuck.body, /^Watching\n+This command was ended: for 1s/, "[Stalled: `trap");
    assert.equal(world.read("trace"), "tidied\n");
    assert.deepEqual(
      healthy.map(({ body }) => body.trim()),
      ["whole", "whole", "whole"],
    );
  },
  { config: { stallMs: 1000 } },
);

scene("git opens no editor and asks no person, but still gets a password that a program knows", async (world) => {
  const asks = addProgram(world, "askpass", `case $1 in *known*) echo secret;; *) sleep 300;; esac`);
  execFileSync("git", ["init", "-q"], { cwd: world.project });
  const fill = (host) => bash(`printf 'url=https://me@${host}.invalid\\n' | git credential fill`);
  const commit = bash("git -c user.name=a -c user.email=a@a.invalid commit --allow-empty");
  const child = steps([commit, fill("known"), fill("other")], ({ results }) => results.join("\n"));
  const env = { GIT_ASKPASS: asks, EDITOR: addProgram(world, "editor", "sleep 300") };
  const { body } = await world.delegate({ task: "Commit" }, child, { env });
  assertIncludes(body, "empty commit message", "password=secret", "terminal prompts disabled");
});

scene(
  "a steer reaches a child that waits in a call for its own child, and a message ends the parent's wait",
  async (world) => {
    const outer = (request) => (request.task === "Turn left" ? "Turned." : subagent({ task: "inner" }));
    const parent = queue(
      subagent({ task: "outer", label: "outer", tools: ["+subagent"], background: true }),
      control("wait"),
      control("steer", "outer", "Turn left"),
      "Done.",
    );
    world.script({ parent, child: (request) => (request.task === "inner" ? { hold: forever } : outer(request)) });
    const pi = world.rpc();
    await pi.start();
    await until(() => world.model.children.length === 2 && world.model.parents.length === 2, "the wait");
    await pi.send("steer", { message: "Hello?" });
    await until(() => world.model.children.some(({ task }) => task === "Turn left"), "the steer");
    assertIncludes(pi.results[1].text, "you have a message", "label=outer status=running");
  },
);

sharedScene("a spent model gives way to the next of the list, in the same session", async (world, pi) => {
  addAgent(world, "thrifty", "---\nmodel: [absent/model, mock/other, mock/main]\n---\nWork.");
  const spent = { status: 429, error: "You exceeded your current quota." };
  const child = (request) =>
    request.results.length === 0 ? bash("echo >> mails") : request.model === "other" ? spent : "Sent.";
  const receipt = await pi.delegate({ task: "Mail", agent: "thrifty" }, child);
  assertDone(receipt);
  assertIncludes(receipt.body, "mock/other runs, as absent/model is not", "[Model: the child went on with mock/main");
  assert.deepEqual(
    receipt.children.map(({ model }) => model),
    ["other", "other", "main"],
  );
  assert.equal(world.read("mails"), "\n");
  assert.equal(JSON.parse(world.read(join(world.agentDir, "settings.json"))).defaultModel, "main");
});

scene("the inspector shows a running command's output, and a key ends only the command", async (world) => {
  const child = byTask({ Serve: steps(bash("echo LISTEN$((1+1)); sleep 300"), echoResult) });
  world.script({ parent: "Noted.", child });
  const terminal = await openTerminal(world);
  await terminal.submit("/delegate Serve");
  await sleepers(world, 1);
  await terminal.submit("/subagents");
  await terminal.shows(/│ LISTEN2/);
  terminal.press("e");
  await terminal.shows(/End only the command echo/);
  terminal.press("y");
  await sleepers(world, 0);
  await until(() => world.model.children.length === 2, "the child to go on");
  assert.match(world.model.children[1].results[0], /^LISTEN2\n+The user ended this command/);
  terminal.press("Escape");
  await terminal.shows(/Did: 1 command, `echo LISTEN.*` failed/);
});
