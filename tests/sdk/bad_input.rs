//! Calls that are refused, watchers that do not read, and settings that cannot work.

use rig::{
    Code, Namespace, Result, json,
    pb::agones::dev::sdk::{
        KeyValue,
        beta::{self, List, UpdateCounterRequest, UpdateListRequest},
        sdk_client::SdkClient,
    },
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::sidecar::{Sidecar, await_stored, conformance, in_cluster, is_in, local, stored};

async fn a_refused_call_gets_its_code_and_changes_nothing(ns: Namespace) -> Result {
    let full = json!({"lists": {"full": {"capacity": 1, "values": ["a"]}}});
    let sidecar = Sidecar::beside(&ns, &json!({"spec": full, "status": full})).await?;
    let before = stored(&ns).await?;
    let long_key = json!({"key": "k".repeat(60)}).to_string();
    let huge = json!({"key": "k", "value": "v".repeat(300_000)}).to_string();

    for (call, body, status, code, text) in [
        ("PUT /metadata/label", r#"{"key":"a b","value":"c"}"#, 400, Code::InvalidArgument, "a b"),
        ("PUT /metadata/label", r#"{"key":"a/b","value":"c"}"#, 400, Code::InvalidArgument, "a/b"),
        ("PUT /metadata/label", &long_key, 400, Code::InvalidArgument, "63 characters"),
        (
            "PUT /metadata/label",
            r#"{"key":"a","value":"no spaces"}"#,
            400,
            Code::InvalidArgument,
            "no spaces",
        ),
        ("PUT /metadata/label", r#"{"key":1}"#, 400, Code::InvalidArgument, "key: "),
        ("PUT /metadata/annotation", &huge, 400, Code::InvalidArgument, "at most"),
        ("POST /reserve", r#"{"seconds":"soon"}"#, 400, Code::InvalidArgument, "seconds: "),
        ("POST /shutdown", "{", 400, Code::InvalidArgument, "EOF"),
        ("POST /reserve", "", 400, Code::InvalidArgument, "it is empty"),
        ("POST /alpha/player/connect", " \r\n", 400, Code::InvalidArgument, "it is empty"),
        ("PUT /alpha/player/capacity", "", 400, Code::InvalidArgument, "it is empty"),
        ("POST /v1beta1/lists/players:addValue", "", 400, Code::InvalidArgument, "it is empty"),
        ("PATCH /v1beta1/lists/players?update_mask=values", "", 400, Code::InvalidArgument, "it is empty"),
        ("POST /health", "", 400, Code::InvalidArgument, "empty"),
        ("POST /health", "[]", 400, Code::InvalidArgument, "JSON object"),
        ("POST /alpha/player/connect", r#"{"playerID":"a"}"#, 500, Code::Unknown, "already at capacity"),
        ("PUT /alpha/player/capacity", r#"{"count":-1}"#, 400, Code::OutOfRange, "out of range."),
        ("GET /v1beta1/counters/nope", "", 404, Code::NotFound, "counter not found: nope"),
        (
            "PATCH /v1beta1/counters/nope",
            r#"{"countDiff":1}"#,
            404,
            Code::NotFound,
            "counter not found: nope",
        ),
        ("PATCH /v1beta1/counters/rooms", "{}", 400, Code::InvalidArgument, "invalid argument."),
        ("PATCH /v1beta1/counters/rooms", r#"{"countDiff":-2}"#, 400, Code::OutOfRange, "out of range."),
        (
            "PATCH /v1beta1/counters/rooms",
            r#"{"capacity":5,"count":6}"#,
            400,
            Code::OutOfRange,
            "out of range.",
        ),
        ("PATCH /v1beta1/counters/rooms", r#"{"capacity":-1}"#, 400, Code::OutOfRange, "out of range."),
        ("PATCH /v1beta1/lists/nope", r#"{"capacity":1}"#, 404, Code::NotFound, "not found. nope List"),
        ("GET /v1beta1/lists/nope", "", 404, Code::NotFound, "list not found: nope"),
        ("PATCH /v1beta1/lists/full", r#"{"capacity":1001}"#, 400, Code::OutOfRange, "out of range."),
        ("PATCH /v1beta1/lists/full", r#"{"capacity":0,"size":1}"#, 400, Code::InvalidArgument, "size"),
        ("POST /v1beta1/lists/full:addValue", r#"{"value":"a"}"#, 400, Code::OutOfRange, "out of range."),
        (
            "POST /v1beta1/lists/players:addValue",
            r#"{"value":"test0"}"#,
            409,
            Code::AlreadyExists,
            "already exists.",
        ),
        ("POST /v1beta1/lists/full:removeValue", r#"{"value":"b"}"#, 404, Code::NotFound, "not found"),
        ("GET /shutdown", "", 501, Code::Unimplemented, "Method Not Allowed"),
        ("POST /shutdown/", "", 404, Code::NotFound, "Not Found"),
    ] {
        let (got, reply) = sidecar.send(call, body).await?;
        assert_eq!(
            (got, &reply["code"], &reply["details"]),
            (status, &json!(code as i32), &json!([])),
            "{call} {reply}"
        );
        assert!(reply["message"].as_str().is_some_and(|message| message.contains(text)), "{call} {reply}");
    }

    // Whatever was pending would be stored together with this.
    sidecar.set_label("last", "1").await?;
    let mut after = await_stored(&ns, "/metadata/labels/agones.dev~1sdk-last", "1").await?;
    assert_eq!(after["status"], before["status"]);
    for (map, ours) in [("labels", "agones.dev/sdk-last"), ("annotations", "usher.dev/sdk-write")] {
        after["metadata"][map].as_object_mut().map(|entries| entries.remove(ours));
        assert_eq!(after["metadata"][map], before["metadata"][map]);
    }
    Ok(())
}

#[tokio::test]
async fn grpc_gets_the_same_codes() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let mut sdk = SdkClient::new(sidecar.channel().await?);
    let mut beta = beta::sdk_client::SdkClient::new(sidecar.channel().await?);
    let list = Some(List { name: "players".into(), ..List::default() });
    let codes = [
        sdk.set_label(KeyValue { key: "k".into(), value: "é".repeat(500_000) }).await.err(),
        beta.update_counter(UpdateCounterRequest::default()).await.err(),
        beta.update_list(UpdateListRequest { list, update_mask: None }).await.err(),
        beta.get_list(beta::GetListRequest { name: "n".repeat(500_000) }).await.err(),
    ]
    .map(|status| status.map(|status| status.code()));
    assert_eq!(
        codes,
        [Code::InvalidArgument, Code::InvalidArgument, Code::InvalidArgument, Code::NotFound].map(Some)
    );
    Ok(())
}

#[tokio::test]
async fn a_feature_whose_gate_is_off_says_so() -> Result {
    let sidecar =
        Sidecar::start(&local().env("FEATURE_GATES", "CountsAndLists=false&FromTheFuture=true")).await?;
    for (call, gate) in
        [("GET /alpha/player/count", "PlayerTracking"), ("GET /v1beta1/lists/players", "CountsAndLists")]
    {
        let refusal = json!({"code": 2, "message": format!("{gate} not enabled"), "details": []});
        assert_eq!(sidecar.send(call, "").await?, (500, refusal));
    }
    Ok(())
}

#[tokio::test]
async fn slow_and_dead_watchers_hold_up_no_one_and_a_slow_one_catches_up() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let mut deaf = TcpStream::connect(sidecar.http).await?;
    deaf.write_all(b"GET /watch/gameserver HTTP/1.1\r\nHost: localhost\r\n\r\n").await?;
    drop(sidecar.watch().await?);
    let (mut slow, mut prompt) = (sidecar.watch().await?, sidecar.watch().await?);
    prompt.next().await?;

    // 20 MB for each watcher, which is more than sockets and flow control will buffer.
    sidecar
        .call("PUT /metadata/annotation", &json!({"key": "bulk", "value": "x".repeat(200_000)}).to_string())
        .await?;
    prompt.next().await?;
    for round in (0..100).map(|round| round.to_string()) {
        sidecar.set_label("round", &round).await?;
        assert_eq!(prompt.next().await?.object_meta.unwrap().labels["agones.dev/sdk-round"], round);
    }
    sidecar.call("POST /allocate", "").await?;
    prompt.until(is_in("Allocated")).await?;
    slow.until(is_in("Allocated")).await?;
    Ok(())
}

async fn a_setting_that_cannot_work_is_refused_by_name(ns: Namespace) -> Result {
    let taken = Sidecar::start(&local()).await?;
    let launch = || in_cluster(&ns, ns.plane().kubeconfig());
    for (launch, cause) in [
        (launch().env("ADDRESS", "192.0.2.1"), "not loopback"),
        (launch().env("POD_NAMESPACE", ""), "--pod-namespace"),
        (launch().env("REQUESTS_RATE_LIMIT", "500"), "not a duration"),
        (launch().flag("--kubeconfig", "no-such-kubeconfig"), "no-such-kubeconfig"),
        (local().flag("--http-port", taken.http.port().to_string()), &taken.http.to_string()),
    ] {
        let process = launch.spawn()?;
        assert!(!process.exited().await?.success());
        assert!(process.log().contains(cause), "{}", process.log());
    }
    assert!(taken.grpc.ip().is_loopback() && taken.http.ip().is_loopback());
    Ok(())
}

async fn a_flag_of_another_mode_is_refused_by_name(ns: Namespace) -> Result {
    let launch = || in_cluster(&ns, ns.plane().kubeconfig());
    // With a time limit, so that a sidecar which starts after all also ends.
    let (local, conformance) = (|| local().env("TIMEOUT", "1"), || conformance("ready").env("TIMEOUT", "1"));
    for (launch, cause) in [
        (local().flag("--test", "ready"), "--test (TEST) and --local (LOCAL) are different modes"),
        (conformance().env("LOCAL", "true"), "different modes"),
        (local().flag("--kubeconfig", "config"), "--kubeconfig has no effect with --local"),
        (local().flag("--sdk-name", "mine"), "--sdk-name has no effect without --test"),
        (conformance().flag("-f", "server.yaml"), "--file has no effect without --local"),
        (launch().flag("--timeout", "1"), "--timeout has no effect without --local or --test"),
    ] {
        let process = launch.spawn()?;
        assert!(!process.exited().await?.success(), "{cause}");
        assert!(process.log().contains(cause), "{}", process.log());
    }
    let in_a_pod = local().env("GAMESERVER_NAME", "arena").env("POD_NAMESPACE", "games").spawn()?;
    assert!(in_a_pod.exited().await?.success());
    Ok(())
}

rig::on_real!(a_flag_of_another_mode_is_refused_by_name);
rig::on_both!(
    a_refused_call_gets_its_code_and_changes_nothing,
    a_setting_that_cannot_work_is_refused_by_name
);
