//! `Observe` with one message a step, beside a bare tonic echo in a process of its own.
//!
//! `cargo bench --bench stream`

mod harness;

use std::{process::Command, time::Duration};

use fastrand::Rng;
use harness::{Call, Latencies, Server, measurement, proto, timed};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use proto::{ObserveRequest, observe_request::Kind};
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

const STEPS: usize = 2_000_000;
const ROUNDS: usize = 5;
const ECHO: &str = "/bench.Echo/Echo";

/// Sends every message back, on the same hyper and tonic with their default settings.
async fn serve_echo() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let address = listener.local_addr().expect("an address");
    for message in ["listening", "ready"] {
        eprintln!(r#"{{"message": "{message}", "address": "{address}"}}"#);
    }
    let echo = tower::service_fn(async |call: Request<Streaming<ObserveRequest>>| {
        Ok::<_, Status>(Response::new(call.into_inner()))
    });
    let grpc = tower::service_fn(move |request: http::Request<hyper::body::Incoming>| async move {
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
        Ok::<_, Status>(grpc.streaming(echo, request).await)
    });
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).expect("a TCP socket");
        let http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        tokio::spawn(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(grpc)));
    }
}

async fn echo(
    server: &Server,
    requests: impl tokio_stream::Stream<Item = ObserveRequest> + Send + 'static,
) -> Streaming<ObserveRequest> {
    let mut grpc = tonic::client::Grpc::new(server.channel().await);
    grpc.ready().await.expect("a connection");
    let path = http::uri::PathAndQuery::from_static(ECHO);
    let call = grpc.streaming(Request::new(requests), path, ProstCodec::default());
    call.await.expect("the echo starts").into_inner()
}

fn query(rng: &mut Rng) -> ObserveRequest {
    ObserveRequest {
        kind: Some(Kind::Query(proto::WindowQuery { k: rng.i64(0..=15_000), end: None })),
    }
}

async fn drain<T>(mut responses: Streaming<T>) -> usize {
    let mut count = 0;
    while responses.message().await.expect("the stream holds").is_some() {
        count += 1;
    }
    count
}

async fn sent_ahead(ours: &Server, bare: &Server) {
    let mut rng = Rng::with_seed(1);
    let step = |_| if rng.bool() { query(&mut rng) } else { measurement(&mut rng) };
    let steps: Vec<_> = (0..STEPS).map(step).collect();
    let queries = steps.iter().filter(|step| matches!(step.kind, Some(Kind::Query(_)))).count();
    let mut best = [Duration::MAX; 2];
    for _ in 0..ROUNDS {
        let (requests, mut stub) = (tokio_stream::iter(steps.clone()), ours.stub().await);
        let observe = async move {
            drain(stub.observe(requests).await.expect("a stream").into_inner()).await
        };
        let (time, answers) = timed(observe).await;
        assert_eq!(answers, queries);
        best[0] = best[0].min(time);

        let requests = tokio_stream::iter(steps.clone());
        let (time, echoes) = timed(async { drain(echo(bare, requests).await).await }).await;
        assert_eq!(echoes, STEPS);
        best[1] = best[1].min(time);
    }
    let [ours, bare] = best.map(|time| STEPS as f64 / time.as_secs_f64() / 1e6);
    println!("sent ahead: {ours:.2} M steps/s, echo {bare:.2} M/s, ratio {:.2}", ours / bare);
}

async fn one_at_a_time(ours: &Server, bare: &Server) {
    let mut rng = Rng::with_seed(2);
    let mut call = Call::start(ours.stub().await).await;
    (0..150_000).for_each(|_| call.send(measurement(&mut rng)));
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
    let mut echoes =
        echo(bare, tokio_stream::wrappers::UnboundedReceiverStream::new(receiver)).await;
    let mut trips = [Vec::new(), Vec::new()];
    for _ in 0..20 {
        for _ in 0..1_000 {
            let trip = async {
                call.send(query(&mut rng));
                call.next().await
            };
            trips[0].push(timed(trip).await.0);
        }
        for _ in 0..1_000 {
            let trip = async {
                sender.send(query(&mut rng)).expect("the echo is open");
                echoes.message().await.expect("the echo holds")
            };
            trips[1].push(timed(trip).await.0);
        }
    }
    let [ours, bare] = trips.map(|trips| Latencies::new(trips).percentile(50));
    println!(
        "one at a time: median {ours:.1?}, echo {bare:.1?}, ratio {:.2}",
        ours.div_duration_f64(bare)
    );
}

fn main() {
    if std::env::args().any(|arg| arg == "--echo") {
        return tokio::runtime::Runtime::new().expect("a runtime").block_on(serve_echo());
    }
    let ours = Server::exceed(&["--in-memory"]);
    let bare = Server::start(Command::new(std::env::current_exe().expect("a path")).arg("--echo"));
    // One thread for the client leaves a core to the server that is being measured.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime").block_on(async {
        sent_ahead(&ours, &bare).await;
        one_at_a_time(&ours, &bare).await;
    });
}
