// The table of contenders. Any of them may have been left out of a run.

import { atMost, figure, printTable } from "../support/report.mjs";
import { OURS } from "./contenders.mjs";

/**
 * A row of each contender's `key` in `medians`. A `target` is `{ judge, against? }`: `judge` gets our figure, as a
 * multiple of that of `against` if there is one. It is not asked when either was left out.
 */
export function row(title, medians, key, unit, { judge, against } = {}) {
  const valueFor = (subject) => medians.get(subject)?.[key];
  const ours = valueFor(OURS) / (against ? valueFor(against) : 1);
  return {
    title,
    cell: (subject) => (medians.has(subject) ? figure(valueFor(subject), unit) : ""),
    target: judge && !Number.isNaN(ours) ? judge(ours) : "",
  };
}

export const limited = (title, medians, key, unit, limit) =>
  row(title, medians, key, unit, { judge: (ours) => atMost(limit, ours, unit) });

/** A row for this package in another setting. The `variant`'s figure stands in our column, and the others are empty. */
export function variantRow(title, variant, ...rest) {
  const { cell, target } = row(title, ...rest);
  return { title, target, cell: (contender) => (contender === OURS ? cell(variant) : "") };
}

export const printRows = (contenders, rows) =>
  printTable(
    ["", ...contenders.map(({ name }) => name), "Target"],
    rows.map(({ title, cell, target }) => [title, ...contenders.map(cell), target]),
  );
