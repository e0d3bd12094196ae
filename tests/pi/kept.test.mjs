// Kept runs outlive their Pi, and are reached again from the session or from a shell.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  assertIncludes,
  bash,
  control,
  forever,
  gate,
  hostOf,
  nothingIsLeft,
  only,
  scene,
  sceneOnEachPi,
  sleepers,
  subagent,
  textOf,
  tool,
  until,
} from "../support/index.mjs";

const KEEP = { config: { keepRunning: true } };
const kept = (task) => subagent({ task, label: task, background: true });
const notices = (world) => world.files(join(world.agentDir, "pi-subagent-host", "hosts"));

const deliveries = async (pi) =>
  (await pi.entries()).filter(({ type }) => type === "custom_message").map(({ content }) => textOf(content));

/** Answers with the last thing that it was told, after one step that waits for `proceed`. */
const steerable = (proceed) => (request) =>
  request.results.length ? `told: ${request.task}` : { tools: [bash("true")], hold: proceed.opened };

sceneOnEachPi(
  "a kept run survives a quit and a death, is steered and stopped by the next Pi, and its result comes once",
  async (world) => {
    const proceed = gate();
    const first = world.rpc();
    const child = (request) =>
      request.users[0] === "stuck" ? bash("setsid sleep 300 & sleep 300") : steerable(proceed)(request);
    await first.call([kept("work"), kept("stuck")], child);
    await until(() => world.model.children.length === 2);
    await sleepers(world, 2);
    const args = ["--session", await first.sessionFile()];
    assert.equal((await first.quit()).code, 0);

    const { address } = JSON.parse(world.read(notices(world).find((file) => file.endsWith(".json"))));
    assert.equal(statSync(dirname(address)).mode & 0o777, 0o700);

    const second = world.rpc({ args });
    assertIncludes(only(await second.call(control("status"))).text, /label=work status=running[^\n]*calls(\n|$)/);
    assert.ok(!only(await second.call(control("steer", "work", "turn left"))).isError);
    assert.equal(only(await second.call(control("stop", "stuck"))).status, "aborted");
    second.kill();
    await second.ended();

    proceed.open();
    await until(() => !hostOf(world));
    await nothingIsLeft(world);
    assert.deepEqual([notices(world), world.exists(dirname(address))], [[], false]);

    const third = world.rpc({ args });
    await third.prompt();
    await third.prompt();
    const [result, ...more] = await deliveries(third);
    assertIncludes(result, "label=work status=done", "told: turn left");
    assert.deepEqual([more, result.includes("stuck")], [[], false]);
  },
  KEEP,
);

scene(
  "a shell steers and stops kept runs, and one child of a kept workflow, after a change of session",
  async (world) => {
    const proceed = gate();
    const script = `const [a, b] = await Promise.all([agent("stuck", { label: "a" }), agent("work", { label: "b" })]);
      return [a.ok, b.output];`;
    const pi = world.rpc();
    const child = (request) => (request.users[0] === "work" ? steerable(proceed)(request) : { hold: forever });
    const { results } = await pi.call([tool("workflow", { script, wait: false }), kept("alone")], child);
    const [, id] = /workflow=(\S+)/.exec(results[0].text);
    await until(() => world.model.children.length === 3);
    const sessionPath = await pi.sessionFile();
    await pi.send("new_session");

    for (const command of [
      ["steer", `${id}/b`, "--turn left"],
      ["stop", `${id}/a`],
      ["stop", "alone"],
    ]) {
      const { code, stderr } = await world.cli(command);
      assert.deepEqual([code, stderr], [0, ""]);
    }
    const again = await world.cli(["stop", "alone"]);
    assert.equal(again.code, 2);
    assertIncludes(again.stderr, "not a kept run");

    await pi.send("switch_session", { sessionPath });
    proceed.open();
    const all = await until(async () => (await deliveries(pi)).length === 2 && (await deliveries(pi)).join());
    assertIncludes(all, "label=alone status=aborted", /false,\s*"told: --turn left"/);
  },
  KEEP,
);
