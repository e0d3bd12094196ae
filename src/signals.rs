//! Turns the ways of asking this process to end into a cancellation, so that runs end with a receipt.

use tokio_util::sync::CancellationToken;

/// A signal that cannot be handled keeps its default effect, and the children's trees still end.
pub fn cancel_on_request_to_end(cancel: &CancellationToken) {
    #[cfg(unix)]
    let listeners = {
        use tokio::signal::unix::{SignalKind, signal};
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal)
    };
    #[cfg(windows)]
    let listeners = [tokio::signal::windows::ctrl_c()];

    for mut listener in listeners.into_iter().flatten() {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            listener.recv().await;
            cancel.cancel();
        });
    }
}
