use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use http::Version;
use rig::{
    ApiError, Authority, Identity, Kind, Namespace, Pki, Reply, Result, Usher, Value, ensure, eventually,
    fixtures, json,
};

use crate::extensions;

rig::on_real!(
    kubectl_allocates_from_a_manifest,
    a_burst_gets_distinct_servers_and_then_unallocated,
    a_dry_run_or_a_mistake_allocates_nothing,
    a_policy_sends_the_request_to_another_cluster,
    only_the_api_server_may_allocate,
    yaml_and_keys_work_and_other_media_are_refused,
);

const ALLOCATION: Kind = Kind("allocation.agones.dev/v1", "gameserverallocations");

const MANIFEST: &str = "
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  selectors:
    - matchLabels: {agones.dev/fleet: arena}
  metadata:
    labels: {mode: duel}
  counters:
    rooms: {action: Increment, amount: 2}
  comment: not a field
";

/// Creates Ready servers as a user may, and waits until allocation has seen them.
async fn stock(ns: &Namespace, count: usize) -> Result {
    let usher = extensions(ns).await?;
    let with_static_port = |mut server: Value| {
        server["spec"]["ports"][0]["portPolicy"] = json!("Static");
        server
    };
    ns.create_all(
        fixtures::shared_servers("arena", count, "rooms", 5).into_iter().map(with_static_port).collect(),
    )
    .await?;
    // The watch is in order, so once a later server can be allocated, these have been seen.
    let marker = with_static_port(fixtures::fleet_server("marker", 0));
    ns.create(&marker).await?;
    let request = json!({"selectors": [{"matchLabels": {"agones.dev/fleet": "marker"}}]});
    usher
        .until("it sees the servers", || async {
            ensure!(allocate(ns, &request).await?["status"]["state"] == "Allocated", "not yet");
            Ok(())
        })
        .await
}

async fn allocate(ns: &Namespace, spec: &Value) -> Result<Value> {
    ns.api().post(&ALLOCATION.collection(Some(ns.name())), &json!({"spec": spec})).await
}

/// Posts straight to the extensions port, as a Pod could.
async fn post_directly(
    ns: &Namespace,
    identity: Option<&Identity>,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<Reply> {
    let address = extensions(ns).await?.listener("extensions").await?;
    let client = rig::http_client(rig::client_tls(&Pki::shared().ca.pem, identity)?, Version::HTTP_2);
    let request = http::Request::post(format!("https://{address}{}", ALLOCATION.collection(Some(ns.name()))));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    Reply::to(&client, request.body(body.to_owned())?).await
}

async fn kubectl_allocates_from_a_manifest(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    stock(&ns, 1).await?;
    let output = ns.kubectl(&["create", "-f", "-", "-o", "yaml"], MANIFEST).await?;
    assert!(output.stderr.contains("Warning: unknown field spec.comment"), "{}", output.stderr);
    let answer: Value = serde_saphyr::from_str(&output.success()?)?;

    let server = ns.get(Kind::GAME_SERVER, "arena-00000").await?;
    assert_eq!([&server["status"]["state"], &server["metadata"]["labels"]["mode"]], ["Allocated", "duel"]);
    assert_eq!([&answer["metadata"]["name"], &answer["metadata"]["namespace"]], ["arena-00000", ns.name()]);
    assert_eq!([&answer["status"]["gameServerName"], &answer["status"]["source"]], ["arena-00000", "local"]);
    for field in ["state", "address", "addresses", "ports", "nodeName", "counters"] {
        assert_eq!(answer["status"][field], server["status"][field], "{field}");
    }
    assert_eq!(answer["status"]["counters"]["rooms"], json!({"count": 2, "capacity": 5}));
    assert_eq!(answer["status"]["metadata"]["labels"], server["metadata"]["labels"]);

    let listed =
        ns.kubectl(&["api-resources", "--api-group", "allocation.agones.dev"], "").await?.success()?;
    assert!(listed.contains("gsa"), "{listed}");
    Ok(())
}

async fn a_burst_gets_distinct_servers_and_then_unallocated(ns: Namespace) -> Result {
    stock(&ns, 20).await?;
    let any = json!({});
    let answers: Vec<_> =
        stream::iter(0..24).map(|_| allocate(&ns, &any)).buffer_unordered(12).try_collect().await?;

    let in_state = |state: &'static str| {
        answers.iter().map(|answer| &answer["status"]).filter(move |s| s["state"] == state)
    };
    let names: BTreeSet<_> = in_state("Allocated").map(|status| status["gameServerName"].as_str()).collect();
    assert_eq!((names.len(), in_state("UnAllocated").count()), (20, 4));
    Ok(())
}

async fn a_dry_run_or_a_mistake_allocates_nothing(ns: Namespace) -> Result {
    stock(&ns, 1).await?;
    let path = ALLOCATION.collection(Some(ns.name()));
    let rehearsed = ns.api().post(&format!("{path}?dryRun=All"), &json!({})).await?;
    assert_eq!(rehearsed["status"], json!({"state": "", "gameServerName": "", "source": ""}));

    let bad_label = json!({"spec": {"metadata": {"labels": {"$": "x"}}}});
    for (query, body, code, text) in [
        (
            "",
            &bad_label,
            422,
            r#"GameServerAllocation.allocation.agones.dev "" is invalid: spec.metadata.labels"#,
        ),
        ("?dryRun=All", &bad_label, 422, "spec.metadata.labels"),
        ("?dryRun=true", &json!({}), 400, "dryRun must be All"),
        ("", &json!({"kind": "Pod"}), 400, "kind must be GameServerAllocation"),
        ("", &json!({"spec": {"gameServerSelectors": []}}), 422, "spec.gameServerSelectors"),
        (
            "",
            &json!({"spec": {"multiClusterSetting": {"enabled": true}}}),
            400,
            "no multi-cluster allocation policy",
        ),
    ] {
        let error = ns.api().post(&format!("{path}{query}"), body).await.unwrap_err();
        assert_eq!(ApiError::code_of(&error), Some(code), "{error:#}");
        assert!(format!("{error:#}").contains(text), "{error:#}");
    }
    assert_eq!(ApiError::code_of(&ns.list(ALLOCATION).await.unwrap_err()), Some(405));
    assert_eq!(ns.servers_in("Ready").await?, ["arena-00000"]);
    Ok(())
}

async fn a_policy_sends_the_request_to_another_cluster(ns: Namespace) -> Result {
    extensions(&ns).await?;
    let plane = rig::ControlPlane::start(rig::Store::Embedded, ns.plane().usher()).await?;
    let far = plane.namespace_named("far").await?;
    far.create_all(fixtures::fleet_servers("arena", 1)).await?;
    let gateway = Usher::gateway(&plane).start().await?;
    ns.create(&fixtures::client_secret(Pki::shared())).await?;
    ns.create(&fixtures::local_policy("here", 1, 1, ns.name())).await?;
    ns.create(&fixtures::remote_policy("far", 2, 1, "far", &[gateway.address()])).await?;

    let spec = json!({"multiClusterSetting": {"enabled": true}, "selectors": [{"matchLabels": {"agones.dev/fleet": "arena"}}]});
    let answer = eventually("the policies apply", || async {
        let answer = allocate(&ns, &spec).await?;
        ensure!(answer["status"]["state"] == "Allocated", "{answer}");
        Ok(answer)
    })
    .await?;
    assert_eq!(answer["status"]["source"], gateway.address().to_string());
    assert_eq!(answer["spec"]["selectors"][0]["matchLabels"], spec["selectors"][0]["matchLabels"]);
    assert_eq!(far.servers_in("Allocated").await?, [answer["metadata"]["name"].as_str().unwrap()]);
    Ok(())
}

async fn only_the_api_server_may_allocate(ns: Namespace) -> Result {
    stock(&ns, 1).await?;
    let (proxy, user) = (ns.plane().front_proxy()?, [("x-remote-user", "admin")]);
    let namesake = Authority::new("front-proxy-ca")?.client("front-proxy-client")?;
    for (identity, headers) in [(None, &user[..]), (Some(&namesake), &user), (Some(proxy), &[])] {
        let reply = post_directly(&ns, identity, headers, "{}").await?;
        assert_eq!((reply.status.as_u16(), &reply.json()?["reason"]), (401, &json!("Unauthorized")));
    }
    assert_eq!(ns.servers_in("Ready").await?.len(), 1);

    assert_eq!(post_directly(&ns, Some(proxy), &user, "{}").await?.json()?["status"]["state"], "Allocated");
    Ok(())
}

async fn yaml_and_keys_work_and_other_media_are_refused(ns: Namespace) -> Result {
    stock(&ns, 2).await?;
    let post = async |media: &str, accept: &str, body: &str| {
        let headers = [
            ("x-remote-user", "admin"),
            ("idempotency-key", "match-1"),
            ("content-type", media),
            ("accept", accept),
        ];
        post_directly(&ns, Some(ns.plane().front_proxy()?), &headers, body).await
    };
    let (yaml, protobuf) = ("application/yaml; charset=utf-8", "application/vnd.kubernetes.protobuf");
    assert_eq!(post(protobuf, "*/*", "k8s").await?.status, 415);
    assert_eq!(post("application/json", "*/*", "").await?.status, 400);
    assert_eq!(post(yaml, "*/*", &format!("{MANIFEST}---{MANIFEST}")).await?.status, 400);

    let first = post(yaml, yaml, &format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"))).await?;
    assert_eq!((first.status.as_u16(), first.headers["content-type"].to_str()?), (201, "application/yaml"));
    let again = post(yaml, protobuf, MANIFEST).await?.json()?;
    assert_eq!(
        serde_saphyr::from_str::<Value>(&first.text())?["metadata"]["name"],
        again["metadata"]["name"]
    );
    assert_eq!(ns.servers_in("Ready").await?.len(), 1);
    Ok(())
}
