//! Makes every call of the published SDK, and panics at a wrong answer. `../node/client.js` does the same.
//!
//! The server must start with counter `rooms` at 1 of 10 and list `players` holding test0 to test2 of 100.

use std::time::Duration;

use agones::{GameServer, Sdk, alpha::Alpha, beta::Beta};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut sdk = Sdk::new(None, None).await?;
    let mut watch = sdk.watch_gameserver().await?;
    // With no controller, Ready stays RequestReady.
    let mut until = async |state: &str| -> Result<GameServer> {
        loop {
            let server = watch.message().await?.expect("the watch stays open");
            if server.status.as_ref().is_some_and(|status| status.state.ends_with(state)) {
                return Ok(server);
            }
        }
    };
    let health = sdk.health_check();
    health.send(()).await.expect("the health stream is open");

    sdk.reserve(Duration::from_secs(600)).await?;
    until("Reserved").await?;
    sdk.ready().await?;
    until("Ready").await?;

    let metadata = sdk.get_gameserver().await?.object_meta.expect("metadata");
    let created = metadata.creation_timestamp.to_string();
    sdk.set_label("created", &created).await?;
    sdk.set_annotation("uid", &metadata.uid).await?;
    sdk.allocate().await?;
    let seen = until("Allocated").await?.object_meta.expect("metadata");
    assert_eq!(seen.labels["agones.dev/sdk-created"], created);
    assert_eq!(seen.annotations["agones.dev/sdk-uid"], metadata.uid);

    players(sdk.alpha().clone()).await?;
    counters(sdk.beta().clone()).await?;
    lists(sdk.beta().clone()).await?;

    sdk.shutdown().await?;
    let status = until("Shutdown").await?.status.expect("a status");
    assert_eq!((status.counters["rooms"].count, status.lists["players"].capacity), (7, 5));
    Ok(())
}

async fn players(mut alpha: Alpha) -> Result<()> {
    alpha.set_player_capacity(4).await?;
    assert_eq!(alpha.get_player_capacity().await?, 4);
    assert!(alpha.player_connect("1234").await?);
    assert!(!alpha.player_connect("1234").await?);
    assert!(alpha.is_player_connected("1234").await?);
    assert_eq!(alpha.get_connected_players().await?, ["1234"]);
    assert_eq!(alpha.get_player_count().await?, 1);
    assert!(alpha.player_disconnect("1234").await?);
    assert_eq!(alpha.get_player_count().await?, 0);
    Ok(())
}

async fn counters(mut beta: Beta) -> Result<()> {
    beta.increment_counter("rooms", 5).await?;
    beta.decrement_counter("rooms", 2).await?;
    assert!(beta.decrement_counter("rooms", 5).await.is_err());
    assert_eq!(beta.get_counter_count("rooms").await?, 4);
    beta.set_counter_count("rooms", 9).await?;
    beta.set_counter_capacity("rooms", 7).await?;
    assert_eq!(beta.get_counter_capacity("rooms").await?, 7);
    Ok(())
}

async fn lists(mut beta: Beta) -> Result<()> {
    beta.set_list_capacity("players", 5).await?;
    assert_eq!(beta.get_list_capacity("players").await?, 5);
    beta.append_list_value("players", "new").await?;
    beta.delete_list_value("players", "test1").await?;
    assert!(beta.list_contains("players", "new").await?);
    assert_eq!(beta.get_list_length("players").await?, 3);
    assert_eq!(beta.get_list_values("players").await?, ["test0", "test2", "new"]);
    Ok(())
}
