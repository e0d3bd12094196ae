// What `agent()` gives in each dialect, and the guards that catch a script written for the other one.
//
// JavaScript reads a missing field as `undefined` and prints any object as "[object Object]". Without
// the guards such a script would run to its end, and report that nothing was found.
//
// A `guard` belongs to one script. Its `fail(problem)` ends the run, and its `doubt(problem)` does so
// unless the script's dialect is certain.

const RESULT_FIELDS = new Set(
  "ok label output truncated partial did gate cost structured acceptance ref error session handoff worktree notes coverage".split(
    " ",
  ),
);
/** `await` and `JSON.stringify` look for these on every object. */
const PROBES = new Set(["then", "toJSON"]);
/** Of the fields of a result, those that a script reads to get at the answer. */
const TELLTALE_FIELDS = ["ok", "output", "structured"];
/** An answer is known again by its length and its start, so that no answer is kept alive for this. */
const SIGNATURE_CHARS = 100;

const isObject = (value) => typeof value === "object" && value !== null;

/** The fields that the child's value has, or that its schema would let it have. */
function fieldsOf(value, schema) {
  const objects = [Array.isArray(value) ? undefined : value, schema?.properties].filter(isObject);
  return new Set(objects.flatMap(Object.keys));
}

/** What a script is doing if it asks a result for `key`, which no result has. */
function misuseOfResult(key, valueFields) {
  if (key === Symbol.toPrimitive || key === "toString") return "put a result of agent() into text";
  if (key === Symbol.iterator || key === "0") return "used a result of agent() as a list";
  if (typeof key !== "string" || PROBES.has(key) || RESULT_FIELDS.has(key)) return undefined;
  if (valueFields.has(key)) return `read .${key} of a result of agent(), and only its .structured has that`;
  if (key in Object.prototype || !(key in String.prototype || key in Array.prototype)) return undefined;
  return `used .${key} on a result of agent(), which is neither a string nor a list`;
}

/** The guard is the result's prototype, so it sees only what the result lacks, and JSON sees no difference. */
function guardMissingFields(result, valueFields, guard) {
  function get(target, key, receiver) {
    const misuse = misuseOfResult(key, valueFields);
    return misuse ? guard.fail(misuse) : Reflect.get(target, key, receiver);
  }
  const has = (target, key) => (valueFields.has(key) ? get(target, key) !== undefined : key in target);
  return Object.setPrototypeOf(result, new Proxy({}, { get, has }));
}

/** Catches what works on both a result and its value, with different meanings. */
function guardSharedFields(result, valueFields, guard) {
  return new Proxy(result, {
    get(target, key) {
      if (key === "toJSON") return () => target;
      if (RESULT_FIELDS.has(key) && valueFields.has(key)) {
        guard.doubt(`read .${key} of a result of agent(), and its .structured has a field of that name too`);
      }
      return target[key];
    },
    ownKeys(target) {
      guard.doubt("copied or listed the fields of a result of agent(), and never reads its .structured");
      return Reflect.ownKeys(target);
    },
  });
}

export function asResult(result, schema, guard) {
  const valueFields = fieldsOf(result.structured, schema);
  guardMissingFields(result, valueFields, guard);
  return guard.isCertain || !schema ? result : guardSharedFields(result, valueFields, guard);
}

const signature = (text) => `${text.length} ${text.slice(0, SIGNATURE_CHARS)}`;
/** By signature, the guard of each text that was an answer. Other strings are left alone. */
const textGuards = new Map();

function guardText(text, guard) {
  for (const key of textGuards.size === 0 ? TELLTALE_FIELDS : []) {
    Object.defineProperty(String.prototype, key, {
      get() {
        return textGuards.get(signature(this))?.fail(`read .${key} of the text that agent() gave`);
      },
    });
  }
  textGuards.set(signature(text), guard);
}

function guardValue(value, schema, guard) {
  const valueFields = fieldsOf(value, schema);
  const inherited = Object.create(Object.getPrototypeOf(value));
  for (const key of TELLTALE_FIELDS.filter((key) => !valueFields.has(key))) {
    // A script may well add an `ok` to some values, and test all of them for it.
    const react = key === "structured" ? guard.fail : guard.doubt;
    Object.defineProperty(inherited, key, {
      get: () => react(`read .${key} of the value that agent() gave, which has no such field`),
      set(given) {
        Object.defineProperty(this, key, { value: given, writable: true, enumerable: true, configurable: true });
      },
    });
  }
  Object.setPrototypeOf(value, inherited);
}

export function asAnswer(result, schema, guard) {
  if (!result.ok && !result.partial) return null;
  const answer = schema ? (result.structured ?? null) : result.output;
  if (typeof answer === "string") guardText(answer, guard);
  if (isObject(answer)) guardValue(answer, schema, guard);
  return answer;
}

/** What to do about a misuse, by the dialect in which the script ran. */
export const REMEDIES = {
  results:
    'It ran in the dialect "results", where agent() gives { ok, output, structured }. Read .output or .structured. ' +
    'If it was written for an agent() that gives the answer itself, resume with dialect: "answers", or put that in meta.',
  answers:
    'It ran in the dialect "answers", where agent() gives the text or the value itself, or null. ' +
    'If it was written for { ok, output, structured }, resume with dialect: "results", or put that in meta.',
};
