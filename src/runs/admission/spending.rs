//! A cost limit that several children share.

use tokio::sync::watch;

/// Each child adds what it spends as it goes, so the total counts running children too.
#[derive(Clone, Debug)]
pub struct Spending {
    /// Dollars, as is `spent`.
    limit: f64,
    spent: watch::Sender<f64>,
}

impl Spending {
    pub fn up_to(limit: f64) -> Self {
        Self { limit, spent: watch::Sender::new(0.0) }
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    pub fn add(&self, dollars: f64) {
        if dollars != 0.0 {
            self.spent.send_modify(|spent| *spent += dollars);
        }
    }

    pub fn is_used_up(&self) -> bool {
        reaches(*self.spent.borrow(), self.limit)
    }

    pub async fn used_up(&self) {
        // It fails only when the sender is gone, and `self` holds that.
        let _ = self.spent.subscribe().wait_for(|spent| reaches(*spent, self.limit)).await;
    }
}

/// Ten sums of $0.10 come to a little under $1 in floating point.
pub fn reaches(spent: f64, limit: f64) -> bool {
    spent >= limit * (1.0 - 1e-9)
}
