//! The policies that ask somebody else: webhooks and Wasm modules.

use rig::{Kind, Namespace, Pki, Result, Value, fixtures::merged, json};

use crate::{
    NEVER, arena, autoscaler, await_event, await_status, buffer, endpoint::Endpoint, events, replicas,
};

rig::on_both!(
    a_webhook_is_sent_the_fleet_and_sets_its_size,
    a_failing_webhook_leaves_the_fleet_alone,
    each_entry_of_a_chain_trusts_its_own_ca,
    silent_webhooks_hold_up_no_other_autoscaler,
    a_wasm_module_is_fetched_once_and_checked_against_its_hash,
);

async fn a_webhook_is_sent_the_fleet_and_sets_its_size(ns: Namespace) -> Result {
    arena(&ns, 1, json!({})).await?;
    ns.patch(Kind::FLEET, "arena", &json!({"metadata": {"labels": {"mode": "duel"}}})).await?;
    let webhook = Endpoint::start(None).await?;
    webhook.ask_for(2);
    ns.create(&autoscaler(1, &webhook.policy())).await?;
    await_status(&ns, json!({"currentReplicas": 2, "desiredReplicas": 2, "lastAppliedPolicy": "Webhook"}))
        .await?;

    let sent = webhook.requests().pop().unwrap();
    let request = &serde_json::from_slice::<Value>(sent.body())?["request"];
    assert_eq!([&request["name"], &request["namespace"]], ["arena", ns.name()]);
    assert_eq!((&request["status"]["replicas"], &request["labels"]), (&json!(2), &json!({"mode": "duel"})));
    assert_eq!(sent.headers()["authorization"], "Basic c2NhbGVyOnNAY3JldA==");

    // With a server in use, the status stays above the spec, and "do not scale" must not copy it there.
    let server = ns.await_servers("Ready", 2).await?.remove(0);
    ns.patch(Kind::GAME_SERVER, &server, &json!({"status": {"state": "Allocated"}})).await?;
    webhook.ask_for(0);
    await_status(&ns, json!({"currentReplicas": 1, "desiredReplicas": 0})).await?;
    webhook.reply(200, r#"{"response": {"scale": false, "replicas": 7}}"#);
    webhook.await_calls(2).await?;
    assert_eq!(replicas(&ns).await?, 0);
    Ok(())
}

async fn a_failing_webhook_leaves_the_fleet_alone(ns: Namespace) -> Result {
    arena(&ns, 1, json!({})).await?;
    let webhook = Endpoint::start(None).await?;
    webhook.reply(500, r#"{"response": {"scale": true, "replicas": 0}}"#);
    ns.create(&autoscaler(1, &webhook.policy())).await?;
    await_event(&ns, "Warning FleetAutoscaler Error calculating desired fleet size on FleetAutoscaler auto")
        .await?;
    for (reply, cause) in [
        ("<html>".to_owned(), "the reply is not JSON"),
        (r#"{"response": {"scale": true, "replicas": -1}}"#.to_owned(), "is not a whole number"),
        (" ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        webhook.reply(200, reply);
        await_event(&ns, cause).await?;
    }
    await_status(&ns, json!({"ableToScale": false})).await?;
    assert_eq!(ns.get(Kind::FLEET, "arena").await?["metadata"]["generation"], 1);
    assert!(!events(&ns).await?.concat().contains("cret"), "an event shows the URL's password");

    webhook.ask_for(2);
    await_status(&ns, json!({"ableToScale": true, "desiredReplicas": 2})).await.map(drop)
}

async fn each_entry_of_a_chain_trusts_its_own_ca(ns: Namespace) -> Result {
    arena(&ns, 0, json!({})).await?;
    let (first, second) =
        (Endpoint::start(Some(&Pki::new()?)).await?, Endpoint::start(Some(&Pki::new()?)).await?);
    first.ask_for(9);
    second.ask_for(2);
    let entry = |id: &str, server: &Endpoint, trusted: &Endpoint| {
        merged(server.policy(), &json!({"id": id, "webhook": {"caBundle": trusted.spec["caBundle"]}}))
    };
    let chain = [
        entry("wrong-ca", &first, &second),
        entry("other-ca", &second, &first),
        entry("right", &second, &second),
    ];
    ns.create(&autoscaler(NEVER, &json!({"type": "Chain", "chain": chain}))).await?;

    await_status(&ns, json!({"desiredReplicas": 2, "lastAppliedPolicy": "Chain:right:Webhook"})).await?;
    await_event(&ns, "invalid peer certificate").await?;
    assert!(first.requests().is_empty());
    Ok(())
}

async fn silent_webhooks_hold_up_no_other_autoscaler(ns: Namespace) -> Result {
    arena(&ns, 0, json!({})).await?;
    let silent = Endpoint::start(None).await?;
    // Taken one at a time, these would use up their deadlines for far longer than the test waits.
    let names: Vec<_> = (0..20).map(|index| format!("stuck-{index}")).collect();
    ns.create_all(names.iter().map(|name| rig::fixtures::fleet(name, 0)).collect()).await?;
    let stuck = |name| {
        let own_fleet = json!({"metadata": {"name": name}, "spec": {"fleetName": name}});
        merged(autoscaler(NEVER, &silent.policy()), &own_fleet)
    };
    tokio::try_join!(biased; silent.await_calls(names.len()), ns.create_all(names.iter().map(stuck).collect()))?;

    ns.create(&autoscaler(NEVER, &buffer(1, 1))).await?;
    await_status(&ns, json!({"desiredReplicas": 1})).await?;
    for name in &names {
        ns.delete(Kind::AUTOSCALER, name).await?;
    }
    Ok(())
}

/// Asks for one replica on its first call, two on its second, and three from then on.
const COUNTING_MODULE: &str = r#"(module
    (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
    (import "extism:host/env" "store_u8" (func $store (param i64 i32)))
    (import "extism:host/env" "output_set" (func $output (param i64 i64)))
    (memory 1)
    (data (i32.const 0) "{\"response\":{\"scale\":true,\"replicas\":0}}")
    (func (export "count") (result i32) (local $block i64) (local $at i32)
        (i32.store8 (i32.const 37) (i32.add
            (i32.load8_u (i32.const 37)) (i32.lt_u (i32.load8_u (i32.const 37)) (i32.const 51))))
        (local.set $block (call $alloc (i64.const 40)))
        (loop
            (call $store (i64.add (local.get $block) (i64.extend_i32_u (local.get $at))) (i32.load8_u (local.get $at)))
            (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 40))))
        (call $output (local.get $block) (i64.const 40))
        (i32.const 0)))"#;

async fn a_wasm_module_is_fetched_once_and_checked_against_its_hash(ns: Namespace) -> Result {
    arena(&ns, 0, json!({})).await?;
    let (module, source) = (wat::parse_str(COUNTING_MODULE)?, Endpoint::start(Some(Pki::shared())).await?);
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &module);
    let hash: String = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    source.reply(200, module);
    let wasm = json!({"from": {"url": source.spec}, "function": "count", "hash": "0".repeat(64)});
    ns.create(&autoscaler(1, &json!({"type": "Wasm", "wasm": wasm}))).await?;
    await_event(&ns, "which is not the policy's hash").await?;
    assert_eq!(replicas(&ns).await?, 0);

    ns.patch(Kind::AUTOSCALER, "auto", &json!({"spec": {"policy": {"wasm": {"hash": hash}}}})).await?;
    await_status(&ns, json!({"ableToScale": true})).await?;
    let downloads = source.requests().len();
    await_status(&ns, json!({"desiredReplicas": 3, "lastAppliedPolicy": "Wasm"})).await?;
    assert_eq!(source.requests().len(), downloads);
    Ok(())
}
