// All that keeps one session apart from the others in its worker: its scope, its extensions, and what they are found to do.

import { realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { ExtensionFactory } from "@earendil-works/pi-coding-agent";
import helper from "../child/helper.ts";
import { untilNoRefresh } from "../child/login.ts";
import { Findings, type Precedents } from "./findings/findings.ts";
import { runAs, Suspects, signed } from "./findings/suspects.ts";
import { compileAhead, Instances } from "./modules/instances.ts";
import { isOurs } from "./modules/packages.ts";
import { watchPi } from "./modules/shared.ts";
import { variablesWith } from "./scope/environment.ts";
import { spendIfStuck } from "./scope/files.ts";
import { Scope, scopes, type Variables } from "./scope/scope.ts";
import { versionOf } from "./settings.ts";

/** What the host says of a session. It is written in src/pi/pool/. */
export interface Opening extends Precedents {
  /** A session that is opened to `warm` the worker runs none of the user's code. */
  type: "open" | "warm";
  /** The command line that a Pi of its own would have. */
  args: string[];
  cwd: string;
  env?: Variables;
  commandPrefix?: string[];
}

export interface Landlord {
  send(message: object): void;
  end(cause: string, extension: string | undefined): void;
}

/** It keeps no state in its modules, so the worker's one instance serves all sessions. */
const HELPER = fileURLToPath(new URL("../child/helper.ts", import.meta.url));
/** Whether each extension that the worker has met is the user's. */
const isUsers = new Map<string, boolean>();
/** The version of each that has been watched as it loaded. */
const tried = new Map<string, string>();

export class Tenancy {
  readonly scope: Scope;
  readonly findings: Findings;
  readonly isRehearsal: boolean;
  readonly #suspects = new Suspects();
  #instances: Instances | undefined;
  #hasEnded = false;

  constructor(opening: Opening, { send, end }: Landlord) {
    const { args, cwd, env, commandPrefix = [] } = opening;
    this.isRehearsal = opening.type === "warm";
    this.findings = new Findings(opening, this.#suspects, send);
    const argv = [...process.argv.slice(0, 2), ...args];
    this.scope = new Scope(
      { argv, cwd: realpathSync.native(cwd), env: variablesWith({ PWD: cwd, ...env }), commandPrefix },
      {
        end: (cause, error) => {
          this.#hasEnded = true;
          end(cause, this.#suspects.running(error));
        },
        beforeSharedChange: (reason) => this.findings.beforeSharedChange(reason),
        afterStall: (reason) => this.findings.note(reason),
        spend: () => send({ type: "worker_spent" }),
      },
    );
  }

  get hasUsersExtensions(): boolean {
    return !this.#suspects.isEmpty;
  }

  /** If so, the session is given models of its own before it needs them. */
  get mayRegisterProviders(): boolean {
    return Boolean(this.#instances?.all.some(({ code }) => code.mayRegisterProviders));
  }

  /** Begins a load of these extensions, and gives the way to each one's factory. */
  prepare(files: string[]): (file: string) => ExtensionFactory {
    for (const file of files) {
      if (!isUsers.has(file)) isUsers.set(file, realpathSync(file) !== HELPER && !isOurs(file));
    }
    const instances = new Instances(this.scope);
    this.#instances = instances;
    this.#suspects.set(
      files.filter((file) => isUsers.get(file)),
      () => instances.all,
    );
    this.findings.check();
    return (file) => {
      if (!this.#suspects.has(file)) return isOurs(file) ? (pi) => this.#load(file, instances, pi) : helper;
      if (this.isRehearsal) return () => runAs(file, () => compileAhead(realpathSync(file), this.scope));
      return (pi) => this.#loadUsers(file, instances, signed(pi, file, this.scope));
    };
  }

  async #loadUsers(file: string, instances: Instances, pi: Parameters<ExtensionFactory>[0]): Promise<void> {
    await watchPi();
    await runAs(file, () => this.#load(file, instances, pi));
    // A patch that it has a library make shows no trace in its code, so only the time tells whose it is.
    if (tried.get(file) !== versionOf(file)) this.findings.lookForPatches(file);
    tried.set(file, versionOf(file));
  }

  async #load(file: string, instances: Instances, pi: Parameters<ExtensionFactory>[0]): Promise<void> {
    const factory = await instances.load(file);
    if (typeof factory !== "function") throw new Error(`${file} exports no factory`);
    await factory(pi);
  }

  run<Result>(work: () => Result): Result {
    return scopes.run(this.scope, work);
  }

  async close(): Promise<void> {
    this.findings.lookForPatches();
    await untilNoRefresh();
    await spendIfStuck(this.scope);
    this.scope.close(this.#hasEnded ? 1 : 0);
  }
}
