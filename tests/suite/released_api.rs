//! Uses every public Rust item of the first release. If this stops compiling, so would a user's
//! program. Add to it, but change nothing that is here.

use std::{
    fmt::{Debug, Display},
    hash::Hash,
    ops::RangeInclusive,
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
    time::Duration,
};

use exceed::{
    Answers, Client, ClientBuilder, Count, Decimal, Error, RangeQuery, Reason, Sensor,
    StreamOptions,
};

macro_rules! assert_implements {
    ($($type:ty: [$($bounds:tt)*],)*) => {$(
        const _: () = {
            const fn check<T: $($bounds)* + Debug + Send + Sync + Unpin + 'static>() {}
            check::<$type>()
        };
    )*};
}

trait Unwinds: UnwindSafe + RefUnwindSafe {}
impl<T: UnwindSafe + RefUnwindSafe> Unwinds for T {}

assert_implements! {
    Answers: [Unwinds],
    Client: [Clone],
    ClientBuilder: [Unwinds],
    Count: [Copy + Default + Eq + Unwinds],
    Decimal: [Copy + Default + Ord + Hash + Display + FromStr<Err = Error> + Unwinds],
    Error: [Clone + std::error::Error + Unwinds],
    RangeQuery: [Clone + Eq + Unwinds],
    Reason: [Copy + Eq + Hash + Unwinds],
    Sensor: [Unwinds],
    StreamOptions: [Clone + Default + Unwinds],
}

const _: fn() -> Client = Client::in_process;
const _: fn(ClientBuilder) -> Result<Client, Error> = ClientBuilder::build;
const _: fn(i64, u32) -> Result<Decimal, Error> = Decimal::from_scaled;
const _: fn(&Error) -> Reason = Error::reason;
const _: fn(&Error) -> Option<(&str, u64)> = Error::item;
const _: fn(RangeInclusive<u64>, Decimal) -> RangeQuery = RangeQuery::new;
const _: fn(StreamOptions, u64) -> StreamOptions = StreamOptions::first_position;
const _: fn(StreamOptions, Duration) -> StreamOptions = StreamOptions::give_up_after;
const _: fn(Count) -> (u64, u64) = |Count { above, present, .. }| (above, present);

#[expect(dead_code, reason = "it only has to compile")]
const fn const_functions(decimal: Decimal, reason: Reason) -> (i64, &'static str) {
    (decimal.nanos(), reason.as_str())
}

#[expect(dead_code, reason = "it only has to compile")]
fn builder(
    url: impl Into<String>,
    token: impl Into<String>,
    pem: impl Into<Vec<u8>>,
) -> ClientBuilder {
    Client::builder(url).token(token).ca_certificate(pem)
}

/// The arguments are as general as the release took them, and every future can be spawned.
#[expect(dead_code, reason = "it only has to compile")]
fn async_functions<V: Into<Option<Decimal>> + Send>(
    (client, sensor, answers): (&Client, &Sensor, &mut Answers),
    (series, queries, ranges): (&str, &[RangeQuery], &[RangeInclusive<u64>]),
    (days, threshold): (&[(Decimal, u32)], Decimal),
    [values, more_values]: [impl IntoIterator<Item = V> + Send; 2],
    (value, position, k): (V, Option<u64>, u64),
) {
    fn gives<T>(_: impl Future<Output = Result<T, Error>> + Send) {}
    gives::<u64>(client.append(series, position, values));
    gives::<Vec<Count>>(client.count_above(series, queries));
    gives::<Vec<Count>>(client.count_values_above(more_values, queries));
    gives::<Vec<u64>>(client.count_means_above(days, threshold, ranges));
    gives::<(Sensor, Answers)>(client.observe());
    gives::<(Sensor, Answers)>(client.observe_series(series, StreamOptions::default()));
    gives::<()>(sensor.measure(value));
    gives::<()>(sensor.query(k));
    gives::<Option<u64>>(answers.next());
}

/// A program can cast a reason to its number, so new reasons go last.
#[test]
fn every_released_reason_keeps_its_name_and_its_discriminant() {
    let released = [
        (Reason::InvalidDecimal, "INVALID_DECIMAL"),
        (Reason::InvalidRange, "INVALID_RANGE"),
        (Reason::InvalidTime, "INVALID_TIME"),
        (Reason::InvalidName, "INVALID_NAME"),
        (Reason::InvalidNorm, "INVALID_NORM"),
        (Reason::InvalidRequest, "INVALID_REQUEST"),
        (Reason::PastEnd, "PAST_END"),
        (Reason::PositionGap, "POSITION_GAP"),
        (Reason::ReadingConflict, "READING_CONFLICT"),
        (Reason::MetadataConflict, "METADATA_CONFLICT"),
        (Reason::WrongSeriesKind, "WRONG_SERIES_KIND"),
        (Reason::SeriesNotFound, "SERIES_NOT_FOUND"),
        (Reason::SeriesChanged, "SERIES_CHANGED"),
        (Reason::LimitExceeded, "LIMIT_EXCEEDED"),
        (Reason::Busy, "BUSY"),
        (Reason::MemoryFull, "MEMORY_FULL"),
        (Reason::DiskFull, "DISK_FULL"),
        (Reason::Unauthenticated, "UNAUTHENTICATED"),
        (Reason::PermissionDenied, "PERMISSION_DENIED"),
        (Reason::Unavailable, "UNAVAILABLE"),
        (Reason::InvalidSetup, "INVALID_SETUP"),
        (Reason::Storage, "STORAGE"),
        (Reason::Internal, "INTERNAL"),
    ];
    for (index, (reason, name)) in released.into_iter().enumerate() {
        assert_eq!((reason as usize, reason.as_str()), (index, name));
    }
}
