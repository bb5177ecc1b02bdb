//! A bearer token that has to be fetched, and fetched again.

use std::{path::PathBuf, sync::Arc};

use anyhow::anyhow;
use http::{HeaderValue, Request, Response, StatusCode, header::AUTHORIZATION};
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use tokio::sync::Mutex;
use tower::{BoxError, Service, ServiceExt as _};
use usher_kube::{Unsent, clock};

use super::{exec, oidc::Provider};

/// However soon a token expires or is refused, another is not fetched more often.
const SHORTEST_USE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone)]
enum Source {
    Exec(Arc<ExecConfig>),
    Oidc(Arc<Provider>),
}

/// It is replaced once it has expired or been refused.
pub struct Token {
    source: Source,
    current: Arc<Mutex<Issued>>,
}

pub struct Issued {
    header: HeaderValue,
    at: Timestamp,
    expires: Timestamp,
}

impl Issued {
    pub fn new(token: &str, expires: Timestamp) -> anyhow::Result<Self> {
        let mut header = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| anyhow!("the token cannot be sent in a header"))?;
        header.set_sensitive(true);
        Ok(Self { header, at: clock::now(), expires })
    }
}

impl Token {
    /// None if `user` needs none, or has one that kube sends itself. `files` are those of the kubeconfig.
    pub async fn of(user: &mut AuthInfo, files: &[PathBuf]) -> anyhow::Result<Option<Self>> {
        let (source, first) =
            if let Some(provider) = user.auth_provider.take_if(|provider| provider.name == "oidc") {
                let provider = Provider::new(provider.config, files);
                let first = provider.token().await?;
                (Source::Oidc(Arc::new(provider)), first)
            } else if let Some((plug_in, first)) = exec::log_in(user).await? {
                (Source::Exec(Arc::new(plug_in)), first)
            } else {
                return Ok(None);
            };
        Ok(Some(Self { source, current: Arc::new(Mutex::new(first)) }))
    }

    pub async fn send<In, Out>(
        self: Arc<Self>,
        mut request: Request<In>,
        sender: impl Service<Request<In>, Response = Response<Out>, Error = BoxError>,
    ) -> Result<Response<Out>, BoxError> {
        let header =
            self.header().await.map_err(|error| Unsent(BoxError::from(format!("{error:#}")).into()))?;
        request.headers_mut().insert(AUTHORIZATION, header.clone());
        let reply = sender.oneshot(request).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            let mut current = self.current.lock().await;
            if current.header == header {
                current.expires = Timestamp::MIN;
            }
        }
        Ok(reply)
    }

    async fn header(&self) -> anyhow::Result<HeaderValue> {
        let (mut current, now) = (self.current.clone().lock_owned().await, clock::now());
        if now < current.expires || now.duration_since(current.at) < SHORTEST_USE {
            return Ok(current.header.clone());
        }
        // On a task of its own, since a login can outlast the request that needed it.
        let source = self.source.clone();
        let renewal = tokio::spawn(async move {
            current.at = now;
            *current = match source {
                Source::Exec(plug_in) => exec::token(&plug_in).await?,
                Source::Oidc(provider) => provider.token().await?,
            };
            Ok(current.header.clone())
        });
        renewal.await?
    }
}
