//! Series that name a Fleet or a cluster go when it does.

use rig::{
    ControlPlane, Kind, Nodes, NodesOptions, Pki, Request, Result, Store, Usher, block_on, ensure,
    eventually, fixtures,
};

use crate::support::USHER;

const REQUESTS: &str = "agones_gameserver_allocations_duration_seconds_count";

async fn until_no_series_names(usher: &Usher, name: &str) -> Result {
    eventually(&format!("no series names {name}"), || async {
        let (text, quoted) = (usher.metrics().await?.text, format!("{name:?}"));
        let left = text.lines().find(|line| line.contains(&quoted));
        ensure!(left.is_none(), "there is {left:?}");
        Ok(())
    })
    .await
}

/// It has a control plane of its own, since controllers would act on the other tests' servers.
#[test]
fn a_deleted_fleet_or_policy_takes_its_series_with_it_and_no_others() {
    block_on(async {
        let plane = ControlPlane::start(Store::Embedded, USHER).await?;
        let _nodes =
            Nodes::start(plane.api(), NodesOptions { bind: true, ..NodesOptions::default() }).await?;
        let (ns, region) =
            (plane.namespace().await?, Usher::serve(&plane, "gateway,controllers").start().await?);
        let policy = fixtures::remote_policy("eu", 1, 100, ns.name(), &[region.address()]);
        let fleets = ["stays", "goes"].map(|name| fixtures::fleet(name, 1));
        ns.create_all([&fleets[..], &[policy, fixtures::client_secret(Pki::shared())]].concat()).await?;
        ns.await_servers("Ready", 2).await?;
        let door = Usher::gateway(&plane).start().await?;
        eventually("the front door knows the region's Fleets", || async {
            ensure!(
                door.metrics().await?.sum("usher_cluster_report_current", &[]) == 1.0,
                "it has no report"
            );
            Ok(())
        })
        .await?;
        for fleet in ["stays", "goes"] {
            let request = Request::routed(ns.name(), fleet);
            eventually("it is served", || async { Ok(door.grpc().allocate(&request).await?) }).await?;
        }
        let has_series_of = async |fleet| {
            let (at_door, at_region, labels) =
                (door.metrics().await?, region.metrics().await?, [("fleet_name", fleet)]);
            for name in [
                REQUESTS,
                "agones_gameserver_state_duration_count",
                "agones_gameserver_creation_duration_count",
            ] {
                ensure!(at_region.sum(name, &labels) > 0.0, "the region has no {name} for {fleet}");
            }
            ensure!(at_door.sum(REQUESTS, &labels) == 1.0, "the front door has no request for {fleet}");
            Ok(())
        };
        eventually("both have series", || has_series_of("goes")).await?;

        ns.delete(Kind::FLEET, "goes").await?;
        tokio::try_join!(until_no_series_names(&region, "goes"), until_no_series_names(&door, "goes"))?;
        has_series_of("stays").await?;
        ensure!(door.metrics().await?.sum("usher_cluster_calls_total", &[("cluster", "eu")]) >= 2.0);

        ns.delete(Kind::POLICY, "eu").await?;
        until_no_series_names(&door, "eu").await
    });
}
