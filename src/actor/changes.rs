//! Tells those who keep something derived from the series what each commit has changed.

use std::{ops::Range, sync::Arc};

use tokio::sync::mpsc;

use crate::model::{Change, Event, SeriesName};

/// Anything about the series may have changed, even whether it exists.
pub(crate) const ALL_STAMPS: Range<i64> = i64::MIN..i64::MAX;

/// Series, each with stamps that hold all the readings that have changed.
pub(crate) type Touched = Arc<[(SeriesName, Range<i64>)]>;

/// Each takes its messages out at once, whatever else it is doing.
#[derive(Default)]
pub(super) struct Listeners(Vec<mpsc::UnboundedSender<Touched>>);

impl Listeners {
    pub(super) fn add(&mut self, listener: mpsc::UnboundedSender<Touched>) {
        self.0.retain(|listener| !listener.is_closed());
        self.0.push(listener);
    }

    pub(super) fn tell(&mut self, touched: impl Iterator<Item = (SeriesName, Range<i64>)>) {
        if !self.0.is_empty() {
            let touched = Touched::from_iter(touched);
            self.0.retain(|listener| touched.is_empty() || listener.send(touched.clone()).is_ok());
        }
    }
}

/// `None` if it changes no timed reading, nor what one means.
pub(super) fn stamps(event: &Event) -> Option<Range<i64>> {
    let Event::Changed(change) = event else { return Some(ALL_STAMPS) };
    match change {
        Change::Put { times, .. } => Some(times.first()?.nanos()..times.last()?.nanos() + 1),
        Change::Invalidate(invalidation) => Some(invalidation.stamps.clone()),
        Change::Restore(stamps) => Some(stamps.clone()),
        Change::Describe(_) | Change::Trim(_) => Some(ALL_STAMPS),
        Change::Append { .. } | Change::History(_) => None,
    }
}
