//! The byte layout of records. `docs/storage.md` describes it, and stored data depends on it.

use std::ops::Range;

use num_integer::Integer;

use super::bytes::{ByteReader, malformed, put_column, put_signed, put_text, put_unsigned};
use crate::{
    index::Quantizer,
    model::{
        Action, Change, Decimal, Event, HistoryEntry, Invalidation, Metadata, Reading, Record,
        Result, SeriesId, Stamps, Step, Time, TimeRange,
    },
};

const CREATED: u8 = 1;
const DESCRIBE: u8 = 2;
const APPEND: u8 = 3;
const PUT: u8 = 4;
const DELETED: u8 = 5;
const INVALIDATE: u8 = 6;
const RESTORE: u8 = 7;
const TRIM: u8 = 8;
const HISTORY: u8 = 9;

/// A longer change is written as several records.
const RECORD_READINGS: usize = 65_536;

pub(crate) fn encode(record: &Record, out: &mut Vec<u8>) {
    let head = |out: &mut Vec<u8>, kind: u8| {
        out.push(kind);
        out.extend_from_slice(&record.series.0.to_le_bytes());
    };
    match &record.event {
        Event::Created(name) => {
            head(out, CREATED);
            put_text(out, name.as_str());
        }
        Event::Changed(Change::Describe(metadata)) => {
            head(out, DESCRIBE);
            put_metadata(out, metadata);
        }
        Event::Changed(Change::Append { after, readings }) => {
            for (piece, readings) in readings.chunks(RECORD_READINGS).enumerate() {
                head(out, APPEND);
                put_unsigned(out, (after + piece * RECORD_READINGS) as u64);
                put_readings(out, readings);
            }
        }
        Event::Changed(Change::Put { times, readings }) => {
            for (times, readings) in
                times.chunks(RECORD_READINGS).zip(readings.chunks(RECORD_READINGS))
            {
                head(out, PUT);
                put_readings(out, readings);
                put_times(out, times);
            }
        }
        Event::Deleted => head(out, DELETED),
        Event::Changed(Change::Invalidate(Invalidation { stamps, reason })) => {
            head(out, INVALIDATE);
            put_stamps(out, stamps);
            put_text(out, reason);
        }
        Event::Changed(Change::Restore(stamps)) => {
            head(out, RESTORE);
            put_stamps(out, stamps);
        }
        Event::Changed(Change::Trim(before)) => {
            head(out, TRIM);
            put_signed(out, *before);
        }
        Event::Changed(Change::History(entry)) => {
            head(out, HISTORY);
            put_entry(out, entry);
        }
    }
}

/// The records in `bytes`, one at a time. An error is the last item.
pub(crate) fn decode(bytes: &[u8]) -> impl Iterator<Item = Result<Record>> {
    let mut reader = ByteReader(bytes);
    std::iter::from_fn(move || {
        (!reader.0.is_empty()).then(|| record(&mut reader).inspect_err(|_| reader.0 = &[]))
    })
}

/// A record whose readings are not decoded.
pub(crate) struct RawRecord<'a> {
    pub(crate) series: SeriesId,
    pub(crate) readings: usize,
    pub(crate) bytes: &'a [u8],
}

/// Like [`decode`], but it only finds where each record ends.
pub(crate) fn split(mut bytes: &[u8]) -> impl Iterator<Item = Result<RawRecord<'_>>> {
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut bytes);
        (!rest.is_empty()).then(|| raw_record(rest).inspect(|it| bytes = &rest[it.bytes.len()..]))
    })
}

fn raw_record(bytes: &[u8]) -> Result<RawRecord<'_>> {
    let mut reader = ByteReader(bytes);
    let (kind, series, mut readings) = (reader.byte()?, SeriesId(reader.fixed()?), 0);
    if matches!(kind, APPEND | PUT) {
        let _after = (kind == APPEND).then(|| reader.unsigned()).transpose()?;
        readings = reader.unsigned()? as usize;
        let (_exponent, _base) = (reader.byte()?, reader.signed()?);
        reader.skip_column(readings)?;
        let _first_time = (kind == PUT).then(|| reader.signed()).transpose()?;
        if kind == PUT && readings > 1 {
            let _unit = reader.unsigned()?;
            reader.skip_column(readings - 1)?;
        }
    } else {
        reader = ByteReader(bytes);
        record(&mut reader)?;
    }
    Ok(RawRecord { series, readings, bytes: &bytes[..bytes.len() - reader.0.len()] })
}

fn record(reader: &mut ByteReader<'_>) -> Result<Record> {
    let (kind, series) = (reader.byte()?, SeriesId(reader.fixed()?));
    let event = match kind {
        CREATED => Event::Created(reader.text()?.parse()?),
        DESCRIBE => Event::Changed(Change::Describe(metadata(reader)?.into())),
        APPEND => {
            let after = reader.unsigned()? as usize;
            Event::Changed(Change::Append { after, readings: readings(reader)? })
        }
        PUT => {
            let readings = readings(reader)?;
            Event::Changed(Change::Put { times: times(reader, readings.len())?, readings })
        }
        DELETED => Event::Deleted,
        INVALIDATE => {
            let (stamps, reason) = (stamps(reader)?, reader.text()?.into());
            Event::Changed(Change::Invalidate(Invalidation { stamps, reason }))
        }
        RESTORE => Event::Changed(Change::Restore(stamps(reader)?)),
        TRIM => Event::Changed(Change::Trim(reader.signed()?)),
        HISTORY => Event::Changed(Change::History(entry(reader)?.into())),
        _ => return Err(malformed("kind of record")),
    };
    Ok(Record { series, event })
}

fn put_stamps(out: &mut Vec<u8>, stamps: &Range<i64>) {
    put_signed(out, stamps.start);
    put_signed(out, stamps.end);
}

fn stamps(reader: &mut ByteReader<'_>) -> Result<Range<i64>> {
    let stamps = reader.signed()?..reader.signed()?;
    if stamps.is_empty() { Err(malformed("range")) } else { Ok(stamps) }
}

fn put_entry(out: &mut Vec<u8>, entry: &HistoryEntry) {
    put_unsigned(out, entry.number);
    out.push(entry.action as u8);
    for time in [Some(entry.time), Some(entry.last_time), entry.range.start, entry.range.end] {
        put_signed(out, time.map_or(i64::MIN, Time::nanos));
    }
    put_unsigned(out, entry.reading_count);
    put_text(out, &entry.token);
    put_text(out, &entry.reason);
    out.push(entry.metadata.is_some().into());
    entry.metadata.iter().flat_map(|both| both.iter()).for_each(|it| put_metadata(out, it));
}

fn entry(reader: &mut ByteReader<'_>) -> Result<HistoryEntry> {
    let time = |nanos: i64| Time::from_nanos(nanos.into());
    let bound = |nanos: i64| (nanos != i64::MIN).then(|| time(nanos)).transpose();
    Ok(HistoryEntry {
        number: reader.unsigned()?,
        action: Action::from_number(reader.byte()?.into()).ok_or_else(|| malformed("action"))?,
        time: time(reader.signed()?)?,
        last_time: time(reader.signed()?)?,
        range: TimeRange { start: bound(reader.signed()?)?, end: bound(reader.signed()?)? },
        reading_count: reader.unsigned()?,
        token: reader.text()?.into(),
        reason: reader.text()?.into(),
        metadata: match reader.byte()? {
            0 => None,
            _ => Some([metadata(reader)?, metadata(reader)?].into()),
        },
    })
}

pub(crate) fn put_metadata(out: &mut Vec<u8>, metadata: &Metadata) {
    put_text(out, metadata.station.as_deref().unwrap_or(""));
    put_text(out, metadata.pollutant.as_ref().map_or("", |pollutant| pollutant.as_str()));
    put_text(out, metadata.unit.as_ref().map_or("", |unit| unit.as_str()));
    put_text(out, metadata.zone.as_ref().map_or("", |zone| zone.as_str()));
    put_unsigned(out, metadata.step.map_or(0, |step| step.nanos() as u64));
    out.push(match metadata.stamps {
        None => 0,
        Some(Stamps::Start) => 1,
        Some(Stamps::End) => 2,
    });
}

pub(crate) fn metadata(reader: &mut ByteReader<'_>) -> Result<Metadata> {
    let mut text = || reader.text().map(|text| Some(text).filter(|text| !text.is_empty()));
    Ok(Metadata {
        station: text()?.map(Metadata::check_station).transpose()?,
        pollutant: text()?.map(str::parse).transpose()?,
        unit: text()?.map(str::parse).transpose()?,
        zone: text()?.map(str::parse).transpose()?,
        step: match reader.unsigned()? {
            0 => None,
            nanos => Some(Step::from_nanos(nanos.into())?),
        },
        stamps: match reader.byte()? {
            0 => None,
            1 => Some(Stamps::Start),
            2 => Some(Stamps::End),
            _ => return Err(malformed("stamps")),
        },
    })
}

fn put_readings(out: &mut Vec<u8>, readings: &[Reading]) {
    let values: &[i64] = bytemuck::cast_slice(readings);
    let grid = Quantizer::of(values);
    put_unsigned(out, values.len() as u64);
    out.push(grid.exponent() as u8);
    put_signed(out, grid.base() / 10_i64.pow(grid.exponent()));
    put_column(out, values, |value| grid.offset(value));
}

fn readings(reader: &mut ByteReader<'_>) -> Result<Vec<Reading>> {
    let (count, exponent, base) = (reader.unsigned()?, reader.byte()?, reader.signed()?);
    if !(1..=RECORD_READINGS as u64).contains(&count) || exponent > 9 {
        return Err(malformed("head of readings"));
    }
    let unit = 10_i64.pow(exponent.into());
    let mut numbers = Vec::with_capacity(count as usize);
    reader.column(count as usize, &mut numbers)?;
    for number in &mut numbers {
        let nanos = base.checked_add_unsigned(*number).and_then(|it| it.checked_mul(unit));
        let reading = match nanos.and_then(Decimal::from_nanos) {
            _ if *number == 0 => Reading::MISSING,
            Some(value) => value.into(),
            None => return Err(malformed("reading")),
        };
        *number = bytemuck::cast(reading);
    }
    Ok(numbers.into_iter().map(bytemuck::cast).collect())
}

fn put_times(out: &mut Vec<u8>, times: &[Time]) {
    put_signed(out, times[0].nanos());
    let gaps = times.windows(2).map(|pair| pair[1].nanos().abs_diff(pair[0].nanos()));
    let Some(first) = gaps.clone().next() else { return };
    // Most sensors keep their step, and then nothing has to be divided.
    if gaps.clone().all(|gap| gap == first) {
        put_unsigned(out, first);
        return put_column(out, &times[1..], |_| 1);
    }
    let unit =
        gaps.clone().fold(first, |unit, gap| if gap % unit == 0 { unit } else { unit.gcd(&gap) });
    put_unsigned(out, unit);
    put_column(out, &Vec::from_iter(gaps.map(|gap| gap / unit)), |gap| gap);
}

fn times(reader: &mut ByteReader<'_>, count: usize) -> Result<Vec<Time>> {
    let mut time = Time::from_nanos(reader.signed()?.into())?;
    let mut numbers: Vec<u64> = Vec::with_capacity(count);
    numbers.push(bytemuck::cast(time));
    if count > 1 {
        let unit = reader.unsigned()?;
        reader.column(count - 1, &mut numbers)?;
        for number in &mut numbers[1..] {
            let gap =
                number.checked_mul(unit).filter(|&gap| gap > 0).ok_or_else(|| malformed("gap"))?;
            time = Time::from_nanos(i128::from(time.nanos()) + i128::from(gap))?;
            *number = bytemuck::cast(time);
        }
    }
    Ok(numbers.into_iter().map(bytemuck::cast).collect())
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn encoded(event: Event) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(&Record { series: SeriesId(0x0102), event }, &mut bytes);
        bytes
    }

    fn random_put(rng: &mut Rng, len: usize) -> Event {
        let (bound, unit) = (10_i64.pow(rng.u32(0..=18)), 10_i64.pow(rng.u32(0..12)));
        let mut value = |_| Decimal::from_nanos(rng.i64(-bound..=bound) / unit * unit).into();
        let readings = (0..len).map(&mut value).collect();
        let (mut nanos, unit) = (i128::from(Time::MIN.nanos()), 10_i128.pow(rng.u32(0..14)));
        let time = |_| {
            nanos += unit * rng.i128(1..4);
            Time::from_nanos(nanos).unwrap()
        };
        Event::Changed(Change::Put { times: (0..len).map(time).collect(), readings })
    }

    #[test]
    fn the_documented_example_has_the_documented_bytes() {
        let readings = ["4.5", "", "4.8"].map(|text| text.parse::<Decimal>().ok().into()).to_vec();
        let bytes = encoded(Event::Changed(Change::Append { after: 300, readings }));
        assert_eq!(bytes, [3, 2, 1, 0, 0, 0, 0, 0, 0, 0xac, 2, 3, 8, 0x58, 0, 3, 0x01, 0x01]);
    }

    #[test]
    fn records_round_trip() {
        let mut rng = Rng::with_seed(1);
        let metadata = Metadata {
            station: Some("Żary".into()),
            unit: "ppb".parse().ok(),
            zone: "Europe/Warsaw".parse().ok(),
            step: Some(Step::HOUR),
            stamps: Some(Stamps::End),
            pollutant: None,
        };
        let ends =
            Change::Put { times: vec![Time::MIN, Time::MAX], readings: vec![Reading::MISSING; 2] };
        let fixed = [Change::Describe(metadata.into()), ends].map(Event::Changed);
        let lens = [1, 2, 3, 63, 64, 65, 1_024, 1_025, 3_000].into_iter().cycle().take(270);
        for event in lens.map(|len| random_put(&mut rng, len)).chain(fixed).chain([Event::Deleted])
        {
            let decoded: Vec<_> =
                decode(&encoded(event.clone())).map(|r| r.unwrap().event).collect();
            let twice = encoded(event.clone()).repeat(2);
            let lens: Vec<_> = split(&twice).map(|record| record.unwrap().bytes.len()).collect();
            assert_eq!(lens, [twice.len() / 2; 2]);
            assert_eq!(decoded, [event]);
        }
    }

    #[test]
    fn cut_bytes_are_refused_and_changed_bytes_never_panic() {
        let mut rng = Rng::with_seed(2);
        for _ in 0..2_000 {
            let mut bytes = encoded(random_put(&mut rng, 20));
            assert!(decode(&bytes[..rng.usize(1..bytes.len())]).any(|record| record.is_err()));
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            assert!(decode(&bytes).count() >= 1);
        }
    }
}
