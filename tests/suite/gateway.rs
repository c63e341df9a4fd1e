//! The Rust client's timed readings and verdicts.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use exceed::{
    Acks, Client, Decimal, DeclaredSeries, IngestOptions, NormQuery, Period, PeriodQuery, Reason,
    RefusedReading, Stamps, Verdict,
};

use crate::{harness::Server, sensor::replace};

fn client(server: &Server) -> Client {
    Client::builder(&server.url).build().unwrap()
}

/// From the start of 2023.
fn hour(hour: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_672_531_200 + 3_600 * hour)
}

fn whole(value: u64) -> Decimal {
    Decimal::from_scaled(value as i64, 0).unwrap()
}

async fn settle(mut acks: Acks) -> (u64, Vec<RefusedReading>) {
    let (mut count, mut refused) = (0, Vec::new());
    while let Some(ack) = acks.next().await.unwrap() {
        count = ack.reading_count;
        refused.extend(ack.refused);
    }
    (count, refused)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_resumes_across_crashes_and_reports_each_refusal_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Server::on(folder.path());
    let (gateway, mut acks) = client(&server).ingest(IngestOptions::default());
    let all = ["a", "b", "c"].map(|name| DeclaredSeries::new(name).unwrap());
    gateway.send(&all[0], hour(0), whole(0)).await.unwrap();
    assert_eq!(acks.next().await.unwrap().unwrap().reading_count, 1);

    let (mut sent, mut conflicts) = (1, Vec::new());
    for at in 0..6_000 {
        let series = &all[at as usize % 3];
        gateway.send(series, hour(at), whole(at)).await.unwrap();
        sent += 1;
        if at % 500 == 499 {
            gateway.send(series, hour(at), whole(at + 1)).await.unwrap();
            sent += 1;
            conflicts.push((sent, series.name().to_owned(), hour(at), Reason::ReadingConflict));
        }
        if at % 2_000 == 1_200 {
            server = replace(server, folder.path());
        }
    }
    drop(gateway);
    let (count, refused) = settle(acks).await;
    let refused = refused.into_iter().map(|it| (it.number, it.series, it.time, it.error.reason()));
    assert_eq!((count, refused.collect::<Vec<_>>()), (sent, conflicts));
    assert_eq!(server.run(&["export", "*"]).ok().lines().count(), 1 + 6_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_takes_more_series_than_one_call_may_declare() {
    let (gateway, acks) = Client::in_process().ingest(IngestOptions::default());
    // Readings from a wrong clock are refused, which spares the server making the series.
    for number in 0..100_010 {
        let series = DeclaredSeries::new(&number.to_string()).unwrap();
        let time = if number < 99_990 { hour(1_000_000) } else { hour(0) };
        gateway.send(&series, time, None).await.unwrap();
    }
    drop(gateway);
    let (count, refused) = settle(acks).await;
    assert_eq!((count, refused.len()), (100_010, 99_990));
}

#[tokio::test]
async fn times_centuries_apart_and_corrections_share_a_stream() {
    let (gateway, acks) = Client::in_process().ingest(IngestOptions::default());
    let series = DeclaredSeries::new("s").unwrap().unit("ppb").unwrap();
    let years_ago = |years: u64| hour(0) - Duration::from_hours(years * 8_766);
    let error = gateway.send(&series, years_ago(400), None).await.unwrap_err();
    assert_eq!(error.reason(), Reason::InvalidTime);
    gateway.send(&series, years_ago(300), whole(1)).await.unwrap();
    gateway.send(&series, hour(0), whole(2)).await.unwrap();
    gateway.send(&series.clone().replace(true), hour(0), whole(3)).await.unwrap();
    gateway.send(&series.unit("ppm").unwrap(), hour(1), whole(4)).await.unwrap();
    drop(gateway);
    let (count, refused) = settle(acks).await;
    let refused: Vec<_> = refused.iter().map(|it| (it.number, it.error.reason())).collect();
    assert_eq!((count, refused), (4, vec![(4, Reason::MetadataConflict)]));
}

#[tokio::test]
async fn it_gives_up_when_it_is_told_to() {
    let server = Server::in_memory();
    let options = IngestOptions::default().give_up_after(Duration::ZERO);
    let (gateway, mut acks) = client(&server).ingest(options);
    gateway.send(&DeclaredSeries::new("s").unwrap(), hour(0), None).await.unwrap();
    acks.next().await.unwrap();
    drop(server);
    for _ in 0..2 {
        assert_eq!(acks.next().await.unwrap_err().reason(), Reason::Unavailable);
    }
}

#[tokio::test]
async fn declared_metadata_decides_counts_and_verdicts() {
    let client = Client::in_process();
    let (gateway, acks) = client.ingest(IngestOptions::default());
    let series = DeclaredSeries::new("roof/PM10").unwrap().pollutant("pm10").unwrap();
    let series = series.unit("ug/m3").unwrap().step(Duration::from_hours(1)).unwrap();
    let series = series.zone("-01:00").unwrap().stamps(Stamps::End);
    // In that zone and with those stamps, the year's first hour is stamped 02:00 UTC.
    for at in 0..8_760 {
        let value = whole(if at < 3 * 24 { 60 } else { 20 });
        gateway.send(&series, hour(at + 2), value).await.unwrap();
    }
    drop(gateway);
    assert!(settle(acks).await.1.is_empty());
    client.append("roof/untimed", None, [whole(1)]).await.unwrap();

    let days = PeriodQuery::new(Period::Day, whole(50)).capture_percent(whole(100));
    for (query, expected) in [
        (days.clone(), (3, 365, Some(365))),
        (days.clone().local_start("2023-01-02").local_end("2023-02-01"), (2, 30, Some(30))),
        (days.clone().start(hour(1)).end(hour(49)), (2, 2, Some(2))),
    ] {
        let counts = client.count_periods_above("roof/*", &query).await.unwrap();
        let [count] = &counts.found[..] else { panic!("{counts:?}") };
        assert_eq!((count.above, count.valid, count.expected), expected);
        assert_eq!(counts.skipped[0].series, "roof/untimed");
    }
    let mean = client.count_periods_above("*PM10", &days.mean_across_series()).await.unwrap();
    assert_eq!((mean.found[0].series.as_str(), mean.found[0].above), ("", 3));

    let verdicts = client.assess("*", &NormQuery::named("eu-2008").year(2023)).await.unwrap().found;
    let of = |period| verdicts.iter().find(|it| it.period == period).unwrap();
    let (day, year) = (of(Period::Day), of(Period::Year));
    assert_eq!(
        (day.verdict, day.exceedances, day.allowance_left),
        (Verdict::Pass, Some(3), Some(32))
    );
    assert_eq!((year.limit, year.value.as_deref()), (whole(40), Some("20.328767123")));
    let unknown = client.assess("*", &NormQuery::named("none")).await.unwrap_err();
    assert_eq!(unknown.reason(), Reason::InvalidNorm);
}
