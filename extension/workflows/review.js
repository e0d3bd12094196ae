export const meta = {
  name: "review",
  description: "Review the uncommitted changes, and check each finding. args: [REVISION | CHILD]",
  dialect: "results",
  phases: [{ title: "Review" }, { title: "Merge" }, { title: "Check" }],
};

const ANGLES = {
  logic: "wrong results, missed cases, and callers that the change breaks",
  safety: "security, lost data, races, leaks, and errors that go unhandled",
  tests: "behaviour that no test covers, tests that cannot fail, and docs that are now wrong",
};
const FINDINGS = {
  type: "array",
  items: {
    type: "object",
    properties: {
      file: { type: "string" },
      line: { type: "integer" },
      fault: { type: "string", description: "What goes wrong, and with which input" },
    },
    required: ["file", "line", "fault"],
  },
};
const VERDICTS = {
  type: "array",
  items: {
    type: "object",
    properties: { number: { type: "integer" }, holds: { type: "boolean" }, reason: { type: "string" } },
    required: ["number", "holds", "reason"],
  },
};

const { files: changed, revision, cwd } = await changes(args);
if (changed.length === 0) return "There is no change to review.";
const subject = !revision
  ? "the changes that git_view's bare diff shows, and the new files that its status lists"
  : `the changes that git_view's ${revision.includes("..") ? "diff" : "show"} gives for the revision ${JSON.stringify(revision)}`;
const reviewer = { agent_type: "reviewer", cwd };

phase("Review");
const review = ([label, angle]) =>
  agent(`Review ${subject}. Read the code around them too. Look only for: ${angle}.`, {
    ...reviewer,
    label,
    schema: FINDINGS,
  });
const reviews = await Promise.all(Object.entries(ANGLES).map(review));

phase("Merge");
const asLine = ({ file, line, fault }) => `${file}:${line}: ${fault}`;
const withLines = (result) => ({ ...result, structured: result.structured?.map(asLine) });
const { findings, coverage } = await mergeFindings(reviews.map(withLines));

phase("Check");
// One finding for each checker, unless the calls would not last.
const perCall = Math.ceil(findings.length / Math.max(usage().limits.callsRemaining, 1));
/** By wording. Each is checked, since an agent may have taken two findings for one. */
const verdicts = new Map();
const wordingsOf = ({ text, duplicates }) => [text, ...duplicates];
async function check(first) {
  const claims = findings.slice(first, first + perCall).flatMap(wordingsOf);
  const list = claims.map((claim, at) => `${at + 1}. ${JSON.stringify(claim)}`).join("\n");
  const prompt = `A reviewer of ${subject} claims what follows. Read the code, and try to refute each claim.\n\n${list}`;
  const { structured = [] } = await agent(prompt, { ...reviewer, label: `check:${first + 1}`, schema: VERDICTS });
  for (const { number, holds } of structured) verdicts.set(claims[number - 1], holds);
}
await Promise.all(findings.flatMap((_, index) => (index % perCall === 0 ? [check(index)] : [])));

function linesOf(finding) {
  const [text, ...copies] = wordingsOf(finding).filter((wording) => verdicts.get(wording) !== false);
  if (text === undefined) return [];
  const marks = [finding.severity, verdicts.has(text) ? "" : "unchecked"].filter(Boolean).join(", ");
  return [`- ${text}${marks && ` (${marks})`}`, ...copies.map((copy) => `  - Also: ${copy}`)];
}
const standing = findings.map(linesOf).filter((lines) => lines.length > 0);
const refuted = findings.length - standing.length;
const missing = coverage.failed + coverage.partial;
const totals = `Findings: ${standing.length}. Refuted by a second agent: ${refuted}. Files changed: ${changed.length}.`;
const gap = missing > 0 ? ` ${missing} of ${reviews.length} reviewers did not finish.` : "";
return [totals + gap, ...standing.flat()].join("\n");
