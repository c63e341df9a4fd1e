//! Serves the metrics over plain HTTP.

use std::{sync::Arc, time::Duration};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::connection;
use crate::{api::Api, budget::Budget, model::limits, report::status_gauges};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SCRAPES_AT_ONCE: usize = 8;
/// How long a scrape waits for the status to catch up.
const STATUS_WAIT: Duration = Duration::from_secs(2);

/// `axum::serve` would neither limit the connections nor time out a silent one.
pub(super) async fn serve(listener: TcpListener, api: Api, budget: Arc<Budget>) {
    let permits = Arc::new(Semaphore::new(SCRAPES_AT_ONCE));
    let scrape = move || async move { ([(CONTENT_TYPE, OPEN_METRICS)], page(api, &budget).await) };
    let elsewhere = (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n");
    let routes = Router::new().route("/metrics", get(scrape)).fallback(elsewhere);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let socket = TokioIo::new(connection::next(&listener).await);
        let routes = TowerToHyperService::new(routes.clone());
        let scrape = http1::Builder::new().keep_alive(false).serve_connection(socket, routes);
        tokio::spawn(async move { drop((timeout(limits::GREETING, scrape).await, permit)) });
    }
}

async fn page(api: Api, budget: &Budget) -> String {
    let own = api.metrics.scrape(budget);
    if api.served_norms().is_empty() {
        return own;
    }
    let is_current = matches!(timeout(STATUS_WAIT, api.check_served_status()).await, Ok(Ok(())));
    let status = move || status_gauges(api.served_norms(), &api.served_status(), is_current);
    tokio::task::spawn_blocking(status).await.expect("writing gauges does not panic") + &own
}
