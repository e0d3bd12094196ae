// Named agents, from Markdown files and built in.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  addAgent,
  addAllowlist,
  assertDone,
  assertIncludes,
  assertRefused,
  byTask,
  fixture,
  numbered,
  sceneOnEachPi,
  sharedScene,
  steps,
  subagent,
  tool,
} from "../support/index.mjs";

const AUDITOR = fixture("agents/auditor.md");
const READ_ONLY = ["find", "grep", "ls", "read"];

const settingsOf = ({ model, thinking, tools }) => [model, thinking, tools.toSorted()];
const requestFor = (children, task) => children.find((request) => request.task === task);

sceneOnEachPi(
  "a file gives the prompt, model, thinking and tools, and a resume keeps them without it",
  async (world) => {
    const file = addAgent(world, "any-file-name", AUDITOR);
    world.write(join(world.agentDir, "APPEND_SYSTEM.md"), "The user's own addition.");
    const pi = world.rpc();
    const first = await pi.delegate({ task: "go", agent: "auditor" });
    rmSync(file);
    const second = await pi.delegate({ task: "more", resume: first.session, agent: "auditor", tools: [] });

    for (const [request] of [first.children, second.children]) {
      assert.deepEqual(settingsOf(request), ["thinker", "low", ["grep", "read"]]);
      assertIncludes(request.system, "You audit the books.\nReport every gap.", "The user's own addition.");
      assert.doesNotMatch(request.system, /color: green/);
    }
    const declared = world.model.parents.map(({ body }) => JSON.stringify(body.tools));
    assertIncludes(declared[0], "explorer", "auditor (Checks the books");
    assert.equal(new Set(declared).size, 1, "The declarations outlast the file");
  },
);

sceneOnEachPi("a file shapes the system prompt, also on a resume and for the child's own children", async (world) => {
  const skill = (name, more) => `---\nname: ${name}\ndescription: About ${name}\n${more}---\nTEXT OF ${name}`;
  world.write(join(world.agentDir, "skills/tidy/SKILL.md"), skill("tidy", "disable-model-invocation: true\n"));
  world.write(join(world.agentDir, "skills/listed/SKILL.md"), skill("listed", ""));
  world.write("AGENTS.md", "PROJECT RULES");
  const keys = "prompt_mode: replace\nskills: tidy, absent\ninheritSkills: false\ninheritProjectContext: false";
  addAgent(world, "bare", `---\n${keys}\ntools: Read, Task\ndeny-tools: Bash\n---\nYOU ARE BARE`);
  const child = byTask({
    go: "ok",
    more: steps(subagent({ task: "inner", tools: ["read", "bash"] }), "ok"),
    inner: "ok",
  });
  const pi = world.rpc();
  const first = await pi.delegate({ task: "go", agent: "bare" }, child);
  const second = await pi.delegate({ task: "more", resume: first.session }, child);

  const HIDDEN = /PROJECT RULES|About listed/;
  assertIncludes(world.model.parents[0].system, "PROJECT RULES", "About listed", "inside pi");
  assertIncludes(first.text, /Note: skills.*: absent/);
  for (const { system } of [first.children[0], second.children[0]]) {
    assertIncludes(system, /^YOU ARE BARE/, "TEXT OF tidy", "You are a subagent");
    assert.doesNotMatch(system, HIDDEN);
    assert.doesNotMatch(system, /inside pi/);
  }
  const inner = requestFor(second.children, "inner");
  assert.deepEqual(inner.tools, ["read"]);
  assert.doesNotMatch(inner.system, HIDDEN);
});

sharedScene(
  "a call wins over a file, within its deny list and the policy, and what differs is said",
  async (world, pi) => {
    addAgent(world, "auditor", AUDITOR);
    addAgent(
      world,
      "theirs",
      "---\ndescription: Use it: often\ntools: Read, Glob, WebFetch\nmodel: sonnet\n---\nWork.",
    );
    const file = addAgent(world, "broken", "---\ntools: [read\n---\nNever used.");
    const { results, children } = await pi.call([
      subagent({ task: "own", agent: "auditor", model: "mock/other", thinking: "off", tools: ["ls", "bash"] }),
      ...["theirs", "nobody", "broken"].map((agent) => subagent({ task: agent, agent })),
      tool("subagent_models"),
    ]);
    const [own, theirs, unknown, broken, list] = results;

    assert.deepEqual(settingsOf(requestFor(children, "own")), ["other", undefined, ["ls"]]);
    assertIncludes(own.text, "withhold bash");
    assert.deepEqual(settingsOf(requestFor(children, "theirs")), ["main", undefined, ["find", "read"]]);
    assertDone(theirs);
    assertIncludes(theirs.text, "no model matches sonnet", "WebFetch");
    assertRefused(unknown, "nobody", "auditor", "explorer");
    assertRefused(broken, file);
    assertIncludes(list.text, /auditor.*Checks the books \(审计\)/, "implementer", "broken.md");

    addAllowlist(world, { allowed: ["mock/main"] });
    assertRefused(await pi.delegate({ task: "go", agent: "auditor" }), "mock/thinker");
  },
);

sharedScene("four agents are built in, and a file can replace one", async (world, pi) => {
  const names = ["explorer", "reviewer", "advisor", "implementer"];
  const { children } = await pi.call(names.map((agent) => subagent({ task: agent, agent })));
  assert.deepEqual(
    names.map((name) => requestFor(children, name).tools.toSorted()),
    [READ_ONLY, [...READ_ONLY, "git_view"].sort(), READ_ONLY, ["bash", "edit", "read", "write"]],
  );
  assert.equal(new Set(children.map(({ system }) => system)).size, names.length);

  addAgent(world, "reviewer", "Review it my way.");
  assertIncludes((await pi.delegate({ task: "go", agent: "reviewer" })).children[0].system, "Review it my way.");
});

sharedScene("the reviewer reads git's status, diff, log and show, and can change nothing", async (world, pi) => {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
  const git = (...args) => execFileSync("git", [...identity, ...args], { cwd: world.project, env: world.env });
  world.write("a.txt", "before\n");
  world.write("long.txt", numbered(2000));
  for (const args of [
    ["init", "--quiet"],
    ["add", "."],
    ["commit", "-m", "The first commit"],
  ])
    git(...args);
  world.write("a.txt", "after\n");
  world.write("new.txt", "");
  git("config", "diff.external", "touch ran");
  const index = readFileSync(join(world.project, ".git/index"));

  const views = [
    { command: "status" },
    { command: "diff" },
    { command: "log" },
    { command: "show", revision: "HEAD:long.txt" },
    { command: "diff", revision: "--output=written" },
  ].map((view) => tool("git_view", view));
  const readOn = ({ results }) =>
    tool("git_view", {
      command: "show",
      revision: "HEAD:long.txt",
      offset: Number(/offset (\d+)/.exec(results[3])[1]),
    });
  const { children } = await pi.delegate({ task: "go", agent: "reviewer" }, steps(views, readOn, "ok"));
  const [status, diff, log, page, flag, nextPage] = children.flatMap(({ results }) => results);

  assertIncludes(status, " M a.txt", "?? new.txt");
  assertIncludes(diff, "-before\n+after");
  assertIncludes(log, "The first commit");
  assert.ok(numbered(2000).startsWith([page, nextPage].map((text) => text.split("\n[There")[0]).join("")));
  assertIncludes(nextPage, "line 1500 ");
  assertIncludes(flag, "not flags");
  assert.ok(!world.exists("written") && !world.exists("ran"));
  assert.deepEqual(readFileSync(join(world.project, ".git/index")), index);
});

sceneOnEachPi("a project's agent wins only when the project is trusted", async (world) => {
  addAgent(world, "helper", "The user's helper.");
  world.write(".pi/agents/helper.md", "The project's helper.");
  world.write(".pi/settings.json", {});
  const promptWith = async (flag) =>
    (await world.delegate({ task: "go", agent: "helper" }, "ok", { args: [flag] })).children[0].system;
  assertIncludes(await promptWith("--approve"), "The project's helper.");
  assertIncludes(await promptWith("--no-approve"), "The user's helper.");
});
