use rig::{Kind, Namespace, Result, Value, json};

use crate::world::World;

rig::on_real!(
    a_dry_run_counts_each_clause_in_each_region_and_writes_nothing,
    the_command_prints_it_for_a_person
);

async fn stocked(ns: Namespace) -> Result<World> {
    let world = World::start(ns).await?;
    let rooms = |count| json!({"status": {"counters": {"rooms": {"count": count, "capacity": 4}}}});
    world.add("us", "arena", 0, &json!({})).await?;
    world.add("us", "lobby", 9, &json!({"status": {"state": "Starting"}})).await?;
    world.stock("us", "lobby", 2, &rooms(3)).await?;
    world.stock("eu", "lobby", 1, &rooms(0)).await?;
    Ok(world)
}

async fn a_dry_run_counts_each_clause_in_each_region_and_writes_nothing(ns: Namespace) -> Result {
    let world = stocked(ns).await?;
    let everything = async || {
        Ok::<_, rig::Error>((
            world.eu.list(Kind::GAME_SERVER).await?,
            world.us.list(Kind::GAME_SERVER).await?,
        ))
    };
    let before = everything().await?;
    let request = world.ask(
        "lobby",
        &json!({"fit": true, "request": {"counters": {"rooms": {"action": "Increment", "amount": 2}}}}),
    );

    let explained = rig::eventually("every server is counted", || async {
        let explained = world.call("explain", &request, &[("idempotency-key", "k")]).await?;
        rig::ensure!(explained["plan"][0]["selectors"][0]["servers"] == 4);
        Ok(explained)
    })
    .await?;

    assert_eq!(explained["summary"], "It would be served by eu.");
    let clauses = [
        ("label agones.dev/fleet=lobby", 1),
        ("state Ready", 1),
        ("not being deleted", 0),
        ("counter rooms: room at least 2", 2),
    ];
    let clauses: Value =
        clauses.iter().map(|(clause, count)| json!({"clause": clause, "ruledOut": count})).collect();
    assert_eq!(explained["plan"][0]["selectors"], json!([{"servers": 4, "clauses": clauses, "matching": 0}]));
    assert_eq!(explained["plan"][1]["selectors"][0]["matching"], 1);
    assert_eq!(everything().await?, before);

    world.link.refuse().await;
    world.await_health("us", "FAILING").await?;
    let plan = world.call("explain", &request, &[]).await?["plan"].take();
    assert_eq!(
        (&plan[1]["cluster"]["name"], &plan[1]["cluster"]["health"]),
        (&json!("us"), &json!("FAILING"))
    );
    Ok(())
}

async fn the_command_prints_it_for_a_person(ns: Namespace) -> Result {
    let world = stocked(ns).await?;
    let flags =
        "--fleet lobby --counter-room rooms=2 --player eu=20,us=95 --player eu=70,us=40 --max-latency 80";

    let printed = world.command(&format!("explain {flags}")).await?.success()?;

    let expected = format!(
        "\
It would be served by eu.

1. eu: healthy; namespace {}, priority 2, weight 100, worst latency 70 ms
   selector 1       1  servers in the namespace
                   -0  label agones.dev/fleet=lobby
                   -0  state Ready
                   -0  not being deleted
                   -0  counter rooms: room at least 2
                  = 1  match

Left out:
   us  players[0] is 95 ms away, over the cap of 80 ms
",
        world.eu.name()
    );
    assert_eq!(printed, expected);
    assert!(world.command(&format!("allocate {flags}")).await?.success()?.contains("eu-lobby-0"));
    assert_eq!(world.command("explain --regions mars").await?.status.code(), Some(2));
    Ok(())
}
