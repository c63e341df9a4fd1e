//! Checked types. Input is parsed into these once, at the edge; nothing here does I/O.

mod decimal;
mod error;
pub(crate) mod limits;
mod metadata;
mod name;
mod pollutant;
mod reading;
mod time;
mod unit;

pub use decimal::Decimal;
pub(crate) use decimal::{NANOS_PER_UNIT, format_nanos};
pub use error::{Error, Reason};
pub(crate) use error::{Result, quoted};
pub(crate) use metadata::{Metadata, Stamps};
pub(crate) use name::{Pattern, SeriesId, SeriesName};
pub(crate) use pollutant::Pollutant;
pub(crate) use reading::Reading;
pub(crate) use time::{Step, Time, TimeRange, Zone};
pub(crate) use unit::Unit;
