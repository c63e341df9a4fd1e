//! `POST /write` and `POST /api/v2/write`.

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
};
use futures_util::TryStreamExt;
use http::{StatusCode, header::CONTENT_ENCODING, request::Parts};
use jiff::Timestamp;

use super::{
    HttpError, HttpState,
    cache::{CacheSlot, SeriesCache},
    line::PointReader,
    parameter,
};
use crate::{
    api::Caller,
    budget::{MemoryClass, Reservation},
    model::{Error, Reason, Result, Time, limits, quoted},
    wire::{gunzip, invalid, without_stalling},
};

/// The memory that it takes to store or refuse one field.
const FIELD_BYTES: usize = 128;
/// A response names this many bad lines, and counts the rest.
const NAMED_FAULTS: usize = 10;

pub(super) async fn write(
    State(state): State<HttpState>,
    request: Request,
) -> Result<StatusCode, HttpError> {
    let (head, body) = request.into_parts();
    let caller = state.start_write(&head)?;
    let faults = store(&state, &caller, &head, body).await;
    let faults = faults.map_err(|error| state.refuse(caller.name(), error))?;
    let Some(reason) = faults.reason else { return Ok(StatusCode::NO_CONTENT) };
    let mut named = faults.named;
    named.sort_by_key(|&(line, _)| line);
    let named =
        named.iter().take(NAMED_FAULTS).map(|(line, fault)| format!("line {line}: {fault}"));
    let more =
        (faults.count > NAMED_FAULTS).then(|| format!("and {} more", faults.count - NAMED_FAULTS));
    // Telegraf looks for these first words, and then does not send the batch again.
    let message = format!("partial write: {}", Vec::from_iter(named.chain(more)).join("; "));
    let error = Error::new(reason, message);
    // The api has logged the readings that it refused, but knows nothing of unreadable lines.
    Err(if faults.has_bad_syntax { state.refuse(caller.name(), error) } else { error.into() })
}

/// What was wrong with the lines of one request.
#[derive(Default)]
struct LineFaults {
    count: usize,
    named: Vec<(u64, String)>,
    has_bad_syntax: bool,
    /// `PermissionDenied` if any line's was, and otherwise `InvalidRequest`.
    reason: Option<Reason>,
}

async fn store(state: &HttpState, caller: &Caller, head: &Parts, body: Body) -> Result<LineFaults> {
    let unit_nanos =
        match parameter(head.uri.query().unwrap_or("").as_bytes(), "precision").as_deref() {
            None | Some("" | "n" | "ns") => 1,
            Some("u" | "us" | "µ") => 1_000,
            Some("ms") => 1_000_000,
            Some("s") => 1_000_000_000,
            Some("m") => 60_000_000_000,
            Some("h") => 3_600_000_000_000,
            Some(other) => {
                return Err(invalid(format!(
                    "expected a precision of ns, us, ms or s, found {}",
                    quoted(other)
                )));
            }
        };
    let (body, body_memory) = read_body(caller, head, body).await?;
    let most_fields = memchr::memchr_iter(b'=', &body).count();
    caller.reserve_for_request(FIELD_BYTES * most_fields).await?;
    let slot: &CacheSlot = head.extensions.get().expect("every connection adds one");
    let mut cache = slot.take(&state.api, caller, state.mapping(), most_fields);
    cache.ingester.reserve(most_fields);
    let mut faults = without_stalling(body.len(), || add_lines(&body, unit_nanos, &mut cache))?;
    drop((body, body_memory));

    let refused = cache.ingester.flush();
    slot.keep(cache);
    let refused = refused.await?;
    let is_denied = refused.iter().any(|it| it.error.reason() == Reason::PermissionDenied);
    faults.count += refused.len();
    let named = refused.iter().take(NAMED_FAULTS);
    faults.named.extend(
        named.map(|it| (it.number, format!("{}: {}", quoted(&it.series), it.error.message()))),
    );
    let reason = if is_denied { Reason::PermissionDenied } else { Reason::InvalidRequest };
    Ok(LineFaults { reason: (faults.count > 0).then_some(reason), ..faults })
}

/// The whole body, decompressed, and the memory that it holds.
pub(super) async fn read_body(
    caller: &Caller,
    head: &Parts,
    body: Body,
) -> Result<(Vec<u8>, Reservation)> {
    let (mut bytes, mut memory) = (Vec::new(), caller.account().empty(MemoryClass::Retained));
    // Pages that are never written take no memory, so a false length costs nothing.
    bytes.reserve(body.size_hint().lower().min(limits::MESSAGE_BYTES as u64) as usize);
    let mut frames = body.into_data_stream();
    let broken = |error| Error::new(Reason::Unavailable, format!("the request broke off: {error}"));
    while let Some(frame) = frames.try_next().await.map_err(broken)? {
        limits::check(
            bytes.len() + frame.len(),
            limits::MESSAGE_BYTES,
            "or more bytes in one request",
        )?;
        memory.try_grow_to(bytes.len() + frame.len())?;
        bytes.extend_from_slice(&frame);
    }
    let encoding = head.headers.get(CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
    match encoding.as_deref() {
        None | Some(b"" | b"identity") => {}
        Some(b"gzip") if bytes.is_empty() => {}
        Some(b"gzip") => {
            let mut inflated = Vec::new();
            without_stalling(8 * bytes.len(), || {
                gunzip(&bytes, limits::MESSAGE_BYTES, &mut inflated)
            })?;
            memory.try_grow_to(inflated.len())?;
            bytes = inflated;
        }
        Some(_) => return Err(invalid("the only content encoding that is taken is gzip")),
    }
    Ok((bytes, memory))
}

fn add_lines(body: &[u8], unit_nanos: i128, cache: &mut SeriesCache) -> Result<LineFaults> {
    let (mut points, mut faults) = (PointReader::new(body), LineFaults::default());
    let now = Timestamp::now().as_nanosecond();
    while let Some((line, point)) = points.next() {
        let mut fault = point.as_ref().err().copied();
        if let Ok(point) = point {
            // A nanosecond apart, so that two lines without a time do not replace each other.
            let nanos =
                point.timestamp.map_or(now + i128::from(line), |it| i128::from(it) * unit_nanos);
            let time = Time::from_nanos(nanos).ok();
            for (field, value) in point.fields.drain(..) {
                match cache.index(point.key, field)? {
                    Ok(Some(index)) => cache.ingester.add(line, index, time, value.map(Into::into)),
                    Ok(None) => {}
                    Err(cause) => {
                        fault = Some(cause);
                        break;
                    }
                }
            }
        }
        if let Some(fault) = fault {
            (faults.count, faults.has_bad_syntax) = (faults.count + 1, true);
            faults.named.extend((faults.count <= NAMED_FAULTS).then(|| (line, fault.to_owned())));
        }
    }
    Ok(faults)
}
