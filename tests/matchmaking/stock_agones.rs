//! How each option falls back at a remote that has only Agones' `Allocate`, and ignores some of its fields.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use rig::{
    Code, Namespace, Pki, Result, Value, fixtures, json,
    pb::allocation::{
        AllocationRequest, AllocationResponse,
        allocation_service_server::{AllocationService, AllocationServiceServer},
    },
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Response, Status,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::world::{World, assert_refused, name_of};

rig::on_real!(
    waiting_requests_take_turns_to_ask_agones,
    no_constraint_is_dropped_at_agones,
    a_reply_that_the_caller_excluded_is_not_passed_on
);

/// Holds this many servers of the Fleet `arena`. It knows `players`, as Agones did before 1.59, and of
/// `matchExpressions` at most that they need values.
#[derive(Clone, Default)]
struct Agones(Arc<AtomicUsize>, Arc<AtomicBool>);

#[tonic::async_trait]
impl AllocationService for Agones {
    async fn allocate(
        &self,
        request: tonic::Request<AllocationRequest>,
    ) -> Result<Response<AllocationResponse>, Status> {
        let selector = &request.get_ref().game_server_selectors[0];
        let lacks_values = selector.match_expressions.iter().any(|test| test.values.is_empty());
        if selector.players.is_some_and(|players| players.min_available > players.max_available)
            || (lacks_values && self.1.load(SeqCst))
        {
            return Err(Status::unknown("GameServerAllocation.allocation.agones.dev \"\" is invalid: spec"));
        }
        let matches = selector.match_labels.values().all(|value| value == "arena");
        match self.0.fetch_update(SeqCst, SeqCst, |ready| ready.checked_sub(1).filter(|_| matches)) {
            Ok(_) => {
                Ok(Response::new(AllocationResponse { game_server_name: "old".into(), ..Default::default() }))
            }
            Err(_) => Err(Status::resource_exhausted("there is no available GameServer to allocate")),
        }
    }
}

fn selecting(selector: &Value) -> Value {
    json!({"request": {"gameServerSelectors": [selector]}})
}

fn only_stable() -> Value {
    selecting(&json!({"matchExpressions": [{"key": "track", "operator": "In", "values": ["stable"]}]}))
}

/// Adds the region `old`, which the policies prefer.
async fn with_agones(ns: Namespace) -> Result<(World, Agones, AbortOnDropHandle<impl Sized>)> {
    let (world, agones) = (World::start(ns).await?, Agones::default());
    let (identity, incoming) = (&Pki::shared().server, TcpIncoming::bind("127.0.0.1:0".parse()?)?);
    let tls = ServerTlsConfig::new().identity(Identity::from_pem(&identity.certificate, &identity.key));
    let policy = fixtures::remote_policy("old", 0, 100, "default", &[incoming.local_addr()?]);
    let server = Server::builder().tls_config(tls)?.add_service(AllocationServiceServer::new(agones.clone()));
    let serving = AbortOnDropHandle::new(tokio::spawn(server.serve_with_incoming(incoming)));
    world.eu.create(&policy).await?;
    world.await_health("old", "HEALTHY").await?;
    Ok((world, agones, serving))
}

async fn waiting_requests_take_turns_to_ask_agones(ns: Namespace) -> Result {
    let (world, agones, _serving) = with_agones(ns).await?;
    world.add_fleets().await?;
    let waiters = [world.waiter(1, "arena", &json!({})).await?, world.waiter(2, "arena", &json!({})).await?];
    rig::eventually("the demand passes to the next region", || async {
        rig::ensure!(!world.us.list(rig::Kind::LEASE).await?.is_empty());
        Ok(())
    })
    .await?;

    agones.0.store(2, SeqCst);

    for waiter in waiters {
        let reply = waiter.await??;
        assert_eq!((name_of(&reply), &reply["releaseToken"]), ("old", &json!("")));
    }
    Ok(())
}

async fn no_constraint_is_dropped_at_agones(ns: Namespace) -> Result {
    let (world, agones, _serving) = with_agones(ns).await?;
    agones.0.store(5, SeqCst);
    let fit = |capacity: Option<u32>| json!({"fit": true, "request": {"counters": {"rooms": {"action": "Increment", "amount": 1, "capacity": capacity}}}});
    for (options, reason) in [
        (json!({"acknowledgeMs": 1000}), "cannot wait for the game to acknowledge"),
        (fit(Some(9)), "cannot tell whether actions fit"),
        (fit(None), "old: its Agones ignores counters and lists"),
        (
            selecting(&json!({"lists": {"players": {"containsValue": "p1"}}})),
            "old: its Agones ignores counters and lists",
        ),
        (
            json!({"request": {"lists": {"players": {"addValues": ["p1"]}}}}),
            "old: its Agones ignores counters and lists",
        ),
        (only_stable(), "old: its Agones ignores matchExpressions"),
    ] {
        assert_refused(world.allocate("arena", &options).await, Code::Unavailable, reason);
        assert_eq!(agones.0.load(SeqCst), 5);
    }
    let known = selecting(&json!({"players": {"minAvailable": 2}}));
    assert_eq!(name_of(&world.allocate("arena", &known).await?), "old");

    let explained = world.call("explain", &world.ask("arena", &json!({})), &[]).await?;
    assert_eq!(explained["summary"], "No server matches, unless old can serve it.");
    assert_eq!(agones.0.load(SeqCst), 4);
    Ok(())
}

async fn a_reply_that_the_caller_excluded_is_not_passed_on(ns: Namespace) -> Result {
    let (world, agones, _serving) = with_agones(ns).await?;
    agones.0.store(5, SeqCst);
    // As when a proxy leads the probe to a newer Agones than the request.
    agones.1.store(true, SeqCst);
    world.stock("us", "arena", 2, &json!({"metadata": {"labels": {"track": "stable"}}})).await?;

    for _ in 0..2 {
        assert_eq!(world.allocate("arena", &only_stable()).await?["cluster"], "us");
        assert_eq!(agones.0.load(SeqCst), 4);
    }
    Ok(())
}
