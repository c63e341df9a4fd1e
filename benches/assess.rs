//! All norms over 1,000 stored hourly station-years, alone and beside 5,000 sensors.

mod harness;

use std::time::Duration;

use harness::{
    Latencies, Sensors, Server,
    proto::{self, assess_response::Kind, assessment_service_client::AssessmentServiceClient},
    timed,
};

const STATIONS: usize = 1_000;
const HOURS: i32 = 8_784;
const NEW_YEAR_2024_IN_WARSAW: i64 = 1_704_063_600;
const SENSORS: u32 = 5_000;
const RUNS: usize = 9;
/// NO2 has the most rules, and so is the slowest.
const NETWORKS: [(&str, &[&str]); 2] =
    [("mixed", &["PM10", "PM2.5", "NO2", "SO2", "O3", "CO"]), ("NO2", &["NO2"])];

#[tokio::main]
async fn main() {
    let folder = harness::scratch();
    let server = Server::on(folder.path());
    for (network, pollutants) in NETWORKS {
        store(&server, network, pollutants).await;
    }
    for (network, _) in NETWORKS {
        println!("{network}, alone: {}", assess(&server, network).await);
    }
    let mut sensors = Sensors::start(&server, SENSORS).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    for (network, _) in NETWORKS {
        sensors.take();
        println!("{network}, beside {SENSORS} sensors: {}", assess(&server, network).await);
        println!("  their acks meanwhile: {}", sensors.take());
    }
}

/// Values with three decimals that wander, and one hour in 25 missing.
async fn store(server: &Server, network: &str, pollutants: &[&str]) {
    let (mut stub, mut rng) = (server.stub().await, fastrand::Rng::with_seed(1));
    let hour = Some(prost_types::Duration { seconds: 3_600, nanos: 0 });
    for station in 0..STATIONS {
        let mut level: i64 = 40_000;
        let wander = |_| {
            level = (level * 49 / 50 + rng.i64(-12_000..12_500)).abs();
            level
        };
        let mut scaled: Vec<i64> = (0..HOURS).map(wander).collect();
        let missing_indexes: Vec<i32> = (0..HOURS).filter(|_| rng.u8(..25) == 0).collect();
        missing_indexes.iter().for_each(|&index| scaled[index as usize] = 0);
        let first = Some(prost_types::Timestamp { seconds: NEW_YEAR_2024_IN_WARSAW, nanos: 0 });
        let request = proto::AppendRequest {
            series: format!("{network}/{station}"),
            values: Some(proto::Values { scaled, scale: Some(3), missing_indexes, text: vec![] }),
            times: Some(proto::Times { first, unit: hour, gaps: vec![] }),
            metadata: Some(proto::Metadata {
                pollutant: pollutants[station % pollutants.len()].into(),
                unit: "ug/m3".into(),
                step: hour,
                zone: "Europe/Warsaw".into(),
                ..Default::default()
            }),
            ..Default::default()
        };
        stub.append(request).await.expect("the series is stored");
    }
}

/// Times whole calls, from the request to the last result.
async fn assess(server: &Server, network: &str) -> String {
    let mut client = AssessmentServiceClient::new(server.channel().await);
    let norms = client.list_norms(proto::ListNormsRequest::default()).await.expect("the catalogue");
    let choice = |norm: proto::Norm| proto::NormChoice {
        kind: Some(proto::norm_choice::Kind::Name(norm.name)),
    };
    let request = proto::AssessRequest {
        series: Some(proto::Selection { pattern: format!("{network}/*"), names: vec![] }),
        norms: norms.into_inner().norms.into_iter().map(choice).collect(),
        ..Default::default()
    };
    let (mut times, mut results) = (Vec::new(), 0);
    for _ in 0..RUNS {
        let time;
        (time, results) = timed(async {
            let mut stream = client.assess(request.clone()).await.expect("it starts").into_inner();
            let mut with_figures = 0;
            while let Some(response) = stream.message().await.expect("the stream holds") {
                let Some(Kind::Assessment(result)) = response.kind else {
                    panic!("a series was skipped")
                };
                with_figures += usize::from(result.valid_count() > 0);
            }
            with_figures
        })
        .await;
        times.push(time);
    }
    let times = Latencies::new(times);
    let [median, worst] = [50, 100].map(|percent| times.percentile(percent).as_millis());
    format!("{results} results in {median} ms at the median, {worst} ms at worst of {RUNS}")
}
