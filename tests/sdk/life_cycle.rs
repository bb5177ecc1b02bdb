//! The sidecar's timers, and how it stops.

use rig::{Kind, Namespace, Result, Signal, json};

use crate::sidecar::{NAME, Sidecar, await_stored, create_server, in_cluster, is_in, own_account, stored};

const STATE: &str = "/status/state";
const END_REASON: &str = "/metadata/annotations/usher.dev~1end-reason";

async fn a_change_of_state_does_not_wait_and_takes_earlier_metadata_with_it(ns: Namespace) -> Result {
    create_server(&ns, &json!({"status": {"state": "Scheduled"}})).await?;
    let sidecar = Sidecar::start(&in_cluster(&ns, own_account(&ns)).env("REQUESTS_RATE_LIMIT", "1h")).await?;
    let mut watch = sidecar.watch().await?;
    watch.next().await?;

    sidecar.set_label("map", "dust").await?;
    sidecar.call("POST /ready", "").await?;
    let server = watch.next().await?;
    assert!(is_in("RequestReady")(&server));
    assert_eq!(server.object_meta.unwrap().labels["agones.dev/sdk-map"], "dust");
    Ok(())
}

async fn a_reservation_runs_out_even_if_the_sidecar_restarts(ns: Namespace) -> Result {
    let sidecar = Sidecar::beside(&ns, &json!({})).await?;
    sidecar.call("POST /reserve", r#"{"seconds":600}"#).await?;
    let until = await_stored(&ns, STATE, "Reserved").await?["status"]["reservedUntil"].take();
    let until: jiff::Timestamp = serde_json::from_value(until)?;
    assert!((300..=600).contains(&jiff::Timestamp::now().duration_until(until).as_secs()));
    sidecar.kill();

    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    ns.patch(Kind::GAME_SERVER, NAME, &json!({"status": {"reservedUntil": soon}})).await?;
    let _restarted = Sidecar::start(&in_cluster(&ns, own_account(&ns))).await?;
    let server = await_stored(&ns, STATE, "RequestReady").await?;
    assert!(jiff::Timestamp::now() >= soon && server["status"]["reservedUntil"].is_null());
    Ok(())
}

async fn missed_pings_make_the_server_unhealthy_for_good(ns: Namespace) -> Result {
    let health =
        json!({"disabled": false, "periodSeconds": 1, "failureThreshold": 2, "initialDelaySeconds": 600});
    let sidecar = Sidecar::beside(&ns, &json!({"spec": {"health": health}})).await?;
    assert_eq!(sidecar.probe("/gshealthz").await?, 200);

    await_stored(&ns, STATE, "Unhealthy").await?;
    assert_eq!([sidecar.probe("/gshealthz").await?, sidecar.probe("/healthz").await?], [500, 200]);
    sidecar.call("POST /ready", "").await?;
    assert!(sidecar.terminate().await?.success());
    assert_eq!(stored(&ns).await?["status"]["state"], "Unhealthy");
    Ok(())
}

async fn a_claim_window_shuts_down_a_server_only_if_no_player_comes(ns: Namespace) -> Result {
    let window = json!({"usher.dev/claim-window": "1s", "usher.dev/claim-signal": "list:players"});
    let other = ns.plane().namespace().await?;
    let windowed = json!({"metadata": {"annotations": window}});
    let (claimed, _unclaimed) =
        (Sidecar::beside(&ns, &windowed).await?, Sidecar::beside(&other, &windowed).await?);
    let allocated = json!({"status": {"state": "Allocated"}});

    claimed.call("POST /v1beta1/lists/players:addValue", r#"{"value":"early"}"#).await?;
    ns.patch(Kind::GAME_SERVER, NAME, &allocated).await?;
    claimed.await_shown(STATE, "Allocated").await?;
    other.patch(Kind::GAME_SERVER, NAME, &allocated).await?;

    // This window began later, so the other has run out too, and stopping stores whatever came of that.
    assert_eq!(await_stored(&other, STATE, "Shutdown").await?.pointer(END_REASON), Some(&json!("unclaimed")));
    assert!(claimed.terminate().await?.success());
    assert_eq!(stored(&ns).await?["status"]["state"], "Allocated");
    Ok(())
}

async fn an_idle_limit_shuts_down_a_server_only_once_its_last_player_has_left(ns: Namespace) -> Result {
    let limit = json!({"usher.dev/idle-limit": "1s", "usher.dev/claim-signal": "list:players"});
    let empty = json!({"lists": {"players": {"values": []}}});
    let limited = json!({"metadata": {"annotations": limit}, "spec": empty, "status": empty});
    let other = ns.plane().namespace().await?;
    let (occupied, emptied) =
        (Sidecar::beside(&ns, &limited).await?, Sidecar::beside(&other, &limited).await?);

    for (ns, sidecar, players) in [(&ns, &occupied, &["a", "b"][..]), (&other, &emptied, &["a"])] {
        ns.patch(Kind::GAME_SERVER, NAME, &json!({"status": {"state": "Allocated"}})).await?;
        sidecar.await_shown(STATE, "Allocated").await?;
        for player in players {
            sidecar
                .call("POST /v1beta1/lists/players:addValue", &json!({"value": player}).to_string())
                .await?;
        }
        sidecar.call("POST /v1beta1/lists/players:removeValue", r#"{"value":"a"}"#).await?;
    }

    // This player left later, so the other's limit has passed too, and stopping stores whatever came of that.
    assert_eq!(await_stored(&other, STATE, "Shutdown").await?.pointer(END_REASON), Some(&json!("idle")));
    assert!(occupied.terminate().await?.success());
    assert_eq!(stored(&ns).await?["status"]["state"], "Allocated");
    Ok(())
}

async fn a_native_sidecar_stores_what_is_pending_and_stops(ns: Namespace) -> Result {
    create_server(&ns, &json!({"status": {"state": "Allocated"}})).await?;
    let sidecar = Sidecar::start(&in_cluster(&ns, own_account(&ns)).env("REQUEST_RATE_LIMIT", "1h")).await?;
    let _open = sidecar.watch().await?;
    sidecar.set_label("winner", "blue").await?;

    assert!(sidecar.terminate().await?.success());
    assert_eq!(stored(&ns).await?["metadata"]["labels"]["agones.dev/sdk-winner"], "blue");
    Ok(())
}

async fn a_plain_sidecar_outlasts_sigterm_until_its_game_shuts_down(ns: Namespace) -> Result {
    create_server(&ns, &json!({"status": {"state": "Scheduled"}})).await?;
    let plain = in_cluster(&ns, own_account(&ns)).env("FEATURE_GATES", "SidecarContainers=false");
    assert!(Sidecar::start(&plain).await?.terminate().await?.success(), "its game never began");

    let sidecar = Sidecar::start(&plain).await?;
    sidecar.call("POST /allocate", "").await?;
    sidecar.signal(Signal::SIGTERM)?;
    sidecar.logged("serving until the game has shut down").await?;
    sidecar.set_label("winner", "blue").await?;
    await_stored(&ns, "/metadata/labels/agones.dev~1sdk-winner", "blue").await?;
    let impatient = Sidecar::start(&plain.args(["--graceful-termination=false"])).await?;
    assert!(impatient.terminate().await?.success());

    sidecar.call("POST /shutdown", "").await?;
    assert!(sidecar.exited().await?.success());
    assert_eq!(stored(&ns).await?["status"]["state"], "Shutdown");
    Ok(())
}

rig::on_both!(
    a_change_of_state_does_not_wait_and_takes_earlier_metadata_with_it,
    a_reservation_runs_out_even_if_the_sidecar_restarts,
    missed_pings_make_the_server_unhealthy_for_good,
    a_claim_window_shuts_down_a_server_only_if_no_player_comes,
    an_idle_limit_shuts_down_a_server_only_once_its_last_player_has_left,
    a_native_sidecar_stores_what_is_pending_and_stops,
    a_plain_sidecar_outlasts_sigterm_until_its_game_shuts_down,
);
