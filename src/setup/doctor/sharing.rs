//! Whether children share a worker, and which extensions keep theirs from it.

use super::report::{Check, Level};
use crate::events::Misfit;
use crate::pi::{Launch, try_sharing, unchanged_misfits};
use crate::store::{AgentDir, blocking};

const TOPIC: &str = "sharing";
const REMEDY: &str = "Children that load it work as before, but start more slowly. \
    Set \"shareProcesses\" to true if what it does may reach other children.";

pub async fn check(agent_dir: &AgentDir, launch: &Launch) -> Vec<Check> {
    let finding = match try_sharing(launch).await {
        Ok(()) => "Children share a process.".to_owned(),
        Err(cause) => format!("Each child has a process of its own, because {cause}"),
    };
    // Afterwards, since the try may have found one.
    let agent_dir = agent_dir.clone();
    let misfits = blocking(move || unchanged_misfits(&agent_dir)).await;
    let name = |Misfit { extension, reason, .. }| {
        let finding =
            format!("The extension {} cannot be kept apart from other children: it {reason}", extension.display());
        Check::new(TOPIC, Level::Warning, finding).fix(REMEDY)
    };
    [Check::new(TOPIC, Level::Ok, finding)].into_iter().chain(misfits.into_iter().map(name)).collect()
}
