//! Takes the children's dialogs to the person at the parent, one at a time.

use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::lines::Outbox;
use super::wire::Outbound;
use crate::child::Question;

/// The latest answer, with the number of its dialog, so that a late one is not taken for the next.
#[derive(Default)]
pub struct Dialogs(watch::Sender<(u64, Option<Value>)>);

impl Dialogs {
    pub fn answer(&self, id: u64, value: Option<Value>) {
        self.0.send_if_modified(|latest| {
            let is_newer = id > latest.0;
            if is_newer {
                *latest = (id, value);
            }
            is_newer
        });
    }

    pub async fn relay(&self, questions: &mut mpsc::Receiver<Question>, outbox: &Outbox) {
        let (mut answers, mut id) = (self.0.subscribe(), 0);
        while let Some(Question { label, dialog, mut answer }) = questions.recv().await {
            if answer.is_closed() {
                continue;
            }
            id += 1;
            outbox.send(Outbound::Dialog { id, label, dialog }).await;
            let given =
                async { answers.wait_for(|latest| latest.0 == id).await.ok().and_then(|latest| latest.1.clone()) };
            tokio::select! {
                value = given => if let Some(value) = value {
                    let _ = answer.send(value);
                },
                () = answer.closed() => outbox.send(Outbound::DialogClosed).await,
            }
        }
    }
}
