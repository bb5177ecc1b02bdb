//! Finding a match from a few typed words, for the status page and `usher status`.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use usher_allocation::{ListSelector, Listed, Page, PageRequest, Request, Selection, Selector};
use usher_api::{keys, matches::MatchIdLabels};

use super::{list::page_by, scope::each_once};
use crate::routing::table::{Location, Route, RouteTable};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_FOUND: usize = 50;
/// A bare value is looked for in this many of a cluster's lists.
const MAX_LISTS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Search {
    pub servers: Vec<Found>,
    /// Whether there are more than these.
    pub has_more: bool,
    pub unreachable: Vec<Unasked>,
}

/// It has no annotations, which can hold secrets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Found {
    pub cluster: String,
    pub region: String,
    pub namespace: String,
    pub name: String,
    pub fleet: Option<String>,
    pub state: String,
    /// With its first port.
    pub address: String,
    pub node: String,
    pub allocated_at: Option<String>,
    pub match_id: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unasked {
    pub cluster: String,
    pub reason: String,
}

pub async fn search(table: &RouteTable, labels: &MatchIdLabels, text: &str) -> Search {
    let mut search = Search::default();
    let (routes, deadline) = (everywhere(table), Instant::now() + TIMEOUT);
    let ask = async |route: &Route| {
        let selection = selection(text, labels, route).ok_or("the search is not valid")?;
        page_by(
            deadline,
            route,
            PageRequest { selection: &selection, after: "", limit: MAX_FOUND, not_older_than: 0 },
        )
        .await
    };
    let pages: Vec<_> = routes.iter().map(Arc::as_ref).map(ask).collect();
    for (route, page) in routes.iter().zip(join_all(pages).await) {
        match page {
            Ok(Page { servers, has_more }) => {
                search.has_more |= has_more;
                if !text.contains('=') && route.fleets().is_none() {
                    let reason = "it has not said which lists it has; search for LIST=VALUE".to_owned();
                    search.unreachable.push(Unasked { cluster: route.policy.cluster.to_string(), reason });
                }
                search.servers.extend(servers.into_iter().map(|listed| found(route, labels, listed)));
            }
            Err(reason) => {
                search.unreachable.push(Unasked { cluster: route.policy.cluster.to_string(), reason });
            }
        }
    }
    search.has_more |= search.servers.len() > MAX_FOUND;
    search.servers.truncate(MAX_FOUND);
    search.unreachable.dedup_by(|a, b| a.cluster == b.cluster);
    search
}

/// Wherever a policy leads, and the namespaces of this cluster that none leads to.
fn everywhere(table: &RouteTable) -> Vec<Arc<Route>> {
    let mut routes = each_once(table.all_routes().into_iter());
    let mut covered: BTreeSet<_> = routes.iter().map(|route| route.location()).collect();
    for (fleet, _) in table.local().allocator().census() {
        if covered.insert(Location::Local(fleet.namespace.clone())) {
            routes.push(table.direct(&fleet.namespace));
        }
    }
    routes
}

/// `KEY=VALUE` is a label or a list's value. Anything else is the value of a label that identifies matches or of a
/// Fleet's list, or a server's name.
fn selection(text: &str, labels: &MatchIdLabels, route: &Route) -> Option<Selection> {
    let (keys, lists, value) = match text.split_once('=') {
        Some((key, value)) => {
            (vec![key.trim().to_owned()], BTreeSet::from([key.trim().to_owned()]), value.trim())
        }
        None => {
            let fleets = route.fleets().unwrap_or_default();
            let lists =
                fleets.values().flat_map(|fleet| &fleet.server.lists).map(|(name, _)| name.to_string());
            (labels.keys().to_vec(), lists.collect(), text)
        }
    };
    let in_list = |name| {
        let mut selector = Selector::default();
        selector
            .lists
            .insert(name, ListSelector { contains_value: value.to_owned(), ..ListSelector::default() });
        selector
    };
    let by_label = keys.into_iter().map(|key| Selector::default().with_label(key, value));
    let by_list = lists.into_iter().filter(|_| !value.is_empty()).take(MAX_LISTS).map(in_list);
    // What could be no label may still be in a list.
    let valid =
        by_label.chain(by_list).filter(|selector| Request::new([selector.clone()]).validate().is_ok());
    // A request with no selector would match everything, and no stored server has this label.
    let nothing = Selector::default().with_label(crate::routing::ATTEMPT_LABEL, "none");
    let request = Request::new(valid.chain([nothing])).validate().ok()?;
    Some(Selection { request, any_state: true, name: text.into() })
}

fn found(route: &Route, labels: &MatchIdLabels, Listed { server, state, allocated_at, .. }: Listed) -> Found {
    let label = |key: &str| server.metadata.labels.get(key).map(String::as_str);
    Found {
        cluster: route.policy.cluster.to_string(),
        region: route.policy.region.to_string(),
        namespace: route.namespace().to_owned(),
        fleet: label(keys::FLEET).map(str::to_owned),
        match_id: labels.identify(label),
        state: state.as_str().to_owned(),
        address: crate::wire::servers::host_and_port(
            &server.address,
            server.ports.first().map(|port| port.port),
        ),
        allocated_at: Some(allocated_at).filter(|time| !time.is_empty()),
        name: server.name,
        node: server.node_name,
    }
}
