//! An autoscaler beside what else changes its Fleet: matches that end, manifests, rollouts and other autoscalers.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use rig::{Event, Kind, Namespace, Request, Result, Value, ensure, eventually, fixtures, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{NEVER, arena, autoscaler, await_event, await_status, buffer, endpoint::Endpoint, replicas};

rig::on_both!(
    matches_end_under_a_buffer_without_churn,
    matches_end_under_a_counter_without_churn,
    matches_end_under_a_list_without_churn,
    an_ended_match_is_replaced_at_once_when_the_buffer_is_short,
    a_manifest_with_fewer_replicas_and_a_new_image_costs_only_max_unavailable,
    a_manifest_waits_for_a_webhook_that_is_failing,
    the_proven_version_serves_on_while_the_new_one_never_gets_ready,
    the_older_of_two_autoscalers_acts_and_the_other_says_why_not,
);
rig::on_real!(a_webhook_that_does_not_scale_undoes_a_manifest_but_not_a_shrink_by_hand);

async fn matches_end_under_a_buffer_without_churn(ns: Namespace) -> Result {
    matches_end(&ns, &buffer(3, 99)).await
}

async fn matches_end_under_a_counter_without_churn(ns: Namespace) -> Result {
    let counter = json!({"key": "rooms", "bufferSize": 6, "maxCapacity": 99});
    matches_end(&ns, &json!({"type": "Counter", "counter": counter})).await
}

async fn matches_end_under_a_list_without_churn(ns: Namespace) -> Result {
    let list = json!({"key": "seats", "bufferSize": 6, "maxCapacity": 99});
    matches_end(&ns, &json!({"type": "List", "list": list})).await
}

/// Ends six matches, in each way and both alone and together, under a `policy` that keeps three servers spare.
async fn matches_end(ns: &Namespace, policy: &Value) -> Result {
    arena(ns, 9, json!({"counters": {"rooms": {"capacity": 2}}, "lists": {"seats": {"capacity": 2}}}))
        .await?;
    let mut playing = ns.servers_in("Ready").await?;
    let warm = playing.split_off(6);
    let full = json!({"state": "Allocated", "counters": {"rooms": {"count": 2}}, "lists": {"seats": {"values": ["a", "b"]}}});
    for server in &playing {
        ns.patch(Kind::GAME_SERVER, server, &json!({"status": full})).await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", 6).await?;
    ns.create(&autoscaler(2, policy)).await?;
    await_status(ns, json!({"desiredReplicas": 9})).await?;

    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let _watch = AbortOnDropHandle::new(tokio::spawn(collect_names(ns.clone(), seen.clone())));
    eventually("the watch has begun", || async {
        ensure!(seen.lock().len() == 9);
        Ok(())
    })
    .await?;
    for ends in [&["Shutdown"][..], &["Unhealthy"], &["deleted"], &["Shutdown", "Unhealthy", "deleted"]] {
        for (&end, server) in ends.iter().zip(playing.split_off(playing.len() - ends.len())) {
            match end {
                "deleted" => ns.delete(Kind::GAME_SERVER, &server).await?,
                state => ns.patch(Kind::GAME_SERVER, &server, &json!({"status": {"state": state}})).await?,
            };
        }
        for field in ["/spec/replicas", "/status/replicas"] {
            ns.await_field(Kind::FLEET, "arena", field, playing.len() + 3).await?;
        }
    }

    let ready = ns.await_servers("Ready", 3).await?;
    let (made, removed) = (seen.lock().len() - 9, warm.iter().filter(|name| !ready.contains(name)).count());
    assert_eq!((made, removed), (0, 0), "needless servers made, and warm ones removed");
    Ok(())
}

async fn collect_names(ns: Namespace, names: Arc<Mutex<BTreeSet<String>>>) {
    let note = |event| {
        let servers = match event {
            Event::Listed(servers) => servers,
            Event::Applied(server) | Event::Deleted(server) => vec![server],
        };
        names.lock().extend(servers.iter().map(|server| server["metadata"]["name"].to_string()));
    };
    ns.api().follow(&Kind::GAME_SERVER.collection(Some(ns.name())), note).await;
}

async fn an_ended_match_is_replaced_at_once_when_the_buffer_is_short(ns: Namespace) -> Result {
    let gateway = arena(&ns, 2, json!({})).await?.usher.grpc();
    ns.create(&autoscaler(NEVER, &buffer(2, 9))).await?;
    await_status(&ns, json!({"desiredReplicas": 2})).await?;
    let request = Request::fleet(ns.name(), "arena");
    let ended = gateway.allocate(&request).await?.name;
    gateway.allocate(&request).await?;

    ns.patch(Kind::GAME_SERVER, &ended, &json!({"status": {"state": "Shutdown"}})).await?;
    ns.await_servers("Ready", 2).await.map(drop)
}

async fn apply_manifest(ns: &Namespace, replicas: usize, image: &str) -> Result {
    let pod = json!({"spec": {"containers": [{"name": "game", "image": image}]}});
    let spec = json!({"replicas": replicas, "template": {"spec": {"template": pod}}});
    ns.patch(Kind::FLEET, "arena", &json!({"spec": spec})).await.map(drop)
}

async fn a_manifest_with_fewer_replicas_and_a_new_image_costs_only_max_unavailable(ns: Namespace) -> Result {
    arena(&ns, 6, json!({})).await?;
    let warm = ns.servers_in("Ready").await?;
    ns.create(&autoscaler(5, &buffer(6, 9))).await?;
    await_status(&ns, json!({"desiredReplicas": 6})).await?;

    apply_manifest(&ns, 2, fixtures::NEVER_READY_IMAGE).await?;
    ns.await_field(Kind::FLEET, "arena", "/spec/replicas", 6).await?;
    eventually("the rollout has gone as far as it can", || async {
        ensure!(ns.servers_in("Scheduled").await?.len() >= 3);
        Ok(())
    })
    .await?;
    let ready = ns.servers_in("Ready").await?;
    assert_eq!(warm.iter().filter(|name| ready.contains(name)).count(), 5);
    Ok(())
}

async fn a_manifest_waits_for_a_webhook_that_is_failing(ns: Namespace) -> Result {
    arena(&ns, 4, json!({})).await?;
    let (warm, webhook) = (ns.servers_in("Ready").await?, Endpoint::start(None).await?);
    webhook.ask_for(4);
    ns.create(&autoscaler(1, &webhook.policy())).await?;
    await_status(&ns, json!({"desiredReplicas": 4})).await?;

    webhook.reply(500, "");
    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"replicas": 1}})).await?;
    webhook.await_calls(3).await?;
    webhook.ask_for(4);
    ns.await_field(Kind::FLEET, "arena", "/spec/replicas", 4).await?;
    assert_eq!(ns.await_servers("Ready", 4).await?, warm);
    Ok(())
}

async fn a_webhook_that_does_not_scale_undoes_a_manifest_but_not_a_shrink_by_hand(ns: Namespace) -> Result {
    arena(&ns, 4, json!({})).await?;
    let (warm, webhook) = (ns.servers_in("Ready").await?, Endpoint::start(None).await?);
    webhook.reply(200, r#"{"response": {"scale": false}}"#);
    ns.create(&autoscaler(NEVER, &webhook.policy())).await?;
    await_status(&ns, json!({"desiredReplicas": 4})).await?;

    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"replicas": 1}})).await?;
    await_event(&ns, "Warning ReplicasRestored").await?;
    ns.await_field(Kind::FLEET, "arena", "/spec/replicas", 4).await?;
    assert_eq!(ns.servers_in("Ready").await?, warm);

    for (size, command) in [
        (3, ["scale", "fleet", "arena", "--replicas", "3"]),
        (2, ["patch", "fleet/arena", "--type=merge", "-p", r#"{"spec": {"replicas": 2}}"#]),
    ] {
        let output = ns.kubectl(&command, "").await?;
        ns.await_servers("Ready", size).await.map_err(|error| error.context(format!("{output:?}")))?;
    }
    Ok(())
}

async fn the_proven_version_serves_on_while_the_new_one_never_gets_ready(ns: Namespace) -> Result {
    let gateway = arena(&ns, 4, json!({})).await?.usher.grpc();
    ns.create(&autoscaler(1, &buffer(4, 99))).await?;
    apply_manifest(&ns, 4, fixtures::NEVER_READY_IMAGE).await?;
    ns.await_servers("Ready", 3).await?;

    let request = Request::fleet(ns.name(), "arena");
    for served in 0..8 {
        let one_more = format!("more than {served} requests are served");
        eventually(&one_more, || async { Ok(gateway.allocate(&request).await?) }).await?;
    }
    ns.await_field(Kind::FLEET, "arena", "/spec/replicas", 12).await?;
    ns.await_servers("Ready", 3).await.map(drop)
}

async fn the_older_of_two_autoscalers_acts_and_the_other_says_why_not(ns: Namespace) -> Result {
    arena(&ns, 0, json!({})).await?;
    // Both are made within a second, and their names sort the other way.
    ns.create(&fixtures::merged(autoscaler(NEVER, &buffer(2, 9)), &json!({"metadata": {"name": "older"}})))
        .await?;
    ns.create(&autoscaler(NEVER, &buffer(5, 9))).await?;

    await_event(&ns, "Warning DuplicateAutoscaler does nothing, because the older FleetAutoscaler older")
        .await?;
    await_status(&ns, json!({"ableToScale": false})).await?;
    ns.await_field(Kind::AUTOSCALER, "older", "/status/desiredReplicas", 2).await?;
    assert_eq!(replicas(&ns).await?, 2);

    ns.delete(Kind::AUTOSCALER, "older").await?;
    await_status(&ns, json!({"ableToScale": true, "desiredReplicas": 5})).await.map(drop)
}
