//! Finds what is wrong with each Fleet, and keeps it in the Fleet's annotation for status pages everywhere.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tracing::debug;
use usher_api::{
    Fleet, FleetProblem, Gates, PROBLEMS, ProblemKind,
    claim_window::{self, Timeouts},
};
use usher_kube::clock;

use super::{
    cache::{Object as _, Stores},
    context::Context,
    match_ends::RECENT_MINUTES,
    records::Server,
};

/// Most problems come with time alone, so every Fleet is looked at this often.
const INTERVAL: Duration = Duration::from_secs(2);
/// A shorter wait for a node is how a cloud is asked for one.
const LONG_UNSCHEDULABLE: SignedDuration = SignedDuration::from_mins(1);
const LONG_IDLE: Duration = Duration::from_mins(30);
/// As in the alert: crashes are a problem from this many, if they are over one in so many of the matches that end.
const FEWEST_CRASHES: u64 = 3;
const ENDS_PER_CRASH: u64 = 20;
const NAMED_SERVERS: usize = 4;

pub async fn keep_publishing(ctx: &Context) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let keys = ctx.cache.lock().fleets.keys();
        for key in keys {
            let changed = {
                let stores = ctx.cache.lock();
                stores.fleets.current(&key).and_then(|fleet| change(&stores, fleet, ctx.settings.gates))
            };
            if let Some((fleet, text)) = changed
                && let Err(error) = ctx.annotate(&*fleet, PROBLEMS, text.as_deref()).await
            {
                debug!(fleet = %key, %error, "could not store a Fleet's problems yet");
            }
        }
    }
}

/// The annotation that `fleet` should have, if it has another.
fn change(stores: &Stores, fleet: &Arc<Fleet>, gates: Gates) -> Option<(Arc<Fleet>, Option<String>)> {
    let problems = find(stores, fleet, gates, clock::now());
    let text = serde_json::to_string(&problems).ok().filter(|_| !problems.is_empty());
    let stored = fleet.metadata.annotations.as_ref().and_then(|all| all.get(PROBLEMS));
    (stored != text.as_ref()).then(|| (fleet.clone(), text))
}

fn find(stores: &Stores, fleet: &Fleet, gates: Gates, now: Timestamp) -> Vec<FleetProblem> {
    let (mut overdue, mut idle, mut stuck) = (Vec::new(), Vec::new(), None);
    for server in stores.servers_of(fleet) {
        if server.state.is_before_ready() {
            // The least, so that the text does not change with the order of the servers.
            stuck = stuck.into_iter().chain(why_stuck(stores, server, now)).min();
        } else if server.claim.as_ref().is_some_and(|it| claim_window::is_overdue(it, gates, now)) {
            overdue.push(server.key.name.as_str());
        } else if is_long_idle(server, gates, now) {
            idle.push(server.key.name.as_str());
        }
    }
    let sets = || stores.sets.owned_by(fleet.uid()).filter_map(|set| Some((set, stores.owner(set.uid())?)));
    let failing = sets().find(|(set, it)| set.spec.replicas > 0 && it.crash_loop.obstacle(now).is_some());
    let crashes = sets().find_map(|(set, owner)| crashes(&set.key().name, owner.ends.recent(now)));
    let idle_text = format!("empty for over {} minutes", LONG_IDLE.as_secs() / 60);
    let found = [
        (
            ProblemKind::NotStarting,
            stuck.or(failing.map(|(_, it)| it.crash_loop.cause.as_str())).map(Into::into),
        ),
        (ProblemKind::Crashing, crashes),
        (ProblemKind::Overdue, named(overdue, "past the claim window with no sign of a player")),
        (ProblemKind::Idle, named(idle, &idle_text)),
    ];
    FleetProblem::bounded(
        found.into_iter().filter_map(|(kind, reason)| Some(FleetProblem { kind, reason: reason? })),
    )
}

fn why_stuck<'a>(stores: &'a Stores, server: &Server, now: Timestamp) -> Option<&'a str> {
    let pod = stores.pods.get(&server.key)?;
    let waits =
        pod.unschedulable.as_ref().filter(|(_, since)| now.duration_since(*since) >= LONG_UNSCHEDULABLE);
    pod.stuck.as_deref().or(waits.map(|(why, _)| why.as_str()))
}

fn crashes(set: &str, (crashed, ended): (u64, u64)) -> Option<String> {
    (crashed >= FEWEST_CRASHES && crashed * ENDS_PER_CRASH > ended).then(|| {
        format!("{crashed} of the {ended} that ended in the last {RECENT_MINUTES} minutes, in version {set}")
    })
}

/// For naming, never for shutting down. Without a signal, all of its counters, lists and players must be empty.
fn is_long_idle(server: &Server, gates: Gates, now: Timestamp) -> bool {
    let Some(allocated) = server.last_allocated.filter(|_| server.is_empty) else { return false };
    let idle_for = now.duration_since(allocated.max(server.emptied));
    let has_passed = |limit: Duration| Duration::try_from(idle_for).is_ok_and(|time| time > limit);
    has_passed(LONG_IDLE)
        && server.claim.as_ref().and_then(|it| Timeouts::of(it, gates)?.idle_limit).is_none_or(has_passed)
}

fn named(mut servers: Vec<&str>, what: &str) -> Option<String> {
    servers.sort_unstable();
    let more = servers.len().checked_sub(NAMED_SERVERS).filter(|more| *more > 0);
    let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
    servers.truncate(NAMED_SERVERS);
    (!servers.is_empty()).then(|| format!("{what}: {}{more}", servers.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use usher_api::keys::LAST_ALLOCATED;

    use super::*;
    use crate::controllers::cache::Record as _;

    fn allocated_at_midnight(change: &Value) -> Server {
        let empty = json!({"counters": {"rooms": {"capacity": 4}}, "lists": {"seats": {"capacity": 4}}});
        let metadata = json!({"annotations": {LAST_ALLOCATED: "2020-01-01T00:00:00Z"}});
        let mut object = json!({"metadata": metadata, "spec": empty, "status": empty});
        object["status"]["state"] = json!("Allocated");
        json_patch::merge(&mut object, change);
        Server { emptied: Timestamp::UNIX_EPOCH, ..Server::read(&object.to_string()).unwrap() }
    }

    #[test]
    fn a_server_is_long_idle_once_what_counts_its_players_has_long_been_empty() {
        let busy = json!({"counters": {"rooms": {"count": 1}}});
        let signal = |signal, limit| {
            let annotations = json!({claim_window::SIGNAL: signal, claim_window::IDLE_LIMIT: limit});
            json!({"metadata": {"annotations": annotations}, "status": busy})
        };
        for (change, minute, expected) in [
            (json!({}), 31, true),
            (json!({}), 29, false),
            (json!({"status": busy}), 31, false),
            (json!({"status": {"state": "Ready"}}), 31, false),
            (json!({"status": {"counters": null, "lists": null}}), 31, false),
            (signal("list:seats", "1m"), 31, true),
            (signal("list:seats", "1h"), 31, false),
            (signal("counter:rooms", "1m"), 31, false),
        ] {
            let now = format!("2020-01-01T00:{minute}:00Z").parse().unwrap();
            assert_eq!(
                is_long_idle(&allocated_at_midnight(&change), Gates::default(), now),
                expected,
                "{change}"
            );
        }
        let mut just_emptied = allocated_at_midnight(&json!({}));
        just_emptied.inherit(&allocated_at_midnight(&json!({"status": busy})));
        assert!(!is_long_idle(&just_emptied, Gates::default(), clock::now()));
    }

    #[test]
    fn crashes_are_a_problem_when_they_are_several_and_not_rare() {
        for (recent, expected) in [((2, 2), false), ((3, 59), true), ((3, 60), false), ((98, 195), true)] {
            assert_eq!(crashes("arena-x", recent).is_some(), expected, "{recent:?}");
        }
    }

    #[test]
    fn only_the_first_few_servers_are_named() {
        assert_eq!(named(vec!["f", "e", "d", "c", "b", "a"], "idle").unwrap(), "idle: a, b, c, d and 2 more");
        assert_eq!(named(vec!["d", "c", "b", "a"], "idle").unwrap(), "idle: a, b, c, d");
    }
}
