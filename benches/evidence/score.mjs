// Compares a text with the planted facts. No model judges anything.

/**
 * A text states a fact where a serial number stands beside its place on one line, with no other place or number between.
 * Any other number of four digits is invented: it was never planted, or is no longer with its place.
 */
export function score(text, documents) {
  const facts = documents.flatMap((document) => document.facts);
  const placeOf = new Map(facts.map(({ place, serial }) => [serial, place.toLowerCase()]));
  const placeOrNumber = new RegExp(`\\b(?:${[...placeOf.values()].join("|")}|\\d{4})\\b`, "g");
  const stated = [];
  const invented = new Set();
  for (const line of text.toLowerCase().split("\n")) {
    const terms = line.match(placeOrNumber) ?? [];
    for (const [at, term] of terms.entries()) {
      if (!/^\d/.test(term)) continue;
      if (placeOf.has(term) && [terms[at - 1], terms[at + 1]].includes(placeOf.get(term))) stated.push(term);
      else invented.add(term);
    }
  }
  const found = new Set(stated);
  return {
    facts: found.size,
    documents: documents.filter((document) => document.facts.some(({ serial }) => found.has(serial))).length,
    omissions: facts.length - found.size,
    duplicates: stated.length - found.size,
    invented: invented.size,
  };
}
