//! Batches of any size, split into calls that the server takes.

use std::{ops::RangeInclusive, sync::Arc};

use super::{
    Client,
    split::{Part, QUERIES_PER_CALL, VALUES_PER_CALL, add_up, to_wire},
};
use crate::{
    model::{Decimal, Error, Metadata, Position, Reading, Result, SeriesName, Time},
    wire::{
        self,
        proto::{self, count_above_request::Source, count_means_above_request::Days},
    },
};

/// With up to 10 bytes for each time, these fit a message.
const TIMED_PER_CALL: usize = 100_000;

/// How many readings in a range are above a threshold?
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeQuery {
    positions: RangeInclusive<u64>,
    threshold: Decimal,
}

impl RangeQuery {
    /// Positions start at 1.
    pub fn new(positions: RangeInclusive<u64>, threshold: Decimal) -> Self {
        Self { positions, threshold }
    }
}

/// The answer to a [`RangeQuery`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// Readings strictly above the threshold.
    pub above: u64,
    /// Readings that are not missing.
    pub present: u64,
}

fn readings(values: impl IntoIterator<Item = impl Into<Option<Decimal>>>) -> Vec<Reading> {
    values.into_iter().map(|value| value.into().into()).collect()
}

impl Client {
    /// Answers each query on a stored series. More than 30,000 queries take several calls, and
    /// each call sees the series as it is then.
    pub async fn count_above(&self, series: &str, queries: &[RangeQuery]) -> Result<Vec<Count>> {
        let mut counts = Vec::with_capacity(queries.len());
        for queries in queries.chunks(QUERIES_PER_CALL) {
            let asked: Vec<_> = queries
                .iter()
                .map(|query| {
                    let (first, last) = query.positions.clone().into_inner();
                    let range = proto::Range {
                        first_position: to_wire(first),
                        last_position: to_wire(last),
                    };
                    (range, query.threshold)
                })
                .collect();
            let answered = self.count(|| Source::Series(series.to_owned()), &asked).await;
            counts.extend(answered.map_err(|error| error.shifted(counts.len()))?);
        }
        Ok(counts)
    }

    /// Answers each query on `values`, which are not stored. `None` is a missing reading.
    ///
    /// ```
    /// use exceed::{Client, Decimal, RangeQuery};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let values: [Decimal; 3] = ["4.5".parse()?, "3.333".parse()?, "8.453".parse()?];
    /// let queries = [RangeQuery::new(1..=3, "3.333".parse()?)];
    /// let counts = Client::in_process().count_values_above(values, &queries).await?;
    /// assert_eq!(counts[0].above, 2);
    /// # Ok(()) }
    /// ```
    pub async fn count_values_above(
        &self,
        values: impl IntoIterator<Item = impl Into<Option<Decimal>>>,
        queries: &[RangeQuery],
    ) -> Result<Vec<Count>> {
        let values = Arc::new(readings(values));
        let ranges = queries.iter().map(|query| &query.positions);
        add_up(values.len(), "queries", ranges, |piece, parts| {
            let (client, values) = (self.clone(), values.clone());
            let asked: Vec<_> =
                parts.iter().map(|&(at, range)| (range, queries[at].threshold)).collect();
            async move {
                let source = || Source::Values(wire::encode_values(&values[piece.clone()]));
                client.count(source, &asked).await
            }
        })
        .await
    }

    /// Asks nothing, so that a later call finds the connection ready.
    pub(crate) async fn connect_early(self) {
        self.count(|| Source::Values(proto::Values::default()), &[]).await.ok();
    }

    async fn count(
        &self,
        source: impl Fn() -> Source,
        queries: &[(proto::Range, Decimal)],
    ) -> Result<Vec<Count>> {
        let call = async |queries, packed_queries| {
            let request =
                proto::CountAboveRequest { source: Some(source()), queries, packed_queries };
            let response = self.stub().count_above(request).await;
            response.map(tonic::Response::into_inner).map_err(Error::from_status)
        };
        let packed = proto::PackedQueries {
            first_positions: queries.iter().map(|query| query.0.first_position).collect(),
            last_positions: queries.iter().map(|query| query.0.last_position).collect(),
            thresholds: Some(wire::encode_values(&readings(queries.iter().map(|query| query.1)))),
        };
        let mut response = call(Vec::new(), Some(packed)).await?;
        // An older server does not see packed queries.
        if response.counts.len() < queries.len() {
            let queries = queries.iter().map(|(range, threshold)| proto::RangeQuery {
                first_position: range.first_position,
                last_position: range.last_position,
                threshold: threshold.to_string(),
                time_range: None,
            });
            response = call(queries.collect(), None).await?;
        }
        let pairs = response.counts.into_iter().zip(response.present_counts);
        Ok(pairs
            .map(|(above, present)| Count { above: above as u64, present: present as u64 })
            .collect())
    }

    /// For each range of days, from 1, counts those whose mean is above `threshold`. A day is the
    /// sum of its readings and how many they are.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let days = [("16".parse()?, 3), ("13".parse()?, 3)];
    /// let client = exceed::Client::in_process();
    /// assert_eq!(client.count_means_above(&days, "5.333".parse()?, &[1..=2, 2..=2]).await?, [1, 0]);
    /// # Ok(()) }
    /// ```
    pub async fn count_means_above(
        &self,
        days: &[(Decimal, u32)],
        threshold: Decimal,
        ranges: &[RangeInclusive<u64>],
    ) -> Result<Vec<u64>> {
        let call = |piece: std::ops::Range<usize>, parts: &[Part]| {
            let (mut stub, start, days) = (self.stub(), piece.start, &days[piece]);
            let counted = if days.iter().all(|day| day.1 == days[0].1) { &days[..1] } else { days };
            let totals = proto::Totals {
                sums: Some(wire::encode_values(&readings(days.iter().map(|day| day.0)))),
                point_counts: counted.iter().map(|day| day.1 as i32).collect(),
            };
            let request = proto::CountMeansAboveRequest {
                days: Some(Days::Totals(totals)),
                threshold: threshold.to_string(),
                ranges: parts.iter().map(|part| part.1).collect(),
            };
            async move {
                let response = stub.count_means_above(request).await;
                let response =
                    response.map_err(|status| Error::from_status(status).shifted(start))?;
                let counts = response.into_inner().counts.into_iter();
                Ok(counts.map(|above| Count { above: above as u64, present: 0 }).collect())
            }
        };
        let counts = add_up(days.len(), "ranges", ranges.iter(), call).await?;
        Ok(counts.into_iter().map(|count| count.above).collect())
    }

    /// Stores `values` in an untimed series, and returns its length once they are on disk.
    ///
    /// With a `first_position`, from 1, a repeat of the call is safe. Without one the values go
    /// at the end. Up to 200,000 are stored whole or not at all, and more in pieces of that size.
    pub async fn append(
        &self,
        series: &str,
        first_position: Option<u64>,
        values: impl IntoIterator<Item = impl Into<Option<Decimal>>>,
    ) -> Result<u64> {
        let values = readings(values);
        let first = first_position.map(|first| Position::new(to_wire(first))).transpose()?;
        let mut len = 0;
        for start in (0..values.len().max(1)).step_by(VALUES_PER_CALL) {
            let request = proto::AppendRequest {
                series: series.to_owned(),
                values: Some(wire::encode_values(
                    &values[start..values.len().min(start + VALUES_PER_CALL)],
                )),
                first_position: first
                    .map_or(0, |first| to_wire((first.index() + start) as u64 + 1)),
                ..proto::AppendRequest::default()
            };
            len = self.send_append(request, start).await?;
        }
        Ok(len)
    }

    /// Stores a reading for each time, in pieces. An error's item is an index into `readings`.
    pub(crate) async fn append_timed(
        &self,
        series: &SeriesName,
        metadata: &Metadata,
        times: &[Time],
        readings: &[Reading],
        replace: bool,
    ) -> Result<()> {
        let mut start = 0;
        while start < times.len() {
            let end = start
                + wire::encodable_times(&times[start..times.len().min(start + TIMED_PER_CALL)]);
            let request = proto::AppendRequest {
                series: series.to_string(),
                values: Some(wire::encode_values(&readings[start..end])),
                first_position: 0,
                times: Some(wire::encode_times(&times[start..end])),
                metadata: Some(wire::encode_metadata(metadata)),
                replace,
            };
            self.send_append(request, start).await?;
            start = end;
        }
        Ok(())
    }

    /// `start` is the index of the request's first value among all of them.
    async fn send_append(&self, request: proto::AppendRequest, start: usize) -> Result<u64> {
        match self.stub().append(request).await {
            Ok(response) => Ok(response.into_inner().series_length as u64),
            Err(status) => Err(Error::from_status(status).shifted(start)),
        }
    }
}
