// Keys and logins that a child must neither lack nor spoil. Every key and token here is made up.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import {
  APIS,
  addExtension,
  assertDone,
  hostOf,
  kill,
  nothingIsLeft,
  OLD_PI,
  PI,
  PRICES,
  queue,
  scene,
  speak,
  subagent,
  until,
} from "../support/index.mjs";

/** Stands in for a command that needs the terminal: it works in the parent alone. */
const inParentOnly = (key) => `!test -z "$PI_SUBAGENT_DEPTH" && echo ${key}`;

scene("a child gets the key of a command that fails there, and runs one that works", async (world) => {
  speak(world, APIS.completions, { apiKey: inParentOnly("from-models") });
  const file = join(world.agentDir, "models.json");
  const { mock } = JSON.parse(world.read(file)).providers;
  const own = { ...mock, apiKey: '!echo "depth-$PI_SUBAGENT_DEPTH"' };
  world.write(file, { providers: { mock, own, stored: { ...mock, apiKey: undefined } } });
  world.write(join(world.agentDir, "auth.json"), { stored: { type: "api_key", key: inParentOnly("from-auth") } });

  const calls = ["mock", "stored", "own"].map((provider) => subagent({ task: "a", model: `${provider}/main` }));
  const { results } = await world.call(calls, ({ headers }) => headers.authorization);
  for (const [at, key] of ["from-models", "from-auth", "depth-1"].entries()) assertDone(results[at], `Bearer ${key}`);
});

async function endDuringRefresh(world, end) {
  const model = { id: "m", name: "m", input: ["text"], cost: PRICES, contextWindow: 100_000, maxTokens: 1000 };
  // Once the child is told to end, the refresh outlasts the 3 s in which a child is otherwise gone.
  addExtension(
    world,
    "login",
    `async function refreshToken(_old, signal) {
       fs.writeFileSync("refreshing", "");
       while (!fs.existsSync("stopped")) await new Promise((resolve) => setTimeout(resolve, 20));
       await new Promise((resolve) => setTimeout(resolve, 4000));
       signal?.throwIfAborted();
       return { access: "new", refresh: "new", expires: Date.now() + 3600e3 };
     }
     const oauth = { name: "Plan", login() {}, getApiKey: ({ access }) => access, refreshToken };
     const models = [${JSON.stringify(model)}];
     pi.registerProvider("plan", { baseUrl: "${world.model.url}", api: "${APIS.completions}", models, oauth });`,
  );
  // Behind a link, as among dotfiles. The two Pis lock different ends of it.
  const auth = world.write(join(world.home, "dotfiles/auth.json"), {
    plan: { type: "oauth", access: "old", refresh: "old", expires: 1 },
  });
  const link = join(world.agentDir, "auth.json");
  symlinkSync(auth, link);
  world.script({ parent: queue(subagent({ task: "a", model: "plan/m" })) });
  const parent = world.rpc();
  await parent.start();
  await until(() => world.exists("refreshing"), "the refresh to begin");
  end(parent, world);
  world.write("stopped", "");

  const isLocked = () => [auth, link].some((file) => world.exists(`${file}.lock`));
  await until(() => !isLocked() || world.processes().length === 0, "the refresh to end");
  assert.equal(JSON.parse(world.read(auth)).plan.refresh, "new");
  parent.kill();
  await nothingIsLeft(world);
}

const abort = (parent) => void parent.abort().catch(() => {});

for (const [how, pi, shareProcesses, end] of [
  ["is stopped", OLD_PI, false, abort],
  ["is stopped in a shared worker", PI, true, abort],
  ["loses its host in a shared worker", PI, true, (_parent, world) => kill(hostOf(world).pid)],
]) {
  const name = `a child that ${how} during a token refresh still saves the new token (Pi ${pi.version})`;
  scene(name, (world) => endDuringRefresh(world, end), { pi, config: { shareProcesses } });
}
