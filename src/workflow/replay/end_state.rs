//! Notes, as a run ends, how it leaves all that its calls depend on. So no call waits for a look at the files.

use std::collections::BTreeSet;

use super::repository::content;
use super::state::Lens;
use super::work;
use crate::error::Result;
use crate::store::{AgentDir, blocking};
use crate::workflow::folder::{EndState, Folder};
use crate::worktree::bulk;

pub async fn note_end_state(folder: &Folder, agent_dir: &AgentDir) -> Result<()> {
    let own = folder.clone();
    let (dependencies, awaited) = bulk(move || -> Result<_> {
        let lines = own.journal()?;
        let mut awaited = work::awaited(&lines);
        for (file, contents) in &mut awaited {
            contents.insert(content(file));
        }
        let bases = lines.into_iter().filter(|line| line.stored.is_some()).filter_map(|line| line.basis);
        Ok((bases.flat_map(|basis| basis.dependencies).collect::<BTreeSet<_>>(), awaited))
    })
    .await?;
    if dependencies.is_empty() {
        return Ok(());
    }
    let lens = Lens::new(agent_dir, awaited.clone()).await;
    let mut states = Vec::new();
    for dependency in dependencies {
        states.extend(lens.state(&dependency).await.map(|state| (dependency, state)));
    }
    let folder = folder.clone();
    blocking(move || folder.write_end_state(&EndState { states, awaited })).await
}
