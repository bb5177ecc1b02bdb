//! Certificates over a release's life: made once, kept, and reissued only for new hosts.

use base64::{Engine, prelude::BASE64_STANDARD};
use rig::{Code, Identity, Kind, Pki, Request, Result, Value, json};

use crate::{
    helm::{Release, find, items, render},
    pod::client,
};

async fn secrets(release: &Release) -> Result<Vec<Value>> {
    let all = release.ns.list(Kind::SECRET).await?;
    let keys = all.into_iter().filter(|secret| secret["type"] != "helm.sh/release.v1");
    Ok(keys.map(|secret| json!([secret["metadata"]["name"], secret["data"]])).collect())
}

#[tokio::test]
async fn generated_certificates_outlast_upgrades_rollbacks_and_uninstalls() -> Result {
    let Some(release) = Release::prepare().await? else { return Ok(()) };
    let values = |hosts: &[&str]| json!({"certificates": {"hosts": hosts}});
    release.apply(&values(&[])).await?;
    let ca = release.secret("allocator-tls-ca", "tls-ca.crt").await?;
    // As `usher join` or an operator would.
    let added = json!({"data": {"added.crt": BASE64_STANDARD.encode(&Pki::shared().ca.pem)}});
    release.ns.patch(Kind::SECRET, "allocator-client-ca", &added).await?;

    release.apply(&values(&["127.0.0.1"])).await?;
    release.apply(&values(&["other.example.com"])).await?;
    let before = secrets(&release).await?;
    release.apply(&values(&[])).await?;
    release.helm(&["rollback", "usher", "1"]).await?;
    release.helm(&["uninstall", "usher"]).await?;
    release.apply(&values(&["127.0.0.1"])).await?;
    assert!(secrets(&release).await? == before, "a Secret has changed");
    let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/agones-mutation-webhook";
    assert_eq!(
        release.ns.api().get(hooks).await?["webhooks"][0]["clientConfig"]["caBundle"],
        BASE64_STANDARD.encode(release.secret("usher-extensions-tls", "ca.crt").await?),
    );

    // The first CA vouches for the new address, and the added client gets as far as being told "no server".
    let gateway = release.start("gateway").await?;
    let request = Request::fleet("default", "arena");
    let answer = client(gateway.address(), &ca, &Pki::shared().client)?.allocate(&request).await;
    assert_eq!(answer.unwrap_err().code, Code::ResourceExhausted);
    let [certificate, key] = ["tls.crt", "tls.key"].map(|key| release.secret("allocator-tls", key));
    let server = Identity::from_pem(certificate.await?, key.await?)?;
    let answer = client(gateway.address(), &ca, &server)?.allocate(&request).await;
    assert_ne!(answer.unwrap_err().code, Code::ResourceExhausted, "the server's CA must admit no client");

    let own = json!({"data": {"tls.crt": BASE64_STANDARD.encode(&Pki::shared().server.certificate)}});
    release.ns.patch(Kind::SECRET, "allocator-tls", &own).await?;
    release.apply(&values(&["127.0.0.1"])).await?;
    let refusal = release.try_apply(&values(&["gateway.example.com"])).await?.stderr;
    assert!(refusal.contains("certificates.hosts: the chart did not issue"), "{refusal}");
    assert_eq!(release.secret("allocator-tls", "tls.crt").await?, Pki::shared().server.certificate);
    Ok(())
}

#[tokio::test]
async fn with_cert_manager_every_mounted_secret_has_a_certificate_and_no_key_is_rendered() -> Result {
    if !rig::have(&["helm"]) {
        return Ok(());
    }
    let hosts = ["Gateway.example.com", "203.0.113.7", "2001:db8::7"];
    let objects = render(&json!({"certificates": {"source": "cert-manager", "hosts": hosts}})).await?;
    assert!(objects.iter().all(|object| object["kind"] != "Secret"));
    for secret in ["allocator-tls", "allocator-client.default", "usher-extensions-tls", "usher-client-ca"] {
        let spec = &find(&objects, "Certificate", secret)?["spec"];
        assert_eq!(spec["secretName"], secret);
        find(&objects, "Issuer", spec["issuerRef"]["name"].as_str().unwrap())?;
    }
    let server = &find(&objects, "Certificate", "allocator-tls")?["spec"];
    assert!(items(&server["dnsNames"]).contains(&json!("gateway.example.com")), "{server}");
    assert_eq!(server["ipAddresses"], json!(["2001:db8::7", "203.0.113.7"]));
    let api = find(&objects, "APIService", "v1.allocation.agones.dev")?;
    assert_eq!(
        api["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "agones-system/usher-extensions-tls"
    );
    Ok(())
}
