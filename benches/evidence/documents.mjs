// Seeded documents with known facts in them. A fact is a place and the serial number of its pump.

import { createHash } from "node:crypto";

/** Dealt out in turn, so that a quarter of the documents hold most of the facts, as in a real search. */
const FACTS_IN_A_DOCUMENT = [1, 2, 3, 10];

const words = (text) => text.split(" ");
const STEMS = words("Ash Black Bright Clay Cold Deer Elm Fair Fox Green Hart Oak Red Stone West Wolf");
const ENDINGS = words("bridge brook bury dale field ford gate ham haven hill mouth port ton view wick wood");
const PLACES = STEMS.flatMap((stem) => ENDINGS.map((ending) => stem + ending));
const SERIALS = Array.from({ length: 7000 }, (_, index) => String(3000 + index)); // None looks like a recent year.

const OCCASIONS = ["During the spring inspection", "After the storm last winter", "Before the yearly shutdown"];
const WITNESSES = ["the maintenance crew confirmed", "a visiting engineer recorded", "the night supervisor noted"];
const FILLERS = [
  "The canteen was closed.",
  "It rained all morning.",
  "The gate needs new paint.",
  "Two visitors came late.",
  "The van was washed.",
  "Nobody found the ladder.",
  "The meeting was short.",
];

function seeded(seed) {
  let draws = 0;
  const draw = () => createHash("sha256").update(`${seed} ${draws++}`).digest().readUInt32BE();
  return {
    pick: (list) => list[draw() % list.length],
    shuffle: (list) =>
      list
        .map((item) => ({ item, rank: draw() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}

/** Gives `count` of `{ text, facts }`, at most 64. No place or serial number is in two facts. */
export function plantFacts(count, seed) {
  const { pick, shuffle } = seeded(seed);
  const [places, serials] = [shuffle(PLACES), shuffle(SERIALS)];
  const sentence = ({ place, serial }) =>
    `${pick(OCCASIONS)} ${pick(WITNESSES)} that the pump at ${place} has serial number ${serial}.`;
  const sizes = Array.from({ length: count }, (_, index) => FACTS_IN_A_DOCUMENT[index % FACTS_IN_A_DOCUMENT.length]);
  return shuffle(sizes).map((size) => {
    const facts = Array.from({ length: size }, () => ({ place: places.pop(), serial: serials.pop() }));
    const lines = [...facts.map(sentence), ...shuffle(FILLERS).slice(0, 2 + Math.floor(size / 2))];
    return { text: shuffle(lines).join("\n"), facts };
  });
}
