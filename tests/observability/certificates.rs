//! The one metric that has the expiry of every certificate in use.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use rig::{
    Authority, ControlPlane, Namespace, Pki, Request, Result, Store, Usher, ensure, eventually, fixtures,
    json,
};

use crate::support::{USHER, items};

const EXPIRY: &str = "usher_certificate_expiry_timestamp_seconds";
const IN_2001: f64 = 978_307_200.0;

async fn await_series(usher: &Usher, kind: &str, name: &str, role: &str) -> Result<f64> {
    eventually(&format!("{kind} {name} has a certificate as {role}"), || async {
        let (metrics, labels) = (usher.metrics().await?, [("kind", kind), ("name", name), ("role", role)]);
        metrics.get(EXPIRY, &labels).ok_or_else(|| rig::anyhow!("it has none"))
    })
    .await
}

async fn those_of_listeners_callers_policies_and_kubernetes_are_exported(ns: Namespace) -> Result {
    let (pki, policy) = (Pki::shared(), format!("{}/eu", ns.name()));
    let webhook = pki.ca.server(&["localhost"])?;
    std::fs::write(webhook.dir.join("ca.crt"), &pki.ca.pem)?;
    // With no rules, it is never called.
    let client = json!({"url": "https://localhost/validate", "caBundle": STANDARD.encode(&pki.ca.pem)});
    ns.api().create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "idle"},
        "webhooks": [
            {"name": "idle.agones.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client},
        ],
    })).await?;
    let usher = Usher::serve(ns.plane(), "gateway,extensions")
        .flag("--extensions-tls-dir", &webhook.dir)
        .start()
        .await?;
    ns.create(&fixtures::client_secret(pki)).await?;
    ns.create(&fixtures::remote_policy("eu", 1, 100, ns.name(), &[usher.address()])).await?;
    usher.grpc().allocate(&Request::routed(ns.name(), "arena")).await.unwrap_err();
    for (kind, name, roles) in [
        ("listener", "gateway", &["own", "trusted", "peer"][..]),
        ("listener", "extensions", &["own", "issuer"]),
        ("webhook", "validatingwebhookconfiguration/idle", &["trusted"]),
        ("policy", &policy, &["own", "trusted", "peer"]),
        ("kubernetes", "api-server", &["trusted"]),
        ("kubernetes", "front-proxy", &["trusted"]),
    ] {
        for role in roles {
            await_series(&usher, kind, name, role).await?;
        }
    }
    let own = await_series(&usher, "listener", "gateway", "own").await?;
    assert_eq!(usher.metrics().await?.get(EXPIRY, &[("listener", "gateway")]), Some(own));

    let expired = pki.ca.expired_client("forgotten")?;
    let data =
        json!({"tls.crt": STANDARD.encode(&expired.certificate), "tls.key": STANDARD.encode(&expired.key)});
    let path = format!("/api/v1/namespaces/{}/secrets/{}", ns.name(), fixtures::SECRET);
    ns.api().patch(&path, &json!({"data": data})).await?;
    eventually("the Secret's new certificate takes the place of the old", || async {
        ensure!(await_series(&usher, "policy", &policy, "own").await? == IN_2001, "it has not");
        Ok(())
    })
    .await?;
    let status = usher.admin("/status.json").await?.json()?;
    let summary = "Certificate CN=forgotten expired on 2001-01-01 at 00:00 UTC";
    assert!(
        items(&status["problems"]).any(|problem| problem["summary"] == summary),
        "{}",
        status["problems"]
    );
    Ok(())
}

rig::on_real!(those_of_listeners_callers_policies_and_kubernetes_are_exported);

#[tokio::test]
async fn those_of_an_autoscalers_webhook_are_exported() -> Result {
    let ns = ControlPlane::start(Store::Embedded, USHER).await?.namespace().await?;
    let authority = Authority::new("scaler-ca")?;
    let identity = authority.server(&["127.0.0.1"])?;
    let usher =
        Usher::serve(ns.plane(), "controllers,extensions").flag("--extensions-tls-dir", &identity.dir);
    let usher = usher.args(["--leader-election=false"]).start().await?;
    // Any TLS server will do: its certificate is seen before its answer.
    let url = format!("https://{}/scale", usher.listener("extensions").await?);
    let policy =
        json!({"type": "Webhook", "webhook": {"url": url, "caBundle": STANDARD.encode(&authority.pem)}});
    ns.create(&fixtures::fleet("arena", 0)).await?;
    ns.create(&json!({
        "apiVersion": "autoscaling.agones.dev/v1",
        "kind": "FleetAutoscaler",
        "metadata": {"name": "arena"},
        "spec": {"fleetName": "arena", "policy": policy},
    }))
    .await?;
    for role in ["trusted", "peer"] {
        await_series(&usher, "autoscaler", &format!("{}/arena", ns.name()), role).await?;
    }
    Ok(())
}
