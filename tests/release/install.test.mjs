// Each way to install, from a copy of this checkout, ending in a delegation from another folder.
// They run in order, and share one folder of compiled dependencies.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { assertDone, binary, createWorld, NODE, ROOT, receipt, until } from "../support/index.mjs";

const BUILD_DEADLINE_MS = 45 * 60_000;
const GIT_SOURCE = "git:localhost/owner/pi-subagent-host.git";
const PROGRAM = process.platform === "win32" ? "pi-subagent-host.exe" : "pi-subagent-host";

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "pi-install 安装-")));
const checkout = join(scratch, "owner", "pi-subagent-host.git");
const built = join(checkout, "target", "release", PROGRAM);
/** Kept between runs, and apart from a real release build. */
const compiled = join(binary("install-tests"), "..");

/** What cargo needs from the real environment, since a world has a home of its own. */
const RUST = {
  CARGO_HOME: join(homedir(), ".cargo"),
  RUSTUP_HOME: join(homedir(), ".rustup"),
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(CARGO|RUST|SSL_|HTTPS?_PROXY)/i.test(name))),
  CARGO_TARGET_DIR: join(scratch, "target elsewhere"),
  CARGO_BUILD_BUILD_DIR: compiled,
  // Where a binary ends up does not depend on the optimiser, which takes most of a build's time.
  CARGO_PROFILE_RELEASE_OPT_LEVEL: "0",
  CARGO_PROFILE_RELEASE_LTO: "off",
  CARGO_PROFILE_RELEASE_CODEGEN_UNITS: "16",
};
/** Pi takes no file:// source, so git maps a made-up address to the copy. */
const LOCAL_GIT = {
  GIT_CONFIG_COUNT: "1",
  GIT_CONFIG_KEY_0: `url.${pathToFileURL(scratch)}/.insteadOf`,
  GIT_CONFIG_VALUE_0: "https://localhost/",
};

const git = (cwd, ...args) => execFileSync("git", args, { cwd, encoding: "utf8" });

function commit() {
  git(checkout, "add", "--all");
  git(checkout, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--no-gpg-sign", "-qm", "Change");
}

before(() => {
  for (const file of git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(checkout, file));
  }
  git(checkout, "init", "-q");
  commit();
  // Cargo never looks for changes in its own git checkouts, and would install an earlier run's binary.
  const env = { ...process.env, ...RUST };
  execFileSync("cargo", ["clean", "--quiet", "--release", "--package", "pi-subagent-host"], { cwd: checkout, env });
});
after(() => rmSync(scratch, { recursive: true }));

/** A world with no package, no binary override and no way to download. */
function bareWorld(t, settings) {
  const env = { PI_SUBAGENT_HOST_BIN: undefined, npm_config_offline: "true", ...LOCAL_GIT };
  return createWorld(t, { settings: { packages: [], ...settings }, env });
}

function withoutRust(world) {
  world.write(join(world.root, "bin", "cargo"), "#!/bin/sh\nexit 127\n", { mode: 0o755 });
  world.write(join(world.root, "bin", "cargo.cmd"), "@exit /b 127\r\n");
}

async function succeed(world, program, args, options) {
  const run = world.start(program, args, options);
  await until(() => run.code !== undefined, `${program} ${args.join(" ")}`, BUILD_DEADLINE_MS);
  assert.equal(run.code, 0, run.stdout + run.stderr);
  return run;
}

const piInstall = (world, source, env) => succeed(world, NODE, [world.pi.cli, "install", source], { env });

function shell(world, command, env) {
  const script = world.write(join(world.root, process.platform === "win32" ? "typed.cmd" : "typed"), command);
  return succeed(world, ...(process.platform === "win32" ? ["cmd", ["/c", script]] : ["sh", [script]]), { env });
}

async function assertDelegates(world) {
  const pi = world.rpc();
  assertDone(await pi.delegate({ task: "Answer" }, "from the child"), "from the child");
  const { commands } = await pi.send("get_commands");
  assert.ok(
    commands.some(({ source }) => source === "skill"),
    "the skill is installed too",
  );
  await pi.quit();
}

async function assertRuns(world, program) {
  world.script({ child: "from the child" });
  const { status, body } = receipt((await succeed(world, program, ["run", "Answer"])).stdout);
  assert.deepEqual([status, body.trim()], ["done", "from the child"]);
}

test("a checkout that is not built starts, and its error gives a command that fixes it", async (t) => {
  const world = await bareWorld(t);
  await piInstall(world, checkout);
  const { isError, text, pi } = await world.delegate({ task: "Answer" });
  assert.deepEqual([pi.code, isError], [0, true]);

  await shell(world, /^cargo build .*$/m.exec(text)[0], RUST);
  await assertDelegates(world);
});

test("a built checkout switches from an old package in one step, and back", async (t) => {
  const world = await bareWorld(t, { packages: [{ source: "npm:pi-subagent-feather", extensions: ["src/main.ts"] }] });
  const settings = () => world.read(join(world.agentDir, "settings.json"));
  const original = settings();

  await succeed(world, built, ["switch"]);
  await assertDelegates(world);
  await succeed(world, built, ["switch", "--revert"]);
  assert.equal(settings(), original);
});

test("cargo install --path gives a working command line, and nothing else", async (t) => {
  const world = await bareWorld(t);
  await succeed(world, "cargo", ["install", "--locked", "--root", world.home, "--path", "."], {
    cwd: checkout,
    env: RUST,
  });
  const program = join(world.home, "bin", PROGRAM);
  assert.deepEqual(world.files(join(world.home, "bin")), [program]);
  await assertRuns(world, program);
});

test("the tarball installs with no script and no Rust", async (t) => {
  const builder = await bareWorld(t);
  const pack = async (...args) =>
    (await succeed(builder, NODE, [join(checkout, "scripts/pack.mjs"), ...args], { env: RUST })).stdout.trim();
  const tarball = await pack("--out", join(builder.root, "one"));

  await t.test("as a Pi package", async (t) => {
    const world = await bareWorld(t);
    withoutRust(world);
    await piInstall(world, `npm:pi-subagent-host@file:${tarball}`, { npm_config_strict_allow_scripts: "true" });
    const manifest = JSON.parse(world.read(join(world.agentDir, "npm/node_modules/pi-subagent-host/package.json")));
    assert.deepEqual([manifest.scripts, manifest.dependencies], [undefined, undefined]);
    await assertDelegates(world);
  });

  await t.test("as a global command, which switches Pi to its own package", async (t) => {
    const world = await bareWorld(t, { packages: ["npm:@eggmasonvalue/pi-subagent"] });
    withoutRust(world);
    const prefix = join(world.root, "global");
    const env = { npm_config_prefix: prefix, PATH: [prefix, join(prefix, "bin"), world.env.PATH].join(delimiter) };
    await shell(world, `npm install --global "${tarball}" && pi-subagent-host switch`, env);
    await assertDelegates(world);
  });

  await t.test("with the binaries of other platforms, and says so when this one is missing", async (t) => {
    const world = await bareWorld(t);
    const others = ["aix-ppc64/pi-subagent-host", "win32-ia32/pi-subagent-host.exe"];
    for (const other of others) world.write(join("binaries", other), "another platform's");
    const foreign = await pack("--binaries", join(world.project, "binaries"), "--out", world.root);
    await piInstall(world, `npm:pi-subagent-host@file:${foreign}`);

    for (const other of others)
      assert.ok(world.exists(join(world.agentDir, "npm/node_modules/pi-subagent-host/bin", other)));
    const { text } = await world.delegate({ task: "Answer" });
    assert.match(text, new RegExp(`no binary for ${process.platform}-${process.arch}.*PI_SUBAGENT_HOST_BIN`));
  });
});

test("a git install builds the binary, and has it again after an update", async (t) => {
  const world = await bareWorld(t);
  await piInstall(world, GIT_SOURCE, RUST);
  await assertDelegates(world);

  writeFileSync(join(checkout, "NEWS"), "updated");
  commit();
  await piInstall(world, GIT_SOURCE, RUST);
  assert.equal(world.read(join(world.agentDir, "git/localhost/owner/pi-subagent-host/NEWS")), "updated");
  await assertDelegates(world);
});

test("a git install whose build fails keeps its clone, and says how to finish", async (t) => {
  const world = await bareWorld(t);
  withoutRust(world);
  const { stdout, stderr } = await piInstall(world, GIT_SOURCE);
  assert.match(stdout + stderr, /has no binary yet/);
  const { text } = await world.delegate({ task: "Answer" });
  assert.ok(existsSync(/--manifest-path "(.*?)"/.exec(text)[1]), text);
});

test("a contributor's npm install builds nothing", async (t) => {
  const world = await bareWorld(t);
  withoutRust(world);
  cpSync(join(checkout, "scripts"), join(world.project, "scripts"), { recursive: true });
  world.write("node_modules/typescript/package.json", {});
  assert.equal((await succeed(world, NODE, ["scripts/prepare.mjs"])).stderr, "");
});

test("cargo install --git gives a working command line", async (t) => {
  const world = await bareWorld(t);
  const url = pathToFileURL(checkout).href;
  await succeed(world, "cargo", ["install", "--locked", "--root", world.home, "--git", url], { env: RUST });
  await assertRuns(world, join(world.home, "bin", PROGRAM));
});
