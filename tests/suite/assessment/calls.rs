//! The edge values, the shape of the streams, and what is refused.

use prost::Message;
use tonic::Code;

use super::{
    Assessing, assess, count, drain, matching, metadata, norm,
    oracle::{DAY, HOUR},
    put, run_of,
};
use crate::harness::{
    Server,
    proto::{
        self, Verdict,
        count_periods_above_request::{End, Start},
    },
    refusal, text,
};

const NEW_YEAR: &str = "2023-01-01T00:00Z";

fn under(norms: &[&str]) -> proto::AssessRequest {
    let norms = norms.iter().map(|text| norm(text)).collect();
    proto::AssessRequest { series: matching("*"), norms, ..Default::default() }
}

fn above_50(period: proto::Period) -> proto::CountPeriodsAboveRequest {
    let (series, threshold) = (matching("*"), "50".into());
    proto::CountPeriodsAboveRequest {
        series,
        period: period.into(),
        threshold,
        ..Default::default()
    }
}

async fn daily_pm10(server: &Server) -> proto::Assessment {
    assess(server, under(&["eu-2008"])).await.unwrap().results.remove(0).0
}

#[tokio::test]
async fn a_correction_turns_35_days_into_36_and_survives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (server, pm10) = (Server::on(folder.path()), metadata("PM10", "ug/m3", Some(DAY)));
    let values = [&["50.5"; 35][..], &["50.499"], &["10"; 329]].concat();
    put(&server, "a", &pm10, &run_of(NEW_YEAR, DAY, &values)).await;
    let result = daily_pm10(&server).await;
    assert_eq!((result.exceedance_count(), result.verdict()), (35, Verdict::Pass));
    assert_eq!(
        (result.allowance_left, &*result.ran_out_on, &*result.value),
        (Some(0), "", "50.499")
    );
    assert_eq!(result.rule.unwrap().round_to, "1");

    put(&server, "a", &pm10, &run_of("2023-02-05T00:00Z", DAY, &["50.5"])).await;
    drop(server);
    let server = Server::on(folder.path());
    let result = daily_pm10(&server).await;
    assert_eq!((result.exceedance_count(), result.verdict()), (36, Verdict::Fail));
    assert_eq!(result.ran_out_on, "2023-02-05");

    put(&server, "a", &pm10, &run_of(NEW_YEAR, DAY, &[""])).await;
    let result = daily_pm10(&server).await;
    assert_eq!(
        (result.exceedance_count(), result.valid_count(), result.verdict()),
        (35, 364, Verdict::Pass)
    );
}

#[tokio::test]
async fn the_stamp_at_24_00_is_the_18th_hour_of_the_old_year() {
    let server = Server::in_memory();
    let stamps = proto::Stamps::End.into();
    let pm10 =
        proto::Metadata { zone: "+01:00".into(), stamps, ..metadata("PM10", "", Some(HOUR)) };
    let days = async || {
        let request =
            proto::AssessRequest { listing: proto::Listing::All.into(), ..under(&["eu-2008"]) };
        let results = assess(&server, request).await.unwrap().results;
        assert!(results.iter().all(|(result, _)| result.year == 2023));
        let [day] = &results[0].1[..] else { panic!("{results:?}") };
        format!(
            "{} {}/{} {:?} {:?} {}",
            day.local_start,
            day.present_count,
            day.expected_count,
            day.mean,
            day.rounded_mean,
            day.above
        )
    };
    put(&server, "a", &pm10, &run_of("2023-12-31T07:00+01", HOUR, &["50"; 17])).await;
    assert_eq!(days().await, r#"2023-12-31 17/24 "" "" false"#);
    put(&server, "a", &pm10, &run_of("2024-01-01T00:00+01", HOUR, &["59"])).await;
    assert_eq!(days().await, r#"2023-12-31 18/24 "50.5" "51" true"#);
}

#[tokio::test]
async fn a_series_that_cannot_be_answered_is_named_and_the_others_are_answered() {
    let server = Server::in_memory();
    server.run_on(&["stream", "--series", "untimed"], "60.0\n40.0\n-1\n").ok();
    for (name, pollutant) in [("ammonia", "NH3"), ("nameless", ""), ("ozone", "O3")] {
        put(
            &server,
            name,
            &metadata(pollutant, "ug/m3", Some(DAY)),
            &run_of(NEW_YEAR, DAY, &["60"]),
        )
        .await;
    }
    let answers = assess(&server, under(&["eu-2008"])).await.unwrap();
    let reasons: Vec<String> =
        answers.skipped.iter().map(|(name, why)| format!("{name}: {why}")).collect();
    assert_eq!(
        reasons,
        [
            "ammonia: no rule is for NH3",
            "nameless: its pollutant is not known",
            "untimed: its readings have no times"
        ]
    );
    let [(ozone, _), _] = &answers.results[..] else { panic!("{answers:?}") };
    assert_eq!((ozone.verdict(), ozone.exceedance_count), (Verdict::NotAssessable, None));

    assert_eq!(count(&server, above_50(proto::Period::Hour)).await.unwrap().skipped.len(), 4);
    let (untimed, _) =
        count(&server, above_50(proto::Period::Reading)).await.unwrap().results.remove(3);
    assert_eq!((untimed.above_count(), untimed.valid_count()), (1, 2));
}

#[tokio::test]
async fn many_series_come_once_each_in_order_by_names_or_by_pattern() {
    let server = Server::in_memory();
    let names: Vec<String> = (0..300).map(|number| format!("s{number:03}")).collect();
    for name in &names {
        put(&server, name, &metadata("PM10", "", Some(DAY)), &run_of(NEW_YEAR, DAY, &["60"])).await;
    }
    let shuffled = names.iter().rev().chain(&names[..5]).cloned().collect();
    for series in
        [matching("s*"), Some(proto::Selection { names: shuffled, pattern: String::new() })]
    {
        let request = proto::CountPeriodsAboveRequest { series, ..above_50(proto::Period::Day) };
        let results = count(&server, request).await.unwrap().results;
        assert_eq!(results.into_iter().map(|(count, _)| count.series).collect::<Vec<_>>(), names);
    }
}

#[tokio::test]
async fn a_long_listing_comes_in_messages_that_a_stock_client_takes() {
    let server = Server::in_memory();
    let readings = run_of(NEW_YEAR, 60, &vec!["999999999.999999999"; 100_000]);
    put(&server, "a", &metadata("SO2", "ppb", Some(60)), &readings).await;
    let listing = proto::Listing::Above.into();
    let request = proto::CountPeriodsAboveRequest { listing, ..above_50(proto::Period::Reading) };
    let stream =
        Assessing::new(server.channel()).count_periods_above(request.clone()).await.unwrap();
    let sizes: Vec<usize> =
        drain(stream.into_inner()).await.unwrap().iter().map(Message::encoded_len).collect();
    assert!(sizes.iter().sum::<usize>() > 4 << 20 && sizes.iter().all(|&size| size < 2 << 20));
    assert_eq!(count(&server, request).await.unwrap().results[0].1.len(), 100_000);

    // Conversion carries these past the range of a decimal.
    let (hours, _) = assess(&server, under(&["eu-2008"])).await.unwrap().results.remove(0);
    assert_eq!((hours.exceedance_count(), &*hours.value), (1_666, "2663299999.999999997"));
}

#[tokio::test]
async fn a_bad_assessment_is_refused_with_its_reason_and_place() {
    let server = Server::in_memory();
    let eu = || under(&["eu-2008"]);
    let named = |names: &[&str], pattern: &str| {
        let names = names.iter().map(|name| name.to_string()).collect();
        proto::AssessRequest {
            series: Some(proto::Selection { names, pattern: pattern.into() }),
            ..eu()
        }
    };
    for (request, reason, message) in [
        (under(&[]), "INVALID_REQUEST", "at least one norm"),
        (
            under(&["uk", "eu"]),
            "INVALID_NORM",
            "norms[1]: no norm is named \"eu\"; there are eu-2008,",
        ),
        (under(&["uk", "UK"]), "INVALID_NORM", "norms[1]: a second norm named \"uk\""),
        (
            under(&["name = 'a'\nlimit = 5"]),
            "INVALID_NORM",
            "norms[0]: line 2: unknown field `limit`",
        ),
        (under(&["uk"; 17]), "LIMIT_EXCEEDED", "17 norms"),
        (under(&[&"\n".repeat(70_000)]), "LIMIT_EXCEEDED", "70000 bytes in a norm"),
        (proto::AssessRequest { years: vec![2024, 67_560], ..eu() }, "INVALID_TIME", "years[1]: "),
        (proto::AssessRequest { listing: 9, ..eu() }, "INVALID_REQUEST", "unknown listing"),
        (
            proto::AssessRequest { series: None, ..eu() },
            "INVALID_REQUEST",
            "either names or a pattern",
        ),
        (named(&["a"], "a"), "INVALID_REQUEST", "either names or a pattern"),
        (named(&["a", ""], ""), "INVALID_NAME", "series.names[1]: "),
        (named(&["a"], ""), "SERIES_NOT_FOUND", "\"a\""),
    ] {
        let status = assess(&server, request).await.unwrap_err();
        assert!(
            refusal(&status).1 == reason && status.message().contains(message),
            "{message}: {status}"
        );
    }
}

#[tokio::test]
async fn a_bad_count_is_refused_with_its_reason() {
    let server = Server::in_memory();
    type Change = fn(&mut proto::CountPeriodsAboveRequest);
    let changes: [(Change, &str); 9] = [
        (|request| request.set_period(proto::Period::EightHours), "INVALID_REQUEST"),
        (|request| request.period = 0, "INVALID_REQUEST"),
        (|request| request.across = 7, "INVALID_REQUEST"),
        (|request| request.threshold.clear(), "INVALID_DECIMAL"),
        (|request| request.capture_percent = "101".into(), "INVALID_DECIMAL"),
        (
            |request| request.start = Some(Start::LocalStart("2024-01-01T00:00+01".into())),
            "INVALID_TIME",
        ),
        (|request| request.start = Some(Start::LocalStart("0001-01-01".into())), "INVALID_TIME"),
        (|request| request.end = Some(End::LocalEnd("9999-12-31".into())), "INVALID_TIME"),
        (|request| request.end = Some(End::LocalEnd("2023-12-31".into())), "INVALID_RANGE"),
    ];
    for (change, reason) in changes {
        let mut request = above_50(proto::Period::Day);
        request.start = Some(Start::LocalStart("2024-01-01".into()));
        change(&mut request);
        let status = count(&server, request).await.unwrap_err();
        assert_eq!(refusal(&status), (Code::InvalidArgument, reason.to_owned()), "{status}");
    }
}

#[tokio::test]
async fn a_token_sees_only_the_series_that_it_may_read() {
    let folder = tempfile::tempdir().unwrap();
    let (data, tokens) = (folder.path().join("data"), folder.path().join("tokens"));
    let open = Server::on(&data);
    for name in ["mine/a", "theirs/a"] {
        put(&open, name, &metadata("PM10", "", Some(DAY)), &run_of(NEW_YEAR, DAY, &["60"])).await;
    }
    drop(open);
    std::fs::write(&tokens, "0123456789abcdef read mine/*\n").unwrap();
    let server = Server::start(&["--data", text(&data), "--tokens", text(&tokens)]);
    let call = async |series| {
        let mut call = tonic::Request::new(proto::AssessRequest { series, ..under(&["eu-2008"]) });
        call.metadata_mut().insert("authorization", "Bearer 0123456789abcdef".parse().unwrap());
        drain(Assessing::new(server.channel()).assess(call).await?.into_inner()).await
    };
    let seen = format!("{:?}", call(matching("*")).await.unwrap());
    assert!(seen.contains("mine/a") && !seen.contains("theirs"));
    let theirs = proto::Selection { names: vec!["theirs/a".into()], pattern: String::new() };
    assert_eq!(call(Some(theirs)).await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(assess(&server, under(&["uk"])).await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_listed_norm_sent_back_as_text_is_the_same_norm() {
    let server = Server::in_memory();
    let list = async |norms| {
        let response =
            Assessing::new(server.channel()).list_norms(proto::ListNormsRequest { norms }).await;
        response.unwrap().into_inner().norms
    };
    let catalogue = list(Vec::new()).await;
    let names: Vec<&str> = catalogue.iter().map(|norm| &*norm.name).collect();
    assert_eq!((names.len(), names[0], names.is_sorted()), (10, "eu-2008", true));
    assert_eq!(list(catalogue.iter().map(|listed| norm(&listed.toml)).collect()).await, catalogue);
}
