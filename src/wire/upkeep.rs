//! Invalidating, trimming, correcting metadata, and the history.

use super::{
    encode_metadata, encode_time, invalid, parse_metadata, parse_time, parse_time_range, proto,
};
use crate::model::{
    Action, HistoryEntry, MetadataField, Operation, Result, SeriesName, TimeRange, Upkeep, quoted,
};

fn upkeep(
    series: &str,
    operation: Operation,
    reason: &str,
    dry_run: bool,
) -> Result<(SeriesName, Upkeep)> {
    Ok((series.parse()?, Upkeep { operation, reason: Upkeep::check_reason(reason)?, dry_run }))
}

pub(crate) fn parse_invalidate(request: &proto::InvalidateRequest) -> Result<(SeriesName, Upkeep)> {
    let range = request.time_range.ok_or_else(|| invalid("the request has no time_range"))?;
    let range = parse_time_range(range)?;
    let operation =
        if request.undo { Operation::Undo(range) } else { Operation::Invalidate(range) };
    upkeep(&request.series, operation, &request.reason, request.dry_run)
}

pub(crate) fn parse_trim(request: &proto::TrimSeriesRequest) -> Result<(SeriesName, Upkeep)> {
    let before = parse_time(request.before.ok_or_else(|| invalid("the request has no before"))?)?;
    upkeep(&request.series, Operation::Trim(before), &request.reason, request.dry_run)
}

pub(crate) fn parse_set_metadata(
    request: proto::SetMetadataRequest,
) -> Result<(SeriesName, Upkeep)> {
    let metadata = parse_metadata(&request.metadata.unwrap_or_default())?;
    let is_declared = |field: &MetadataField| field.text(&metadata).is_some();
    let mut fields: Vec<_> = MetadataField::ALL.into_iter().filter(is_declared).collect();
    for (at, name) in request.unset.iter().enumerate() {
        let refusal = |why| invalid(format!("{} {why}", quoted(name))).at("unset", at);
        match MetadataField::named(name) {
            None => return Err(refusal("is no field of the metadata")),
            Some(field) if is_declared(&field) => return Err(refusal("is both set and unset")),
            Some(field) if fields.contains(&field) => {}
            Some(field) => fields.push(field),
        }
    }
    if fields.is_empty() {
        return Err(invalid("the request neither sets nor unsets a field"));
    }
    upkeep(&request.series, Operation::Set(metadata, fields), &request.reason, false)
}

pub(crate) fn encode_history_entry(entry: &HistoryEntry) -> proto::HistoryEntry {
    let metadata = |at: usize| entry.metadata.as_ref().map(|both| encode_metadata(&both[at]));
    proto::HistoryEntry {
        number: entry.number as i64,
        action: entry.action as i32,
        time: Some(encode_time(entry.time)),
        last_time: Some(encode_time(entry.last_time)),
        token: entry.token.to_string(),
        start: entry.range.start.map(encode_time),
        end: entry.range.end.map(encode_time),
        reading_count: entry.reading_count as i64,
        reason: entry.reason.to_string(),
        old_metadata: metadata(0),
        new_metadata: metadata(1),
    }
}

pub(crate) fn parse_history_entry(entry: proto::HistoryEntry) -> Result<HistoryEntry> {
    let unknown = || invalid("the history has an unknown kind of entry; use a newer exceed");
    let metadata = match entry.old_metadata.zip(entry.new_metadata) {
        Some((old, new)) => Some([parse_metadata(&old)?, parse_metadata(&new)?].into()),
        None => None,
    };
    let [start, end] = [entry.start, entry.end].map(|time| time.map(parse_time).transpose());
    Ok(HistoryEntry {
        number: entry.number as u64,
        action: Action::from_number(entry.action).ok_or_else(unknown)?,
        time: parse_time(entry.time.unwrap_or_default())?,
        last_time: parse_time(entry.last_time.unwrap_or_default())?,
        token: entry.token.into(),
        range: TimeRange { start: start?, end: end? },
        reading_count: entry.reading_count as u64,
        reason: entry.reason.into(),
        metadata,
    })
}
