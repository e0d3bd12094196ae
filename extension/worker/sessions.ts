// Builds a session through Pi's SDK, as Pi's own `main` would from the same flags.

import { statSync } from "node:fs";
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
  type LoadExtensionsResult,
  type ModelRuntime,
  parseArgs,
  resolveCliModel,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { NO_MCP_FLAG, OWN_FLAGS, projectIn } from "../child/inherit.ts";
import { NO_RESOURCES } from "../pi-internals/loader.ts";
import { pendingProviders, takeFactories } from "../pi-internals/loading.ts";
import { readFromProject } from "../pi-internals/project.ts";
import { builtInExtensions } from "../pi-internals/sdk.ts";
import type { Models } from "./models.ts";
import { settingsFor } from "./settings.ts";
import type { Tenancy } from "./tenancy.ts";

type Args = ReturnType<typeof parseArgs>;
type LoaderOptions = ConstructorParameters<typeof DefaultResourceLoader>[0];

export function openSession(given: string[], tenancy: Tenancy, models: Models): Promise<AgentSessionRuntime> {
  const args = parseArgs(given);
  const sessionManager = openFile(args.session, tenancy.scope.cwd);
  const create: CreateAgentSessionRuntimeFactory = async ({ cwd, sessionManager, sessionStartEvent }) => {
    const services = await createServices(cwd, args, tenancy, models);
    tenancy.scope.httpIdleTimeoutMs = services.settingsManager.getHttpIdleTimeoutMs();
    const options = { services, sessionManager, sessionStartEvent, tools: args.tools, ...modelOf(args, services) };
    const created = await createAgentSessionFromServices(options);
    if (options.thinkingLevel) created.session.setThinkingLevel(created.session.thinkingLevel);
    return { ...created, services, diagnostics: services.diagnostics };
  };
  return createAgentSessionRuntime(create, { cwd: sessionManager.getCwd(), agentDir: getAgentDir(), sessionManager });
}

async function createServices(
  cwd: string,
  args: Args,
  tenancy: Tenancy,
  models: Models,
): Promise<AgentSessionServices> {
  const options = loaderOptions(cwd, args, tenancy.isRehearsal);
  const [resourceLoader, shared] = await Promise.all([loadResources(options, args, tenancy), models.shared()]);
  const services = { ...options, resourceLoader, modelRuntime: shared, diagnostics: [] };
  if (tenancy.isRehearsal) return services;

  const flags = new Map([...args.unknownFlags].filter(([name]) => !OWN_FLAGS.includes(name)));
  const loaded = resourceLoader.getExtensions();
  // An extension may have put the key in the session's environment.
  const lacksKey = tenancy.hasUsersExtensions && !shared.hasConfiguredAuth(args.model?.split("/")[0] ?? "");
  if (lacksKey || tenancy.mayRegisterProviders || pendingProviders(loaded.runtime).length > 0) {
    services.modelRuntime = await models.own();
    await register(loaded, flags, services.modelRuntime);
  } else if (flags.size > 0) {
    await register(loaded, flags, Object.assign(Object.create(shared), { refresh() {} }));
  }
  return services;
}

async function loadResources(options: LoaderOptions, args: Args, tenancy: Tenancy): Promise<DefaultResourceLoader> {
  const loader = new DefaultResourceLoader(options);
  const project = projectIn(args.unknownFlags);
  if (project) readFromProject(loader, project);
  takeFactories(loader, (files) => {
    const factoryOf = tenancy.prepare(files);
    if (tenancy.hasUsersExtensions && isTrustOpen(options.cwd, args)) {
      throw new Error("An extension may have a say in whether its folder is trusted.");
    }
    return factoryOf;
  });
  await loader.reload();
  tenancy.findings.check();
  const [failure] = loader.getExtensions().errors;
  if (failure) throw new Error(failure.error);
  return loader;
}

/** Has Pi register the providers and set the flags of extensions that are loaded already, by its own rules. */
async function register(
  { extensions, runtime }: LoadExtensionsResult,
  extensionFlagValues: Args["unknownFlags"],
  modelRuntime: ModelRuntime,
): Promise<void> {
  // Pi notes its source on each tool and command, and would not know it here.
  const copies = extensions.map((extension) => ({ ...extension, tools: new Map(), commands: new Map() }));
  const { diagnostics } = await createAgentSessionServices({
    cwd: process.cwd(),
    settingsManager: SettingsManager.inMemory(),
    modelRuntime,
    extensionFlagValues,
    resourceLoaderOptions: { ...NO_RESOURCES, extensionsOverride: () => ({ extensions: copies, errors: [], runtime }) },
  });
  const failure = diagnostics.find(({ type }) => type === "error");
  if (failure) throw new Error(failure.message);
}

/** A session that has begun names its own folder. */
function openFile(path: string | undefined, cwd: string): SessionManager {
  if (path === undefined) return SessionManager.inMemory(cwd);
  return SessionManager.open(path, undefined, statSync(path, { throwIfNoEntry: false })?.size ? undefined : cwd);
}

function loaderOptions(
  cwd: string,
  args: Args,
  isRehearsal: boolean,
): LoaderOptions & { settingsManager: SettingsManager } {
  const agentDir = getAgentDir();
  const hasMcp = !isRehearsal && !args.noMcp && !args.unknownFlags.has(NO_MCP_FLAG);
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
