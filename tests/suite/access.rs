//! TLS, tokens, health, reflection and metrics.

use std::fs;

use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::{
    calls::*,
    harness::{Ran, Server, exceed, readings_of, refusal, run, text, wait_for},
};

const TOKENS: &str = "# token, right, series
secret-of-sensor-7  write  field/7/*
secret-of-an-analyst read  field/*
secret-of-a-steward admin  field/8/*
secret-of-the-admin admin  *
";

#[test]
fn each_token_has_only_its_rights_over_tls_and_none_reaches_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &str| {
        fs::write(folder.path().join(name), content).unwrap();
        text(&folder.path().join(name)).to_owned()
    };
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (cert, key) =
        (file("cert", &identity.cert.pem()), file("key", &identity.signing_key.serialize_pem()));
    let tokens = file("tokens", TOKENS);
    let server = Server::start(&[
        "--in-memory",
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tokens",
        &tokens,
        "--log-level",
        "trace",
    ]);
    let url = server.url.replace("http", "https");
    let by = |who: &str, args: &[&str], input: &str| {
        let mut command = exceed(args);
        command
            .env("EXCEED_SERVER", &url)
            .env("EXCEED_TLS_CA", &cert)
            .env("EXCEED_TOKEN", format!("secret-of-{who}"));
        Ran::of(command.stdin(fs::File::open(file("input", input)).unwrap()).spawn().unwrap())
    };
    let stream = |who, series, input| by(who, &["stream", "--series", series], input);
    let copy = text(&folder.path().join("copy")).to_owned();

    stream("sensor-7", "field/7/pm10", "1.0\n").ok();
    stream("the-admin", "field/8/pm10", "1.0\n2.0\n").ok();
    stream("sensor-7", "field/8/pm10", "1.0\n").fails(1, "no read right");
    stream("an-analyst", "field/8/pm10", "1.0\n").fails(1, "no append right");
    assert_eq!(stream("an-analyst", "field/8/pm10", "2\n").ok(), "1\n");
    assert_eq!(
        readings_of(&by("sensor-7", &["export", "*"], "").ok()),
        "series,position,time,value\nfield/7/pm10,1,,1\n"
    );
    for unseen in ["field/8/pm10", "field/8/absent"] {
        by("sensor-7", &["series", "show", unseen], "").fails(1, "no read right");
    }
    by("sensor-7", &["series", "delete", "field/7/pm10"], "").fails(1, "no admin right");
    by("a-steward", &["backup", &copy], "").fails(1, "no admin right over every series");
    by("the-admin", &["backup", &copy], "").ok();
    by("a-steward", &["series", "delete", "field/8/pm10"], "").ok();
    by("a-stranger", &["solve"], "1.0\n1\n-1\n").fails(2, "does not know this token");
    let from_file = ["solve", "--token-file", &file("token", "secret-of-sensor-7\r\n")];
    assert_eq!(by("a-stranger", &from_file, "1.0\n1\n-1\n").ok(), "0\n");

    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert.pem();
    by("the-admin", &["series", "list", "--tls-ca", &file("other", &stranger)], "")
        .fails(2, "certificate");
    server.run(&["series", "list"]).fails(2, "no connection");
    let (_, log) = server.terminate();
    assert!(log.contains("deleted") && !log.contains("secret-of"), "{log}");
}

#[tokio::test]
async fn without_a_token_only_health_and_reflection_answer() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, TOKENS).unwrap();
    let server = Server::start(&["--in-memory", "--tokens", text(tokens.path())]);
    let status = server.stub().count_above(on_values(texts(&["1"]), vec![])).await.unwrap_err();
    assert_eq!(refusal(&status), (Code::Unauthenticated, "UNAUTHENTICATED".into()));

    let mut appender = tonic::Request::new(append("field/7/a", 0, texts(&["1"])));
    appender.metadata_mut().insert("authorization", "bearer secret-of-an-analyst".parse().unwrap());
    assert_eq!(server.stub().append(appender).await.unwrap_err().code(), Code::PermissionDenied);
    let counter = with_token("secret-of-sensor-7", on_series("field/8/a", vec![]));
    assert_eq!(
        server.stub().count_above(counter).await.unwrap_err().code(),
        Code::PermissionDenied
    );

    let request = HealthCheckRequest { service: "exceed.v1.ExceedanceService".into() };
    let health = HealthClient::new(server.channel()).check(request).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::Serving);
    let list = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let listed = ServerReflectionClient::new(server.channel())
        .server_reflection_info(tokio_stream::once(list))
        .await;
    assert!(
        format!("{:?}", listed.unwrap().into_inner().message().await)
            .contains("exceed.v1.ExceedanceService")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sighup_reloads_the_tokens_and_ends_the_streams_of_those_that_lost_rights() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, TOKENS).unwrap();
    let server = Server::start(&["--in-memory", "--tokens", text(tokens.path())]);
    let idle = async |who: &str| {
        let call = with_token(&format!("secret-of-{who}"), tokio_stream::pending());
        server.stub().observe(call).await.map(tonic::Response::into_inner)
    };
    let (mut revoked, mut narrowed) =
        (idle("sensor-7").await.unwrap(), idle("the-admin").await.unwrap());
    let mut widened = idle("an-analyst").await.unwrap();

    fs::write(&tokens, "secret-of-sensor-7 writ *\n").unwrap();
    let log = server.reload();
    assert!(log.contains("kept the old tokens") && log.contains("line 1"), "{log}");
    idle("sensor-7").await.unwrap();

    let lines = "secret-of-the-admin read *\nsecret-of-an-analyst read field/*\n\
                 secret-of-an-analyst read lab/*\nsecret-of-a-newcomer read * # since May\n";
    fs::write(&tokens, lines).unwrap();
    let log = server.reload();
    assert!(log.contains("line 4 of the token file") && !log.contains("secret-of"), "{log}");
    assert_eq!(revoked.message().await.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(narrowed.message().await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(idle("sensor-7").await.unwrap_err().code(), Code::Unauthenticated);
    idle("a-newcomer").await.unwrap();

    // The stream that outlived one reload still ends when its token goes.
    fs::write(&tokens, "secret-of-the-admin read *\n").unwrap();
    server.reload();
    assert_eq!(widened.message().await.unwrap_err().code(), Code::Unauthenticated);
}

#[test]
fn sighup_reloads_the_certificate_and_keeps_it_if_the_new_one_is_bad() {
    let folder = tempfile::tempdir().unwrap();
    let [cert, key, old, new] = ["cert", "key", "old", "new"].map(|name| folder.path().join(name));
    let renew = |copy| {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        [&cert, copy].iter().for_each(|path| fs::write(path, identity.cert.pem()).unwrap());
        fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    };
    renew(&old);
    let mut server =
        Server::start(&["--in-memory", "--tls-cert", text(&cert), "--tls-key", text(&key)]);
    server.url = server.url.replace("http", "https");
    let trusting = |ca| server.run(&["series", "list", "--tls-ca", text(ca)]);
    renew(&new);
    trusting(&old).ok();
    server.reload();
    trusting(&old).fails(2, "certificate");
    // The old certificate does not go with the new key.
    fs::copy(&old, &cert).unwrap();
    assert!(server.reload().contains("kept the old certificate"));
    trusting(&new).ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn health_turns_to_not_serving_at_shutdown() {
    let server = Server::in_memory();
    let watch = HealthClient::new(server.channel()).watch(HealthCheckRequest::default()).await;
    let mut watch = watch.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    assert!(server.terminate().0.success());
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
}

#[test]
fn listening_beyond_loopback_needs_protection_or_consent() {
    let open = ["serve", "--in-memory", "--listen", "0.0.0.0:0"];
    run(&open).fails(2, "--insecure");
    run(&[&open[..], &["--tokens", "absent"]].concat()).fails(2, "--insecure");
    run(&["serve", "--in-memory", "--http-listen", "0.0.0.0:0"]).fails(2, "--insecure");
    // With consent it gets as far as the next fault, and still never listens.
    run(&[&open[..], &["--tokens", "absent", "--insecure"]].concat())
        .fails(2, "absent: No such file");
}

#[tokio::test]
async fn metrics_count_readings_streams_and_refusals() {
    let server = Server::start(&["--in-memory", "--metrics-listen", "127.0.0.1:0"]);
    let mut stub = server.stub();
    stub.append(append("s", 1, texts(&["1", "2", "3"]))).await.unwrap();
    stub.append(append("s", 9, texts(&["1"]))).await.unwrap_err();
    stub.count_above(on_series("s", vec![])).await.unwrap();
    observe(&stub, [measure("x")]).await.1.unwrap();
    let mut open_stream = Call::start(&stub, [query(0)]).await.unwrap();
    open_stream.next().await.unwrap();

    // These two fall a moment after a reply is sent.
    let settled =
        |page: &String| page.contains("open_streams 1\n") && page.contains("queue_bytes 0\n");
    let page = wait_for(|| Some(server.metrics()).filter(settled));
    for line in [
        "exceed_readings_total 3",
        "exceed_series 1",
        "exceed_commit_seconds_count 1",
        "exceed_query_seconds_count 1",
        r#"exceed_refusals_total{reason="POSITION_GAP"} 1"#,
        r#"exceed_refusals_total{reason="INVALID_DECIMAL"} 1"#,
    ] {
        assert!(page.lines().any(|found| found == line), "no {line} in {page}");
    }
}
