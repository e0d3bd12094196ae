//! One child's requests, as its provider's throttle sees them. `extension/child/pacing.ts` is the other side.
//!
//! A child makes its requests freely until it is paced. From then on each waits, in the child, for a permit.

use std::future::pending;
use std::mem;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::runs::admission::{GaveUp, InFlight, ProviderError, Throttle};

pub struct Pacer {
    throttle: Throttle,
    is_paced: bool,
    request: Request,
}

enum Request {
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
        Self { throttle, is_paced: false, request: Request::None }
    }

    pub fn is_limited(&self) -> bool {
        self.throttle.is_limited()
    }

    /// Whether this is news, which the child must be told.
    pub fn pace(&mut self) -> bool {
        !mem::replace(&mut self.is_paced, true)
    }

    pub fn is_backing_off(&self) -> bool {
        matches!(self.request, Request::Waiting(_)) && self.is_limited()
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.request, Request::InFlight(_))
    }

    pub fn begin_request(&mut self) {
        self.request = if self.is_paced {
            Request::Waiting(self.throttle.clone().permit().boxed())
        } else {
            Request::InFlight(self.throttle.count())
        };
    }

    /// A child that was paced a moment too late has made its request without a permit.
    fn take_request(&mut self) -> InFlight {
        match mem::replace(&mut self.request, Request::None) {
            Request::InFlight(request) => request,
            Request::None | Request::Waiting(_) => self.throttle.count(),
        }
    }

    pub fn succeeded(&mut self) {
        self.take_request().succeeded();
    }

    pub fn drop_request(&mut self) {
        self.request = Request::None;
    }

    /// Whether the request is worth making again, for a child that offers to.
    pub fn failed(&mut self, error: &str, retry_after: Option<Duration>) -> Result<bool, GaveUp> {
        // The child paces itself after any failure.
        self.is_paced = true;
        let request = self.take_request();
        let is_rate_limit = ProviderError::of(error) == ProviderError::RateLimit;
        if is_rate_limit { request.refused(retry_after).map(|()| true) } else { Ok(false) }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> PacerEvent {
        match &mut self.request {
            Request::Waiting(permit) => {
                let permitted = permit.await;
                self.request = Request::None;
                permitted.map_or_else(PacerEvent::GaveUp, |request| {
                    self.request = Request::InFlight(request);
                    PacerEvent::Permitted
                })
            }
            _ if self.is_paced => pending().await,
            _ => self.throttle.limited().map(|()| PacerEvent::Limited).await,
        }
    }
}
