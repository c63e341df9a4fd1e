//! The series that a connection's lines have gone to.
//!
//! Naming a series and checking the right to write it costs more than storing a few readings, and
//! a collector sends the same series in every request.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::{
    line::{PointKey, Syntax, unescape},
    mapping::{Mapping, pollutant_of},
};
use crate::{
    api::{Api, Caller, Defaults, Ingester},
    budget::{MemoryClass, Reservation},
    model::{Metadata, Result},
};

/// A connection with fewer fields than this gains too little to keep them between its requests.
const FEWEST_KEPT: usize = 64;
/// Nor are they kept unless the client's share of the memory has this much to spare for each.
const SPARE_BYTES: usize = 8 << 10;
/// What an entry takes besides its text.
const ENTRY_BYTES: usize = 160;

/// Where a connection keeps its cache between requests. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct CacheSlot(Arc<Mutex<Option<Box<SeriesCache>>>>);

pub(super) struct SeriesCache {
    pub(super) ingester: Ingester,
    mapping: Arc<Mapping>,
    /// For each key and field as they were written, its place in `fields`.
    places: HashMap<Arc<[u8]>, usize>,
    fields: Vec<CachedField>,
    /// The place of the field that was looked up last.
    last: usize,
    defaults: HashMap<Box<[u8]>, Defaults>,
    /// The key and the field that are being looked up.
    wanted: Vec<u8>,
    bytes: usize,
    memory: Reservation,
}

struct CachedField {
    /// The key, a line break and the field's name.
    text: Arc<[u8]>,
    index: Option<usize>,
    /// The place of the field that followed it last time, which mostly does so again.
    next: usize,
}

impl CacheSlot {
    /// The connection's cache if it holds for this call, which has up to `fields`, or else a new one.
    pub(super) fn take(
        &self,
        api: &Api,
        caller: &Caller,
        mapping: Arc<Mapping>,
        fields: usize,
    ) -> Box<SeriesCache> {
        let kept = self.0.lock().expect("no holder panics").take();
        if let Some(mut kept) = kept
            && Arc::ptr_eq(&kept.mapping, &mapping)
            && let Some(ingester) = kept.ingester.resume(caller, fields)
        {
            kept.ingester = ingester;
            return kept;
        }
        Box::new(SeriesCache {
            ingester: Ingester::new(api, caller),
            mapping,
            places: HashMap::default(),
            fields: Vec::new(),
            last: 0,
            defaults: HashMap::default(),
            wanted: Vec::new(),
            bytes: 0,
            memory: caller.account().empty(MemoryClass::Retained),
        })
    }

    /// Its readings have been flushed.
    pub(super) fn keep(&self, mut cache: Box<SeriesCache>) {
        if (FEWEST_KEPT..cache.memory.available() / SPARE_BYTES).contains(&cache.fields.len()) {
            cache.wanted = Vec::new();
            *self.0.lock().expect("no holder panics") = Some(cache);
        }
    }
}

impl SeriesCache {
    /// The index of the series in the [`Ingester`], or `None` if the mapping drops the field.
    #[inline]
    pub(super) fn index(&mut self, key: &[u8], field: &[u8]) -> Result<Syntax<Option<usize>>> {
        let likely = self.fields.get(self.last).map_or(0, |last| last.next);
        if let Some(cached) = self.fields.get(likely)
            && let Some((start, [b'\n', end @ ..])) = cached.text.split_at_checked(key.len())
            && (start, end) == (key, field)
        {
            self.last = likely;
            return Ok(Ok(cached.index));
        }
        // Neither has a line break.
        self.wanted.clear();
        self.wanted.extend_from_slice(key);
        self.wanted.push(b'\n');
        self.wanted.extend_from_slice(field);
        let found = match self.places.get(&*self.wanted) {
            Some(&place) => Ok(place),
            None => self.declare(key, field)?,
        };
        Ok(found.map(|place| {
            self.fields[std::mem::replace(&mut self.last, place)].next = place;
            self.fields[place].index
        }))
    }

    /// Returns its place.
    fn declare(&mut self, key: &[u8], field: &[u8]) -> Result<Syntax<usize>> {
        let name = str::from_utf8(field).map(unescape).map_err(|_| "the line is not UTF-8");
        let (key, name) = match PointKey::parse(key).and_then(|key| Ok((key, name?))) {
            Ok(names) => names,
            Err(fault) => return Ok(Err(fault)),
        };
        self.bytes += ENTRY_BYTES + self.wanted.len();
        if !self.defaults.contains_key(field) {
            let metadata = Metadata { pollutant: pollutant_of(&name), ..Metadata::default() };
            self.defaults.insert(field.into(), self.ingester.defaults(metadata.into()));
            self.bytes += ENTRY_BYTES + field.len() + size_of::<Metadata>();
        }
        self.memory.try_grow_to(self.bytes.next_multiple_of(4 << 10))?;
        let index = self.mapping.destination(&key, &name).map(|destination| {
            self.ingester.declare_implied(
                destination.name,
                destination.metadata,
                &self.defaults[field],
            )
        });
        let (text, place) = (Arc::<[u8]>::from(&*self.wanted), self.fields.len());
        self.fields.push(CachedField { text: text.clone(), index: index.transpose()?, next: 0 });
        self.places.insert(text, place);
        Ok(Ok(place))
    }
}
