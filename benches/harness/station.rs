//! A connection with several `Observe` streams, spoken in plain HTTP/2.
//!
//! tonic's client takes as much time for a reading as the server does, and the two share the machine.

use bytes::{BufMut, Bytes};
use h2::{RecvStream, SendStream};
use prost::Message;

use super::{Server, measurement, observe_response::Kind, open, proto};

pub struct Stream {
    requests: SendStream<Bytes>,
    responses: RecvStream,
    sent: i64,
}

fn framed(request: &proto::ObserveRequest) -> Bytes {
    let mut frame = vec![0];
    frame.put_u32(request.encoded_len() as u32);
    request.encode(&mut frame).expect("a vector grows");
    frame.into()
}

/// A new connection, with an open stream for each of `series`.
pub async fn connect(server: &Server, series: impl Iterator<Item = String>) -> Vec<Stream> {
    super::allow_many_sockets();
    let socket = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await;
    let socket =
        socket.and_then(|it| it.set_nodelay(true).map(|()| it)).expect("the server accepts");
    let (mut client, connection) = h2::client::handshake(socket).await.expect("it speaks HTTP/2");
    tokio::spawn(connection);
    let mut streams = Vec::new();
    for name in series {
        let call =
            http::Request::post(format!("{}/exceed.v1.ExceedanceService/Observe", server.url));
        let call =
            call.header("content-type", "application/grpc").header("te", "trailers").body(());
        client = client.ready().await.expect("the connection holds");
        let (response, mut requests) =
            client.send_request(call.expect("a request"), false).expect("a stream");
        requests.send_data(framed(&open(&name)), false).expect("the stream is open");
        let responses = response.await.expect("the stream starts").into_body();
        let mut stream = Stream { requests, responses, sent: 0 };
        assert!(matches!(stream.next().await, Kind::Opened(_)));
        streams.push(stream);
    }
    streams
}

impl Stream {
    pub fn measure(&mut self, rng: &mut fastrand::Rng) {
        self.requests.send_data(framed(&measurement(rng)), false).expect("the stream is open");
        self.sent += 1;
    }

    /// Waits for the ack of the one reading that has none.
    pub async fn ack(&mut self) {
        assert!(matches!(self.next().await, Kind::Ack(ack) if ack.reading_count == self.sent));
    }

    /// With one response due at a time, each has a frame of its own.
    async fn next(&mut self) -> Kind {
        let frame = self.responses.data().await.expect("a response").expect("the stream holds");
        self.responses.flow_control().release_capacity(frame.len()).expect("it was received");
        proto::ObserveResponse::decode(&frame[5..])
            .ok()
            .and_then(|it| it.kind)
            .expect("a whole response")
    }
}
