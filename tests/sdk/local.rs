//! Local mode and conformance mode.

use std::fs;

use rig::{Result, scratch_file};

use crate::sidecar::{Sidecar, conformance, is_in, local};

fn manifest(state: &str) -> String {
    let yaml = format!("kind: GameServer\nmetadata:\n  name: mine\nstatus:\n  state: {state}\n");
    format!("\u{feff}{yaml}  counters:\n    rooms: {{count: 2, capacity: 4}}\n").replace('\n', "\r\n")
}

#[tokio::test]
async fn each_save_of_the_file_replaces_the_object_and_a_bad_one_is_ignored() -> Result {
    let file = scratch_file("gameserver.yaml", manifest("Scheduled"))?;
    let sidecar = Sidecar::start(&local().flag("-f", &file)).await?;
    let mut watch = sidecar.watch().await?;
    assert_eq!(watch.next().await?.object_meta.unwrap().name, "mine");
    assert_eq!(sidecar.call("GET /v1beta1/counters/rooms", "").await?["count"], "2");

    fs::write(&file, manifest("Allocated"))?;
    watch.until(is_in("Allocated")).await?;

    fs::write(&file, manifest("Playing"))?;
    assert!(sidecar.logged("keeping the GameServer as it was").await?.contains("status.state"));
    sidecar.await_shown("/status/state", "Allocated").await?;

    fs::rename(scratch_file("saved.yaml", manifest("Reserved"))?, &file)?;
    watch.until(is_in("Reserved")).await.map(drop)
}

#[tokio::test]
async fn a_file_that_cannot_be_used_stops_the_start_by_name() -> Result {
    for (file, cause) in [
        (scratch_file("empty.yaml", "")?, "0 documents"),
        (scratch_file("fleet.yaml", "kind: Fleet")?, "not GameServer"),
        (scratch_file("typo.yaml", "Status: {state: Ready}")?, r#""Status" is none of"#),
        (scratch_file("two.yaml", "kind: GameServer\n---\nkind: GameServer")?, "2 documents"),
        (scratch_file("gone.yaml", "")?.with_extension("yml"), "No such file"),
    ] {
        let process = local().env("FILE", &file).spawn()?;
        assert!(!process.exited().await?.success());
        let log = process.log();
        assert!(log.contains(cause) && log.contains(file.to_str().unwrap()), "{log}");
    }
    Ok(())
}

#[tokio::test]
async fn any_change_applies_at_once_and_reaches_watchers() -> Result {
    let sidecar = Sidecar::start(&local()).await?;
    let mut watch = sidecar.watch().await?;
    watch.next().await?;

    sidecar.call("PATCH /v1beta1/counters/rooms", r#"{"capacity":0}"#).await?;
    assert_eq!(watch.next().await?.status.unwrap().counters["rooms"].count, 0);
    sidecar.call("POST /shutdown", "").await?;
    sidecar.call("POST /reserve", r#"{"seconds":1}"#).await?;
    for state in ["Shutdown", "Reserved", "Ready"] {
        assert_eq!(watch.next().await?.status.unwrap().state, state);
    }
    Ok(())
}

#[tokio::test]
async fn conformance_fails_on_a_missing_an_extra_or_a_wrongly_made_call() -> Result {
    let sidecar = Sidecar::start(&conformance("ready,setlabel,shutdown")).await?;
    sidecar.call("POST /ready", "").await?;
    sidecar.call("POST /allocate", "").await?;
    sidecar.set_label("created", "not-the-timestamp").await?;

    assert_eq!(sidecar.terminate().await?.code(), Some(1));
    assert!(sidecar.log().contains(r#"missing ["setlabel", "shutdown"], unexpected ["allocate"]"#));
    Ok(())
}

#[tokio::test]
async fn a_timeout_ends_both_modes_with_their_verdict() -> Result {
    for (launch, code) in [(local(), 0), (conformance("ready"), 1)] {
        assert_eq!(launch.env("TIMEOUT", "1").spawn()?.exited().await?.code(), Some(code));
    }
    Ok(())
}
