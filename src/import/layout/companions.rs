//! The columns of units and flags, and which readings each belongs to.

use std::collections::{HashMap, HashSet};

use super::{
    columns::{Column, Columns},
    flag::FlagKind,
    heading::{Heading, known_unit},
    labels::Labels,
    topic::RowTopic,
    value_columns::ValueColumn,
};
use crate::import::text::{
    number::is_number,
    words::{self, Words, fold},
};

#[derive(Clone, Copy, PartialEq)]
enum CompanionKind {
    Unit,
    Flag(FlagKind),
}

struct Companion {
    column: usize,
    role: CompanionKind,
    /// The "pm10" of "PM10 status".
    owner: Option<String>,
}

/// From left to right.
pub(crate) struct Companions(Vec<Companion>);

impl Companions {
    /// `declared` are columns of flags, which leave no place for other flags of all the readings.
    pub(crate) fn find(columns: &Columns<'_>, labels: &Labels<'_>, declared: &[usize]) -> Self {
        // Empty ones count, or their readings would take a neighbour's flags.
        let all = columns.all().iter().filter(|it| it.is_empty() || columns.is_free(it.index));
        let headed = all.filter(|_| labels.names_topic != Some(RowTopic::Station));
        let headings = columns.all().iter().map(|it| it.folded.clone());
        let pollutants = columns.all().iter().filter_map(|it| Heading::parse(it.heading).pollutant);
        let owners: HashSet<_> = headings.chain(pollutants.map(|it| fold(it.as_str()))).collect();
        // Numbers under "Air quality" or "Unit 2" are readings.
        let is_real = |it: &Companion| {
            let is_owned = it.owner.as_ref().is_none_or(|owner| owners.contains(owner));
            !columns.get(it.column).mostly(is_number)
                || (is_owned && it.role != CompanionKind::Unit)
        };
        let declare = |&column: &usize| {
            let Column { heading, folded, .. } = columns.get(column);
            let found = companion(columns.get(column)).filter(|it| it.role != CompanionKind::Unit);
            let role = found.as_ref().map_or(CompanionKind::Flag(FlagKind::Status), |it| it.role);
            let pollutant = Heading::parse(heading).pollutant.map(|it| fold(it.as_str()));
            let owner = found.and_then(|it| it.owner).into_iter().chain(pollutant);
            Companion {
                column,
                role,
                owner: owner.into_iter().find(|it| owners.contains(it) && it != folded),
            }
        };
        let mut found = Vec::from_iter(declared.iter().map(declare));
        let is_loose = |it: &Companion| it.owner.is_none() && it.role != CompanionKind::Unit;
        let has_loose = found.iter().any(is_loose);
        let detected = headed.filter(|it| !declared.contains(&it.index)).filter_map(companion);
        found.extend(detected.filter(|it| is_real(it) && !(has_loose && is_loose(it))));
        found.sort_by_key(|it| it.column);
        Self(found)
    }

    pub(crate) fn holds(&self, column: usize) -> bool {
        self.0.binary_search_by_key(&column, |it| it.column).is_ok()
    }

    /// Returns the companions that belong to some column, whether or not that is read.
    pub(crate) fn attach(
        &self,
        channels: &mut [ValueColumn],
        columns: &Columns<'_>,
    ) -> HashSet<usize> {
        let mut explained = HashSet::new();
        let of =
            |is_unit| self.0.iter().filter(move |it| (it.role == CompanionKind::Unit) == is_unit);
        for companions in [of(true), of(false)] {
            let (owned, loose): (Vec<_>, Vec<_>) = companions.partition(|it| it.owner.is_some());
            if attach_by_position(&loose, channels, columns) && loose.len() > 1 {
                explained.extend(loose.iter().map(|it| it.column));
            }
            let headings: HashSet<_> = columns.all().iter().map(|it| Some(&it.folded)).collect();
            explained.extend(
                owned.iter().filter(|it| headings.contains(&it.owner.as_ref())).map(|it| it.column),
            );
            let by_owner: HashMap<_, _> = owned.iter().map(|it| (it.owner.clone(), *it)).collect();
            for channel in &mut *channels {
                let heading = Some(columns.get(channel.column).folded.clone());
                let pollutant = channel.pollutant.as_ref().map(|it| fold(it.as_str()));
                let found = by_owner.get(&heading).or_else(|| by_owner.get(&pollutant));
                found.inspect(|companion| companion.attach(channel));
            }
        }
        let attached =
            channels.iter().flat_map(|it| [it.unit_column, it.flag_column.map(|it| it.0)]);
        explained.extend(attached.flatten());
        explained
    }
}

impl Companion {
    fn attach(&self, channel: &mut ValueColumn) {
        match self.role {
            CompanionKind::Unit => channel.unit_column = Some(self.column),
            CompanionKind::Flag(question) => channel.flag_column = Some((self.column, question)),
        }
    }
}

fn role(folded: &str) -> Option<CompanionKind> {
    words::UNIT
        .has(folded)
        .then_some(CompanionKind::Unit)
        .or_else(|| FlagKind::of(folded).map(CompanionKind::Flag))
}

/// What a column that is known to hold flags answers.
pub(crate) fn flag_kind(column: &Column<'_>) -> FlagKind {
    match companion(column).map(|it| it.role) {
        Some(CompanionKind::Flag(kind)) => kind,
        _ => FlagKind::Status,
    }
}

fn companion(column: &Column<'_>) -> Option<Companion> {
    // A data frame numbers repeated headings: "Status.1".
    let bare = column.folded.trim_end_matches(|c: char| c.is_ascii_digit());
    let owned = || {
        let marks = [' ', '_', '.', '-', '('];
        let last = column.heading.rsplit_once(marks).map(|(owner, word)| (word, owner));
        let splits = [last, column.heading.split_once(marks)].into_iter().flatten();
        splits.filter_map(|(word, owner)| Some((role(&fold(word))?, Some(fold(owner))))).next()
    };
    let holds_units =
        || column.mostly(|text| known_unit(text).is_some()).then_some((CompanionKind::Unit, None));
    let (role, owner) = role(bare).map(|role| (role, None)).or_else(holds_units).or_else(owned)?;
    let is_general = |owner: &String| {
        Words("instrument sensor device monitor analyser analyzer data").has(owner)
    };
    let owner = owner.filter(|owner| !is_general(owner) || role == CompanionKind::Unit);
    Some(Companion { column: column.index, role, owner })
}

/// A companion that stands apart from the readings serves them all. Among them, each serves the
/// column before it, or the one after it in a table that begins with a companion. Tells
/// whether they are paired so.
fn attach_by_position(
    loose: &[&Companion],
    channels: &mut [ValueColumn],
    columns: &Columns<'_>,
) -> bool {
    let (Some(first), Some(last)) = (channels.first(), channels.last()) else { return false };
    let (first, last) = (first.column, last.column);
    let is_repeated = |it: &&Companion| {
        let heading =
            |it: &Companion| columns.get(it.column).folded.trim_end_matches(char::is_numeric);
        it.column != loose[0].column && heading(it) == heading(loose[0])
    };
    let is_among = |it: &&Companion| (first..last).contains(&it.column);
    let are_alike = channels.iter().all(|it| it.pollutant.is_some() || it.station.is_some());
    let are_paired = loose.iter().any(is_repeated) || (are_alike && loose.iter().any(is_among));
    if !are_paired {
        let clearest =
            loose.iter().min_by_key(|it| it.role == CompanionKind::Flag(FlagKind::Status));
        clearest.inspect(|it| channels.iter_mut().for_each(|channel| it.attach(channel)));
        return false;
    }
    let leads = loose.last().is_some_and(|it| it.column < last) && loose[0].column < first;
    for channel in channels {
        let after = loose.partition_point(|it| it.column < channel.column);
        let neighbour = if leads { after.checked_sub(1) } else { Some(after) };
        // Status and unit may both follow a reading, so one other column may lie between.
        let is_beside = |it: &&&Companion| match it.column.abs_diff(channel.column) {
            1 => true,
            2 => companion(columns.get(it.column.midpoint(channel.column))).is_some(),
            _ => false,
        };
        neighbour
            .and_then(|index| loose.get(index))
            .filter(is_beside)
            .inspect(|it| it.attach(channel));
    }
    true
}
