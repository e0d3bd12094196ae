//! Lets `@gotgenes/pi-permission-system` apply an agent's own rules to a child, where they only tighten the user's.

use super::Plan;
use crate::pi::PermissionRules;
use crate::settings::agents::{AgentRules, rules_for};
use crate::store::{AgentDir, blocking};

/// Call it once the child's folder exists, since the package reads rules there too.
pub(super) async fn settle(agent_dir: &AgentDir, plan: &mut Plan) -> Option<PermissionRules> {
    let agent = plan.agent.clone()?;
    let (name, agent_dir, cwd) = (agent.clone(), agent_dir.clone(), plan.cwd.clone());
    let enforced = match blocking(move || rules_for(&name, &agent_dir, &cwd)).await {
        AgentRules::None => return None,
        AgentRules::MayLoosen(how) => {
            return Some(PermissionRules::Withheld(format!(
                "The permission rules of agent {agent} are not applied, since {how}. The user's own rules hold."
            )));
        }
        AgentRules::Tighten(enforced) => enforced.unwrap_or_default(),
    };
    // The package reads less of YAML than we do, and perhaps another file.
    let ruled =
        plan.ruled.take().filter(|ruled| ruled.rules.iter().all(|(tool, rules)| enforced.get(tool) == Some(rules)));
    let mut tools = Vec::new();
    if let Some(ruled) = ruled {
        tools.extend(ruled.rules.into_iter().map(|(tool, _)| tool));
        plan.launch.tools.extend(tools.clone());
        plan.notes.splice(..ruled.notes_replaced.min(plan.notes.len()), ruled.notes);
    }
    Some(PermissionRules::Applied { agent, tools })
}
