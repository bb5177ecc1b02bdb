//! Single inputs that are too large, too deep, or would take far more memory than their size.

use futures::future::try_join_all;
use http::{HeaderMap, Version};
use rig::{
    Code, Namespace, Pki, Reply, Request, Result, Value, client_tls, eventually, fixtures, http_client, json,
    pb::agones::dev::sdk::beta,
};
use tokio::net::TcpStream;
use tokio_tungstenite::client_async;

use crate::world::{MIB, Served, capped, grpc, http2_over_tls};

rig::on_real!(
    the_gateway_refuses_each_by_name,
    the_extensions_refuse_each_by_name,
    the_sidecar_refuses_each_by_name,
);

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

fn map(count: usize, value: &Value) -> Value {
    (0..count).map(|index| (format!("k{index}"), value.clone())).collect()
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    let text = reply.text();
    assert!(reply.status == status && text.contains(cause), "{cause}: {}: {text:.500}", reply.status);
}

async fn the_gateway_refuses_each_by_name(ns: Namespace) -> Result {
    let served = Served::start(&ns, 1024).await?;
    let (client, fit) =
        (served.usher.rest(), HeaderMap::from_iter([("usher-fit".parse()?, "true".parse()?)]));
    let body = |mut fields: Value| {
        fields["namespace"] = ns.name().into();
        fields.to_string()
    };
    let selectors = |count| body(json!({"gameServerSelectors": vec![json!({}); count]}));
    let adding = |values: Value| body(json!({"lists": {"players": {"addValues": values}}}));
    let squared =
        |n| body(json!({"gameServerSelectors": vec![json!({}); n], "counters": map(n, &json!({}))}));
    for (body, cause) in [
        (" ".repeat(5 * MIB), "the limit is 4 MiB"),
        (format!(r#"{{"unknown":{}"#, "[".repeat(MIB)), "recursion limit"),
        (selectors(101), "at most 100 entries"),
        (selectors(200_000), "more than 50000 entries"),
        (squared(20_000), "at most 100 entries"),
        (squared(100), "selectors times actions"),
        (body(json!({"gameServerSelectors": [{"matchLabels": map(1001, &json!("v"))}]})), "at most 1000"),
        (adding(vec!["p"; 1001].into()), "addValues: must have at most 1000"),
        (adding(json!(["p".repeat(MIB)])), "at most 786432 bytes"),
        (body(json!({"metadata": {"annotations": {"a": "x".repeat(MIB)}}})), "at most 262144 bytes"),
    ] {
        assert_refused(&client.post("/gameserverallocation", fit.clone(), body).await?, 400, cause);
    }

    // Two million empty selectors, of two bytes each.
    let message = [0x42, 0].repeat(2 * MIB);
    let mut sender = http2_over_tls(served.usher.address()).await?;
    let (reply, mut stream) = sender.send_request(grpc("/allocation.AllocationService/Allocate")?, false)?;
    stream.send_data(
        [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat().into(),
        true,
    )?;
    assert!(reply.await?.headers()["grpc-message"].to_str()?.contains("50000"));

    let heavy = Request::fleet(ns.name(), "arena").header("padding", &"x".repeat(65 << 10));
    let refusal = served.usher.grpc().allocate(&heavy).await.unwrap_err();
    assert_ne!(refusal.code, Code::ResourceExhausted, "{refusal}");
    served.still_serves().await?;
    assert_eq!(ns.servers_in("Allocated").await?.len(), 1);
    Ok(())
}

async fn the_extensions_refuse_each_by_name(ns: Namespace) -> Result {
    let served = Served::start(&ns, 1024).await?;
    let review = |object: &str| {
        format!(
            r#"{{"request":{{"kind":{{"group":"agones.dev","kind":"Fleet"}},"operation":"CREATE","object":{object}}}}}"#
        )
    };
    for (body, status, cause) in [
        (" ".repeat(8 * MIB), 413, "the limit is 7 MiB"),
        (review(&"[".repeat(1000)), 400, "recursion limit"),
        (review(&list(r#"{"":{"":0}}"#, 500_000)), 413, "more than 100000 values"),
    ] {
        assert_refused(&served.review(body).await?, status, cause);
    }
    let mut fleet = fixtures::fleet("arena", 1);
    fleet["spec"]["template"]["spec"]["ports"] = vec![json!({}); 2000].into();
    let verdict = served.review(review(&fleet.to_string())).await?.json()?;
    assert_eq!(verdict["response"]["status"]["details"]["causes"].as_array().map(Vec::len), Some(100));

    let http =
        http_client(client_tls(&Pki::shared().ca.pem, Some(ns.plane().front_proxy()?))?, Version::HTTP_11);
    let path =
        format!("apis/allocation.agones.dev/v1/namespaces/{}/gameserverallocations?dryRun=All", ns.name());
    let aliased = format!("a: &a {}\nb: {}", "x".repeat(MIB), list("*a", 20_000));
    let long_paths = json!({"spec": {"counters": {"c".repeat(MIB): map(20_000, &json!(0))}}});
    for (media, body, status, cause) in [
        ("json", " ".repeat(4 * MIB), 413, "the limit is 3 MiB"),
        ("json", list("0", MIB), 413, "more than 100000 values"),
        ("json", long_paths.to_string(), 201, "GameServerAllocation"),
        ("yaml", aliased, 400, "cannot read the body"),
        ("yaml", "[".repeat(MIB), 400, "cannot read the body"),
    ] {
        let request = http::Request::post(format!("https://{}/{path}", served.extensions))
            .header("x-remote-user", "player")
            .header("content-type", format!("application/{media}"));
        assert_refused(&Reply::to(&http, request.body(body)?).await?, status, cause);
    }
    served.still_serves().await
}

async fn the_sidecar_refuses_each_by_name(_: Namespace) -> Result {
    let sidecar = capped(1024).args(["sdk-server", "--local", "--grpc-port=0", "--http-port=0"]).spawn()?;
    let (http, address) =
        (http_client(client_tls("", None)?, Version::HTTP_11), sidecar.listener("sdk-http").await?);
    let call = async |method: &str, path: &str, body: String| {
        let request = http::Request::builder().method(method).uri(format!("http://{address}{path}"));
        Reply::to(&http, request.body(body)?).await
    };
    for (body, cause) in [
        (" ".repeat(5 * MIB), "the limit is 4 MiB"),
        (format!(r#"{{"unknown":{}"#, "[".repeat(MIB)), "recursion limit"),
        (format!(r#"{{"values":{}}}"#, list(r#""""#, 100_000)), "more than 50000 entries"),
    ] {
        assert_refused(&call("PATCH", "/v1beta1/lists/players", body).await?, 400, cause);
    }

    let list = Some(beta::List { values: vec![String::new(); MIB], ..beta::List::default() });
    let mut client = beta::sdk_client::SdkClient::connect(format!("http://{address}")).await?;
    let refusal = client.update_list(beta::UpdateListRequest { list, update_mask: None }).await.unwrap_err();
    assert!(refusal.message().contains("more than 50000 entries"), "{refusal}");
    let refusal = client.get_list(beta::GetListRequest { name: "x".repeat(5 * MIB) }).await.unwrap_err();
    assert_eq!(refusal.code(), Code::OutOfRange, "{refusal}");

    let watch = async || {
        let url = format!("ws://{address}/watch/gameserver");
        anyhow::Ok(client_async(url, TcpStream::connect(address).await?).await?)
    };
    let mut open = try_join_all((0..100).map(|_| watch())).await?;
    assert!(watch().await.is_err_and(|refusal| refusal.to_string().contains("503")));
    open.pop();
    eventually("a closed WebSocket's place is free", watch).await?;

    assert_eq!(call("POST", "/ready", "{}".into()).await?.status, 200);
    Ok(())
}
