//! The matchmakers: with keys and without, patient and not, retrying and racing themselves.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::Request;
use http_body_util::{BodyExt as _, Full};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{
    STORM,
    audit::{Call, Ending},
    below, chance, games, millis, up_to,
    world::{NAMESPACE, World},
};
use crate::{gateway::Protocols, wire::headers};

/// Gets one match a server.
pub async fn play(world: &World, number: usize) {
    // Matches come in a few bursts, so that they meet.
    sleep(STORM * u32::try_from(below(4)).unwrap() / 4 + up_to(millis(30))).await;
    let (is_keyed, is_shared, is_routed) = (chance(0.6), chance(0.5), chance(0.6));
    let home = if chance(0.6) { 0 } else { below(world.regions.len()) };
    let call = |tries: usize| {
        // A retry without a key is a new request.
        let name = if is_keyed { format!("m{number}") } else { format!("m{number}.{tries}") };
        let front = if is_routed && chance(0.3) { below(world.regions.len()) } else { home };
        Call { name, is_keyed, is_shared, is_routed, front, began: Instant::now() }
    };
    let copies = if is_keyed && chance(0.4) { 2 + below(2) } else { 1 };
    let mut is_served = join_all((0..copies).map(|_| ask(world, call(0), false))).await.contains(&true);
    for tries in 1..3 {
        // Sometimes an answer is lost on its way back to the matchmaker, which then asks again.
        if is_served && !(is_keyed && chance(0.4)) {
            break;
        }
        sleep(up_to(millis(if is_served { 4000 } else { 500 }))).await;
        is_served = ask(world, call(tries), chance(0.7)).await;
    }
}

async fn ask(world: &World, call: Call, is_retry: bool) -> bool {
    let patience =
        if chance(0.15) { up_to([millis(12), millis(80), millis(1500)][below(3)]) } else { Duration::MAX };
    let deadline = chance(0.2).then(|| 5 + below(2500));
    ask_within(world, call, is_retry, patience, deadline).await
}

async fn ask_within(
    world: &World,
    call: Call,
    is_retry: bool,
    patience: Duration,
    deadline: Option<usize>,
) -> bool {
    let mut body =
        if call.is_shared { games::lobby_request(&call.name) } else { games::arena_request(&call.name) };
    body["namespace"] = NAMESPACE.into();
    body["multiClusterSetting"] = json!({ "enabled": call.is_routed });
    let mut request = Request::post("/gameserverallocation").header(headers::RETRY, is_retry.to_string());
    if call.is_keyed {
        request = request.header(headers::KEY, &call.name);
    }
    if let Some(deadline) = deadline {
        request = request.header(headers::TIMEOUT, format!("{deadline}m"));
    }
    let request = request.body(Full::new(Bytes::from(body.to_string()))).unwrap();

    world.audit.lock().began(&call);
    let replica = world.any_replica(call.front);
    let answered = replica.crashed.run_until_cancelled(replica.gateway.answer(request, Protocols::Rest));
    let ending = match timeout(patience, answered).await {
        Ok(Some(response)) => {
            let body = response.into_body().collect().await.unwrap().to_bytes();
            let reply: Value = serde_json::from_slice(&body).unwrap();
            match (reply["gameServerName"].as_str(), reply["code"].as_i64()) {
                (Some(server), _) => Ending::Served {
                    server: server.to_owned(),
                    stamp: reply["metadata"]["annotations"]["agones.dev/last-allocated"]
                        .as_str()
                        .unwrap()
                        .to_owned(),
                },
                (None, Some(8)) => Ending::Full,
                (None, _) => Ending::Failed(reply["message"].to_string()),
            }
        }
        Ok(None) | Err(_) => Ending::Left,
    };
    let is_served = matches!(ending, Ending::Served { .. });
    world.audit.lock().ended(&call, &ending);
    is_served
}

/// After the storm, every Ready server must be there for the taking: no claim or penalty may linger.
pub async fn take_every_ready_server(world: &World) {
    for number in 0.. {
        let name = format!("last{number}");
        let call = Call {
            name,
            is_keyed: false,
            is_shared: false,
            is_routed: true,
            front: 0,
            began: Instant::now(),
        };
        if !ask_within(world, call, false, Duration::MAX, None).await {
            break;
        }
    }
    world.audit.lock().check_that_no_arena_is_ready();
}
