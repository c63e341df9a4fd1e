//! Serves the metrics over plain HTTP.

use std::{future::ready, sync::Arc};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::connection;
use crate::{budget::Budget, metrics::Metrics, model::limits};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SCRAPES_AT_ONCE: usize = 8;

/// `axum::serve` would neither limit the connections nor time out a silent one.
pub(super) async fn serve(listener: TcpListener, metrics: Arc<Metrics>, budget: Arc<Budget>) {
    let permits = Arc::new(Semaphore::new(SCRAPES_AT_ONCE));
    let scrape = move || ready(([(CONTENT_TYPE, OPEN_METRICS)], metrics.scrape(&budget)));
    let elsewhere = (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n");
    let routes = Router::new().route("/metrics", get(scrape)).fallback(elsewhere);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let socket = TokioIo::new(connection::next(&listener).await);
        let routes = TowerToHyperService::new(routes.clone());
        let scrape = http1::Builder::new().keep_alive(false).serve_connection(socket, routes);
        tokio::spawn(async move { drop((timeout(limits::GREETING, scrape).await, permit)) });
    }
}
