// `rollup()`: reports on groups of results, then on those reports, until one is left.
//
// Without `groupSize`, the host decides each layer's groups (`rollup/mod.rs`). What is here makes the calls, and
// follows each original result, a leaf, on its way up.

const GROUP_SIZE = { min: 2, max: 64 };
/** How well a result reached a report, from best to worst. */
const COVERAGE = ["included", "partial", "omitted", "failed"];

/** For each rollup in progress, the calls that it needs to finish. Another rollup must leave it those. */
const reserved = new Map();
/** Layers are planned one at a time, so that no two plans count on the same calls. */
let lastPlanning = Promise.resolve();

/** `leaves` maps each leaf's index to its status. */
function coverageOf(leaves) {
  const coverage = { leaves: leaves.size, ...Object.fromEntries(COVERAGE.map((status) => [status, 0])) };
  for (const status of leaves.values()) coverage[status]++;
  return coverage;
}

/** The leaves under `nodes`, each of which was shown as `shownAs(index)` says. */
function leavesUnder(nodes, shownAs) {
  const leaves = new Map();
  for (const [index, node] of nodes.entries()) {
    const shown = shownAs(index);
    const atBest = COVERAGE.indexOf(shown === "failed" ? "omitted" : shown);
    for (const [leaf, below] of node.leaves) {
      const status = COVERAGE[Math.max(COVERAGE.indexOf(below), atBest)];
      // The parts of a split leaf meet again here. If they fared differently, some of it arrived.
      leaves.set(leaf, (leaves.get(leaf) ?? status) === status ? status : "partial");
    }
  }
  return leaves;
}

/** Tells a report agent of the gaps that its handoff does not show. */
function gapNotice(nodes, leftOut) {
  const reports = nodes.filter((node) => node.isReport);
  const { leaves, failed, omitted } = coverageOf(leavesUnder(reports, () => "included"));
  const gaps = [];
  if (failed + omitted > 0) {
    gaps.push(
      `The inputs are reports on ${leaves} results, of which ${failed} failed and ${omitted} were omitted on the way.`,
    );
  }
  if (leftOut.length > 0) gaps.push(`There was no room for ${leftOut.length} more inputs.`);
  return gaps.length > 0 ? `\n\n${gaps.join(" ")} Say so in your report.` : "";
}

/** Lines of a handoff's frame, which a model that only repeats its prompt gives back. */
const FRAME = /^\[(?:handoff|input|end) [\da-f]{6,}[:\] ]/m;

/** Why a report cannot stand for its inputs, if it cannot. */
function flawOf({ ok, partial, output, structured }) {
  if (!ok) return output && !partial ? "was cut off" : undefined;
  if (structured !== undefined) return undefined;
  if (!output.trim()) return "was empty";
  return FRAME.test(output) ? "only repeated its prompt" : undefined;
}

/** A second try takes no call that a later layer needs. */
async function callReporter(job, prompt, options) {
  const first = await job.host.agent(prompt, options);
  const promised = [...reserved.values()].reduce((sum, calls) => sum + calls, 0);
  const mayRetry = flawOf(first) && job.host.callsRemaining() > promised;
  const result = mayRetry ? await job.host.agent(prompt, { ...options, label: `${options.label}:again` }) : first;
  const flaw = flawOf(result);
  if (!flaw) return result;
  const note = `The report ${options.label} ${flaw}, so its inputs do not count as included.`;
  job.notes.add(note);
  job.host.log(note);
  return Object.assign(
    result,
    result.ok && result.output.trim() ? { partial: true } : { ok: false, error: result.error ?? note },
  );
}

/** A node is a result with its leaves. `leftOut` are nodes for which no group had a place. */
async function reportOn(job, label, nodes, leftOut) {
  const inputs = nodes.map((node) => node.result);
  const result = await callReporter(job, job.prompt + gapNotice(nodes, leftOut), { ...job.options, label, inputs });
  const statusAfter = (index) => {
    const shown = (result.ok || result.partial) && index < nodes.length ? result.handoff.refs[index].status : "omitted";
    return result.partial && shown === "included" ? "partial" : shown;
  };
  return { result, leaves: leavesUnder([...nodes, ...leftOut], statusAfter), isReport: true };
}

function fixedGroups(nodes, size) {
  const count = Math.ceil(nodes.length / size);
  return Array.from({ length: count }, (_, group) => nodes.slice(group * size, (group + 1) * size));
}

/** Makes one layer's calls, and gives a promise of each report. */
function callLayer(job, layer, groups, leftOut = []) {
  const label = (group) => (groups.length === 1 ? job.label : `${job.label}:${layer}.${group + 1}`);
  return groups.map((nodes, group) => reportOn(job, label(group), nodes, group === 0 ? leftOut : []));
}

async function callPlannedLayer(job, layer, nodes) {
  const { host, prompt, options, lightest } = job;
  const others = [...reserved].reduce((sum, [other, calls]) => sum + (other === job ? 0 : calls), 0);
  const inputs = nodes.map((node) => node.result);
  const calls = Math.max(host.callsRemaining() - others, 0);
  const plan = await host.planLayer(prompt, options, { inputs, layer, lightest, calls });
  if (plan.note) job.notes.add(plan.note);
  if (plan.error) {
    // As a failed call, it is counted and shown like any other.
    const result = await host.refuse(plan.error, { phase: options.phase, label: job.label });
    return [{ result, leaves: leavesUnder(nodes, () => "omitted"), isReport: true }];
  }
  job.lightest = plan.lightest;
  reserved.set(job, plan.laterCalls);
  const member = ({ index, ref }) => ({ ...nodes[index], result: ref ?? nodes[index].result });
  const groups = plan.groups.map((members) => members.map(member));
  return callLayer(
    job,
    layer,
    groups,
    plan.leftOut.map((index) => nodes[index]),
  );
}

function startLayer(job, layer, nodes) {
  if (job.groupSize) return callLayer(job, layer, fixedGroups(nodes, job.groupSize));
  const started = lastPlanning.then(() => callPlannedLayer(job, layer, nodes));
  lastPlanning = started.catch(() => {});
  return started;
}

function check(results, prompt, groupSize, options) {
  if (!Array.isArray(results) || "inputs" in options) {
    throw new TypeError("rollup() takes its inputs as an array in its first argument");
  }
  if (typeof prompt !== "string" || !prompt.trim()) {
    throw new TypeError("rollup() takes the prompt of its reports as a string in its second argument");
  }
  const isInRange = Number.isInteger(groupSize) && groupSize >= GROUP_SIZE.min && groupSize <= GROUP_SIZE.max;
  if (groupSize !== undefined && !isInRange) {
    throw new RangeError(`The groupSize of rollup() must be from ${GROUP_SIZE.min} to ${GROUP_SIZE.max}`);
  }
}

/** `host` has `agent`, `refuse`, `planLayer`, `callsRemaining` and `log`. */
export async function rollup(host, results, prompt, settings) {
  const { groupSize, label = "rollup", ...options } = settings ?? {};
  check(results, prompt, groupSize, options);
  if (results.length === 0) {
    return { ok: false, output: "", error: "rollup() was given no results.", label, coverage: coverageOf(new Map()) };
  }
  const job = { host, prompt, options, label, groupSize, notes: new Set() };
  const statusOf = (result) => (typeof result === "string" || result?.ok || result?.partial ? "included" : "failed");
  let nodes = Array.from(results, (result, index) => ({ result, leaves: new Map([[index, statusOf(result)]]) }));
  reserved.set(job, 1);
  try {
    for (let layer = 1; layer === 1 || nodes.length > 1; layer++) {
      nodes = await Promise.all(await startLayer(job, layer, nodes));
    }
  } finally {
    reserved.delete(job);
  }
  const [{ result, leaves }] = nodes;
  if (job.notes.size > 0) result.notes = [...(result.notes ?? []), ...job.notes];
  return Object.assign(result, { coverage: coverageOf(leaves) });
}
