//! What the games of `usher dev` are given, and what follows when they crash.

use std::fs;

use rig::{Result, Value, ensure, eventually, fixtures::fleet, json, scratch_dir};
use tokio::net::UdpSocket;

use crate::running::*;

const SERVER: &str = "/spec/template/spec";

/// The value of `-f` that loads `objects` into `us` alone.
fn in_us(objects: &[Value]) -> Result<String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    Ok(format!("us={}", directory_of(&[("game.json", &list.to_string())])?))
}

#[tokio::test]
async fn servers_without_host_ports_each_run_and_can_be_reached() -> Result {
    let mut arena = fleet("arena", 2);
    arena.pointer_mut(SERVER).unwrap()["ports"][0]["portPolicy"] = "None".into();
    let dev = Dev::start(&["-f", &in_us(&[arena])?]).await?;

    assert!(!dev.log().contains("the game command"), "{}", dev.log());
    for _ in 0..2 {
        let server = dev.server("").await?;
        assert!(play(&server, "MATCH").await?.contains(server["gameServerName"].as_str().unwrap()));
    }
    Ok(())
}

#[tokio::test]
async fn a_game_gets_its_templates_variables_and_the_rest_are_named() -> Result {
    let mut arena = fleet("arena", 1);
    let container = &mut arena.pointer_mut(SERVER).unwrap()["template"]["spec"]["containers"][0];
    container["envFrom"] = json!([{"prefix": "GAME_", "configMapRef": {"name": "rules"}}]);
    container["env"] = json!([
        {"name": "PORT", "value": "7654"},
        {"name": "PATH", "value": "/only/in/the/image"},
        {"name": "MAP", "value": "$(GAME_MODE)-docks:$(PORT)"},
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}},
        {"name": "LICENCE", "valueFrom": {"secretKeyRef": {"name": "vendor", "key": "licence"}}},
    ]);
    let manifests = in_us(&[
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rules"}, "data": {"MODE": "duel"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"token": "é 1"}}),
        arena,
    ])?;
    let seen = scratch_dir("game")?.join("seen");
    let game = r#"echo "$MAP $POD $NODE $TOKEN ${LICENCE-unset} $2" >"$1"; exec "$0" example-game"#;
    let command = ["sh", "-c", game, USHER, seen.to_str().unwrap(), "$(GAME_MODE)"];
    let dev = Dev::start(&[&["-f", &manifests, "--"][..], &command].concat()).await?;

    let server = dev.server("").await?;

    let (name, port) = (server["gameServerName"].as_str().unwrap(), &server["ports"][0]["port"]);
    assert_eq!(fs::read_to_string(seen)?, format!("duel-docks:{port} {name} us-node é 1 unset duel\n"));
    assert!(play(&server, "hello").await?.starts_with("ACK"));
    dev.logged(r#"LICENCE: the Secret "vendor" is not loaded"#).await?;
    dev.logged("PORT: usher dev sets that variable itself").await?;
    assert_eq!(dev.log().matches("the game does not get").count(), 2, "{}", dev.log());
    Ok(())
}

#[tokio::test]
async fn crashes_in_a_match_are_reported_and_are_no_crash_loop() -> Result {
    let dev = Dev::start(&["-f", &in_us(&[fleet("arena", 1)])?]).await?;
    let player = UdpSocket::bind("127.0.0.1:0").await?;

    for crashes in 1..=4 {
        let server = dev.server("").await?;
        player.send_to(b"CRASH", format!("127.0.0.1:{}", server["ports"][0]["port"])).await?;
        eventually("the crash is reported", || async {
            ensure!(dev.log().matches("told to crash").count() == crashes, "not yet");
            Ok(())
        })
        .await?;
        assert!(!dev.log().contains("keeps crashing"), "{}", dev.log());
    }
    Ok(())
}

#[tokio::test]
async fn a_game_whose_last_player_has_left_is_shut_down_at_its_idle_limit() -> Result {
    let limit = json!({"usher.dev/idle-limit": "1s", "usher.dev/claim-signal": "counter:players"});
    let template =
        json!({"metadata": {"annotations": limit}, "spec": {"counters": {"players": {"capacity": 4}}}});
    let arena = rig::fixtures::merged(fleet("arena", 1), &json!({"spec": {"template": template}}));
    let port = scratch_dir("game")?.join("port");
    let game = r#"echo "$AGONES_SDK_HTTP_PORT" >"$1"; exec "$0" example-game"#;
    let dev =
        Dev::start(&["-f", &in_us(&[arena])?, "--", "sh", "-c", game, USHER, port.to_str().unwrap()]).await?;
    let counter = format!("http://127.0.0.1:{}/v1beta1/counters/players", fs::read_to_string(port)?.trim());

    let server = dev.server("").await?;
    for step in [1, -1] {
        shell(&format!(r#"curl -fsS -X PATCH -d '{{"countDiff": {step}}}' {counter}"#)).await?.success()?;
    }

    let api = dev.api("us").await?;
    eventually("its sidecar says that it was idle", || async {
        let events = api.list(&rig::Kind::EVENT.collection(Some("default"))).await?;
        let is_it =
            |it: &Value| it["reason"] == "Idle" && it["involvedObject"]["name"] == server["gameServerName"];
        ensure!(events.iter().any(is_it), "it has not");
        Ok(())
    })
    .await
}
