//! `POST .../gameserverallocations`: the gateway's allocation, for callers that come through the API server.

use std::sync::Arc;

use http::{HeaderValue, Request, Response, StatusCode, header::WARNING};
use tracing::{Instrument as _, info_span};
use usher_allocation::{Cause, Failure, FailureKind, Violation};
use usher_api::{Gate, Gates};
use usher_kube::clock;

use super::{
    document::{Document, Outcome},
    front_proxy::FrontProxy,
    media::Media,
};
use crate::{
    net::{Body, Peer, read_routed},
    routing::{Caller, Options, Router},
    telemetry,
    wire::{rest::http_status, status::Status},
};

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 << 20;
const MAX_WARNINGS: usize = 10;
const LONGEST_WARNING: usize = 200;

pub struct Allocations {
    pub router: Router,
    pub front_proxy: FrontProxy,
    pub gates: Gates,
}

impl Allocations {
    pub async fn create(
        &self,
        namespace: &str,
        request: Request<axum::body::Body>,
    ) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let chain = head.extensions.get::<Arc<Peer>>().map_or(&[][..], |peer| &peer.presented);
        let user = self.front_proxy.authenticate(chain, &head.headers)?;
        let permit = self.router.admit(Caller::new(&user)).map_err(|error| failure(&error))?;
        let is_dry_run = is_dry_run(head.uri.query().unwrap_or_default())?;
        let object = Media::sent(&head.headers)?.decode(&read_routed(body, MAX_BODY_BYTES).await?)?;
        let document = Document::read(namespace, object)?;
        if let Some(field) =
            document.field_with_counters_or_lists().filter(|_| !self.gates.enabled(Gate::CountsAndLists))
        {
            let rule = "Forbidden: counters and lists need the feature gate CountsAndLists";
            return Err(document.invalid(&[Violation::new(field, Cause::Forbidden, rule)]));
        }
        // Only gateways forward, and they do not come this way.
        let options = Options::from_headers(&head.headers).map_err(|fault| document.invalid(&[fault]))?;
        let options = Options { forwarded: None, ..options };

        let mut warnings: Vec<_> =
            document.unknown.iter().take(MAX_WARNINGS).map(|path| format!("unknown field {path}")).collect();
        let outcome = if is_dry_run {
            self.router
                .check(document.envelope.request.clone(), &options)
                .map_err(|faults| document.invalid(&faults))?;
            warnings.push("dry run: the request is valid, and no server was looked for".to_owned());
            Outcome::DryRun
        } else {
            let span = info_span!("allocate", otel.kind = "server", namespace, user);
            telemetry::continue_trace(&span, &head.headers);
            match self.router.allocate(document.envelope.clone(), options, permit).instrument(span).await {
                Ok(routed) => Outcome::Allocated(Box::new(routed)),
                Err(Failure { kind: FailureKind::Full, .. }) => Outcome::Full,
                Err(Failure { kind: FailureKind::Invalid(faults), .. }) => {
                    return Err(document.invalid(&faults));
                }
                Err(error) => return Err(failure(&error)),
            }
        };
        let answer = document.answer(outcome, clock::now());
        let mut response = Media::accepted(&head.headers).respond(StatusCode::CREATED, &answer);
        for warning in warnings.iter().filter_map(|text| warning(text)) {
            response.headers_mut().append(WARNING, warning);
        }
        Ok(response)
    }
}

pub fn is_dry_run(query: &str) -> Result<bool, Status> {
    let mut stages = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "dryRun");
    stages.try_fold(false, |_, (_, stage)| match &*stage {
        "All" => Ok(true),
        _ => Err(Status::bad_request("dryRun must be All")),
    })
}

fn failure(error: &Failure) -> Status {
    Status::new(http_status(crate::wire::failure::code_of(error)), error)
}

/// In the form that `kubectl` and client-go show to their user.
fn warning(text: &str) -> Option<HeaderValue> {
    let is_plain = |c: &char| (' '..='~').contains(c) && !['"', '\\'].contains(c);
    let text: String = text.chars().filter(is_plain).take(LONGEST_WARNING).collect();
    format!("299 - \"{text}\"").parse().ok()
}
