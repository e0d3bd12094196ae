//! What the host tells the extension without being asked.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::inspector;
use super::lines::Outbox;
use super::wire::Outbound;
use crate::child::{Host, Milestone};
use crate::runs::{Handle, PROGRESS_INTERVAL};
use crate::tools::Tools;
use crate::tools::progress::Progress;

const LIVE_INTERVAL: Duration = Duration::from_millis(250);

/// Reports on the run that request `id` waits for, whenever a person would see a difference.
pub async fn of_progress(id: u64, mut awaited: watch::Receiver<Option<Handle>>, outbox: &Outbox) -> Infallible {
    let mut shown = None;
    loop {
        let Ok(Some(run)) = awaited.wait_for(Option::is_some).await.map(|run| run.clone()) else {
            return std::future::pending().await;
        };
        let progress = Progress::of(&run);
        let mut visible = progress.clone();
        visible.details.stats.iter_mut().for_each(|stats| stats.elapsed_ms /= 1000);
        if shown.as_ref() != Some(&visible) {
            shown = Some(visible);
            outbox.send(Outbound::Progress { id, progress }).await;
        }
        sleep(PROGRESS_INTERVAL).await;
    }
}

pub async fn of_ended_runs(tools: &Tools, outbox: &Outbox) -> Infallible {
    let mut told = tools.ended_so_far();
    loop {
        tools.gather_ended(told).await;
        told = tools.ended_so_far();
        outbox.send(Outbound::ResultWaiting).await;
    }
}

/// The last report of each busy spell is an empty one.
pub async fn of_live_runs(host: &Host, outbox: &Outbox) -> Infallible {
    loop {
        let was_empty = host.runs.running().is_empty();
        outbox.send(Outbound::Live { live: inspector::live(&host.runs) }).await;
        if was_empty {
            host.runs.until(|running| !running.is_empty()).await;
        }
        sleep(LIVE_INTERVAL).await;
    }
}

pub async fn of_wanted_keys(mut providers: mpsc::UnboundedReceiver<String>, outbox: &Outbox) {
    while let Some(provider) = providers.recv().await {
        outbox.send(Outbound::KeyWanted { provider }).await;
    }
}

pub async fn of_children(mut announcements: mpsc::UnboundedReceiver<(Milestone, Value)>, outbox: &Outbox) {
    while let Some((milestone, data)) = announcements.recv().await {
        outbox.send(Outbound::Announcement { milestone, data }).await;
    }
}
