use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::model::{
    Burst, BurstQuery, Decimal, OnConflict, Place, Reply, Request, SessionOptions, WindowEnd,
    limits,
};

fn reading(value: i64) -> Reading {
    Decimal::from_scaled(value, 0).unwrap().into()
}

fn time(nanos: i64) -> Time {
    Time::from_nanos(nanos.into()).unwrap()
}

fn burst(readings: Vec<Reading>, place: Place<Vec<Time>>) -> Request {
    Request::Burst(Box::new(Burst { readings, place, ..Burst::default() }))
}

fn run(
    series: &mut Arc<Series>,
    replace: bool,
    room: Headroom,
    requests: impl Into<Vec<Request>>,
) -> Applied {
    let options = SessionOptions {
        on_conflict: if replace { OnConflict::Replace } else { OnConflict::Refuse },
        ..SessionOptions::default()
    };
    Session::new(options).apply(series, Some(SeriesId(7)), room, requests.into())
}

const AMPLE: Headroom = Headroom { series_bytes: usize::MAX };

#[test]
fn readings_in_any_order_match_a_sorted_map_and_their_changes_replay() {
    let mut rng = Rng::with_seed(1);
    let (mut series, mut replayed) = (Arc::default(), Series::default());
    let mut model = BTreeMap::new();
    for round in 0..60 {
        let (start, step) = (rng.i64(-400_000..400_000), rng.choice([1, 7, -3]).unwrap());
        let len = rng.choice([1, 2, 90, 700, 9_000]).unwrap();
        let times: Vec<_> = (0..len)
            .map(|at| time(if round % 3 == 0 { rng.i64(-9_000..9_000) } else { start + at * step }))
            .collect();
        let readings: Vec<_> = times.iter().map(|_| reading(rng.i64(0..50))).collect();
        model.extend(times.iter().copied().zip(readings.iter().copied()));
        let outcome = run(&mut series, true, AMPLE, [burst(readings, Place::At(times))]);
        assert!(outcome.error.is_none());
        outcome.changes.iter().for_each(|change| replayed.apply(change).unwrap());

        let (start, end) = (time(start - 500), time(start + rng.i64(0..20_000)));
        let span = series.span(TimeRange { start: Some(start), end: Some(end) }).unwrap();
        let (times, readings): (Vec<Time>, Vec<Reading>) = model.range(start..end).unzip();
        assert_eq!((series.times(span.clone()), series.readings(span)), (times, readings));
    }
    for series in [&*series, &replayed] {
        assert!(series.times(0..series.len()).iter().eq(model.keys()));
        assert!(series.readings(0..series.len()).iter().eq(model.values()));
    }
}

#[test]
fn evenly_spaced_times_may_span_all_the_centuries() {
    let step = (i128::from(Time::MAX.nanos()) - i128::from(Time::MIN.nanos())) / 200;
    let at = |i| Time::from_nanos(i128::from(Time::MIN.nanos()) + i * step).unwrap();
    let times: Vec<_> = (0..=200).map(at).collect();
    let mut series = Arc::default();
    run(&mut series, false, AMPLE, [burst(vec![reading(1); 201], Place::At(times.clone()))]);
    assert_eq!(series.times(0..201), times);
    assert_eq!(series.span(TimeRange { start: Some(at(199)), end: None }).unwrap(), 199..201);
}

#[test]
fn a_conflict_among_timed_readings_keeps_those_before_it() {
    let at = |nanos, value| Request::Measurement(reading(value), Place::At(time(nanos)));
    let mut series = Arc::default();
    let outcome = run(&mut series, false, AMPLE, [at(9, 1), at(3, 2), at(9, 5), at(4, 1)]);
    let error = outcome.error.unwrap();
    assert_eq!((error.reason(), error.request()), (Reason::ReadingConflict, Some(2)));
    assert_eq!(
        outcome.replies.answer(&mut 0),
        [Reply::Ack { reading_count: 2, last_position: 1, id: SeriesId(7) }]
    );
    assert_eq!(series.readings(0..series.len()), [reading(2), reading(1)]);
}

#[test]
fn a_write_that_outgrows_its_room_changes_nothing() {
    let distinct: Vec<_> = (0..10_000).map(|value: i64| bytemuck::cast(value.pow(4))).collect();
    let mut series = Arc::default();
    let outcome =
        run(&mut series, false, Headroom { series_bytes: 100_000 }, [burst(distinct, Place::End)]);
    assert_eq!(outcome.error.unwrap().reason(), Reason::MemoryFull);
    assert!(
        series.len() == 0
            && outcome.changes.is_empty()
            && outcome.replies.answer(&mut 0).is_empty()
    );
}

#[test]
fn a_private_series_has_a_limit() {
    assert!(AMPLE.check(true, limits::PRIVATE_SERIES_BYTES).is_ok());
    let error = AMPLE.check(true, limits::PRIVATE_SERIES_BYTES + 1).unwrap_err();
    assert_eq!(error.reason(), Reason::LimitExceeded);
}

#[test]
fn a_query_sees_no_late_reading_or_correction_that_follows_it_in_its_batch() {
    let mut rng = Rng::with_seed(2);
    let steps: Vec<_> =
        (0..2_000).map(|_| (rng.u8(..4), rng.i64(0..600), rng.i64(0..50))).collect();
    let request = |&(kind, nanos, value): &(u8, i64, i64)| match kind {
        0 => Request::Query(value as u64, WindowEnd::Latest),
        1 => Request::Query(value as u64, WindowEnd::Through(time(nanos))),
        2 => Request::Measurement(reading(value), Place::At(time(nanos))),
        _ => Request::Burst(Box::new(Burst {
            readings: vec![reading(value), reading(7)],
            place: Place::At(vec![time(nanos), time(nanos + 9)]),
            queries: [0, 1, 2].map(|readings_before| BurstQuery { k: 30, readings_before }).into(),
            must_be_new: false,
        })),
    };
    let answers = |batch_len| {
        let (mut series, mut r) = (Arc::default(), 0);
        let batches =
            steps.chunks(batch_len).map(|steps| Vec::from_iter(steps.iter().map(request)));
        let replies =
            batches.flat_map(|batch| run(&mut series, true, AMPLE, batch).replies.answer(&mut r));
        Vec::from_iter(replies.filter(|reply| !matches!(reply, Reply::Ack { .. })))
    };
    assert!(answers(1).len() > 1_000);
    assert_eq!(answers(500), answers(1));
}
