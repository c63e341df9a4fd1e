//! The network: a line for each station, worst first, a page at a time.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use foldhash::{HashMap, HashMapExt};

use super::{
    LivePage,
    standing::{Standing, age, station_of},
    view::CONDITIONS,
};
use crate::{
    assess::{RuleState, StatusRow},
    report::html::finish,
};

const STATIONS_PER_PAGE: usize = 100;

#[derive(Template)]
#[template(path = "live/overview.html")]
struct OverviewPage<'a> {
    page: &'a LivePage<'a>,
    /// For the stations that pass the filter: their number, and how many are in each condition.
    station_count: usize,
    alert_count: usize,
    unnamed_count: usize,
    tiles: Vec<Tile>,
    /// Of those in the chosen condition: their number, and how many come before `lines`.
    listed_count: usize,
    skipped: usize,
    lines: Vec<StationLine<'a>>,
    previous: Option<String>,
    next: Option<String>,
}

struct Tile {
    condition: &'static str,
    count: usize,
    link: String,
}

struct StationLine<'a> {
    name: &'a str,
    /// Its worst rule or, if the view is narrowed, the worst in that condition.
    standing: Standing,
    /// The series and the norm of that rule.
    row: &'a StatusRow,
    /// How many of its other rules are in each state but `ok`.
    others: Vec<(&'static str, usize)>,
    is_silent: bool,
    /// Whether it reports, but too little for the latest period of a rule that is otherwise known.
    lacks_data: bool,
    last_reading: String,
}

/// The rows of one station, worst first. Never empty.
struct Station<'a>(Vec<&'a StatusRow>);

/// `rows` are worst first. They leave out `unnamed_count` timed series that have no pollutant.
pub(crate) fn render_overview(page: &LivePage, rows: &[StatusRow], unnamed_count: usize) -> String {
    let view = page.view;
    let stations = stations(rows, &view.filter);
    let tile = |condition| Tile {
        condition,
        count: stations.iter().filter(|it| it.place_of(condition).is_some()).count(),
        link: view.link_to_state(condition),
    };
    let listed = stations.iter().filter_map(|it| Some((it, it.place_of(view.state)?)));
    let listed = Vec::from_iter(listed);
    // The list may have shrunk since the link to this page was made.
    let last = listed.len().saturating_sub(1) / STATIONS_PER_PAGE;
    let shown = view.page.min(last);
    let lines = listed.iter().skip(shown * STATIONS_PER_PAGE).take(STATIONS_PER_PAGE);
    finish(OverviewPage {
        page,
        station_count: stations.len(),
        alert_count: tile("alert").count,
        unnamed_count,
        tiles: CONDITIONS.map(tile).into(),
        listed_count: listed.len(),
        skipped: shown * STATIONS_PER_PAGE,
        lines: lines.map(|&(station, place)| station.line(place, page)).collect(),
        previous: shown.checked_sub(1).map(|previous| view.link_to_page(previous)),
        next: (shown < last).then(|| view.link_to_page(shown + 1)),
    })
}

/// In the order of their worst rows. A row is kept if each word of `filter` is in its series' name,
/// its station or its pollutant, in any case.
fn stations<'a>(rows: &'a [StatusRow], filter: &str) -> Vec<Station<'a>> {
    let filter = filter.to_lowercase();
    let words = BTreeSet::from_iter(filter.split_whitespace());
    let passes = |row: &StatusRow| {
        let text = format!("{} {} {}", row.series, station_of(row), row.status.rule.pollutant);
        let text = text.to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    let (mut stations, mut places) = (Vec::new(), HashMap::new());
    for row in rows.iter().filter(|row| words.is_empty() || passes(row)) {
        let place = *places.entry(station_of(row)).or_insert_with(|| {
            stations.push(Station(Vec::new()));
            stations.len() - 1
        });
        // These come last, and would make every ozone station unknown until May.
        let own = &mut stations[place].0;
        if !row.status.has_not_begun() || own.first().is_none_or(|it| it.status.has_not_begun()) {
            own.push(row);
        }
    }
    stations
}

impl<'a> Station<'a> {
    /// Its first row that is in `condition`. One such row is enough, but `ok` needs them all,
    /// and none silent.
    fn place_of(&self, condition: &str) -> Option<usize> {
        let is_in = |row: &&StatusRow| row.status.state.as_str() == condition;
        match condition {
            "" => Some(0),
            "ok" => self.0.iter().all(|row| is_in(row) && !row.silent).then_some(0),
            "silent" => self.0.iter().position(|row| row.silent),
            _ => self.0.iter().position(is_in),
        }
    }

    fn line(&self, place: usize, page: &LivePage) -> StationLine<'a> {
        let mut others = BTreeMap::<RuleState, usize>::new();
        for (_, row) in self.0.iter().enumerate().filter(|(other, _)| *other != place) {
            *others.entry(row.status.state).or_default() += 1;
        }
        others.remove(&RuleState::Ok);
        // One series that still reports must not hide another that has stopped.
        let silent_since = self.0.iter().filter(|row| row.silent).map(|row| row.last_time).min();
        StationLine {
            name: station_of(self.0[place]),
            standing: Standing::new(self.0[place]),
            row: self.0[place],
            others: others.into_iter().map(|(state, count)| (state.as_str(), count)).collect(),
            is_silent: silent_since.is_some(),
            lacks_data: self.0.iter().any(|row| {
                !row.silent
                    && row.status.state != RuleState::Unknown
                    && row.status.is_latest_valid == Some(false)
            }),
            last_reading: age(silent_since.unwrap_or(self.0[place].last_time), page.now),
        }
    }
}
