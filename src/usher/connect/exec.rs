//! Credentials from a kubeconfig's exec plug-in.
//!
//! kube would run it once for TLS and again for a token, and each run may ask a person to log in.

use std::{
    io::{IsTerminal as _, stdin},
    process::Stdio,
};

use anyhow::{Context as _, anyhow, bail, ensure};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::token::Issued;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    expiration_timestamp: Option<Timestamp>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Status {
    fn into_token(self) -> anyhow::Result<Issued> {
        let token = self.token.context("the exec plug-in gave neither a token nor a certificate and key")?;
        Issued::new(&token, self.expiration_timestamp.unwrap_or(Timestamp::MAX))
    }
}

/// Runs the plug-in of `user`, if it has one. A certificate takes the plug-in's place there, and a token is returned.
pub async fn log_in(user: &mut AuthInfo) -> anyhow::Result<Option<(ExecConfig, Issued)>> {
    // As for kubectl, a token in the kubeconfig comes first.
    let has_token = user.token.is_some() || user.token_file.is_some();
    let Some(plug_in) = user.exec.take().filter(|_| !has_token) else { return Ok(None) };
    let status = run(&plug_in).await?;
    if let (Some(certificate), Some(key)) = (&status.client_certificate_data, &status.client_key_data) {
        user.client_certificate_data = Some(STANDARD.encode(certificate));
        user.client_key_data = Some(STANDARD.encode(key).into());
        if status.token.is_none() {
            return Ok(None);
        }
    }
    Ok(Some((plug_in, status.into_token()?)))
}

pub async fn token(plug_in: &ExecConfig) -> anyhow::Result<Issued> {
    run(plug_in).await?.into_token()
}

async fn run(plug_in: &ExecConfig) -> anyhow::Result<Status> {
    #[derive(Deserialize)]
    struct Credential {
        status: Status,
    }
    let program = plug_in.command.as_deref().context("the exec plug-in has no command")?;
    let is_interactive = match (&plug_in.interactive_mode, stdin().is_terminal()) {
        (Some(ExecInteractiveMode::Always), false) => bail!("the exec plug-in {program} needs a terminal"),
        (Some(ExecInteractiveMode::Never), _) => false,
        (_, has_terminal) => has_terminal,
    };
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &plug_in.cluster {
        spec["cluster"] = json!(cluster);
    }
    let input = json!({"apiVersion": plug_in.api_version, "kind": "ExecCredential", "spec": spec});
    let variables =
        plug_in.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let mut command = Command::new(program);
    command
        .args(plug_in.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", input.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stdout(Stdio::piped());
    let child = command.kill_on_drop(true).spawn().map_err(|error| {
        let hint = plug_in.install_hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
        anyhow!("cannot start the exec plug-in {program}: {error}{hint}")
    })?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "the exec plug-in {program} ended with {}", output.status);
    // The parser's message could quote a token.
    let credential = serde_saphyr::from_slice::<Credential>(&output.stdout);
    credential
        .map(|it| it.status)
        .map_err(|_| anyhow!("the exec plug-in {program} printed no ExecCredential"))
}
