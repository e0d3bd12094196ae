// What a benchmark does first: read its arguments, build a release binary, and move into a scratch folder.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { installPackages } from "../../scripts/toolchain.mjs";
import { binary, createWorld, ROOT } from "../../tests/support/index.mjs";

/** Names a binary that is already built. */
const GIVEN = process.env.PI_SUBAGENT_HOST_BIN;

export const HOST = GIVEN ?? binary("release");
export const FAKE_CHILD = join(dirname(HOST), "examples", "fake_pi");

export function refuse(message) {
  console.error(message);
  process.exit(2);
}

/** `counts` holds the default of each `--name N` option. Returns their values, and the other arguments as `words`. */
export function readArguments(usage, counts) {
  const options = Object.fromEntries(Object.keys(counts).map((name) => [name, { type: "string" }]));
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const given = Object.entries(values).map(([name, text]) => {
      if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${name} must be a positive whole number, not "${text}".`);
      return [name, Number(text)];
    });
    return { ...counts, ...Object.fromEntries(given), words: positionals };
  } catch (error) {
    refuse(`${error.message}\nUsage: ${usage}`);
  }
}

/** Gives, for each of `groups`, its members that `words` name, or all of them when none is named. */
export function choose(words, ...groups) {
  const known = groups.flatMap(Object.keys);
  const unknown = words.find((word) => !known.includes(word));
  if (unknown !== undefined) refuse(`"${unknown}" is not known. Choose among ${known.join(", ")}.`);
  return groups.map((group) => {
    const named = Object.keys(group).filter((name) => words.includes(name));
    return named.length > 0 ? named.map((name) => group[name]) : Object.values(group);
  });
}

/** The scratch folder becomes TMPDIR, so that the caches and temporary files of all programs go with it. */
export function setUp() {
  if (process.platform !== "linux") refuse("The benchmarks read /proc, so they need Linux.");
  if (!GIVEN) {
    installPackages();
    const build = ["build", "--release", "--locked", "--bins", "--example", "fake_pi"];
    execFileSync("cargo", build, { cwd: ROOT, stdio: "inherit" });
  }
  const scratch = mkdtempSync(join(tmpdir(), "pi-bench-"));
  process.env.TMPDIR = scratch;
  process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
}

/** Runs `body` in a new world that has the release binary. */
export async function inWorld(options, body) {
  const world = await createWorld(null, { bin: HOST, ...options });
  try {
    return await body(world);
  } finally {
    await world.close();
  }
}
