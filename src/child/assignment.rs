//! What the helper in a child is told about its task.

use super::{Plan, Structured};
use crate::events::STRUCTURED_TOOL;
use crate::parent::Parent;
use crate::pi::Assignment;

const BRIEFING: &str = "You are a subagent: work alone, and put all that the caller needs in your last message. \
    If you are blocked, end with the question.";
/// A few alike may be meant, as for several tries at one task.
const MAX_SAME_CALLS: usize = 10;

pub(super) fn assignment(parent: &Parent, plan: &Plan, structured: Option<&Structured>) -> Assignment {
    let tools = plan.tools.clone();
    let structured_tool = structured.map(|_| STRUCTURED_TOOL.to_owned());
    let submit = structured.map(Structured::instructions);
    let agent_prompt = plan.agent_prompt.as_deref();
    let prompts = [Some(BRIEFING), agent_prompt.filter(|_| !plan.prompt.replaces), submit.as_deref()];
    Assignment {
        tools: tools.active.into_iter().chain(structured_tool).collect(),
        indirect_tools: tools.indirect,
        denied_tools: tools.denied,
        expected_tools: tools.expected,
        required_tools: tools.required,
        system_prompt: prompts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
        replacement_prompt: agent_prompt.filter(|_| plan.prompt.replaces).map(str::to_owned),
        skills: plan.prompt.skills.clone(),
        expands_template: plan.expands_template,
        hides_skill_list: plan.prompt.hides_skill_list,
        hides_context_files: plan.prompt.hides_context_files,
        worktrees: plan.outer_worktrees.iter().cloned().chain(plan.worktree.as_ref().map(Into::into)).collect(),
        worktree_start: None,
        permission_rules: None,
        output_schema: structured.map(|structured| structured.parameters.clone()),
        max_same_calls: plan.limits.stop_loops.then_some(MAX_SAME_CALLS),
        api_keys: parent.api_keys.clone(),
        command_key: None,
    }
}
