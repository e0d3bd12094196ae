// Turns a script's values into text for the host, within the limits on their size.

export const MIB = 1024 * 1024;
const RETURN_MIB = 16;
/** No log line, label or title is of use beyond this. */
const LINE_CHARS = 2000;
/** A longer string in a return value is shown as text, not as JSON. */
const LONG_TEXT_CHARS = 400;
const NO_RETURN =
  "(The script returned nothing. To get a result, add `return` at its top level, such as `return await main()`, " +
  "and resume this run.)";

/** JSON that Rust accepts: `stringify` escapes a surrogate only when it is a lone one. */
export function toJson(value, replacer, indent) {
  const json = JSON.stringify(value, replacer, indent) ?? "null";
  if (!json.includes("\\ud")) return json;
  return json.replace(/\\\\|\\ud[89a-f]../g, (match) => (match === "\\\\" ? match : "\ufffd"));
}

/** A replacer for the values that JSON would silently turn into `{}`. */
function asData(_key, value) {
  if (value instanceof Map || value instanceof Set) return [...value];
  return value instanceof Error ? String(value) : value;
}

export function toLine(value) {
  try {
    const isData = typeof value === "object" && !(value instanceof Error);
    return (isData ? JSON.stringify(value, asData) : String(value)).slice(0, LINE_CHARS);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

export const optionalLine = (value) => (value == null || value === "" ? undefined : toLine(value));

/** The engine's count of a string's bytes in UTF-8. */
let byteLength;

export function countBytesWith(count) {
  byteLength = count;
}

export function checkSize(what, text, mib) {
  // A string that is too long already need not be encoded, which could exhaust the heap.
  if (text.length > mib * MIB || byteLength(text) > mib * MIB) {
    throw new RangeError(`${what} is over the limit of ${mib} MiB.`);
  }
}

/** A return value as exact JSON, and as an outline followed by its long strings. */
export function takeApart(value) {
  checkSize("The return value", typeof value === "string" ? value : toJson(value, asData), RETURN_MIB);
  const json = toJson(value, asData, 2);
  if (value === undefined) return { json, texts: [{ title: "", text: NO_RETURN }] };
  if (typeof value === "string") return { json, texts: [{ title: "", text: value }] };
  const texts = [];
  const paths = new Map();
  function lift(key, given) {
    const item = asData(key, given);
    const path = paths.get(this) ? `${paths.get(this)}.${key}` : key;
    if (typeof item === "object") paths.set(item, path);
    if (typeof item !== "string" || item.length <= LONG_TEXT_CHARS) return item;
    texts.push({ title: toLine(path), text: item });
    return "(text below)";
  }
  const outline = JSON.stringify(value, lift, 2);
  return { json, texts: texts.length > 0 ? [{ title: "", text: outline }, ...texts] : [] };
}
