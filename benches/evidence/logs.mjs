// Seeded logs of routine lines, with a few findings among them. A finding is the number of a pump that failed.

import { createHash } from "node:crypto";

/** Dealt out in turn, so that a quarter of the logs hold half of the text, as in a real search. */
const LINES_IN_A_LOG = [2, 3, 4, 8];
/** None is a size that a handoff's frame states at the default budget, or a recent year. */
const NUMBERS = Array.from({ length: 7000 }, (_, index) => String(3000 + index));

// Long words fill a budget of bytes with few tokens, which keeps the task within reach of a very small model.
const SUBJECTS = ["Ventilation", "Refrigeration", "Transportation", "Communication"];
const MATTERS = ["documentation", "requirements", "measurements"];
const VERDICTS = ["remained satisfactory throughout", "remained consistently acceptable"];
const ROUTINE = SUBJECTS.flatMap((subject) =>
  MATTERS.flatMap((matter) => VERDICTS.map((verdict) => `${subject} ${matter} ${verdict}.`)),
);

function shuffler(seed) {
  let draws = 0;
  const draw = () => createHash("sha256").update(`${seed} ${draws++}`).digest().readUInt32BE();
  return (list) =>
    list
      .map((item) => ({ item, rank: draw() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
}

/** Every line of every log is as likely as any other to be a finding. */
export function plantFindings({ logs, findings, copies }, seed) {
  const shuffle = shuffler(seed);
  const sizes = shuffle(Array.from({ length: logs }, (_, index) => LINES_IN_A_LOG[index % LINES_IN_A_LOG.length]));
  const texts = sizes.map((size) => shuffle(ROUTINE).slice(0, size));
  const places = shuffle(texts.flatMap((lines) => lines.map((_, at) => ({ lines, at }))));
  const planted = shuffle(NUMBERS).slice(0, findings);
  for (const [index, number] of planted.entries()) places[index].lines[places[index].at] = `Pump ${number} failed.`;
  for (const [index, number] of planted.slice(0, copies).entries()) {
    const { lines, at } = places[findings + index];
    lines[at] = `A breakdown stopped pump ${number}.`;
  }
  return { texts: texts.map((lines) => lines.join("\n")), planted };
}

/** For a merged list. A finding's wordings within one entry are no duplicates, and two findings there are a mistake. */
export function scoreEntries(entries, planted) {
  const counts = entries.map((entry) => score(entry, planted).found);
  const { found } = score(entries.join("\n"), planted);
  const duplicates = counts.reduce((sum, count) => sum + count, 0) - found;
  return { duplicates, joined: counts.reduce((sum, count) => sum + Math.max(count - 1, 0), 0) };
}

/** Compares a text with the planted findings. No model judges anything. */
export function score(text, planted) {
  const numbers = text.match(/\b\d{4}\b/g) ?? [];
  const stated = numbers.filter((number) => planted.includes(number));
  const found = new Set(stated).size;
  const invented = new Set(numbers.filter((number) => !planted.includes(number))).size;
  return { found, omissions: planted.length - found, duplicates: stated.length - found, invented };
}
