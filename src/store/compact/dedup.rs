//! Removes the readings that corrections have replaced, and those that were trimmed.
//!
//! A reading is obsolete if a newer chunk of its series has one for the same time, or a trim past
//! its time. So is an entry of the history that newer ones replace or push out. A pass goes
//! through a series from its newest chunk to its oldest, and rewrites each without its obsolete
//! readings. It holds two chunks at a time, and decodes one record of each.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
};

use super::chunks::{CHUNK_READINGS, END};
use crate::{
    model::{Change, Event, Result, SeriesId, Time},
    store::format::{blob::ChunkHeader, record},
};

/// The chunks of one of the stores.
pub(crate) trait ChunkTable {
    /// The blob of the last chunk of `series` before the part `end`.
    fn chunk_before(&mut self, series: SeriesId, end: u64) -> Result<Option<Vec<u8>>>;

    /// Gives the chunk whose blob is `old` other records, or deletes it if there are none. Returns
    /// about how many bytes it wrote.
    fn replace(&mut self, old: &[u8], records: &[u8]) -> Result<usize>;
}

#[derive(Default)]
pub(crate) struct Dedup {
    overlaps: HashMap<SeriesId, Overlap>,
    queue: BTreeSet<SeriesId>,
    pass: Option<DedupPass>,
    has_freed: bool,
}

/// An upper bound on the obsolete readings in the chunks of a timed series.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Overlap {
    pub(crate) first_nanos: Option<i64>,
    pub(crate) last_time: Option<Time>,
    pub(crate) readings: usize,
    /// Readings since the last pass that did not extend the series. Each may have replaced one.
    pub(crate) out_of_order: usize,
    /// A trim since the last pass has deleted readings, which must go however few they are.
    pub(crate) is_trimmed: bool,
}

struct DedupPass {
    series: SeriesId,
    /// The chunks from this part on are done.
    done_from: u64,
    /// The part and the times of each of those chunks.
    done: Vec<(u64, RangeInclusive<Time>)>,
    newer: NewerRecords,
    rewrite: Option<ChunkRewrite>,
}

/// What the chunks that a pass has read make obsolete, apart from readings at the same times.
#[derive(Default)]
struct NewerRecords {
    trim: Option<i64>,
    /// The numbers of the entries that the history keeps: operations, and automatic ones.
    entries: [BTreeSet<u64>; 2],
}

impl NewerRecords {
    /// The `records` of the next older chunk without the obsolete ones. It then counts as read.
    fn filter(&mut self, records: &[u8]) -> Result<Vec<u8>> {
        let (trim, mut kept) = (self.trim, Vec::new());
        for record in record::decode(records) {
            let mut record = record?;
            match &mut record.event {
                Event::Changed(Change::Put { times, readings }) => {
                    let trimmed = times.partition_point(|time| Some(time.nanos()) < trim);
                    times.drain(..trimmed);
                    readings.drain(..trimmed);
                }
                Event::Changed(Change::Trim(before)) if Some(*before) <= trim => continue,
                Event::Changed(Change::Trim(before)) => self.trim = Some(*before),
                Event::Changed(Change::History(entry)) => {
                    let numbers = &mut self.entries[usize::from(entry.action.is_automatic())];
                    let is_new = numbers.insert(entry.number);
                    let is_over = numbers.len() > entry.action.entries_kept();
                    if !is_new || (is_over && numbers.pop_first() == Some(entry.number)) {
                        continue;
                    }
                }
                _ => {}
            }
            record::encode(&record, &mut kept);
        }
        Ok(kept)
    }
}

struct ChunkRewrite {
    stored: Vec<u8>,
    /// Its records, less the obsolete readings that were found so far.
    records: Vec<u8>,
    /// The newer chunks that overlap it in time and are still to be compared with it.
    newer_parts: Vec<u64>,
}

impl Overlap {
    fn is_worth_a_pass(&self) -> bool {
        self.is_trimmed || self.out_of_order >= (self.readings / 3).max(CHUNK_READINGS / 64)
    }
}

impl Dedup {
    /// Notes an event that went into a chunk.
    pub(crate) fn observe(&mut self, series: SeriesId, event: &Event) {
        let overlap = match event {
            Event::Changed(Change::Put { times, .. }) => {
                let overlap = self.overlaps.entry(series).or_default();
                overlap.readings += times.len();
                overlap.out_of_order += times.partition_point(|&it| Some(it) <= overlap.last_time);
                overlap.last_time = overlap.last_time.max(times.last().copied());
                let first = times.first().map(|time| time.nanos());
                overlap.first_nanos = overlap.first_nanos.into_iter().chain(first).min();
                overlap
            }
            Event::Changed(Change::Trim(before)) => {
                let overlap = self.overlaps.entry(series).or_default();
                overlap.is_trimmed |= overlap.first_nanos.is_some_and(|first| first < *before);
                overlap
            }
            Event::Deleted => {
                self.overlaps.remove(&series);
                self.pass.take_if(|pass| pass.series == series);
                return;
            }
            _ => return,
        };
        if overlap.is_worth_a_pass() {
            self.queue.insert(series);
        }
    }

    /// What a store keeps of a series if it does not replay all chunks at the start. A pass that
    /// is under way would have to be made again.
    pub(crate) fn saved(&self, series: SeriesId) -> Overlap {
        let mut overlap = self.overlaps.get(&series).copied().unwrap_or_default();
        overlap.is_trimmed |= self.series_in_pass() == Some(series);
        overlap
    }

    /// Takes up what was [saved](Self::saved).
    pub(crate) fn resume(&mut self, series: SeriesId, overlap: Overlap) {
        if overlap != Overlap::default() {
            self.overlaps.insert(series, overlap);
        }
        if overlap.is_worth_a_pass() {
            self.queue.insert(series);
        }
    }

    pub(crate) fn series_in_pass(&self) -> Option<SeriesId> {
        self.pass.as_ref().map(|pass| pass.series)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.pass.is_some() || !self.queue.is_empty()
    }

    /// Whether a chunk was rewritten since the last call.
    pub(crate) fn take_has_freed(&mut self) -> bool {
        std::mem::take(&mut self.has_freed)
    }

    /// Reads, compares or writes one chunk, and returns about how many bytes it wrote.
    pub(crate) fn step(&mut self, chunks: &mut impl ChunkTable) -> Result<usize> {
        let Some(pass) = &mut self.pass else {
            self.pass = self.next_pass();
            return Ok(0);
        };
        let Some(rewrite) = &mut pass.rewrite else {
            match chunks.chunk_before(pass.series, pass.done_from)? {
                Some(stored) => {
                    pass.rewrite = Some(ChunkRewrite::new(stored, &pass.done, &mut pass.newer)?)
                }
                None => self.pass = None,
            }
            return Ok(0);
        };
        if let Some(part) = rewrite.newer_parts.pop().filter(|_| !rewrite.records.is_empty()) {
            let newer = chunks.chunk_before(pass.series, part + 1)?.unwrap_or_default();
            rewrite.records = subtract(&rewrite.records, ChunkHeader::unseal(&newer)?.1)?;
            return Ok(0);
        }
        let (header, stored_records) = ChunkHeader::unseal(&rewrite.stored)?;
        let mut bytes = 0;
        // Log compaction may have added to the last chunk since it was read.
        if pass.done_from != END && rewrite.records != stored_records {
            bytes = chunks.replace(&rewrite.stored, &rewrite.records)?;
            self.has_freed = true;
        }
        let (count, span) = count_and_span(&rewrite.records);
        self.overlaps.entry(pass.series).or_default().readings += count;
        pass.done.extend(span.map(|span| (header.part, span)));
        (pass.done_from, pass.rewrite) = (header.part, None);
        Ok(bytes)
    }

    fn next_pass(&mut self) -> Option<DedupPass> {
        let series = self.queue.pop_first()?;
        let overlap = self.overlaps.get_mut(&series).filter(|it| it.is_worth_a_pass())?;
        // The pass counts the readings that it keeps.
        (overlap.readings, overlap.out_of_order, overlap.is_trimmed) = (0, 0, false);
        Some(DedupPass {
            series,
            done_from: END,
            done: Vec::new(),
            newer: NewerRecords::default(),
            rewrite: None,
        })
    }
}

impl ChunkRewrite {
    fn new(
        stored: Vec<u8>,
        done: &[(u64, RangeInclusive<Time>)],
        newer: &mut NewerRecords,
    ) -> Result<Self> {
        let records = newer.filter(ChunkHeader::unseal(&stored)?.1)?;
        let (_, span) = count_and_span(&records);
        let overlaps = |other: &RangeInclusive<Time>| {
            span.as_ref().is_some_and(|it| it.start() <= other.end() && other.start() <= it.end())
        };
        let newer_parts = done.iter().filter(|it| overlaps(&it.1)).map(|it| it.0).collect();
        Ok(Self { stored, records, newer_parts })
    }
}

/// The times in a chunk, which ascend. Missing one can only keep an obsolete reading.
fn times(records: &[u8]) -> impl Iterator<Item = Time> {
    record::decode(records).flatten().flat_map(|record| match record.event {
        Event::Changed(Change::Put { times, .. }) => times,
        _ => Vec::new(),
    })
}

fn count_and_span(records: &[u8]) -> (usize, Option<RangeInclusive<Time>>) {
    times(records).fold((0, None), |(count, span), time| {
        (count + 1, Some(span.map_or(time, |span| *span.start())..=time))
    })
}

/// The records of `older` without the readings whose times `newer` has.
fn subtract(older: &[u8], newer: &[u8]) -> Result<Vec<u8>> {
    let (mut newer, mut kept) = (times(newer).peekable(), Vec::new());
    let mut is_replaced = |time: Time| {
        while newer.next_if(|&it| it < time).is_some() {}
        newer.peek() == Some(&time)
    };
    for record in record::decode(older) {
        let mut record = record?;
        if let Event::Changed(Change::Put { times, readings }) = &mut record.event {
            let pairs = times.iter().copied().zip(readings.iter().copied());
            (*times, *readings) = pairs.filter(|&(time, _)| !is_replaced(time)).unzip();
        }
        // A `Put` of no readings is encoded as no bytes.
        record::encode(&record, &mut kept);
    }
    Ok(kept)
}
