//! The messages of `Status` and `Watch`.

use std::sync::Arc;

use prost::Message;

use super::{
    fields::{RULE_STATES, decimal, encode_enum, parse_enum, parse_optional},
    norms::{encode_choices, encode_rule, parse_required_norms, parse_rule},
    requests::parse_local,
};
use crate::{
    assess::{Bound, NormChoice, RuleStanding, StatusChanges, StatusPlan, StatusRow},
    model::{Error, Pattern, Reason, Result, Step},
    wire::{
        encode_metadata, encode_time, parse_metadata, parse_time,
        proto::{self, status_request::At},
        time::{duration_nanos, encode_duration},
    },
};

/// A response ends with the row that takes it past this.
const RESPONSE_BYTES: usize = 64 << 10;
/// Names of removed series in one response.
const NAMES_PER_RESPONSE: usize = 4_096;

pub(crate) fn parse_status(request: &proto::StatusRequest) -> Result<StatusPlan> {
    let at = request.at.as_ref().map(|at| match at {
        At::AtTime(time) => parse_time(*time).map(Bound::Instant),
        At::LocalAt(text) => parse_local(text),
    });
    let plan = parse_plan(&request.norms, &request.pattern, request.silent_after)?;
    Ok(StatusPlan { at: at.transpose()?, ..plan })
}

pub(crate) fn parse_watch(request: &proto::WatchRequest) -> Result<StatusPlan> {
    parse_plan(&request.norms, &request.pattern, request.silent_after)
}

fn parse_plan(
    norms: &[proto::NormChoice],
    pattern: &str,
    silent_after: Option<prost_types::Duration>,
) -> Result<StatusPlan> {
    let silent_after = silent_after.map(|it| Step::from_nanos(duration_nanos(it))).transpose();
    let message = "silent_after must be above zero and at most 366 days";
    Ok(StatusPlan {
        norms: parse_required_norms(norms)?,
        pattern: if pattern.is_empty() { Pattern::everything() } else { pattern.parse()? },
        at: None,
        silent_after: silent_after.map_err(|_| Error::new(Reason::InvalidTime, message))?,
    })
}

/// `norms` are the ones that `plan` was made from.
pub(crate) fn encode_status(norms: &[NormChoice], plan: &StatusPlan) -> proto::StatusRequest {
    let proto::WatchRequest { norms, pattern, silent_after } = encode_watch(norms, plan);
    let at = plan.at.map(|at| match at {
        Bound::Instant(time) => At::AtTime(encode_time(time)),
        Bound::Local(local) => At::LocalAt(local.to_string()),
    });
    proto::StatusRequest { norms, pattern, silent_after, at }
}

pub(crate) fn encode_watch(norms: &[NormChoice], plan: &StatusPlan) -> proto::WatchRequest {
    proto::WatchRequest {
        norms: encode_choices(norms),
        pattern: plan.pattern.to_string(),
        silent_after: plan.silent_after.map(|step| encode_duration(step.nanos().into())),
    }
}

/// In pieces that each fit a response. Each is encoded only when it is asked for.
pub(crate) fn encode_rows(rows: Vec<StatusRow>) -> impl Iterator<Item = Vec<proto::StatusRow>> {
    let mut rows = rows.into_iter().map(|row| encode_row(&row));
    std::iter::from_fn(move || {
        let (mut piece, mut bytes) = (Vec::new(), 0);
        while bytes < RESPONSE_BYTES
            && let Some(row) = rows.next()
        {
            bytes += row.encoded_len();
            piece.push(row);
        }
        (!piece.is_empty()).then_some(piece)
    })
}

pub(crate) fn encode_changes(changes: StatusChanges) -> impl Iterator<Item = proto::WatchResponse> {
    let removed = changes.removed.chunks(NAMES_PER_RESPONSE).map(|names| proto::WatchResponse {
        removed_series: names.iter().map(ToString::to_string).collect(),
        ..Default::default()
    });
    let rows =
        encode_rows(changes.rows).map(|rows| proto::WatchResponse { rows, ..Default::default() });
    let mut responses = Vec::from_iter(removed).into_iter().chain(rows).peekable();
    let mut owes_caught_up = changes.caught_up;
    std::iter::from_fn(move || {
        let response = responses.next().or_else(|| owes_caught_up.then(Default::default))?;
        let caught_up = responses.peek().is_none() && std::mem::take(&mut owes_caught_up);
        Some(proto::WatchResponse { caught_up, ..response })
    })
}

fn parse_changes(response: proto::WatchResponse) -> Result<StatusChanges> {
    Ok(StatusChanges {
        removed: response.removed_series.iter().map(|name| name.parse()).collect::<Result<_>>()?,
        rows: parse_rows(response.rows)?,
        caught_up: response.caught_up,
    })
}

pub(crate) fn parse_rows(rows: Vec<proto::StatusRow>) -> Result<Vec<StatusRow>> {
    rows.into_iter().map(parse_row).collect()
}

fn encode_row(row: &StatusRow) -> proto::StatusRow {
    let RuleStanding {
        rule,
        state,
        reason,
        used,
        left,
        value,
        needed_mean,
        spare_periods,
        is_latest_valid,
    } = &*row.status;
    proto::StatusRow {
        series: row.series.to_string(),
        metadata: Some(encode_metadata(&row.metadata)),
        year: row.year.into(),
        norm: row.norm.to_string(),
        rule: Some(encode_rule(rule)),
        state: encode_enum(&RULE_STATES, *state),
        reason: reason.clone(),
        used_count: used.map(|count| count as i64),
        allowance_left: left.map(|count| count as i64),
        value: decimal(value.as_ref()),
        needed_mean: decimal(needed_mean.as_ref()),
        spare_period_count: *spare_periods,
        last_time: row.last_time.map(encode_time),
        silent: row.silent,
        latest_period_valid: *is_latest_valid,
    }
}

fn parse_row(row: proto::StatusRow) -> Result<StatusRow> {
    Ok(StatusRow {
        series: row.series.parse()?,
        metadata: parse_metadata(&row.metadata.unwrap_or_default())?.into(),
        norm: row.norm.into(),
        year: row.year as i16,
        last_time: row.last_time.map(parse_time).transpose()?,
        silent: row.silent,
        status: Arc::new(RuleStanding {
            rule: parse_rule(row.rule.unwrap_or_default())?,
            state: parse_enum(&RULE_STATES, row.state, "state")?,
            reason: row.reason,
            used: row.used_count.map(|count| count as u64),
            left: row.allowance_left.map(|count| count as u64),
            value: parse_optional(&row.value)?,
            needed_mean: parse_optional(&row.needed_mean)?,
            spare_periods: row.spare_period_count,
            is_latest_valid: row.latest_period_valid,
        }),
    })
}

/// Reads the responses of a watch. The rows up to `caught_up` come as one step.
pub(crate) async fn next_changes(
    responses: &mut tonic::Streaming<proto::WatchResponse>,
    is_first: bool,
    failed: impl Fn(tonic::Status) -> Error,
) -> Result<StatusChanges> {
    let mut changes = StatusChanges::default();
    loop {
        let response = responses.message().await.map_err(&failed)?;
        let ended = || Error::new(Reason::Unavailable, "the server has ended the watch");
        let more = parse_changes(response.ok_or_else(ended)?)?;
        changes.removed.extend(more.removed);
        changes.rows.extend(more.rows);
        if more.caught_up || !is_first {
            return Ok(StatusChanges { caught_up: more.caught_up, ..changes });
        }
    }
}
