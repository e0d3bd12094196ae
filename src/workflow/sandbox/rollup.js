// `rollup()`: reports on groups of results, then on those reports, until one is left.

const GROUP_SIZE = { default: 8, min: 2, max: 64 };
/** How well a result reached a report, from best to worst. */
const COVERAGE = ["included", "partial", "omitted", "failed"];

function coverageOf(leaves) {
  const counts = COVERAGE.map((status) => [status, leaves.filter((leaf) => leaf === status).length]);
  return { leaves: leaves.length, ...Object.fromEntries(counts) };
}

/** A node is a result with the status of each original result under it. */
async function reportOn(nodes, agent, prompt, options) {
  const below = coverageOf(nodes.flatMap((node) => (node.isReport ? node.leaves : [])));
  const gap = `${below.failed} failed and ${below.omitted} were omitted on the way. Say so in your report.`;
  const notice = `\n\nThe inputs are reports on ${below.leaves} results, of which ${gap}`;
  const inputs = nodes.map((node) => node.result);
  const result = await agent(below.failed + below.omitted > 0 ? prompt + notice : prompt, { ...options, inputs });
  const leaves = nodes.flatMap((node, index) => {
    const shown = result.ok ? result.handoff.refs[index].status : "omitted";
    const atBest = COVERAGE.indexOf(shown === "failed" ? "omitted" : shown);
    return node.leaves.map((leaf) => COVERAGE[Math.max(COVERAGE.indexOf(leaf), atBest)]);
  });
  return { result, leaves, isReport: true };
}

export async function rollup(agent, results, prompt, settings) {
  const { groupSize = GROUP_SIZE.default, label = "rollup", ...options } = settings ?? {};
  if (!Array.isArray(results) || "inputs" in options) {
    throw new TypeError("rollup() takes its inputs as an array in its first argument");
  }
  if (typeof prompt !== "string" || !prompt.trim()) {
    throw new TypeError("rollup() takes the prompt of its reports as a string in its second argument");
  }
  if (!Number.isInteger(groupSize) || groupSize < GROUP_SIZE.min || groupSize > GROUP_SIZE.max) {
    throw new RangeError(`The groupSize of rollup() must be from ${GROUP_SIZE.min} to ${GROUP_SIZE.max}`);
  }
  if (results.length === 0) {
    return { ok: false, output: "", error: "rollup() was given no results.", label, coverage: coverageOf([]) };
  }
  const isUsable = (result) => typeof result === "string" || result?.ok;
  let nodes = Array.from(results, (result) => ({ result, leaves: [isUsable(result) ? "included" : "failed"] }));
  for (let layer = 1; nodes.length > groupSize; layer++) {
    const reports = Array.from({ length: Math.ceil(nodes.length / groupSize) }, (_, group) => {
      const members = nodes.slice(group * groupSize, (group + 1) * groupSize);
      return reportOn(members, agent, prompt, { ...options, label: `${label}:${layer}.${group + 1}` });
    });
    nodes = await Promise.all(reports);
  }
  const { result, leaves } = await reportOn(nodes, agent, prompt, { ...options, label });
  return Object.assign(result, { coverage: coverageOf(leaves) });
}
