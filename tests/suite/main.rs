//! The tests of the whole product: the real binary, over real sockets.

mod calls;
mod harness;
mod oracle;
#[path = "../support/postgres.rs"]
mod postgres;

mod access;
mod assessment;
mod batch;
mod browser;
mod catalog;
mod cluster;
mod eviction;
mod examples;
mod fairness;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod folder;
mod gateway;
mod import;
mod ingest;
mod line_protocol;
mod live_page;
mod released_api;
mod reports;
mod send;
mod sensor;
mod solve;
mod status;
mod stream;
mod timed;
mod tls;
mod upkeep;
