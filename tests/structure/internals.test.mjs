// Pi's private parts are reached only from extension/pi-internals/, and what the binary carries is complete.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join, posix, sep } from "node:path";
import test from "node:test";
import { OLD_PI, PI, ROOT } from "../support/paths.mjs";

const SOURCES = readdirSync(join(ROOT, "extension"), { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => [file.replaceAll(sep, "/"), readFileSync(join(ROOT, "extension", file), "utf8")]);

const carriedIn = (file) => JSON.parse(/CARRIED.* = (\[.*\]);/.exec(readFileSync(join(ROOT, file), "utf8"))[1]);

test("only pi-internals/ patches a class or casts its way past a type", () => {
  const reaching = SOURCES.filter(([, code]) => /as unknown as|\bprototype\b/.test(code)).map(([file]) => file);
  assert.ok(reaching.includes("pi-internals/session.ts"));
  // The worker patches Node, and looks for the patches of others.
  assert.deepEqual(
    reaching.filter((file) => !/^(pi-internals\/|worker\/(scope|findings)\/)/.test(file)),
    [],
  );
});

test("a file that the binary carries loads only others that it carries", () => {
  const folders = carriedIn("build.rs");
  const isCarried = (file) => folders.includes(file.split("/")[0]);
  const loaded = SOURCES.filter(([file]) => isCarried(file)).flatMap(([file, code]) =>
    [...code.replace(/^import type [^;]*;/gm, "").matchAll(/(?:from |import\()"(\.[^"]+)"/g)].map(([, path]) =>
      posix.join(posix.dirname(file), path),
    ),
  );
  assert.ok(loaded.includes("pi-internals/all.ts"));
  assert.deepEqual(
    loaded.filter((file) => !isCarried(file)),
    [],
  );
});

test("each Pi refuses a prompt during compaction in the words by which the host knows that", () => {
  const [, words] = /const COMPACTING: &str = "(.*)";/.exec(
    readFileSync(join(ROOT, "src/child/conversation/commands.rs"), "utf8"),
  );
  for (const { cli } of [PI, OLD_PI]) {
    assert.match(
      readFileSync(join(cli, "../../core/agent-session.js"), "utf8"),
      RegExp(`throw new Error\\(".*${words}`),
    );
  }
});

test("the files that are spared Babel are those that the binary carries", () => {
  assert.deepEqual(carriedIn("extension/pi-internals/own-files.ts"), carriedIn("build.rs"));
});
