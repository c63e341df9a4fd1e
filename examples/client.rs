//! Streams, range counts, and a sensor that ends with a verdict, from Rust.
//!
//! `cargo run --example client` starts a service inside the process.
//! `cargo run --example client -- http://127.0.0.1:50051` uses a running one.

use std::time::{Duration, UNIX_EPOCH};

use exceed::{
    Client, Decimal, DeclaredSeries, Error, IngestOptions, NormQuery, Period, RangeQuery,
    StreamOptions,
};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = match std::env::args().nth(1) {
        Some(url) => Client::builder(url).build()?,
        None => Client::in_process(),
    };

    // A sensor's stream. With a first position, running this again stores nothing twice.
    let options = StreamOptions::default().first_position(1);
    let (sensor, mut answers) = client.observe_series("example/rust", options).await?;
    for value in ["41.5", "50.0", "50.3", "72.25"] {
        sensor.measure(value.parse::<Decimal>()?).await?;
    }
    sensor.query(4).await?;
    drop(sensor);
    while let Some(count) = answers.next().await? {
        println!("{count} of the last 4 readings are above their mean");
    }

    // Range counts on what was just stored.
    let limit: Decimal = "50".parse()?;
    for count in client.count_above("example/rust", &[RangeQuery::new(1..=4, limit)]).await? {
        println!("{} of {} readings are above {limit}", count.above, count.present);
    }

    // Days as sums over three points. The first has the mean 50.0333...
    let days = [("150.1".parse()?, 3), ("150".parse()?, 3)];
    for count in client.count_means_above(&days, limit, &[1..=2, 2..=2]).await? {
        println!("{count} days have a mean above {limit}");
    }
    sensor_with_a_verdict(&client).await
}

/// Sends 40 days of made-up hourly readings. Each has its time, so a second run changes nothing.
async fn sensor_with_a_verdict(client: &Client) -> Result<(), Error> {
    let hour = Duration::from_hours(1);
    let new_year = UNIX_EPOCH + Duration::from_secs(1_704_067_200);
    let series = DeclaredSeries::new("example-rust/PM10/1h")?
        .station("example-rust")?
        .pollutant("PM10")?
        .unit("ug/m3")?
        .step(hour)?;

    let (gateway, mut acks) = client.ingest(IngestOptions::default());
    for number in 0..40 * 24 {
        let value = Decimal::from_scaled(450 + i64::from(number % 24) * 10, 1)?;
        gateway.send(&series, new_year + number * hour, value).await?;
    }
    drop(gateway);
    while let Some(ack) = acks.next().await? {
        ack.refused.iter().for_each(|refused| eprintln!("refused: {refused}"));
    }

    let verdicts = client.assess(series.name(), &NormQuery::named("eu-2008")).await?.found;
    for it in verdicts.iter().filter(|it| it.period == Period::Day) {
        if let Some((days, allowed)) = it.exceedances.zip(it.allowed) {
            let (year, limit, verdict) = (it.year, it.limit, it.verdict);
            println!("{year}: {days} days above {limit}, {allowed} allowed: {verdict:?}");
        }
    }
    Ok(())
}
