//! `GET /`: the live page. This fetches what a view needs, and `report` renders it.

use std::{collections::BTreeSet, pin::pin, sync::Arc};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http::{
    HeaderValue, StatusCode,
    header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERRER_POLICY,
        X_CONTENT_TYPE_OPTIONS,
    },
    request::Parts,
    uri::Authority,
};
use jiff::{Timestamp, tz::TimeZone};

use super::{HttpError, HttpState};
use crate::{
    api::{Api, Caller, EncodedLen},
    assess::{Assessment, Finding, Listing, Norm, Plan, StatusPlan, StatusRow, find_norm},
    budget::Reservation,
    model::{Error, Pattern, Reason, Result, Selection},
    report::live::{
        LIVE_POLICY, LivePage, Notice, SeriesDetail, View, plotted_since, render_notice,
        render_overview, render_station, station_of,
    },
    wire::{invalid, without_stalling},
};

/// A station's view shows this many of its series, the worst first.
const SERIES_PER_STATION: usize = 32;
/// About what a status row, a listed period or a day of a calendar takes to hold and to render.
const ITEM_BYTES: usize = 192;

/// A listener on loopback is meant for this machine alone, and DNS rebinding must not open it to a
/// site. Any other has tokens or was declared `--insecure`.
pub(super) async fn page(state: HttpState, head: Parts, is_loopback: bool) -> Response {
    let (mut response, content_type) = match respond(&state, head, is_loopback).await {
        Ok(response) => (response, "text/html; charset=utf-8"),
        Err(HttpError(error)) => {
            let text = Body::from(format!("{}\n", error.message()));
            (HttpError(error).into_response().map(|_| text), "text/plain; charset=utf-8")
        }
    };
    for (name, value) in [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, LIVE_POLICY.as_str()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn respond(
    state: &HttpState,
    mut head: Parts,
    is_loopback: bool,
) -> Result<Response, HttpError> {
    let host = head.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if is_loopback && host.as_ref().is_some_and(|host| !state.trusts(host)) {
        let message = "without --tokens, this page is shown only under an IP address or localhost";
        return Err(state.refuse("", Error::new(Reason::PermissionDenied, message)));
    }
    // A token in the address would stay in the browser's history, so only the header is read.
    let uri = std::mem::take(&mut head.uri);
    let caller = state.start_call(&head)?;
    let response = async {
        let view = View::parse(uri.query().unwrap_or(""))?;
        let (status, html) = render(&state.api, &caller, &view, host.as_ref()).await?;
        let _memory = caller.account().retain(html.len())?;
        Ok((status, Bytes::from_owner(UnsentPage { html, _memory })).into_response())
    };
    response.await.map_err(|error| state.refuse(caller.name(), error))
}

async fn render(
    api: &Api,
    caller: &Caller,
    view: &View,
    host: Option<&Authority>,
) -> Result<(StatusCode, String)> {
    let served = api.served_norms();
    let norms = match served.iter().find(|norm| norm.name == view.norm) {
        _ if view.norm.is_empty() => served.to_vec(),
        Some(norm) => vec![norm.clone()],
        None => vec![find_norm(&view.norm).map_err(|error| invalid(error.message()))?],
    };
    let page = LivePage { view, served, norms: &norms, now: Timestamp::now() };
    let pattern = Pattern::everything();
    let query = StatusPlan { norms: norms.clone(), pattern, at: None, silent_after: None };
    let mut rows = if norms.is_empty() { Vec::new() } else { api.status(caller, query).await? };

    if rows.is_empty() {
        let (readable, _) = api.list(caller, Pattern::everything(), None, 1).await?;
        // The address goes into a command that the reader may paste.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
        let address = host.map(Authority::as_str).filter(|it| it.chars().all(is_plain));
        let address = address.unwrap_or("HOST");
        let notice = match (readable.is_empty(), norms.is_empty()) {
            (true, _) => Notice::ConnectSensor { address, has_tokens: api.auth.has_tokens() },
            (false, true) => Notice::ChooseNorm,
            (false, false) => Notice::NoRule,
        };
        return Ok((StatusCode::OK, render_notice(&page, notice)));
    }
    if view.station.is_empty() {
        let unnamed = count_without_pollutant(api, caller).await?;
        let html =
            without_stalling(rows.len() * ITEM_BYTES, || render_overview(&page, &rows, unnamed));
        return Ok((StatusCode::OK, html));
    }
    rows.retain(|row| station_of(row) == view.station);
    if rows.is_empty() {
        return Ok((StatusCode::NOT_FOUND, render_notice(&page, Notice::UnknownStation)));
    }
    let mut seen = BTreeSet::new();
    let names = Vec::from_iter(rows.iter().map(|row| &row.series).filter(|it| seen.insert(*it)));
    let mut details = Vec::new();
    for name in names.iter().take(SERIES_PER_STATION) {
        let rows = rows.iter().filter(|row| row.series == **name).cloned().collect();
        details.push(detail(api, caller, &norms, rows, page.now).await?);
    }
    let html = without_stalling(usize::MAX, || render_station(&page, &details, names.len()));
    Ok((StatusCode::OK, html))
}

async fn count_without_pollutant(api: &Api, caller: &Caller) -> Result<usize> {
    let (mut count, mut after) = (0, None);
    loop {
        let (mut page, has_more) =
            api.list(caller, Pattern::everything(), after, usize::MAX).await?;
        count += page.iter().filter(|series| series.lacks_pollutant()).count();
        after = page.pop().map(|last| last.name);
        if !has_more {
            return Ok(count);
        }
    }
}

/// `rows` are those of one series. It is assessed alone, so that no rule joins it into a site.
async fn detail(
    api: &Api,
    caller: &Caller,
    norms: &[Arc<Norm>],
    rows: Vec<StatusRow>,
    now: Timestamp,
) -> Result<SeriesDetail> {
    let (name, since) = (&rows[0].series, plotted_since(now));
    let plan = Plan {
        norms: norms.to_vec(),
        years: [TimeZone::UTC.to_datetime(since).year(), rows[0].year].into(),
        listing: Listing::All,
        include_days: true,
        ..Plan::default()
    };
    let selection = Selection::Names(vec![name.clone()]);
    let findings = api.assess(caller.clone(), selection, plan, |_, _, finding| vec![finding]);
    let mut findings = pin!(findings.await?);
    let (mut assessed, mut periods) = (Vec::new(), Vec::new());
    while let Some(finding) = findings.try_next().await? {
        match finding {
            Finding::Periods(all) => periods.extend(all.into_iter().filter(|it| it.start >= since)),
            Finding::Result(year) => {
                caller.reserve_for_request((year.days.len() + periods.len()) * ITEM_BYTES).await?;
                assessed.push((*year, std::mem::take(&mut periods)));
            }
            Finding::Skipped(_) => {}
        }
    }
    let invalidated = api.invalidated_ranges(caller, name.clone()).await?;
    Ok(SeriesDetail { rows, assessed, invalidated })
}

impl EncodedLen for Finding<Assessment> {
    fn encoded_len(&self) -> usize {
        match self {
            Self::Periods(periods) => periods.len() * ITEM_BYTES,
            Self::Result(year) => year.days.len() * ITEM_BYTES,
            Self::Skipped(reason) => reason.len(),
        }
    }
}

/// It counts in the caller's share of the memory until it has been written to the socket.
struct UnsentPage {
    html: String,
    _memory: Reservation,
}

impl AsRef<[u8]> for UnsentPage {
    fn as_ref(&self) -> &[u8] {
        self.html.as_bytes()
    }
}
