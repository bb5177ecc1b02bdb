//! Listing and watching are rights of their own, and so is reading annotations.

use http::HeaderMap;
use rig::{
    Kind, Namespace, Pki, Protocol, Result, Usher, Value, Watcher, ensure, eventually, fixtures, json,
};

use crate::world::{Guarded, entry};

rig::on_real!(a_client_sees_only_what_its_rule_allows, a_front_door_passes_on_no_more_than_it_is_allowed);

fn has_annotations(listed: &Value) -> bool {
    let has_some = listed["server"]["metadata"]["annotations"] != json!({});
    assert_eq!(listed["annotationsWithheld"], !has_some, "{listed}");
    has_some
}

async fn a_client_sees_only_what_its_rule_allows(ns: Namespace) -> Result {
    let rules = |follower: &[&str]| {
        let others = [entry("allocator", &ns, &["allocate", "explain"]), entry("browser", &ns, &["list"])];
        json!({"clients": [others[0], others[1], entry("follower", &ns, follower)]})
    };
    let gateway = Guarded::start(&ns, 1, &rules(&["watch", "annotations"])).await?;
    let request = |namespace: &str| json!({"request": {"namespace": namespace}});
    let list = async |name, namespace| {
        let client = gateway.client(Protocol::Rest, name)?;
        client.post("/v1/servers/list", HeaderMap::new(), request(namespace).to_string()).await
    };

    for (name, namespace) in [("allocator", ns.name()), ("follower", ns.name()), ("browser", "default")] {
        assert_eq!(list(name, namespace).await?.status, 403, "{name} in {namespace}");
    }
    assert!(!has_annotations(&list("browser", ns.name()).await?.json()?["servers"][0]));
    let refused = Watcher::open(&gateway.client(Protocol::Rest, "browser")?, &request(ns.name())).await;
    assert!(refused.is_err_and(|error| error.to_string().contains("may not use the operation watch")));

    let mut watcher =
        Watcher::open(&gateway.client(Protocol::Rest, "follower")?, &request(ns.name())).await?;
    assert!(has_annotations(&watcher.until("SYNCED").await?[0]));
    gateway.change(&rules(&["watch"])).await?;
    ns.patch(Kind::GAME_SERVER, "arena-00000", &json!({"metadata": {"annotations": {"token": "s3cret"}}}))
        .await?;
    assert!(!has_annotations(&watcher.next().await?));
    gateway.change(&rules(&["list"])).await?;
    assert!(
        watcher
            .next()
            .await
            .is_err_and(|error| error.to_string().contains("may not use the operation watch"))
    );
    Ok(())
}

async fn a_front_door_passes_on_no_more_than_it_is_allowed(ns: Namespace) -> Result {
    let us = ns.elsewhere().await?;
    let rules = |operations: &[&str]| json!({"clients": [entry("matchmaker", &us, operations)]});
    let remote = Guarded::start(&us, 1, &rules(&["allocate", "list"])).await?;
    let policy = fixtures::remote_policy("us", 1, 100, us.name(), &[remote.usher.address()]);
    ns.create_all(vec![fixtures::client_secret(Pki::shared()), policy]).await?;
    let door = Usher::gateway(ns.plane()).start().await?;
    let request = json!({"request": {"namespace": ns.name(), "multiClusterSetting": {"enabled": true}}});
    let until = async |what: &str| {
        eventually(what, async || {
            let reply = door.rest().post("/v1/servers/list", HeaderMap::new(), request.to_string()).await?;
            ensure!(reply.text().contains(what), "{}", reply.text());
            reply.json()
        })
        .await
    };

    assert_eq!(until("needs the operation receipts").await?["servers"], json!([]));
    remote.change(&rules(&["receipts", "list"])).await?;
    assert!(!has_annotations(&until("arena-00000").await?["servers"][0]));
    let mut watcher = Watcher::open(&door.rest(), &request).await?;
    assert!(watcher.next().await?["reason"].to_string().contains("may not use the operation watch"));
    remote.change(&rules(&["receipts", "list", "watch"])).await?;
    watcher.until("CAUGHT_UP").await?;
    us.patch(Kind::GAME_SERVER, "arena-00000", &json!({"metadata": {"annotations": {"token": "s3cret"}}}))
        .await?;
    let changed = loop {
        match watcher.next().await? {
            event if event["type"] == "CHANGED" => break event,
            _ => {}
        }
    };
    assert!(!has_annotations(&changed));
    remote.change(&rules(&["*"])).await?;
    assert!(has_annotations(&until("arena-00000").await?["servers"][0]));
    Ok(())
}
