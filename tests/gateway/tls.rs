//! Who may call, and certificates that change while the gateway runs.

use std::fs;

use rig::{
    Authority, Client, Identity, Namespace, Pki, Protocol, Result, Usher, client_tls, ensure, eventually,
    scratch_dir,
};

use crate::support::*;

rig::on_both!(
    an_unknown_expired_or_missing_client_certificate_gets_no_allocation,
    a_pinned_certificate_is_trusted_without_its_siblings,
    tls_alone_asks_for_no_certificate,
    a_new_server_certificate_is_served_without_a_restart,
    clients_are_added_and_removed_without_a_restart,
);

fn caller(gateway: &Usher, protocol: Protocol, roots: &str, identity: Option<&Identity>) -> Result<Client> {
    Ok(Client::new(protocol, format!("https://{}", gateway.address()).parse()?, client_tls(roots, identity)?))
}

async fn an_unknown_expired_or_missing_client_certificate_gets_no_allocation(ns: Namespace) -> Result {
    let gateway = gateway_over(&ns, servers(1)).await?;
    let Pki { ca, server, .. } = Pki::shared();
    // An authority of the same name, so that only the signature tells them apart.
    let unknown = Authority::new("rig")?.client("matchmaker")?;

    for identity in [None, Some(&unknown), Some(&ca.expired_client("matchmaker")?), Some(server)] {
        for protocol in [Protocol::Grpc, Protocol::Rest] {
            caller(&gateway, protocol, &ca.pem, identity)?.allocate(&any(&ns)).await.unwrap_err();
        }
    }
    let plaintext = format!("http://{}", gateway.address()).parse()?;
    Client::new(Protocol::Rest, plaintext, client_tls("", None)?).allocate(&any(&ns)).await.unwrap_err();

    assert_eq!(gateway.grpc().allocate(&any(&ns)).await?.name, FIRST);
    Ok(())
}

async fn a_pinned_certificate_is_trusted_without_its_siblings(ns: Namespace) -> Result {
    ns.create_all(servers(1)).await?;
    let (issuer, trusted) = (Authority::new("elsewhere")?, scratch_dir("client-ca")?);
    let (pinned, sibling) = (issuer.client("pinned")?, issuer.client("sibling")?);
    fs::write(trusted.join("pinned.pem"), &pinned.certificate)?;
    fs::write(trusted.join("junk.crt"), "not a certificate")?;
    let gateway = Usher::gateway(ns.plane()).flag("--client-ca-dir", &trusted).start().await?;
    let roots = &Pki::shared().ca.pem;

    caller(&gateway, Protocol::Grpc, roots, Some(&sibling))?.allocate(&any(&ns)).await.unwrap_err();
    caller(&gateway, Protocol::Grpc, roots, Some(&pinned))?.allocate(&any(&ns)).await?;
    gateway.logged("junk.crt").await.map(drop)
}

async fn tls_alone_asks_for_no_certificate(ns: Namespace) -> Result {
    ns.create_all(servers(2)).await?;
    let gateway =
        Usher::gateway(ns.plane()).without("--client-ca-dir").args(["--disable-mtls"]).start().await?;

    for protocol in [Protocol::Grpc, Protocol::Rest] {
        caller(&gateway, protocol, &Pki::shared().ca.pem, None)?.allocate(&any(&ns)).await?;
    }
    assert_eq!(allocated_count(&ns).await?, 2);
    Ok(())
}

async fn a_new_server_certificate_is_served_without_a_restart(ns: Namespace) -> Result {
    ns.create_all(servers(2)).await?;
    let (Pki { ca, client, .. }, new_ca) = (Pki::shared(), Authority::new("next")?);
    let (old, new) = (ca.server(&["127.0.0.1"])?, new_ca.server(&["127.0.0.1"])?);
    let gateway = Usher::gateway(ns.plane()).flag("--tls-dir", &old.dir).start().await?;

    // Half a rotation is a certificate with the wrong key, and the old pair must stay in use.
    fs::write(old.certificate_file(), &new.certificate)?;
    gateway.logged("does not belong to the certificate").await?;
    gateway.grpc().allocate(&any(&ns)).await?;

    fs::write(old.key_file(), &new.key)?;
    eventually("the new certificate is served", || async {
        Ok(caller(&gateway, Protocol::Grpc, &new_ca.pem, Some(client))?.allocate(&any(&ns)).await?)
    })
    .await?;
    gateway.grpc().is_serving("").await.unwrap_err();
    Ok(())
}

async fn clients_are_added_and_removed_without_a_restart(ns: Namespace) -> Result {
    ns.create_all(servers(2)).await?;
    let (trusted, studio) = (scratch_dir("client-ca")?, Authority::new("studio")?);
    let gateway = Usher::gateway(ns.plane()).flag("--client-ca-dir", &trusted).start().await?;
    let client =
        caller(&gateway, Protocol::Grpc, &Pki::shared().ca.pem, Some(&studio.client("matchmaker")?))?;
    client.allocate(&any(&ns)).await.unwrap_err();

    fs::write(trusted.join("studio.crt"), &studio.pem)?;
    eventually("the new client is served", || async { Ok(client.allocate(&any(&ns)).await?) }).await?;

    fs::remove_file(trusted.join("studio.crt"))?;
    eventually("its open connection is of no more use", || async {
        ensure!(client.is_serving("").await.is_err(), "it is still answered");
        Ok(())
    })
    .await?;
    client.allocate(&any(&ns)).await.unwrap_err();
    assert_eq!(allocated_count(&ns).await?, 1);
    Ok(())
}
