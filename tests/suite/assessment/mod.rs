//! The assessment calls, as any gRPC client sees them.

mod calls;
mod oracle;
mod oracle_rules;
mod properties;
mod sites;

use prost_types::{Duration, Timestamp};
use tonic::{Status, Streaming, transport::Channel};

use crate::harness::{
    Server,
    proto::{self, assess_response, count_periods_above_response, norm_choice},
};

type Assessing = proto::assessment_service_client::AssessmentServiceClient<Channel>;

/// A result with the periods that were listed before it.
type Audited<T> = (T, Vec<proto::ListedPeriod>);

fn at(second: i64) -> Timestamp {
    Timestamp { seconds: second, nanos: 0 }
}

fn second(text: &str) -> i64 {
    text.parse::<jiff::Timestamp>().unwrap().as_second()
}

fn metadata(pollutant: &str, unit: &str, step_seconds: Option<i64>) -> proto::Metadata {
    let step = step_seconds.map(|seconds| Duration { seconds, nanos: 0 });
    proto::Metadata { pollutant: pollutant.into(), unit: unit.into(), step, ..Default::default() }
}

/// Writes `readings`, by stamp, over whatever is there. An empty one is missing.
async fn put(
    server: &Server,
    series: &str,
    metadata: &proto::Metadata,
    readings: &[(i64, String)],
) {
    let missing = readings.iter().zip(0..).filter(|((_, text), _)| text.is_empty());
    let request = proto::AppendRequest {
        series: series.into(),
        values: Some(proto::Values {
            text: readings.iter().map(|(_, text)| text.clone()).collect(),
            missing_indexes: missing.map(|(_, index)| index).collect(),
            ..Default::default()
        }),
        times: Some(proto::Times {
            first: Some(at(readings[0].0)),
            unit: Some(Duration { seconds: 1, nanos: 0 }),
            gaps: readings.windows(2).map(|pair| pair[1].0 - pair[0].0).collect(),
        }),
        metadata: Some(metadata.clone()),
        replace: true,
        ..Default::default()
    };
    server.stub().append(request).await.unwrap();
}

/// `values` from `first` on, `step` seconds apart.
fn run_of(first: &str, step: i64, values: &[&str]) -> Vec<(i64, String)> {
    let stamps = (second(first)..).step_by(step as usize);
    stamps.zip(values.iter().map(|value| value.to_string())).collect()
}

fn matching(pattern: &str) -> Option<proto::Selection> {
    Some(proto::Selection { pattern: pattern.into(), names: Vec::new() })
}

/// By name, or as TOML if it has several lines.
fn norm(text: &str) -> proto::NormChoice {
    let kind = if text.contains('\n') { norm_choice::Kind::Toml } else { norm_choice::Kind::Name };
    proto::NormChoice { kind: Some(kind(text.into())) }
}

async fn drain<T>(mut stream: Streaming<T>) -> Result<Vec<T>, Status> {
    let mut all = Vec::new();
    while let Some(response) = stream.message().await? {
        all.push(response);
    }
    Ok(all)
}

#[derive(Debug, Default)]
struct Answers<T> {
    results: Vec<Audited<T>>,
    skipped: Vec<(String, String)>,
}

async fn assess(
    server: &Server,
    request: proto::AssessRequest,
) -> Result<Answers<proto::Assessment>, Status> {
    use assess_response::Kind;
    let stream = Assessing::new(server.channel()).assess(request).await?.into_inner();
    let (mut answers, mut periods) = (Answers::default(), Vec::new());
    for response in drain(stream).await? {
        match response.kind.unwrap() {
            Kind::Assessment(result) => {
                answers.results.push((result, std::mem::take(&mut periods)))
            }
            Kind::Listed(listed) => periods.extend(listed.periods),
            Kind::Skipped(skipped) => answers.skipped.push((skipped.series, skipped.reason)),
        }
    }
    Ok(answers)
}

async fn count(
    server: &Server,
    request: proto::CountPeriodsAboveRequest,
) -> Result<Answers<proto::PeriodCount>, Status> {
    use count_periods_above_response::Kind;
    let stream = Assessing::new(server.channel()).count_periods_above(request).await?.into_inner();
    let (mut answers, mut periods) = (Answers::default(), Vec::new());
    for response in drain(stream).await? {
        match response.kind.unwrap() {
            Kind::Count(result) => answers.results.push((result, std::mem::take(&mut periods))),
            Kind::Listed(listed) => periods.extend(listed.periods),
            Kind::Skipped(skipped) => answers.skipped.push((skipped.series, skipped.reason)),
        }
    }
    Ok(answers)
}
