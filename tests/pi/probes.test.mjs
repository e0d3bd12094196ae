// What a user sees of a real Pi that has changed its private internals. internals.test.mjs breaks each of them.
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { assertDone, coreScene, scene, subagent } from "../support/index.mjs";

coreScene("a tested Pi passes every probe", async (world) => {
  const { stdout } = await world.cli(["doctor"]);
  assert.match(stdout, /^ok +probes/m);
  assert.match(stdout, /^ok +sharing +Children share/m);
  assert.doesNotMatch(stdout, /tested Pi/);
});

scene("in a changed Pi a guard is never lost, sharing is turned off, and both doctors say so", async (world) => {
  const sdk = pathToFileURL(join(dirname(world.pi.cli), "index.js"));
  const changes = world.write(
    join(world.root, "changes.mjs"),
    `import { AgentSession, DefaultResourceLoader } from "${sdk}";
     const { reload } = DefaultResourceLoader.prototype;
     DefaultResourceLoader.prototype.reload = function (options) {
       delete this.packageManager.resolve;
       return reload.call(this, options);
     };
     const { prompt } = AgentSession.prototype;
     AgentSession.prototype.prompt = function (text, options) {
       return prompt.call(this, text, text.startsWith("/subagent-") ? {} : options);
     };`,
  );
  world.env.NODE_OPTIONS = `--import=${pathToFileURL(changes)}`;
  world.write(".pi/extensions/guard.js", "export default () => {}");
  world.write("sub/file", "");

  const calls = [subagent({ task: "here" }), subagent({ task: "below", cwd: "sub" })];
  const { results, children } = await world.call(calls, "the answer", { args: ["--approve"] });
  assertDone(results[0]);
  assert.match(results[1].text, /This Pi has changed how it finds a project's extensions/);
  assert.deepEqual([results[1].isError, children.length], [true, 1]);

  const parent = world.rpc({ args: ["--no-approve"] });
  await parent.prompt("/subagents doctor");
  const [inPi, { stdout, code }] = [await parent.until(() => parent.notices[0]), await world.cli(["doctor"])];
  assert.equal(code, 1);
  for (const report of [inPi, stdout]) {
    assert.match(report, /^problem +probes .*a project's extensions\. Refused: children in a subfolder/m);
    assert.match(report, /^warning +probes .*a prompt is accepted\. Turned off: sharing a process/m);
    assert.match(report, /^ok +sharing +Each child has a process of its own.*a prompt is accepted/m);
  }
});
