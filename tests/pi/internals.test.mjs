// Each of Pi's private internals that we use is broken in turn. That needs only a session in this process.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { createWorld, ROOT } from "../support/index.mjs";

const home = await createWorld(null, { settings: { packages: [] } });
after(() => home.close());
for (const name in process.env) delete process.env[name];
Object.assign(process.env, home.env);

// Pi gives an extension its compiler as `require`, and here Node loads our files.
const { createJiti } = createRequire(import.meta.resolve("@earendil-works/pi-coding-agent"))("jiti");
globalThis.require = createJiti(import.meta.url, { virtualModules: { "@earendil-works/pi-coding-agent": {} } });

const FOLDER = join(ROOT, "extension/pi-internals");
const modules = readdirSync(FOLDER).map((file) => import(pathToFileURL(join(FOLDER, file))));
const ours = Object.assign({}, ...(await Promise.all(modules)));
const Pi = await import("@earendil-works/pi-coding-agent");
const { runGate } = await import("../../extension/child/gate.ts");
const { Observer } = await import("../../extension/child/files/observer.ts");
const { default: inherit } = await import("../../extension/child/inherit.ts");
const { FileAuthStorageBackend } = await import(
  new URL("core/auth-storage.js", import.meta.resolve("@earendil-works/pi-coding-agent"))
);

/** A session as a child in a process of its own has it. `spoil` is given it before it starts. */
async function start(spoil = () => {}) {
  const live = {};
  function capture(pi) {
    pi.on("session_start", (_event, ctx) => void Object.assign(live, { pi, ctx }));
  }
  const resourceLoaderOptions = { extensionFactories: [...ours.builtInExtensions(false), inherit, capture] };
  const services = await Pi.createAgentSessionServices({ cwd: home.project, resourceLoaderOptions });
  const sessionManager = Pi.SessionManager.inMemory();
  const { session } = await Pi.createAgentSessionFromServices({ services, sessionManager });
  spoil(session);
  await session.bindExtensions({ mode: "rpc" });
  return { ...live, session };
}

/** Has `change` called with each instance of `type` that is asked for `method`. */
function onEach(t, type, method, change) {
  const original = type.prototype[method];
  t.mock.method(type.prototype, method, function (...args) {
    change(this);
    return original.apply(this, args);
  });
}

const loadProject = () => {
  const loader = ours.emptyLoader();
  ours.readFromProject(loader, { root: home.project, isWorktree: true });
  return loader.reload();
};
const hostSessions = ({ ctx, pi }) => ours.needAllToHostSessions(ctx, pi);

async function gate({ ctx, session }) {
  session.agent.state.messages = [{ role: "assistant", content: [] }];
  const call = { id: "gate", command: "touch ran", signal: new AbortController().signal };
  const { passed, output } = await runGate(call, ctx);
  assert.deepEqual([passed, home.exists("ran")], [false, false]);
  throw new Error(output);
}

/** `breaks(session, t)` takes it away. Then `refuses` must throw, or `isOff` must hold. */
const BREAKAGES = {
  SESSION: {
    breaks: (session) => Object.assign(session, { getContextUsage: () => undefined }),
    refuses: gate,
  },
  REQUEST_HOOK: {
    breaks: (session) => delete session.agent.transformContext,
    refuses: ({ session }) => ours.wrapRequests(session, (inner) => inner),
  },
  TOOL_EXECUTION: {
    breaks: (session) => Object.assign(session, { getToolDefinition: undefined }),
    async refuses({ pi, ctx }) {
      const verdict = await new Observer(pi, { report() {} }, ctx).beforeCall({ toolName: "write", input: {} }, ctx);
      throw new Error(verdict.block && verdict.reason);
    },
  },
  CACHE_KEY: {
    breaks: (session) => delete session.agent.sessionId,
    isOff({ session }) {
      ours.setCacheKey(session, "parent");
      return !("sessionId" in session.agent);
    },
  },
  TOOL_HOOKS: {
    breaks: (session) => delete session.agent.beforeToolCall,
    refuses: gate,
  },
  MODEL_RUNTIME: {
    breaks: (session) => delete session.extensionRunner.modelRegistry.runtime,
    refuses: ({ ctx }) => ours.modelRuntimeOf(ctx),
  },
  LOGIN_LOCK: {
    breaks: (_session, t) => t.mock.method(FileAuthStorageBackend.prototype, "acquireLockAsync", async () => () => {}),
    refuses: ours.needLoginLock,
  },
  LOADER_PARTS: {
    breaks: (_session, t) => t.mock.property(Pi.DefaultResourceLoader.prototype, "discoverSystemPromptFile", null),
    refuses: loadProject,
  },
  SETTINGS_STORAGE: {
    breaks(_session, t) {
      const { fromStorage } = Pi.SettingsManager;
      const renamed = (...args) => Object.assign(fromStorage.apply(Pi.SettingsManager, args), { storage: undefined });
      for (const name of ["create", "inMemory"])
        t.mock.method(Pi.SettingsManager, name, () => renamed({ withLock() {} }));
    },
    refuses: loadProject,
  },
  PROJECT_PACKAGES: {
    breaks: (_session, t) => onEach(t, Pi.DefaultResourceLoader, "reload", (it) => delete it.packageManager.resolve),
    refuses: loadProject,
  },
  SESSION_BINDING: {
    breaks(session) {
      const { bindExtensions } = session;
      session.bindExtensions = () => bindExtensions.call(session, { mode: "renamed" });
      globalThis[Symbol.for("pi-subagent-host.sessionStart")] = false;
    },
    isOff: ({ ctx }) => ctx.mode === "renamed",
  },
  BUILT_IN_EXTENSIONS: {
    breaks: (session) => session.resourceLoader.builtinExtensions.set("sandbox", {}),
    refuses: hostSessions,
  },
  PROMPT_ACCEPTANCE: {
    breaks(session) {
      const { prompt } = session;
      session.prompt = (text) => prompt.call(session, text);
    },
    refuses: hostSessions,
  },
  JITI: {
    breaks: (_session, t) => t.mock.property(globalThis, "require", undefined),
    refuses: hostSessions,
  },
  EXTENSION_LOADING: {
    breaks: (_session, t) => onEach(t, Pi.DefaultResourceLoader, "reload", (it) => delete it.loadExtensionPaths),
    refuses: hostSessions,
  },
  REJECTION_WORDING: {
    breaks(_session, t) {
      const { Error: Original } = globalThis;
      const Reworded = new Proxy(Original, {
        construct: (_, [text]) => new Original(text?.replace("Received", "Got")),
      });
      t.mock.property(globalThis, "Error", Reworded);
    },
    isOff: () => ours.faultsIn("a is missing\n\nGot arguments:\n{}").includes("a is missing"),
  },
};

test("each internal is listed for doctor, and is broken here", () => {
  const defined = Object.keys(ours).filter((key) => ours[key].probe);
  assert.deepEqual(new Set(ours.INTERNALS), new Set(defined.map((key) => ours[key])));
  assert.deepEqual(Object.keys(BREAKAGES).sort(), defined.sort());
});

test("a sound Pi lacks nothing", async () => {
  const live = await start();
  assert.deepEqual(await ours.lacks(live.ctx, live.pi), []);
  await Promise.all([loadProject(), hostSessions(live)]);
});

for (const [key, { breaks, refuses, isOff }] of Object.entries(BREAKAGES)) {
  const { name } = ours[key];
  test(`a Pi that has changed ${name} is found out`, async (t) => {
    const live = await start((session) => breaks(session, t));
    assert.ok((await ours.lacks(live.ctx, live.pi)).some((lack) => lack.name === name));
    if (isOff) return assert.ok(await isOff(live));
    await assert.rejects(
      async () => refuses(live),
      ({ message }) => message.includes(`This Pi has changed ${name}.`),
    );
  });
}

test("the lock on a login is found beside a link and beside its target", () => {
  const target = home.write("dotfiles/auth.json", "{}");
  const link = join(home.project, "auth.json");
  symlinkSync(target, link);
  for (const [count, locked] of [target, link].entries()) {
    assert.equal(ours.loginLockAges(link).length, count);
    home.write(`${locked}.lock`, "");
  }
  assert.equal(ours.loginLockAges(link).length, 2);
});

test("each carried file compiles without Babel, to the exports that Node finds in it", async () => {
  const files = ["child", "pi-internals", "worker"].flatMap((folder) => home.files(join(ROOT, "extension", folder)));
  const AsyncFunction = (async () => {}).constructor;
  for (const url of files.map((file) => pathToFileURL(file).href)) {
    const exports = {};
    const load = (name) => import(name.startsWith(".") ? new URL(name, url) : name);
    await new AsyncFunction("exports", "jitiImport", ours.functionBodyOf(readFileSync(new URL(url), "utf8"), url))(
      exports,
      load,
    );
    assert.deepEqual(Object.keys(exports).sort(), ["__esModule", ...Object.keys(await import(url))].sort(), url);
  }
  assert.throws(() => ours.functionBodyOf('export * from "./other.ts";', ""), SyntaxError);
});
