import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { ROOT } from "../support/paths.mjs";

test("the package, its lock and the crate have one version", () => {
  const read = (file) => readFileSync(join(ROOT, file), "utf8");
  const crate = /^version = "(.*)"/m.exec(read("Cargo.toml"))[1];
  for (const file of ["package.json", "package-lock.json"]) assert.equal(JSON.parse(read(file)).version, crate, file);
});
