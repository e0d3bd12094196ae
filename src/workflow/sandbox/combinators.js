// `parallel` and `pipeline`.

/** Work that throws becomes `null`, and `drop` hears of it. Where a failed call gives `null`, that ends its item too. */
export function combinators(drop, endsAtNull) {
  async function attempt(what, work) {
    try {
      return await work();
    } catch (error) {
      drop(what, error);
      return null;
    }
  }

  async function parallel(thunks, options) {
    if (!Array.isArray(thunks)) throw new TypeError("parallel() takes an array of functions");
    const concurrency = options?.concurrency ?? Infinity;
    if (!(concurrency >= 1)) throw new RangeError("The concurrency of parallel() must be at least 1");
    const results = new Array(thunks.length);
    let next = 0;
    async function work() {
      while (next < results.length) {
        const index = next++;
        const thunk = thunks[index];
        results[index] = await attempt(`parallel item ${index}`, typeof thunk === "function" ? thunk : () => thunk);
      }
    }
    await Promise.all(Array.from({ length: Math.min(concurrency, thunks.length) }, work));
    return results;
  }

  async function pipeline(items, ...stages) {
    if (!Array.isArray(items) || stages.some((stage) => typeof stage !== "function")) {
      throw new TypeError("pipeline() takes an array, then one function for each stage");
    }
    async function pass(item, index) {
      let previous = item;
      for (const stage of stages) {
        previous = await stage(previous, item, index);
        if (previous === null && endsAtNull) break;
      }
      return previous;
    }
    return Promise.all(items.map((item, index) => attempt(`pipeline item ${index}`, () => pass(item, index))));
  }

  return { parallel, pipeline };
}
