//! Every file in `config/` does what it says.

use std::fs;

use rig::{Code, Kind, Namespace, Request, Result, Usher, fixtures};

use crate::{allocate::allocate, running::*};

rig::on_real!(
    the_settings_start_their_roles,
    the_access_rules_keep_the_matchmaker_to_its_namespace,
    the_manifests_pass_a_real_api_server,
    the_allocation_fills_a_server_first
);

fn sample(name: &str) -> String {
    format!("{}/config/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn no_sample_goes_untested() -> Result {
    let tests = include_str!("samples.rs");
    for folder in ["", "dev/"] {
        for entry in fs::read_dir(sample(folder))? {
            let name = format!("{folder}{}", entry?.file_name().display());
            assert!(name == "dev" || tests.contains(&format!("sample({name:?})")), "{name} has no test");
        }
    }
    Ok(())
}

async fn the_settings_start_their_roles(ns: Namespace) -> Result {
    // Controllers act on the whole cluster, so these get one of their own.
    let ns = rig::ControlPlane::start(rig::Store::Embedded, ns.plane().usher()).await?.namespace().await?;
    let with = |file, roles| Usher::serve(ns.plane(), roles).without("--roles").flag("--config", file);
    let request = Request::fleet(ns.name(), "arena");

    let region = with(sample("region.yaml"), "gateway,extensions").start().await?;
    ns.create(&fixtures::fleet("arena", 1)).await?;
    ns.await_field(Kind::FLEET, "arena", "/status/replicas", 1).await?;
    assert_eq!(region.grpc().allocate(&request).await.unwrap_err().code, Code::ResourceExhausted);

    let front_door = with(sample("front-door.yaml"), "gateway").start().await?;
    assert_eq!(front_door.grpc().allocate(&request).await.unwrap_err().code, Code::FailedPrecondition);
    Ok(())
}

async fn the_manifests_pass_a_real_api_server(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    // A dry run, so that no gateway ever dials the sample's hosts.
    for file in [sample("policies.yaml"), sample("dev/fleets.yaml")] {
        let applied = ns
            .kubectl(&["apply", "--dry-run=server", "--validate=strict", "-f", &file], "")
            .await?
            .success()?;
        assert_eq!(applied.lines().count(), 3, "{applied}");
    }
    Ok(())
}

async fn the_allocation_fills_a_server_first(ns: Namespace) -> Result {
    ns.create_all(fixtures::shared_servers("lobby", 2, "rooms", 2)).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let manifest = fs::read_to_string(sample("allocation.yaml"))?;

    for (rooms, in_use) in [("1 of 2", 1), ("2 of 2", 1), ("1 of 2", 2)] {
        let answer = allocate(&ns, gateway.address(), "-f -", &manifest).await?.success()?;
        assert!(answer.contains(rooms), "{answer}");
        assert_eq!(ns.servers_in("Allocated").await?.len(), in_use);
    }
    Ok(())
}

#[tokio::test]
async fn the_request_reaches_a_game_of_the_example_fleets() -> Result {
    let dev = Dev::start(&[]).await?;
    let printed = dev.printed(" allocate --endpoint").replace(" --fleet arena", "");
    let line = format!("{printed} -o json -f '{}'", sample("request.json"));

    let reply = shell(&line).await?.success()?.parse()?;

    rig::eventually("the game knows its match", || async {
        let known: rig::Value = play(&reply, "MATCH").await?.parse()?;
        rig::ensure!(known["annotations"]["map"] == "docks", "it knows {known}");
        Ok(())
    })
    .await?;
    // More than the Fleet starts with, so its autoscaler has to add some.
    for _ in 0..3 {
        dev.server("--policy-label usher.dev/region=us").await?;
    }
    Ok(())
}

async fn the_access_rules_keep_the_matchmaker_to_its_namespace(ns: Namespace) -> Result {
    let gateway = Usher::gateway(ns.plane()).flag("--access-rules", sample("access.yaml")).start().await?;

    for (namespace, code) in [("default", Code::ResourceExhausted), (ns.name(), Code::PermissionDenied)] {
        let refusal = gateway.grpc().allocate(&Request::fleet(namespace, "none")).await.unwrap_err();
        assert_eq!(refusal.code, code, "{refusal}");
    }
    Ok(())
}
