//! Which API servers usher trusts.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rig::{Identity, PATIENCE, Pki, Result, Usher, json, scratch_file, server_tls};
use tokio::{net::TcpListener, time::timeout};
use tokio_rustls::TlsAcceptor;

#[tokio::test]
async fn a_self_signed_ca_certificate_is_trusted_if_the_kubeconfig_names_it() -> Result {
    let (mut params, key) = (CertificateParams::new(["127.0.0.1".to_owned()])?, KeyPair::generate()?);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let identity = Identity::from_pem(params.self_signed(&key)?.pem(), key.serialize_pem())?;
    let acceptor = TlsAcceptor::from(Arc::new(server_tls(&identity)?));
    for (authority, is_trusted) in
        [(identity.certificate_file(), true), (Pki::shared().ca.file.clone(), false)]
    {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let cluster = json!({"server": format!("https://{}", listener.local_addr()?), "certificate-authority": authority});
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
        });
        let _usher = Usher::command(env!("CARGO_BIN_EXE_usher"))
            .args(["serve", "--roles", "controllers", "--admin-listen", "127.0.0.1:0"])
            .flag("--kubeconfig", scratch_file("kubeconfig", kubeconfig.to_string())?)
            .spawn()?;
        let (tcp, _) = timeout(PATIENCE, listener.accept()).await??;
        assert_eq!(acceptor.accept(tcp).await.is_ok(), is_trusted);
    }
    Ok(())
}
