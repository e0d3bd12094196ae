// Shapes the child's system prompt.

import { readFileSync } from "node:fs";
import { type ExtensionAPI, type Skill, stripFrontmatter } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

/** The skill's whole text, framed as Pi frames it for `/skill:name`. Nothing if it is unknown or unreadable. */
function skillText(name: string, skills: Skill[]): string | undefined {
  // Claude Code scopes a skill as `plugin:name`.
  const skill = [name, name.split(":").at(-1)].flatMap((wanted) => skills.filter((it) => it.name === wanted)).at(0);
  if (!skill) return undefined;
  try {
    const body = stripFrontmatter(readFileSync(skill.filePath, "utf8")).trim();
    return `<skill name="${skill.name}" location="${skill.filePath}">\nReferences are relative to ${skill.baseDir}.\n\n${body}\n</skill>`;
  } catch {
    return undefined;
  }
}

export function prompt(pi: ExtensionAPI, child: Child): void {
  let hasReported = false;
  child.onAssignment(() => {
    hasReported = false;
  });

  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    const { assignment } = child;
    if (!assignment) return;
    const skills = assignment.skills.map((name) => skillText(name, options.skills));
    const lacking = assignment.skills.filter((_, index) => !skills[index]);
    if (lacking.length > 0 && !hasReported) {
      child.report({ note: `skills of the agent file that the child does not have: ${lacking.join(", ")}` });
      hasReported = true;
    }

    if (assignment.replacementPrompt) options.customPrompt = assignment.replacementPrompt;
    if (assignment.hidesSkillList) options.skills = [];
    if (assignment.hidesContextFiles) options.contextFiles = [];
    const additions = [options.appendSystemPrompt, assignment.systemPrompt, ...skills];
    options.appendSystemPrompt = additions.filter(Boolean).join("\n\n");
  });
}
