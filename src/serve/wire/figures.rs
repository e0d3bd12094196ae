//! A run's figures as Pi gets them. Pi stores both in the parent's session, so their keys may not change.

use serde::Serialize;

use crate::{runs, usage};

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<String>,
    elapsed_ms: u64,
    tool_calls: u32,
    tokens: u64,
    cost: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
}

impl From<runs::Stats> for Stats {
    fn from(stats: runs::Stats) -> Self {
        Self {
            status: stats.status.into(),
            queued: stats.queued,
            model: stats.model,
            thinking: stats.thinking.map(|level| level.to_string()),
            elapsed_ms: stats.elapsed_ms,
            tool_calls: stats.tool_calls,
            tokens: stats.tokens,
            cost: stats.cost,
            tool: stats.tool,
            retry: stats.retry,
            truncated: stats.truncated,
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Running,
    Done,
    Failed,
    Timeout,
    Aborted,
    Interrupted,
}

impl From<runs::Status> for Status {
    fn from(status: runs::Status) -> Self {
        match status {
            runs::Status::Running => Self::Running,
            runs::Status::Done => Self::Done,
            runs::Status::Failed => Self::Failed,
            runs::Status::Timeout => Self::Timeout,
            runs::Status::Aborted => Self::Aborted,
            runs::Status::Interrupted => Self::Interrupted,
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    total_tokens: u64,
    cost: Cost,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct Cost {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
    total: f64,
}

impl From<usage::Usage> for Usage {
    fn from(usage::Usage { input, output, cache_read, cache_write, total_tokens, cost }: usage::Usage) -> Self {
        Self { input, output, cache_read, cache_write, total_tokens, cost: cost.into() }
    }
}

impl From<usage::Cost> for Cost {
    fn from(usage::Cost { input, output, cache_read, cache_write, total }: usage::Cost) -> Self {
        Self { input, output, cache_read, cache_write, total }
    }
}
