//! What a front door shows of another region, whose gateway and controllers are separate processes.

use rig::{
    Context, ControlPlane, Kind, Namespace, Nodes, NodesOptions, Pki, Request, Result, Store, TcpProxy,
    Usher, ensure, eventually, fixtures, have, json,
};

use crate::{
    page::{BROWSER, browse},
    support::{USHER, usher},
};

const LONG_NAME: &str = "ranked-five-against-five-with-a-very-long-name-indeed";

/// The exit code of `usher status`, and its lines with single spaces.
async fn status(gateway: &Usher, flags: &[&str]) -> Result<(Option<i32>, Vec<String>)> {
    let address = gateway.listener("admin").await?.to_string();
    let output = usher(&[&["status", &address], flags].concat()).await?;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok((output.status.code(), output.stdout.lines().map(words).collect()))
}

/// Waits for `usher status` to exit with `code`, and to have a line that begins with each of `starts`.
async fn await_status(gateway: &Usher, code: i32, starts: &[&str]) -> Result<Vec<String>> {
    eventually(&format!("the status has {starts:?}"), || async {
        let (exit, lines) = status(gateway, &[]).await?;
        let has = |start: &&str| lines.iter().any(|line| line.starts_with(start));
        ensure!(exit == Some(code) && starts.iter().all(has), "it exits with {exit:?}: {lines:#?}");
        Ok(lines)
    })
    .await
}

fn for_match(ns: &Namespace, fleet: &str, id: &str) -> Request {
    Request::new(&json!({
        "namespace": ns.name(),
        "multiClusterSetting": {"enabled": true},
        "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": fleet}}],
        "metadata": {"labels": {"match": id}, "annotations": {"token": "s3cret"}},
    }))
}

/// Makes a Fleet of two whose image, by what the kubelet says, cannot be pulled.
async fn break_a_fleet(ns: &Namespace, image: &str) -> Result {
    let mut fleet = fixtures::fleet(LONG_NAME, 2);
    fleet["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["image"] =
        fixtures::NEVER_READY_IMAGE.into();
    ns.create(&fleet).await?;
    let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
    let container = json!({"name": "game", "image": image, "imageID": "", "ready": false, "restartCount": 0, "state": state});
    for server in ns.await_servers("Scheduled", 2).await? {
        ns.await_field(Kind::POD, &server, "/status/phase", "Running").await?;
        let patch = json!({"status": {"containerStatuses": [container]}});
        ns.patch(Kind::POD, &format!("{server}/status"), &patch).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_front_door_tells_overflow_from_trouble_in_every_region() -> Result {
    if !have(&["etcd", "kube-apiserver"]) {
        return Ok(());
    }
    // Each has a cluster to itself, since a page shows all of one, and controllers end servers that have no Pod.
    let [eu, us] = [Store::Embedded, Store::Real].map(|store| ControlPlane::start(store, USHER));
    let (eu, us) = tokio::try_join!(eu, us)?;
    let (eu, us) = (eu.namespace().await?, us.namespace().await?);
    let _nodes = Nodes::start(us.api(), NodesOptions::default()).await?;
    us.create(&fixtures::fleet("arena", 1)).await?;
    let (controllers, remote) = (Usher::serve(us.plane(), "controllers"), Usher::gateway(us.plane()));
    let (_controllers, remote) = tokio::try_join!(controllers.start(), remote.start())?;
    let link = TcpProxy::start(&[remote.address()])?;
    eu.create_all((0..30).map(|number| fixtures::fleet(&format!("a-{number}"), 0)).collect()).await?;
    eu.create_all(fixtures::fleet_servers("arena", 4)).await?;
    eu.create(&fixtures::client_secret(Pki::shared())).await?;
    eu.create(&fixtures::remote_policy("us", 1, 100, us.name(), &[link.address()])).await?;
    eu.create(&fixtures::local_policy("eu", 2, 100, eu.name())).await?;
    let door = Usher::gateway(eu.plane()).flag("--match-id-labels", "match").start().await?;
    let (arena, long) = (format!("{}/arena", us.name()), format!("{}/{LONG_NAME}", us.name()));
    await_status(&door, 0, &["All is well", &format!("{arena} us 1 0 1")]).await?;

    // A misspelt Fleet makes no region full.
    door.grpc().allocate(&for_match(&eu, "arnea", "m-0")).await.unwrap_err();
    let lines = await_status(&door, 0, &[&format!("NOTICE No region has Fleet {}/arnea", eu.name())]).await?;
    assert_eq!(lines[3], "", "there is more than one note: {lines:#?}");

    // Overflow that works is noted, and is no problem for either gateway.
    for (id, cluster) in [("m-1", "us"), ("m-2", "eu"), ("m-3", "eu"), ("m-4", "eu")] {
        assert_eq!(door.grpc().allocate(&for_match(&eu, "arena", id)).await?.cluster(), Some(cluster));
    }
    await_status(
        &door,
        0,
        &[&format!("NOTICE Fleet {arena} in us has no Ready server: it is at its size of 1")],
    )
    .await?;
    await_status(&remote, 0, &[&format!("NOTICE Fleet {arena} in local has no Ready server")]).await?;
    let (metrics, none) = (remote.metrics().await?, [("status", "UnAllocated")]);
    assert!(metrics.sum("agones_gameserver_allocations_duration_seconds_count", &none) >= 3.0);
    assert_eq!(metrics.get("usher_answers_total", &none), Some(0.0));
    assert_eq!(door.metrics().await?.get("usher_answers_total", &none), Some(1.0));

    // It is one for a caller who has nowhere else to go.
    remote.grpc().allocate(&Request::fleet(us.name(), "arena")).await.unwrap_err();
    await_status(&remote, 3, &[&format!("WARNING Fleet {arena} in local has no Ready server")]).await?;

    let (code, lines) = status(&door, &["--find", "m-1"]).await?;
    assert!(code == Some(0) && lines.len() == 2 && lines[1].starts_with("match=m-1 us "), "{lines:#?}");
    assert_eq!(status(&door, &["--find", "m-9 & more"]).await?, (Some(3), vec!["No server matches.".into()]));
    assert!(!door.admin("/search.json?q=m-1").await?.text().contains("s3cret"));

    break_a_fleet(&us, "<b>game</b>\u{1b}[2J").await?;
    let reason = r"it has 0 of 2: container game (<b>game</b>\u{1b}[2J) cannot start: ImagePullBackOff";
    let lines =
        await_status(&door, 3, &[&format!("CRITICAL Fleet {long} in us cannot start servers: {reason}")])
            .await?;
    let first = lines.iter().skip_while(|line| !line.starts_with("FLEET ")).nth(1).context("no Fleets")?;
    assert!(first.starts_with(&format!("{long} us 0 0 2")), "{lines:#?}");

    for fleet in [LONG_NAME, "arnea"] {
        door.grpc().allocate(&for_match(&eu, fleet, "m-5")).await.unwrap_err();
    }
    if have(&BROWSER) {
        browse(&["regions", &format!("http://{}/", door.listener("admin").await?), LONG_NAME]).await?;
    }

    link.refuse().await;
    let stale = format!("{long} us 0 0 2 - cannot start servers, as last reported");
    await_status(&door, 3, &["CRITICAL us is failing", &stale]).await?;
    let (code, lines) = status(&door, &["--find", "m-1"]).await?;
    assert!(code == Some(3) && lines[1].starts_with("us could not be asked: "), "{lines:#?}");
    Ok(())
}
