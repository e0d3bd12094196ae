// All of the test support in one import. Start with world.mjs.
//
//   import { createWorld, steps, tool } from "../support/index.mjs";
//
//   test("a child reads a file", async (t) => {
//     const world = await createWorld(t);
//     world.write("a.txt", "hello");
//     const { body } = await world.delegate({ task: "Read it" }, steps(tool("read", { path: "a.txt" }), (r) => r.results[0]));
//     assert.equal(body, "hello");
//   });
export * from "./drivers.mjs";
export * from "./model.mjs";
export * from "./paths.mjs";
export * from "./processes.mjs";
export * from "./scenes.mjs";
export * from "./shared-parent.mjs";
export * from "./world.mjs";
