//! `idempotency-key` within one cluster.

use futures::future::join_all;
use rig::{
    Code, Kind, Namespace, Result, Usher, Value, eventually,
    fixtures::{self, merged},
    json,
};

use crate::support::*;

rig::on_both!(
    a_repeat_gets_the_same_server_from_any_replica_even_after_a_crash,
    a_repeat_does_not_repeat_its_actions,
    one_key_at_three_replicas_at_once_leaves_one_server,
    a_key_belongs_to_its_namespace,
    a_key_cannot_be_reused_for_another_request,
    a_key_whose_match_is_over_is_refused,
    a_key_is_free_again_once_its_receipt_expires,
    a_bad_key_is_refused_by_name,
    a_receipt_is_neither_shown_nor_settable,
    a_damaged_receipt_harms_nothing,
);

/// The key and text of the one annotation of usher's own.
async fn receipt_of(ns: &Namespace, name: &str) -> Result<(String, Value)> {
    let server = ns.get(Kind::GAME_SERVER, name).await?;
    let mut annotations = server["metadata"]["annotations"].as_object().unwrap().clone().into_iter();
    Ok(annotations.find(|(key, _)| key.starts_with("usher.dev/")).expect("a receipt"))
}

async fn a_repeat_gets_the_same_server_from_any_replica_even_after_a_crash(ns: Namespace) -> Result {
    let first = gateway_over(&ns, servers(3)).await?;
    let request = any(&ns).key("match-1");
    let server = first.grpc().allocate(&request).await?.name;

    assert_eq!(first.rest().allocate(&request).await?.name, server);
    first.kill();
    let second = gateway_over(&ns, vec![]).await?;
    assert_eq!(second.grpc().allocate(&request.retry()).await?.name, server);

    assert_eq!(allocated_count(&ns).await?, 1);
    assert_ne!(second.grpc().allocate(&any(&ns).key("match-2")).await?.name, server);
    Ok(())
}

async fn a_repeat_does_not_repeat_its_actions(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, fixtures::shared_servers(FLEET, 1, "rooms", 2)).await?;

    // The last repeat finds the server full, and must still be answered.
    for (key, taken) in [("a", 1), ("a", 1), ("b", 2), ("a", 2)] {
        gateway.grpc().allocate(&a_room(&ns).key(key)).await?;
        assert_eq!(rooms_taken(&ns).await?, [taken], "after {key}");
    }
    Ok(())
}

async fn one_key_at_three_replicas_at_once_leaves_one_server(ns: Namespace) -> Result {
    const KEYS: usize = 8;
    let mut replicas = vec![gateway_over(&ns, servers(3 * KEYS)).await?];
    replicas.extend([gateway_over(&ns, vec![]).await?, gateway_over(&ns, vec![]).await?]);
    let clients: Vec<_> = replicas.iter().map(Usher::grpc).collect();

    let mut answered = Vec::new();
    for key in 0..KEYS {
        let request = any(&ns).key(&format!("match-{key}"));
        let outcomes = join_all(clients.iter().map(|client| client.allocate(&request))).await;
        let mut names = outcomes.into_iter().map(|outcome| Ok(outcome?.name)).collect::<Result<Vec<_>>>()?;
        names.dedup();
        assert_eq!(names.len(), 1, "{names:?}");
        answered.extend(names);
    }

    answered.sort();
    assert_eq!(ns.await_servers("Allocated", KEYS).await?, answered);
    Ok(())
}

async fn a_key_belongs_to_its_namespace(ns: Namespace) -> Result {
    let other = ns.plane().namespace().await?;
    other.create_all(servers(1)).await?;
    let gateway = gateway_over(&ns, servers(1)).await?;

    for home in [&ns, &other] {
        gateway.grpc().allocate(&any(home).key("match-1")).await?;
        assert_eq!(allocated_count(home).await?, 1);
    }
    Ok(())
}

async fn a_key_cannot_be_reused_for_another_request(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(2)).await?;
    let on_map = |map: &str| asking(&ns, &json!({"metadata": {"labels": {"map": map}}})).key("match-1");
    gateway.grpc().allocate(&on_map("docks")).await?;

    for client in both_protocols(&gateway) {
        assert_refused(client.allocate(&on_map("mines")).await, Code::FailedPrecondition, "key");
    }
    assert_eq!(allocated_count(&ns).await?, 1);
    Ok(())
}

async fn a_key_whose_match_is_over_is_refused(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let (client, old, new) = (gateway.grpc(), any(&ns).key("old"), any(&ns).key("new"));
    client.allocate(&old).await?;

    ns.patch(Kind::GAME_SERVER, FIRST, &json!({"status": {"state": "Ready"}})).await?;
    assert_refused(client.allocate(&old).await, Code::FailedPrecondition, "key");

    eventually("the server starts another match", || async { Ok(client.allocate(&new).await?) }).await?;
    assert_refused(client.allocate(&old).await, Code::FailedPrecondition, "key");
    Ok(())
}

async fn a_key_is_free_again_once_its_receipt_expires(ns: Namespace) -> Result {
    ns.create_all(servers(2)).await?;
    let gateway = Usher::gateway(ns.plane()).flag("--receipt-lifetime", "2s").start().await?;
    let (client, request) = (gateway.grpc(), any(&ns).key("match-1"));
    let first = client.allocate(&request).await?.name;

    // Another request is refused while the receipt lasts, and that does not renew it.
    let other = asking(&ns, &json!({"scheduling": "Distributed"})).key("match-1");
    let second =
        eventually("the key allocates afresh", || async { Ok(client.allocate(&other).await?) }).await?;

    assert_ne!(second.name, first);
    assert_eq!(allocated_count(&ns).await?, 2);
    Ok(())
}

async fn a_bad_key_is_refused_by_name(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    for client in both_protocols(&gateway) {
        for key in ["", &"k".repeat(257), "a\ttab"] {
            assert_refused(
                client.allocate(&any(&ns).key(key)).await,
                Code::InvalidArgument,
                "idempotency-key",
            );
        }
    }
    assert_eq!(gateway.grpc().allocate(&any(&ns).key(&"k".repeat(256))).await?.name, FIRST);
    Ok(())
}

async fn a_receipt_is_neither_shown_nor_settable(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(2)).await?;
    let reply = gateway.rest().allocate(&any(&ns).key("a-telling-key")).await?;

    let (annotation, receipt) = receipt_of(&ns, &reply.name).await?;
    assert!(!receipt.to_string().contains("a-telling-key"), "{receipt}");
    assert_eq!(reply.json()?["metadata"]["annotations"].get(&annotation), None);

    for field in ["metadata", "metaPatch"] {
        let forged = asking(&ns, &json!({field: {"annotations": {&annotation: receipt}}}));
        assert_refused(gateway.grpc().allocate(&forged).await, Code::InvalidArgument, &annotation);
    }
    assert_eq!(allocated_count(&ns).await?, 1);
    Ok(())
}

async fn a_damaged_receipt_harms_nothing(ns: Namespace) -> Result {
    let first = gateway_over(&ns, servers(1)).await?;
    first.grpc().allocate(&any(&ns).key("match-1")).await?;
    let (annotation, receipt) = receipt_of(&ns, FIRST).await?;
    let receipt = receipt.as_str().unwrap();
    let damaged = ["", "\u{1f4a5}", &receipt[..receipt.len() / 2], &receipt.replacen('1', "99", 1)];
    let in_play = (1..).zip(damaged).map(|(index, text)| {
        let patch =
            json!({"metadata": {"annotations": {&annotation: text}}, "status": {"state": "Allocated"}});
        merged(fixtures::fleet_server(FLEET, index), &patch)
    });
    let second = gateway_over(&ns, in_play.chain([fixtures::fleet_server(FLEET, 5)]).collect()).await?;

    assert_eq!(second.grpc().allocate(&any(&ns).key("match-2")).await?.name, "arena-00005");

    assert!(second.terminate().await?.success());
    assert_eq!(allocated_count(&ns).await?, 6);
    Ok(())
}
