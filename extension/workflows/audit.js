export const meta = {
  name: "audit",
  description: "Read every source file of a folder, and list what is found. args: FOLDER [QUESTION]",
  dialect: "results",
  phases: [{ title: "Read" }, { title: "Merge" }],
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
const NOT_SOURCE =
  /\.(png|jpe?g|gif|webp|ico|pdf|woff2?|ttf|otf|zip|gz|xz|tar|jar|wasm|exe|dll|so|bin|mp[34]|lock|map|min\.js)$|-lock\.(json|yaml)$/i;
const LARGEST_SOURCE = 1024 * 1024;
/** A file costs its reader a call besides its text. */
const FILE_BYTES = 4096;
const BATCH_BYTES = 48 * 1024;
/** Of the run's calls, for merging. */
const RESERVE = 0.15;
const UNREAD_NAMED = 50;
const WORDS_IN_A_FOLDER = 8;

/** A folder's name may have spaces, and a shell takes its quotes away. So the longest start that is a folder counts. */
async function splitTyped(text) {
  const quoted = /^(["'])(.*?)\1\s*(.*)$/s.exec(text);
  if (quoted) return { folder: quoted[2], question: quoted[3] };
  const ends = [...text.matchAll(/\S+/g)].slice(0, WORDS_IN_A_FOLDER).map((word) => word.index + word[0].length);
  const splits = ends.map((end) => ({ folder: text.slice(0, end), question: text.slice(end).trim() }));
  for (const split of splits.slice(1).reverse()) if (await files(split.folder).catch(() => false)) return split;
  return splits[0] ?? {};
}
const asked = typeof args === "object" ? args : await splitTyped(String(args ?? "").trim());
const { folder } = asked;
const question = asked.question || "Find bugs: wrong results, lost data, and security holes.";
if (!folder) throw new Error("Name a folder: audit FOLDER [QUESTION]");

const all = await files(folder);
const sources = all.filter(({ path, size }) => size > 0 && size <= LARGEST_SOURCE && !NOT_SOURCE.test(path));
if (sources.length === 0) throw new Error(`${folder} has no source file that git does not ignore.`);

// Neighbours stay together. Every batch but the last reaches the target, so the calls are enough.
const calls = Math.max(Math.floor(usage().limits.callsRemaining * (1 - RESERVE)) - 1, 1);
const total = sources.reduce((sum, { size }) => sum + size + FILE_BYTES, 0);
const target = Math.max(total / calls, BATCH_BYTES);
const batches = [];
let filled = Infinity;
for (const { path, size } of sources) {
  if (filled >= target) {
    batches.push([]);
    filled = 0;
  }
  batches.at(-1).push(path);
  filled += size + FILE_BYTES;
}

phase("Read");
const scan = (paths) =>
  agent(
    `${question}\n\nRead each of these files whole, with \`read\`:\n${paths.map((path) => JSON.stringify(path)).join("\n")}`,
    {
      label: paths[0],
      agent_type: "reviewer",
      schema: FINDINGS,
    },
  );
const scans = await Promise.all(batches.map(scan));

phase("Merge");
const asLine = ({ file, line, fault }) => `${file}:${line}: ${fault}`;
const withLines = (result) => ({ ...result, structured: result.structured?.map(asLine) });
const { findings } = await mergeFindings(scans.map(withLines));

// By what each reader was seen to open, and not by its word.
const opened = new Set((await Promise.all(scans.map(filesRead))).flat());
const unread = sources.map(({ path }) => path).filter((path) => !opened.has(path));
const totals = `Findings: ${findings.length}. Source files: ${sources.length}. Empty, binary or over 1 MiB: ${all.length - sources.length}.`;
const gaps = unread.length > 0 ? [`Not read (${unread.length}): ${unread.slice(0, UNREAD_NAMED).join(", ")}`] : [];
// Copies are shown too, since an agent may have taken two findings for one.
const lines = ({ text, severity, duplicates }) => [
  `- ${text}${severity ? ` (${severity})` : ""}`,
  ...duplicates.map((copy) => `  - Also: ${copy}`),
];
return [totals, ...gaps, ...findings.flatMap(lines)].join("\n");
