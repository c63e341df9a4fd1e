//! Serves the metrics over plain HTTP.

use std::{convert::Infallible, sync::Arc};

use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::connection;
use crate::model::limits;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SCRAPES_AT_ONCE: usize = 8;

pub(super) async fn serve(listener: TcpListener, registry: Registry) {
    let (registry, places) = (Arc::new(registry), Arc::new(Semaphore::new(SCRAPES_AT_ONCE)));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (socket, registry) = (connection::next(&listener).await, registry.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| std::future::ready(respond(&registry, &request)));
            let scrape = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(socket), service);
            timeout(limits::GREETING, scrape).await.ok();
            drop(place);
        });
    }
}

fn respond(
    registry: &Registry,
    request: &Request<Incoming>,
) -> Result<Response<String>, Infallible> {
    let mut response = Response::new(String::new());
    if request.uri().path() == "/metrics" {
        encode(response.body_mut(), registry).expect("a string takes any text");
        response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(OPEN_METRICS));
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
        response.body_mut().push_str("The metrics are at /metrics.\n");
    }
    Ok(response)
}
