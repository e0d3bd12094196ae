// Scenes that take turns with one parent Pi and its worker, since starting those is most of what a short scene costs.
//
//   sharedScene(name, async (world, pi) => .., { config, settings, pis }?)  // `pi` is the parent, in RPC mode; on each of PIS
//   sharedSceneInEachHosting(name, async (world, pi) => ..)               // children in a shared Pi, and in their own
//
// Each finds an empty project, a new world's agent folder, and no earlier request, event or child session. Only the
// parent's conversation goes on. The parent has started already, so extensions and settings reach its children alone.
// Use `scene` for what needs them or a flag in the parent, counts processes, or leaves a child at work.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { PIS } from "./paths.mjs";
import { createWorld, FIRST_SCRIPTS } from "./world.mjs";

/** What the running Pi and host have in the agent folder. */
const IN_USE = ["auth.json", "models.json", "settings.json", "sessions", "pi-subagent-host"];
const CHILD_SESSIONS = ["sessions/subagent", "sessions/subagent-lite"];

/** By version of Pi: the `{ world, parent }` that the last scene left in good order. */
const idle = new Map();
let isHooked = false;

async function start(pi) {
  const world = await createWorld(null, { pi, reusesPath: true, env: { TEST_FIRST_PI: "the parent" } });
  const parent = world.rpc();
  await parent.idle();
  return { world, parent };
}

async function clear({ world, parent }) {
  await parent.idle();
  const remove = (folder, names) => {
    for (const name of names) rmSync(join(folder, name), { recursive: true, force: true, maxRetries: 5 });
  };
  remove(world.project, readdirSync(world.project));
  remove(world.agentDir, [...readdirSync(world.agentDir).filter((name) => !IN_USE.includes(name)), ...CHILD_SESSIONS]);
  world.script(FIRST_SCRIPTS);
  world.model.requests.length = 0;
  parent.events.length = 0;
}

export function sharedScene(name, body, { config = {}, settings, pis = PIS } = {}) {
  // Not on import: a hook makes any program that imports this file print a test report.
  if (!isHooked) after(() => Promise.all([...idle.values()].map(({ world }) => world.close())));
  isHooked = true;

  for (const pi of pis) {
    test(`${name} (Pi ${pi.version})`, async () => {
      const stage = idle.get(pi) ?? (await start(pi));
      idle.delete(pi);
      try {
        stage.world.config(config);
        stage.world.settings(settings);
        await body(stage.world, stage.parent);
        await clear(stage);
        idle.set(pi, stage);
      } catch (error) {
        // What a failed scene left must not fail the next.
        await stage.world.close();
        throw error;
      }
    });
  }
}

export function sharedSceneInEachHosting(name, body) {
  sharedScene(`${name} (shared)`, body, { config: { shareProcesses: true } });
  sharedScene(`${name} (own process)`, body, { config: { shareProcesses: false } });
}
