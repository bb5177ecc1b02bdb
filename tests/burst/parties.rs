//! Requests that each name their own players, all at once and through a front door.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use rig::{ControlPlane, Pki, Request, Store, Usher, block_on, fixtures, json};

const SERVERS: usize = 3000;
const PARTIES: usize = 300;

/// Rejoins the match of any of its four players, or else starts one.
fn party(namespace: &str, number: usize) -> Request {
    let players: Vec<_> = (0..4).map(|seat| format!("player-{number}-{seat}")).collect();
    let fleet = json!({"agones.dev/fleet": "arena"});
    let rejoins = players.iter().map(|player| {
        json!({"matchLabels": fleet, "gameServerState": "ALLOCATED", "lists": {"players": {"containsValue": player}}})
    });
    Request::new(&json!({
        "namespace": namespace,
        "multiClusterSetting": {"enabled": true},
        "gameServerSelectors": Vec::from_iter(rejoins.chain([json!({"matchLabels": fleet})])),
        "lists": {"players": {"addValues": players}},
    }))
}

#[test]
fn a_burst_of_parties_does_not_make_a_region_on_one_thread_look_silent() {
    block_on(async {
        let _alone = crate::MACHINE.lock().await;
        let [home, away] =
            [(); 2].map(|()| ControlPlane::start(Store::Embedded, env!("CARGO_BIN_EXE_usher")));
        let (home, away) = tokio::try_join!(home, away)?;
        let (ns, remote) = (home.namespace().await?, away.namespace().await?);
        let lists = json!({"status": {"lists": {"players": {"capacity": 8}}}});
        let servers = fixtures::fleet_servers("arena", SERVERS).into_iter();
        remote.create_all(servers.map(|server| fixtures::merged(server, &lists)).collect()).await?;
        let region = Usher::gateway(&away).flag("--threads", "1").start().await?;
        ns.create(&fixtures::client_secret(Pki::shared())).await?;
        ns.create(&fixtures::remote_policy("eu", 1, 100, remote.name(), &[region.address()])).await?;
        let door = Usher::gateway(&home).start().await?;
        let (client, parties) =
            (door.grpc(), Vec::from_iter((0..PARTIES).map(|number| party(ns.name(), number))));

        let given = try_join_all(parties.iter().map(|party| client.allocate(party))).await?;

        assert_eq!(given.iter().map(|server| &server.name).collect::<BTreeSet<_>>().len(), PARTIES);
        let (at_door, at_region) = (door.metrics().await?, region.metrics().await?);
        assert_eq!(at_door.sum("usher_cluster_calls_total", &[]), PARTIES as f64, "a call was made again");
        assert_eq!(at_door.get("usher_revocations_pending", &[]), None, "a call was given up");
        assert_eq!(at_region.get("usher_undos_total", &[]), None);
        assert_eq!(at_region.get("usher_indexed_servers", &[("state", "Allocated")]), Some(PARTIES as f64));
        assert_eq!(client.allocate(&parties[7]).await?.name, given[7].name, "a party finds its match again");
        Ok(())
    });
}
