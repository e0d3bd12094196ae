// The code map of docs/architecture.md holds: modules use only those below them, and no imports form a circle.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import test from "node:test";
import { ROOT } from "../support/paths.mjs";

const read = (...path) => readFileSync(join(ROOT, ...path), "utf8");
const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((file) => file.endsWith(ending))
    .map((file) => file.split(sep).join("/"));

/** Top first, as the table in the docs has them. */
const LAYERS = /\| In `src\/` .*\n.*\n((?:\|.*\n)+)/
  .exec(read("docs", "architecture.md"))[1]
  .trim()
  .split("\n")
  .map((row) => [...row.split("|")[1].matchAll(/`(\w+)/g)].map(([, name]) => name));

/** By module path, such as "workflow::folder": its code, without comments and tests. */
const MODULES = new Map(
  filesIn("src", ".rs")
    .filter((file) => !/(^|\/)(lib|main|tests|testing)(\.rs|\/)/.test(file))
    .map((file) => [
      file.replace(/(\/mod)?\.rs$/, "").replaceAll("/", "::"),
      read("src", file)
        .replace(/#\[cfg\((all\()?test.*\nmod \w+ \{[\s\S]*/, "")
        .replace(/^\s*\/\/.*/gm, ""),
    ]),
);

/** "a::{b, c::{d, e}}" gives "a::b", "a::c::d" and "a::c::e". */
function expand(tree) {
  const group = /([\w:]*)\{([^{}]*)\}/;
  let flat = tree.replace(/ as \w+|\s/g, "");
  while (group.test(flat))
    flat = flat.replace(group, (_, start, items) => items.split(",").map((item) => start + item));
  return flat.split(",").filter((path) => path && !path.endsWith("::"));
}

function absolute(module, path) {
  const [base, steps] = [module.split("::"), path.split("::")];
  if (steps[0] === "crate") return steps.slice(1);
  while (steps[0] === "super") base.pop() && steps.shift();
  return [...base, ...steps.filter((step) => step !== "self")];
}

const reExports = (module) => [...MODULES.get(module).matchAll(/^pub(?:\(\w+\))? use ([^;]+);/gm)];

/** The module that defines what `path` names, through any re-exports. */
function definer(module, path) {
  const steps = absolute(module, path);
  const length = steps.findLastIndex((_, index) => MODULES.has(steps.slice(0, index + 1).join("::"))) + 1;
  const [found, name] = [steps.slice(0, length).join("::"), steps[length]];
  if (!found) return undefined;
  const source = reExports(found)
    .flatMap(([, tree]) => expand(tree))
    .find((exported) => exported.endsWith(`::${name}`));
  return source ? definer(found, source) : found;
}

function usedBy(module) {
  const code = MODULES.get(module);
  const imported = [...code.matchAll(/^\s*use ([^;]+);/gm)].flatMap(([, tree]) => expand(tree));
  const inline = code.replace(/^\s*(pub\S* )?use [^;]+;/gm, "").match(/\b(crate|super)(::\w+)+/g) ?? [];
  return [...imported, ...inline].map((path) => definer(module, path)).filter((used) => used && used !== module);
}

/** Each circle as "a > b > a". */
function circles(edges) {
  const [found, done] = [[], new Set()];
  const visit = (node, trail) => {
    if (trail.includes(node)) return found.push([...trail.slice(trail.indexOf(node)), node].join(" > "));
    if (done.has(node)) return;
    for (const next of new Set(edges.get(node))) visit(next, [...trail, node]);
    done.add(node);
  };
  for (const node of edges.keys()) visit(node, []);
  return found;
}

const USES = new Map([...MODULES.keys()].map((module) => [module, usedBy(module)]));

test("the checks can fail", () => {
  assert.deepEqual(circles(new Map(Object.entries({ a: ["b"], b: ["c", "a"] }))), ["a > b > a"]);
  assert.ok(USES.get("child::run").includes("runs::registry"));
});

test("each Rust module uses only its own layer and those below", () => {
  const layerOf = (module) => LAYERS.findIndex((layer) => layer.includes(module.split("::")[0]));
  const unplaced = [...MODULES.keys()].filter((module) => layerOf(module) < 0);
  const upward = [...USES].flatMap(([module, used]) =>
    used.filter((other) => layerOf(other) < layerOf(module)).map((other) => `${module} uses ${other}`),
  );
  assert.deepEqual([...unplaced, ...upward], []);
});

test("no Rust files import each other in a circle", () => {
  // A file may use what the module that holds it defines: the two are one unit, split for length.
  const others = ([module, used]) => [module, used.filter((other) => !module.startsWith(`${other}::`))];
  assert.deepEqual(circles(new Map([...USES].map(others))), []);
});

test("a public type's name has one meaning", () => {
  // Each command has its `Args`, each platform its own `Tree`, and the inspector its views for the wire.
  const isTwin = (module) => /^(cli::|tree::windows|serve::inspector::conversation)/.test(module);
  const names = [...MODULES]
    .filter(([module]) => !isTwin(module) && !module.startsWith("pi::fake"))
    .flatMap(([, code]) => [...code.matchAll(/^pub\S* (?:struct|enum|trait|type) (\w+)/gm)].map(([, name]) => name));
  assert.ok(names.includes("RunRecord"));
  assert.deepEqual(
    names.filter((name, at) => names.indexOf(name) !== at),
    [],
  );
});

test("no files of the extension import each other in a circle", () => {
  const imports = (file) =>
    [...read("extension", file).matchAll(/(?:from |import\()"(\.[^"]+)"/g)].map(([, path]) =>
      relative("", join(dirname(file), path))
        .split(sep)
        .join("/"),
    );
  assert.deepEqual(circles(new Map(filesIn("extension", ".ts").map((file) => [file, imports(file)]))), []);
});
