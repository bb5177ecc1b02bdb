//! Remotes that keep no receipts. The mock answers as Agones' allocator does: only `Allocate` is implemented.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use rig::{
    Calls, Code, Fault, Kind, Namespace, Pki, Request, Result,
    pb::allocation::{
        AllocationRequest, AllocationResponse,
        allocation_service_server::{AllocationService, AllocationServiceServer},
    },
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Status,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::world::{Region, await_arenas, await_metric, front_door, policy};

rig::on_real!(
    an_unknown_outcome_at_agones_is_labelled_counted_and_not_repeated,
    agones_is_full_by_its_message_whatever_its_code,
    a_revocation_finds_usher_behind_an_address_that_agones_shares,
);

#[derive(Clone)]
pub struct Agones {
    answer: Status,
    asked: Arc<Mutex<Vec<AllocationRequest>>>,
}

#[tonic::async_trait]
impl AllocationService for Agones {
    async fn allocate(
        &self,
        request: tonic::Request<AllocationRequest>,
    ) -> Result<tonic::Response<AllocationResponse>, Status> {
        self.asked.lock().push(request.into_inner());
        Err(self.answer.clone())
    }
}

impl Agones {
    /// The label of each request that it was sent.
    pub fn attempts(&self) -> BTreeSet<String> {
        let asked = self.asked.lock();
        asked
            .iter()
            .filter_map(|request| request.metadata.as_ref()?.labels.get("usher.dev/attempt").cloned())
            .collect()
    }

    pub fn answering(answer: Status) -> Result<(Self, SocketAddr, AbortOnDropHandle<impl Sized>)> {
        let agones = Self { answer, asked: Arc::default() };
        let (identity, incoming) = (&Pki::shared().server, TcpIncoming::bind("127.0.0.1:0".parse()?)?);
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(&identity.certificate, &identity.key));
        let address = incoming.local_addr()?;
        let server =
            Server::builder().tls_config(tls)?.add_service(AllocationServiceServer::new(agones.clone()));
        Ok((agones, address, AbortOnDropHandle::new(tokio::spawn(server.serve_with_incoming(incoming)))))
    }
}

async fn an_unknown_outcome_at_agones_is_labelled_counted_and_not_repeated(ns: Namespace) -> Result {
    let (agones, address, _serving) =
        Agones::answering(Status::unknown("could not update the selected GameServer"))?;
    let us = Region::start(&ns, "us", 2).await?;
    let (door, matchmaker) = front_door(&ns, vec![policy("eu", 1, "default", address), us.policy(2)]).await?;

    matchmaker.expect_from("us").await?;
    await_metric(&door, "usher_revocations_total", &[("cluster", "eu"), ("outcome", "impossible")], 1.0)
        .await?;

    let asked = agones.asked.lock().clone();
    assert_eq!(asked.len(), 1, "a repeat could take a second server");
    let labels = &asked[0].metadata.as_ref().expect("a metadata patch").labels;
    assert!(
        labels.keys().any(|key| key.starts_with("usher.dev/")),
        "an operator could not find the stray: {labels:?}"
    );
    Ok(())
}

async fn agones_is_full_by_its_message_whatever_its_code(ns: Namespace) -> Result {
    let full = Status::unavailable("there is no available GameServer to allocate");
    let proxy_limit = Status::resource_exhausted("rate limited");
    for (answer, verdict) in [(full, Code::ResourceExhausted), (proxy_limit, Code::Unavailable)] {
        let ns = ns.plane().namespace().await?;
        let (_, address, _serving) = Agones::answering(answer)?;
        let (_door, matchmaker) = front_door(&ns, vec![policy("eu", 1, "default", address)]).await?;

        let refusal =
            matchmaker.ask(&Request::routed(ns.name(), "any")).await.expect_err("the mock never allocates");

        assert_eq!(refusal.code, verdict, "{refusal}");
    }
    Ok(())
}

async fn a_revocation_finds_usher_behind_an_address_that_agones_shares(ns: Namespace) -> Result {
    let (_, agones, _serving) = Agones::answering(Status::unknown("not expected to be asked"))?;
    let (eu, us) = Region::pair(&ns).await?;
    let (_door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    matchmaker.until_served_by("eu").await?;

    eu.calls.inject(Calls::Path("/Allocate"), Fault::LoseReply);
    eu.calls.inject(Calls::Path("/Revoke"), Fault::Hang);
    let cut = async {
        let stray = await_arenas(&eu.ns, 1).await;
        eu.link.refuse().await;
        stray
    };
    let (served, stray) = tokio::join!(matchmaker.expect_from("us"), cut);
    served?;

    eu.calls.heal();
    eu.link.set_backends(&[agones, agones, eu.calls.address()]);
    eu.link.heal()?;
    eu.ns.await_field(Kind::GAME_SERVER, &stray?[0], "/status/state", "Shutdown").await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}
