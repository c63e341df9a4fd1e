//! Checked types. Input is parsed into these once, at the edge; nothing here does I/O.

mod change;
mod decimal;
mod digits;
mod error;
mod info;
mod ingest;
pub(crate) mod limits;
mod metadata;
mod name;
mod pollutant;
mod reading;
mod request;
mod shard;
mod summary;
mod time;
mod unit;
mod upkeep;

pub(crate) use change::{Change, Event, Record};
pub use decimal::Decimal;
pub(crate) use decimal::{NANOS_PER_UNIT, format_nanos};
pub(crate) use digits::{digit_sum, top_bits};
pub use error::{Error, Reason};
pub(crate) use error::{Result, quoted};
pub(crate) use info::{SeriesInfo, SeriesSlice};
pub(crate) use ingest::{
    Declaration, ForwardedBatch, ForwardedSeries, IngestAck, IngestBatch, Rejection,
};
pub(crate) use metadata::Metadata;
pub use metadata::Stamps;
pub(crate) use name::{Pattern, Selection, SeriesId, SeriesName};
pub(crate) use pollutant::Pollutant;
pub(crate) use reading::{Reading, SENTINELS};
pub(crate) use request::{
    Burst, BurstQuery, Counts, DayTotal, Extent, OnConflict, Open, Place, Position, Query, Reply,
    Request, SessionOptions, WindowEnd, check_end,
};
pub(crate) use shard::{NodeId, Owner, Peer, Shard, ShardMap, ShardSet};
pub(crate) use summary::Summary;
pub(crate) use time::{Step, Time, TimeRange, Zone};
pub(crate) use unit::Unit;
pub(crate) use upkeep::{
    Action, Author, HistoryEntry, Invalidation, MetadataField, Operation, Upkeep,
};
