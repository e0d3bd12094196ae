// An answer over the budget: what the receipt keeps, and how to get the rest.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { assertDone, bytes, childFiles, numbered, sharedScene, USAGE } from "../support/index.mjs";

const TRUNCATED = "[Truncated; full text is in the child session.]";
const EXACT = /\n\[Exact answer: (.*) \((\d+) bytes, (\d+) lines\); omitted part starts at line (\d+)\.\]/;
const READ_LIMIT = 50 * 1024;

const kept = ({ body }) => body.slice(0, body.indexOf(`\n${TRUNCATED}`));

function exactOf({ body }) {
  assert.match(body, EXACT);
  const [, path, ...numbers] = EXACT.exec(body);
  const [size, lines, omittedFrom] = numbers.map(Number);
  return { path, size, lines, omittedFrom };
}

sharedScene("a 200 KB multibyte answer keeps its verdict, and its exact file is identical", async (world, pi) => {
  const answer = `${numbered(3000, "证据 👩‍👩‍👧")}\nVERDICT: 通过`;
  const result = await pi.delegate({ task: "go" }, answer);
  const { path, size, lines, omittedFrom } = exactOf(result);

  assertDone(result);
  assert.ok(bytes(kept(result)) <= 8192 && bytes(kept(result)) > 7000);
  assert.ok(kept(result).endsWith("\nVERDICT: 通过"));
  assert.equal(world.read(path), answer);
  assert.equal(dirname(path), dirname(result.session));
  assert.equal(statSync(path).mode & 0o777, 0o600);
  assert.deepEqual([size, lines], [bytes(answer), 3001]);
  const original = answer.split("\n");
  assert.equal(
    kept(result)
      .split("\n")
      .findIndex((line, index) => line !== original[index]) + 1,
    omittedFrom,
  );
});

sharedScene("resultKeep chooses the head, the tail or both, within resultLines", async (world, pi) => {
  for (const [resultKeep, hasHead, hasTail] of [
    ["head", true, false],
    ["tail", false, true],
    ["both", true, true],
  ]) {
    world.config({ resultKeep, resultLines: 20 });
    const text = kept(await pi.delegate({ task: "go" }, numbered(100)));
    assert.deepEqual([text.includes("line 1 "), text.includes("line 100 ")], [hasHead, hasTail], text);
    assert.ok(text.split("\n").length <= 20 && text.split("\n").length >= 18, text);
  }
});

sharedScene(
  "an answer that just fits is whole and has no file, and one byte more is cut",
  async (world, pi) => {
    assertDone(await pi.delegate({ task: "go" }, "x".repeat(1000)), "x".repeat(1000));
    assert.equal(childFiles(world).filter((file) => world.read(file).startsWith("xxx")).length, 0);
    assert.equal(exactOf(await pi.delegate({ task: "go" }, "x".repeat(1001))).size, 1001);
  },
  { config: { resultBytes: 1000 } },
);

sharedScene(
  "a line too long for Pi's read tool gets a wrapped copy, and is cut between grapheme clusters",
  async (world, pi) => {
    const family = "👩‍👩‍👧";
    const answer = family.repeat(10_000);
    const result = await pi.delegate({ task: "go" }, answer);
    const { path } = exactOf(result);
    const wrapped = childFiles(world).find(
      (file) => ![path, result.session].includes(file) && result.body.includes(file),
    );

    assert.doesNotMatch(kept(result).replaceAll(family, ""), /[\u200d\ufffd]|👩|👧/u);
    assert.equal(world.read(path), answer);
    const lines = world.read(wrapped).split("\n");
    assert.equal(lines.join(""), answer);
    assert.ok(lines.every((line) => bytes(line) < READ_LIMIT));
  },
);

sharedScene("a resume does not overwrite an earlier exact answer", async (world, pi) => {
  const answers = [numbered(500, "first"), numbered(500, "second")];
  const first = await pi.delegate({ task: "go" }, answers[0]);
  const second = await pi.delegate({ task: "again", resume: first.session }, answers[1]);
  assert.deepEqual(
    [first, second].map((result) => world.read(exactOf(result).path)),
    answers,
  );
});

sharedScene(
  "answerFiles: false drops the file and its line",
  async (world, pi) => {
    const { body } = await pi.delegate({ task: "go" }, numbered(500));
    assert.ok(body.endsWith(`\n${TRUNCATED}`));
    assert.equal(childFiles(world).filter((file) => world.read(file).startsWith("line 1 ")).length, 0);
  },
  { config: { answerFiles: false } },
);

sharedScene(
  "an answer far over eventBytes keeps its status, usage, ending and exact file",
  async (world, pi) => {
    const answer = `${numbered(10_000)}\nthe end`;
    const result = await pi.delegate({ task: "go" }, answer);
    assertDone(result);
    assert.equal(result.usage.input, USAGE.input);
    assert.ok(kept(result).endsWith("the end"));
    assert.equal(world.read(exactOf(result).path), answer);
  },
  { config: { eventBytes: 16_384 } },
);
