//! `Observe`, on private and on stored untimed series.

use proptest::{prelude::*, sample::Index};
use tonic::Code;

use crate::{
    calls::*,
    harness::{
        Server,
        proto::{measurement::Place, observe_request::Kind, *},
        refusal,
    },
    oracle::{self, Step, spelled},
};

fn readings_in(steps: &[Step]) -> Vec<oracle::Reading> {
    steps
        .iter()
        .filter_map(|step| if let Step::Reading(it) = step { Some(*it) } else { None })
        .collect()
}

#[test]
fn single_steps_and_bursts_agree_with_brute_force() {
    let server = Server::in_memory();
    oracle::check(50, (oracle::steps(1_500), 1..900_usize), async |(steps, piece)| {
        let (events, error) = observe(&server.stub(), steps.iter().map(single)).await;
        assert!(error.is_none(), "{error:?}");
        let shortest = |sum| spelled(sum).trim_end_matches('0').trim_end_matches('.').to_owned();
        let expected = oracle::windows(&steps)
            .into_iter()
            .map(|(count, present, sum)| (count, present, shortest(sum)));
        let got = events.into_iter().map(|event| match event {
            Event::Answer(answer) => (answer.count.unwrap(), answer.present_count, answer.sum),
            other => panic!("a private stream gets only answers, not {other:?}"),
        });
        assert_eq!(got.collect::<Vec<_>>(), expected.collect::<Vec<_>>());

        let mixed = steps.chunks(piece).enumerate().flat_map(|(at, steps)| match at % 3 {
            1 => steps.iter().map(single).collect(),
            _ => vec![burst(steps, 0)],
        });
        assert_eq!(counts_in(&observe(&server.stub(), mixed).await.0), oracle::counts(&steps));
    });
}

#[test]
fn a_cut_stream_resumes_with_the_very_same_answers() {
    let server = Server::in_memory();
    oracle::check(40, (oracle::steps(600), any::<[Index; 2]>()), async |(steps, [a, b])| {
        let mut stub = server.stub();
        stub.delete_series(DeleteSeriesRequest { series: "s".into() }).await.ok();
        // The server got as far as `sent`, and the client heard back only as far as `heard`.
        let sent = a.index(steps.len() + 1);
        let heard = b.index(sent + 1);
        observe(&stub, [open("s"), burst(&steps[..sent], 1)]).await;

        let (before, all) = (oracle::counts(&steps[..heard]), oracle::counts(&steps));
        let previous_count = before.last().copied().unwrap_or(0);
        let reopen =
            request(Kind::Open(Open { series: "s".into(), previous_count, ..Open::default() }));
        let mut position = readings_in(&steps[..heard]).len() as i64;
        let as_burst = vec![burst(&steps[heard..], position + 1)];
        let singly = steps[heard..].iter().map(|step| match *step {
            Step::Reading(reading) => {
                position += 1;
                placed(&reading.map(spelled).unwrap_or_default(), Some(Place::Position(position)))
            }
            Step::Query(k) => query_through(k, position),
        });
        for resent in [singly.collect(), as_burst] {
            let (events, _) = observe(&stub, [reopen.clone()].into_iter().chain(resent)).await;
            assert_eq!(counts_in(&events), all[before.len()..]);
            assert_eq!(acked_in(&events), readings_in(&steps[heard..]).len() as i64);
            assert_eq!(stored(&stub, "s").await, readings_in(&steps));
        }
    });
}

#[tokio::test]
async fn a_bad_request_ends_the_stream_after_all_that_came_before_it() {
    let server = Server::in_memory();
    let in_burst = |burst| request(Kind::Burst(burst));
    let bad_value = Burst { values: Some(texts(&["4", "x"])), ..Burst::default() };
    let falling = Burst {
        values: Some(texts(&["4"])),
        k: vec![1, 1],
        values_before: vec![1, 0],
        ..Burst::default()
    };
    let conflict =
        Burst { values: Some(texts(&["1", "2.5", "3"])), first_position: 1, ..Burst::default() };
    for (at, (bad, reason, place)) in [
        (measure("NaN"), "INVALID_DECIMAL", "request=4"),
        (ObserveRequest::default(), "INVALID_REQUEST", "request=4"),
        (open("other"), "INVALID_REQUEST", "request=4"),
        (query(-1), "INVALID_REQUEST", "request=4"),
        (query_through(1, 3), "PAST_END", "request=4"),
        (placed("9", Some(Place::Position(2))), "READING_CONFLICT", "request=4"),
        (placed("9", Some(Place::Position(4))), "POSITION_GAP", "request=4"),
        (placed("9", Some(Place::Time(Default::default()))), "WRONG_SERIES_KIND", "request=4"),
        (measure(&"0".repeat(4 << 20)), "LIMIT_EXCEEDED", "request=4"),
        (in_burst(bad_value), "INVALID_DECIMAL", "field=values index=1 request=4"),
        (in_burst(falling), "INVALID_REQUEST", "field=values_before index=1 request=4"),
        (in_burst(conflict), "READING_CONFLICT", "field=values index=1 request=4"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("s{at}");
        let requests =
            [open(&name), measure("1"), measure("2"), query(2), bad, measure("7"), query(1)];
        let (events, status) = observe(&server.stub(), requests).await;
        let status = status.unwrap();
        assert_eq!((refusal(&status).1, place_of(&status)), (reason.into(), place.into()));
        assert_eq!((counts_in(&events), acked_in(&events)), (vec![1], 2), "{reason}");
        assert_eq!(stored(&server.stub(), &name).await.len(), 2, "{reason}");
    }
}

#[tokio::test]
async fn an_invalid_value_can_be_stored_as_missing_and_reported() {
    let server = Server::in_memory();
    let lenient = request(Kind::Open(Open {
        series: "s".into(),
        invalid_as_missing: true,
        ..Open::default()
    }));
    let in_burst =
        request(Kind::Burst(Burst { values: Some(texts(&["3", "1e99"])), ..Burst::default() }));
    let (events, error) =
        observe(&server.stub(), [lenient, measure("1"), measure("ERR"), in_burst, query(4)]).await;
    assert!(error.is_none());
    let mut reports = Vec::new();
    for (at, event) in events.iter().enumerate() {
        if let Event::InvalidReading(report) = event {
            assert!(acked_in(&events[..at]) < report.reading_number);
            reports.push((report.reading_number, report.message.contains(r#""ERR""#)));
        }
    }
    assert_eq!(
        (reports, counts_in(&events), acked_in(&events)),
        (vec![(2, true), (4, false)], vec![1], 4)
    );
    assert_eq!(
        stored(&server.stub(), "s").await,
        [Some(1_000_000_000), None, Some(3_000_000_000), None]
    );
}

#[tokio::test]
async fn a_series_has_an_id_from_its_first_reading_until_it_is_deleted() {
    let server = Server::in_memory();
    let mut stub = server.stub();
    let mut call = Call::start(&stub, [open("s")]).await.unwrap();
    assert_eq!(call.next().await.unwrap(), Event::Opened(Opened::default()));
    call.send(measure("1"));
    let Event::Ack(ack) = call.next().await.unwrap() else { panic!("expected an ack") };
    let reopened = Event::Opened(Opened { series_length: 1, series_id: ack.series_id });
    assert_eq!(observe(&stub, [open("s")]).await.0[0], reopened);

    stub.delete_series(DeleteSeriesRequest { series: "s".into() }).await.unwrap();
    stub.append(append("s", 0, texts(&["1"]))).await.unwrap();
    assert_ne!(observe(&stub, [open("s")]).await.0[0], reopened);
    call.send(measure("2"));
    assert_eq!(refusal(&call.next().await.unwrap_err()), (Code::Aborted, "SERIES_CHANGED".into()));
}

#[tokio::test]
async fn writers_of_one_series_keep_their_own_order_and_lose_nothing() {
    let server = Server::in_memory();
    let writers = (0..4_i64).map(|writer| {
        // Large bursts run on the pool, and the small ones between them must wait their turn.
        let mut next = (0..).map(|at| Step::Reading(Some(4 * at + writer)));
        let bursts = [1, 5_000, 2, 70, 9_000, 1]
            .map(|len| burst(&next.by_ref().take(len).collect::<Vec<_>>(), 0));
        let stub = server.stub();
        async move { acked_in(&observe(&stub, [open("s")].into_iter().chain(bursts)).await.0) }
    });
    assert_eq!(tokio::task::JoinSet::from_iter(writers).join_all().await, [14_074; 4]);
    let all = stored(&server.stub(), "s").await;
    for writer in 0..4 {
        let own = all.iter().flatten().filter(|&value| value % 4 == writer);
        assert!(own.map(|value| value / 4).eq(0..14_074));
    }
}

#[tokio::test]
async fn a_client_that_never_reads_slows_only_itself() {
    let server = Server::in_memory();
    let stub = server.stub();
    let sent = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let counter = sent.clone();
    let endless = std::iter::repeat_with(move || {
        counter.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        query(1)
    });
    let _deaf = stub
        .clone()
        .observe(tokio_stream::iter([open("s"), measure("1")].into_iter().chain(endless)))
        .await
        .unwrap();
    // The other stream shares its connection and its series, and goes on until the deaf one is stuck.
    let (mut other, mut last, mut unchanged) =
        (Call::start(&stub, [open("s")]).await.unwrap(), 0, 0);
    other.next().await.unwrap();
    while unchanged < 300 {
        other.send(measure("2"));
        assert!(matches!(other.next().await.unwrap(), Event::Ack(_)));
        let now = sent.load(std::sync::atomic::Ordering::Relaxed);
        assert!(now < 1_000_000, "the server reads on without end");
        (unchanged, last) = (if now == last { unchanged + 1 } else { 0 }, now);
    }
}
