// Builds a session through Pi's SDK, as Pi's own `main` would from the same flags.

import { realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import {
  type AgentSessionRuntime,
  type AgentSessionServices,
  type CreateAgentSessionRuntimeFactory,
  createAgentSessionFromServices,
  createAgentSessionRuntime,
  createAgentSessionServices,
  DefaultResourceLoader,
  getAgentDir,
  hasTrustRequiringProjectResources,
  type ModelRuntime,
  parseArgs,
  resolveCliModel,
  SessionManager,
  type SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { NO_MCP_FLAG, OWN_FLAGS, projectIn } from "../child/inherit.ts";
import { partsOf } from "../pi-internals/loader.ts";
import { readFromProject } from "../pi-internals/project.ts";
import { builtInExtensions } from "../pi-internals/sdk.ts";
import { otherExtensions } from "./extensions.ts";
import { withOwnModules } from "./modules.ts";
import { settingsFor, versionOf } from "./settings.ts";

/** What the host says of a session. It is written in src/pi/shared/session.rs. */
export interface SharedOpening {
  /** The command line that a Pi of its own would have. */
  args: string[];
  cwd: string;
  allowsExtensions: boolean;
  commandPrefix: string[];
}

type Args = ReturnType<typeof parseArgs>;
type LoaderOptions = ConstructorParameters<typeof DefaultResourceLoader>[0];

/** Pi's model runtime reads these when it is refreshed, which takes too long to do for every session. */
const MODEL_FILES = ["models.json", "auth.json"];

export class SessionFactory {
  /** The worker's own. Sessions share it unless they load an extension that could change it. */
  readonly #models: ModelRuntime;
  #modelsVersion = versionOfModelFiles();
  #refreshed: Promise<unknown> | undefined;

  constructor(models: ModelRuntime) {
    this.#models = models;
  }

  open({ args: given, cwd: folder, allowsExtensions }: SharedOpening): Promise<AgentSessionRuntime> {
    const args = parseArgs(given);
    const sessionManager = openFile(args.session, realpathSync(folder));
    const create: CreateAgentSessionRuntimeFactory = async ({ cwd, sessionManager, sessionStartEvent }) => {
      const services = await this.#services(cwd, args, allowsExtensions);
      const problem = services.resourceLoader.getExtensions().errors[0]?.error ?? firstError(services);
      if (problem) throw new Error(problem);
      const options = { services, sessionManager, sessionStartEvent, tools: args.tools, ...modelOf(args, services) };
      const created = await createAgentSessionFromServices(options);
      if (options.thinkingLevel) created.session.setThinkingLevel(created.session.thinkingLevel);
      return { ...created, services, diagnostics: services.diagnostics };
    };
    return createAgentSessionRuntime(create, { cwd: sessionManager.getCwd(), agentDir: getAgentDir(), sessionManager });
  }

  async #services(cwd: string, args: Args, allowsExtensions: boolean): Promise<AgentSessionServices> {
    const options = loaderOptions(cwd, args);
    const resourceLoader = new DefaultResourceLoader(options);
    const project = projectIn(args.unknownFlags);
    if (project) readFromProject(resourceLoader, project);

    const flags = new Map([...args.unknownFlags].filter(([name]) => !OWN_FLAGS.includes(name)));
    const [other] = await otherExtensions(partsOf(resourceLoader).packageManager, args);
    if (other === undefined && flags.size === 0) {
      await Promise.all([resourceLoader.reload(), this.#refreshModels()]);
      return { ...options, resourceLoader, modelRuntime: this.#models, diagnostics: [] };
    }
    if (!allowsExtensions) throw new Error(`it loads ${other}`);
    // Extensions often take the process's folder for the session's, and may have a say in trust.
    if (project || cwd !== process.cwd() || isTrustOpen(cwd, args)) throw new Error("It works in another folder.");
    return withOwnModules(() =>
      createAgentSessionServices({ ...options, extensionFlagValues: flags, resourceLoaderOptions: options }),
    );
  }

  #refreshModels(): Promise<unknown> | undefined {
    const version = versionOfModelFiles();
    if (version !== this.#modelsVersion) this.#refreshed = this.#models.refresh({ allowNetwork: false });
    this.#modelsVersion = version;
    return this.#refreshed;
  }
}

function versionOfModelFiles(): string {
  return MODEL_FILES.map((name) => versionOf(join(getAgentDir(), name))).join();
}

/** A session that has begun names its own folder. */
function openFile(path: string | undefined, cwd: string): SessionManager {
  if (path === undefined) return SessionManager.inMemory(cwd);
  return SessionManager.open(path, undefined, statSync(path, { throwIfNoEntry: false })?.size ? undefined : cwd);
}

function loaderOptions(cwd: string, args: Args): LoaderOptions & { settingsManager: SettingsManager } {
  const agentDir = getAgentDir();
  const hasMcp = !args.noMcp && !args.unknownFlags.has(NO_MCP_FLAG);
  return {
    cwd,
    agentDir,
    settingsManager: settingsFor(cwd, args.projectTrustOverride),
    additionalExtensionPaths: args.extensions,
    additionalSkillPaths: args.skills,
    additionalPromptTemplatePaths: args.promptTemplates,
    noExtensions: args.noExtensions,
    noSkills: args.noSkills,
    noPromptTemplates: args.noPromptTemplates,
    noContextFiles: args.noContextFiles,
    noThemes: true,
    extensionFactories: builtInExtensions(hasMcp),
  };
}

function isTrustOpen(cwd: string, args: Args): boolean {
  return args.projectTrustOverride === undefined && hasTrustRequiringProjectResources(cwd);
}

function firstError({ diagnostics }: AgentSessionServices): string | undefined {
  return diagnostics.find(({ type }) => type === "error")?.message;
}

function modelOf(args: Args, { modelRuntime, settingsManager }: AgentSessionServices) {
  if (!args.model && settingsManager.getEnabledModels()?.length) throw new Error("Pi must choose its model.");
  // Pi would search all of its models, and choose this one.
  const [provider = "", ...id] = args.model?.split("/") ?? [];
  const exact = modelRuntime.hasConfiguredAuth(provider) && modelRuntime.getModel(provider, id.join("/"));
  if (exact) return { model: exact, thinkingLevel: args.thinking };
  const resolved = resolveCliModel({ cliModel: args.model, cliThinking: args.thinking, modelRuntime });
  if (resolved.error) throw new Error(resolved.error);
  return { model: resolved.model, thinkingLevel: args.thinking ?? resolved.thinkingLevel };
}
