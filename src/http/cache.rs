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
const ENTRY_BYTES: usize = 96;

/// Where a connection keeps its cache between requests. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct CacheSlot(Arc<Mutex<Option<Box<SeriesCache>>>>);

pub(super) struct SeriesCache {
    pub(super) ingester: Ingester,
    mapping: Arc<Mapping>,
    /// For each key and field as they were written, the series' index unless it is dropped.
    indexes: HashMap<Box<[u8]>, Option<usize>>,
    defaults: HashMap<Box<[u8]>, Defaults>,
    /// The key and the field that are being looked up.
    wanted: Vec<u8>,
    bytes: usize,
    memory: Reservation,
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
            indexes: HashMap::default(),
            defaults: HashMap::default(),
            wanted: Vec::new(),
            bytes: 0,
            memory: caller.account().empty(MemoryClass::Retained),
        })
    }

    /// Its readings have been flushed.
    pub(super) fn keep(&self, mut cache: Box<SeriesCache>) {
        if (FEWEST_KEPT..cache.memory.available() / SPARE_BYTES).contains(&cache.indexes.len()) {
            cache.wanted = Vec::new();
            *self.0.lock().expect("no holder panics") = Some(cache);
        }
    }
}

impl SeriesCache {
    /// The index of the series in the [`Ingester`], or `None` if the mapping drops the field.
    #[inline]
    pub(super) fn index(&mut self, key: &[u8], field: &[u8]) -> Result<Syntax<Option<usize>>> {
        // Neither has a line break.
        self.wanted.clear();
        self.wanted.extend_from_slice(key);
        self.wanted.push(b'\n');
        self.wanted.extend_from_slice(field);
        match self.indexes.get(&*self.wanted) {
            Some(&index) => Ok(Ok(index)),
            None => self.declare(key, field),
        }
    }

    fn declare(&mut self, key: &[u8], field: &[u8]) -> Result<Syntax<Option<usize>>> {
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
        let index = index.transpose()?;
        self.indexes.insert((*self.wanted).into(), index);
        Ok(Ok(index))
    }
}
