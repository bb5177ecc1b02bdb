//! The two annotations that change when a Fleet is scaled.

use rig::{Kind, Namespace, Request, Result, Value, fixtures::merged, json};

use crate::{NEVER, arena, autoscaler, await_status, buffer, endpoint::Endpoint, replicas};

rig::on_both!(
    an_allocation_grows_the_fleet_at_once_only_when_asked,
    the_window_holds_a_fleet_up_but_never_down
);

fn annotation(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

async fn an_allocation_grows_the_fleet_at_once_only_when_asked(ns: Namespace) -> Result {
    let gateway = arena(&ns, 3, json!({})).await?.usher.grpc();
    let allocate = async |allocated: usize| {
        gateway.allocate(&Request::fleet(ns.name(), "arena")).await?;
        ns.await_field(Kind::FLEET, "arena", "/status/allocatedReplicas", allocated).await
    };
    ns.create(&autoscaler(NEVER, &buffer(3, 9))).await?;
    await_status(&ns, json!({"desiredReplicas": 3})).await?;
    allocate(1).await?;
    allocate(2).await?;
    assert_eq!(replicas(&ns).await?, 3);

    ns.patch(Kind::AUTOSCALER, "auto", &annotation("usher.dev/scale-on-allocation", "true")).await?;
    await_status(&ns, json!({"desiredReplicas": 5})).await?;
    allocate(3).await?;
    await_status(&ns, json!({"desiredReplicas": 6})).await?;
    ns.await_servers("Ready", 3).await.map(drop)
}

async fn the_window_holds_a_fleet_up_but_never_down(ns: Namespace) -> Result {
    const WINDOW: &str = "usher.dev/scale-down-window";
    arena(&ns, 2, json!({})).await?;
    let webhook = Endpoint::start(None).await?;
    webhook.ask_for(3);
    ns.create(&merged(autoscaler(1, &webhook.policy()), &annotation(WINDOW, "1h"))).await?;
    await_status(&ns, json!({"desiredReplicas": 3})).await?;

    webhook.ask_for(1);
    webhook.await_calls(3).await?;
    assert_eq!(replicas(&ns).await?, 3);

    ns.patch(Kind::AUTOSCALER, "auto", &annotation(WINDOW, "2s")).await?;
    await_status(&ns, json!({"desiredReplicas": 1})).await?;
    assert_eq!(replicas(&ns).await?, 1);
    Ok(())
}
