//! What the host tells the extension without being asked.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use super::server::{Exchange, Server};
use super::wire::{Outbound, Progress};
use crate::runs::{PROGRESS_INTERVAL, Stats};

const LIVE_INTERVAL: Duration = Duration::from_millis(250);

/// Runs `work`, and reports `progress` whenever a person would see a difference.
pub async fn with_progress<T>(
    server: &Server,
    exchange: &Exchange,
    work: impl Future<Output = T>,
    progress: impl Fn() -> Progress,
) -> T {
    let report = async {
        let mut shown = None;
        loop {
            let progress = progress();
            let stats = Stats { elapsed_ms: progress.stats.elapsed_ms / 1000, ..progress.stats.clone() };
            let visible = Some((progress.text.clone(), stats));
            if shown != visible {
                shown = visible;
                server.outbox.send(Outbound::Progress { id: exchange.id, progress }).await;
            }
            sleep(PROGRESS_INTERVAL).await;
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        never = report => never,
    }
}

pub async fn of_endings(server: &Server) -> Infallible {
    let mut told = 0;
    loop {
        server.board.gather_endings(told).await;
        told = server.board.background_endings();
        server.outbox.send(Outbound::ResultWaiting).await;
    }
}

/// The last report of each busy spell is an empty one.
pub async fn of_live_runs(server: &Server) -> Infallible {
    loop {
        let was_empty = server.board.is_empty();
        server.outbox.send(Outbound::Live { live: server.board.live() }).await;
        if was_empty {
            server.board.until_busy().await;
        }
        sleep(LIVE_INTERVAL).await;
    }
}
