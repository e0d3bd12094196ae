//! A first-come queue for `maxChildren`. Not a semaphore, because each call brings its own limit.

use tokio::sync::{Mutex, watch};

#[derive(Debug, Default)]
pub struct Queue {
    /// Held by the call at the head of the queue. Tokio grants it in order.
    head: Mutex<()>,
    taken: watch::Sender<usize>,
}

#[derive(Debug)]
pub struct Slot<'a>(&'a Queue);

impl Queue {
    pub async fn take(&self, limit: usize) -> Slot<'_> {
        let _head = self.head.lock().await;
        let _ = self.taken.subscribe().wait_for(|taken| *taken < limit).await;
        self.taken.send_modify(|taken| *taken += 1);
        Slot(self)
    }

    pub fn free(&self, limit: usize) -> usize {
        limit.saturating_sub(*self.taken.borrow())
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.taken.send_modify(|taken| *taken -= 1);
    }
}
