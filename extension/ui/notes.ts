// Parts a result's own text from the notes that follow it, and words those for a person.

import { NOTE_STARTS } from "../wire.ts";

export interface Parts {
  text: string;
  /** What was observed. A card shows these however long the text is. */
  evidence: string[];
  notes: string[];
}

const EVIDENCE = /^(Did|Gate|Stalled|Worktree|Gaps): /;
/** What the model is told, and what a person can type for it. */
const REWORDINGS: [RegExp, string][] = [
  [/^(Truncated; full text|Wrapped copy|Cost: \$|The user started this child: ).*/, ""],
  [/ ?Do not start it again unless they ask\./, ""],
  [/^The user /, "You "],
  [/^Stopped by the user/, "Stopped by you"],
  [/^Exact answer: (.*); omitted part.*/, "The whole answer is in $1."],
  [/^Worktree: branch .*?; (changed: .*; take it)/, "Worktree: $1"],
  [/take it with subagent_control apply \(or diff, discard\), id (.*)/, "take it with /subagents apply $1"],
  [/subagent_control discard with id (\S+)/, "/subagents discard $1"],
  [
    /subagent_control can diff, apply or discard each, as (\S+)\/<label or number>/,
    "Take one with /subagents apply $1/LABEL",
  ],
  [/give this session to `resume`/, "open it in /subagents and type"],
  [/(?:pass|with) resume_from_run_id:? "(\w+)"(?:, or run `[^`]*`)?/, "type /workflows resume $1"],
];

const reworded = (note: string): string =>
  REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), note);

function isNote(line: string): boolean {
  const start = line.slice(1, 40).toLowerCase();
  return line.startsWith("[") && line.endsWith("]") && NOTE_STARTS.some((ours) => start.startsWith(ours));
}

/** No answer can hold a line like a note, so the first one ends the answer. */
export function parts(body: string): Parts {
  const lines = body.split("\n");
  const first = lines.findIndex(isNote);
  const notes = (first < 0 ? [] : lines.splice(first)).map((line) => reworded(isNote(line) ? line.slice(1, -1) : line));
  if (lines[0]?.startsWith("Error: ")) lines[0] = reworded(lines[0]);
  return {
    text: lines.join("\n").trimEnd(),
    evidence: notes.filter((note) => EVIDENCE.test(note)),
    notes: notes.filter((note) => note && !EVIDENCE.test(note)),
  };
}
