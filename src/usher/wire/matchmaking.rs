//! Between the messages of `usher.v1` and the allocator's types.

use std::time::Duration;

use usher_allocation::{Funnel, SelectorKey, ValidRequest};

use super::{allocation::write_request, pb::usher as pb};

/// A request for another cluster's usher, with the options that apply there.
pub fn write_options(
    namespace: &str,
    request: &ValidRequest,
    acknowledge: Option<Duration>,
    fit: bool,
) -> pb::AllocateRequest {
    pb::AllocateRequest {
        request: Some(write_request(namespace, request)),
        acknowledge_ms: acknowledge.map_or(0, |limit| limit.as_millis().try_into().unwrap_or(i32::MAX)),
        fit,
        ..pb::AllocateRequest::default()
    }
}

pub fn write_selector_key(key: &SelectorKey) -> pb::Want {
    pb::Want { request: Some(write_request("", &key.request)), fit: key.request.must_fit_new_capacity() }
}

pub fn write_funnel(funnel: Funnel) -> pb::SelectorCount {
    let count = |servers: usize| servers.try_into().unwrap_or(i32::MAX);
    let clause = |(clause, ruled_out)| pb::ClauseCount { clause, ruled_out: count(ruled_out) };
    pb::SelectorCount {
        servers: count(funnel.servers),
        clauses: funnel.clauses.into_iter().map(clause).collect(),
        matching: count(funnel.matching),
    }
}
