//! The unary batches.

use exceed::{Client, Decimal};
use proptest::{collection::vec, prelude::*, sample::Index};
use tonic::Code;

use crate::{
    calls::*,
    harness::{Server, proto::*, refusal},
    oracle::{self, WIDEST, spelled},
};

fn span(a: Index, b: Index, len: usize) -> std::ops::Range<usize> {
    a.index(len).min(b.index(len))..a.index(len).max(b.index(len)) + 1
}

/// The positions of `queries`, on the series `s`.
fn packed(queries: &[RangeQuery], thresholds: Values) -> CountAboveRequest {
    let packed_queries = Some(PackedQueries {
        first_positions: queries.iter().map(|query| query.first_position).collect(),
        last_positions: queries.iter().map(|query| query.last_position).collect(),
        thresholds: Some(thresholds),
    });
    CountAboveRequest { packed_queries, ..on_series("s", Vec::new()) }
}

#[tokio::test]
async fn bad_packed_queries_are_refused_with_their_place() {
    let server = Server::in_memory();
    server.stub().append(append("s", 0, scaled(&[Some(1); 3]))).await.unwrap();
    let (good, two) = (range(1, 3, ""), scaled(&[Some(0); 2]));
    let with = |second| packed(&[good.clone(), second], two.clone());
    for (request, part) in [
        (with(range(3, 2, "")), "queries[1]: the range 3 to 2"),
        (with(range(1, 4, "")), "queries[1]: position 4 is past"),
        (
            packed(&[good.clone(), good.clone()], scaled(&[Some(0), None])),
            "queries[1]: a threshold cannot",
        ),
        (packed(std::slice::from_ref(&good), two.clone()), "found 1, 1 and 2"),
        (packed(&[], Values { scale: None, ..two.clone() }), "in thresholds, scaled values need"),
        (CountAboveRequest { queries: vec![good.clone()], ..with(good.clone()) }, "both"),
    ] {
        let status = server.stub().count_above(request).await.unwrap_err();
        assert!(status.message().contains(part), "{status:?}");
    }
}

#[test]
fn counts_agree_with_brute_force_inline_and_stored() {
    let server = Server::in_memory();
    let queries = vec((any::<[Index; 3]>(), -1..=1_i64), 0..50);
    oracle::check(60, (oracle::readings(2_500), queries), async |(readings, queries)| {
        let (mut asked, mut expected) = (Vec::new(), CountAboveResponse::default());
        let mut thresholds = Vec::new();
        for ([a, b, near], nudge) in queries {
            let span = span(a, b, readings.len());
            let threshold = (near.get(&readings).unwrap_or(0) + nudge).clamp(-WIDEST, WIDEST);
            asked.push(range(span.start as i64 + 1, span.end as i64, &spelled(threshold)));
            thresholds.push(Some(threshold));
            expected.counts.push(oracle::above(&readings[span.clone()], threshold));
            expected.present_counts.push(readings[span].iter().flatten().count() as i64);
        }
        let mut stub = server.stub();
        stub.delete_series(DeleteSeriesRequest { series: "s".into() }).await.ok();
        for piece in readings.chunks(300) {
            stub.append(append("s", 0, scaled(piece))).await.unwrap();
        }
        let packed = packed(&asked, scaled(&thresholds));
        for request in [on_values(scaled(&readings), asked.clone()), on_series("s", asked), packed]
        {
            assert_eq!(stub.count_above(request).await.unwrap().into_inner(), expected);
        }
    });
}

fn means(
    days: count_means_above_request::Days,
    threshold: &str,
    ranges: &[(i64, i64)],
) -> CountMeansAboveRequest {
    let ranges = ranges
        .iter()
        .map(|&(first_position, last_position)| Range { first_position, last_position });
    CountMeansAboveRequest {
        days: Some(days),
        threshold: threshold.into(),
        ranges: ranges.collect(),
    }
}

fn rows(digits: &[&str]) -> count_means_above_request::Days {
    count_means_above_request::Days::Rows(DigitRows {
        digits: digits.iter().map(|&row| row.into()).collect(),
    })
}

fn totals(sums: Values, point_counts: Vec<i32>) -> count_means_above_request::Days {
    count_means_above_request::Days::Totals(Totals { sums: Some(sums), point_counts })
}

#[test]
fn means_agree_with_brute_force() {
    let server = Server::in_memory();
    let case =
        (oracle::readings(200), vec(prop_oneof![1..5, Just(i32::MAX)], 200), any::<[Index; 3]>());
    oracle::check(60, case, async |(sums, mut points, [a, b, near])| {
        points.truncate(sums.len());
        let span = span(a, b, sums.len());
        let threshold = near.get(&sums).unwrap_or(0).div_euclid(i64::from(*near.get(&points)));
        let is_above = |at: &usize| {
            sums[*at].is_some_and(|sum| {
                i128::from(sum) > i128::from(threshold) * i128::from(points[*at])
            })
        };
        let expected = span.clone().filter(is_above).count() as i64;
        let request = means(
            totals(scaled(&sums), points),
            &spelled(threshold),
            &[(span.start as i64 + 1, span.end as i64)],
        );
        assert_eq!(
            server.stub().count_means_above(request).await.unwrap().into_inner().counts,
            [expected]
        );
    });
}

#[tokio::test]
async fn a_mean_is_never_rounded() {
    let server = Server::in_memory();
    for (threshold, expected) in [("2.333333333", 2), ("2.333333334", 1), ("3", 0)] {
        let request = means(rows(&["700", "009", "000"]), threshold, &[(1, 3)]);
        assert_eq!(
            server.stub().count_means_above(request).await.unwrap().into_inner().counts,
            [expected]
        );
    }
}

#[tokio::test]
async fn a_refusal_has_a_code_a_reason_and_the_item() {
    let server = Server::in_memory();
    let (good, three) = (range(1, 1, "0"), texts(&["1", "2", "3"]));
    let second = |query| on_values(three.clone(), vec![good.clone(), query]);
    let values = |values| on_values(values, vec![good.clone()]);
    let timed = RangeQuery { time_range: Some(TimeRange::default()), ..range(0, 0, "1") };
    let missing = |missing_indexes| values(Values { missing_indexes, ..texts(&["1", "", ""]) });
    for (request, code, reason, place) in [
        (second(range(1, 4, "0")), Code::OutOfRange, "PAST_END", "field=queries index=1"),
        (second(range(0, 1, "0")), Code::InvalidArgument, "INVALID_RANGE", "field=queries index=1"),
        (second(range(3, 2, "0")), Code::InvalidArgument, "INVALID_RANGE", "field=queries index=1"),
        (
            second(range(1, 2, "1,5")),
            Code::InvalidArgument,
            "INVALID_DECIMAL",
            "field=queries index=1",
        ),
        (second(timed), Code::FailedPrecondition, "WRONG_SERIES_KIND", "field=queries index=1"),
        (
            values(texts(&["1", "2", "inf"])),
            Code::InvalidArgument,
            "INVALID_DECIMAL",
            "field=values index=2",
        ),
        (
            values(scaled(&[None, Some(i64::MIN)])),
            Code::InvalidArgument,
            "INVALID_DECIMAL",
            "field=values index=1",
        ),
        (
            values(Values { scaled: vec![1], ..three.clone() }),
            Code::InvalidArgument,
            "INVALID_REQUEST",
            "",
        ),
        (
            values(Values { scale: Some(10), ..scaled(&[Some(1)]) }),
            Code::InvalidArgument,
            "INVALID_REQUEST",
            "",
        ),
        (
            missing(vec![2, 1]),
            Code::InvalidArgument,
            "INVALID_REQUEST",
            "field=missing_indexes index=1",
        ),
        (
            missing(vec![0]),
            Code::InvalidArgument,
            "INVALID_REQUEST",
            "field=missing_indexes index=0",
        ),
        (
            missing(vec![1, 2, 3]),
            Code::InvalidArgument,
            "INVALID_REQUEST",
            "field=missing_indexes index=2",
        ),
        (on_series("nobody", vec![]), Code::NotFound, "SERIES_NOT_FOUND", ""),
        (on_series("a\tb", vec![]), Code::InvalidArgument, "INVALID_NAME", ""),
    ] {
        let status = server.stub().count_above(request).await.unwrap_err();
        assert_eq!(
            (refusal(&status), place_of(&status)),
            ((code, reason.into()), place.into()),
            "{status}"
        );
    }
    for (request, place) in [
        (means(rows(&["12", "1x"]), "1", &[]), "field=digits index=1"),
        (means(rows(&["12", "12", "123"]), "1", &[]), "field=digits index=2"),
        (means(totals(three.clone(), vec![1, 0, 1]), "1", &[]), "field=point_counts index=1"),
        (means(totals(three.clone(), vec![1, 1]), "1", &[]), ""),
        (means(rows(&["1"]), "1", &[(1, 1), (1, 2)]), "field=ranges index=1"),
    ] {
        assert_eq!(place_of(&server.stub().count_means_above(request).await.unwrap_err()), place);
    }
}

#[tokio::test]
async fn each_limit_is_reached_and_then_refused() {
    let server = Server::in_memory();
    let zeros =
        |count| on_values(scaled(&vec![Some(0); count]), vec![range(1, count as i64, "-1")]);
    let queries = |count| on_values(texts(&["1"]), vec![range(1, 1, "0"); count]);
    let long = |bytes| on_values(texts(&[&"0".repeat(bytes)]), vec![]);
    for (within, past) in [
        (zeros(1_000_000), zeros(1_000_001)),
        (queries(200_000), queries(200_001)),
        (long(4_194_000), long(4_194_304)),
    ] {
        server.stub().count_above(within).await.unwrap();
        let status = server.stub().count_above(past).await.unwrap_err();
        assert_eq!(
            refusal(&status),
            (Code::ResourceExhausted, "LIMIT_EXCEEDED".into()),
            "{status}"
        );
    }
}

#[tokio::test]
async fn large_calls_take_turns_and_all_finish() {
    let server = Server::start(&["--in-memory", "--max-memory", "64M"]);
    let request = on_values(scaled(&vec![Some(WIDEST); 20_000]), vec![range(1, 20_000, "0")]);
    let calls = (0..12).map(|_| {
        let (mut stub, request) = (server.stub(), request.clone());
        async move { stub.count_above(request).await.unwrap().into_inner().counts }
    });
    assert_eq!(tokio::task::JoinSet::from_iter(calls).join_all().await, vec![[20_000]; 12]);
}

#[tokio::test]
async fn the_client_splits_a_batch_that_no_call_would_take() {
    let server = Server::in_memory();
    let client = Client::builder(&server.url).build().unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let nanos: Vec<i64> = (0..450_000).map(|_| rng.i64(-WIDEST..=WIDEST)).collect();
    let values: Vec<_> =
        nanos.iter().map(|&nanos| Decimal::from_scaled(nanos, 9).unwrap()).collect();
    let positive_before: Vec<u64> = std::iter::once(0)
        .chain(nanos.iter().scan(0, |count, &value| {
            *count += u64::from(value > 0);
            Some(*count)
        }))
        .collect();
    let edges = [1..=450_000, 200_000..=200_001, 200_001..=400_000];
    let random = (0..35_000).map(|_| rng.u64(1..=200_000)..=rng.u64(200_000..=450_000));
    let ranges: Vec<_> = random.chain(edges).collect();
    let count = |range: &std::ops::RangeInclusive<u64>| {
        positive_before[*range.end() as usize] - positive_before[*range.start() as usize - 1]
    };
    let expected: Vec<u64> = ranges.iter().map(count).collect();

    let zero = Decimal::default();
    let mut queries: Vec<_> =
        ranges.iter().map(|range| exceed::RangeQuery::new(range.clone(), zero)).collect();
    assert_eq!(client.append("s", Some(1), values.iter().copied()).await.unwrap(), 450_000);
    for counts in [
        client.count_above("s", &queries).await,
        client.count_values_above(values.clone(), &queries).await,
    ] {
        assert!(counts.unwrap().iter().map(|count| count.above).eq(expected.iter().copied()));
    }
    let days: Vec<_> = values.iter().map(|&sum| (sum, rng.u32(1..=i32::MAX as u32))).collect();
    assert!(client.count_means_above(&days, zero, &ranges).await.unwrap() == expected);

    queries.push(exceed::RangeQuery::new(1..=450_001, zero));
    for counts in
        [client.count_above("s", &queries).await, client.count_values_above(values, &queries).await]
    {
        assert_eq!(counts.unwrap_err().item(), Some(("queries", 35_003)));
    }
}

/// Answers each plain query with its last position, as a server that knows no packed ones might.
async fn older_count_above(
    request: http::Request<hyper::body::Incoming>,
) -> Result<http::Response<tonic::body::Body>, std::convert::Infallible> {
    let count = tower::service_fn(|call: tonic::Request<CountAboveRequest>| {
        let counts: Vec<_> = call.get_ref().queries.iter().map(|it| it.last_position).collect();
        let response = CountAboveResponse { present_counts: counts.clone(), counts };
        std::future::ready(Ok(tonic::Response::new(response)))
    });
    Ok(tonic::server::Grpc::new(tonic_prost::ProstCodec::default()).unary(count, request).await)
}

#[tokio::test]
async fn the_client_asks_an_older_server_again_with_plain_queries() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::builder(listener.local_addr().unwrap().to_string()).build().unwrap();
    tokio::spawn(async move {
        let socket = hyper_util::rt::TokioIo::new(listener.accept().await.unwrap().0);
        let http = hyper::server::conn::http2::Builder::new(hyper_util::rt::TokioExecutor::new());
        http.serve_connection(socket, hyper::service::service_fn(older_count_above)).await
    });
    let queries = [1..=4, 2..=9].map(|range| exceed::RangeQuery::new(range, Decimal::default()));
    let counts = client.count_above("s", &queries).await.unwrap();
    assert_eq!(Vec::from_iter(counts.iter().map(|count| count.above)), [4, 9]);
}
