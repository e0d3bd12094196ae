//! Reads a background run's result back from the ledger.

use std::sync::Arc;

use super::ledger::{Ledger, LedgerEntry};
use crate::child::{Ending, Receipt, isolation};
use crate::run_result::RunResult;
use crate::settings::config::Config;
use crate::store::{AgentDir, Answer, blocking};

impl RunResult {
    /// What cannot be read is reported as a failure, so that it never holds up the others.
    pub(super) async fn load(record: LedgerEntry, ledger: &Ledger, agent_dir: &AgentDir, config: &Arc<Config>) -> Self {
        let (ledger, agent_dir, config) = (ledger.clone(), agent_dir.clone(), Arc::clone(config));
        let has_lost_its_host = record.has_lost_its_host();
        let LedgerEntry { id, child: Some(mut ending), .. } = record else {
            return blocking(move || Self::of_workflow(&ledger, &agent_dir, &record.id, &config)).await;
        };
        if has_lost_its_host && let Some(session) = &ending.session {
            ending.notes.extend(isolation::after_crash(session).await);
        }
        blocking(move || {
            if has_lost_its_host {
                ending.catch_up(&id);
                ending.interrupt();
            }
            let answer = ledger.answer(&id).unwrap_or_else(|error| {
                ending.lose_answer(&error);
                Answer::default()
            });
            Self::Child(Box::new(Receipt::new(ending, answer, &config)))
        })
        .await
    }

    pub(super) fn of_workflow(ledger: &Ledger, agent_dir: &AgentDir, id: &str, config: &Config) -> Self {
        match ledger.completion(agent_dir, id) {
            Ok(result) => Self::Workflow(result),
            Err(error) => Self::Child(Box::new(Receipt::new(Ending::failed(&error), Answer::default(), config))),
        }
    }
}
