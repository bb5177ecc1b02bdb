//! How each clause of a selector narrows a namespace's servers, for a dry run.

use std::sync::Arc;

use tokio::task::yield_now;
use usher_api::{State, json::is_empty};

use super::Backend;
use crate::{Failure, Operator, Selector, ValidRequest, WantedState, cache::Server, request::actions};

const LONGEST_CLAUSE: usize = 200;
/// Every server must be counted, so other tasks get the lock and the thread after this many.
const SERVERS_AT_A_TIME: usize = 512;

#[derive(Debug, PartialEq, Eq)]
pub struct Funnel {
    pub servers: usize,
    /// Each clause in words, with the servers for which it was the first to fail.
    pub clauses: Vec<(String, usize)>,
    pub matching: usize,
}

type Test<'a> = Box<dyn Fn(&Server) -> bool + Send + Sync + 'a>;

pub async fn explain(
    Backend { context, health, .. }: &Backend,
    namespace: &str,
    request: &ValidRequest,
) -> Result<Vec<Funnel>, Failure> {
    health.until_current().await?;
    let ids = context.read(|cache| cache.in_namespace(namespace));
    let mut servers = Vec::with_capacity(ids.len());
    let mut troubles = Troubles::default();
    for ids in ids.chunks(SERVERS_AT_A_TIME) {
        context.read(|cache| {
            for server in ids.iter().filter_map(|id| cache.assumed(*id)) {
                let is_on_usable_node = cache.is_on_usable_node(server);
                troubles.dead_nodes |= !is_on_usable_node;
                troubles.overfull |= actions::is_overfull(server);
                servers.push((server.clone(), is_on_usable_node));
            }
        });
        yield_now().await;
    }
    let mut funnels = Vec::new();
    for selector in &request.selectors {
        funnels.push(funnel(request, selector, &servers, troubles).await);
    }
    Ok(funnels)
}

/// Each has a clause only if some server has it.
#[derive(Clone, Copy, Default)]
struct Troubles {
    overfull: bool,
    dead_nodes: bool,
}

/// Each of `servers` comes with whether its node is usable.
async fn funnel(
    request: &ValidRequest,
    selector: &Selector,
    servers: &[(Arc<Server>, bool)],
    troubles: Troubles,
) -> Funnel {
    let tests = clauses(request, selector, troubles.overfull);
    let (mut failed, mut on_dead_nodes, mut matching) = (vec![0; tests.len()], 0, 0);
    for servers in servers.chunks(SERVERS_AT_A_TIME) {
        for (server, is_on_usable_node) in servers {
            match tests.iter().zip(&mut failed).find(|((_, admits), _)| !admits(server)) {
                Some((_, failed)) => *failed += 1,
                None if *is_on_usable_node => matching += 1,
                None => on_dead_nodes += 1,
            }
        }
        yield_now().await;
    }
    let words = tests.into_iter().map(|(mut words, _)| {
        words.truncate(words.floor_char_boundary(LONGEST_CLAUSE));
        words
    });
    let of_nodes = troubles.dead_nodes.then(|| ("on a live node".to_owned(), on_dead_nodes));
    Funnel { servers: servers.len(), clauses: words.zip(failed).chain(of_nodes).collect(), matching }
}

/// Labels come first, since the rest is only of interest for the Fleet that was meant.
fn clauses<'a>(
    request: &'a ValidRequest,
    selector: &'a Selector,
    any_overfull: bool,
) -> Vec<(String, Test<'a>)> {
    let mut clauses: Vec<(String, Test<'a>)> = Vec::new();
    for (key, value) in &selector.match_labels {
        let admits = move |server: &Server| server.labels.get(key).is_some_and(|label| label == value);
        clauses.push((format!("label {key}={value}"), Box::new(admits)));
    }
    for expression in &selector.match_expressions {
        let test = match expression.operator {
            Operator::In => format!("in ({})", expression.values.join(", ")),
            Operator::NotIn => format!("not in ({})", expression.values.join(", ")),
            Operator::Exists => "exists".to_owned(),
            Operator::DoesNotExist => "does not exist".to_owned(),
        };
        let admits = move |server: &Server| {
            expression.admits(server.labels.get(&expression.key).map(|label| &**label))
        };
        clauses.push((format!("label {} {test}", expression.key), Box::new(admits)));
    }
    let wanted: WantedState = selector.game_server_state;
    clauses.push((format!("state {}", State::from(wanted)), Box::new(move |s| s.state == wanted.into())));
    let stays = |server: &Server| {
        selector.admits_deletion(server) && !actions::is_barred_by_termination(request, server)
    };
    clauses.push(("not being deleted".to_owned(), Box::new(stays)));
    if !is_empty(&selector.players) {
        let players = selector.players;
        let words = describe([bounds("free slots", players.min_available, players.max_available)]);
        clauses.push((format!("players{words}"), Box::new(move |server| players.admits(server))));
    }
    for (name, wanted) in &selector.counters {
        let count = bounds("count", wanted.min_count, wanted.max_count);
        let words = describe([count, bounds("room", wanted.min_available, wanted.max_available)]);
        let admits = move |server: &Server| wanted.admits(server.counters.get(name));
        clauses.push((format!("counter {name}{words}"), Box::new(admits)));
    }
    for (name, wanted) in &selector.lists {
        let value = (!wanted.contains_value.is_empty()).then(|| format!("holds {}", wanted.contains_value));
        let words = describe([bounds("room", wanted.min_available, wanted.max_available), value]);
        let admits = move |server: &Server| wanted.admits(server.lists.get(name));
        clauses.push((format!("list {name}{words}"), Box::new(admits)));
    }
    if any_overfull {
        let admits = |server: &Server| !actions::is_barred_by_overfill(request, server);
        clauses.push(("not over capacity".to_owned(), Box::new(admits)));
    }
    if request.must_fit_new_capacity() {
        clauses.push(("the actions fit".to_owned(), Box::new(|server| request.actions_fit(server))));
    }
    clauses
}

fn bounds(what: &str, min: i64, max: i64) -> Option<String> {
    match (min, max) {
        (0, 0) => None,
        (min, 0) => Some(format!("{what} at least {min}")),
        (0, max) => Some(format!("{what} at most {max}")),
        (min, max) => Some(format!("{what} from {min} to {max}")),
    }
}

fn describe<const N: usize>(conditions: [Option<String>; N]) -> String {
    let conditions: Vec<_> = conditions.into_iter().flatten().collect();
    if conditions.is_empty() { " exists".to_owned() } else { format!(": {}", conditions.join(", ")) }
}
