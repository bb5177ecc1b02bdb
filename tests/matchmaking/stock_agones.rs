//! How each option falls back at a remote that has only Agones' `Allocate`, and knows no counters or lists.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use rig::{
    Code, Namespace, Pki, Result, fixtures, json,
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

rig::on_real!(waiting_requests_take_turns_to_ask_agones, no_constraint_is_dropped_at_agones);

/// Holds this many servers.
#[derive(Clone, Default)]
struct Agones(Arc<AtomicUsize>);

#[tonic::async_trait]
impl AllocationService for Agones {
    async fn allocate(
        &self,
        _: tonic::Request<AllocationRequest>,
    ) -> Result<Response<AllocationResponse>, Status> {
        match self.0.fetch_update(SeqCst, SeqCst, |ready| ready.checked_sub(1)) {
            Ok(_) => {
                Ok(Response::new(AllocationResponse { game_server_name: "old".into(), ..Default::default() }))
            }
            Err(_) => Err(Status::resource_exhausted("there is no available GameServer to allocate")),
        }
    }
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
    for (options, reason, left) in [
        (json!({"acknowledgeMs": 1000}), "cannot wait for the game to acknowledge", 5),
        (fit(Some(9)), "cannot tell whether actions fit", 5),
        (fit(None), "old: it allocated without regard to counters and lists", 4),
    ] {
        assert_refused(world.allocate("arena", &options).await, Code::Unavailable, reason);
        assert_eq!(agones.0.load(SeqCst), left);
    }

    let explained = world.call("explain", &world.ask("arena", &json!({})), &[]).await?;
    assert_eq!(explained["summary"], "No server matches, unless old can serve it.");
    assert_eq!(agones.0.load(SeqCst), 4);
    Ok(())
}
