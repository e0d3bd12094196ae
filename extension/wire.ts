// Generated from src/serve/wire/ by `UPDATE_WIRE=1 cargo test --lib wire`. Do not edit.

export const MAX_LINE_BYTES = 67108864;

export const NOTE_STARTS = ["status=", "label=", "did:", "gate:", "stalled:", "model:", "cost:", "note:", "note on agent", "incomplete:", "truncated;", "truncated. exact", "exact answer", "no exact copy", "wrapped copy", "whole text:", "worktree:", "worktrees", "left running", "stopped:", "stopped by the user", "gaps:", "handoff inputs", "handoff to", "replayed ", "finished calls are", "pi quit", "the user st", "the user sent", "the user ended", "the child did not get", "the time limit passed", "the result could not", "the script was given", "an extension warned", "an extension showed", "the extension ", "the child's extensions", "it was stopped because", "this run "];

export interface Replies {
  tool: ToolReply;
  cancel: null;
  spokenTo: null;
  ping: null;
  prestart: null;
  turnEnded: null;
  hold: null;
  answer: null;
  key: null;
  keepAll: null;
  stop: null;
  worktreesLeft: Array<string>;
  deliveries: Delivery;
  inherited: ToolReply | null;
  command: Said;
  suggest: Array<Suggestion>;
  leavingQuestion: string | null;
  reminder: string | null;
  farewell: string | null;
  inspect: QueryResult;
  act: string;
  spawn: string;
}

export type Action = { "type": "steer", message: string, } | { "type": "resume", message: string, } | { "type": "stop" } | { "type": "endCommand", call: string, } | { "type": "restart" } | { "type": "pause" } | { "type": "unpause" } | { "type": "keep" } | { "type": "unkeep" } | { "type": "background" } | { "type": "worktree", action: WorktreeAction, } | { "type": "take" } | { "type": "sendFindings" } | { "type": "forecast" } | { "type": "resumeWorkflow" } | { "type": "saveScript", name: string, place: ScriptHome, };

export type Assignment = { tools: Array<string>,
/**
 * May be called through another tool. A name may end in `*`, here and in the denied ones.
 */
indirectTools: Array<string>, deniedTools: Array<string>,
/**
 * Reported if the child lacks them.
 */
expectedTools: Array<string>,
/**
 * The task is not started if the child lacks one.
 */
requiredTools: Array<string>,
/**
 * Added to Pi's system prompt.
 */
systemPrompt: string,
/**
 * Takes the place of Pi's own part of the system prompt.
 */
replacementPrompt: string | null,
/**
 * The names of skills whose text goes into the prompt.
 */
skills: Array<string>, expandsTemplate: boolean, hidesSkillList: boolean, hidesContextFiles: boolean,
/**
 * Those of the children that it works for, outermost first, and then its own.
 */
worktrees: Array<WorktreeBounds>,
/**
 * The commit of the files that its own worktree began with. The work in there is what differs from that.
 */
worktreeStart: string | null, permissionRules: PermissionRules | null, outputSchema: JsonValue | null,
/**
 * How often one reply may make the same call.
 */
maxSameCalls: number | null, apiKeys: { [key in string]: string },
/**
 * What the `!command` of the child's provider gave the parent. Used only if it fails in the child.
 */
commandKey: string | null, };

export type Caller = { parent: Parent, seen: Seen,
/**
 * The session's latest entry, which only the current branch has.
 */
entry: string | null,
/**
 * Whether the session has a file, and so can be opened again.
 */
isSaved: boolean, };

export type Catalog = Array<Model>;

export type Cost = { input: number, output: number, cacheRead: number, cacheWrite: number, total: number, };

export type Coverage = { included: number, partial: number, omitted: number, failed: number, };

export type Declarations = {
/**
 * The description of the `agent` parameter.
 */
agents: string, allowsWorkflows: boolean, };

export type Delivery = { message: ToolReply | null,
/**
 * The message may start a turn only on a branch with one of these session entries. `None` allows any branch.
 */
wakesBranchesWith: Array<string> | null,
/**
 * Told once, when its message is known to have arrived.
 */
spending: Array<UsageEntry>,
/**
 * A result may become ours without any news from this host.
 */
askAgain: boolean, };

export type Details = {
/**
 * This and `stats` are for the card that a person sees.
 */
name?: string, stats?: Stats,
/**
 * The background run that the call has left going.
 */
startedId?: string,
/**
 * The background runs whose results it holds.
 */
deliveryIds?: Array<string>,
/**
 * The runs of another session that it tells a fork about.
 */
inheritedIds?: Array<string>, };

export type Dialog = { method: DialogMethod, title: string,
/**
 * A confirmation's message, an input's placeholder or an editor's first text.
 */
text: string, options: Array<string>,
/**
 * Milliseconds after which the child stops waiting.
 */
timeout: number | null, };

export type DialogMethod = "select" | "confirm" | "input" | "editor";

export type Direction = "earlier" | "later";

export type Flag = {
/**
 * The long name, without dashes in front.
 */
name: string, value: string | null, };

export type JsonValue = number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null;

export type Live = { runs: Array<Row>, };

export type Message = { position: Position, next: Position,
/**
 * How much of the conversation lies before it, from 0 to 1.
 */
share: number, role: Role, text: string, isCut: boolean, };

export type Milestone = "created" | "started" | "completed" | "failed";

export type Mode = "tui" | "rpc" | "json" | "print";

export type Model = { provider: string, id: string, contextWindow: number | null, reasoning: boolean, thinkingLevelMap: { [key in string]: string | null }, };

export type NextModel = { provider: string, id: string, thinking: Thinking | null, };

export type Outbound = { "type": "reply", id: number, value: JsonValue, } | { "type": "refusal", id: number, message: string, } | { "type": "progress", id: number, progress: Progress, } | { "type": "live", live: Live, } | { "type": "remark", text: string, } | { "type": "resultWaiting" } | { "type": "dialog", id: number, label: string, dialog: Dialog, } | { "type": "dialogClosed" } | { "type": "keyWanted", provider: string, } | { "type": "announcement", milestone: Milestone, data: JsonValue, } | { "type": "staying" };

export type Overview = {
/**
 * Dollars, of all that this session has started.
 */
sessionCost: number,
/**
 * Of this project.
 */
here: Array<Row>, elsewhere: Array<Row>, };

export type Page = { messages: Array<Message>,
/**
 * In the direction that was asked for.
 */
hasMore: boolean,
/**
 * What the child is writing now.
 */
draft: string, };

export type Parent = { sessionId: string,
/**
 * It may not have been written yet.
 */
sessionFile: string | null,
/**
 * Whether its model is asking, and not a person or a program.
 */
isToolCall: boolean, mode: Mode, cwd: string, env: { [key in string]: string }, process: ParentProgram | null, trust: Trust, activeTools: Array<string>,
/**
 * Tools that the model reaches through codemode or tool search. A name may end in `*`.
 */
indirectTools: Array<string>, model: Model | null, thinking: Thinking | null, catalog: Catalog,
/**
 * By provider: keys from `--api-key`, which exist only in the parent's memory.
 */
apiKeys: { [key in string]: string },
/**
 * `subagent` in the settings that Pi has loaded.
 */
policySettings: JsonValue | null, freeTokens: number | null,
/**
 * `None` on the command line.
 */
conversation: ParentConversation | null,
/**
 * The providers whose key comes from a `!command`.
 */
keyCommands: Array<string>, };

export type ParentConversation = { transcript: TranscriptSource,
/**
 * False under `--no-session`. A session that is saved may still have no file yet.
 */
isSaved: boolean,
/**
 * The last entry that a fork copies.
 */
leaf: string | null, tokens: number | null,
/**
 * Of the last request.
 */
systemPrompt: string | null, };

export type ParentProgram = { executable: string, script: string, startDir: string,
/**
 * The `extension/` of the package that it has loaded.
 */
extensionFolder: string | null,
/**
 * Those that choose resources, and those that extensions registered.
 */
flags: Array<Flag>, };

export type PermissionRules = { "applied": { agent: string, tools: Array<string>, } } | { "withheld": string };

export type Phase = { title: string, tool: string | null, tokens: number, cost: number, elapsedMs: number, queued: number, running: number, ok: number, failed: number, stopped: number, };

export type Position = { offset: number, part: number, };

export type Progress = {
/**
 * The run's id.
 */
run: string, text: string, details: Details,
/**
 * The call's result, should this be the last that is heard of the host.
 */
ifLost: string, };

export type Query = { "type": "overview", unfolded: Array<string>, } | { "type": "listing" } | { "type": "runPage", id: string, } | { "type": "page", session: string, position: Position, direction: Direction, } | { "type": "search", session: string, words: string, position: Position, direction: Direction, };

export type QueryResult = Overview | string | RunPage | Page | [Position, Position] | null;

export type Request = { "method": "tool", tool: Tool, args: JsonValue, siblings: Array<string> | null, caller: Caller, } | { "method": "cancel", id: number, } | { "method": "spokenTo", id: number, } | { "method": "ping" } | { "method": "reminder" } | { "method": "prestart", parent: Parent, } | { "method": "turnEnded" } | { "method": "worktreesLeft", run: string, } | { "method": "deliveries", caller: Caller, } | { "method": "inherited", caller: Caller, ids: Array<string>, } | { "method": "hold", caller: Caller, } | { "method": "key", provider: string, key: string | null, } | { "method": "answer", id: number, value: JsonValue | null, } | { "method": "act", id: string, action: Action, caller: Caller, } | { "method": "spawn", spawn: JsonValue, caller: Caller, } | { "method": "stop", run: string, } | { "method": "command", command: SlashCommand, text: string, caller: Caller, } | { "method": "suggest", command: SlashCommand, typed: string, parent: Parent, } | { "method": "leavingQuestion", caller: Caller, } | { "method": "farewell" } | { "method": "keepAll", caller: Caller, } | { "method": "inspect", query: Query, project: string, };

export type Role = { "type": "user" } | { "type": "assistant", thinking: string, calls: Array<ToolUse>, stopReason: string, error: string | null, } | { "type": "toolResult", callId: string, tool: string, isError: boolean, images: number, details: JsonValue, } | { "type": "note", title: string, };

export type Row = {
/**
 * No other row of a list has it.
 */
key: string, state: string, actions: Array<RowAction>,
/**
 * The names of the children whose work its worktree holds.
 */
workOf: string | null,
/**
 * Such as "gate passed, +3 -1, applied".
 */
outcome: string, children: Array<Row>,
/**
 * That of a workflow's child is `<workflow id>/<number>`. A session of the first release has none.
 */
id: string,
/**
 * What a person sees it called.
 */
name: string,
/**
 * Only while this host runs it.
 */
waiter: Waiter | null,
/**
 * The workflow that it is a child of.
 */
parent: string | null,
/**
 * When it was last at work.
 */
activeMs: number, elapsedMs: number, toolCalls: number,
/**
 * These two are of all the runs of a stored child.
 */
tokens: number, cost: number,
/**
 * Its current step, or what it waits for.
 */
doing: string | null,
/**
 * The shell command that it has waited for longest.
 */
command: RunningCommand | null,
/**
 * Steering that no request has held yet.
 */
queuedMessages: number,
/**
 * Why it did not end well.
 */
error: string | null, model: string | null,
/**
 * The folder of the Pi that started it.
 */
project: string | null,
/**
 * A child's session, or a workflow's folder.
 */
path: string | null,
/**
 * These two are of a workflow's child.
 */
phase: string | null, inputs: Coverage | null,
/**
 * These two are of a workflow.
 */
phases: Array<Phase> | null, };

export type RowAction = "steer" | "resume" | "stop" | "endCommand" | "restart" | "pause" | "unpause" | "background" | "keep" | "unkeep" | "diff" | "apply" | "undo" | "discard" | "take" | "sendFindings" | "resumeWorkflow" | "saveScript";

export type RunPage = { description: string, startedMs: number, args: string,
/**
 * How many calls were given results of others, and what they saw of them in all.
 */
handoffs: number, inputs: Coverage, logs: Array<string>,
/**
 * The return value, as Markdown.
 */
report: string | null, };

export type RunningCommand = {
/**
 * The id of its tool call.
 */
call: string, line: string,
/**
 * The end of what it has printed, which may be several lines.
 */
output: string, };

export type Said = { said: string, hasStarted: boolean,
/**
 * If there are any, `said` is a question, and nothing has been done. Each comes with the text to run the command with.
 */
answers: Array<[string, string]>, };

export type ScriptHome = "project" | "user";

export type Seen = { messages: Array<string>,
/**
 * Of tool results, which have carried their usage to Pi already.
 */
results: Array<string>, };

export type SlashCommand = "delegate" | "subagents" | "workflows";

export type Stats = { status: Status, queued?: boolean, agent?: string, model?: string, thinking?: Thinking, elapsedMs: number, toolCalls: number, tokens: number, cost: number, tool?: string, retry?: string, truncated?: boolean, };

export type Status = "running" | "done" | "failed" | "timeout" | "aborted" | "interrupted" | "damaged";

export type Suggestion = {
/**
 * All the text after the command's name, with its last word completed.
 */
value: string,
/**
 * That word.
 */
label: string, description: string, };

export type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

export type Tool = "subagent" | "workflow" | "models" | "control";

export type ToolReply = { texts: Array<string>, details: Details, usage: Usage | null, isError: boolean,
/**
 * What a script gets in place of the text.
 */
forScript: JsonValue | null, };

export type ToolUse = { id: string, name: string, arguments: JsonValue, };

export type Touch = { "kind": "read", path: string, } | { "kind": "missed", path: string, } | { "kind": "listed", path: string, } | { "kind": "searchedNames", path: string, } | { "kind": "searched", path: string, } | { "kind": "wrote", path: string, } | { "kind": "used", tool: string, } | { "kind": "replaced", tool: string, };

export type TranscriptSource = { "file": string } | { "lines": string };

export type Trust = "approved" | "declined" | "unasked";

export type Usage = { input: number, output: number, cacheRead: number, cacheWrite: number, totalTokens: number, cost: Cost, };

export type UsageEntry = { note: string, provider: string, model: string, usage: Usage, };

export type Waiter = "foreground" | "background" | "kept";

export type WorktreeAction = "diff" | "apply" | "undo" | "discard";

export type WorktreeBounds = { checkout: string, path: string, };
