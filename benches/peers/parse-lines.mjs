// What the collector is compared with: the way in which Pi's example extension reads a child's events.
// It takes the arguments of `pi-subagent-host collect`, and prints the same figures.
//
//   node parse-lines.mjs FILE --rounds N

import { readFileSync } from "node:fs";

const CHUNK_BYTES = 64 * 1024;

function lastAnswer(stream) {
  const decoder = new TextDecoder();
  let pending = "";
  let answer;
  for (let at = 0; at < stream.length; at += CHUNK_BYTES) {
    // Unlike the example, this does not search a long line again for each of its chunks.
    const lines = decoder.decode(stream.subarray(at, at + CHUNK_BYTES), { stream: true }).split("\n");
    lines[0] = pending + lines[0];
    pending = lines.pop();
    for (const line of lines) {
      const { type, message } = JSON.parse(line);
      if (type === "message_end" && message.role === "assistant") answer = message;
    }
  }
  return answer.content.map((block) => block.text ?? "").join("");
}

const [file, , rounds] = process.argv.slice(2);
const stream = readFileSync(file);
const answerBytes = Buffer.byteLength(lastAnswer(stream)); // This round also warms the compiler.
const start = performance.now();
for (let round = 0; round < Number(rounds); round++) lastAnswer(stream);
const seconds = (performance.now() - start) / 1000;
console.log(JSON.stringify({ bytes: stream.length * rounds, seconds, answerBytes }));
