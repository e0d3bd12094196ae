// Where things are in this checkout.
//
//   ROOT, NODE                 // the checkout; the Node that runs Pi
//   binary("debug")            // the built pi-subagent-host
//   PI, OLD_PI                 // { version, cli } of the newest and the oldest supported Pi
//   PIS                        // the newest, and with TEST_EVERY_PI=1, as in the release check, the oldest too
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const EXE = process.platform === "win32" ? ".exe" : "";

export const ROOT = resolve(fileURLToPath(import.meta.url), "../../..");
export const NODE = join(ROOT, "node_modules/node/bin", `node${EXE}`);

export const binary = (profile) =>
  resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", profile, `pi-subagent-host${EXE}`);

const pi = (version, name) => ({ version, cli: join(ROOT, "node_modules", name, "dist/bundle/cli.js") });

export const PI = pi("1.11.0", "@earendil-works/pi-coding-agent");
export const OLD_PI = pi("0.99.1", "pi-0.99");
export const PIS = process.env.TEST_EVERY_PI ? [PI, OLD_PI] : [PI];
