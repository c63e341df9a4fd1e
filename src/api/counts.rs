//! Batches of range counts.

use std::{ops::Range, time::Instant};

use super::{Api, Caller};
use crate::{
    model::{Counts, DayTotal, Decimal, Query, Reading, Result, SeriesName},
    series::{self, Series},
};

/// The readings that a batch of queries is about.
pub(crate) enum Readings {
    Stored(SeriesName),
    Inline(Vec<Reading>),
}

impl Api {
    pub(crate) async fn count_above(
        &self,
        caller: &Caller,
        readings: Readings,
        queries: Vec<Query>,
    ) -> Result<Counts> {
        match readings {
            Readings::Stored(name) => {
                let series = self.snapshot(caller, name).await?.series;
                let (items, count) = (queries.len(), move || series.count_above(&queries));
                self.timed(async { self.actor.compute(items, count).await }).await
            }
            Readings::Inline(readings) => {
                let items = readings.len() + queries.len();
                let count = move || Series::untimed(&readings).count_above(&queries);
                self.timed(self.actor.compute_on_own_data(items, count)).await
            }
        }
    }

    pub(crate) async fn count_means_above(
        &self,
        days: Vec<DayTotal>,
        threshold: Decimal,
        ranges: Vec<Range<usize>>,
    ) -> Result<Vec<usize>> {
        let items = days.len() + ranges.len();
        let count = move || series::count_means_above(&days, threshold, &ranges);
        self.timed(self.actor.compute_on_own_data(items, count)).await
    }

    async fn timed<T>(&self, count: impl Future<Output = Result<Result<T>>>) -> Result<T> {
        let started = Instant::now();
        let counts = count.await??;
        self.metrics.query_seconds.observe(started.elapsed().as_secs_f64());
        Ok(counts)
    }
}
