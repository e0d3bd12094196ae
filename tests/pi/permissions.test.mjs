// An agent's own rules for @gotgenes/pi-permission-system reach its children only where they tighten the user's.

import assert from "node:assert/strict";
import { join } from "node:path";
import { addAgent, addExtension, assertDone, assertIncludes, scene } from "../support/index.mjs";

/** Does what the package does to learn the agent, and puts the name where the model sees it. */
const STAND_IN = `globalThis[Symbol.for("@gotgenes/pi-permission-system:service")] = {};
  pi.on("before_agent_start", (_event, { sessionManager }) => {
    const entry = sessionManager.getEntries().findLast(({ customType }) => customType === "active_agent");
    return { systemPrompt: "Rules of " + entry?.data.name };
  });`;

const agentWith = (rule) => `---\ndescription: Works\npermission:\n  bash:\n    ${rule}\n---\nWork.`;

scene("an agent is named to the permission system only while its rules tighten the user's", async (world) => {
  const permission = { "*": "allow", bash: { "*": "allow", "rm *": "deny" } };
  world.write(join(world.agentDir, "extensions", "pi-permission-system", "config.json"), { permission });
  addAgent(world, "careful", agentWith(`"curl *": deny`));
  const pi = world.rpc();
  const seen = ({ children: [{ system, tools }] }) => [system.replace(/-[\w-]+$/, ""), tools.includes("bash")];

  const unguarded = await pi.delegate({ task: "go", agent: "careful" });
  assertIncludes(unguarded.text, "No permission system is loaded");
  assert.ok(!unguarded.children[0].tools.includes("bash"));

  addExtension(world, "stand-in", STAND_IN);
  const tightened = await pi.delegate({ task: "go", agent: "careful" });
  assertDone(tightened, "the answer");
  assert.deepEqual(seen(tightened), ["Rules of careful", true]);

  addAgent(world, "careful", agentWith(`"rm *": allow`));
  const loosened = await pi.delegate({ task: "go", agent: "careful" });
  assertIncludes(loosened.text, `may loosen the user's rule "rm *" for bash`);
  assert.deepEqual(seen(loosened), ["Rules of undefined", true]);
  assert.deepEqual(seen(await pi.delegate({ task: "go", resume: tightened.session })), ["Rules of unnamed", false]);
});
