// Goes around a function of Node's.

// biome-ignore lint/suspicious/noExplicitAny: it stands for functions of any signature
export type Call = (...args: any[]) => any;

/** `original` already has its `this`. */
export type Around = (original: Call, args: Parameters<Call>, self: ReturnType<Call>) => unknown;

/** Does nothing where this platform lacks the function. */
export function wrap(owner: object, name: PropertyKey, around: Around): void {
  const original = Reflect.get(owner, name);
  if (typeof original === "function") Reflect.set(owner, name, wrapped(original, around));
}

/** Its variants, such as `realpath.native` and the one for `promisify`, are wrapped too. */
function wrapped(original: Call, around: Around): Call {
  function wrapper(this: unknown, ...args: unknown[]): unknown {
    return around((...given) => original.apply(this, given), args, this);
  }
  for (const key of Reflect.ownKeys(original).filter(
    (own) => !["prototype", "arguments", "caller"].includes(String(own)),
  )) {
    const value = Reflect.get(original, key);
    const variant = typeof value !== "function" ? value : value === original ? wrapper : wrapped(value, around);
    Object.defineProperty(wrapper, key, { value: variant, configurable: true, writable: true });
  }
  return wrapper;
}

/** `base` as it is, but for what `own` has. What is written goes to `writesTo`, unless `own` has it. */
export function overlay<Base extends object>(base: Base, own: object, writesTo: object = base): Base {
  const holderOf = (key: PropertyKey): object => (Object.hasOwn(own, key) ? own : base);
  return new Proxy(own as Base, {
    get: (_, key) => Reflect.get(holderOf(key), key),
    set: (_, key, value) => Reflect.set(Object.hasOwn(own, key) ? own : writesTo, key, value),
    has: (_, key) => key in holderOf(key),
    ownKeys: () => [...new Set([...Reflect.ownKeys(base), ...Reflect.ownKeys(own)])],
    getPrototypeOf: () => Object.getPrototypeOf(base),
    getOwnPropertyDescriptor(_, key) {
      const found = Object.getOwnPropertyDescriptor(holderOf(key), key);
      if (!found || Object.hasOwn(own, key)) return found;
      return { value: Reflect.get(base, key), enumerable: found.enumerable, configurable: true, writable: true };
    },
  });
}
