// Runs the checks and tests. A failing step does not stop the others, so that one run shows all that is wrong.
//
//   node scripts/check.mjs              the full check, for every change
//   node scripts/check.mjs quick        without clippy, and with one file of the real-Pi tests
//   node scripts/check.mjs release      the full check, and the oldest Pi, the installs and the other platforms
//   node scripts/check.mjs STEP...

import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { stripVTControlCharacters } from "node:util";
import { NODE, ROOT } from "../tests/support/paths.mjs";
import { buildDebug, installPackages } from "./toolchain.mjs";

/** One more than there are cores, since tests also wait. The cap bounds memory: a test may run a dozen Pis. */
const TESTS_AT_ONCE = Math.min(availableParallelism() + 1, 8);

const nodeTests = (files) => ({
  command: [NODE, "--test", "--test-reporter=spec", `--test-concurrency=${TESTS_AT_ONCE}`, files],
  passed: /^ℹ pass (\d+)/gm,
  failed: /^ℹ (?:fail|cancelled) (\d+)/gm,
});

const CARGO_COUNTS = { passed: /^test result: .*?(\d+) passed/gm, failed: /^test result: .*?(\d+) failed/gm };

/** `passed` and `failed` find a test runner's counts in its output. */
const STEPS = {
  rustfmt: { command: ["cargo", "fmt", "--check"] },
  clippy: { command: ["cargo", "clippy", "--locked", "--all-targets", "--", "--deny", "warnings"] },
  biome: { command: [NODE, "node_modules/@biomejs/biome/bin/biome", "check", "--error-on-warnings"] },
  tsc: { command: [NODE, "node_modules/typescript/bin/tsc", "--noEmit"] },
  rust: {
    command: ["cargo", "test", "--locked", "--no-fail-fast"],
    // Many of these wait out a grace period.
    env: { RUST_TEST_THREADS: String(TESTS_AT_ONCE + 2) },
    ...CARGO_COUNTS,
  },
  structure: nodeTests("tests/structure/*.mjs"),
  pi: nodeTests("tests/pi/*.test.mjs"),
  smoke: nodeTests("tests/pi/footprint.test.mjs"),
  "every-pi": { ...nodeTests("tests/pi/*.test.mjs"), env: { TEST_EVERY_PI: "1" } },
  installs: nodeTests("tests/release/install.test.mjs"),
  platforms: {
    command: ["bash", "scripts/platforms.sh"],
    passed: /^(?:test result: .*?|ℹ pass )(\d+)(?: passed|$)/gm,
    failed: /^(?:test result: .*?|ℹ (?:fail|cancelled) )(\d+)(?: failed|$)/gm,
  },
};

const WITHOUT_PI = ["rustfmt", "clippy", "biome", "tsc", "structure", "rust"];
const CHECKS = {
  quick: ["rustfmt", "biome", "tsc", "structure", "rust", "smoke"],
  full: [...WITHOUT_PI, "pi"],
  release: [...WITHOUT_PI, "every-pi", "installs", "platforms"],
};

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const counts = (passed, failed) => `${passed} passed, ${failed} failed`;

async function run(name) {
  const step = STEPS[name];
  const [program, ...args] = step.command;
  console.log(`\n== ${name}`);
  const started = performance.now();
  const env = { ...process.env, ...step.env };
  const child = spawn(program, args, { cwd: ROOT, env, stdio: ["ignore", "pipe", "inherit"] });
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    output += text;
    process.stdout.write(text);
  });
  const [code] = await once(child, "close");
  const count = (pattern) =>
    pattern ? sum([...stripVTControlCharacters(output).matchAll(pattern)].map((match) => Number(match[1]))) : 0;
  const [passed, failed] = [count(step.passed), count(step.failed)];
  // A runner that found no test exits 0.
  const ok = code === 0 && (!step.passed || passed > 0);
  const seconds = `${Math.round((performance.now() - started) / 1000)} s`;
  const line = [name.padEnd(9), (ok ? "ok" : "FAILED").padEnd(6), seconds.padStart(6)];
  if (step.passed) line.push(` ${counts(passed, failed)}`);
  return { ok, passed, failed, line: line.join(" ") };
}

const asked = process.argv.slice(2).flatMap((name) => (Object.hasOwn(CHECKS, name) ? CHECKS[name] : name));
const names = asked.length > 0 ? asked : CHECKS.full;
const unknown = names.find((name) => !Object.hasOwn(STEPS, name));
if (unknown !== undefined) {
  console.error(`There is no step "${unknown}". Choose from ${Object.keys({ ...CHECKS, ...STEPS }).join(", ")}.`);
  process.exit(2);
}

installPackages();
buildDebug();
const results = [];
for (const name of names) results.push(await run(name));

console.log(`\n${results.map((result) => result.line).join("\n")}\n`);
console.log(counts(sum(results.map((result) => result.passed)), sum(results.map((result) => result.failed))));
process.exitCode = results.every((result) => result.ok) ? 0 : 1;
