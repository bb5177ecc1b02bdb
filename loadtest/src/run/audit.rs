//! Checking a run's answers against the clusters, and giving back what it took.
//!
//! Every request labels its server with the run's id, so a server is found even if its answer was lost.

mod findings;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use rig::{Api, Kind, Request};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use self::findings::{Claims, Server};
pub use self::findings::{Findings, GiveBack, RUN_LABEL};
use crate::{load::Answer, terminal};

/// How long a gateway gets to take back servers whose answers were lost, before they count as leaked.
const SETTLING: Duration = Duration::from_secs(10);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// Whether any cluster was read. If not, only duplicates can be found.
    pub cluster_checked: bool,
    #[serde(flatten)]
    pub findings: Findings,
    pub given_back: usize,
    /// Servers that were to be given back but were not, since someone else has used or changed them.
    pub left_alone: Vec<String>,
    /// Why the audit could not be finished.
    pub error: Option<String>,
}

pub struct Auditor {
    clusters: Vec<Api>,
    collection: String,
    run: String,
    before: Vec<Server>,
}

impl Auditor {
    /// Notes the state of every server before the first call.
    pub async fn begin(kubeconfigs: &[PathBuf], namespace: Option<&str>, run: &str) -> Result<Self> {
        let clusters =
            futures::future::try_join_all(kubeconfigs.iter().map(|path| Api::connect(path))).await?;
        let collection = Kind::GAME_SERVER.collection(namespace);
        let mut auditor = Self { clusters, collection, run: run.to_owned(), before: Vec::new() };
        auditor.before = auditor.servers().await.context("cannot list GameServers for the audit")?;
        Ok(auditor)
    }

    /// Never fails, since the measurements are worth having without it.
    pub async fn finish(
        &self,
        requests: &[Request],
        answers: Vec<&Answer>,
        give_back: Option<GiveBack>,
    ) -> Audit {
        let claims = Claims::new(&self.run, requests, &answers, &self.before);
        let mut audit = Audit { cluster_checked: !self.clusters.is_empty(), ..Audit::default() };
        audit.findings.duplicates = claims.duplicates();
        if audit.cluster_checked {
            audit.error =
                self.check(&claims, give_back, &mut audit).await.err().map(|error| format!("{error:#}"));
        }
        audit
    }

    async fn check(&self, claims: &Claims<'_>, give_back: Option<GiveBack>, audit: &mut Audit) -> Result<()> {
        let deadline = Instant::now() + SETTLING;
        let mut after = self.servers().await?;
        audit.findings = claims.compare(&after);
        if audit.findings.may_settle() {
            terminal::note(format_args!(
                "Waiting up to {SETTLING:?} for the gateway to take back unanswered allocations."
            ));
        }
        while audit.findings.may_settle() && Instant::now() < deadline {
            sleep(Duration::from_secs(1)).await;
            after = self.servers().await?;
            audit.findings = claims.compare(&after);
        }

        ensure!(
            !claims.are_all_elsewhere(&audit.findings),
            "none of the answered servers is in an audited cluster; check --kubeconfig and --audit-namespace"
        );

        let Some(how) = give_back else { return Ok(()) };
        let give = |server: &Server| {
            let (patch, name) = (claims.give_back(server, how), server.metadata.name.clone());
            let path = Kind::GAME_SERVER.object(&server.metadata.namespace, &name);
            let cluster = &self.clusters[server.cluster];
            async move {
                let Some(patch) = patch else { return Ok(Some(name)) };
                match cluster.patch(&path, &patch).await {
                    Err(error) if matches!(rig::ApiError::code_of(&error), Some(404 | 409)) => Ok(Some(name)),
                    written => written.map(|_| None),
                }
            }
        };
        let mut results =
            stream::iter(after.iter().filter(|server| claims.holds(server))).map(give).buffered(16);
        while let Some(result) = results.next().await {
            match result.context("cannot give a server back")? {
                Some(name) => audit.left_alone.push(name),
                None => audit.given_back += 1,
            }
        }
        Ok(())
    }

    async fn servers(&self) -> Result<Vec<Server>> {
        let mut servers: Vec<Server> = Vec::new();
        for (cluster, api) in self.clusters.iter().enumerate() {
            for object in api.list(&self.collection).await? {
                // One that is malformed cannot have been allocated either.
                if let Ok(mut server) = Server::deserialize(&object) {
                    server.cluster = cluster;
                    servers.push(server);
                }
            }
        }
        // Two kubeconfigs may lead to one cluster.
        servers.sort_by(|a, b| a.metadata.uid.cmp(&b.metadata.uid));
        servers.dedup_by(|a, b| a.metadata.uid == b.metadata.uid);
        Ok(servers)
    }
}
