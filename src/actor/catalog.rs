//! Which series exist, and the committed version of each, as far as memory holds it. Reads see
//! nothing else, so they never wait for a commit, and never see what a crash could take back.

use std::{collections::BTreeSet, ops::Bound};

use foldhash::HashMap;

use crate::{
    model::{Change, Pattern, SeriesId, SeriesName, Shard, ShardSet, Summary},
    series::{ENTRY_BYTES, Held, Keep, Stored, Version},
    store::Listed,
};

/// A page ends after this many names were looked at, however few of them matched.
const NAMES_PER_PAGE: usize = 1_024;
/// An eviction gives up after passing over this many series that are in use.
const MOST_SKIPPED: usize = 256;

#[derive(Default)]
pub(crate) struct Catalog {
    series: HashMap<SeriesName, Entry>,
    /// The same names in order. Every write looks its series up, and hashing is much quicker.
    names: BTreeSet<SeriesName>,
    usage: Usage,
}

pub(super) struct Entry {
    pub(super) id: SeriesId,
    contents: Contents,
    /// The tick of its last use, and the one under which it is queued for eviction.
    used: u64,
    queued: u64,
    /// Changes to it are being committed, and will be made here once they are on disk.
    pub(super) has_deferred: bool,
}

enum Contents {
    Held(Held),
    /// It was not needed since its shard was taken.
    OnDisk(Option<Box<Summary>>),
}

/// The memory of the series, and the order in which they give it up.
#[derive(Default)]
struct Usage {
    bytes: usize,
    clock: u64,
    /// By what an eviction would leave of their series.
    queues: [EvictionQueue; 2],
}

/// A use only notes its tick in the entry. The series moves back when it comes up for eviction.
#[derive(Default)]
struct EvictionQueue {
    series: BTreeSet<(u64, SeriesName)>,
    bytes: usize,
}

impl Entry {
    pub(super) fn held(&self) -> Option<&Held> {
        match &self.contents {
            Contents::Held(held) => Some(held),
            Contents::OnDisk(_) => None,
        }
    }

    pub(super) fn version(&self, name: &SeriesName) -> Option<Version> {
        Some(Version { name: name.clone(), id: self.id, held: self.held()?.clone() })
    }

    /// `None` if only a load can tell.
    pub(super) fn summary(&self, name: &SeriesName) -> Option<Summary> {
        match &self.contents {
            Contents::Held(held) => Some(held.summary(name, self.id)),
            Contents::OnDisk(summary) => summary.as_deref().cloned(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.held().map_or(ENTRY_BYTES, Held::heap_bytes)
    }

    fn share(&self) -> (usize, Option<Keep>) {
        (self.bytes(), self.held().and_then(Held::next_eviction))
    }
}

impl Usage {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Moves the entry from the share that it had to the one that it is to have.
    #[inline]
    fn account(
        &mut self,
        name: &SeriesName,
        entry: &mut Entry,
        [(old_bytes, old), (new_bytes, new)]: [(usize, Option<Keep>); 2],
    ) {
        self.bytes = self.bytes - old_bytes + new_bytes;
        if let Some(queue) = old.map(|keep| &mut self.queues[keep as usize]) {
            queue.bytes -= old_bytes;
            if old != new {
                queue.series.remove(&(entry.queued, name.clone()));
            }
        }
        if let Some(queue) = new.map(|keep| &mut self.queues[keep as usize]) {
            queue.bytes += new_bytes;
            if old != new {
                entry.queued = entry.used;
                queue.series.insert((entry.queued, name.clone()));
            }
        }
    }
}

impl Catalog {
    /// Adds a series that was found at the start, and evicts others to stay within `most_bytes`.
    pub(crate) fn add(&mut self, stored: Stored, most_bytes: usize) {
        self.install(stored.into());
        while self.bytes() > most_bytes && self.evict_idle(most_bytes, |_| false).is_some() {}
    }

    pub(super) fn len(&self) -> usize {
        self.series.len()
    }

    /// The memory of all the series.
    pub(super) fn bytes(&self) -> usize {
        self.usage.bytes
    }

    pub(super) fn get(&self, name: &SeriesName) -> Option<&Entry> {
        self.series.get(name)
    }

    pub(super) fn get_mut(&mut self, name: &SeriesName) -> Option<&mut Entry> {
        self.series.get_mut(name)
    }

    /// As [`Self::get`], and it counts as a use.
    pub(super) fn touch(&mut self, name: &SeriesName) -> Option<&Entry> {
        let entry = self.series.get_mut(name)?;
        entry.used = self.usage.tick();
        Some(entry)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&SeriesName, &Entry)> {
        self.names.iter().map(|name| (name, &self.series[name]))
    }

    /// Up to `size` of the names after `after` that match and are `allowed`, and the name to go on
    /// after if there may be more.
    pub(super) fn page(
        &self,
        pattern: &Pattern,
        allowed: impl Fn(&SeriesName) -> bool,
        after: Option<&SeriesName>,
        size: usize,
    ) -> (Vec<SeriesName>, Option<SeriesName>) {
        let prefix = pattern.prefix();
        let after = after.map(SeriesName::as_str).filter(|&after| after >= &*prefix);
        let from = after.map_or(Bound::Included(&*prefix), Bound::Excluded);
        let candidates = self.names.range::<str, _>((from, Bound::Unbounded));
        let candidates = candidates.take_while(|name| name.as_str().starts_with(&prefix));
        let (mut page, mut last) = (Vec::new(), None::<&SeriesName>);
        for (looked, name) in candidates.enumerate() {
            if page.len() == size || looked == NAMES_PER_PAGE {
                return (page, last.cloned());
            }
            if pattern.matches(name.as_str()) && allowed(name) {
                page.push(name.clone());
            }
            last = Some(name);
        }
        (page, None)
    }

    /// Takes in a version that is on disk. Returns what was held before.
    pub(super) fn install(&mut self, Version { name, id, held }: Version) -> Option<Held> {
        self.put(name, id, Contents::Held(held))
    }

    pub(super) fn install_listed(&mut self, Listed { name, id, summary }: Listed) {
        self.put(name, id, Contents::OnDisk(summary.map(Box::new)));
    }

    fn put(&mut self, name: SeriesName, id: SeriesId, contents: Contents) -> Option<Held> {
        let used = self.usage.tick();
        let Some(entry) = self.series.get_mut(&name) else {
            let mut entry = Entry { id, contents, used, queued: used, has_deferred: false };
            let shares = [(0, None), entry.share()];
            self.usage.account(&name, &mut entry, shares);
            self.names.insert(name.clone());
            self.series.insert(name, entry);
            return None;
        };
        let (old, held) = (entry.share(), entry.held().cloned());
        (entry.id, entry.contents, entry.used) = (id, contents, used);
        self.usage.account(&name, entry, [old, entry.share()]);
        held
    }

    /// Makes a change that was deferred, and is now on disk. That is no use of a whole series, since
    /// a suffix would have done as well.
    pub(super) fn apply(&mut self, name: &SeriesName, change: &Change) -> &Held {
        let entry = self.series.get_mut(name).expect("other writes wait for a deferred change");
        let old = entry.share();
        let Contents::Held(held) = &mut entry.contents else { unreachable!("it was planned on") };
        held.apply_planned(change);
        if held.whole().is_none() {
            entry.used = self.usage.tick();
        }
        entry.has_deferred = false;
        self.usage.account(name, entry, [old, entry.share()]);
        entry.held().expect("it was just changed")
    }

    pub(super) fn remove(&mut self, name: &SeriesName) -> Option<Held> {
        let mut entry = self.series.remove(name)?;
        self.names.remove(name);
        let shares = [entry.share(), (0, None)];
        self.usage.account(name, &mut entry, shares);
        entry.held().cloned()
    }

    pub(super) fn names_in(&self, shards: ShardSet) -> Vec<SeriesName> {
        self.names.iter().filter(|name| shards.contains(Shard::of(name))).cloned().collect()
    }

    /// Evicts one series of which no snapshot is in use, but never the last whole one. Suffixes are
    /// shortened once they take nearly all of `most_bytes`, since the next reading of each may then
    /// cost a load. Returns what was held.
    pub(super) fn evict_idle(
        &mut self,
        most_bytes: usize,
        is_busy: impl Fn(&SeriesName) -> bool,
    ) -> Option<Held> {
        let [whole, suffixes] = &self.usage.queues;
        let spares_suffixes = whole.series.len() > 1 && suffixes.bytes <= most_bytes / 8 * 7;
        let keep = if spares_suffixes { Keep::Recent } else { Keep::Last };
        self.evict(keep, |name, held| held.is_shared() || is_busy(name))
    }

    /// Evicts the least recently used series that would be left with `keep`, unless it `is_in_use`.
    pub(super) fn evict(
        &mut self,
        keep: Keep,
        is_in_use: impl Fn(&SeriesName, &Held) -> bool,
    ) -> Option<Held> {
        let mut skips = self.usage.queues[keep as usize].series.len().min(MOST_SKIPPED);
        while skips > 0 {
            let (queued, name) = self.usage.queues[keep as usize].series.first()?.clone();
            let entry = self.series.get_mut(&name).expect("only series are queued");
            let held = entry.held().expect("only what is held is queued");
            if entry.used == queued {
                if !entry.has_deferred && !is_in_use(&name, held) {
                    let (id, held) = (entry.id, held.evicted(keep));
                    return self.install(Version { name, id, held });
                }
                (entry.used, skips) = (self.usage.tick(), skips - 1);
            }
            let queue = &mut self.usage.queues[keep as usize].series;
            queue.pop_first();
            entry.queued = entry.used;
            queue.insert((entry.queued, name));
        }
        None
    }
}
