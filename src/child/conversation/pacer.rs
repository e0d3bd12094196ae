//! One child's requests, as its provider's throttle sees them. `extension/child/pacing.ts` is the other side.
//!
//! A child makes its requests freely until it is paced. From then on each waits, in the child, for a permit.

use std::future::pending;
use std::mem;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::runs::Handle;
use crate::runs::admission::{GaveUp, InFlight, Throttle};

pub struct Pacer {
    throttle: Throttle,
    is_paced: bool,
    request: ModelRequest,
    /// The next request waits until this workflow is no longer paused.
    paused_with: Option<Handle>,
}

enum ModelRequest {
    None,
    Waiting(BoxFuture<'static, Result<InFlight, GaveUp>>),
    InFlight(InFlight),
}

pub enum PacerEvent {
    /// Another child met the provider's limit, so this one must be paced too.
    Limited,
    Permitted,
    GaveUp(GaveUp),
}

impl Pacer {
    pub fn new(throttle: Throttle) -> Self {
        Self { throttle, is_paced: false, request: ModelRequest::None, paused_with: None }
    }

    pub fn is_limited(&self) -> bool {
        self.throttle.is_limited()
    }

    /// Whether this is news, which the child must be told.
    pub fn pace(&mut self) -> bool {
        !mem::replace(&mut self.is_paced, true)
    }

    pub fn is_backing_off(&self) -> bool {
        matches!(self.request, ModelRequest::Waiting(_)) && self.is_limited()
    }

    pub fn is_waiting_for_reset(&self) -> bool {
        self.paused_with.is_some()
    }

    pub fn pause_with(&mut self, workflow: Handle) {
        self.paused_with = Some(workflow);
    }

    pub fn change_provider(&mut self, throttle: Throttle) {
        self.throttle = throttle;
    }

    /// Lets a request go that the throttle would not.
    pub fn force_request(&mut self) {
        self.request = ModelRequest::InFlight(self.throttle.count());
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.request, ModelRequest::InFlight(_))
    }

    pub fn begin_request(&mut self) {
        self.request = if self.is_paced {
            ModelRequest::Waiting(self.throttle.clone().permit().boxed())
        } else {
            ModelRequest::InFlight(self.throttle.count())
        };
    }

    /// A child that was paced a moment too late has made its request without a permit.
    fn take_request(&mut self) -> InFlight {
        match mem::replace(&mut self.request, ModelRequest::None) {
            ModelRequest::InFlight(request) => request,
            ModelRequest::None | ModelRequest::Waiting(_) => self.throttle.count(),
        }
    }

    pub fn succeeded(&mut self) {
        self.take_request().succeeded();
    }

    pub fn drop_request(&mut self) {
        self.request = ModelRequest::None;
    }

    pub fn failed(&mut self) -> InFlight {
        // The child paces itself after any failure.
        self.is_paced = true;
        self.take_request()
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> PacerEvent {
        if let (Some(workflow), ModelRequest::Waiting(_)) = (&self.paused_with, &self.request) {
            workflow.until(|workflow| !workflow.is_paused()).await;
            self.paused_with = None;
        }
        match &mut self.request {
            ModelRequest::Waiting(permit) => {
                let permitted = permit.await;
                self.request = ModelRequest::None;
                permitted.map_or_else(PacerEvent::GaveUp, |request| {
                    self.request = ModelRequest::InFlight(request);
                    PacerEvent::Permitted
                })
            }
            _ if self.is_paced => pending().await,
            _ => self.throttle.limited().map(|()| PacerEvent::Limited).await,
        }
    }
}
