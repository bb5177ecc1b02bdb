//! Plain HTTP, in the forms that the Unity and Unreal plug-ins use.

use futures::{SinkExt, StreamExt};
use rig::{
    Context, PATIENCE, Result, Value, json,
    pb::agones::dev::sdk::beta::{Counter, GetCounterRequest},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};
use tokio_tungstenite::{client_async, tungstenite::Message};

use crate::sidecar::{Sidecar, conformance, local};

#[tokio::test]
async fn unity_finds_every_field_with_the_type_that_it_casts_to() -> Result {
    let sidecar = Sidecar::start(&local().env("FEATURE_GATES", "")).await?;
    let mut server = sidecar.call("GET /gameserver", "{}").await?;

    let created = server["object_meta"]["creation_timestamp"].take();
    assert!(created.as_str().context("a string")?.parse::<i64>()? > 1_700_000_000);
    let expected = json!({
        "object_meta": {
            "name": "local", "namespace": "default", "uid": "1234", "resource_version": "v1", "generation": "1",
            "creation_timestamp": null, "deletion_timestamp": "0",
            "annotations": {"annotation": "true"}, "labels": {"islocal": "true"},
        },
        "spec": {"health": {"disabled": false, "period_seconds": 3, "failure_threshold": 5, "initial_delay_seconds": 10}},
        "status": {
            "state": "Ready", "address": "127.0.0.1", "addresses": [], "ports": [{"name": "default", "port": 7777}],
            "players": null,
            "counters": {"rooms": {"count": "1", "capacity": "10"}},
            "lists": {"players": {"capacity": "100", "values": ["test0", "test1", "test2"]}},
        },
    });
    assert_eq!(server, expected);
    Ok(())
}

#[tokio::test]
async fn every_route_answers_in_the_gateway_s_json() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let rooms = |count: &str, capacity: &str| json!({"name": "rooms", "count": count, "capacity": capacity});
    let players =
        |capacity: &str, values: &[&str]| json!({"name": "players", "capacity": capacity, "values": values});
    for (call, body, expected) in [
        ("POST /ready", "", json!({})),
        ("POST /health", "{}", json!({})),
        ("POST /reserve", r#"{"seconds": 600}"#, json!({})),
        ("POST /allocate", "{}", json!({})),
        ("PUT /metadata/label", "\u{feff}{\"Key\":\"map\",\r\n\"value\":\"dust\"}", json!({})),
        ("PUT /metadata/annotation", r#"{"key":"Note","value":"é \"<b>\n"}"#, json!({})),
        ("PUT /alpha/player/capacity", r#"{"count":"2"}"#, json!({})),
        ("GET /alpha/player/capacity", "{}", json!({"count": "2"})),
        ("POST /alpha/player/connect", r#"{"playerID":"a/b c"}"#, json!({"bool": true})),
        ("POST /alpha/player/connect", r#"{"playerId":"a/b c"}"#, json!({"bool": false})),
        ("GET /alpha/player/connected/a%2Fb%20c", "", json!({"bool": true})),
        ("GET /alpha/player/connected", "", json!({"list": ["a/b c"]})),
        ("GET /alpha/player/count", "", json!({"count": "1"})),
        ("POST /alpha/player/disconnect", r#"{"playerID":"a/b c"}"#, json!({"bool": true})),
        ("GET /v1beta1/counters/rooms", "{}", rooms("1", "10")),
        ("PATCH /v1beta1/counters/rooms", r#"{"name":"other","countDiff":2,"count":null}"#, rooms("3", "10")),
        ("PATCH /v1beta1/counters/rooms", r#"{"capacity":"2"}"#, rooms("2", "2")),
        ("PATCH /v1alpha1/counters/rooms", r#"{"count":0}"#, rooms("0", "2")),
        (
            "PATCH /v1beta1/lists/players",
            r#"{"name":"x","capacity":3,"values":["b","test2"]}"#,
            players("3", &["test2", "b"]),
        ),
        (
            "PATCH /v1beta1/lists/players?update_mask=capacity",
            r#"{"capacity":4,"values":[]}"#,
            players("4", &["test2", "b"]),
        ),
        ("POST /v1beta1/lists/players:addValue", r#"{"value":"c"}"#, players("4", &["test2", "b", "c"])),
        ("POST /v1beta1/lists/players%3AremoveValue", r#"{"value":"b"}"#, players("4", &["test2", "c"])),
        ("PATCH /v1beta1/lists/players", r#"{"values":[]}"#, players("4", &[])),
        ("GET /v1beta1/lists/players", "", players("4", &[])),
        ("POST /shutdown", "{}", json!({})),
    ] {
        assert_eq!(sidecar.call(call, body).await?, expected, "{call} {body}");
    }
    let server = sidecar.call("GET /gameserver", "").await?;
    assert_eq!(server["status"]["state"], "Shutdown");
    assert_eq!(server["object_meta"]["labels"]["agones.dev/sdk-map"], "dust");
    assert_eq!(server["object_meta"]["annotations"]["agones.dev/sdk-Note"], "é \"<b>\n");
    Ok(())
}

#[tokio::test]
async fn unity_s_watch_is_one_flushed_line_for_each_version() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let mut connection = TcpStream::connect(sidecar.http).await?;
    connection
        .write_all(b"GET /watch/gameserver HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}")
        .await?;
    let mut lines = BufReader::new(connection).lines();
    let mut next = async |start: &str| loop {
        let line = timeout(PATIENCE, lines.next_line()).await??.context("the watch has ended")?;
        if line.starts_with(start) {
            break Result::<_>::Ok(line);
        }
    };

    assert_eq!(next("transfer-encoding").await?, "transfer-encoding: chunked");
    for (state, then) in
        [("Ready", "POST /allocate"), ("Allocated", "POST /shutdown"), ("Shutdown", "POST /ready")]
    {
        assert_eq!(serde_json::from_str::<Value>(&next("{").await?)?["result"]["status"]["state"], state);
        sidecar.call(then, "{}").await?;
    }
    Ok(())
}

#[tokio::test]
async fn unreal_s_websocket_carries_a_large_object_and_ignores_what_the_client_says() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let url = format!("ws://{}/watch/gameserver", sidecar.http);
    let (mut socket, _) = client_async(url, TcpStream::connect(sidecar.http).await?).await?;
    socket.send(Message::text("hello")).await?;
    let large = "x".repeat(100_000);
    sidecar.call("PUT /metadata/annotation", &json!({"key": "large", "value": large}).to_string()).await?;

    for expected in [Value::Null, json!(large)] {
        let Message::Text(text) = timeout(PATIENCE, socket.next()).await?.context("closed")?? else {
            panic!("not a text message");
        };
        assert!(!text.ends_with('\n'));
        let annotations = &serde_json::from_str::<Value>(&text)?["result"]["object_meta"]["annotations"];
        assert_eq!(annotations["agones.dev/sdk-large"], expected);
    }
    socket.send(Message::Ping("alive?".into())).await?;
    assert_eq!(timeout(PATIENCE, socket.next()).await?.context("closed")??, Message::Pong("alive?".into()));
    Ok(())
}

#[tokio::test]
async fn a_ping_counts_before_its_request_has_ended() -> Result {
    let sidecar = Sidecar::start(&conformance("health").env("LOG_LEVEL", "Debug")).await?;
    let mut connection = TcpStream::connect(sidecar.http).await?;
    let head = "POST /health HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n";
    connection.write_all(format!("{head}1\r\n{{\r\n2\r\n}}\n\r\n").as_bytes()).await?;

    sidecar.logged(r#""call":"health""#).await?;
    assert!(sidecar.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_game_built_when_counters_were_alpha_still_reaches_them() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let mut grpc = tonic::client::Grpc::new(sidecar.channel().await?);
    grpc.ready().await?;
    let request = tonic::Request::new(GetCounterRequest { name: "rooms".into() });
    let path = "/agones.dev.sdk.alpha.SDK/GetCounter".parse()?;
    let counter: Counter = grpc.unary(request, path, tonic_prost::ProstCodec::default()).await?.into_inner();
    assert_eq!((counter.count, counter.capacity), (1, 10));
    Ok(())
}
