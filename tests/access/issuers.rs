//! Which certificates may vouch for others, so that no client can take another's name.

use std::{fs, path::PathBuf, sync::Arc};

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rig::{
    Identity, Namespace, PATIENCE, Pki, Protocol, Request, Result, Usher, Value, client_tls, ensure,
    eventually, json, scratch_dir,
};
use rustls::HandshakeKind;
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::world::{Guarded, entry};

rig::on_real!(a_client_cannot_sign_itself_another_name, a_home_made_ca_counts_only_while_the_rules_list_it);

const SIGNS: &[KeyUsagePurpose] = &[KeyUsagePurpose::KeyCertSign];

/// A certificate with the CA flag. With no key usages, it is what `openssl req -x509` makes.
struct Ca(CertifiedIssuer<'static, KeyPair>);

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

impl Ca {
    fn new(name: &str, usages: &[KeyUsagePurpose], parent: Option<&Self>) -> Result<Self> {
        let mut params = params(name);
        (params.is_ca, params.key_usages) = (IsCa::Ca(BasicConstraints::Unconstrained), usages.into());
        Ok(Self(match parent {
            Some(parent) => CertifiedIssuer::signed_by(params, key()?, &parent.0)?,
            None => CertifiedIssuer::self_signed(params, key()?)?,
        }))
    }

    fn own(&self) -> Result<Identity> {
        Identity::from_pem(self.0.pem(), self.0.key().serialize_pem())
    }

    /// A client called `matchmaker`, which presents this certificate after its own.
    fn matchmaker(&self) -> Result<Identity> {
        let key = key()?;
        let leaf = params("matchmaker").signed_by(&key, &self.0)?;
        Identity::from_pem(leaf.pem() + &self.0.pem(), key.serialize_pem())
    }

    fn fingerprint(&self) -> String {
        let bytes = digest(&SHA256, self.0.der());
        bytes.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
    }
}

/// Also returns the folder of client CAs.
async fn gateway(ns: &Namespace, trusted: &[&Ca], rules: &Value) -> Result<(Guarded, PathBuf)> {
    let folder = scratch_dir("client-ca")?;
    fs::write(folder.join("first.crt"), trusted.iter().map(|ca| ca.0.pem()).collect::<String>())?;
    let launch = Usher::gateway(ns.plane()).without("--client-ca-dir").flag("--client-ca-dir", &folder);
    Ok((Guarded::launch(launch, ns, 12, rules).await?, folder))
}

async fn a_client_cannot_sign_itself_another_name(ns: Namespace) -> Result {
    let names = ["matchmaker", "qa", "tools", "partner", "load-*"];
    let rules = json!({"clients": names.map(|name| entry(name, &ns, &["allocate"]))});
    let root = Ca::new("root", SIGNS, None)?;
    let (qa, tools, load) =
        (Ca::new("qa", &[], None)?, Ca::new("tools", SIGNS, None)?, Ca::new("load-1", &[], None)?);
    let (gateway, folder) = gateway(&ns, &[&root, &qa, &tools], &rules).await?;
    let allocates = async |identity: Identity| {
        let client = gateway.client_with(Protocol::Grpc, &identity)?;
        Result::<_>::Ok(client.allocate(&Request::fleet(ns.name(), "arena")).await.is_ok())
    };
    fs::write(folder.join("later.crt"), load.0.pem())?;
    gateway.usher.logged("reloaded certificates").await?;

    let (partner, issued) = (Ca::new("partner", SIGNS, Some(&root))?, Ca::new("load-2", &[], Some(&root))?);
    for (case, client) in [
        ("pinned", &qa),
        ("pinned, with keyCertSign", &tools),
        ("pinned later, and named by a pattern", &load),
        ("issued, with keyCertSign", &partner),
        ("issued, and named by a pattern", &issued),
    ] {
        assert!(allocates(client.own()?).await?, "{case}");
        assert!(!allocates(client.matchmaker()?).await?, "{case}");
    }
    let disguise = Ca::new("root", SIGNS, Some(&qa))?;
    assert!(!allocates(disguise.matchmaker()?).await?, "through a CA that a client has made");
    gateway.usher.logged(r#"the access rules name it as the client \"qa\""#).await?;
    assert!(gateway.audit().iter().all(|line| line["client"] != "matchmaker"));

    for ca in [&root, &Ca::new("intermediate", SIGNS, Some(&root))?] {
        assert!(allocates(ca.matchmaker()?).await?);
    }
    Ok(())
}

/// A connection on which the gateway has answered a request.
async fn connect(gateway: &Guarded, tls: &TlsConnector) -> Result<TlsStream<TcpStream>> {
    let tcp = TcpStream::connect(gateway.usher.address()).await?;
    let mut stream = tls.connect("localhost".try_into()?, tcp).await?;
    stream.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n").await?;
    timeout(PATIENCE, stream.read_u8()).await??;
    Ok(stream)
}

async fn a_home_made_ca_counts_only_while_the_rules_list_it(ns: Namespace) -> Result {
    let ca = Ca::new("studio", &[], None)?;
    let unlisted = json!({"clients": [entry("matchmaker", &ns, &["allocate"])]});
    let (gateway, _) = gateway(&ns, &[&ca], &unlisted).await?;
    let identity = ca.matchmaker()?;
    let tls = TlsConnector::from(Arc::new(client_tls(&Pki::shared().ca.pem, Some(&identity))?));

    assert!(connect(&gateway, &tls).await.is_err());
    let refusal = gateway.usher.logged("keyCertSign").await?;
    assert!(refusal.contains("CN=studio") && refusal.contains(&ca.fingerprint()), "{refusal}");

    gateway.change(&json!({"issuers": [ca.fingerprint()], "clients": unlisted["clients"]})).await?;
    let mut open = eventually("a session is resumed", || async {
        let stream = connect(&gateway, &tls).await?;
        ensure!(stream.get_ref().1.handshake_kind() == Some(HandshakeKind::Resumed), "it is new");
        Ok(stream)
    })
    .await?;
    gateway.client_with(Protocol::Grpc, &identity)?.allocate(&Request::fleet(ns.name(), "arena")).await?;

    gateway.change(&unlisted).await?;
    // It ends cleanly or with a reset.
    let _ = timeout(PATIENCE, open.read_to_end(&mut Vec::new())).await?;
    assert!(connect(&gateway, &tls).await.is_err(), "a session outlived its CA");
    Ok(())
}
