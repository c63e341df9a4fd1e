//! The three kinds of call, from Rust.
//!
//! `cargo run --example client` starts a service inside the process.
//! `cargo run --example client -- http://127.0.0.1:50051` uses a running one.

use exceed::{Client, Decimal, Error, RangeQuery, StreamOptions};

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
    Ok(())
}
