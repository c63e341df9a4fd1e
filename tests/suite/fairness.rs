//! What one client's streams, stalls and large requests may cost the server and the other clients.

use std::{fs, io::Write};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use tokio::net::TcpStream;
use tonic::{Code, Status};

use crate::{
    calls::*,
    harness::{Server, proto::*, refusal, text, wait_for},
};

/// A call made by hand, so that its headers and the timing of its bytes are the test's own.
struct RawCall {
    request: h2::SendStream<Bytes>,
    response: h2::client::ResponseFuture,
}

impl RawCall {
    async fn start(server: &Server, method: &str, headers: &[(&str, &str)]) -> Self {
        let socket = TcpStream::connect(server.address_of("listening")).await.unwrap();
        let (client, connection) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        let head = http::Request::post(format!("http://test/exceed.v1.ExceedanceService/{method}"));
        let head = headers.iter().fold(head, |head, &(name, value)| head.header(name, value));
        let mut client = client.ready().await.unwrap();
        let (response, request) = client.send_request(head.body(()).unwrap(), false).unwrap();
        Self { request, response }
    }

    fn send(&mut self, flag: u8, message: &[u8], is_last: bool) {
        let framed = [&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat();
        self.request.send_data(framed.into(), is_last).unwrap();
    }

    /// All the bytes of the response, and its status.
    async fn finish(self) -> (Vec<u8>, Status) {
        let (head, mut body) = self.response.await.unwrap().into_parts();
        let mut bytes = Vec::new();
        while let Some(data) = body.data().await.transpose().unwrap() {
            body.flow_control().release_capacity(data.len()).unwrap();
            bytes.extend(data);
        }
        let trailers = body.trailers().await.unwrap().unwrap_or(head.headers);
        (bytes, Status::from_header_map(&trailers).unwrap())
    }
}

fn gzip(message: &impl Message) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&message.encode_to_vec()).unwrap();
    encoder.finish().unwrap()
}

fn measured(flags: &[&str]) -> Server {
    Server::start(&[&["--in-memory", "--metrics-listen", "127.0.0.1:0"], flags].concat())
}

fn gauge(page: &str, name: &str) -> usize {
    let prefix = format!("exceed_{name} ");
    page.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
}

/// The memory of requests and unsent responses.
fn transient_bytes(server: &Server) -> usize {
    let page = server.metrics();
    gauge(&page, "memory_bytes") - gauge(&page, "data_bytes")
}

fn varied(count: i64) -> Values {
    let scaled = (0..count).map(|at| at * at % 9_001).collect();
    Values { scaled, scale: Some(3), ..Values::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_responses_stay_within_the_budget_and_leave_room_for_others() {
    let server = measured(&["--max-memory", "64M"]);
    for _ in 0..4 {
        server.stub().append(append("long", 0, varied(100_000))).await.unwrap();
    }
    let channel = tonic::transport::Channel::from_shared(server.url.clone()).unwrap();
    let deaf = crate::harness::Stub::new(channel.initial_stream_window_size(4_096).connect_lazy());
    let mut unread = Vec::new();
    for _ in 0..500 {
        let request = ReadSeriesRequest { series: "long".into(), ..Default::default() };
        unread.push(deaf.clone().read_series(request).await.unwrap());
    }
    // Each call would hold two pieces of 32 KB, if nothing stopped it.
    let unsent = || transient_bytes(&server);
    wait_for(|| (unsent() > 15 << 20).then_some(()));
    assert_eq!(stored(&server.stub(), "long").await.len(), 400_000);
    server.stub().append(append("long", 0, varied(10_000))).await.unwrap();
    assert!(unsent() < 27 << 20);
    drop((unread, deaf));
    wait_for(|| (unsent() == 0).then_some(()));
}

#[tokio::test]
async fn a_request_that_the_budget_cannot_hold_is_refused_before_it_is_decoded() {
    let server = Server::start(&["--in-memory", "--max-memory", "64M"]);
    let status = server.stub().count_above(on_values(varied(1_000_000), vec![])).await.unwrap_err();
    assert_eq!(refusal(&status), (Code::ResourceExhausted, "LIMIT_EXCEEDED".into()));
    assert!(status.message().contains("--max-memory"), "{status}");
    // It is the items that count, and not the bytes.
    let one_long_value = on_values(texts(&[&"0".repeat(4_000_000)]), vec![]);
    server.stub().count_above(one_long_value).await.unwrap();
}

#[tokio::test]
async fn a_token_with_all_the_idle_streams_it_can_get_shuts_no_writer_out() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, "token-of-a-writer write *\ntoken-of-an-idler read nothing/*\n").unwrap();
    let server =
        Server::start(&["--in-memory", "--max-memory", "32M", "--tokens", text(tokens.path())]);
    let (stubs, mut idle) = ([(); 4].map(|()| server.stub()), Vec::new());
    let status = loop {
        let request = with_token("token-of-an-idler", tokio_stream::pending::<ObserveRequest>());
        match stubs[idle.len() % 4].clone().observe(request).await {
            Ok(call) => idle.push(call),
            Err(status) => break status,
        }
    };
    assert_eq!(refusal(&status), (Code::ResourceExhausted, "BUSY".into()));
    assert!(status.message().contains("memory") && idle.len() > 400, "{}: {status}", idle.len());

    let mut writer = server.stub();
    writer.append(with_token("token-of-a-writer", append("s", 0, varied(20_000)))).await.unwrap();
    let requests = tokio_stream::iter([open("s"), measure("1")]);
    let mut replies = writer.observe(with_token("token-of-a-writer", requests)).await.unwrap();
    replies.get_mut().message().await.unwrap();
    let reply = replies.get_mut().message().await.unwrap().unwrap();
    assert_eq!(acked_in(&[reply.kind.unwrap()]), 1);
}

#[tokio::test]
async fn a_connections_streams_past_the_limit_are_refused_until_one_ends() {
    let server = Server::in_memory();
    let (mut stub, mut calls) = (server.stub(), Vec::new());
    for _ in 0..400 {
        calls.push(Call::start(&stub, []).await.unwrap());
    }
    let status = Call::start(&stub, []).await.err().unwrap();
    assert_eq!(refusal(&status), (Code::ResourceExhausted, "BUSY".into()));
    assert!(status.message().contains("open another"), "{status}");
    stub.append(append("s", 0, texts(&["1"]))).await.unwrap();
    calls.pop().unwrap().finish().await;
    assert_eq!(counts_in(&observe(&stub, [query(0)]).await.0), [0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_large_request_holds_only_its_own_bytes() {
    let server = measured(&["--max-memory", "64M"]);
    // Decoded, two of these would not fit the budget together.
    let request = on_values(varied(700_000), vec![range(1, 2, "0")]);
    let mut stalled = RawCall::start(&server, "CountAbove", &[]).await;
    stalled.send(0, &request.encode_to_vec(), false);
    wait_for(|| (gauge(&server.metrics(), "memory_bytes") > request.encoded_len()).then_some(()));
    assert_eq!(server.stub().count_above(request).await.unwrap().into_inner().counts, [1]);
    stalled.request.send_data(Bytes::new(), true).unwrap();
    assert_eq!(stalled.finish().await.1.code(), Code::Ok);
}

#[tokio::test]
async fn gzip_is_served_and_limited_after_decompression() {
    let server = Server::in_memory();
    let call = async |method, messages: &[(u8, &[u8])]| {
        let mut call = RawCall::start(&server, method, &[("grpc-encoding", "gzip")]).await;
        for (at, &(flag, message)) in messages.iter().enumerate() {
            call.send(flag, message, at + 1 == messages.len());
        }
        call.finish().await
    };
    let request = on_values(varied(50_000), vec![range(1, 3, "0")]);
    let (response, _) = call("CountAbove", &[(1, &gzip(&request))]).await;
    assert_eq!(CountAboveResponse::decode(&response[5..]).unwrap().counts, [2]);

    let plain = measure("2").encode_to_vec();
    let mixed = [(1, &gzip(&open("s"))[..]), (0, &plain), (1, &gzip(&measure("3")))];
    assert_eq!(call("Observe", &mixed).await.1.code(), Code::Ok);
    assert_eq!(stored(&server.stub(), "s").await, [Some(2_000_000_000), Some(3_000_000_000)]);

    let too_long = gzip(&on_values(texts(&[&"0".repeat(4 << 20)]), vec![]));
    assert_eq!(refusal(&call("CountAbove", &[(1, &too_long)]).await.1).1, "LIMIT_EXCEEDED");
    assert_eq!(refusal(&call("CountAbove", &[(1, b"not gzip")]).await.1).1, "INVALID_REQUEST");
}

#[tokio::test]
async fn the_server_ends_a_call_at_its_deadline_without_the_clients_help() {
    let server = Server::in_memory();
    for (method, first) in [("Observe", query(1).encode_to_vec()), ("CountAbove", Vec::new())] {
        let mut call = RawCall::start(&server, method, &[("grpc-timeout", "50m")]).await;
        call.send(0, &first, false);
        let status = call.finish().await.1;
        assert_eq!(refusal(&status), (Code::DeadlineExceeded, "DEADLINE_EXCEEDED".into()));
    }

    // A response of many windows, which the client starts to read only after the deadline.
    server.stub().append(append("long", 0, varied(1_000_000))).await.unwrap();
    let mut call = RawCall::start(&server, "ReadSeries", &[("grpc-timeout", "50m")]).await;
    call.send(
        0,
        &ReadSeriesRequest { series: "long".into(), ..Default::default() }.encode_to_vec(),
        true,
    );
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    let (bytes, status) = call.finish().await;
    assert!(status.code() == Code::DeadlineExceeded && bytes.len() < 500_000, "{status}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unread_call_pays_for_the_versions_that_it_keeps_alive_and_ends_at_its_deadline() {
    let server = measured(&["--max-memory", "64M"]);
    let request = ReadSeriesRequest { series: "s".into(), ..Default::default() }.encode_to_vec();
    let replace_under = async |headers: &[(&str, &str)]| {
        server.stub().append(append("s", 0, varied(300_000))).await.unwrap();
        let mut call = RawCall::start(&server, "ReadSeries", headers).await;
        wait_for(|| (transient_bytes(&server) == 0).then_some(()));
        call.send(0, &request, true);
        wait_for(|| (transient_bytes(&server) > 30_000).then_some(()));
        server.stub().delete_series(DeleteSeriesRequest { series: "s".into() }).await.unwrap();
        call
    };
    // No series is stored now, so this is the call's own.
    let call = replace_under(&[]).await;
    wait_for(|| (gauge(&server.metrics(), "data_bytes") > 1 << 20).then_some(()));
    assert_eq!(call.finish().await.1.code(), Code::Ok);

    let call = replace_under(&[("grpc-timeout", "3S")]).await;
    // Without the deadline it would by now be paying too, and would go on doing so.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    wait_for(|| (gauge(&server.metrics(), "data_bytes") < 1 << 20).then_some(()));
    assert_eq!(call.finish().await.1.code(), Code::DeadlineExceeded);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_need_no_token_are_counted_and_keep_no_memory_for_past_requests() {
    use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
    use tonic_reflection::pb::v1::{self as reflection, server_reflection_request::MessageRequest};
    let server = measured(&[]);
    let (mut health, mut watches) = (HealthClient::new(server.channel()), Vec::new());
    for _ in 0..100 {
        watches.push(health.watch(HealthCheckRequest::default()).await.unwrap());
    }
    assert!(gauge(&server.metrics(), "data_bytes") > 100 * (16 << 10));

    let message_request = Some(MessageRequest::ListServices("x".repeat(1_000)));
    let request = reflection::ServerReflectionRequest { host: String::new(), message_request };
    let requests = tokio_stream::StreamExt::chain(
        tokio_stream::iter(vec![request; 500]),
        tokio_stream::pending(),
    );
    let mut client =
        reflection::server_reflection_client::ServerReflectionClient::new(server.channel());
    let mut responses = client.server_reflection_info(requests).await.unwrap().into_inner();
    for _ in 0..500 {
        responses.message().await.unwrap();
    }
    assert!(transient_bytes(&server) < 1 << 20);
}
