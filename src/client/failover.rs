//! Calls one node of a cluster until it fails, and then the next.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use tokio::{sync::Mutex, time::timeout};
use tonic::{
    Code, Status,
    body::Body,
    transport::{Channel, Endpoint, Error},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::{Service, ServiceExt};

const HEALTH_WAIT: Duration = Duration::from_secs(1);

/// A call that has been sent is never sent again, since it may have arrived.
#[derive(Clone)]
pub(super) struct Failover(Arc<Mutex<Nodes>>);

struct Nodes {
    /// The next one to try comes first.
    endpoints: Vec<Endpoint>,
    /// The connection in use, and whether a call on it has failed.
    current: Option<(Channel, Arc<AtomicBool>)>,
}

impl Failover {
    /// There is at least one endpoint.
    pub(super) fn new(endpoints: Vec<Endpoint>) -> Self {
        Self(Arc::new(Mutex::new(Nodes { endpoints, current: None })))
    }
}

impl Nodes {
    /// Tries each node once at most. The last needs no health check, since the call will tell.
    async fn connection(&mut self) -> Result<(Channel, Arc<AtomicBool>), Error> {
        if let Some(current) = self.current.as_ref().filter(|it| !it.1.load(Relaxed)) {
            return Ok(current.clone());
        }
        let mut left = self.endpoints.len();
        loop {
            let endpoint = self.endpoints[0].clone();
            self.endpoints.rotate_left(1);
            left -= 1;
            match endpoint.connect().await {
                Ok(channel) if left == 0 || is_serving(channel.clone()).await => {
                    return Ok(self.current.insert((channel, Arc::default())).clone());
                }
                Err(error) if left == 0 => return Err(error),
                _ => {}
            }
        }
    }
}

/// The kernel accepts connections for a paused process too.
async fn is_serving(channel: Channel) -> bool {
    let mut health = HealthClient::new(channel);
    let answer = timeout(HEALTH_WAIT, health.check(HealthCheckRequest::default())).await;
    matches!(answer, Ok(Ok(it)) if it.get_ref().status() == ServingStatus::Serving)
}

impl Service<Request<Body>> for Failover {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response<Body>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let nodes = self.0.clone();
        Box::pin(async move {
            let (channel, has_failed) = nodes.lock().await.connection().await?;
            let fail = move || has_failed.store(true, Relaxed);
            let response = channel.oneshot(request).await.inspect_err(|_| fail())?;
            // A node that has lost its database still answers, but only with this.
            let check = {
                let fail = fail.clone();
                move |headers: &HeaderMap| {
                    if Status::from_header_map(headers)
                        .is_some_and(|it| it.code() == Code::Unavailable)
                    {
                        fail();
                    }
                }
            };
            check(response.headers());
            Ok(response.map(|body| {
                let body = body.inspect_err(move |_| fail());
                Body::new(
                    body.inspect_frame(move |it| it.trailers_ref().into_iter().for_each(&check)),
                )
            }))
        })
    }
}
