//! The newcomer's path through `usher dev`.

use std::{fs, net::TcpListener, process::Command};

use rig::{Kind, Result, Signal, Value, ensure, eventually, run, scratch_dir};

use crate::running::*;

#[tokio::test]
async fn the_printed_lines_work_as_pasted_and_cross_regions() -> Result {
    if !rig::have(&["curl", "grpcurl", "kubectl"]) {
        return Ok(());
    }
    let dev = Dev::start(&[]).await?;

    for marker in [" allocate --endpoint", "  curl ", "  grpcurl "] {
        let answer = shell(&dev.printed(marker)).await?.success()?;
        assert!(answer.contains("arena-") && answer.contains("us-node"), "{marker}: {answer}");
    }

    dev.logged("eu    -> us: arena-").await?;
    let listing = shell(&dev.printed("kubectl --kubeconfig")).await?.success()?;
    assert_eq!(listing.matches(" Allocated ").count(), 3, "{listing}");
    Ok(())
}

#[tokio::test]
async fn a_match_is_played_and_ended_and_the_fleet_refills() -> Result {
    let dev = Dev::start(&["-f", &one_server()?]).await?;
    let first = dev.server("").await?;
    let name = first["gameServerName"].as_str().unwrap();

    assert!(play(&first, "hello").await?.starts_with("ACK: hello"));
    assert_ne!(region_of(&dev.server("").await?), region_of(&first), "a full region passes the request on");
    play(&first, "EXIT").await?;

    dev.logged(&format!("{name} is Shutdown")).await?;
    let next = dev.server(&format!("--policy-label usher.dev/region={}", region_of(&first))).await?;
    assert_ne!(next["gameServerName"], name);
    assert!(play(&next, "again").await?.starts_with("ACK: again"));
    Ok(())
}

#[tokio::test]
async fn a_cut_or_silent_region_is_passed_over_until_it_heals() -> Result {
    let dev = Dev::start(&["-f", &one_server()?]).await?;
    let served_by = async || {
        Ok::<_, rig::Error>(
            dev.allocate("--state allocated,ready -o json").await?.success()?.parse::<Value>()?,
        )
    };
    dev.await_served_by(&["us"]).await?;

    let cut = dev.printed(" dev cut us");
    assert!(shell(&cut).await?.success()?.starts_with("us is cut off"));
    assert_ne!(region_of(&served_by().await?), "us");
    shell(&cut.replace(" dev cut ", " dev heal ")).await?.success()?;
    dev.await_served_by(&["us"]).await?;

    dev.type_line("silence mars")?;
    dev.logged(r#"no region is called "mars""#).await?;
    dev.type_line("silence us")?;
    dev.logged("is silent").await?;
    assert_ne!(region_of(&served_by().await?), "us");
    dev.type_line("heal us")?;
    dev.await_served_by(&["us"]).await
}

#[tokio::test]
async fn stopping_leaves_no_process_or_file_behind() -> Result {
    for signal in [Signal::SIGINT, Signal::SIGHUP] {
        let ids = scratch_dir("games")?.join("ids");
        let game = r#"echo $$ >>"$1"; exec "$0" example-game"#;
        let dev =
            Dev::start(&["-f", &one_server()?, "--", "sh", "-c", game, USHER, ids.to_str().unwrap()]).await?;
        dev.server("").await?;

        dev.signal(signal)?;

        assert!(dev.exited().await?.success(), "{}", dev.log());
        assert!(!dev.directory.exists());
        let ids = fs::read_to_string(ids)?;
        assert!(ids.lines().count() >= 3, "{ids}");
        for id in ids.lines() {
            assert!(!shell(&format!("kill -0 {id}")).await?.status.success(), "game {id} is still running");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_directory_serves_one_run_at_a_time_even_after_a_crash() -> Result {
    let args = ["-f", &one_server()?];
    let first = Dev::start(&args).await?;

    let second = Dev::spawn(first.directory.clone(), &args).await?;
    assert!(!second.exited().await?.success());
    assert!(second.log().contains("another `usher dev` is running"), "{}", second.log());
    first.server("").await?;

    first.kill();
    let cut = shell(&first.printed(" dev cut us")).await?;
    assert!(cut.stderr.contains("no `usher dev` is running"), "{cut:?}");
    let third = Dev::spawn(first.directory.clone(), &args).await?;
    third.logged("kubectl --kubeconfig").await?;
    third.server("").await.map(drop)
}

#[tokio::test]
async fn what_stops_the_start_is_named_and_nothing_is_lost() -> Result {
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let port = taken.local_addr()?.port().to_string();
    let (fresh, used) = (scratch_dir("dev")?.join("run"), directory_of(&[("ca.crt", "precious")])?);
    let fresh = fresh.to_str().unwrap();

    for (args, mention) in [
        (vec!["--dir", fresh, "--port", &port], format!("cannot use port {port} for eu")),
        (vec!["--dir", fresh, "--port", "0", "--", "./no-such-game"], "no-such-game".into()),
        (vec!["--dir", &used, "--port", "0"], "it is not empty".into()),
    ] {
        let outcome = run(Command::new(USHER).arg("dev").args(args), "").await?;
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(&mention), "{outcome:?}");
        assert!(!fs::exists(fresh)?);
    }
    assert_eq!(fs::read_to_string(format!("{used}/ca.crt"))?, "precious");
    Ok(())
}

#[tokio::test]
async fn a_game_that_keeps_crashing_is_reported_with_its_last_words() -> Result {
    let args = ["-f", &one_server()?, "--", "sh", "-c", "echo no licence file; exit 3"];
    let dev = Dev::spawn(scratch_dir("dev")?, &args).await?;

    assert!(dev.logged("the game command").await?.contains("no licence file"));
    Ok(())
}

#[tokio::test]
async fn writes_by_kubeconfig_pass_admission_and_reach_the_controllers() -> Result {
    let dev = Dev::start(&["-f", &one_server()?]).await?;
    let (api, fleet) = (dev.api("asia").await?, Kind::FLEET.object("default", "arena"));

    let refusal = api.patch(&fleet, &rig::json!({"spec": {"replicas": -1}})).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("spec.replicas"), "{refusal:#}");

    api.patch(&format!("{fleet}/scale"), &rig::json!({"spec": {"replicas": 2}})).await?;
    eventually("two servers are Ready", || async {
        ensure!(api.get(&fleet).await?["status"]["readyReplicas"] == 2);
        Ok(())
    })
    .await
}
