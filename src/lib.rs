//! How often was the limit exceeded? This crate is a gRPC service that answers exactly, the
//! `exceed` command, and a client.
//!
//! The library offers the [`Client`]. It talks to a running `exceed serve`, or to the same
//! service inside the process:
//!
//! ```
//! use exceed::{Client, Decimal, RangeQuery};
//!
//! # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
//! let client = Client::in_process();
//! let pm10: [Decimal; 3] = ["48.2".parse()?, "50.0".parse()?, "50.3".parse()?];
//! client.append("roof/PM10", Some(1), pm10).await?;
//!
//! let counts = client.count_above("roof/PM10", &[RangeQuery::new(1..=3, "50".parse()?)]).await?;
//! assert_eq!((counts[0].above, counts[0].present), (1, 3));
//! # Ok(()) }
//! ```
//!
//! [`Client::ingest`] stores timed readings of many series, [`Client::count_periods_above`] counts
//! their hours or days, [`Client::assess`] gives a norm's verdicts, and [`Client::status`] tells
//! where the running year stands. The gRPC API in `proto/` offers all of this and more, in any language.

// Data flows one way. A module imports only those in later groups; `docs/design.md` has the map.
mod cli;

mod import;
mod judge;
mod report;
mod server;

mod client;
mod grpc;
mod http;

mod api;

mod actor;
mod wire;

mod assess;
mod series;
mod store;

mod budget;
mod metrics;

mod allocator;
mod index;
mod model;
mod trust;

/// The allocator of the binary. It is no part of the library's API.
#[doc(hidden)]
pub use allocator::Allocator as __Allocator;
pub use assess::{Period, RuleState, Verdict};
/// The entry point of the binary. It is no part of the library's API.
#[doc(hidden)]
pub use cli::main as __cli_main;
pub use client::{
    Ack, Acks, Answers, Client, ClientBuilder, Count, DeclaredSeries, Gateway, IngestOptions,
    NormQuery, PeriodQuery, PeriodsAbove, RangeQuery, RefusedReading, Results, RuleStatus,
    RuleVerdict, Sensor, SkippedSeries, StatusQuery, StreamOptions,
};
pub use model::{Decimal, Error, Reason, Stamps};

impl Client {
    /// Starts the service inside this process, and returns a client that speaks gRPC to it.
    /// Nothing is kept on disk, and the service ends with the last of its clients and streams.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn in_process() -> Self {
        Self::over(server::in_process())
    }
}
