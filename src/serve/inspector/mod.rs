//! What the inspector and the widget ask for, in the types that they draw. Nothing here changes a run.

mod actions;
mod conversation;
mod counts;
mod overview;
mod row;
mod run_page;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::conversation::{Direction, Position};
use self::overview::Overviews;
use self::row::Row;
use crate::child::Host;
use crate::error::Result;
use crate::inspect::listing::{self, Filter};
use crate::store::blocking;

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Query {
    /// With the children of the workflows whose ids are in `unfolded`.
    Overview {
        unfolded: Vec<String>,
    },
    /// What `list` prints, for where there is no screen.
    Listing,
    RunPage {
        id: String,
    },
    Page {
        session: PathBuf,
        position: Position,
        direction: Direction,
    },
    Search {
        session: PathBuf,
        words: String,
        position: Position,
        direction: Direction,
    },
}

/// One for each kind of [`Query`].
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(untagged)]
pub enum Answer {
    Overview(overview::Overview),
    Listing(String),
    RunPage(run_page::RunPage),
    Page(conversation::Page),
    Search(Option<[Position; 2]>),
}

/// What is running, without the children of workflows.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Live {
    runs: Vec<Row>,
}

#[derive(Default)]
pub struct Inspector {
    overviews: Overviews,
}

impl Inspector {
    pub async fn answer(&self, host: &Host, project: &Path, query: Query) -> Result<Answer> {
        Ok(match query {
            Query::Overview { unfolded } => Answer::Overview(self.overviews.of(host, project, &unfolded).await),
            Query::Listing => {
                let agent_dir = host.agent_dir.clone();
                let recent = move || listing::recent(&agent_dir, &Filter::default(), listing::DEFAULT_COUNT);
                Answer::Listing(listing::as_text(&blocking(recent).await))
            }
            Query::RunPage { id } => Answer::RunPage(run_page::of(host, id).await?),
            Query::Page { session, position, direction } => {
                Answer::Page(conversation::page(&host.runs, session, position, direction).await?)
            }
            Query::Search { session, words, position, direction } => {
                Answer::Search(conversation::search(session, words, position, direction).await?)
            }
        })
    }
}

pub fn live(host: &Host) -> Live {
    let running = host.runs.running();
    Live { runs: running.iter().filter(|run| run.parent().is_none()).map(|run| Row::running(run, &running)).collect() }
}
