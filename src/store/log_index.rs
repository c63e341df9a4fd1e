//! The records of the log by series, so that reading one series does not scan the log.

use foldhash::HashMap;

use super::format::record;
use crate::model::{Result, SeriesId};

#[derive(Default)]
pub(super) struct LogIndex {
    series: HashMap<SeriesId, LoggedRecords>,
    /// The last batch that was added or dropped.
    last: u64,
    dropped: u64,
}

#[derive(Default)]
struct LoggedRecords {
    bytes: Vec<u8>,
    /// For each record, its batch and where it starts.
    starts: Vec<(u64, usize)>,
}

impl LoggedRecords {
    /// How many records, and how many bytes, are of the batches through `sequence`.
    fn through(&self, sequence: u64) -> (usize, usize) {
        let count = self.starts.partition_point(|start| start.0 <= sequence);
        (count, self.starts.get(count).map_or(self.bytes.len(), |start| start.1))
    }
}

impl LogIndex {
    pub(super) fn last(&self) -> u64 {
        self.last
    }

    pub(super) fn series(&self) -> impl Iterator<Item = SeriesId> {
        self.series.keys().copied()
    }

    /// Adds the next batch. After an error it has the records before the fault.
    pub(super) fn add(&mut self, sequence: u64, records: &[u8]) -> Result<()> {
        self.last = sequence;
        for record in record::split(records) {
            let record = record?;
            let logged = self.series.entry(record.series).or_default();
            logged.starts.push((sequence, logged.bytes.len()));
            logged.bytes.extend_from_slice(record.bytes);
        }
        Ok(())
    }

    /// The encoded records of `series` in the batches after `sequence`.
    pub(super) fn after(&self, series: SeriesId, sequence: u64) -> &[u8] {
        self.series.get(&series).map_or(&[], |logged| &logged.bytes[logged.through(sequence).1..])
    }

    /// Forgets the batches through `sequence`.
    pub(super) fn drop_through(&mut self, sequence: u64) {
        if sequence <= self.dropped {
            return;
        }
        (self.dropped, self.last) = (sequence, self.last.max(sequence));
        self.series.retain(|_, logged| {
            let (count, bytes) = logged.through(sequence);
            let starts = logged.starts[count..].iter().map(|&(batch, at)| (batch, at - bytes));
            *logged =
                LoggedRecords { starts: starts.collect(), bytes: logged.bytes[bytes..].to_vec() };
            !logged.starts.is_empty()
        });
    }
}
