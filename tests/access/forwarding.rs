//! A front door is a client of the regions that it forwards to.

use rig::{
    Calls, Code, Fault, HttpProxy, Namespace, Pki, Protocol, Reply, Request, Result, Usher, Value, fixtures,
    fixtures::merged, json,
};

use crate::world::{Guarded, entry};

rig::on_real!(
    a_regions_refusal_is_neither_a_fault_nor_a_full_cluster,
    a_region_takes_back_what_a_removed_gateway_can_no_longer_revoke,
    each_matchmaking_call_needs_its_operation_and_a_release_is_audited,
);

/// The name in the certificate that the rig's policies forward with.
const DOOR: &str = "matchmaker";
const FORWARDING: &[&str] = &["allocate", "receipts"];

async fn front_door(home: &Namespace, eu: &Namespace, region: &Guarded) -> Result<Guarded> {
    home.create(&fixtures::client_secret(Pki::shared())).await?;
    home.create(&fixtures::remote_policy("eu", 1, 100, eu.name(), &[region.usher.address()])).await?;
    Guarded::start(home, 0, &json!({"clients": [entry("party", home, &["allocate"])]})).await
}

async fn a_regions_refusal_is_neither_a_fault_nor_a_full_cluster(home: Namespace) -> Result {
    let eu = home.elsewhere().await?;
    let allowing = |entry| json!({"protectedLabels": ["usher.dev/*"], "clients": [entry]});
    let region = Guarded::start(&eu, 5, &json!({"clients": []})).await?;
    let door = front_door(&home, &eu, &region).await?;
    let (party, request) = (door.client(Protocol::Grpc, "party")?, Request::routed(home.name(), "arena"));
    let refused_for = async |cause: &str| {
        let refusal = party.allocate(&request).await.unwrap_err();
        assert!(refusal.code == Code::Unavailable && refusal.message.contains(cause), "{refusal}");
    };

    refused_for("eu: client \"matchmaker\" is in no access rule").await;
    region.change(&allowing(entry(DOOR, &eu, &["allocate"]))).await?;
    refused_for("needs the operation receipts").await;
    let limited = json!({"rateLimit": {"perSecond": 0.001, "burst": 1}});
    region.change(&allowing(merged(entry(DOOR, &eu, FORWARDING), &limited))).await?;
    let server = party.allocate(&request).await?;
    refused_for("is over its rate limit").await;

    for (gateway, client, cluster, forwarded) in
        [(&door, "party", "eu", false), (&region, DOOR, "local", true)]
    {
        let [line] = &gateway.audit()[..] else { panic!("{:?}", gateway.audit()) };
        let said = ["client", "cluster", "namespace", "game_server"].map(|field| &line[field]);
        assert_eq!(
            (said, &line["forwarded"]),
            (
                [client, cluster, eu.name(), &server.name].map(|text| json!(text)).each_ref(),
                &json!(forwarded)
            )
        );
    }

    home.create_all(fixtures::fleet_servers("arena", 1)).await?;
    home.create(&fixtures::local_policy("home", 2, 100, home.name())).await?;
    let fallback =
        rig::eventually("the next cluster serves", || async { Ok(party.allocate(&request).await?) });
    assert_eq!(fallback.await?.cluster(), Some("home"));
    let log = door.usher.log();
    assert!(!log.lines().any(|line| line.contains("is failing") && line.contains(DOOR)), "{log}");
    assert_eq!(eu.servers_in("Allocated").await?, [server.name]);
    Ok(())
}

async fn a_region_takes_back_what_a_removed_gateway_can_no_longer_revoke(home: Namespace) -> Result {
    let eu = home.elsewhere().await?;
    let api = HttpProxy::api_server(eu.plane(), "gateway").await?;
    let launch = Usher::gateway(eu.plane()).flag("--kubeconfig", api.kubeconfig());
    let region = Guarded::launch(launch, &eu, 1, &json!({"clients": [entry(DOOR, &eu, FORWARDING)]})).await?;
    // A keyed allocation is not answered until the watch has shown it.
    api.inject(Calls::Watches, Fault::Hang);
    let forward = Request::fleet(eu.name(), "arena").key("k").header("usher-attempt", &"a".repeat(32));
    let client = region.usher.grpc();
    let call = tokio::spawn(async move { client.allocate(&forward).await });
    eu.await_servers("Allocated", 1).await?;

    region.change(&json!({"clients": []})).await?;
    call.await?.unwrap_err();
    api.heal();
    eu.await_servers("Shutdown", 1).await.map(drop)
}

async fn each_matchmaking_call_needs_its_operation_and_a_release_is_audited(home: Namespace) -> Result {
    let eu = home.elsewhere().await?;
    let signal = json!({"usher.dev/claim-window": "1h", "usher.dev/claim-signal": "label:joined"});
    eu.create(&merged(fixtures::fleet_server("arena", 0), &json!({"metadata": {"annotations": signal}})))
        .await?;
    let region = Guarded::start(&eu, 0, &json!({"clients": [entry(DOOR, &eu, &["*"])]})).await?;
    let door = front_door(&home, &eu, &region).await?;
    let clients =
        ["allocate", "release", "explain", "regions"].map(|operation| entry(operation, &home, &[operation]));
    door.change(&json!({"clients": clients})).await?;
    // Each client is named for the one operation that it has.
    let call = async |operation: &str, body: Value| {
        let mut replies = Vec::new();
        for name in [if operation == "explain" { "regions" } else { "explain" }, operation] {
            let (http, origin) = door.client(Protocol::Rest, name)?.transport();
            let request = match operation {
                "regions" => http::Request::get(format!("{origin}v1/regions?namespace={}", home.name())),
                _ => http::Request::post(format!("{origin}v1/{operation}")),
            };
            replies.push(Reply::to(&http, request.body(body.to_string())?).await?);
        }
        assert_eq!([replies[0].status, replies[1].status], [403, 200], "{replies:?}");
        replies[1].json()
    };
    let request = json!({"request": {"namespace": home.name(), "multiClusterSetting": {"enabled": true}}});

    call("regions", json!({})).await?;
    call("explain", request.clone()).await?;
    let token = call("allocate", request).await?["releaseToken"].take();
    call("release", json!({"releaseToken": token})).await?;

    let secret = token.as_str().and_then(|token| token.rsplit('.').next()).unwrap_or_default();
    for gateway in [door, region] {
        let lines: Vec<_> =
            gateway.audit().iter().map(|line| json!([line["operation"], line["game_server"]])).collect();
        assert_eq!(lines, [json!(["allocate", "arena-00000"]), json!(["release", "arena-00000"])]);
        assert!(!gateway.usher.log().contains(secret));
    }
    Ok(())
}
