//! The matchmakers: with keys and without, with short and long time-outs, retrying with a mark and
//! without, racing themselves and releasing.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use http::Request;
use http_body_util::{BodyExt as _, Full};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use usher_api::keys;

use super::{
    STORM,
    audit::{Call, CallOutcome, Options},
    below, chance, games, millis, sidecars, up_to,
    world::{NAMESPACE, World},
};
use crate::{gateway::Protocols, wire::headers};

/// Gets one match a server.
pub async fn play(world: &Arc<World>, number: usize) {
    // Matches come in a few bursts, so that they meet.
    sleep(STORM * u32::try_from(below(4)).unwrap() / 4 + up_to(millis(30))).await;
    let (is_keyed, is_shared, is_routed) = (chance(0.6), chance(0.5), chance(0.6));
    let home = if chance(0.6) { 0 } else { below(world.regions.len()) };
    let option = |likelihood| world.has_options && chance(likelihood);
    let options = Options {
        wait: option(0.4).then(|| 100 + below(8000)),
        acknowledge: option(0.4).then(|| 100 + below(200)),
        may_release: option(0.5),
    };
    let call = |tries: usize| {
        // A retry without a key is a new request.
        let name = if is_keyed { format!("m{number}") } else { format!("m{number}.{tries}") };
        let front = if is_routed && chance(0.3) { below(world.regions.len()) } else { home };
        Call {
            name,
            is_keyed,
            is_shared,
            is_routed,
            options,
            front,
            began: Instant::now(),
            has_deadline: false,
        }
    };
    let copies = if is_keyed && chance(0.4) { 2 + below(2) } else { 1 };
    let mut given =
        join_all((0..copies).map(|_| ask(world, call(0), false))).await.into_iter().flatten().next();
    for tries in 1..3 {
        // Sometimes an answer is lost on its way back to the matchmaker, which then asks again.
        if given.is_some() && !(is_keyed && chance(0.4)) {
            break;
        }
        sleep(up_to(millis(if given.is_some() { 4000 } else { 500 }))).await;
        given = ask(world, call(tries), chance(0.3)).await;
    }
    if let Some(given) = given.filter(|_| options.may_release) {
        if chance(0.5) {
            sidecars::player_arrives(world, &given.server);
        }
        for _ in 0..2 {
            sleep(up_to(millis(300))).await;
            release(world, &given).await;
        }
    }
}

/// What a matchmaker knows of an allocation.
struct Allocated {
    name: String,
    server: String,
    front: usize,
    token: String,
}

async fn release(world: &World, Allocated { name, server, front, token }: &Allocated) {
    // Someone who has only guessed the secret must achieve nothing.
    let is_holder = chance(0.8);
    let token = if is_holder { token.clone() } else { format!("{}{:032}", &token[..token.len() - 32], 0) };
    if is_holder {
        world.audit.lock().release_began(name, server);
    }
    let request = Request::post("/v1/release").body(json!({ "releaseToken": token }));
    let client_timeout = if chance(0.15) { up_to(millis(200)) } else { Duration::MAX };
    let reply = post(world, *front, request.unwrap(), client_timeout).await.unwrap_or_default();
    world.audit.lock().release_ended(name, server, &reply);
}

/// None if the caller left, or the replica crashed.
async fn post(
    world: &World,
    front: usize,
    request: Request<Value>,
    client_timeout: Duration,
) -> Option<Value> {
    let (replica, request) =
        (world.any_replica(front), request.map(|body| Full::new(Bytes::from(body.to_string()))));
    let answered = replica.crashed.run_until_cancelled(replica.gateway().answer(request, Protocols::Rest));
    let body = timeout(client_timeout, answered).await.ok()??.into_body();
    Some(serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
}

async fn ask(world: &World, call: Call, is_retry: bool) -> Option<Allocated> {
    let client_timeout =
        if chance(0.15) { up_to([millis(12), millis(80), millis(1500)][below(3)]) } else { Duration::MAX };
    let client_timeout =
        if call.options.wait.is_some() && chance(0.3) { up_to(millis(1500)) } else { client_timeout };
    let deadline = chance(0.2).then(|| 5 + below(2500));
    ask_within(world, Call { has_deadline: deadline.is_some(), ..call }, is_retry, client_timeout, deadline)
        .await
}

async fn ask_within(
    world: &World,
    call: Call,
    is_retry: bool,
    client_timeout: Duration,
    deadline: Option<usize>,
) -> Option<Allocated> {
    let mut body =
        if call.is_shared { games::lobby_request(&call.name) } else { games::arena_request(&call.name) };
    body["namespace"] = NAMESPACE.into();
    body["multiClusterSetting"] = json!({ "enabled": call.is_routed });
    let Options { wait, acknowledge, may_release } = call.options;
    let path = if may_release { "/v1/allocate" } else { "/gameserverallocation" };
    let mut request = Request::post(path).header(headers::RETRY, is_retry.to_string());
    for (name, limit) in [(headers::WAIT, wait), (headers::ACKNOWLEDGE, acknowledge)] {
        request =
            limit.into_iter().fold(request, |request, limit| request.header(name, format!("{limit}ms")));
    }
    if call.is_keyed {
        request = request.header(headers::KEY, &call.name);
    }
    if let Some(deadline) = deadline {
        request = request.header(headers::TIMEOUT, format!("{deadline}m"));
    }
    let request = request.body(if may_release { json!({ "request": body }) } else { body }).unwrap();

    world.audit.lock().began(&call);
    let Some(reply) = post(world, call.front, request, client_timeout).await else {
        world.audit.lock().ended(&call, &CallOutcome::Left);
        return None;
    };
    let (served, text) =
        (reply.get("server").unwrap_or(&reply), |value: &Value| value.as_str().map(str::to_owned));
    let (server, annotations) = (text(&served["gameServerName"]), &served["metadata"]["annotations"]);
    let ending = match (server.clone(), reply["code"].as_i64()) {
        (Some(server), _) => CallOutcome::Served {
            server,
            stamp: text(&annotations[keys::LAST_ALLOCATED]).unwrap(),
            acknowledged: text(&annotations[keys::ACKNOWLEDGED]),
        },
        (None, Some(8)) => CallOutcome::Full,
        (None, _) => CallOutcome::Failed(reply["message"].to_string()),
    };
    world.audit.lock().ended(&call, &ending);
    let token = text(&reply["releaseToken"]).unwrap_or_default();
    Some(Allocated { name: call.name, server: server?, front: call.front, token })
}

/// After the storm, every Ready server must be there for the taking: no assumed claim or open breaker may linger.
pub async fn take_every_ready_server(world: &World) {
    for number in 0.. {
        let name = format!("last{number}");
        let call = Call {
            name,
            is_keyed: false,
            is_shared: false,
            is_routed: true,
            options: Options::default(),
            front: 0,
            began: Instant::now(),
            has_deadline: false,
        };
        if ask_within(world, call, false, Duration::MAX, None).await.is_none() {
            break;
        }
    }
    world.audit.lock().check_that_no_arena_is_ready();
}
