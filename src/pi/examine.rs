//! Questions to a Pi that is started only to answer them.

use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::channel::Channel;
use super::helper;
use super::launch::Launch;
use super::process::PiProcess;
use super::session::{ChildEvent, Closing};
use super::start::{FailedStart, REPLY_PATIENCE, StartError, request, start_alone};
use crate::error::{Result, refusal};
use crate::events::{HelperReport, Lack, Signal};
use crate::model::Catalog;
use crate::text::one_line;

const STDERR_IN_AN_ERROR: usize = 600;

/// The models that have credentials, for when there is no parent to say.
pub async fn available_models(launch: &Launch) -> Result<Catalog> {
    models_and(launch, async |_| ()).await.map(|(models, ())| models)
}

/// Those, and what the probes of `extension/pi-internals/` find.
pub async fn models_and_lacks(launch: &Launch) -> Result<(Catalog, Result<Vec<Lack>>)> {
    let in_time = async |process: &mut PiProcess| {
        let lacks = timeout(REPLY_PATIENCE, probe(process)).await.unwrap_or(Err(StartError::Silent));
        lacks.map_err(|error| refusal!(Failed, "Pi's internals could not be probed. {}", describe(error.into())))
    };
    models_and(launch, in_time).await
}

async fn models_and<T>(launch: &Launch, ask_more: impl AsyncFnOnce(&mut PiProcess) -> T) -> Result<(Catalog, T)> {
    let asked = async {
        let never = CancellationToken::new();
        let (mut process, _) = start_alone(launch, None, None, &never).await?;
        let listed = request(&mut process, json!({ "type": "get_available_models" }), &never).await;
        let more = ask_more(&mut process).await;
        process.end(Closing::Unused).await;
        Ok((listed?.models, more))
    };
    asked.await.map_err(|failed| refusal!(Failed, "Pi could not list its models. {}", describe(failed)))
}

async fn probe(process: &mut PiProcess) -> Result<Vec<Lack>, StartError> {
    let id = process.rpc.request(helper::order("probe", ()));
    loop {
        match process.next().await {
            ChildEvent::Signal(Signal::Helper(HelperReport::Lacks(lacks))) => return Ok(lacks),
            ChildEvent::Signal(Signal::Helper(HelperReport::Failure(cause))) => return Err(StartError::Refused(cause)),
            ChildEvent::Signal(Signal::Response(response)) if response.id == id => {
                return Err(StartError::Refused(response.error.unwrap_or_else(|| "it made no report.".to_owned())));
            }
            ChildEvent::Signal(Signal::Dialog { id, .. }) => process.rpc.answer_dialog(&id, None),
            ChildEvent::Gone(exit) => return Err(StartError::Gone(exit)),
            ChildEvent::Signal(_) | ChildEvent::Output => {}
        }
    }
}

fn describe(FailedStart { error, stderr }: FailedStart) -> String {
    one_line(&format!("{error} {stderr}"), STDERR_IN_AN_ERROR)
}
