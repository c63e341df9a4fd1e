//! One call of `Watch`: compares the board with what the caller was last sent.
//!
//! It works only when its stream is polled. So a slow caller holds nobody up, and gets the state
//! that stands when it reads on.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{Stream, stream};
use tokio::time::timeout;

use super::{Board, View, board::Inbox};
use crate::{
    assess::{Rule, RuleState, StatusChanges, StatusRow, sort_worst_first},
    budget::{MemoryClass, Reservation},
    model::{Result, SeriesName, Time},
};

/// How often the clock is looked at, for series that fall silent.
const TICK: Duration = Duration::from_millis(250);
/// What it takes to remember a series, and to have it in the inbox.
const SERIES_BYTES: usize = 256;

pub(super) struct Watcher {
    board: Arc<Board>,
    inbox: Arc<Inbox>,
    view: View,
    sent: HashMap<SeriesName, Sent>,
    /// No series falls silent before this instant.
    next_silence: i64,
    has_begun: bool,
    memory: Reservation,
}

struct Sent {
    rules: Vec<(Arc<Rule>, RuleState)>,
    year: i16,
    /// `None` once it is silent.
    silent_from: Option<i64>,
}

impl Watcher {
    pub(super) fn new(board: Arc<Board>, view: View) -> Self {
        let (inbox, memory) =
            (board.subscribe(), view.caller.account().empty(MemoryClass::Retained));
        let sent = HashMap::default();
        Self { board, inbox, view, sent, next_silence: i64::MAX, has_begun: false, memory }
    }

    /// The first item has all the rows.
    pub(super) fn into_stream(self) -> impl Stream<Item = Result<StatusChanges>> {
        stream::try_unfold(self, |mut watcher| async {
            loop {
                let changes = watcher.changes()?;
                if changes.caught_up || !changes.rows.is_empty() || !changes.removed.is_empty() {
                    return Ok(Some((changes, watcher)));
                }
                timeout(TICK, watcher.inbox.filled.notified()).await.ok();
            }
        })
    }

    fn changes(&mut self) -> Result<StatusChanges> {
        let now = Time::now();
        let mut names = std::mem::take(&mut *self.inbox.names.lock().expect("no holder panics"));
        names.retain(|name| self.view.selects(name));
        if now.nanos() >= self.next_silence {
            self.next_silence = i64::MAX;
            for (name, from) in
                self.sent.iter().filter_map(|(name, it)| Some((name, it.silent_from?)))
            {
                if from <= now.nanos() {
                    names.insert(name.clone());
                } else {
                    self.next_silence = self.next_silence.min(from);
                }
            }
        }
        let caught_up = !std::mem::replace(&mut self.has_begun, true);
        let mut changes = StatusChanges { caught_up, ..StatusChanges::default() };
        names.into_iter().try_for_each(|name| self.compare(name, now, &mut changes))?;
        self.board.check()?;
        self.memory.try_grow_to(self.sent.len() * SERIES_BYTES)?;
        sort_worst_first(&mut changes.rows);
        Ok(changes)
    }

    fn compare(&mut self, name: SeriesName, now: Time, changes: &mut StatusChanges) -> Result<()> {
        let (mut statuses, silent_after) = (self.board.get(&name)?, self.view.plan.silent_after);
        statuses.retain(|status| self.view.shows(status));
        let rows = Vec::from_iter(statuses.iter().flat_map(|it| it.rows(now, silent_after)));
        let has_same_rules = |sent: &Sent| {
            sent.rules.iter().map(|(rule, _)| rule).eq(rows.iter().map(|row| &row.status.rule))
        };
        let mut before = self.sent.remove(&name);
        changes.removed.extend(before.take_if(|it| !has_same_rules(it)).map(|_| name.clone()));
        let Some(first) = statuses.first() else { return Ok(()) };

        let silent_from = Some(first.silent_from(silent_after)).filter(|&from| from > now.nanos());
        self.next_silence = self.next_silence.min(silent_from.unwrap_or(i64::MAX));
        let rules = rows.iter().map(|row| (row.status.rule.clone(), row.status.state)).collect();
        self.sent.insert(name, Sent { rules, year: first.year, silent_from });
        let is_news = |(at, row): &(usize, StatusRow)| {
            before.as_ref().is_none_or(|sent| {
                (sent.rules[*at].1, sent.year, sent.silent_from.is_none())
                    != (row.status.state, row.year, row.silent)
            })
        };
        changes.rows.extend(rows.into_iter().enumerate().filter(is_news).map(|(_, row)| row));
        Ok(())
    }
}
