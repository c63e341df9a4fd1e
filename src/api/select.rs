//! Finds the series of a call about many of them, on whichever node they are.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{
    StreamExt, TryStreamExt,
    future::{try_join, try_join_all},
    stream::{self, BoxStream},
};
use tokio::time::{Instant, sleep};

use super::{Api, Caller, tokens::Right};
use crate::{
    budget::{MemoryClass, Reservation},
    model::{Error, Pattern, Reason, Result, Selection, SeriesInfo, SeriesName, ShardSet, limits},
    series::{Series, Stored},
};

/// The memory that it takes to make and encode the description of one series.
const INFO_MEMORY_BYTES: usize = 1 << 10;
/// Snapshots that are taken together, and held until all are answered.
const SERIES_PER_PAGE: usize = 128;

impl Api {
    /// Up to `size` of the series after `after` that the caller may read, and whether there
    /// are more.
    pub(crate) async fn list(
        &self,
        caller: &Caller,
        pattern: Pattern,
        after: Option<SeriesName>,
        size: usize,
    ) -> Result<(Vec<SeriesInfo>, bool)> {
        let (size, route) =
            (size.min(limits::PAGE_SERIES), self.route(caller, ShardSet::ALL).await?);
        let own = self.list_own(caller, route.local, pattern.clone(), after.clone(), size);
        let others =
            route.hops.into_iter().map(|hop| hop.peers().list(hop, &pattern, after.as_ref(), size));
        let (mut found, others) = try_join(own, try_join_all(others)).await?;
        let has_more = others.iter().any(|(_, has_more)| *has_more);
        found.extend(others.into_iter().flat_map(|(page, _)| page));
        found.sort_by(|a, b| a.name.cmp(&b.name));
        let has_more = has_more || found.len() > size;
        found.truncate(size);
        Ok((found, has_more))
    }

    /// More than `size` only if there are more.
    async fn list_own(
        &self,
        caller: &Caller,
        shards: ShardSet,
        pattern: Pattern,
        mut after: Option<SeriesName>,
        size: usize,
    ) -> Result<Vec<SeriesInfo>> {
        let (_memory, mut found) = (caller.reserve(size * INFO_MEMORY_BYTES).await?, Vec::new());
        loop {
            let (caller, wanted) = (caller.clone(), size + 1 - found.len());
            let readable = move |name: &SeriesName| caller.may(Right::Read, name.as_str());
            let (page, next) =
                self.actor.page(shards, pattern.clone(), readable, after, wanted).await?;
            found.extend(page.iter().map(|summary| summary.info()));
            if next.is_none() || found.len() > size {
                return Ok(found);
            }
            after = next;
        }
    }

    /// Snapshots of the selected series, in the order of their names. A call that `keeps_all` of
    /// them cannot wait for the earlier ones to be dropped.
    pub(super) async fn select(
        &self,
        caller: &Caller,
        selection: Selection,
        keeps_all: bool,
    ) -> Result<BoxStream<'static, Result<Vec<Stored>>>> {
        let (names, pattern) = match selection {
            Selection::Pattern(pattern) => (Vec::new(), Some(pattern)),
            Selection::Names(names) => {
                let caller = caller.clone();
                let checked = self.actor.compute(names.len(), move || {
                    names.iter().try_for_each(|it| caller.check(Right::Read, it)).map(|()| names)
                });
                (checked.await??, None)
            }
        };
        let selector = Selector {
            api: self.clone(),
            caller: caller.clone(),
            names: names.into(),
            is_by_name: pattern.is_none(),
            cursor: pattern.map(|pattern| (pattern, None)),
            foreign: Vec::new(),
            patience: if keeps_all { Duration::ZERO } else { limits::MEMORY_WAIT },
        };
        let pages = stream::try_unfold(selector, |mut selector| async {
            Ok(selector.next_page().await?.map(|page| (page, selector)))
        });
        Ok(pages.try_filter(|page| std::future::ready(!page.is_empty())).boxed())
    }
}

struct Selector {
    api: Api,
    caller: Caller,
    names: VecDeque<SeriesName>,
    /// A series that was only matched may be deleted before its turn.
    is_by_name: bool,
    /// Where listing goes on, unless it is done.
    cursor: Option<(Pattern, Option<SeriesName>)>,
    /// The series of other nodes that were loaded for this call, which pays while it holds them.
    foreign: Vec<(Weak<Series>, Reservation)>,
    patience: Duration,
}

impl Selector {
    /// The next series as far as they are in memory, or else the next one alone.
    async fn next_page(&mut self) -> Result<Option<Vec<Stored>>> {
        if let Some((pattern, after)) = self.cursor.take_if(|_| self.names.is_empty()) {
            let size = 4 * SERIES_PER_PAGE;
            let (page, has_more) =
                self.api.list(&self.caller, pattern.clone(), after, size).await?;
            self.names.extend(page.into_iter().map(|info| info.name));
            self.cursor = has_more.then(|| (pattern, self.names.back().cloned()));
        }
        let Some(first) = self.names.front().cloned() else { return Ok(None) };
        let wanted = self.names.iter().take(SERIES_PER_PAGE).map(|name| (name.clone(), None));
        let found = self.api.actor.in_memory(wanted.collect()).await?.into_iter();
        let mut page = Vec::from_iter(found.map_while(|it| it?.ok()?.whole().cloned()));
        self.names.drain(..page.len().max(1));
        if page.is_empty() {
            let loaded = self.load(first).await;
            page.extend(if self.is_by_name {
                Some(loaded?)
            } else {
                Error::unless_not_found(loaded)?
            });
        }
        Ok(Some(page))
    }

    async fn load(&mut self, name: SeriesName) -> Result<Stored> {
        match self.api.actor.snapshot(name.clone()).await {
            Err(error) if error.reason() == Reason::Unavailable && self.api.cluster.is_some() => {}
            result => return result,
        }
        let (account, give_up_at) = (self.caller.account(), Instant::now() + self.patience);
        loop {
            self.foreign.retain(|(series, _)| series.strong_count() > 0);
            match account.retain(1) {
                Err(error) if Instant::now() >= give_up_at => return Err(error),
                Err(_) => sleep(Duration::from_millis(10)).await,
                Ok(_) => break,
            }
        }
        let (stored, mut memory) =
            (self.api.actor.load_foreign(name).await?, account.empty(MemoryClass::Retained));
        memory.resize(stored.bytes());
        self.foreign.push((Arc::downgrade(&stored.series), memory));
        Ok(stored)
    }
}
