//! What needs a stalled actor, a paused clock or a panic, and so cannot be tried on the binary.

use std::{future::pending, sync::mpsc};

use bytes::Bytes;
use prost::Message;
use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    task::{JoinHandle, JoinSet},
};
use tonic_health::pb::{HealthCheckRequest, health_check_response, health_client::HealthClient};

use super::*;
use crate::{
    Client, Decimal,
    model::{Pattern, Record, SeriesId, ShardSet, limits},
    wire::proto::{self, measurement, observe_request, observe_response},
};

/// The actor does not start until the returned sender is dropped.
fn stalled(store: impl Store + 'static) -> (SocketAddr, mpsc::Sender<()>, JoinHandle<Result<()>>) {
    let listener = connection::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listen = listener.local_addr().unwrap();
    let service = Service::new(4 << 30, 0);
    let http_state = HttpState::new(service.api.clone());
    let listeners =
        Listeners { grpc: listener, http: None, http_state, credentials: Arc::default() };
    let (release, released) = mpsc::channel();
    let recover = move || {
        released.recv().ok();
        Ok((Catalog::default(), Box::new(store) as Box<dyn Store>))
    };
    (listen, release, tokio::spawn(serve_on(listeners, service, Box::new(recover), pending())))
}

fn framed(kind: observe_request::Kind) -> Bytes {
    let message = proto::ObserveRequest { kind: Some(kind) }.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn backlogs_of_single_readings_behind_a_stalled_actor_get_no_goaway() {
    const STREAMS: usize = 64;
    const READINGS: usize = 100_000;
    let (address, release, _server) = stalled(Volatile);
    let (client, mut connection) =
        h2::client::handshake(TcpStream::connect(address).await.unwrap()).await.unwrap();
    let mut pings = connection.ping_pong().unwrap();
    tokio::spawn(connection);

    let missing =
        proto::Measurement { reading: Some(measurement::Reading::Missing(true)), place: None };
    let reading = framed(observe_request::Kind::Measurement(missing));
    let mut streams = Vec::new();
    for _ in 0..STREAMS {
        let call = http::Request::post("http://test/exceed.v1.ExceedanceService/Observe")
            .body(())
            .unwrap();
        streams.push((client.clone().ready().await.unwrap().send_request(call, false).unwrap(), 0));
    }
    // Each reading is a frame of its own, until no stream's window has room for another.
    let mut idle_rounds = 0;
    while idle_rounds < 20 {
        idle_rounds += 1;
        for ((_, body), sent) in &mut streams {
            body.reserve_capacity(1 << 20);
            while body.capacity() >= reading.len() {
                body.send_data(reading.clone(), false).unwrap();
                (*sent, idle_rounds) = (*sent + 1, 0);
                assert!(*sent < READINGS, "the server reads on without end");
            }
        }
        pings.ping(h2::Ping::opaque()).await.expect("the connection is still open");
    }

    drop(release);
    let finish = |((response, mut body), sent): (
        (h2::client::ResponseFuture, h2::SendStream<Bytes>),
        usize,
    )| {
        body.send_data(reading.repeat(READINGS - sent).into(), false).unwrap();
        body.send_data(framed(observe_request::Kind::Query(proto::WindowQuery::default())), true)
            .unwrap();
        async move {
            let answer = response.await.unwrap().into_body().data().await.unwrap().unwrap();
            match proto::ObserveResponse::decode(&answer[5..]).unwrap().kind {
                Some(observe_response::Kind::Answer(answer)) => answer.last_position,
                other => panic!("expected an answer, got {other:?}"),
            }
        }
    };
    let lengths = JoinSet::from_iter(streams.into_iter().map(finish)).join_all().await;
    assert_eq!(lengths, [READINGS as i64; STREAMS]);
}

#[tokio::test]
async fn during_replay_health_is_not_serving_and_calls_wait() {
    let (address, release, _server) = stalled(Volatile);
    let client = Client::builder(address.to_string()).build().unwrap();
    let call = tokio::spawn(async move { client.append("s", None, [Decimal::default()]).await });
    let channel = tonic::transport::Channel::from_shared(format!("http://{address}")).unwrap();
    let watch =
        HealthClient::new(channel.connect_lazy()).watch(HealthCheckRequest::default()).await;
    let mut watch = watch.unwrap().into_inner();
    let mut next = async || watch.message().await.unwrap().unwrap().status();

    assert_eq!(next().await, health_check_response::ServingStatus::NotServing);
    drop(release);
    assert_eq!(next().await, health_check_response::ServingStatus::Serving);
    assert_eq!(call.await.unwrap().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn silent_sockets_and_dead_peers_are_dropped() {
    let (address, release, _server) = stalled(Volatile);
    drop(release);
    let greeting = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    for (said, patience) in
        [(0, limits::GREETING), (10, limits::GREETING), (greeting.len(), 2 * limits::KEEPALIVE)]
    {
        // The clock stands still while a blocking task runs, so the greeting is there in time.
        let connect = move || {
            let mut socket = std::net::TcpStream::connect(address)?;
            std::io::Write::write_all(&mut socket, &greeting[..said])?;
            socket.set_nonblocking(true).map(|()| socket)
        };
        let started = tokio::time::Instant::now();
        let socket = tokio::task::spawn_blocking(connect).await.unwrap();
        let mut socket = TcpStream::from_std(socket.unwrap()).unwrap();
        socket.read_to_end(&mut Vec::new()).await.ok();
        assert!(started.elapsed() >= patience);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_stalls_is_refused_and_a_stream_that_idles_is_not() {
    let (client, connection) = h2::client::handshake(in_process()).await.unwrap();
    tokio::spawn(connection);
    let query = framed(observe_request::Kind::Query(proto::WindowQuery::default()));
    let call = async |method: &str, bytes: Bytes| {
        let head = http::Request::post(format!("http://test/exceed.v1.ExceedanceService/{method}"));
        let mut client = client.clone().ready().await.unwrap();
        let (response, mut body) = client.send_request(head.body(()).unwrap(), false).unwrap();
        body.send_data(bytes, false).unwrap();
        let (head, mut rest) = response.await.unwrap().into_parts();
        while rest.data().await.is_some() {}
        let trailers = rest.trailers().await.unwrap().unwrap_or(head.headers);
        tonic::Status::from_header_map(&trailers).unwrap()
    };
    let whole_but_not_ended = Bytes::from_static(&[0; 5]);
    for (method, bytes) in
        [("Observe", query.slice(..6)), ("Backup", whole_but_not_ended), ("Append", Bytes::new())]
    {
        assert!(call(method, bytes).await.message().contains("stalled"), "{method}");
    }
    assert!(timeout(100 * limits::STALL, call("Observe", query)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_peer_gets_the_time_to_read_what_it_was_sent_before_it_must_answer_a_ping() {
    let patience = async |sent_bytes| {
        let (liveness, started) = (liveness::Liveness::new(), tokio::time::Instant::now());
        liveness.on_read(100);
        liveness.on_write(sent_bytes);
        liveness.expired().await;
        started.elapsed().as_secs()
    };
    assert_eq!(
        [patience(17).await, patience(200_000).await, patience(1 << 30).await],
        [40, 240, 940]
    );
}

#[tokio::test]
async fn a_panic_in_the_writer_ends_the_server_with_an_error() {
    struct Panicking;
    impl Store for Panicking {
        fn commit(&mut self, _: &[Record]) -> Result<()> {
            panic!("a broken invariant")
        }
    }
    let (address, _, server) = stalled(Panicking);
    let client = Client::builder(address.to_string()).build().unwrap();
    let error = client.append("s", None, [Decimal::default()]).await.unwrap_err();
    assert_eq!(
        (error.reason(), server.await.unwrap().unwrap_err().reason()),
        (Reason::Unavailable, Reason::Internal)
    );
}

#[tokio::test]
async fn a_panic_in_the_actor_ends_the_server_with_an_error() {
    let Service { actor, handle, .. } = Service::new(1 << 30, 0);
    let series = Arc::new(crate::series::Series::untimed(&[Decimal::default().into()]));
    let mut catalog = Catalog::default();
    catalog.add(Stored { name: "s".parse().unwrap(), id: SeriesId(1), series }, usize::MAX);
    let running = tokio::spawn(actor.run(catalog, Box::new(Volatile)));
    let broken = |_: &_| panic!("a broken invariant");
    let looking = handle.page(ShardSet::ALL, Pattern::everything(), broken, None, 1);
    let (looked, ended) = tokio::join!(looking, watch(running));
    assert_eq!(
        (looked.err().unwrap().reason(), ended.unwrap_err().reason()),
        (Reason::Unavailable, Reason::Internal)
    );
}
