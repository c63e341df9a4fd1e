//! A shard's log, checked and sorted by series.

use std::collections::BTreeMap;

use crate::{
    model::{Change, Error, Event, Reason, Result, SeriesId, SeriesName},
    store::{
        coalesce::cost,
        format::{blob::LogBatch, record, version_of},
    },
};

/// What a row of the log adds to its cost besides its blob, since each row takes time to read.
pub(super) const ROW_COST: usize = 128;

#[derive(Default)]
pub(super) struct ShardLog {
    /// The last batch, or while there is none, the last that was folded.
    pub(super) last: u64,
    /// Its bytes, plus the cost of its rows and readings.
    pub(super) cost: usize,
    /// Whether it has a deletion or a trim, which should reach the chunks soon.
    pub(super) frees_space: bool,
    pub(super) series: BTreeMap<SeriesId, Logged>,
}

/// What the log has of one series.
#[derive(Default)]
pub(super) struct Logged {
    pub(super) created: Option<SeriesName>,
    pub(super) is_deleted: bool,
    /// The oldest format that has all of `records`, or 0 if any does.
    pub(super) format: u32,
    /// They stay encoded, since decoded they are several times as large.
    pub(super) records: Vec<u8>,
}

pub(super) fn frees_space(event: &Event) -> bool {
    matches!(event, Event::Deleted | Event::Changed(Change::Trim(_)))
}

impl ShardLog {
    pub(super) fn after(folded: u64) -> Self {
        Self { last: folded, ..Self::default() }
    }

    pub(super) fn add_batch(&mut self, sequence: u64, blob: &[u8]) -> Result<()> {
        let fault = |message| Error::new(Reason::Storage, message);
        if sequence != self.last + 1 {
            return Err(fault(format!("batch {sequence} follows batch {}", self.last)));
        }
        (self.last, self.cost) = (sequence, self.cost + ROW_COST);
        LogBatch::records(blob, sequence)
            .and_then(|records| self.add_records(records))
            .map_err(|error| fault(format!("batch {sequence}: {error}")))
    }

    pub(super) fn add_records(&mut self, records: &[u8]) -> Result<()> {
        for raw in record::split(records) {
            let raw = raw?;
            self.cost += raw.bytes.len() + cost(raw.readings);
            let logged = self.series.entry(raw.series).or_default();
            logged.records.extend_from_slice(raw.bytes);
            if raw.readings > 0 {
                continue;
            }
            for record in record::decode(raw.bytes) {
                let record = record?;
                logged.format = logged.format.max(version_of(&record));
                self.frees_space |= frees_space(&record.event);
                match record.event {
                    Event::Created(name) => logged.created = Some(name),
                    Event::Deleted => logged.is_deleted = true,
                    Event::Changed(_) => {}
                }
            }
        }
        Ok(())
    }
}
