//! Between the messages of listing and watching, and the allocator's types.

use usher_allocation::{End, Listed, Page, PageRequest, SelectorKey, ServerChange};
use usher_api::{State, matches::EndReason};
use usher_kube::ObjectKey;

use super::{
    allocation::{read_response, write_request, write_response},
    pb::usher::{self as pb, server_event::Type},
};

/// A cluster's reason goes to callers, and nothing else has bounded it.
const LONGEST_REASON: usize = 300;

const END_REASONS: [(EndReason, pb::EndReason); 7] = [
    (EndReason::Finished, pb::EndReason::Finished),
    (EndReason::Crashed, pb::EndReason::Crashed),
    (EndReason::NodeLost, pb::EndReason::NodeLost),
    (EndReason::Unclaimed, pb::EndReason::Unclaimed),
    (EndReason::Idle, pb::EndReason::Idle),
    (EndReason::Released, pb::EndReason::Released),
    (EndReason::Deleted, pb::EndReason::Deleted),
];

/// Where a server is, as its caller knows the place.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub cluster: &'a str,
    pub region: &'a str,
    pub namespace: &'a str,
}

pub fn write_listed(origin: Origin<'_>, listed: Listed) -> pb::ListedServer {
    let pb::StoredServer { server, state, allocated_at, annotations_withheld, .. } = write_stored(listed);
    let [cluster, region, namespace] = [origin.cluster, origin.region, origin.namespace].map(str::to_owned);
    pb::ListedServer { server, cluster, region, namespace, state, allocated_at, annotations_withheld }
}

pub fn write_unreachable(origin: Origin<'_>, mut reason: String) -> pb::Unreachable {
    reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
    let [cluster, region, namespace] = [origin.cluster, origin.region, origin.namespace].map(str::to_owned);
    pb::Unreachable { cluster, region, namespace, reason }
}

pub fn write_server_event(
    kind: Type,
    origin: Origin<'_>,
    listed: Listed,
    end: Option<EndReason>,
) -> pb::ServerEvent {
    let pb::ListedServer { server, cluster, region, namespace, state, allocated_at, annotations_withheld } =
        write_listed(origin, listed);
    let (r#type, end_reason, reason) = (kind.into(), write_reason(end), String::new());
    pb::ServerEvent {
        r#type,
        server,
        cluster,
        region,
        namespace,
        state,
        allocated_at,
        annotations_withheld,
        end_reason,
        reason,
    }
}

pub fn write_cluster_event(kind: Type, origin: Origin<'_>, reason: String) -> pb::ServerEvent {
    let pb::Unreachable { cluster, region, namespace, reason } = write_unreachable(origin, reason);
    pb::ServerEvent { r#type: kind.into(), cluster, region, namespace, reason, ..pb::ServerEvent::default() }
}

pub fn write_page_request(namespace: &str, request: &PageRequest<'_>) -> pb::ServerPageRequest {
    let PageRequest { selection, after, limit, not_older_than } = *request;
    pb::ServerPageRequest {
        request: Some(write_request(namespace, &SelectorKey::of(&selection.request).request)),
        any_state: selection.any_state,
        name: selection.name.to_string(),
        after: after.to_owned(),
        limit: limit.try_into().unwrap_or(i32::MAX),
        not_older_than,
    }
}

pub fn write_page(Page { servers, has_more }: Page) -> pb::ServerPage {
    pb::ServerPage { servers: servers.into_iter().map(write_stored).collect(), has_more }
}

pub fn read_page(pb::ServerPage { servers, has_more }: pb::ServerPage) -> Page {
    // With no server to go on from, a list would ask for the same page for ever.
    Page {
        has_more: has_more && !servers.is_empty(),
        servers: servers.into_iter().map(read_stored).collect(),
    }
}

pub fn write_change(ServerChange { before, after, end }: ServerChange) -> pb::ServerChange {
    let mut before = before.map(write_stored);
    // Of the earlier version, only what a selector tests is needed.
    if let Some(metadata) =
        before.as_mut().filter(|_| after.is_some()).and_then(|it| it.server.as_mut()?.metadata.as_mut())
    {
        metadata.annotations.clear();
    }
    pb::ServerChange { before, after: after.map(write_stored), end_reason: write_reason(end) }
}

pub fn read_change(pb::ServerChange { before, after, end_reason }: pb::ServerChange) -> ServerChange {
    ServerChange {
        before: before.map(read_stored),
        after: after.map(read_stored),
        end: read_reason(end_reason),
    }
}

pub fn write_end(End { server, version, reason }: End) -> pb::MatchEnd {
    pb::MatchEnd { server: server.name.into(), version, reason: write_reason(Some(reason)) }
}

pub fn read_end(pb::MatchEnd { server, version, reason }: pb::MatchEnd) -> Option<End> {
    Some(End { server: ObjectKey::new("", &server), version, reason: read_reason(reason)? })
}

/// None for a reason that a later release has added, so that the server only leaves.
pub fn read_reason(number: i32) -> Option<EndReason> {
    let known = END_REASONS.into_iter().find(|(_, sent)| i32::from(*sent) == number);
    known.map(|(reason, _)| reason)
}

fn write_reason(end: Option<EndReason>) -> i32 {
    END_REASONS.into_iter().find(|(reason, _)| Some(*reason) == end).map_or(0, |(_, sent)| sent.into())
}

fn write_stored(listed: Listed) -> pb::StoredServer {
    let Listed { server, state, version, free_players, allocated_at, annotations_withheld } = listed;
    let (server, state) = (Some(write_response(server, String::new())), state.as_str().to_owned());
    pb::StoredServer { server, state, version, free_players, allocated_at, annotations_withheld }
}

fn read_stored(stored: pb::StoredServer) -> Listed {
    let pb::StoredServer { server, state, version, free_players, allocated_at, annotations_withheld } =
        stored;
    let state = serde_json::from_value::<State>(state.into()).unwrap_or_default();
    Listed {
        server: read_response(server.unwrap_or_default()),
        state,
        version,
        free_players,
        allocated_at,
        annotations_withheld,
    }
}

/// As a player would type it.
pub fn host_and_port(host: &str, port: Option<i32>) -> String {
    match port {
        Some(port) if host.contains(':') => format!("[{host}]:{port}"),
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    }
}
