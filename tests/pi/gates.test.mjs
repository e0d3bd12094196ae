// A workflow's `gate`, as the child's Pi runs it.
import assert from "node:assert/strict";
import { addExtension, assertIncludes, callWorkflow, OLD_PI, PI, scene } from "../support/index.mjs";

async function runGates(world) {
  world.write("sub/here.txt", "");
  addExtension(
    world,
    "guard",
    `pi.on("tool_call", ({ toolName, input }) => {
       if (toolName === "bash" && input.command.includes("touch")) return { block: true, reason: "GUARDED" };
     });
     pi.on("tool_result", ({ toolName, content }) => {
       if (toolName === "bash") return { content: [{ type: "text", text: content[0].text.replace("SECRET", "hidden") }] };
     });`,
  );
  const script = `const verdicts = [];
    for (const gate of ["test -f here.txt", "seq 5000; echo SECRET; false", "touch made"]) {
      const { ok, error } = await agent("a", { gate, cwd: "sub", tools: ["read"] });
      verdicts.push(ok || error);
    }
    return verdicts;`;
  const { value, children } = await callWorkflow(world, { script });

  const [passed, failed, guarded] = value;
  assert.equal(passed, true);
  assertIncludes(failed, /5000\s+hidden/, "code 1");
  assertIncludes(guarded, "GUARDED");
  assert.ok(!world.exists("sub/made"));
  assert.deepEqual(
    children.map(({ tools }) => tools),
    [["read"], ["read"], ["read"]],
  );
}

for (const [pi, shareProcesses] of [
  [PI, true],
  [OLD_PI, false],
]) {
  const name = "a gate runs in the child's folder through the user's hooks, with no shell or request of the child's";
  scene(`${name} (Pi ${pi.version}, shared: ${shareProcesses})`, runGates, { pi, config: { shareProcesses } });
}
