//! What the inspector and the widget ask for, in the types that they draw. Nothing here changes a run.

mod actions;
mod conversation;
mod overview;
mod row;
mod run_page;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::conversation::{Direction, Position};
use self::overview::Overviews;
use self::row::Row;
use crate::catalogue::Filter;
use crate::error::Result;
use crate::runs::Registry;
use crate::store::blocking;
use crate::tools::{Tools, listing};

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
pub enum QueryResult {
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
    pub async fn answer(&self, tools: &Tools, project: &Path, query: Query) -> Result<QueryResult> {
        let catalogue = tools.catalogue();
        Ok(match query {
            Query::Overview { unfolded } => {
                QueryResult::Overview(self.overviews.of(catalogue, project, tools.session_id.clone(), unfolded).await)
            }
            Query::Listing => {
                let all = Filter::default();
                let list = move || {
                    listing::children_as_text(&Vec::from_iter(catalogue.children(&all).take(listing::DEFAULT_COUNT)))
                };
                QueryResult::Listing(blocking(list).await)
            }
            Query::RunPage { id } => QueryResult::RunPage(run_page::of(catalogue, id).await?),
            Query::Page { session, position, direction } => {
                QueryResult::Page(conversation::page(&tools.host.runs, session, position, direction).await?)
            }
            Query::Search { session, words, position, direction } => {
                QueryResult::Search(conversation::search(session, words, position, direction).await?)
            }
        })
    }
}

pub fn live(runs: &Registry) -> Live {
    Live { runs: runs.running().iter().filter(|run| run.parent().is_none()).map(|run| run.record().into()).collect() }
}
