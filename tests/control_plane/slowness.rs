//! Some calls are throttled or slow, and the API server is otherwise well.

use std::time::Duration;

use rig::{
    Calls, Context, Fault, HttpProxy, Kind, Namespace, Request, Result, Usher, ensure, fixtures, json,
};
use tokio::time::sleep;

use crate::world::{Gateway, SlowWebhook, podless};

crate::in_turn!(a_write_that_is_slow_in_a_webhook_costs_only_its_request);
rig::on_real!(a_list_goes_on_from_the_page_that_was_throttled, a_rare_429_holds_up_no_other_write);

async fn a_write_that_is_slow_in_a_webhook_costs_only_its_request(ns: Namespace) -> Result {
    let slow = json!({"metadata": {"labels": {"slow": ns.name()}}});
    let servers =
        fixtures::fleet_servers("slow", 2).into_iter().map(|it| podless(fixtures::merged(it, &slow)));
    ns.create_all(servers.collect()).await?;
    Gateway::stock(&ns).await?;
    let webhook = SlowWebhook::register(&ns, 6).await?;
    webhook.hold_a_call(&ns, ns.api()).await?;
    let gateway = Gateway::start(&ns, ns.plane().kubeconfig_of("gateway")).await?;
    let (slow, room) = (Request::routed(ns.name(), "slow"), gateway.room(&json!({})));

    // First with nothing else to show that the API server works, and then among other calls.
    for has_other_calls in [false, true] {
        let check = async || {
            let is_healthy = gateway.process.metrics().await?.sum("usher_api_server_healthy", &[]) == 1.0;
            ensure!(is_healthy, "the cluster is called failing");
            if has_other_calls {
                gateway.allocate(&room).await.context("another call failed")?;
            }
            Ok(())
        };
        let meanwhile = async {
            loop {
                check().await?;
                sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::select! {
            answer = gateway.allocate(&slow) => drop(answer.expect_err("its write takes too long")),
            failed = meanwhile => return failed,
        }
        check().await?;
    }
    Ok(())
}

async fn a_list_goes_on_from_the_page_that_was_throttled(ns: Namespace) -> Result {
    ns.create_all(fixtures::fleet_servers("many", 450)).await?;
    let start = async |role| {
        let proxy = HttpProxy::api_server(ns.plane(), role).await?;
        proxy.inject(Calls::All, Fault::ThrottleEvery(3));
        // The controllers are only to fill their caches, and leave other tests' objects alone.
        proxy.inject(Calls::Path("/leases/"), Fault::Hang);
        let usher = Usher::serve(ns.plane(), role).flag("--kubeconfig", proxy.kubeconfig()).start().await?;
        rig::Result::<_>::Ok((usher, proxy))
    };

    let (gateway, controllers) = tokio::try_join!(start("gateway"), start("controllers"))?;

    // Five pages take seven calls. A list that began again at each 429 would never end.
    for (_, proxy) in [gateway, controllers] {
        let calls = proxy.count("GET gameservers");
        assert!(calls >= 7, "{calls} calls");
    }
    Ok(())
}

async fn a_rare_429_holds_up_no_other_write(ns: Namespace) -> Result {
    Gateway::stock(&ns).await?;
    let proxy = HttpProxy::api_server(ns.plane(), "gateway").await?;
    let gateway = Gateway::start(&ns, proxy.kubeconfig()).await?;
    proxy.inject(Calls::Writes, Fault::ThrottleEvery(10));

    // A forwarded call does not wait out a 429, since its front door has other clusters to try.
    let mut refused = 0;
    for call in 0..20 {
        let request = Request::new(&json!({
            "namespace": ns.name(),
            "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": "lobby"}, "gameServerState": "ALLOCATED"}],
            "counters": {"rooms": {"action": "Increment", "amount": 1}},
        }));
        let forward = request.header("usher-attempt", &format!("{call:032x}"));
        refused += usize::from(gateway.client.allocate(&forward).await.is_err());
    }

    let throttled = proxy.count("PATCH gameservers") / 10;
    assert!(
        throttled >= 2 && refused <= throttled,
        "{refused} calls were refused for {throttled} throttled writes"
    );
    let lobby = ns.get(Kind::GAME_SERVER, "lobby-00000").await?;
    assert_eq!(lobby["status"]["counters"]["rooms"]["count"], 20 - refused);
    Ok(())
}
