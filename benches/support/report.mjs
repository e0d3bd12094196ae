// Figures, targets and tables. Tables go to stdout as Markdown, and progress to stderr.

import { availableParallelism, cpus, loadavg, totalmem } from "node:os";
import { PI } from "../../tests/support/index.mjs";

export const MB = 1e6;

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/**
 * Calls `measure(subject)`, which gives an object of numbers, for each subject in each round, and returns a map from
 * subject to medians. Each round starts with the next subject, so that drift in the machine's speed favours none.
 */
export async function interleave(subjects, rounds, measure) {
  const samples = new Map(subjects.map((subject) => [subject, []]));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < subjects.length; turn++) {
      const subject = subjects[(round + turn) % subjects.length];
      const sample = await measure(subject);
      samples.get(subject).push(sample);
      const figures = Object.entries(sample).map(([name, value]) => `${name} ${figure(value)}`);
      console.error(`  ${round + 1}/${rounds} ${subject.name}: ${figures.join(", ")}`);
    }
  }
  const medians = (list) =>
    Object.fromEntries(Object.keys(list[0]).map((name) => [name, median(list.map((sample) => sample[name]))]));
  return new Map(subjects.map((subject) => [subject, medians(samples.get(subject))]));
}

/** Three significant digits, and every digit of a whole part. */
export function figure(value, unit) {
  const digits = value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return [value.toLocaleString("en", digits), unit].filter(Boolean).join(" ");
}

function verdict(isMet, text) {
  if (!isMet) process.exitCode = 1;
  return `${text}: ${isMet ? "met" : "missed"}`;
}

/** A target's cell. A miss makes the command exit with 1. */
export const atMost = (limit, value, unit) =>
  verdict(value <= limit, `${figure(value, unit)}, at most ${figure(limit)}`);
export const atLeast = (limit, value, unit) =>
  verdict(value >= limit, `${figure(value, unit)}, at least ${figure(limit)}`);

export function printTable(heading, rows) {
  const widths = heading.map((_, column) => Math.max(3, ...[heading, ...rows].map((row) => row[column].length)));
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`;
  console.log(`\n${[heading, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n")}`);
}

const loadAtStart = loadavg()[0];

export function printMachine() {
  const machine = `${availableParallelism()} cores of ${cpus()[0].model}, ${figure(totalmem() / 2 ** 30, "GiB")}`;
  const load = `${loadAtStart.toFixed(1)} before and ${loadavg()[0].toFixed(1)} after`;
  console.log(`\nPi ${PI.version} on ${machine}. Load average: ${load}.`);
}
