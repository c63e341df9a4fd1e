//! Where the running year stands: once, and as it changes.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use tonic::Streaming;

use super::{Client, backoff::Backoff};
use crate::{
    assess::{
        NormChoice, Period, Ratio, RuleStanding, RuleState, StatusChanges, StatusPlan, StatusRow,
    },
    model::{Decimal, Error, Result, SeriesName},
    wire::{
        assessment as wire,
        proto::{self, status_request::At},
    },
};

/// Asks where the running year stands under one norm.
#[derive(Clone, Debug)]
#[must_use]
pub struct StatusQuery(proto::StatusRequest);

impl StatusQuery {
    /// A norm that the server has, such as `eu-2008`. `exceed norms` lists them.
    pub fn named(name: &str) -> Self {
        Self::of(NormChoice::Name(name.to_owned()))
    }

    /// A norm of your own, as the text of a norm file.
    pub fn from_toml(text: &str) -> Self {
        Self::of(NormChoice::Toml(text.to_owned()))
    }

    fn of(norm: NormChoice) -> Self {
        Self(proto::StatusRequest { norms: wire::encode_choices(&[norm]), ..Default::default() })
    }

    /// Gives the status as of this moment, without the readings whose intervals end after it.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.0.at = Some(At::AtTime(time.into()));
        self
    }

    /// Sets how long after its last reading's interval a series is silent, up to 366 days. The
    /// default is three steps, and at least an hour.
    pub fn silent_after(mut self, patience: Duration) -> Self {
        let longest = prost_types::Duration { seconds: i64::MAX, nanos: 0 };
        self.0.silent_after = Some(patience.try_into().unwrap_or(longest));
        self
    }
}

/// One series under one rule of a norm, in the running year.
///
/// Means are exact fractions that may not fit a [`Decimal`], so they are given as decimal text of up
/// to nine places, for showing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleStatus {
    /// The series' name.
    pub series: String,
    /// In the series' zone.
    pub year: i32,
    /// The rule's pollutant.
    pub pollutant: String,
    /// The rule's averaging period.
    pub period: Period,
    /// The rule's limit.
    pub limit: Decimal,
    /// The unit of the limit and of the values.
    pub unit: String,
    /// The rule's label, such as `alert` or `target`. It may be empty.
    pub label: String,
    /// Where the series stands.
    pub state: RuleState,
    /// For people: why the state is unknown, or why it may say too little.
    pub reason: String,
    /// The closed and valid periods that were over the limit. `None` for a yearly rule.
    pub used: Option<u64>,
    /// The allowance less `used`, and never below 0. `None` if the rule has no allowance.
    pub left: Option<u64>,
    /// The statistic so far where that decides, or an alert threshold's latest closed period.
    pub value: Option<String>,
    /// For a yearly mean, what the rest of the year must average under. It may be negative.
    pub needed_mean: Option<String>,
    /// How many more periods the year may lose and still be valid. Below 0 it no longer can be.
    pub spare_periods: Option<i64>,
    /// The stamp of the last reading.
    pub last_time: Option<SystemTime>,
    /// Whether that reading is too long ago.
    pub silent: bool,
}

impl Client {
    /// Gives a status for each series that matches `pattern` and each rule of a norm, worst first.
    ///
    /// ```
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// use exceed::{Client, Decimal, DeclaredSeries, IngestOptions, RuleState, StatusQuery};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let client = Client::in_process();
    /// let (gateway, mut acks) = client.ingest(IngestOptions::default());
    /// let day = Duration::from_hours(24);
    /// let series = DeclaredSeries::new("roof/PM10/1d")?.pollutant("PM10")?.step(day)?;
    /// for number in 0..31 {
    ///     gateway.send(&series, UNIX_EPOCH + number * day, "51".parse::<Decimal>()?).await?;
    /// }
    /// drop(gateway);
    /// while acks.next().await?.is_some() {}
    ///
    /// let query = StatusQuery::named("eu-2008").at(UNIX_EPOCH + 31 * day);
    /// let rows = client.status("roof/*", &query).await?;
    /// let daily = rows.iter().find(|it| it.left.is_some()).unwrap();
    /// assert_eq!((daily.state, daily.used, daily.left), (RuleState::AtRisk, Some(31), Some(4)));
    /// # Ok(()) }
    /// ```
    pub async fn status(&self, pattern: &str, query: &StatusQuery) -> Result<Vec<RuleStatus>> {
        let request = proto::StatusRequest { pattern: pattern.to_owned(), ..query.0.clone() };
        Ok(self.call_status(request).await?.iter().map(rule_status).collect())
    }

    pub(crate) async fn status_rows(
        &self,
        norms: &[NormChoice],
        plan: &StatusPlan,
    ) -> Result<Vec<StatusRow>> {
        self.call_status(wire::encode_status(norms, plan)).await
    }

    async fn call_status(&self, request: proto::StatusRequest) -> Result<Vec<StatusRow>> {
        let response = self.assessment().status(request).await.map_err(Error::from_status)?;
        let (mut responses, mut rows) = (response.into_inner(), Vec::new());
        while let Some(response) = responses.message().await.map_err(Error::from_status)? {
            rows.extend(wire::parse_rows(response.rows)?);
        }
        Ok(rows)
    }

    /// It connects at the first [`Watch::next`].
    pub(crate) fn watch(
        &self,
        norms: &[NormChoice],
        plan: &StatusPlan,
        give_up_after: Option<Duration>,
    ) -> Watch {
        Watch {
            client: self.clone(),
            request: wire::encode_watch(norms, plan),
            backoff: Backoff::new(give_up_after),
            responses: None,
            known: BTreeMap::new(),
        }
    }
}

fn rule_status(row: &StatusRow) -> RuleStatus {
    let RuleStanding { rule, state, reason, used, left, value, needed_mean, spare_periods, .. } =
        &*row.status;
    RuleStatus {
        series: row.series.to_string(),
        year: row.year.into(),
        pollutant: rule.pollutant.to_string(),
        period: rule.period,
        limit: rule.limit,
        unit: rule.unit.to_string(),
        label: rule.label.clone(),
        state: *state,
        reason: reason.clone(),
        used: *used,
        left: *left,
        value: value.as_ref().map(Ratio::to_text),
        needed_mean: needed_mean.as_ref().map(Ratio::to_text),
        spare_periods: *spare_periods,
        last_time: row.last_time.and_then(|time| time.timestamp().try_into().ok()),
        silent: row.silent,
    }
}

/// A watch that outlives its connections. After a new one it tells only what has changed meanwhile.
pub(crate) struct Watch {
    client: Client,
    request: proto::WatchRequest,
    backoff: Backoff,
    responses: Option<Streaming<proto::WatchResponse>>,
    known: BTreeMap<SeriesName, Vec<StatusRow>>,
}

/// One step of a [`Watch`].
#[derive(Default)]
pub(crate) struct News {
    /// Rows that no longer exist, as they last were.
    pub(crate) removed: Vec<StatusRow>,
    pub(crate) changed: Vec<StatusRow>,
}

impl Watch {
    /// The first step has all the rows. A later one may have none.
    pub(crate) async fn next(&mut self) -> Result<News> {
        loop {
            match self.receive().await {
                Ok(changes) => return Ok(self.take_in(changes)),
                Err(error) => self.backoff.pause(error).await?,
            }
        }
    }

    async fn receive(&mut self) -> Result<StatusChanges> {
        let (mut responses, is_first) = match self.responses.take() {
            Some(responses) => (responses, false),
            None => {
                let response = self.client.assessment().watch(self.request.clone()).await;
                (response.map_err(Error::from_status)?.into_inner(), true)
            }
        };
        let changes = wire::next_changes(&mut responses, is_first, Error::from_status).await?;
        self.backoff.connected(false);
        self.responses = Some(responses);
        Ok(changes)
    }

    fn take_in(&mut self, StatusChanges { removed, rows, caught_up }: StatusChanges) -> News {
        let mut void = match caught_up {
            true => std::mem::take(&mut self.known),
            false => removed.iter().filter_map(|name| self.known.remove_entry(name)).collect(),
        };
        let mut news = News::default();
        for row in rows {
            let known = self.known.entry(row.series.clone()).or_default();
            let earlier = void.get_mut(&row.series).unwrap_or(known);
            let is_same_rule =
                |it: &StatusRow| it.norm == row.norm && it.status.rule == row.status.rule;
            let before = earlier.iter().position(is_same_rule).map(|at| earlier.remove(at));
            let gist = |it: &StatusRow| (it.status.state, it.year, it.silent);
            if before.as_ref().map(gist) != Some(gist(&row)) {
                news.changed.push(row.clone());
            }
            known.push(row);
        }
        news.removed = void.into_values().flatten().collect();
        news
    }
}
