//! `usher servers`.

use std::process::Command;

use rig::{Kind, Namespace, Pki, Process, Result, ensure, eventually, json};

use crate::{listing::in_play, world::World};

rig::on_real!(it_lists_and_follows_every_region_and_names_a_gap);

fn servers(world: &World, flags: &[&str]) -> Command {
    let (Pki { ca, client, .. }, mut command) = (Pki::shared(), Command::new(world.eu.plane().usher()));
    command
        .args(["servers", "-n", world.eu.name(), "--endpoint", &world.door.address().to_string()])
        .args(flags);
    command
        .arg("--cacert")
        .arg(&ca.file)
        .arg("--cert")
        .arg(client.certificate_file())
        .arg("--key")
        .arg(client.key_file());
    command
}

async fn it_lists_and_follows_every_region_and_names_a_gap(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    world.add("eu", "lobby", 0, &in_play("m-1", &["bob"])).await?;
    world.add("us", "lobby", 0, &in_play("m-2", &["ada", "\u{1b}[2J"])).await?;
    let find_ada = async |code| {
        let output = rig::run(&mut servers(&world, &["--list-contains", "players=ada"]), "").await?;
        ensure!(output.status.code() == Some(code), "{}", output.stderr);
        ensure!(output.stdout.contains("us-lobby-0") == (code == 0), "{}", output.stdout);
        Ok(output)
    };

    let found = eventually("it finds the player", || find_ada(0)).await?.stdout;
    assert!(!found.contains("eu-lobby-0") && !found.contains('\u{1b}'), "{found}");

    let watch = Process::spawn("usher servers", &mut servers(&world, &["--watch"]))?;
    watch.logged("us-lobby-0  Allocated").await?;
    world.us.patch(Kind::GAME_SERVER, "us-lobby-0", &json!({"status": {"state": "Unhealthy"}})).await?;
    watch.logged("us-lobby-0  ended: crashed").await?;

    world.link.refuse().await;
    watch.logged("us cannot be reached").await?;
    let gap = find_ada(4).await?.stderr;
    assert!(gap.contains("us could not be asked") && !gap.contains("No server matches"), "{gap}");
    Ok(())
}
