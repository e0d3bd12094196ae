// The shipped workflows are bodies of functions, which Biome cannot parse as files. So each is checked with its
// top-level `return`s turned into assignments of the same length.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../support/paths.mjs";

const FOLDER = join(ROOT, "extension/workflows");

test("the shipped workflows pass the formatter and the linter", (t) => {
  const copies = mkdtempSync(join(ROOT, "tests/structure/copies-"));
  t.after(() => rmSync(copies, { recursive: true }));
  for (const name of readdirSync(FOLDER)) {
    const text = readFileSync(join(FOLDER, name), "utf8");
    writeFileSync(join(copies, name), text.replace(/^(if .*\) )?return /gm, "$1give = "));
  }
  const biome = join(ROOT, "node_modules/@biomejs/biome/bin/biome");
  const run = spawnSync(process.execPath, [biome, "check", "--error-on-warnings", copies], {
    cwd: ROOT,
    encoding: "utf8",
  });
  assert.equal(run.status, 0, run.stdout + run.stderr);
  assert.match(run.stdout + run.stderr, /Checked 3 files/);
});
