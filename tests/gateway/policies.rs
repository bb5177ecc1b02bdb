//! Routing by GameServerAllocationPolicy, from a front door on one API server to regions on another.

use std::{collections::BTreeMap, ops::Deref};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt, stream};
use rig::{
    Code, ControlPlane, Kind, Launch, Namespace, Pki, Request, Result, Store, TcpProxy, Usher, Value, ensure,
    eventually,
    fixtures::{self, SECRET, client_secret, local_policy, merged, remote_policy},
    json,
};

use crate::support::*;

rig::on_both!(
    a_front_door_with_no_servers_forwards_the_whole_request,
    a_full_or_failed_cluster_passes_the_request_on,
    weights_split_traffic_and_a_lower_priority_gets_none,
    a_policy_selector_narrows_the_choice,
    a_cluster_is_tried_once_and_weight_zero_never,
    the_verdict_tells_full_from_broken,
    a_cluster_may_have_several_endpoints,
    a_front_door_can_route_every_request_by_policy,
    a_forwarded_request_goes_no_further,
    a_change_of_policy_applies_at_once,
    a_change_of_secret_applies_at_once,
    a_broken_policy_or_secret_is_reported_and_skipped,
    forwards_share_a_connection,
);

/// A gateway, and the policies of its namespace. They are deleted with it, or the gateways of later tests
/// would go on probing their endpoints.
struct FrontDoor {
    gateway: Usher,
    ns: Namespace,
}

impl FrontDoor {
    async fn open(ns: &Namespace, policies: Vec<Value>) -> Result<Self> {
        Self::launch(ns, policies, Usher::gateway(ns.plane())).await
    }

    async fn launch(ns: &Namespace, policies: Vec<Value>, launch: Launch) -> Result<Self> {
        ns.create(&client_secret(Pki::shared())).await?;
        ns.create_all(policies).await?;
        Ok(Self { gateway: launch.start().await?, ns: ns.clone() })
    }

    /// The cluster that serves a routed request.
    async fn served_by(&self) -> Result<String> {
        Ok(self.grpc().allocate(&routed(&self.ns)).await?.cluster().unwrap_or_default().to_owned())
    }

    async fn await_served_by(&self, cluster: &str) -> Result {
        eventually(&format!("{cluster} serves"), || async {
            let found = self.served_by().await?;
            ensure!(found == cluster, "{found} does");
            Ok(())
        })
        .await
    }
}

impl Deref for FrontDoor {
    type Target = Usher;

    fn deref(&self) -> &Usher {
        &self.gateway
    }
}

impl Drop for FrontDoor {
    fn drop(&mut self) {
        let (api, policies) = (self.ns.api().clone(), Kind::POLICY.collection(Some(self.ns.name())));
        tokio::spawn(async move { api.delete(&policies, &Value::Null).await });
    }
}

/// Takes a running server if there is one, so that one server can answer any number of requests.
fn routed(ns: &Namespace) -> Request {
    let selectors = json!([{"gameServerState": "ALLOCATED"}, {}]);
    asking(ns, &json!({"multiClusterSetting": {"enabled": true}, "gameServerSelectors": selectors}))
}

/// A namespace of the other control plane, and a gateway there.
async fn region(ns: &Namespace, stock: Vec<Value>) -> Result<(Namespace, Usher)> {
    let there = ns.elsewhere().await?;
    let gateway = gateway_over(&there, stock).await?;
    Ok((there, gateway))
}

/// A port of the test's own that refuses connections.
async fn dead_endpoint() -> Result<TcpProxy> {
    let proxy = TcpProxy::start(&[])?;
    proxy.refuse().await;
    Ok(proxy)
}

async fn stocked(ns: &Namespace, count: usize) -> Result<Namespace> {
    let home = ns.plane().namespace().await?;
    home.create_all(servers(count)).await?;
    Ok(home)
}

async fn a_front_door_with_no_servers_forwards_the_whole_request(ns: Namespace) -> Result {
    let mut stock = fixtures::shared_servers(FLEET, 3, "rooms", 5);
    stock[1]["metadata"]["labels"]["mode"] = "duel".into();
    let (there, remote) = region(&ns, stock).await?;
    let door =
        FrontDoor::open(&ns, vec![remote_policy("us", 1, 100, there.name(), &[remote.address()])]).await?;
    let duel = |state| json!({"gameServerState": state, "matchExpressions": [{"key": "mode", "operator": "Exists"}]});
    let request = json!({
        "multiClusterSetting": {"enabled": true}, "gameServerSelectors": [duel("ALLOCATED"), duel("READY")],
        "metadata": {"labels": {"map": "docks"}}, "counters": {"rooms": {"action": "Increment", "amount": 2}},
    });

    for (client, count) in both_protocols(&door).iter().zip(["2", "4"]) {
        let server = client.allocate(&asking(&ns, &request)).await?;
        assert_eq!((server.name.as_str(), server.cluster()), ("arena-00001", Some("us")));
        assert_eq!(server.source, remote.address().to_string());
        assert_eq!(server.json()?["counters"]["rooms"]["count"], count);
    }
    assert_eq!(there.get(Kind::GAME_SERVER, "arena-00001").await?["metadata"]["labels"]["map"], "docks");
    assert_refused(door.grpc().allocate(&any(&ns)).await, Code::ResourceExhausted, "");
    Ok(())
}

async fn a_full_or_failed_cluster_passes_the_request_on(ns: Namespace) -> Result {
    let ((there, remote), dead, home) =
        (region(&ns, servers(2)).await?, dead_endpoint().await?, stocked(&ns, 1).await?);
    let policies = vec![
        remote_policy("dead", 1, 100, there.name(), &[dead.address()]),
        remote_policy("us", 2, 100, there.name(), &[remote.address()]),
        local_policy("home", 3, 100, home.name()),
    ];
    let door = FrontDoor::open(&ns, policies).await?;

    let mut sources = Vec::new();
    for _ in 0..3 {
        sources.push(door.grpc().allocate(&Request::routed(ns.name(), FLEET)).await?.source);
    }

    assert_eq!(sources, [&*remote.address().to_string(), &remote.address().to_string(), "local"]);
    Ok(())
}

async fn weights_split_traffic_and_a_lower_priority_gets_none(ns: Namespace) -> Result {
    let (large, small, spare) = (stocked(&ns, 1).await?, stocked(&ns, 1).await?, stocked(&ns, 1).await?);
    let policies = [("large", 1, 80, &large), ("small", 1, 20, &small), ("spare", 2, 1000, &spare)];
    let policies =
        policies.map(|(name, priority, weight, home)| local_policy(name, priority, weight, home.name()));
    let door = FrontDoor::open(&ns, policies.into()).await?;
    // With an action, requests for one server share their writes, which keeps 2,000 of them quick.
    let selectors = json!([{"gameServerState": "ALLOCATED"}, {}]);
    let fields = json!({"multiClusterSetting": {"enabled": true}, "gameServerSelectors": selectors, "counters": {"rooms": {"capacity": 1}}});
    let (client, request) = (door.grpc(), asking(&ns, &fields));

    let mut shares = BTreeMap::<String, u32>::new();
    let answers: Vec<_> =
        stream::iter(0..2000).map(|_| client.allocate(&request)).buffer_unordered(100).try_collect().await?;
    for answer in &answers {
        *shares.entry(answer.cluster().unwrap_or_default().to_owned()).or_default() += 1;
    }

    // Six standard deviations either way: chance fails this twice in a billion runs.
    assert!((1600 - 108..=1600 + 108).contains(&shares["large"]), "{shares:?}");
    assert_eq!(shares["large"] + shares["small"], 2000, "{shares:?}");
    assert_eq!(allocated_count(&spare).await?, 0);
    Ok(())
}

async fn a_policy_selector_narrows_the_choice(ns: Namespace) -> Result {
    let home = stocked(&ns, 2).await?;
    let tiered = |name, priority| {
        merged(
            local_policy(name, priority, 100, home.name()),
            &json!({"metadata": {"labels": {"tier": name}}}),
        )
    };
    let door = FrontDoor::open(&ns, vec![tiered("gold", 1), tiered("silver", 2)]).await?;
    let of_tier = |tier| {
        asking(
            &ns,
            &json!({"multiClusterSetting": {"enabled": true, "policySelector": {"matchLabels": {"tier": tier}}}}),
        )
    };

    assert_eq!(door.grpc().allocate(&of_tier("silver")).await?.cluster(), Some("silver"));
    assert_refused(door.grpc().allocate(&of_tier("bronze")).await, Code::FailedPrecondition, "policy");
    assert_refused(door.grpc().allocate(&routed(&home)).await, Code::FailedPrecondition, "policy");
    Ok(())
}

async fn a_cluster_is_tried_once_and_weight_zero_never(ns: Namespace) -> Result {
    let ((there, remote), home) = (region(&ns, vec![]).await?, stocked(&ns, 1).await?);
    let us = |name: &str, priority| {
        merged(
            remote_policy("us", priority, 100, there.name(), &[remote.address()]),
            &json!({"metadata": {"name": name}}),
        )
    };
    let door = FrontDoor::open(
        &ns,
        vec![us("a", 1), us("b", 1), us("c", 2), local_policy("off", 3, 0, home.name())],
    )
    .await?;

    assert_refused(door.grpc().allocate(&routed(&ns)).await, Code::ResourceExhausted, "");

    assert_eq!(remote.metrics().await?.sum("agones_gameserver_allocations_duration_seconds_count", &[]), 1.0);
    Ok(())
}

async fn the_verdict_tells_full_from_broken(ns: Namespace) -> Result {
    let (there, remote) = region(&ns, vec![]).await?;
    let link = TcpProxy::start(&[remote.address()])?;
    let policies = vec![
        remote_policy("far", 1, 50, there.name(), &[link.address()]),
        local_policy("near", 1, 50, ns.name()),
    ];
    let door = FrontDoor::open(&ns, policies).await?;
    assert_refused(door.grpc().allocate(&routed(&ns)).await, Code::ResourceExhausted, "");

    link.refuse().await;

    // Whichever is drawn last.
    for client in both_protocols(&door).iter().cycle().take(10) {
        let refusal = assert_refused(client.allocate(&routed(&ns)).await, Code::Unavailable, "far");
        assert!(refusal.message.contains("near"), "{refusal}");
    }
    Ok(())
}

async fn a_cluster_may_have_several_endpoints(ns: Namespace) -> Result {
    let ((there, remote), dead) = (region(&ns, servers(1)).await?, dead_endpoint().await?);
    let by_name = format!("localhost:{}", remote.address().port());
    let policy = remote_policy("us", 1, 100, there.name(), &[dead.address().to_string(), by_name.clone()]);
    let door = FrontDoor::open(&ns, vec![policy]).await?;

    assert_eq!(door.grpc().allocate(&routed(&ns)).await?.source, by_name);
    Ok(())
}

async fn a_front_door_can_route_every_request_by_policy(ns: Namespace) -> Result {
    let (there, remote) = region(&ns, servers(1)).await?;
    let policy = remote_policy("us", 1, 100, there.name(), &[remote.address()]);
    let door =
        FrontDoor::launch(&ns, vec![policy], Usher::gateway(ns.plane()).args(["--route-by-policy"])).await?;

    assert_eq!(door.grpc().allocate(&any(&ns)).await?.cluster(), Some("us"));
    Ok(())
}

async fn a_forwarded_request_goes_no_further(ns: Namespace) -> Result {
    let there = ns.elsewhere().await?;
    let beyond = stocked(&there, 1).await?;
    let onward = vec![local_policy("beyond", 1, 100, beyond.name())];
    let remote =
        FrontDoor::launch(&there, onward, Usher::gateway(there.plane()).args(["--route-by-policy"])).await?;
    let door =
        FrontDoor::open(&ns, vec![remote_policy("us", 1, 100, there.name(), &[remote.address()])]).await?;

    assert_refused(door.grpc().allocate(&routed(&ns)).await, Code::ResourceExhausted, "");
    assert_eq!(remote.served_by().await?, "beyond");
    Ok(())
}

async fn a_change_of_policy_applies_at_once(ns: Namespace) -> Result {
    let ((there, remote), home) = (region(&ns, servers(1)).await?, stocked(&ns, 1).await?);
    let door = FrontDoor::open(&ns, vec![local_policy("home", 2, 100, home.name())]).await?;
    assert_eq!(door.served_by().await?, "home");

    ns.create(&remote_policy("us", 1, 100, there.name(), &[remote.address()])).await?;
    door.await_served_by("us").await?;
    ns.patch(Kind::POLICY, "us", &json!({"spec": {"priority": 3}})).await?;
    door.await_served_by("home").await?;
    ns.delete(Kind::POLICY, "home").await?;
    door.await_served_by("us").await
}

async fn a_change_of_secret_applies_at_once(ns: Namespace) -> Result {
    let (there, home, theirs) = (ns.elsewhere().await?, stocked(&ns, 1).await?, Pki::new()?);
    there.create_all(servers(1)).await?;
    let launch = Usher::gateway(there.plane()).flag("--tls-dir", &theirs.server.dir);
    let remote = launch.flag("--client-ca-dir", theirs.ca.dir()).start().await?;
    // The Secret's own ca.crt never vouches for this remote; only serverCa does.
    let server_ca = json!({"spec": {"connectionInfo": {"serverCa": BASE64_STANDARD.encode(&theirs.ca.pem)}}});
    let us = merged(remote_policy("us", 1, 100, there.name(), &[remote.address()]), &server_ca);
    let door = FrontDoor::open(&ns, vec![us, local_policy("home", 2, 100, home.name())]).await?;
    assert_eq!(door.served_by().await?, "home");

    for (pki, cluster) in [(&theirs, "us"), (Pki::shared(), "home")] {
        let mut data = client_secret(pki)["data"].take();
        data.as_object_mut().unwrap().remove("ca.crt");
        ns.patch(Kind::SECRET, SECRET, &json!({"data": data})).await?;
        door.await_served_by(cluster).await?;
    }
    Ok(())
}

async fn a_broken_policy_or_secret_is_reported_and_skipped(ns: Namespace) -> Result {
    let (there, remote) = region(&ns, servers(1)).await?;
    let keyless = json!({"metadata": {"name": "keyless"}, "data": {"tls.key": null}});
    ns.create(&merged(client_secret(Pki::shared()), &keyless)).await?;
    let faults = [
        ("missing-secret", json!({"secretName": "absent"})),
        ("keyless-secret", json!({"secretName": "keyless"})),
        ("junk-server-ca", json!({"serverCa": BASE64_STANDARD.encode("junk")})),
        ("junk-endpoint", json!({"allocationEndpoints": ["not an endpoint"]})),
    ];
    let policy = |name, priority| remote_policy(name, priority, 100, there.name(), &[remote.address()]);
    let broken = faults
        .iter()
        .map(|(name, fault)| merged(policy(name, 1), &json!({"spec": {"connectionInfo": fault}})));
    let door = FrontDoor::open(&ns, broken.chain([policy("sound", 2)]).collect()).await?;

    assert_eq!(door.served_by().await?, "sound");

    for mention in ["absent", "tls.key", "junk-server-ca", "junk-endpoint"] {
        door.logged(mention).await?;
    }
    Ok(())
}

async fn forwards_share_a_connection(ns: Namespace) -> Result {
    let (there, remote) = region(&ns, servers(1)).await?;
    let link = TcpProxy::start(&[remote.address()])?;
    // On a shared control plane, the gateways of other tests would connect too.
    let home = ControlPlane::start(Store::Embedded, ns.plane().usher()).await?.namespace().await?;
    let door =
        FrontDoor::open(&home, vec![remote_policy("us", 1, 100, there.name(), &[link.address()])]).await?;

    for _ in 0..40 {
        assert_eq!(door.served_by().await?, "us");
    }

    assert_eq!(link.connections(), 1);
    Ok(())
}
