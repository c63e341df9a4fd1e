//! `exceed serve`.

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    path::PathBuf,
};

use clap::builder::BoolishValueParser;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{Failure, analysis::norms, connect::DEFAULT_ADDRESS, quantity, store::StoreFlags};
use crate::{
    model::{
        Reason,
        limits::{self, LEAST_MEMORY_BYTES},
    },
    server::{self, ClusterConfig, Config, Credentials, Storage},
};

/// Run the service
///
/// SIGHUP makes it read the tokens, the certificate and the mapping again. SIGTERM or SIGINT stops it.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "EXCEED_LISTEN", default_value = DEFAULT_ADDRESS, value_parser = quantity::address)]
    listen: SocketAddr,
    /// The folder for stored series; it is made if there is none
    #[arg(
        long,
        value_name = "DIR",
        env = "EXCEED_DATA",
        default_value = "./exceed-data",
        conflicts_with = "postgres"
    )]
    data: PathBuf,
    /// Keep nothing on disk: series end with the process, whatever was acknowledged
    #[arg(long, env = "EXCEED_IN_MEMORY", conflicts_with_all = ["data", "postgres"], value_parser = BoolishValueParser::new())]
    in_memory: bool,
    /// The memory that the process is to stay within, such as 512M or 4G
    ///
    /// Stored series take up to about two thirds of it, and the others are read from disk when they
    /// are needed. The default is the machine's memory, or the limit of the process's control group.
    #[arg(long, value_name = "SIZE", env = "EXCEED_MAX_MEMORY", value_parser = quantity::bytes)]
    max_memory: Option<usize>,

    #[command(flatten)]
    store: StoreFlags,
    /// The URL at which the other nodes reach this one, such as `https://node1.example:50051`
    #[arg(
        long,
        value_name = "URL",
        env = "EXCEED_ADVERTISE",
        requires = "postgres",
        help_heading = "Cluster"
    )]
    advertise: Option<String>,
    /// The certificate authorities to trust for the other nodes, as PEM, in place of the system's
    #[arg(
        long,
        value_name = "FILE",
        env = "EXCEED_PEER_CA",
        requires = "postgres",
        help_heading = "Cluster"
    )]
    peer_ca: Option<PathBuf>,

    /// Take InfluxDB line protocol, and serve the live page, on this address, such as 127.0.0.1:8086
    #[arg(long, value_name = "ADDR", env = "EXCEED_HTTP_LISTEN", value_parser = quantity::address, help_heading = "Line protocol")]
    http_listen: Option<SocketAddr>,
    /// A TOML file that renames or drops fields, and gives their station, unit, step and zone
    #[arg(
        long,
        value_name = "FILE",
        env = "EXCEED_MAPPING",
        requires = "http_listen",
        help_heading = "Line protocol"
    )]
    mapping: Option<PathBuf>,
    /// How many series each token may create by line protocol in a day
    #[arg(long, value_name = "N", env = "EXCEED_MAX_NEW_SERIES", default_value_t = limits::NEW_SERIES_PER_DAY, help_heading = "Line protocol")]
    max_new_series: usize,

    /// The server's certificate chain, as PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "EXCEED_TLS_CERT",
        requires = "tls_key",
        help_heading = "Access"
    )]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "EXCEED_TLS_KEY",
        requires = "tls_cert",
        help_heading = "Access"
    )]
    tls_key: Option<PathBuf>,
    /// A file of lines `TOKEN read|append|write|admin PATTERN` and `TOKEN name NAME`; every call then needs one of the tokens
    #[arg(long, value_name = "FILE", env = "EXCEED_TOKENS", help_heading = "Access")]
    tokens: Option<PathBuf>,
    /// Allow listening beyond loopback without both TLS and tokens
    #[arg(long, env = "EXCEED_INSECURE", value_parser = BoolishValueParser::new(), help_heading = "Access")]
    insecure: bool,

    /// Keep the status under this norm up to date, for the live page and as gauges (repeatable)
    #[arg(
        long,
        value_name = "NAME|FILE",
        env = "EXCEED_NORM",
        value_delimiter = ',',
        help_heading = "Monitoring"
    )]
    norm: Vec<PathBuf>,
    /// Serve Prometheus metrics on this address, at /metrics
    #[arg(long, value_name = "ADDR", env = "EXCEED_METRICS_LISTEN", value_parser = quantity::address, help_heading = "Monitoring")]
    metrics_listen: Option<SocketAddr>,
    /// How to write the log, which goes to standard error
    #[arg(
        long,
        value_name = "FORMAT",
        env = "EXCEED_LOG_FORMAT",
        default_value = "text",
        help_heading = "Monitoring"
    )]
    log_format: LogFormat,
    /// The least important events to log: error, warn, info or debug
    #[arg(
        long,
        value_name = "LEVEL",
        env = "EXCEED_LOG_LEVEL",
        default_value = "info",
        help_heading = "Monitoring"
    )]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let protected = args.tls_cert.is_some() && args.tokens.is_some();
    let mut addresses = args.http_listen.into_iter().chain([args.listen]);
    if let Some(open) = addresses.find(|address| !address.ip().to_canonical().is_loopback())
        && !protected
        && !args.insecure
    {
        return Err(Failure::usage(format!(
            "{open} is open to the network; give --tls-cert, --tls-key and --tokens, or --insecure"
        )));
    }
    if args.max_memory.is_some_and(|bytes| bytes < LEAST_MEMORY_BYTES) {
        return Err(Failure::usage(format!(
            "--max-memory must be at least {}M",
            LEAST_MEMORY_BYTES >> 20
        )));
    }
    let storage = match (args.store.url()?, args.advertise) {
        (Some(url), Some(address)) => Storage::Cluster(ClusterConfig::new(
            url,
            &address,
            args.peer_ca.as_deref(),
            args.tls_cert.is_some(),
        )?),
        (Some(_), None) => {
            return Err(Failure::usage(
                "a node of a cluster needs --advertise, the URL at which the others reach it",
            ));
        }
        (None, _) if args.in_memory => Storage::Memory,
        (None, _) => Storage::Folder(args.data),
    };
    let config = Config {
        listen: args.listen,
        metrics_listen: args.metrics_listen,
        storage,
        norms: norms::to_serve(&args.norm)?,
        memory_bytes: args.max_memory.unwrap_or_else(server::default_memory_bytes),
        http_listen: args.http_listen,
        mapping: args.mapping,
        max_new_series: args.max_new_series,
        credentials: Credentials::new(args.tls_cert.zip(args.tls_key), args.tokens),
    };
    start_log(args.log_format, args.log_level);
    let no_signals = |error| Failure::refused(format!("cannot take signals: {error}"));
    let stop = stop_signal().map_err(no_signals)?;
    let mut hangups = signal(SignalKind::hangup()).map_err(no_signals)?;
    let reloads = futures_util::stream::poll_fn(move |context| hangups.poll_recv(context));
    server::serve(config, stop, reloads).await.map_err(|error| match args.log_format {
        LogFormat::Json if error.reason() != Reason::InvalidSetup => {
            tracing::error!("{error}");
            Failure::SILENT
        }
        _ => error.into(),
    })
}

/// Only this crate's events are logged. Those of the HTTP libraries may hold headers, and so tokens.
pub(super) fn start_log(format: LogFormat, level: Level) {
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let log = match format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => log.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(log)
        .with(Targets::new().with_target("exceed", level))
        .init();
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A file that reaches its size limit is then a full disk, and not the end of the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
