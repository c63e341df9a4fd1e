//! A typed client: it splits big batches, and resumes streams.

mod assessment;
mod backoff;
mod batch;
mod catalog;
mod connect;
mod declared;
mod failover;
mod gateway;
mod ingest;
mod resume;
mod split;
mod status;
mod stream;
mod verdicts;

pub use batch::{Count, RangeQuery};
pub(crate) use connect::endpoint;
pub use connect::{Client, ClientBuilder};
pub use declared::DeclaredSeries;
pub use gateway::{Ack, Acks, Gateway, IngestOptions, RefusedReading};
pub use status::{RuleStatus, StatusQuery};
pub use stream::{Answers, Sensor, StreamOptions};
pub use verdicts::{NormQuery, PeriodQuery, PeriodsAbove, Results, RuleVerdict, SkippedSeries};
